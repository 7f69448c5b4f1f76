package mqtt

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/tutti-gateway/tutti/gateway/internal/message"
)

const (
	// groupTopicPrefix, with a group's name after it, is the topic on which its members ask each other.
	groupTopicPrefix = "tutti/groups/"
	// groupProperty says what a message on that topic is.
	groupProperty = "tutti-group"
	joining       = "joining"
	leaving       = "leaving"
	staying       = "staying"
	// replyTimeout is how long a member waits for its own echo, or for another's reply.
	replyTimeout = 3 * time.Second
)

// membership decides whether a client that exits gives up its shared subscriptions.
//
// If it always did, the broker would drop the requests that come while the whole group restarts. If it never did, the
// broker would go on keeping a share for a gateway that a smaller group no longer has. MQTT does not say who else has
// a subscription, so the client asks, and unsubscribes only if another member replies that it stays.
type membership struct {
	paho    *paho.Client
	topic   string
	filters []string
	// subject is the payload of the group's messages. It lists the filters, since only members with the same filters
	// can take over from each other.
	subject string
	// token is the correlation data of this member's question.
	token string
	// questions has the tokens of other members that are leaving.
	questions chan []byte
	// echoed is signalled when this member's own joining message comes back.
	echoed chan struct{}
	// replied is signalled when another member says that it stays.
	replied chan struct{}
}

func newMembership(client *paho.Client, group string, filters []string) *membership {
	return &membership{
		paho:      client,
		topic:     groupTopicPrefix + group,
		filters:   filters,
		subject:   strings.Join(slices.Sorted(slices.Values(filters)), "\n"),
		token:     rand.Text(),
		questions: make(chan []byte, 64),
		echoed:    make(chan struct{}, 1),
		replied:   make(chan struct{}, 1),
	}
}

// join listens to the other members, and tries the topic. A refusal must come now: at an exit, it would leave this
// member's share of requests with a session that nobody reads.
func (m *membership) join(ctx context.Context) error {
	options := paho.SubscribeOptions{Topic: m.topic, RetainHandling: packets.RetainDoNotSend}
	_, err := m.paho.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{options}})
	if err == nil {
		_, err = m.paho.Publish(ctx, m.packet(joining, []byte(m.token), 1))
	}
	if err != nil {
		return fmt.Errorf("the group needs to publish and subscribe on the topic %q: %w", m.topic, err)
	}
	// Mosquitto grants a subscription that its ACL forbids, and sends nothing. But a backlog could also delay the echo.
	if !awaitSignal(ctx, m.echoed) {
		slog.Warn("the MQTT group's topic does not reach this gateway, which could not hand its share over at an exit: "+
			"let its user read that topic", "topic", m.topic)
	}
	return nil
}

// observe notes a message if it is one of the group's. It never blocks.
func (m *membership) observe(packet *paho.Publish) {
	if packet.Topic != m.topic || string(packet.Payload) != m.subject {
		return
	}
	token := packet.Properties.CorrelationData
	switch event := packet.Properties.User.Get(groupProperty); {
	case event == leaving:
		trySend(m.questions, token)
	case event == joining && string(token) == m.token:
		trySend(m.echoed, struct{}{})
	case event == staying && string(token) == m.token:
		trySend(m.replied, struct{}{})
	}
}

// replyToLeavers replies to the members that leave, until ctx ends.
func (m *membership) replyToLeavers(ctx context.Context) {
	for {
		select {
		case token := <-m.questions:
			// If the reply is lost, the other member keeps its subscriptions.
			_, _ = m.paho.Publish(ctx, m.packet(staying, token, 0))
		case <-ctx.Done():
			return
		}
	}
}

// leave unsubscribes if another member stays. replyToLeavers must have returned, so that the last member always
// stays subscribed.
func (m *membership) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	topics := []string{m.topic}
	_, err := m.paho.Publish(ctx, m.packet(leaving, []byte(m.token), 1))
	if err == nil && awaitSignal(ctx, m.replied) {
		topics = append(topics, m.filters...)
	} else {
		slog.Info("no other gateway of the MQTT group has replied, so the broker keeps this one's share until it returns", "topic", m.topic)
	}
	_, _ = m.paho.Unsubscribe(ctx, &paho.Unsubscribe{Topics: topics}) // if it fails, the broker is gone
}

// awaitSignal waits for as long as a reply may take, and reports whether the signal came.
func awaitSignal(ctx context.Context, signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	case <-time.After(replyTimeout):
	case <-ctx.Done():
	}
	return false
}

// trySend sends a value unless the channel is full.
func trySend[T any](to chan<- T, value T) {
	select {
	case to <- value:
	default:
	}
}

// packet returns a message for the group's topic. The event is joining, leaving or staying.
func (m *membership) packet(event string, token []byte, qos byte) *paho.Publish {
	properties := &paho.PublishProperties{CorrelationData: token}
	properties.User.Add(groupProperty, event)
	properties.User.Add(message.EnsembleHeader, "-") // so that a gateway whose filter is # does not take it for a request
	return &paho.Publish{Topic: m.topic, QoS: qos, Payload: []byte(m.subject), Properties: properties}
}
