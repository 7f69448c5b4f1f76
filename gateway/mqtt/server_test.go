package mqtt

import (
	"encoding/binary"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/testenv/streamtest"
)

func listen(t testing.TB, service *gateway.Service, options ServerOptions) (address string, stop func(time.Duration)) {
	t.Helper()
	server, err := NewServer(service, options)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	return listener.Addr().String(), stopper(t, server.Shutdown)
}

func TestServerAnswersOnlyWhoAsked(t *testing.T) {
	t.Parallel()
	address, _ := listen(t, newService(t, new(streamtest.Model)), ServerOptions{})
	other := dial(t, address, paho.Connect{}, "#")
	u := dial(t, address, paho.Connect{})
	checkExchanges(u)
	for qos := range byte(3) {
		other.send("a/b", qos, "mine")
		if got := other.expect("a/b-out", "MINE"); got.QoS != qos {
			t.Errorf("QoS %d is answered at %d", qos, got.QoS)
		}
	}
	u.send("t", 1, "away")
	u.expect("t-out", `{"error":"step \"up\": try again"}`)
}

func TestServerKeepsToItsClientsLimits(t *testing.T) {
	t.Parallel()
	address, _ := listen(t, newService(t, new(streamtest.Model)), ServerOptions{ExactlyOnce: true})
	u := dial(t, address,
		paho.Connect{Properties: &paho.ConnectProperties{ReceiveMaximum: new(uint16(2)), MaximumPacketSize: new(uint32(500))}})
	u.send("t", 0, "big 600")
	if got := u.expect("t-out", `{"error":"the answer has 600 bytes, more than this client takes"}`); got.QoS != 2 {
		t.Errorf("the QoS is %d", got.QoS)
	}
	texts, answers := countdown(700)
	u.send("t", 0, texts...)
	u.expect("t-out", answers...)
	u.send("t", 0, "sleep 50", strings.Repeat("x", bodyLimit+maxHeaderBytes))
	u.expect("t-out", "SLEEP 50")
	if await(t, u.hungUp) != packetTooLarge {
		t.Error("the reason is another")
	}
}

func TestServerChecksTheKeyOfEachRequest(t *testing.T) {
	t.Parallel()
	var withdrawn atomic.Bool
	service := newService(t, new(streamtest.Model))
	service.Guard(func(key string) (gateway.Grant, error) {
		if key != "key" || withdrawn.Load() {
			return gateway.Grant{}, dag.Errorf(dag.Unauthenticated, "no such key")
		}
		return gateway.Grant{Ensembles: []string{gateway.AllEnsembles}}, nil
	})
	address, _ := listen(t, service, ServerOptions{})
	u := dial(t, address, paho.Connect{Password: []byte("key"), PasswordFlag: true})
	u.send("t", 1, "a")
	u.expect("t-out", "A")
	withdrawn.Store(true)
	u.send("t", 1, "a")
	u.expect("t-out", `{"error":"no such key"}`)
}

func TestServerStopsForWhoLeavesAndDrainsForWhoStays(t *testing.T) {
	t.Parallel()
	model := new(streamtest.Model)
	address, stop := listen(t, newService(t, model), ServerOptions{})
	leaves := dial(t, address, paho.Connect{})
	stays := dial(t, address, paho.Connect{})
	leaves.send("t", 1, "slow")
	stays.send("t", 1, "slow", "a")
	streamtest.Await(t, &model.Held, 2)
	_ = leaves.paho.Disconnect(new(paho.Disconnect))
	streamtest.Await(t, &model.Left, 1)
	time.AfterFunc(100*time.Millisecond, model.Release)
	stop(time.Minute)
	const shuttingDown = 0x8b
	stays.expect("t-out", "SLOW", "A")
	if await(t, stays.hungUp) != shuttingDown {
		t.Error("the reason is another")
	}
}

// The packets of MQTT 3.1.1 and 5.
const (
	hello3   = "\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01c"
	hello5   = "\x10\x0e\x00\x04MQTT\x05\x02\x00\x3c\x00\x00\x01c"
	welcome3 = "\x20\x02\x00\x00"
)

func TestServerRunsARepeatedRequestOfQoS2Once(t *testing.T) {
	t.Parallel()
	model := new(streamtest.Model)
	address, _ := listen(t, newService(t, model), ServerOptions{})
	socket, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close() //nolint:errcheck // the test is over
	_ = socket.SetDeadline(time.Now().Add(time.Minute))
	exchange := func(sent, want string) {
		got := make([]byte, len(want))
		_, _ = io.WriteString(socket, sent)
		if _, err := io.ReadFull(socket, got); string(got) != want {
			t.Fatalf("%q got %q (%v), want %q", sent, got, err, want)
		}
	}
	exchange(hello3, welcome3)
	exchange("\x34\x09\x00\x01t\x00\x01slow", "\x50\x02\x00\x01")
	exchange("\x3c\x09\x00\x01t\x00\x01slow", "\x50\x02\x00\x01")
	model.Release()
	exchange("", "\x34\x0d\x00\x05t-out\x00\x01SLOW") // with the id that the client has in use too
	exchange("\x50\x02\x00\x01", "\x62\x02\x00\x01")
	exchange("\x70\x02\x00\x01\x62\x02\x00\x01", "\x70\x02\x00\x01")
	exchange("\x30\x04\x00\x01tb", "\x30\x08\x00\x05t-outB")
}

// begin sends a request of 60,000 bytes on the topic t, all but the last byte.
func begin(t *testing.T, address string) net.Conn {
	t.Helper()
	socket, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	_ = socket.SetDeadline(time.Now().Add(time.Minute))
	_, _ = io.WriteString(socket, hello3+"\x30"+string(binary.AppendUvarint(nil, 3+60_000))+"\x00\x01t"+strings.Repeat("x", 59_999))
	return socket
}

// until sends a text until it gets some answer.
func (u *user) until(text, answer string) {
	u.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		u.send("t", 1, text)
		if string(await(u.T, u.inbox).Payload) == answer {
			return
		}
	}
	u.Fatalf("no answer is %.100s", answer)
}

func TestServerCountsARequestAsItArrives(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("a", 50_000)
	for limit, bound := range map[string]func(*gateway.Limits){
		"100000 bytes": func(l *gateway.Limits) { l.ActiveBytes = 100_000 },
		"1 requests":   func(l *gateway.Limits) { l.Requests = 1 },
	} {
		service := newService(t, new(streamtest.Model), bound)
		address, _ := listen(t, service, ServerOptions{})
		u := dial(t, address, paho.Connect{})
		want := `{"error":"the server is at its limit of ` + limit + ` at once: try again later"}`
		for answer, deadline := "", time.Now().Add(time.Minute); answer != want; {
			if time.Now().After(deadline) {
				t.Fatalf("the answer is %.100s", answer)
			}
			slow := begin(t, address) // anew, since it is the one refused if the other comes first
			time.Sleep(20 * time.Millisecond)
			u.send("t", 1, text)
			answer = string(await(t, u.inbox).Payload)
			_ = slow.Close()
		}
		u.until(text, strings.ToUpper(text))
	}
}

func TestServerHangsUpOnARequestThatNeverArrives(t *testing.T) {
	t.Parallel()
	address, _ := listen(t, newService(t, new(streamtest.Model), func(l *gateway.Limits) { l.Requests = 1 }),
		ServerOptions{BodyTimeout: time.Second})
	if got, err := io.ReadAll(begin(t, address)); string(got) != welcome3 || err != nil {
		t.Errorf("it got %q (%v)", got, err)
	}
	dial(t, address, paho.Connect{}).until("a", "A")
}

func TestServerRefusesConnectionsPastItsLimit(t *testing.T) {
	t.Parallel()
	address, _ := listen(t, newService(t, new(streamtest.Model)), ServerOptions{MaxConnections: 1})
	greet := func(hello string) string {
		socket, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer socket.Close() //nolint:errcheck // the server has had its say
		_, _ = io.WriteString(socket, hello+"\xe0\x00")
		got, _ := io.ReadAll(socket)
		return string(got)
	}
	u := dial(t, address, paho.Connect{})
	const unavailable3, busy5 = "\x20\x02\x00\x03", "\x00\x89"
	if old, got := greet(hello3), greet(hello5); old != unavailable3 || !strings.Contains(got, busy5) ||
		!strings.Contains(got, "limit of 1 connections") {
		t.Errorf("the refusals are %q and %q", old, got)
	}
	u.until("a", "A")
	_ = u.paho.Disconnect(new(paho.Disconnect))
	for deadline := time.Now().Add(time.Minute); greet(hello3) != welcome3; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the place was not given back")
		}
	}
}

// FuzzServer needs each conversation to end, and the process to live.
func FuzzServer(f *testing.F) {
	for _, seed := range []string{
		hello3 + "\x32\x06\x00\x01t\x00\x01a\xc0\x00\xe0\x00", hello5 + "\x30\x09\x00\x01t\x04\x08\x00\x01ra",
		hello5 + "\x82\x06\x00\x01\x00\x00\x01t",
		hello3 + "\x30\xff\xff\xff\x7f", hello3 + hello3, "\x10\xff\xff\x7f", "POST / HTTP/1.1\r\n\r\n",
		hello5 + "\xa2\x06\x00\x01\x00\x00\x01t",
	} {
		f.Add([]byte(seed))
	}
	server, err := NewServer(newService(f, new(streamtest.Model)), ServerOptions{Routes: []Route{{Topic: "+/#", Ensemble: "echo"}}})
	if err != nil {
		f.Fatal(err)
	}
	stopper(f, server.Shutdown)
	f.Fuzz(func(_ *testing.T, sent []byte) {
		ours, theirs := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, theirs) }()
		go func() {
			_, _ = theirs.Write(sent)
			_ = theirs.Close()
		}()
		server.serveConn(ours, true)
	})
}
