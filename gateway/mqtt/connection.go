package mqtt

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"time"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
)

const (
	connectTimeout     = 10 * time.Second
	defaultBodyTimeout = time.Minute
	// idleTimeout is for a client that has asked for no keep-alive.
	idleTimeout = time.Hour
	// maxHeaderBytes bounds a packet, less its payload.
	maxHeaderBytes = 64 << 10
)

// connection is one client's.
type connection struct {
	server *Server
	socket net.Conn
	in     *bufio.Reader
	wire   *mochi.Client // which only writes
	ctx    context.Context
	line   *message.Line[reply]
	key    string
	// received has the requests of QoS 2 that the client has yet to release. Only the reader uses it.
	received map[uint16]bool

	mu sync.Mutex
	// sent has the answers that the client has yet to acknowledge.
	sent   map[uint16]bool
	lastID uint16
}

func (s *Server) converse(socket net.Conn, seated bool) {
	ctx, hangUp := context.WithCancel(s.working)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	c := &connection{
		server: s, socket: socket, in: bufio.NewReader(socket), wire: s.wire.NewClient(socket, "", "", false),
		ctx: ctx, received: map[uint16]bool{}, sent: map[uint16]bool{},
	}
	window := message.Window(s.service.Limits(), 2)
	c.line = message.NewLine(window, window, c.deliver)
	defer c.line.Wait()
	defer context.AfterFunc(s.reading, func() { _ = socket.SetReadDeadline(time.Now()) })()
	if c.greet(seated) != nil {
		hangUp()
		return
	}
	err := c.listen()
	if s.reading.Err() != nil {
		err = packets.ErrServerShuttingDown
	}
	// A client that is still there gets what it has asked for. One that has left stops its requests.
	if code, ours := errors.AsType[packets.Code](err); ours && code != packets.CodeDisconnect {
		c.line.Wait()
		if c.wire.Properties.ProtocolVersion == 5 {
			_ = c.write(packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Disconnect}, ReasonCode: code.Code})
		}
		c.linger()
	}
	hangUp()
}

// linger reads on for a moment, since closing a socket that has unread bytes would destroy the last answers.
func (c *connection) linger() {
	if half, ok := c.socket.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(time.Second))
		_, _ = io.Copy(io.Discard, c.socket)
	}
}

func (c *connection) write(packet packets.Packet) error {
	_ = c.socket.SetWriteDeadline(time.Now().Add(web.WriteTime(len(packet.Payload))))
	return c.wire.WritePacket(packet)
}

func (c *connection) maxPacketBytes() int {
	return c.server.service.Limits().BodyBytes + maxHeaderBytes
}

// greet admits a client that has a seat and whose password is a key, if the service asks for one.
func (c *connection) greet(seated bool) error {
	if err := c.allow(connectTimeout); err != nil {
		return err
	}
	header, err := c.readHeader()
	if err != nil || header.Type != packets.Connect {
		return cmp.Or[error](err, packets.ErrProtocolViolation)
	}
	hello, _, err := c.readPacket(header)
	if err != nil || hello.ConnectValidate() != packets.CodeSuccess {
		return cmp.Or[error](err, packets.ErrProtocolViolation)
	}
	c.wire.ParseConnect("", hello)
	c.wire.Properties.Props.RequestProblemInfoFlag = false // with which the library would strip the properties of answers too
	c.key = string(hello.Connect.Password)
	_ = c.socket.SetWriteDeadline(time.Now().Add(connectTimeout))
	if !seated {
		refusal := packets.ErrServerUnavailable // which is all that MQTT 3 can say
		if hello.ProtocolVersion == 5 {
			refusal = packets.Code{Code: packets.ErrServerBusy.Code, Reason: fmt.Sprintf("the server is at its limit of %d connections at once: try again later", cap(c.server.seats))}
		}
		return errors.Join(refusal, c.server.wire.SendConnack(c.wire, refusal, false, nil))
	}
	if _, err := c.server.service.Identify(caller{connection: c}); err != nil {
		refusal := packets.ErrServerUnavailable
		if code := dag.CodeOf(err); code == dag.Unauthenticated || code == dag.Forbidden {
			refusal = packets.ErrBadUsernameOrPassword
		}
		return errors.Join(err, c.server.wire.SendConnack(c.wire, refusal, false, nil))
	}
	return c.server.wire.SendConnack(c.wire, packets.CodeSuccess, false, &packets.Properties{
		MaximumPacketSize: uint32(min(c.maxPacketBytes(), math.MaxInt32)), SessionExpiryIntervalFlag: true,
	})
}

// listen reads until the connection must end. It reads no more while the line is full.
func (c *connection) listen() error {
	timeout := idleTimeout
	if seconds := c.wire.State.Keepalive; seconds > 0 {
		timeout = time.Duration(seconds) * time.Second * 3 / 2
	}
	for c.line.AwaitRoom(c.server.reading) > 0 {
		if err := c.next(timeout); err != nil {
			return err
		}
	}
	return nil
}

// next waits some time for a packet, and deals with it.
func (c *connection) next(idle time.Duration) error {
	if err := c.allow(idle); err != nil {
		return err
	}
	header, err := c.readHeader()
	if err != nil {
		return err
	}
	if err := c.allow(cmp.Or(c.server.options.BodyTimeout, defaultBodyTimeout)); err != nil {
		return err
	}
	switch packet, payload, err := c.readPacket(header); {
	case err != nil:
		return err
	case header.Type == packets.Publish:
		return c.accept(packet, payload)
	default:
		return c.handle(packet)
	}
}

func (c *connection) handle(packet packets.Packet) error {
	ack := packets.Packet{PacketID: packet.PacketID}
	switch packet.FixedHeader.Type {
	case packets.Pubrel:
		delete(c.received, packet.PacketID)
		ack.FixedHeader.Type = packets.Pubcomp
	case packets.Puback, packets.Pubcomp:
		c.settle(packet.PacketID)
		return nil
	case packets.Pubrec:
		if packet.ReasonCode >= packets.ErrUnspecifiedError.Code {
			c.settle(packet.PacketID)
			return nil
		}
		ack.FixedHeader = packets.FixedHeader{Type: packets.Pubrel, Qos: 1}
	case packets.Subscribe:
		ack.FixedHeader.Type = packets.Suback
		for _, filter := range packet.Filters {
			ack.ReasonCodes = append(ack.ReasonCodes, filter.Qos)
		}
	case packets.Unsubscribe:
		ack.FixedHeader.Type = packets.Unsuback
		ack.ReasonCodes = make([]byte, len(packet.Filters))
	case packets.Pingreq:
		ack.FixedHeader.Type = packets.Pingresp
	case packets.Disconnect:
		return packets.CodeDisconnect
	default:
		return packets.ErrProtocolViolation
	}
	return c.write(ack)
}

// reserve returns the id for an answer of QoS 1 or 2, or 0 if the client has as many unacknowledged as it allows.
func (c *connection) reserve() uint16 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.sent) >= int(cmp.Or(c.wire.Properties.Props.ReceiveMaximum, math.MaxUint16)) {
		return 0
	}
	for c.lastID++; c.lastID == 0 || c.sent[c.lastID]; {
		c.lastID++
	}
	c.sent[c.lastID] = true
	return c.lastID
}

func (c *connection) settle(id uint16) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.sent, id)
}
