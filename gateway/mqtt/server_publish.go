package mqtt

import (
	"cmp"
	"errors"
	"io"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
	"github.com/tutti-gateway/tutti/gateway/socket"
)

// caller is the gateway.Caller of a request to a Server. Its key is the connection's, and is checked for each request.
type caller struct {
	conn    *serverConn
	headers message.Headers
}

func (caller) Door() string             { return serverDoor }
func (caller) SetHeader(string, string) {}

func (c caller) Header(name string) string {
	if name == "Authorization" {
		return "Bearer " + c.conn.apiKey
	}
	return c.headers.Get(name)
}

// reply is an answer on its way to a Server's client.
type reply struct {
	handler     *message.Handler
	topic       string
	qos         byte
	correlation []byte
	request     *message.Request
	answer      message.Message
}

// refusedWeight multiplies the size of a refused request in the queue. No limit of the service counts such requests,
// so a connection may hold only about maxHeaderBytes of them.
const refusedWeight = message.MaxQueueBytes / maxHeaderBytes

// handlePublish reads a request's payload, acknowledges it and puts it in the queue.
func (c *serverConn) handlePublish(packet packets.Packet, payload *io.LimitedReader) error {
	if code := packet.PublishValidate(0); code != packets.CodeSuccess {
		return code
	}
	matched := c.server.router.find(packet.TopicName)
	handler := cmp.Or(matched, c.server.catchAll)
	topic, valid := answerTopic(handler, packet.TopicName, packet.Properties.ResponseTopic)
	if !valid {
		return packets.ErrTopicNameInvalid
	}
	if isDuplicate := packet.FixedHeader.Qos == 2 && c.unreleased[packet.PacketID]; isDuplicate {
		return c.acknowledge(packet, payload)
	}

	r := reply{
		handler:     handler,
		topic:       topic,
		qos:         packet.FixedHeader.Qos,
		correlation: packet.Properties.CorrelationData,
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
	if matched == nil {
		r.request = handler.Refuse(in, dag.Errorf(dag.NotFound, "no ensemble answers on the topic %.100q", packet.TopicName))
	} else {
		r.request = handler.Receive(caller{conn: c, headers: in.Headers}, in, headerBytes, payload)
	}
	if err := c.acknowledge(packet, payload); err != nil {
		r.request.Release()
		return err
	}

	if r.request.Refused() {
		size = headerBytes * refusedWeight
	}
	socket.BeginRequest(c.socket)
	c.queue.Add(size, func() reply {
		r.answer = r.request.Answer(c.ctx)
		return r
	})
	return nil
}

// acknowledge skips what is left of a request's payload, and tells the client that all has come.
func (c *serverConn) acknowledge(packet packets.Packet, payload *io.LimitedReader) error {
	if _, err := io.CopyN(io.Discard, payload, payload.N); err != nil {
		return err
	}
	if packet.FixedHeader.Qos == 0 {
		return nil
	}
	ack := packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Puback}, PacketID: packet.PacketID}
	if packet.FixedHeader.Qos == 2 {
		ack.FixedHeader.Type = packets.Pubrec
		c.unreleased[packet.PacketID] = true
	}
	return c.write(ack)
}

// deliver publishes answers, and releases their requests.
func (c *serverConn) deliver(replies []reply) {
	for _, r := range replies {
		err := c.publish(r)
		if errors.Is(err, packets.ErrPacketTooLarge) {
			reason := dag.Errorf(dag.TooLarge, "the answer has %d bytes, more than this client takes", len(r.answer.Body))
			r.answer = r.handler.ErrorAnswer(r.answer, reason)
			err = c.publish(r)
		}
		r.request.Release()
		socket.EndRequest(c.socket)
		if err != nil {
			r.handler.Count(message.Dropped)
			_ = c.socket.Close() // so that the client waits no longer
		} else {
			r.handler.Count(r.answer.Outcome())
		}
	}
}

// publish sends an answer. It never waits for acknowledgements, which may be stuck behind requests that the queue has
// no room for. With too many unacknowledged, it sends at QoS 0, which loses nothing since no answer is ever sent again.
func (c *serverConn) publish(r reply) error {
	if len(r.answer.Body) > maxPayloadBytes {
		return packets.ErrPacketTooLarge
	}
	packet := packets.Packet{
		FixedHeader: packets.FixedHeader{Type: packets.Publish},
		TopicName:   r.topic,
		Payload:     r.answer.Body,
		Properties:  packets.Properties{ContentType: r.answer.Type, CorrelationData: r.correlation},
	}
	for _, header := range r.answer.Headers {
		packet.Properties.User = append(packet.Properties.User, packets.UserProperty{Key: header.Name, Val: header.Value})
	}
	if r.qos > 0 {
		packet.PacketID = c.allocateID()
		if packet.PacketID != 0 {
			packet.FixedHeader.Qos = r.qos
		}
	}
	err := c.write(packet)
	if err != nil {
		c.freeID(packet.PacketID)
	}
	return err
}
