package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestDoctorNamesWhatDoesNotWork(t *testing.T) {
	redis := testenv.Redis(t)
	model := testenv.ONNX(t, "g (float[N] x) => (float[N] y) { y = Neg(x) }")
	config := fmt.Sprintf(`{version: 1, cache: {redis: %q}, POOL ensembles: {e: {cache: true, inputs: {x: fp32},
		steps: [{name: m, kind: onnx, model: %q}], outputs: {y: m.y}}}}`, redis.URL, model)
	expectParts(t, succeed(t, "", "doctor", testenv.File(t, "c.yaml", strings.Replace(config, "POOL", "", 1))),
		"ok    ONNX Runtime  1.", "ok    GPU", "ok    cache")
	redis.Kill()
	got := tutti(t, "", "doctor",
		testenv.File(t, "c.yaml", strings.Replace(config, "POOL", `triton: {gpu: {servers: ["http://`+redis.Addr+`"]}},`, 1)))
	expectParts(t, got.stdout, "FAIL  cache", "FAIL  pool gpu", redis.Addr, "ok    ONNX Runtime")
	if got.code != 1 {
		t.Errorf("exit %d", got.code)
	}
}

func TestDoctorTriesThePrograms(t *testing.T) {
	python := func(interpreter string) string {
		return fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {x: fp32}, outputs: {y: m.y},
			steps: [{name: m, kind: python, model: %q, interpreter: %q, inputs: {x: x}, output_types: {y: fp32}}]}}}`,
			testenv.File(t, "m.py", "raise SystemExit"), interpreter)
	}
	framework := func(keys string) string {
		return `{version: 1, ensembles: {e: {inputs: {x: fp32}, outputs: {y: m.y},
			steps: [{name: m, input_types: {x: fp32}, output_types: {y: fp32}, model: "` +
			testenv.File(t, "m.bin", "") + `", ` + keys + `}]}}}`
	}
	const camera = `{pipeline: {steps: [{"@type": FRAME_CAPTURE}]}}`
	interpreter := venvPython(t)
	bare := filepath.Join(t.TempDir(), "bare")
	output(t, interpreter, "-m", "venv", "--without-pip", bare)
	output(t, "ffmpeg", "-version")
	expectParts(t, succeed(t, "", "doctor", testenv.File(t, "c.yaml", python(interpreter))), "ok    Python        "+interpreter)
	expectParts(t, succeed(t, "", "doctor", testenv.File(t, "c.yaml", camera)), "ok    ffmpeg")
	t.Setenv("PATH", "")
	t.Setenv("JAVA_HOME", "")
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	for _, c := range []struct{ config, subject, advice string }{
		{python(""), "Python", "install Python"},
		{python(bare), "Python", "'numpy': install it for " + bare},
		{framework("kind: tensorflow, interpreter: " + bare), "TensorFlow", "pip install tensorflow-cpu"},
		{framework("kind: jvm"), "Java", "needs a JDK"},
		{camera, "ffmpeg", "apt install ffmpeg"},
	} {
		config := testenv.File(t, "c.yaml", c.config)
		got := tutti(t, "", "doctor", config)
		expectParts(t, got.stdout, "FAIL  "+c.subject, c.advice)
		if got.code != 1 {
			t.Errorf("%s: exit %d", c.subject, got.code)
		}
		expectParts(t, tutti(t, "", "serve", config, "--http", "127.0.0.1:0", "--grpc", "").stderr, c.advice)
	}
}

func TestDoctorTriesAnMQTTBrokerAndLeavesTheGatewayItsSession(t *testing.T) {
	mosquitto := testenv.Mosquitto(t)
	config := testenv.File(t, "c.yaml", guardedConfig)
	args := []string{config, "--mqtt-broker", "mqtt://" + mosquitto.Addr, "--mqtt-topic", "a", "--mqtt-client-id", "gateway"}
	s := serve(t, args...)
	args = append([]string{"doctor"}, args...)
	expectParts(t, succeed(t, "", args...), "ok    MQTT")
	if got, err := askMQTT(t, mosquitto.Addr, "a", "a"); got != "[0.5,0.5]" || strings.Contains(s.log(), "WARN") {
		t.Errorf("it answers %q (%v), and its log is:\n%s", got, err, s.log())
	}
	untrusted := tutti(t, "", "doctor", config, "--mqtt-broker", "mqtts://"+mosquitto.Secure, "--mqtt-topic", "a", "--mqtt-client-id", "a")
	expectParts(t, untrusted.stdout, "FAIL  MQTT", "certificate")
	mosquitto.Kill()
	expectParts(t, tutti(t, "", args...).stdout, "FAIL  MQTT", mosquitto.Addr)
}

func kafkaDoctor(c *cluster) {
	c.create(1, "", "-out")
	host, port, _ := net.SplitHostPort(c.broker.Addr)
	config := testenv.File(c, "c.yaml", guardedConfig)
	got := succeed(c.T, "", append([]string{"doctor", config}, c.flags()...)...)
	expectParts(c.T, got, "ok    Kafka", "no topic "+c.topic+"-dead")
	if strings.Contains(got, "-out") {
		c.Errorf("it says:\n%s", got)
	}
	konduit := testenv.File(c, "k.yaml", fmt.Sprintf(`{protocol: KAFKA, host: %s, port: %s, pipeline: {steps: []}}`, host, port))
	for _, command := range []string{"serve", "doctor"} {
		refused := tutti(c.T, "", command, konduit)
		expectParts(c.T, refused.stdout+refused.stderr, "Konduit's default", "--kafka-group konduit-serving-consumer-group")
	}
	expectParts(c.T, succeed(c.T, "", "doctor", konduit, "--kafka-group", "konduit-serving-consumer-group"), c.broker.Addr+" answers")
	untrusted := tutti(c.T, "", "doctor", config,
		"--kafka-broker", c.broker.Secure, "--kafka-topic", "a", "--kafka-group", "a", "--kafka-tls")
	expectParts(c.T, untrusted.stdout, "FAIL  Kafka", "certificate")
}

func TestAfterPullAStartNeedsNoNetwork(t *testing.T) {
	needMiniLM(t)
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_HUB_CACHE", "")
	expectParts(t, succeed(t, "", "pull"), "model.onnx", "tokenizer.json", "libonnxruntime")
	t.Setenv("HF_HUB_OFFLINE", "1")
	t.Setenv("PATH", "") // so that pip cannot run
	expectParts(t, succeed(t, "", "run", "--text", "I was charged twice"), "billing")
}

func TestBenchRunsAUsersRows(t *testing.T) {
	config := testenv.File(t, "c.yaml", adding(1))
	table := succeed(t, "", "bench", config, "--input", testenv.File(t, "rows.csv", "x\r\n1\r\n2\r\n"),
		"--callers", "1,4", "--rows", "3", "--duration", "50ms")
	if !regexp.MustCompile(`^callers .*\n +1( +[0-9.]+){4}  a [0-9.]+, b [0-9.]+\n +4 `).MatchString(table) {
		t.Errorf("the table is:\n%s", table)
	}
	expectParts(t, tutti(t, "", "bench", config, "--input", testenv.File(t, "rows.csv", "x\n1\nmany\n")).stderr, "rows.csv: line 3")
}

func TestVersionAndCompletion(t *testing.T) {
	expectParts(t, succeed(t, "", "version"), "tutti ", "(go1.")
	expectParts(t, succeed(t, "", "completion", "bash"), "__start_tutti")
	expectParts(t, succeed(t, "", "__complete", "graph", "--format", ""), "mermaid")
	expectParts(t, succeed(t, "", "__complete", "kinds", "token"), "tokenize")
}

const validate = `
import json, sys, jsonschema
schema, configs = json.load(sys.stdin)
jsonschema.Draft7Validator.check_schema(schema)
json.dump({name: [fault.message for fault in jsonschema.Draft7Validator(schema).iter_errors(config)] ` +
	`for name, config in configs.items()}, sys.stdout)
`

func TestTheSchemaTakesTheExamplesAndNoMistake(t *testing.T) {
	configs := map[string]any{}
	add := func(name string, text []byte) {
		var config any
		if err := yaml.Unmarshal(text, &config); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		configs[name] = config
	}
	examples, _ := filepath.Glob("../configs/examples/*.yaml")
	for _, path := range append(examples, "../deploy/demo/tutti.yaml") {
		text, _ := os.ReadFile(path)
		add(path, text)
	}
	for _, edit := range [][2]string{{"kind: expr", "kind: exrp"}, {"expr: x", "exrp: x"},
		{"cache: true", "cache: 3"}, {"outputs", "output"}, {"version: 1,", ""}} {
		add("wrong "+edit[0], []byte(strings.Replace(adding(1), edit[0], edit[1], 1)))
	}
	verdicts := testenv.Python(t, []byte("["+succeed(t, "", "schema")+","+toJSON(t, configs)+"]"), "-c", validate)
	for name, faults := range fromJSON[map[string][]string](t, string(verdicts)) {
		if strings.HasPrefix(name, "wrong") != (len(faults) > 0) {
			t.Errorf("%s has the faults %q", name, faults)
		}
	}
}

func TestTritonserversFlags(t *testing.T) {
	config := testenv.File(t, "c.yaml", adding(1))
	s := serve(t, "--model-repository", config, "--metrics-port", "0",
		"--allow-metrics", "true", "--log-verbose=1", "--exit-on-error=false")
	expectParts(t, s.log(), "metrics=127.0.0.1:", "flag=--exit-on-error")
	expectParts(t, tutti(t, "", "serve", config, "--http", "127.0.0.1:0", "--http-port", "0").stderr, "not both")
	expectParts(t, tutti(t, "", "serve", config, "--model-repository", config).stderr, "one repository")
}

func TestTheLibraryExample(t *testing.T) {
	program := filepath.Join(t.TempDir(), "library")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../docs/library").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	cmd := exec.CommandContext(t.Context(), program, "-http", "127.0.0.1:0", "../docs/library/config.yaml")
	log, _ := cmd.StderrPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	line, _ := bufio.NewReader(log).ReadString('\n')
	go func() { _, _ = io.Copy(io.Discard, log) }()
	_, url, _ := strings.Cut(strings.TrimSpace(line), "serving on ")
	s := &server{url: url}
	own := s.ask(t, http.MethodGet, "/greet/world", "")
	plain := s.post(t, "/predict", "world")
	if own.body != "HELLO, WORLD!!" || plain.body != own.body {
		t.Errorf("%s: its own route gave %q, and /predict %q", line, own.body, plain.body)
	}
}
