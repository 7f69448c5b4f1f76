package mqtt

import (
	"context"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho/session"
	"github.com/eclipse/paho.golang/paho/session/state"
)

// manualSession is the library's session state with two changes: a brokerConn acknowledges requests itself, and can get
// the PUBACK of an answer that was published without waiting. The library's own manual mode sends acknowledgements on
// a timer, and loses the last ones at a disconnection.
type manualSession struct{ *state.State }

// Ack ignores the library's automatic acknowledgement. State.Ack sends the real one.
func (manualSession) Ack(*packets.Publish) error { return nil }

type pubackKey struct{}

// capturePuback returns a context for one publish, which sets *to to the channel on which its PUBACK will come.
func capturePuback(ctx context.Context, to *<-chan packets.ControlPacket) context.Context {
	return context.WithValue(ctx, pubackKey{}, to)
}

// AddToSession is called by the library for each packet that awaits a response.
func (s manualSession) AddToSession(ctx context.Context, packet session.Packet) (<-chan packets.ControlPacket, error) {
	response, err := s.State.AddToSession(ctx, packet)
	if to, ok := ctx.Value(pubackKey{}).(*<-chan packets.ControlPacket); ok {
		*to = response
	}
	return response, err
}
