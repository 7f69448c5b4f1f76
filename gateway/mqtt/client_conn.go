package mqtt

import (
	"context"
	"net"
	"sync"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session/state"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

// maxBacklog is how many messages may wait. The broker holds back messages of QoS 1, but not messages of QoS 0.
const maxBacklog = 16384

// brokerConn is one connection of a Client to the broker. The broker sends again what is unacknowledged when it ends.
type brokerConn struct {
	client  *Client
	paho    *paho.Client
	session manualSession
	queue   *message.Queue[*delivery]
	// ctx lasts as long as the connection, and cancel closes the socket.
	ctx    context.Context
	cancel context.CancelFunc
	// group is nil unless the subscriptions are shared.
	group *membership

	// connected is closed once the broker has accepted the client, and maxPacketBytes is known.
	connected      chan struct{}
	maxPacketBytes int
	// halted says that a message was given up. Acknowledgements keep their order, so no later one is sent.
	// Only deliver uses the field.
	halted bool
	// overflowed is closed once the broker has sent more than fits in memory.
	overflowed chan struct{}

	mu sync.Mutex
	// draining says that the queue takes no new messages.
	draining bool
}

// delivery is a message from the broker, and what came of it.
type delivery struct {
	request *paho.Publish
	// handler is nil for a message that is only acknowledged, and gets no answer.
	handler     *message.Handler
	answerTopic string
	answer      message.Message
	// finished is false if the message was given up with no answer, and so must not be acknowledged.
	finished bool
}

func newBrokerConn(client *Client, socket net.Conn) *brokerConn {
	c := &brokerConn{
		client:     client,
		session:    manualSession{state.NewInMemory()},
		connected:  make(chan struct{}),
		overflowed: make(chan struct{}),
	}
	c.queue = message.NewQueue(client.window, maxBacklog, c.deliver)
	c.ctx, c.cancel = context.WithCancel(client.working)
	context.AfterFunc(c.ctx, func() { _ = socket.Close() })

	c.paho = paho.NewClient(paho.ClientConfig{
		Conn:              packets.NewThreadSafeConn(socket),
		Session:           c.session,
		PacketTimeout:     gateway.WriteTimeout,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){c.onPublish},
		OnServerDisconnect: func(packet *paho.Disconnect) {
			client.warn("the MQTT broker hung up", "cause", packet.Packet().Reason())
		},
	})
	if client.options.Group != "" {
		c.group = newMembership(c.paho, client.options.Group, client.options.filters())
	}
	return c
}

// onConnected notes the broker's limit on packets, and lets answers be published.
func (c *brokerConn) onConnected(connack *paho.Connack) {
	c.maxPacketBytes = maxPayloadBytes
	if p := connack.Properties; p != nil && p.MaximumPacketSize != nil {
		c.maxPacketBytes = min(maxPayloadBytes, int(*p.MaximumPacketSize))
	}
	close(c.connected)
}

// serve returns when the connection is lost, or has been drained.
func (c *brokerConn) serve() {
	defer c.close()
	reading, stopReading := context.WithCancel(c.client.reading)
	go func() {
		<-c.paho.Done()
		c.cancel()
		stopReading()
	}()

	if c.group != nil {
		c.group.replyToLeavers(reading)
	}
	select {
	case <-reading.Done():
	case <-c.overflowed:
	}
	if c.ctx.Err() != nil { // the connection is lost, so there is nothing to drain to
		return
	}

	// A client with no group stays subscribed, so that its session collects requests for its return.
	if c.group != nil && reading.Err() != nil {
		c.group.leave(c.ctx)
	}
	c.drain()
	_ = c.paho.Disconnect(new(paho.Disconnect))
}

func (c *brokerConn) hasOverflowed() bool {
	select {
	case <-c.overflowed:
		return true
	default:
		return false
	}
}

// drain takes no more messages, and waits until those in the queue have been delivered.
func (c *brokerConn) drain() {
	c.mu.Lock()
	c.draining = true
	c.mu.Unlock()
	c.queue.Wait()
}

// close ends the connection at once, and waits for its work to stop.
func (c *brokerConn) close() {
	c.cancel()
	<-c.paho.Done()
	c.drain()
	_ = c.session.Close() // the session is only in memory
}

// onPublish puts a message from the broker in the queue. It must not wait, since the PUBACKs of answers come over the
// same connection.
func (c *brokerConn) onPublish(received paho.PublishReceived) (handled bool, _ error) {
	request := received.Packet
	if c.group != nil {
		c.group.observe(request)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.draining {
		return true, nil
	}
	// The broker paces QoS 1 by count alone. What is left unacknowledged, it sends again on the next connection.
	if queued := c.queue.Bytes(); request.QoS > 0 && queued > message.MaxQueueBytes && queued > c.client.budget.Usage().Room/4 {
		c.client.warn("more MQTT messages have come than fit in memory, so the rest are asked for again later")
		c.draining = true
		close(c.overflowed)
		return true, nil
	}

	in := message.Message{Payload: message.Payload{Type: request.Properties.ContentType, Body: request.Payload}}
	for _, property := range request.Properties.User {
		in.Headers = append(in.Headers, message.Header{Name: property.Key, Value: property.Value})
	}
	d := &delivery{request: request, finished: true}
	d.handler, d.answerTopic = c.route(request, in.Headers)
	// A message of QoS 1 that gets no answer is queued all the same, to be acknowledged in order.
	if d.handler == nil && request.QoS == 0 {
		return true, nil
	}

	c.queue.Add(len(request.Payload), func() *delivery {
		if d.handler != nil {
			d.answer, d.finished = d.handler.AnswerWithRetry(c.ctx, c.client.reading, in, gateway.Normal)
		}
		return d
	})
	return true, nil
}

// route returns a message's handler and the topic of its answer. The handler is nil if the message gets no answer.
func (c *brokerConn) route(request *paho.Publish, headers message.Headers) (_ *message.Handler, topic string) {
	handler := c.client.router.find(request.Topic)
	if handler == nil { // the message is the group's, or the session has its subscription from other settings
		return nil, ""
	}
	topic, valid := answerTopic(handler, request.Topic, request.Properties.ResponseTopic)
	switch {
	case headers.Get(message.EnsembleHeader) != "": // an answer, perhaps of another gateway
		handler.Count(message.Passed)
	case !valid:
		c.drop(handler, "its answer's topic is not valid")
	case request.QoS == 0 && c.queue.Room() == 0:
		c.drop(handler, "too many of QoS 0 are waiting")
	default:
		return handler, topic
	}
	return nil, ""
}

// drop counts and logs a message for which nothing can be sent.
func (c *brokerConn) drop(handler *message.Handler, cause string) {
	handler.Count(message.Dropped)
	c.client.warn("an MQTT message was dropped", "topic", handler.Topic, "cause", cause)
}
