package mqtt

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

// packetTooLarge is MQTT's reason code for a packet that is past the receiver's limit.
const packetTooLarge = 0x95

// pendingPuback waits for the broker's PUBACK of an answer. An error means that the connection has failed.
type pendingPuback func() (*packets.Puback, error)

// deliver publishes all the answers, and then acknowledges each request once the broker has its answer.
func (c *brokerConn) deliver(deliveries []*delivery) {
	select {
	case <-c.connected:
	case <-c.ctx.Done():
		return
	}
	if c.halted {
		return
	}
	if givenUp := slices.IndexFunc(deliveries, func(d *delivery) bool { return !d.finished }); givenUp >= 0 {
		deliveries = deliveries[:givenUp]
		c.halted = true
	}

	pubacks := make([]pendingPuback, len(deliveries))
	for i, d := range deliveries {
		if d.handler != nil {
			pubacks[i] = c.publish(d)
		}
	}
	for i, d := range deliveries {
		if err := c.acknowledge(d, pubacks[i]); err != nil {
			c.halted = true
			c.cancel()
			return
		}
	}
}

// acknowledge tells the broker that a request is done with, once the broker has confirmed its answer, if it has one.
func (c *brokerConn) acknowledge(d *delivery, wait pendingPuback) error {
	if d.handler != nil {
		if err := c.confirm(d, wait); err != nil {
			return err
		}
	}
	if d.request.QoS == 0 {
		return nil
	}
	return c.session.State.Ack(d.request.Packet())
}

// confirm returns once the broker has an answer, or an error in its place, or has shown that it will take neither.
// Until then, confirm publishes again.
func (c *brokerConn) confirm(d *delivery, wait pendingPuback) error {
	for tries := 0; ; tries++ {
		puback, err := wait()
		if err != nil {
			return err
		}
		switch {
		case puback.ReasonCode < packets.PubackUnspecifiedError: // the lowest code of a failure
			d.handler.Count(d.answer.Outcome())
			return nil
		case puback.ReasonCode == packetTooLarge && d.answer.Err == nil:
			reason := dag.Errorf(dag.TooLarge, "the answer has %d bytes, more than the broker takes", len(d.answer.Body))
			d.answer = d.handler.ErrorAnswer(d.answer, reason)
		case puback.ReasonCode == packets.PubackQuotaExceeded:
			if !message.Backoff(c.ctx, tries) {
				return c.ctx.Err()
			}
		default:
			c.drop(d.handler, fmt.Sprintf("the broker refused its answer, with the reason code %#x", puback.ReasonCode))
			return nil
		}
		wait = c.publish(d)
	}
}

// publish sends an answer at QoS 1, and does not wait for its PUBACK.
func (c *brokerConn) publish(d *delivery) pendingPuback {
	out := &paho.Publish{
		Topic:   d.answerTopic,
		QoS:     1,
		Payload: d.answer.Body,
		Properties: &paho.PublishProperties{
			ContentType:     d.answer.Type,
			CorrelationData: d.request.Properties.CorrelationData,
		},
	}
	for _, header := range d.answer.Headers {
		out.Properties.User.Add(header.Name, header.Value)
	}
	// A broker would hang up on a packet past its limit, and then send the request again.
	if size, err := out.Packet().WriteTo(io.Discard); err != nil || int(size) > c.maxPacketBytes {
		return func() (*packets.Puback, error) { return &packets.Puback{ReasonCode: packetTooLarge}, nil }
	}

	var response <-chan packets.ControlPacket
	async := paho.PublishOptions{Method: paho.PublishMethod_AsyncSend}
	if _, err := c.paho.PublishWithOptions(capturePuback(c.ctx, &response), out, async); err != nil {
		return func() (*packets.Puback, error) { return nil, err }
	}
	return func() (*packets.Puback, error) { return c.awaitPuback(response) }
}

func (c *brokerConn) awaitPuback(response <-chan packets.ControlPacket) (*packets.Puback, error) {
	select {
	case packet := <-response:
		puback, ok := packet.Content.(*packets.Puback)
		if !ok {
			return nil, errors.New("the broker sent no receipt")
		}
		return puback, nil
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
}
