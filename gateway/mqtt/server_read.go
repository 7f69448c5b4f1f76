package mqtt

import (
	"bytes"
	"encoding/binary"
	"io"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// decoders has a decoder for each packet that a client may send. The library's own reader would take the memory
// for all that a packet announces, before any of it has come.
var decoders = map[byte]func(*packets.Packet, []byte) error{
	packets.Connect:     (*packets.Packet).ConnectDecode,
	packets.Publish:     (*packets.Packet).PublishDecode,
	packets.Puback:      (*packets.Packet).PubackDecode,
	packets.Pubrec:      (*packets.Packet).PubrecDecode,
	packets.Pubrel:      (*packets.Packet).PubrelDecode,
	packets.Pubcomp:     (*packets.Packet).PubcompDecode,
	packets.Subscribe:   (*packets.Packet).SubscribeDecode,
	packets.Unsubscribe: (*packets.Packet).UnsubscribeDecode,
	packets.Pingreq:     (*packets.Packet).PingreqDecode,
	packets.Disconnect:  (*packets.Packet).DisconnectDecode,
}

// setReadTimeout sets one deadline for all the reads that follow. It fails once the drain has begun.
func (c *serverConn) setReadTimeout(timeout time.Duration) error {
	_ = c.socket.SetReadDeadline(time.Now().Add(timeout))
	return c.server.reading.Err() // checked last, since the line above may have undone the drain's deadline
}

// readHeader returns the type and the size of the next packet.
func (c *serverConn) readHeader() (header packets.FixedHeader, _ error) {
	first, err := c.in.ReadByte()
	if err != nil {
		return header, err
	}
	if err := header.Decode(first); err != nil {
		return header, err
	}
	header.Remaining, _, err = packets.DecodeLength(c.in)
	switch {
	case err != nil:
		return header, err
	case decoders[header.Type] == nil:
		return header, packets.ErrProtocolViolation
	case header.Remaining > c.maxPacketBytes():
		return header, packets.ErrPacketTooLarge
	}
	return header, nil
}

// readPacket reads what follows a packet's fixed header. The payload of a PUBLISH stays unread, in the returned reader.
func (c *serverConn) readPacket(header packets.FixedHeader) (packet packets.Packet, payload *io.LimitedReader, err error) {
	defer func() {
		if recover() != nil { // the library reads past the end of some packets that are cut short
			err = packets.ErrMalformedPacket
		}
	}()

	packet = packets.Packet{FixedHeader: header, ProtocolVersion: c.mochi.Properties.ProtocolVersion}
	buffer := headerBuffer{rest: &io.LimitedReader{R: c.in, N: int64(header.Remaining)}}
	if header.Type == packets.Publish {
		buffer.takePublishHeader(packet)
	} else {
		buffer.take(int64(header.Remaining))
	}
	if buffer.err != nil {
		return packet, nil, buffer.err
	}
	err = decoders[header.Type](&packet, buffer.Bytes())
	return packet, buffer.rest, err
}

// headerBuffer gathers the bytes that come before a packet's payload, up to maxHeaderBytes. After an error, it takes
// no more.
type headerBuffer struct {
	bytes.Buffer
	// rest is the unread part of the packet.
	rest *io.LimitedReader
	err  error
}

// take moves the packet's next bytes into the buffer, and returns them. After an error, it returns nil.
func (b *headerBuffer) take(count int64) []byte {
	if b.err != nil {
		return nil
	}
	before := b.Len()
	switch {
	case count > b.rest.N:
		b.err = packets.ErrMalformedPacket
	case int64(before)+count > maxHeaderBytes:
		b.err = packets.ErrPacketTooLarge
	default:
		_, b.err = io.CopyN(b, b.rest, count)
	}
	if b.err != nil {
		return nil
	}
	return b.Bytes()[before:]
}

// takePublishHeader takes the topic, the id and the properties of a PUBLISH.
func (b *headerBuffer) takePublishHeader(packet packets.Packet) {
	if topicSize := b.take(2); topicSize != nil {
		b.take(int64(binary.BigEndian.Uint16(topicSize)))
	}
	if packet.FixedHeader.Qos > 0 {
		b.take(2)
	}
	if packet.ProtocolVersion != 5 || b.err != nil {
		return
	}
	var propertiesSize int
	propertiesSize, _, b.err = packets.DecodeLength(b)
	b.take(int64(propertiesSize))
}

// ReadByte takes the packet's next byte, for packets.DecodeLength.
func (b *headerBuffer) ReadByte() (byte, error) {
	next := b.take(1)
	if next == nil {
		return 0, b.err
	}
	return next[0], nil
}
