package e2e_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"math"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const (
	bestOfTwo = `pipeline: {steps: [{"@type": CLASSIFIER_OUTPUT, labels: ["no", "yes"], returnProb: false, returnIndex: false}]}`
	// flagMap is the DataMap {"a": true}.
	flagMap = "\x0a\x09\x0a\x01a\x12\x04\x28\x01\x68\x06"
)

// serveKonduit starts a server that must open one port and no other, and returns its address as the log has it.
func serveKonduit(t *testing.T, port string, args ...string) (*server, string) {
	t.Helper()
	s, found := launch(t, regexp.MustCompile(`msg=ready (.*)cores=`), args...)
	address, ok := strings.CutPrefix(strings.TrimSpace(found[1]), port+"=")
	if !ok || strings.Contains(address, " ") {
		t.Fatalf("it opened %s", found[1])
	}
	s.url = strings.TrimSuffix(strings.TrimSuffix(address, "/predict"), "/health")
	return s, address
}

// output runs a client, and returns what it printed.
func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testenv.Missing(t, "%s is not installed", program)
	}
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	if err != nil {
		t.Errorf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

func callKonduit(ctx context.Context, address string, request []byte) (reply []byte, err error) {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	err = conn.Invoke(ctx, "/ai.konduit.serving.Inference/predict", request, &reply, grpc.ForceCodecV2(v2codec.GRPC{}))
	return reply, err
}

func TestAKonduitUserGoesFromATemplateToAPhotosLabel(t *testing.T) {
	path := filepath.Join(t.TempDir(), "config.json")
	template := succeed(t, "", "config", "-p", "image_to_ndarray,onnx,classifier_output", "-m")
	replace(t, path, template)
	expectParts(t, tutti(t, "", "check", path).stderr, "config.json:1:", "<path_to_model> is a placeholder")

	model := testenv.ONNX(t,
		"g (float[N,3,100,100] pixels) => (float[N,3] means) { planes = GlobalAveragePool(pixels) means = Flatten(planes) }")
	filled := strings.NewReplacer(`"key1","key2"`, `"image"`, `"output1","output2"`, `"pixels"`,
		"<path_to_model>", model, `["1","2"]`, `["pixels"]`,
		`"11","22"`, `"means"`, `"0","1","2","3","4","5","6","7","8","9"`, `"red","green","blue"`).Replace(template)
	replace(t, path, filled)
	s, url := serveKonduit(t, "url", "-id", "photos", "--config="+path, "-cp", "a.jar", "-rwm", "-h", "127.0.0.1")

	// Blue fills most of the photo, but green fills the centre that is kept.
	photo := image.NewRGBA(image.Rect(0, 0, 480, 160))
	draw.Draw(photo, photo.Rect, image.NewUniform(color.RGBA{B: 255, A: 255}), image.Point{}, draw.Src)
	draw.Draw(photo, image.Rect(144, 0, 336, 160), image.NewUniform(color.RGBA{G: 191, A: 255}), image.Point{}, draw.Src)
	var file bytes.Buffer
	if err := jpeg.Encode(&file, photo, &jpeg.Options{Quality: 95}); err != nil {
		t.Fatal(err)
	}
	post := func() string {
		return output(t, "curl", "-sS", "-H", "Accept: application/json", "-F", "image=@"+testenv.File(t, "a.jpg", file.String()), url)
	}
	var got struct {
		Label string
		Index int
		Prob  float64
	}
	reply := post()
	if err := json.Unmarshal([]byte(reply), &got); err != nil || got.Label != "green" ||
		got.Index != 1 || math.Abs(got.Prob-(191/127.5-1)) > 0.02 {
		t.Errorf("got %s", reply)
	}
	expectParts(t, reply, `{"means":{"@NDArrayType":"FLOAT","@NDArrayShape":[1,3],`)
	expectParts(t, s.ask(t, "GET", "/metrics", "").body, `door="konduit"`)
	expectParts(t, s.log(), "no effect in tutti\" flag=--serving-id")

	replace(t, path, strings.Replace(filled, "green", "lime", 1))
	if err := s.cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the reload is served", func() bool { return strings.Contains(post(), `"label":"lime"`) })
}

func TestKonduitsCommands(t *testing.T) {
	for line, want := range map[string]string{
		"config --pipeline dl4j --yaml":          "pipeline:\n  steps:\n  - '@type': \"DEEPLEARNING4J\"\n",
		"config -p logging -pr mqtt":             `"protocol" : "MQTT"`,
		"config -p onnx --format konduit":        `"@type" : "ONNX"`,
		"config -p a=onnx(input),b=any(a,input)": `"outputStep" : "b"`,
		"config -p onnx":                         `"ensembles"`,
		"config -p logging,tokenize":             `unknown Konduit step "tokenize"`,
		"config -p logging --format tutti":       `unknown kind "logging"`,
		"serve -c a.json -b":                     "stays in the foreground",
		"serve --port 1":                         "give --http",
		"stop a":                                 "SIGTERM",
		"logs a -l 100":                          "standard error",
		"predict a -it json {}":                  "tutti run",
	} {
		got := tutti(t, "", strings.Fields(line)...)
		expectParts(t, got.stdout+got.stderr, want)
	}
	// A kind of tutti's own with one of these names would change what config writes for it.
	kinds := succeed(t, "", "kinds", "--markdown")
	expectParts(t, kinds, "# onnx\n")
	for name := range strings.FieldsSeq("crop_grid crop_fixed_grid dl4j " +
		"keras draw_bounding_box draw_fixed_grid draw_grid draw_segmentation " +
		"extract_bounding_box camera_frame_capture video_frame_capture image_to_ndarray logging ssd_to_bounding_box samediff show_image " +
		"nd4jtensorflow classifier_output") {
		if strings.Contains(kinds, "# "+name+"\n") {
			t.Errorf("%s is a kind", name)
		}
	}
	expectParts(t, tutti(t, "", "serve", "-c", "pipeline: {steps: [1]}").stderr, "expected a mapping")
	config := testenv.File(t, "c.yaml", bestOfTwo)
	expectParts(t, succeed(t, "", "graph", config), "pipeline(Data) -> Data", "classifier_output")
	got := tutti(t, "{\"x\": [0, 1]}\n{\"x\": null}\n{\"x\": [1, 0]}\n", "run", config)
	expectParts(t, got.stdout, `{"x":[0,1],"label":"yes"}`+"\n"+`{"error":"line 2: `, `{"x":[1,0],"label":"no"}`)
}

func TestKonduitsSSL(t *testing.T) {
	id := newIdentity(t)
	cert := testenv.File(t, "a.crt", id.cert)
	key := testenv.File(t, "a.key", id.key)
	for files, trust := range map[string][]string{
		"": {"--insecure"},
		fmt.Sprintf("ssl_key_path: %q\nssl_certificate_path: %q\n", key, cert): {"--cacert", cert},
	} {
		s, url := serveKonduit(t, "url", "-c", "host: 127.0.0.1\nuse_ssl: true\n"+files+bestOfTwo)
		got := output(t, "curl", append(trust, "-sS", "-H", "Content-Type: application/json", "-d", `{"x":[0,1]}`, url)...)
		if !strings.HasPrefix(url, "https:") || got != `{"x":[0,1],"label":"yes"}` ||
			strings.Contains(s.log(), "self-signed") != (files == "") {
			t.Errorf("%s gives %s:\n%s", url, got, s.log())
		}
	}
}

func TestKonduitOverGRPC(t *testing.T) {
	_, address := serveKonduit(t, "grpc", "-c", `{"protocol": "GRPC", "pipeline": {"steps": []}}`, "-h", "127.0.0.1")
	if reply, err := callKonduit(t.Context(), address, []byte(flagMap)); err != nil || string(reply) != flagMap {
		t.Errorf("%s gives %q, %v", address, reply, err)
	}
}

func TestALongErrorFitsTheTrailersOfKonduitsGRPC(t *testing.T) {
	_, address := serveKonduit(t, "grpc", "-h", "127.0.0.1", "-c", `{protocol: GRPC, pipeline: {steps: [{"@type": PYTHON, pythonConfig: {
		pythonConfigType: CUSTOM, pythonPath: `+strconv.Quote(venvPython(t))+`, pythonCode: "raise ValueError('x' * 20000)"}}]}}`)
	_, err := callKonduit(t.Context(), address, []byte{})
	if err == nil || !strings.Contains(err.Error(), "xxx") || len(err.Error()) > 8<<10 {
		t.Errorf("got %.200v, of %d bytes", err, len(fmt.Sprint(err)))
	}
}

func TestKonduitOverMQTT(t *testing.T) {
	_, address := serveKonduit(t, "mqtt", "-c", "protocol: MQTT\n"+bestOfTwo)
	for data, want := range map[string]string{
		`{"x":[0,1]}`: `2 {"x":[0,1],"label":"yes"}`,
		`{`:           `2 {"errorMessage":"the JSON is not valid`,
	} {
		if got, err := askMQTT(t, address, "inference", data, "-V", "311", "-F", "%q %p"); err != nil || !strings.HasPrefix(got, want) {
			t.Errorf("%s gives %s, %v", data, got, err)
		}
	}
}

// kafkaKonduit is part of TestKafka.
func kafkaKonduit(c *cluster) {
	c.topic = "inference"
	c.create(1, "-in", "-out", "-in-dead")
	c.produce(&kgo.Record{Topic: "-in", Value: []byte("{")}, &kgo.Record{Topic: "-in", Key: []byte("k"), Value: []byte(`{"a":true}`)})
	host, port, _ := net.SplitHostPort(c.broker.Addr)
	s, _ := serveKonduit(c.T, "health", "-c", fmt.Sprintf("protocol: KAFKA\nhost: %s\nport: %s\npipeline: {steps: []}\n", host, port)+
		"kafka_configuration: {consumer_group_id: job, "+
		"producer_value_serializer_class: io.vertx.kafka.client.serialization.BufferSerializer}")
	health := s.ask(c.T, "GET", "/health", "")
	other := s.ask(c.T, "POST", "/predict", "{}")
	if health.status != 200 || other.status != 404 {
		c.Errorf("/health gives %d, and /predict %d", health.status, other.status)
	}
	if answer := c.expect("-out", flagMap)[0]; string(answer.Key) != "k" {
		c.Errorf("the answer has the key %q", answer.Key)
	}
	c.expect("-in-dead", "{")
}
