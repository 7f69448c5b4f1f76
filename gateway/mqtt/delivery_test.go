package mqtt

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/testenv/streamtest"
)

// rewrite returns the address of a proxy that changes a broker's packets, for the terms that Mosquitto cannot be set to give.
func rewrite(t *testing.T, broker string, change func(packets.Packet)) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(from, to net.Conn) {
		defer func() { _ = to.Close() }()
		for {
			packet, err := packets.ReadPacket(from)
			if err != nil {
				return
			}
			change(packet.Content)
			if _, err := packet.Content.WriteTo(to); err != nil {
				return
			}
		}
	}
	go func() {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		server, err := net.Dial("tcp", broker)
		if err != nil {
			_ = client.Close()
			return
		}
		go relay(client, server)
		relay(server, client)
	}()
	return listener.Addr().String()
}

func TestClientNeedsAnID(t *testing.T) {
	t.Parallel()
	options := ClientOptions{Broker: "mqtt://127.0.0.1:0", Routes: []Route{{Topic: "t"}}}
	dagtest.ExpectError(t, options.Check(), "needs an ID")
}

func TestClientRefusesABrokerThatWouldLoseRequests(t *testing.T) {
	t.Parallel()
	broker := testenv.Mosquitto(t)
	for want, address := range map[string]string{
		"its maximum QoS is 0": testenv.Mosquitto(t, "max_qos 0").Addr,
		`topic "t": it grants only QoS 0`: rewrite(t, broker.Addr, func(packet packets.Packet) {
			if wish, ok := packet.(*packets.Subscribe); ok {
				wish.Subscriptions[0].QoS = 0
			}
		}),
		"it keeps no session": rewrite(t, broker.Addr, func(packet packets.Packet) {
			if welcome, ok := packet.(*packets.Connack); ok {
				welcome.Properties.SessionExpiryInterval = new(uint32(0))
			}
		}),
	} {
		options := ClientOptions{Broker: "mqtt://" + address, Routes: []Route{{Topic: "t"}}, ID: "gateway"}
		_, err := Connect(t.Context(), newService(t, new(streamtest.Model)), options)
		dagtest.ExpectError(t, err, want)
	}
}

// expectAllAnswers sends ten requests, calls between, and waits for their answers, which may come in any order.
func (u *user) expectAllAnswers(word string, between func()) {
	u.Helper()
	missing := map[string]bool{}
	for i := range 10 {
		text := fmt.Sprint(word, i)
		u.send("t", 1, text)
		missing[strings.ToUpper(text)] = true
	}
	between()
	for len(missing) > 0 {
		delete(missing, string(await(u.T, u.inbox).Payload))
	}
}

func TestAGroupLosesNothingWhenItShrinksOrRestarts(t *testing.T) {
	t.Parallel()
	broker := testenv.Mosquitto(t)
	start := func(id string) func(time.Duration) {
		return connect(t, broker, new(streamtest.Model), ClientOptions{ID: id, Group: "g"})
	}
	stopFirst := start("first")
	stopSecond := start("second")
	u := dial(t, broker.Addr, paho.Connect{}, "t-out")

	stopSecond(time.Minute) // for good
	u.expectAllAnswers("shrunk", func() {})

	// A member with other filters cannot take over.
	connect(t, broker, new(streamtest.Model), ClientOptions{Group: "g", Routes: []Route{{Topic: "other"}}})
	stopFirst(time.Minute)
	u.expectAllAnswers("restarted", func() { start("first") })
}

func TestAMemberThatCouldNotLeaveIsRefused(t *testing.T) {
	t.Parallel()
	acl := "topic t\ntopic t-out\nuser trusted\ntopic t\ntopic t-out\ntopic tutti/groups/g\n"
	broker := testenv.Mosquitto(t, "acl_file "+testenv.File(t, "acl", acl))
	options := ClientOptions{Broker: "mqtt://" + broker.Addr, Routes: []Route{{Topic: "t"}}, ID: "refused", Group: "g"}
	_, err := Connect(t.Context(), newService(t, new(streamtest.Model)), options)
	dagtest.ExpectError(t, err, `needs to publish and subscribe on the topic "tutti/groups/g"`)

	// The refused member's session must have no share.
	connect(t, broker, new(streamtest.Model), ClientOptions{Group: "g", User: "trusted"})
	dial(t, broker.Addr, paho.Connect{}, "t-out").expectAllAnswers("all", func() {})
}
