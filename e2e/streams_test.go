package e2e_test

import (
	"encoding/json"
	"fmt"
	"math"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

const embedConfig = `
version: 1
ensembles:
  embed:` + embedder + `
    outputs: {embedding: vector.embedding}
`

func (c *cluster) flags() []string {
	return []string{"--kafka-broker", c.broker.Addr, "--kafka-topic", c.topic, "--kafka-group", c.topic}
}

// series sums the samples of a server whose line starts with a pattern.
func (s *server) series(t *testing.T, pattern string) (total float64) {
	t.Helper()
	for _, found := range regexp.MustCompile(`(?m)^`+pattern+`.* (\S+)$`).FindAllStringSubmatch(s.ask(t, "GET", "/metrics", "").body, -1) {
		value, _ := strconv.ParseFloat(found[1], 64)
		total += value
	}
	return total
}

func (s *server) mqtt() string {
	return regexp.MustCompile(` mqtt=(\S+)`).FindStringSubmatch(s.log())[1]
}

// askMQTT has Mosquitto's own client publish on a topic, and returns what comes back on TOPIC-out.
func askMQTT(t *testing.T, address, topic, text string, flags ...string) (string, error) {
	t.Helper()
	if _, err := exec.LookPath("mosquitto_rr"); err != nil {
		testenv.Missing(t, "mosquitto_rr is not installed")
	}
	host, port, _ := net.SplitHostPort(address)
	flags = append(flags, "-h", host, "-p", port, "-t", topic, "-e", topic+"-out", "-m", text, "-W", "60", "-N")
	said, err := exec.CommandContext(t.Context(), "mosquitto_rr", flags...).CombinedOutput()
	return string(said), err
}

func sameAnswersThroughEveryDoor(c *cluster) {
	needMiniLM(c.T)
	const count = 200
	mosquitto := testenv.Mosquitto(c)
	records := numbered("a private note on the number", 0, count, 1)
	texts := []string{}
	for _, record := range records {
		texts = append(texts, string(record.Value))
	}
	c.create(1).produce(append(records, kgo.StringRecord(`{"private": 1}`))...)
	s := serve(c.T, append(c.flags(), testenv.File(c, "c.yaml", embedConfig), "--log-level", "debug",
		"--mqtt", "127.0.0.1:0", "--mqtt-broker", "mqtt://"+mosquitto.Addr, "--mqtt-topic", "texts/+,ensemble=embed",
		"--mqtt-client-id", "gateway")...)
	answers := c.read("-out", count)
	c.read("-dead", 1)
	if rows, calls := s.series(c.T, "tutti_batch_size_sum"), s.series(c.T, "tutti_batch_size_count"); rows != count || calls > count/2 {
		c.Errorf("%v records took %v calls of the model", rows, calls)
	}
	var overHTTP struct{ Embedding [][]float64 }
	request, _ := json.Marshal(map[string]any{"text": texts})
	if err := json.Unmarshal([]byte(s.post(c.T, "/predict", string(request)).body), &overHTTP); err != nil {
		c.Fatal(err)
	}
	compare := func(door string, i int, answer string) {
		var got []float64
		if json.Unmarshal([]byte(answer), &got) != nil || len(got) != 384 ||
			!slices.EqualFunc(got, overHTTP.Embedding[i], func(a, b float64) bool { return math.Abs(a-b) < 1e-5 }) {
			c.Fatalf("%s answers text %d with %.100s, and HTTP with %v", door, i, answer, overHTTP.Embedding[i][:4])
		}
	}
	for i, answer := range answers {
		compare("Kafka", i, string(answer.Value))
	}
	for i, way := range [][]string{
		{mosquitto.Addr, "-q", "1"}, {mosquitto.Addr, "-V", "311"},
		{s.mqtt(), "-q", "2"}, {s.mqtt(), "-V", "311", "-q", "1"}, {s.mqtt(), "-V", "31"},
	} {
		answer, _ := askMQTT(c.T, way[0], "texts/a", texts[i], way[1:]...)
		compare(fmt.Sprint("MQTT ", way), i, answer)
	}
	for pattern, want := range map[string]float64{
		`tutti_request_rows_total{tutti_door="kafka"`:                                   count,
		`tutti_stream_messages_total{tutti_door="kafka",tutti_outcome="answered"`:       count,
		`tutti_stream_messages_total{tutti_door="kafka",tutti_outcome="failed"`:         1,
		`tutti_stream_messages_total{tutti_door="mqtt",tutti_outcome="answered"`:        2,
		`tutti_stream_messages_total{tutti_door="mqtt_server",tutti_outcome="answered"`: 3,
	} {
		eventually(c.T, pattern+" is right", func() bool { return s.series(c.T, regexp.QuoteMeta(pattern)) == want })
	}
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	<-s.exited
	if c.committed() != count+1 || strings.Contains(s.log(), "private") {
		c.Errorf("%d are committed at the exit, and the log is:\n%s", c.committed(), s.log())
	}
}

func kafkaKill(c *cluster) {
	needMiniLM(c.T)
	const count, partitions, answered = 1000, 4, "tutti_stream_messages_total"
	args := append(c.create(partitions).flags(), testenv.File(c, "c.yaml", embedConfig))
	victim := serve(c.T, args...)
	survivor := serve(c.T, args...)
	sent := 0
	eventually(c.T, "both gateways have partitions", func() bool {
		c.produce(numbered("a", sent, sent+partitions, partitions)...)
		sent += partitions
		c.readKeys("-out", sent)
		return victim.series(c.T, answered) > 0 && survivor.series(c.T, answered) > 0
	})
	before := victim.series(c.T, answered)
	c.produce(numbered("one of many in the stream, which is number", sent, sent+count, partitions)...)
	eventually(c.T, "the victim is in mid-stream", func() bool { return victim.series(c.T, answered) > before })
	victim.killed = true
	_ = victim.cmd.Process.Kill()
	<-victim.exited
	c.Logf("%d of %d records were committed at the kill", c.committed(), sent+count)
	answers := c.readKeys("-out", sent+count)
	eventually(c.T, "all is committed", func() bool { return c.committed() == int64(sent+count) })
	c.Logf("%d answers", len(answers))
	if c.written("-dead", partitions) != 0 {
		c.Error("there are dead letters")
	}
}

func kafkaTrace(c *cluster) {
	var sink otlpSink
	c.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.listen(c.T, "http/protobuf"))
	c.create(1)
	for i, text := range []string{"private", `{"private": 1}`} {
		headers := []kgo.RecordHeader{{Key: "traceparent", Value: []byte(traceparent(i+1, "01"))}}
		c.produce(&kgo.Record{Value: []byte(text), Headers: headers})
	}
	s := serve(c.T, append(c.flags(), testenv.File(c, "c.yaml", guardedConfig))...)
	answer := c.read("-out", 1)[0]
	letter := c.read("-dead", 1)[0]
	_ = s.cmd.Process.Signal(syscall.SIGTERM)
	<-s.exited
	sink.mu.Lock()
	defer sink.mu.Unlock()
	root := "process " + c.topic
	if got := sink.tree(1); !slices.Contains(got, root+" > step vector") || strings.Contains(sink.text.String(), "private") {
		c.Errorf("the trace is %q, or the collector has a user's text", got)
	}
	var contexts []string
	for _, span := range sink.spans {
		if span.GetName() == root {
			contexts = append(contexts, fmt.Sprintf("traceparent=00-%x-%x-01;", span.GetTraceId(), span.GetSpanId()))
		}
	}
	slices.Sort(contexts)
	if len(contexts) != 2 || !strings.HasPrefix(recordHeaders(answer), contexts[0]) ||
		!strings.HasPrefix(recordHeaders(letter), contexts[1]) {
		c.Errorf("the spans are %q, and the headers %q and %q", contexts, recordHeaders(answer), recordHeaders(letter))
	}
}

func kafkaLogin(c *cluster) {
	config := testenv.File(c, "c.yaml", guardedConfig)
	password := testenv.File(c, "password", "\uFEFFsecret\r\n")
	c.create(1).produce(kgo.StringRecord("a"))
	base := []string{config, "--kafka-broker", c.broker.Secure, "--kafka-topic", c.topic, "--kafka-group", c.topic, "--kafka-user", "tutti"}
	for i, mechanism := range []string{"plain", "scram-sha-256", "SCRAM-SHA-512"} {
		serve(c.T, append(base, "--kafka-tls-ca", c.broker.Cert, "--kafka-sasl", mechanism, "--kafka-password-file", password,
			"--kafka-group", mechanism, "--access", testenv.File(c, "access.yaml", accessFile))...)
		c.expect("-out", slices.Repeat([]string{"[0.5,0.5]"}, i+1)...)
	}
	for want, flags := range map[string][]string{
		"SASL_AUTHENTICATION_FAILED": {"--kafka-tls-ca", c.broker.Cert, "--kafka-password-file", testenv.File(c, "password", "guessed")},
		"certificate":                {"--kafka-tls", "--kafka-password-file", password},
		"check TLS and SASL":         {"--kafka-password-file", password},
	} {
		got := tutti(c.T, "",
			slices.Concat([]string{"serve", "--http", "127.0.0.1:0", "--grpc", "", "--kafka-sasl", "plain"}, base, flags)...)
		expectParts(c.T, got.stderr, want)
		if got.code != 1 || strings.Contains(got.stderr, "secret") || strings.Contains(got.stderr, "guessed") {
			c.Errorf("%q: exit %d\n%s", flags, got.code, got.stderr)
		}
	}
}

func TestStreamFlagsAreChecked(t *testing.T) {
	config := testenv.File(t, "c.yaml", guardedConfig)
	const kafka = "--kafka-broker 127.0.0.1:-1 --kafka-group g --kafka-topic a"
	const mqtt = "--mqtt-broker mqtt://127.0.0.1:0 --mqtt-client-id g --mqtt-topic a"
	for flags, want := range map[string]string{
		"--kafka-topic a":                                 "--kafka-topic needs --kafka-broker",
		"--kafka-broker 127.0.0.1:-1":                     "needs both a broker and a topic",
		"--kafka-broker 127.0.0.1:-1 --kafka-topic a":     "--kafka-broker needs --kafka-group",
		"--mqtt-broker mqtt://127.0.0.1:0 --mqtt-topic a": "--mqtt-broker needs --mqtt-client-id",
		kafka + ",b":                                 "repeat the flag for another topic",
		kafka + "/b":                                 `"a/b" is no name of a Kafka topic`,
		kafka + " --kafka-topic a":                   "named twice",
		kafka + ",dead=a":                            "would come back to it",
		kafka + " --kafka-topic a-out,out=a":         "would come back to it",
		kafka + ",ensemble=our":                      `topic "a": unknown ensemble "our"`,
		kafka + " --kafka-acks 2":                    "all, 1 or 0",
		kafka + " --kafka-offset-reset none":         "earliest or latest",
		kafka + " --kafka-user me":                   "plain, scram-sha-256 or scram-sha-512",
		kafka + " --kafka-sasl plain":                "both a Kafka user and a password",
		kafka + " --kafka-tls-ca=":                   "--kafka-tls-ca is empty",
		kafka + " --kafka-tls-cert a.pem":            "must be named together",
		"--mqtt 127.0.0.1:0 --mqtt-group g":          "--mqtt-group needs --mqtt-broker",
		"--mqtt 127.0.0.1:0 --mqtt-topic a/#/b":      "no MQTT topic filter",
		strings.Replace(mqtt, "mqtt://", "", 1):      "must be mqtt://HOST",
		strings.Replace(mqtt, "//", "//me:word@", 1): "must have no user or password",
		mqtt + ",out=b/+":                            "to which answers can go",
		mqtt + ",dead=b":                             "takes no dead-letter topic",
	} {
		got := tutti(t, "", append([]string{"serve", config, "--http", "127.0.0.1:0", "--grpc", ""}, strings.Fields(flags)...)...)
		if got.code != 1 || !strings.Contains(got.stderr, want) {
			t.Errorf("%s: exit %d, and %q is not in:\n%s", flags, got.code, want, got.stderr)
		}
	}
}

func TestMQTTHasTheKeysAndTheTLSOfTheOtherDoors(t *testing.T) {
	mosquitto := testenv.Mosquitto(t)
	t.Setenv("TUTTI_MQTT_PASSWORD", "secret")
	s := serve(t, testenv.File(t, "c.yaml", guardedConfig), "--access", testenv.File(t, "access.yaml", accessFile), "--log-level", "debug",
		"--tls-cert", mosquitto.Cert, "--tls-key", mosquitto.Key,
		"--mqtt", "127.0.0.1:0", "--mqtt-topic", "ours,ensemble=ours", "--mqtt-topic", "theirs",
		"--mqtt-broker", "mqtts://"+mosquitto.Secure, "--mqtt-client-id", "gateway", "--mqtt-user", "tutti",
		"--mqtt-tls-ca", mosquitto.Cert, "--mqtt-tls-cert", mosquitto.Cert, "--mqtt-tls-key", mosquitto.Key)
	const answer = "[0.5,0.5]"
	for _, c := range [][4]string{
		{"", "ours", "a", "Connection error"}, {"wrong", "ours", "a", "Connection error"},
		{"team", "ours", "a", answer}, {"team", "theirs", "a", "may not use the default ensemble"}, {"root", "theirs", "a", answer},
		{"root", "other", "a", "no ensemble answers on the topic"},
		{"team", "ours", `{"text": "a", "_outputs": ["words.text"]}`, `needs the right \"debug\"`},
		{"root", "ours", `{"text": "a", "_outputs": ["words.text"]}`, `"a!"`},
		{"slow", "ours", "a", answer}, {"slow", "ours", "a", "past its rate limit"},
	} {
		flags := []string{"--cafile", mosquitto.Cert, "--tls-alpn", "mqtt"}
		if c[0] != "" {
			flags = append(flags, "-u", "anyone", "-P", c[0]+"-0123456789abcdef")
		}
		if got, err := askMQTT(t, s.mqtt(), c[1], c[2], flags...); !strings.Contains(got, c[3]) {
			t.Errorf("%q got %q (%v)", c, got, err)
		}
	}
	if got, err := askMQTT(t, mosquitto.Addr, "theirs", "a"); got != answer { // the broker's rules stand for keys
		t.Errorf("through the broker: %q (%v)", got, err)
	}
	if strings.Contains(s.log(), "0123456789abcdef") || strings.Contains(s.log(), "secret") {
		t.Errorf("a password is in the log:\n%s", s.log())
	}
}

// expectOutage follows a server through the loss and the return of a door's broker.
func (s *server) expectOutage(t *testing.T, door string, kill, restart func()) {
	t.Helper()
	up := func() bool { return s.series(t, `tutti_stream_broker_up{tutti_door="`+door+`"`) == 1 }
	eventually(t, "the broker is up", up)
	kill()
	eventually(t, "the broker is down", func() bool { return !up() && strings.Contains(s.log(), `is waited for" door=`+door) })
	if ready := s.ask(t, "GET", "/v2/health/ready", ""); ready.status != 200 {
		t.Errorf("readiness is %d with no broker", ready.status)
	}
	before := len(s.log())
	restart()
	eventually(t, "the broker is back", func() bool {
		return up() && strings.Contains(s.log()[before:], `"the broker answers" door=`+door)
	})
}

func TestAnOutageOfTheMQTTBrokerShows(t *testing.T) {
	mosquitto := testenv.Mosquitto(t)
	s := serve(t, testenv.File(t, "c.yaml", guardedConfig),
		"--mqtt-broker", "mqtt://"+mosquitto.Addr, "--mqtt-topic", "a", "--mqtt-client-id", "gateway")
	s.expectOutage(t, "mqtt", mosquitto.Kill, func() { mosquitto.Restart(t) })
}

func TestAnMQTTRequestSentDuringARestartIsAnswered(t *testing.T) {
	for name, c := range map[string]struct {
		signal syscall.Signal
		flags  []string
	}{
		"stopped":            {signal: syscall.SIGTERM},
		"killed":             {signal: syscall.SIGKILL},
		"stopped in a group": {signal: syscall.SIGTERM, flags: []string{"--mqtt-group", "g"}},
		"killed in a group":  {signal: syscall.SIGKILL, flags: []string{"--mqtt-group", "g"}},
	} {
		t.Run(name, func(t *testing.T) {
			mosquitto := testenv.Mosquitto(t)
			args := slices.Concat(c.flags, []string{
				testenv.File(t, "c.yaml", guardedConfig),
				"--mqtt-broker", "mqtt://" + mosquitto.Addr, "--mqtt-topic", "a", "--mqtt-client-id", "gateway",
			})
			s := serve(t, args...)
			s.killed = c.signal == syscall.SIGKILL
			_ = s.cmd.Process.Signal(c.signal)
			<-s.exited

			// The caller has a session too, so its answer waits for it.
			listen := []string{"-i", "caller", "-c", "-t", "a-out", "-N"}
			mosquittoClient(t, "mosquitto_sub", mosquitto.Addr, append(listen, "-E")...)
			mosquittoClient(t, "mosquitto_pub", mosquitto.Addr, "-t", "a", "-m", "a")
			serve(t, args...)
			if got := mosquittoClient(t, "mosquitto_sub", mosquitto.Addr, append(listen, "-C", "1", "-W", "60")...); got != "[0.5,0.5]" {
				t.Errorf("the answer is %q", got)
			}
		})
	}
}

// mosquittoClient runs one of Mosquitto's own clients at QoS 1, and returns what it prints.
func mosquittoClient(t *testing.T, program, address string, flags ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testenv.Missing(t, "%s is not installed", program)
	}
	host, port, _ := net.SplitHostPort(address)
	said, err := exec.CommandContext(t.Context(), program, append(flags, "-h", host, "-p", port, "-q", "1")...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, said)
	}
	return string(said)
}
