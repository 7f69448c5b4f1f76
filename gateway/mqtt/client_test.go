package mqtt

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/testenv/streamtest"
)

func connect(t *testing.T, broker *testenv.MosquittoServer, model *streamtest.Model, options ClientOptions) (stop func(time.Duration)) {
	t.Helper()
	options.Broker = "mqtt://" + broker.Addr
	if options.Routes == nil {
		options.Routes = []Route{{Topic: "t"}}
	}
	options.ID = cmp.Or(options.ID, rand.Text())
	client, err := Connect(t.Context(), newService(t, model), options)
	if err != nil {
		t.Fatal(err)
	}
	return stopper(t, client.Shutdown)
}

func TestClientAnswers(t *testing.T) {
	t.Parallel()
	broker := testenv.Mosquitto(t, "max_queued_messages 0")
	u := dial(t, broker.Addr, paho.Connect{}, "t-out", "reply", "seen")
	u.publish(paho.Publish{Topic: "t", QoS: 1, Retain: true, Payload: []byte("retained")})
	connect(t, broker, new(streamtest.Model),
		ClientOptions{Routes: []Route{{Topic: "t"}, {Topic: "photos/#", Ensemble: "blob", Out: "seen"}}})
	checkExchanges(u)
	u.send("photos/a/b", 1, "a\xffb")
	u.expect("seen", `{"b64":"Yf9i"}`)
}

func TestClientsShareAndDoNotAnswerAnswers(t *testing.T) {
	t.Parallel()
	broker := testenv.Mosquitto(t)
	models := [2]streamtest.Model{}
	for i := range models {
		models[i].Release()
		connect(t, broker, &models[i], ClientOptions{Group: "g", Routes: []Route{{Topic: "#"}}})
	}
	u := dial(t, broker.Addr, paho.Connect{}, "#")
	for i := range 10 {
		u.send("t", 1, fmt.Sprint("slow ", i))
		u.expect("t", fmt.Sprint("slow ", i))
		u.expect("t-out", fmt.Sprint("SLOW ", i))
		if i%2 == 1 { // the broker takes turns, and gives out the answers too
			u.publish(paho.Publish{Topic: "other", QoS: 1,
				Properties: &paho.PublishProperties{User: paho.UserProperties{{Key: "tutti-ensemble", Value: "x"}}}})
			u.expect("other", "")
		}
	}
	if a, b := models[0].Held.Load(), models[1].Held.Load(); a == 0 || b == 0 || a+b != 10 {
		t.Errorf("the gateways answered %d and %d", a, b)
	}
}

func TestClientAnswersOnceWhereFiltersOverlap(t *testing.T) {
	t.Parallel()
	for _, group := range []string{"", "g"} {
		broker := testenv.Mosquitto(t)
		connect(t, broker, new(streamtest.Model),
			ClientOptions{Group: group, Routes: []Route{{Topic: "a/b", Ensemble: "echo", Out: "out"}, {Topic: "a/#", Out: "out"}}})
		u := dial(t, broker.Addr, paho.Connect{}, "out")
		u.send("a/b", 1, "first")
		u.send("a/c", 1, "second")
		u.expect("out", "first", "SECOND")
	}
}

func TestClientGoesOnAfterAResponseTopicOverWhichTheBrokerWouldHangUp(t *testing.T) {
	t.Parallel()
	broker := testenv.Mosquitto(t)
	connect(t, broker, new(streamtest.Model), ClientOptions{ID: "gateway"})
	u := dial(t, broker.Addr, paho.Connect{}, "t-out")
	u.publish(paho.Publish{Topic: "t", QoS: 1, Payload: []byte("a"),
		Properties: &paho.PublishProperties{ResponseTopic: strings.Repeat("a/", 300)}})
	u.send("t", 1, "b")
	u.expect("t-out", "B")
}

func TestClientWaitsOutAFault(t *testing.T) {
	t.Parallel()
	broker := testenv.Mosquitto(t)
	model := new(streamtest.Model)
	connect(t, broker, model, ClientOptions{})
	u := dial(t, broker.Addr, paho.Connect{}, "t-out")
	u.send("t", 1, "away", "busy", "flaky")
	streamtest.Await(t, &model.Held, 8)
	model.Release()
	u.expect("t-out", "AWAY", "BUSY", "FLAKY")
}

func TestClientGoesOnAfterAnswersThatTheBrokerRefuses(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"max_packet_size 1000", "message_size_limit 1000"} {
		broker := testenv.Mosquitto(t, limit, "acl_file "+testenv.File(t, "acl", "topic t\ntopic t-out\n"))
		connect(t, broker, new(streamtest.Model), ClientOptions{})
		u := dial(t, broker.Addr, paho.Connect{}, "t-out")
		u.send("t", 1, "big 2000")
		u.expect("t-out", `{"error":"the answer has 2000 bytes, more than the broker takes"}`)
		for _, to := range []string{"forbidden", "wild/#"} {
			u.publish(paho.Publish{Topic: "t", QoS: 1, Payload: []byte("a"), Properties: &paho.PublishProperties{ResponseTopic: to}})
		}
		u.send("t", 1, "b")
		u.expect("t-out", "B")
	}
}

func TestClientAcknowledgesOnlyWhatIsAnswered(t *testing.T) {
	t.Parallel()
	broker := testenv.Mosquitto(t)
	options := ClientOptions{ID: "gateway"}
	u := dial(t, broker.Addr, paho.Connect{}, "t-out")
	for text, timeout := range map[string]time.Duration{"slow": 0, "away": time.Hour} {
		model := new(streamtest.Model)
		stop := connect(t, broker, model, options)
		u.send("t", 1, "first")
		u.expect("t-out", "FIRST")
		u.send("t", 1, "second")
		u.expect("t-out", "SECOND")
		stop(time.Minute)
		stop = connect(t, broker, model, options)
		u.send("t", 1, text, "behind")
		streamtest.Await(t, &model.Held, 1)
		stop(timeout)
		u.send("t", 1, "meanwhile")
		model.Release()
		stop = connect(t, broker, model, options)
		u.expect("t-out", strings.ToUpper(text), "BEHIND", "MEANWHILE")
		stop(time.Minute)
	}
}

func TestClientAsksAgainForWhatDidNotFitInMemory(t *testing.T) {
	t.Parallel()
	broker := testenv.Mosquitto(t)
	model := new(streamtest.Model)
	service := newService(t, model, func(l *gateway.Limits) { l.Memory = 256 << 20 })
	options := ClientOptions{Broker: "mqtt://" + broker.Addr, Routes: []Route{{Topic: "t"}}, ID: "gateway"}
	client, err := Connect(t.Context(), service, options)
	if err != nil {
		t.Fatal(err)
	}
	defer stopper(t, client.Shutdown)(time.Minute)
	var warnings atomic.Int64
	client.warn = func(string, ...any) { warnings.Add(1) }
	u := dial(t, broker.Addr, paho.Connect{}, "t-out")

	// Answers keep their order, so all wait behind the first. The long ones are refused, each with an answer.
	const long = 11
	u.send("t", 1, "slow")
	streamtest.Await(t, &model.Held, 1)
	u.send("t", 1, slices.Repeat([]string{strings.Repeat("a", 8<<20)}, long)...)
	u.send("t", 1, "last")
	streamtest.Await(t, &warnings, 1)
	model.Release()
	u.expect("t-out", "SLOW")
	for range long {
		if answer := string(await(t, u.inbox).Payload); !strings.Contains(answer, "larger than the limit") {
			t.Fatalf("got %.200q", answer)
		}
	}
	u.expect("t-out", "LAST")
}

func TestClientDrains(t *testing.T) {
	t.Parallel()
	broker := testenv.Mosquitto(t)
	model := new(streamtest.Model)
	stop := connect(t, broker, model, ClientOptions{Group: "g"})
	u := dial(t, broker.Addr, paho.Connect{}, "t-out")
	u.send("t", 1, "slow", "a")
	streamtest.Await(t, &model.Held, 1)
	time.AfterFunc(100*time.Millisecond, model.Release)
	stop(time.Minute)
	u.expect("t-out", "SLOW", "A")
}

func TestClientOutlivesItsBroker(t *testing.T) {
	t.Parallel()
	broker := testenv.Mosquitto(t)
	model := new(streamtest.Model)
	broker.Kill()
	connect(t, broker, model, ClientOptions{})
	for round := range int64(2) {
		broker.Restart(t)
		u := dial(t, broker.Addr, paho.Connect{}, "t-out")
		for deadline := time.Now().Add(time.Minute); len(u.inbox) == 0 && time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
			u.send("t", 1, "a")
		}
		u.expect("t-out", "A")
		u.send("t", 1, "slow")
		streamtest.Await(t, &model.Held, round+1)
		broker.Kill()
		streamtest.Await(t, &model.Left, round+1)
	}
}

func TestClientIsRefused(t *testing.T) {
	t.Parallel()
	broker := testenv.Mosquitto(t)
	pair, err := tls.LoadX509KeyPair(broker.Cert, broker.Key)
	if err != nil {
		t.Fatal(err)
	}
	trusting := &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{pair}}
	trusting.RootCAs.AddCert(pair.Leaf)
	for want, options := range map[string]ClientOptions{
		"ot authorized": {TLS: trusting, User: "tutti", Password: "guessed"},
		"certificate":   {User: "tutti", Password: "secret"},
	} {
		options.ID = "gateway"
		options.Broker = "mqtts://" + broker.Secure
		options.Routes = []Route{{Topic: "t"}}
		if _, err := Connect(t.Context(), newService(t, new(streamtest.Model)), options); err == nil ||
			!strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
