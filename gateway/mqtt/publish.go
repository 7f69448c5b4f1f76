package mqtt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

// packetTooLarge is the reason code for that.
const packetTooLarge = 0x95

// receipt waits for the broker's verdict on an answer. Its error is that of the connection.
type receipt func() (*packets.Puback, error)

// deliver sends all the answers, and then acknowledges each request once the broker has its answer.
func (l *link) deliver(deliveries []*delivery) {
	select {
	case <-l.begun:
	case <-l.ctx.Done():
		return
	}
	if l.halted {
		return
	}
	if first := slices.IndexFunc(deliveries, func(d *delivery) bool { return !d.settled }); first >= 0 {
		deliveries = deliveries[:first]
		l.halted = true
	}
	receipts := make([]receipt, len(deliveries))
	for i, d := range deliveries {
		if d.desk != nil {
			receipts[i] = l.publish(d)
		}
	}
	for i, d := range deliveries {
		var err error
		if d.desk != nil {
			err = l.confirm(d, receipts[i])
		}
		if err == nil && d.request.QoS > 0 {
			err = l.session.State.Ack(d.request.Packet())
		}
		if err != nil {
			l.halted = true
			l.end()
			return
		}
	}
}

// confirm sees to it that the broker has an answer, or an error in its place, unless it will never take either.
func (l *link) confirm(d *delivery, wait receipt) error {
	for tries := 0; ; tries++ {
		verdict, err := wait()
		switch {
		case err != nil:
			return err
		case verdict.ReasonCode < packets.PubackUnspecifiedError:
			d.desk.Count(d.answer.Outcome())
			return nil
		case verdict.ReasonCode == packetTooLarge && d.answer.Err == nil:
			d.answer = d.desk.Refuse(d.answer, dag.Errorf(dag.TooLarge, "the answer has %d bytes, more than the broker takes", len(d.answer.Body)))
		case verdict.ReasonCode == packets.PubackQuotaExceeded:
			if !message.Pause(l.ctx, tries) {
				return l.ctx.Err()
			}
		default:
			l.drop(d.desk, fmt.Sprintf("the broker refused its answer, with the reason code %#x", verdict.ReasonCode))
			return nil
		}
		wait = l.publish(d)
	}
}

func (l *link) publish(d *delivery) receipt {
	out := &paho.Publish{Topic: d.topic, QoS: 1, Payload: d.answer.Body, Properties: &paho.PublishProperties{
		ContentType: d.answer.Type, CorrelationData: d.request.Properties.CorrelationData,
	}}
	for _, header := range d.answer.Headers {
		out.Properties.User.Add(header.Name, header.Value)
	}
	// A broker would hang up on a packet past its limit, and then send the request again.
	if size, err := out.Packet().WriteTo(io.Discard); err != nil || int(size) > l.maxPacketBytes {
		return func() (*packets.Puback, error) { return &packets.Puback{ReasonCode: packetTooLarge}, nil }
	}
	var reply <-chan packets.ControlPacket
	_, err := l.paho.PublishWithOptions(context.WithValue(l.ctx, receiptKey{}, &reply), out, paho.PublishOptions{Method: paho.PublishMethod_AsyncSend})
	return func() (*packets.Puback, error) {
		if err != nil {
			return nil, err
		}
		select {
		case packet := <-reply:
			if verdict, ok := packet.Content.(*packets.Puback); ok {
				return verdict, nil
			}
			return nil, errors.New("the broker sent no receipt")
		case <-l.ctx.Done():
			return nil, l.ctx.Err()
		}
	}
}
