package mqtt

import (
	"context"
	"net"
	"sync"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session"
	"github.com/eclipse/paho.golang/paho/session/state"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

// backlog is how many messages may wait. The broker holds back those of QoS 1, but not those of QoS 0.
const backlog = 16384

// link is one connection to the broker. What it has not acknowledged at its end is the broker's to send again.
type link struct {
	client  *Client
	paho    *paho.Client
	session manualSession
	line    *message.Line[*delivery]
	ctx     context.Context
	end     context.CancelFunc
	// group is nil unless the subscriptions are shared.
	group *membership

	// begun is closed once paho has connected, and maxPacketBytes is known.
	begun          chan struct{}
	maxPacketBytes int
	// halted says that a message was given up in the drain. Acknowledgements keep their order, so no later one is sent.
	halted bool

	mu     sync.Mutex
	closed bool // to new messages
}

// delivery is a message from the broker, and what came of it.
type delivery struct {
	request *paho.Publish
	desk    *message.Desk // nil for one that gets no answer
	topic   string
	answer  message.Message
	settled bool
}

// manualSession leaves acknowledgements to the link, and shows it the receipts of answers that were sent without waiting.
// The library's own manual mode sends them on a timer, and loses the last at a disconnection.
type manualSession struct{ *state.State }

// receiptKey has a context's *<-chan packets.ControlPacket.
type receiptKey struct{}

func (manualSession) Ack(*packets.Publish) error { return nil }

func (s manualSession) AddToSession(ctx context.Context, packet session.Packet) (<-chan packets.ControlPacket, error) {
	receipt, err := s.State.AddToSession(ctx, packet)
	if wanted, ok := ctx.Value(receiptKey{}).(*<-chan packets.ControlPacket); ok {
		*wanted = receipt
	}
	return receipt, err
}

func newLink(c *Client, socket net.Conn) *link {
	l := &link{client: c, session: manualSession{state.NewInMemory()}, begun: make(chan struct{})}
	l.line = message.NewLine(c.window, backlog, l.deliver)
	l.ctx, l.end = context.WithCancel(c.working)
	context.AfterFunc(l.ctx, func() { _ = socket.Close() })
	l.paho = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(socket), Session: l.session, PacketTimeout: gateway.WriteTimeout,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){l.receive},
		OnServerDisconnect: func(why *paho.Disconnect) {
			c.warn("the MQTT broker hung up", "cause", why.Packet().Reason())
		},
	})
	if c.options.Group != "" {
		l.group = newMembership(l.paho, c.options.Group, c.filters())
	}
	return l
}

func (l *link) begin(welcome *paho.Connack) {
	l.maxPacketBytes = maxPayloadBytes
	if p := welcome.Properties; p != nil && p.MaximumPacketSize != nil {
		l.maxPacketBytes = min(maxPayloadBytes, int(*p.MaximumPacketSize))
	}
	close(l.begun)
}

// serve returns when the connection is lost, or has been drained.
func (l *link) serve() {
	defer l.close()
	reading, stopReading := context.WithCancel(l.client.reading)
	go func() {
		<-l.paho.Done()
		l.end()
		stopReading()
	}()
	if l.group != nil {
		l.group.attend(reading)
	}
	<-reading.Done()
	if l.ctx.Err() != nil {
		return
	}
	// A lone client stays subscribed, so that its session collects requests for its return.
	if l.group != nil {
		l.group.leave(l.ctx)
	}
	l.drain()
	_ = l.paho.Disconnect(new(paho.Disconnect))
}

func (l *link) drain() {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	l.line.Wait()
}

func (l *link) close() {
	l.end()
	<-l.paho.Done()
	l.drain()
	_ = l.session.Close() // which is in memory
}

// receive must not wait, since the receipts of answers come over the same connection.
func (l *link) receive(received paho.PublishReceived) (bool, error) {
	request := received.Packet
	if l.group != nil {
		l.group.hear(request)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return true, nil
	}
	in := message.Message{Payload: message.Payload{Type: request.Properties.ContentType, Body: request.Payload}}
	for _, property := range request.Properties.User {
		in.Headers = append(in.Headers, message.Header{Name: property.Key, Value: property.Value})
	}
	d := &delivery{request: request, settled: true}
	if desk := l.client.desks.find(request.Topic); desk != nil { // else it is the group's, or the session has it from other settings
		topic, valid := answerTopic(desk, request.Topic, request.Properties.ResponseTopic)
		switch {
		case in.Headers.Get(message.EnsembleHeader) != "": // an answer, perhaps of another gateway
			desk.Count(message.Passed)
		case !valid:
			l.drop(desk, "its answer's topic is not valid")
		case request.QoS == 0 && l.line.Room() == 0:
			l.drop(desk, "too many of QoS 0 are waiting")
		default:
			d.desk = desk
			d.topic = topic
		}
	}
	if d.desk == nil && request.QoS == 0 {
		return true, nil
	}
	l.line.Add(len(request.Payload), func() *delivery {
		if d.desk != nil {
			d.answer, d.settled = d.desk.Persist(l.ctx, l.client.reading, in, gateway.Normal)
		}
		return d
	})
	return true, nil
}

func (l *link) drop(desk *message.Desk, cause string) {
	desk.Count(message.Dropped)
	l.client.warn("an MQTT message was dropped", "topic", desk.Topic, "cause", cause)
}
