package mqtt

import (
	"bytes"
	"encoding/binary"
	"io"
	"time"

	"github.com/mochi-mqtt/server/v2/packets"
)

// decoders has the packets that a client may send. The library's own reader would take the memory for all that a
// packet announces, before any of it has come.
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

// allow gives the reads from now on some time together. It fails once the drain has begun.
func (c *connection) allow(timeout time.Duration) error {
	_ = c.socket.SetReadDeadline(time.Now().Add(timeout))
	return c.server.reading.Err() // after the above, which may have undone the drain's deadline
}

// readHeader returns the type and the size of the next packet.
func (c *connection) readHeader() (header packets.FixedHeader, _ error) {
	first, err := c.in.ReadByte()
	if err == nil {
		err = header.Decode(first)
	}
	if err == nil {
		header.Remaining, _, err = packets.DecodeLength(c.in)
	}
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

// readPacket reads what follows a header, but for the payload of a request, of which it returns a reader.
func (c *connection) readPacket(header packets.FixedHeader) (packet packets.Packet, payload *io.LimitedReader, err error) {
	defer func() {
		if recover() != nil { // the library reads past the end of some packets that are cut short
			err = packets.ErrMalformedPacket
		}
	}()
	h := head{rest: &io.LimitedReader{R: c.in, N: int64(header.Remaining)}}
	packet = packets.Packet{FixedHeader: header, ProtocolVersion: c.wire.Properties.ProtocolVersion}
	if header.Type == packets.Publish {
		h.takePublish(packet)
	} else {
		h.take(int64(header.Remaining))
	}
	err = h.err
	if err == nil {
		err = decoders[header.Type](&packet, h.Bytes())
	}
	return packet, h.rest, err
}

// head gathers what comes before a packet's payload. After an error it takes no more.
type head struct {
	bytes.Buffer
	rest *io.LimitedReader
	err  error
}

// take returns the next bytes, or nil.
func (h *head) take(count int64) []byte {
	before := h.Len()
	switch {
	case h.err != nil:
	case count > h.rest.N:
		h.err = packets.ErrMalformedPacket
	case int64(before)+count > maxHeaderBytes:
		h.err = packets.ErrPacketTooLarge
	default:
		_, h.err = io.CopyN(h, h.rest, count)
		if h.err == nil {
			return h.Bytes()[before:]
		}
	}
	return nil
}

// takePublish takes the topic, the id and the properties.
func (h *head) takePublish(packet packets.Packet) {
	if size := h.take(2); size != nil {
		h.take(int64(binary.BigEndian.Uint16(size)))
	}
	if packet.FixedHeader.Qos > 0 {
		h.take(2)
	}
	if packet.ProtocolVersion == 5 && h.err == nil {
		var size int
		size, _, h.err = packets.DecodeLength(h)
		if h.err == nil {
			h.take(int64(size))
		}
	}
}

// ReadByte takes one.
func (h *head) ReadByte() (byte, error) {
	if one := h.take(1); one != nil {
		return one[0], nil
	}
	return 0, h.err
}
