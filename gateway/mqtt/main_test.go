package mqtt

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/internal/testenv/streamtest"
)

const bodyLimit = 100_000

func newService(t testing.TB, model *streamtest.Model, changes ...func(*gateway.Limits)) *gateway.Service {
	t.Helper()
	config, err := configs.Load(t.Context(), testenv.File(t, "c.yaml", streamtest.Config), configs.Options{Kinds: model.Kinds()})
	if err != nil {
		t.Fatal(err)
	}
	limits := gateway.DefaultLimits()
	limits.BodyBytes = bodyLimit
	for _, change := range changes {
		change(&limits)
	}
	service := gateway.New(limits)
	t.Cleanup(service.Close)
	if err := service.Start(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	return service
}

// stopper returns a function that drains a door for some time at most, and sees to it that the door ends with the test.
func stopper(t testing.TB, shutdown func(context.Context)) func(time.Duration) {
	stop := func(timeout time.Duration) {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		shutdown(ctx)
	}
	t.Cleanup(func() { stop(0) })
	return stop
}

// user is an MQTT 5 client.
type user struct {
	*testing.T
	paho   *paho.Client
	inbox  chan *paho.Publish
	hungUp chan byte // the reason code
}

func dial(t *testing.T, address string, hello paho.Connect, filters ...string) *user {
	t.Helper()
	socket, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	u := &user{T: t, inbox: make(chan *paho.Publish, 4096), hungUp: make(chan byte, 1)}
	u.paho = paho.NewClient(paho.ClientConfig{
		Conn: packets.NewThreadSafeConn(socket), PacketTimeout: time.Minute,
		OnServerDisconnect: func(why *paho.Disconnect) { u.hungUp <- why.ReasonCode },
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(received paho.PublishReceived) (bool, error) {
			u.inbox <- received.Packet
			return true, nil
		}},
	})
	hello.CleanStart = hello.ClientID == ""
	if _, err := u.paho.Connect(t.Context(), &hello); err != nil {
		t.Fatal(err)
	}
	for _, filter := range filters {
		subscribe := &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: 1}}}
		if _, err := u.paho.Subscribe(t.Context(), subscribe); err != nil {
			t.Fatal(err)
		}
	}
	return u
}

func (u *user) publish(request paho.Publish) {
	u.Helper()
	if _, err := u.paho.Publish(u.Context(), &request); err != nil {
		u.Fatal(err)
	}
}

func (u *user) send(topic string, qos byte, texts ...string) {
	u.Helper()
	for _, text := range texts {
		u.publish(paho.Publish{Topic: topic, QoS: qos, Payload: []byte(text)})
	}
}

func await[T any](t *testing.T, channel <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-channel:
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
	}
	return value
}

// expect compares the next messages, and returns the last.
func (u *user) expect(topic string, texts ...string) (last *paho.Publish) {
	u.Helper()
	for _, text := range texts {
		last = await(u.T, u.inbox)
		if last.Topic != topic || string(last.Payload) != text {
			u.Fatalf("%.200q came on %s, want %.200q on %s", last.Payload, last.Topic, text, topic)
		}
	}
	return last
}

// countdown returns texts of which later ones end sooner, and their answers.
func countdown(count int) (texts, answers []string) {
	for i := range count {
		text := fmt.Sprintf("%0*d", 2+i/30, 29-i%30)
		texts = append(texts, "sleep "+text)
		answers = append(answers, "SLEEP "+text)
	}
	return texts, answers
}

// checkExchanges is what both doors do, for a user who gets the topics t-out and reply.
func checkExchanges(u *user) {
	u.Helper()
	u.publish(paho.Publish{Topic: "t", QoS: 1, Payload: []byte("{caf\xe9"), Properties: &paho.PublishProperties{
		ResponseTopic: "reply", CorrelationData: []byte{0, 255}, ContentType: "text/plain; charset=latin1",
		User: paho.UserProperties{{Key: "traceparent", Value: "00-1-2-01"}, {Key: "id", Value: "1"}, {Key: "id", Value: "2"}},
	}})
	p := u.expect("reply", "{CAFÉ").Properties
	got := fmt.Sprintf("%x %s%s%v", p.CorrelationData, p.ContentType, p.ResponseTopic, p.User)
	if got != "00ff text/plain; charset=utf-8[{traceparent 00-1-2-01} {id 1} {id 2} {tutti-ensemble shout}]" {
		u.Errorf("the properties are %s", got)
	}
	u.send("t", 2, `{"text": ["a", "b"]}`, "big 0", "long")
	if got := u.expect("t-out", `{"loud":["A","B"]}`, "", "LONG").Properties.User.Get("tutti-note"); got != `"up: truncated"` {
		u.Errorf("the note is %s", got)
	}
	for _, c := range [][3]string{
		{"", `{"error":"the body is empty: send a text, or JSON such as {\"text\": ...}"}`, "invalid"},
		{"fail", `{"error":"step \"up\": it broke\non fail"}`, "internal"},
		{"panic", `{"error":"step \"up\": it panicked, which is a bug: the server's log has the stack"}`, "internal"},
		{strings.Repeat("x", bodyLimit+1), `{"error":"the body is larger than the limit of 100000 bytes"}`, "too_large"},
	} {
		u.send("t", 1, c[0])
		if got := u.expect("t-out", c[1]).Properties.User.Get("tutti-error-type"); got != c[2] {
			u.Errorf("%.20q has the error type %q", c[0], got)
		}
	}
	texts, answers := countdown(700) // more than a window
	for qos := range byte(2) {
		u.send("t", qos, texts...)
		u.expect("t-out", answers...)
	}
}

func TestMatches(t *testing.T) {
	for filter, topics := range map[string][2]string{ // those that match, and those that do not
		"a/b": {"a/b", "a a/b/ a/b/c a/c"}, "a/+": {"a/b a/", "a a/b/c"}, "a/#": {"a a/ a/b/c", "ab b/a"},
		"+/+/c": {"a/b/c //c", "a/c a/b/c/d"}, "#": {"a a/b /", ""},
	} {
		for i, list := range topics {
			for topic := range strings.FieldsSeq(list) {
				if !isFilter(filter) || matches(filter, topic) != (i == 0) {
					t.Errorf("%s and %s", filter, topic)
				}
			}
		}
	}
}

func TestSubscriptionsHaveEachTopicOnce(t *testing.T) {
	for topics, want := range map[string]string{
		"a/b a/+ a/#": "a/#", "a a/#": "a/#", "a/+ a": "a/+ a", "a/+ a/+/c b/#": "a/+ a/+/c b/#", "# $SYS/a": "# $SYS/a", "+/# #": "#",
		"a/+ +/b +/+": "+/+", "a/+ +/b": "", "a/# +": "", "a/+/# a/b/+ +/b/c": "",
	} {
		var routes []Route
		for topic := range strings.FieldsSeq(topics) {
			routes = append(routes, Route{Topic: topic})
		}
		if got, err := subscriptions(routes); strings.Join(got, " ") != want || (err != nil) != (want == "") {
			t.Errorf("%s: %q, %v", topics, got, err)
		}
	}
}
