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

// serverConn is one client's connection to a Server.
type serverConn struct {
	server *Server
	socket net.Conn
	in     *bufio.Reader
	// mochi has the settings that the client connected with, and writes packets. It never reads.
	mochi *mochi.Client
	// ctx lasts as long as the connection.
	ctx   context.Context
	queue *message.Queue[reply]
	// apiKey is the password that the client connected with.
	apiKey string
	// unreleased has the ids of the requests of QoS 2 whose PUBREL has not come. Only the reading goroutine uses it.
	unreleased map[uint16]bool

	mu sync.Mutex
	// unacknowledged has the ids of the answers that the client has yet to acknowledge.
	unacknowledged map[uint16]bool
	lastID         uint16
}

// serveConn runs a connection from its CONNECT to its end. A connection that is not within the limit is only refused.
func (s *Server) serveConn(socket net.Conn, withinLimit bool) {
	ctx, hangUp := context.WithCancel(s.working)
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	c := &serverConn{
		server:         s,
		socket:         socket,
		in:             bufio.NewReader(socket),
		mochi:          s.mochi.NewClient(socket, "", "", false),
		ctx:            ctx,
		unreleased:     map[uint16]bool{},
		unacknowledged: map[uint16]bool{},
	}
	window := message.Window(s.service.Limits(), 2)
	c.queue = message.NewQueue(window, window, c.deliver)
	defer c.queue.Wait()
	defer hangUp() // before the wait, so that the requests of a client that has left are stopped

	// The drain interrupts a read that is under way.
	stopWatching := context.AfterFunc(s.reading, func() { _ = socket.SetReadDeadline(time.Now()) })
	defer stopWatching()

	if c.handshake(withinLimit) != nil {
		return
	}
	err := c.readLoop()
	if s.reading.Err() != nil {
		err = packets.ErrServerShuttingDown
	}
	if reason, isCode := errors.AsType[packets.Code](err); isCode && reason != packets.CodeDisconnect {
		c.disconnect(reason)
	}
}

// disconnect ends the connection of a client that is still there, which first gets the answers that it has asked for.
func (c *serverConn) disconnect(reason packets.Code) {
	c.queue.Wait()
	if c.mochi.Properties.ProtocolVersion == 5 {
		_ = c.write(packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Disconnect}, ReasonCode: reason.Code})
	}
	c.linger()
}

// linger reads on for a moment, since closing a socket that has unread bytes would destroy the last answers.
func (c *serverConn) linger() {
	if half, ok := c.socket.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = c.socket.SetReadDeadline(time.Now().Add(time.Second))
		_, _ = io.Copy(io.Discard, c.socket)
	}
}

func (c *serverConn) write(packet packets.Packet) error {
	_ = c.socket.SetWriteDeadline(time.Now().Add(web.WriteTime(len(packet.Payload))))
	return c.mochi.WritePacket(packet)
}

func (c *serverConn) maxPacketBytes() int {
	return c.server.service.Limits().BodyBytes + maxHeaderBytes
}

// handshake reads the CONNECT and answers it. It admits a client that is within the limit on connections, and whose
// password is a key, if the service asks for one.
func (c *serverConn) handshake(withinLimit bool) error {
	connect, err := c.readConnect()
	if err != nil {
		return err
	}
	c.mochi.ParseConnect("", connect)
	// With this flag, the library would strip the properties of answers too.
	c.mochi.Properties.Props.RequestProblemInfoFlag = false
	c.apiKey = string(connect.Connect.Password)
	_ = c.socket.SetWriteDeadline(time.Now().Add(connectTimeout))

	if !withinLimit {
		return c.refuse(c.server.busyReason(connect.ProtocolVersion))
	}
	if _, err := c.server.service.Identify(caller{conn: c}); err != nil {
		if code := dag.CodeOf(err); code == dag.Unauthenticated || code == dag.Forbidden {
			return c.refuse(packets.ErrBadUsernameOrPassword)
		}
		return c.refuse(packets.ErrServerUnavailable)
	}
	return c.server.mochi.SendConnack(c.mochi, packets.CodeSuccess, false, &packets.Properties{
		MaximumPacketSize:         uint32(min(c.maxPacketBytes(), math.MaxInt32)),
		SessionExpiryIntervalFlag: true,
	})
}

// readConnect reads the first packet, which must be a valid CONNECT.
func (c *serverConn) readConnect() (none packets.Packet, _ error) {
	if err := c.setReadTimeout(connectTimeout); err != nil {
		return none, err
	}
	header, err := c.readHeader()
	if err != nil {
		return none, err
	}
	if header.Type != packets.Connect {
		return none, packets.ErrProtocolViolation
	}
	connect, _, err := c.readPacket(header)
	if err != nil {
		return none, err
	}
	if connect.ConnectValidate() != packets.CodeSuccess {
		return none, packets.ErrProtocolViolation
	}
	return connect, nil
}

// refuse answers a CONNECT with a reason, and returns that reason as an error.
func (c *serverConn) refuse(reason packets.Code) error {
	return errors.Join(reason, c.server.mochi.SendConnack(c.mochi, reason, false, nil))
}

// busyReason returns the reason for refusing a connection past the limit.
func (s *Server) busyReason(protocolVersion byte) packets.Code {
	if protocolVersion != 5 {
		return packets.ErrServerUnavailable // which is all that MQTT 3 can say
	}
	return packets.Code{
		Code:   packets.ErrServerBusy.Code,
		Reason: fmt.Sprintf("the server is at its limit of %d connections at once: try again later", cap(s.slots)),
	}
}

// readLoop handles packets until the connection must end. It pauses while the queue is full.
func (c *serverConn) readLoop() error {
	timeout := idleTimeout
	if seconds := c.mochi.State.Keepalive; seconds > 0 {
		timeout = time.Duration(seconds) * time.Second * 3 / 2
	}
	for c.queue.AwaitRoom(c.server.reading) > 0 {
		if err := c.handleNext(timeout); err != nil {
			return err
		}
	}
	return nil
}

// handleNext waits for the next packet, for at most the idle time, and handles it.
func (c *serverConn) handleNext(idle time.Duration) error {
	if err := c.setReadTimeout(idle); err != nil {
		return err
	}
	header, err := c.readHeader()
	if err != nil {
		return err
	}
	if err := c.setReadTimeout(cmp.Or(c.server.options.BodyTimeout, defaultBodyTimeout)); err != nil {
		return err
	}
	packet, payload, err := c.readPacket(header)
	if err != nil {
		return err
	}
	if header.Type == packets.Publish {
		return c.handlePublish(packet, payload)
	}
	return c.handleControl(packet)
}

// handleControl answers any packet but a PUBLISH. Subscriptions are granted and ignored, since a client gets its
// answers without them.
func (c *serverConn) handleControl(packet packets.Packet) error {
	ack := packets.Packet{PacketID: packet.PacketID}
	switch packet.FixedHeader.Type {
	case packets.Pubrel:
		delete(c.unreleased, packet.PacketID)
		ack.FixedHeader.Type = packets.Pubcomp
	case packets.Puback, packets.Pubcomp:
		c.freeID(packet.PacketID)
		return nil
	case packets.Pubrec:
		if packet.ReasonCode >= packets.ErrUnspecifiedError.Code {
			c.freeID(packet.PacketID)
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

// allocateID returns the id for an answer of QoS 1 or 2, or 0 if the client has as many unacknowledged as it allows.
func (c *serverConn) allocateID() uint16 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.unacknowledged) >= int(cmp.Or(c.mochi.Properties.Props.ReceiveMaximum, math.MaxUint16)) {
		return 0
	}
	c.lastID++
	for c.lastID == 0 || c.unacknowledged[c.lastID] {
		c.lastID++
	}
	c.unacknowledged[c.lastID] = true
	return c.lastID
}

// freeID lets the id of an answer be used again.
func (c *serverConn) freeID(id uint16) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.unacknowledged, id)
}
