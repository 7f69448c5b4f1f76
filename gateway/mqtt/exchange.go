package mqtt

import (
	"cmp"
	"errors"
	"io"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

// caller is a request's, on a Server. Its key is that of its connection, and is checked for each request.
type caller struct {
	connection *connection
	headers    message.Headers
}

func (caller) Door() string             { return serverDoor }
func (caller) SetHeader(string, string) {}

func (c caller) Header(name string) string {
	if name == "Authorization" {
		return "Bearer " + c.connection.key
	}
	return c.headers.Get(name)
}

// reply is an answer on its way to a Server's client.
type reply struct {
	desk        *message.Desk
	topic       string
	qos         byte
	correlation []byte
	request     *message.Request
	answer      message.Message
}

// refusedWeight multiplies the size of a refused request in its line. No bound of the service counts that, so a
// connection may hold only about maxHeaderBytes of them.
const refusedWeight = message.LineBytes / maxHeaderBytes

// accept reads a request's payload, acknowledges it and starts on it.
func (c *connection) accept(packet packets.Packet, payload *io.LimitedReader) error {
	if code := packet.PublishValidate(0); code != packets.CodeSuccess {
		return code
	}
	desk := c.server.desks.find(packet.TopicName)
	r := reply{desk: cmp.Or(desk, c.server.others), qos: packet.FixedHeader.Qos, correlation: packet.Properties.CorrelationData}
	var valid bool
	r.topic, valid = answerTopic(r.desk, packet.TopicName, packet.Properties.ResponseTopic)
	if !valid {
		return packets.ErrTopicNameInvalid
	}
	if r.qos == 2 && c.received[packet.PacketID] {
		return c.acknowledge(packet, payload)
	}
	if c.server.options.ExactlyOnce {
		r.qos = 2
	}
	in := message.Message{Payload: message.Payload{Type: packet.Properties.ContentType}}
	for _, property := range packet.Properties.User {
		in.Headers = append(in.Headers, message.Header{Name: property.Key, Value: property.Val})
	}
	size := packet.FixedHeader.Remaining
	headerBytes := size - int(payload.N)
	if desk == nil {
		r.request = r.desk.Decline(in, dag.Errorf(dag.NotFound, "no ensemble answers on the topic %.100q", packet.TopicName))
	} else {
		r.request = desk.Receive(caller{c, in.Headers}, in, headerBytes, payload)
	}
	if err := c.acknowledge(packet, payload); err != nil {
		r.request.Release()
		return err
	}
	if r.request.Refused() {
		size = headerBytes * refusedWeight
	}
	c.line.Add(size, func() reply {
		r.answer = r.request.Answer(c.ctx)
		return r
	})
	return nil
}

// acknowledge skips what is left of a request's payload, and tells the client that all has come.
func (c *connection) acknowledge(packet packets.Packet, payload *io.LimitedReader) error {
	if _, err := io.CopyN(io.Discard, payload, payload.N); err != nil || packet.FixedHeader.Qos == 0 {
		return err
	}
	ack := packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Puback}, PacketID: packet.PacketID}
	if packet.FixedHeader.Qos == 2 {
		ack.FixedHeader.Type = packets.Pubrec
		c.received[packet.PacketID] = true
	}
	return c.write(ack)
}

func (c *connection) deliver(replies []reply) {
	for _, r := range replies {
		err := c.publish(r)
		if errors.Is(err, packets.ErrPacketTooLarge) {
			r.answer = r.desk.Refuse(r.answer, dag.Errorf(dag.TooLarge, "the answer has %d bytes, more than this client takes", len(r.answer.Body)))
			err = c.publish(r)
		}
		r.request.Release()
		if err != nil {
			r.desk.Count(message.Dropped)
			_ = c.socket.Close() // so that the client waits no longer
		} else {
			r.desk.Count(r.answer.Outcome())
		}
	}
}

// publish never waits for acknowledgements, which may be stuck behind requests that there is no room for. It lowers
// the QoS instead. That loses nothing, since no answer is ever sent again.
func (c *connection) publish(r reply) error {
	if len(r.answer.Body) > maxPayloadBytes {
		return packets.ErrPacketTooLarge
	}
	packet := packets.Packet{
		FixedHeader: packets.FixedHeader{Type: packets.Publish}, TopicName: r.topic, Payload: r.answer.Body,
		Properties: packets.Properties{ContentType: r.answer.Type, CorrelationData: r.correlation},
	}
	for _, header := range r.answer.Headers {
		packet.Properties.User = append(packet.Properties.User, packets.UserProperty{Key: header.Name, Val: header.Value})
	}
	if r.qos > 0 {
		packet.PacketID = c.reserve()
		if packet.PacketID != 0 {
			packet.FixedHeader.Qos = r.qos
		}
	}
	err := c.write(packet)
	if err != nil {
		c.settle(packet.PacketID)
	}
	return err
}
