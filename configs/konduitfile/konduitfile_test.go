package konduitfile_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func load(t *testing.T, path string) *configs.Config {
	t.Helper()
	config, err := configs.Load(t.Context(), path, configs.Options{})
	if err == nil {
		t.Cleanup(func() { _ = config.Close() })
		err = config.OpenAll(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return config
}

// ask returns the reply to a record, or the error's message.
func ask(t *testing.T, config *configs.Config, data string) string {
	t.Helper()
	plan, _ := config.Choose("")
	query, err := config.EndpointOf(plan).Codec.DecodeJSON([]byte(data), 1)
	if err != nil {
		t.Fatal(err)
	}
	rows, err := plan.Run(t.Context(), &query.Request)
	if err != nil {
		return err.Error()
	}
	return string(query.AppendReply(nil, rows))
}

func expectAnswers(t *testing.T, config *configs.Config, answers map[string]string) {
	t.Helper()
	for data, want := range answers {
		if got := ask(t, config, data); !strings.Contains(got, want) {
			t.Errorf("%s gives %s, want %s", data, got, want)
		}
	}
}

func TestEverySpellingOfAFileIsRead(t *testing.T) {
	const step = `{"@type": "CLASSIFIER_OUTPUT", "returnProb": false, "label_name": "${kind}", "labels": ["no", "yes"]}`
	const asYAML = "use_ssl: false\npipeline:\n  steps:\n  - '@type': CLASSIFIER_OUTPUT\n" +
		"    return_prob: false\n    labelName: ${kind}\n    labels: [no, yes]\n"
	for name, text := range map[string]string{
		"whole.json": `{"useSsl": false, "pipeline": {"id": "a", "steps": [` + step + `]}}`, "bare.json": `{"steps": [` + step + `]}`,
		"json.conf": `{"steps": [` + step + `]}`, "flow.yaml": `{steps: [` + step + `]}`, "a.yaml": asYAML, "yaml.json": asYAML,
		"windows.yml": "\uFEFF" + strings.ReplaceAll(asYAML, "\n", "\r\n"),
	} {
		config := load(t, testenv.File(t, name, text))
		if got := ask(t, config, `{"x": [[1, 2]]}`); got != `{"x":[[1,2]],"index":1,"${kind}":"yes"}` || len(config.Warnings) > 0 {
			t.Errorf("%s: %s %v", name, got, config.Warnings)
		}
	}
}

// branches has a switch behind a switch, and its steps out of order.
const branches = `
outputStep: OUTPUT
steps:
  first: {'@type': ANY, '@input': [by.name, left, right]}
  outer: {'@type': SWITCH, '@input': input, switch_fn: {'@type': STRING_SWITCH, num_outputs: 2, field_name: way, map: {by_Name: 0, n: 1}}}
  named: {'@type': SWITCH_OUTPUT, '@input': outer, outputNum: 0}
  by.name: {'@type': CLASSIFIER_OUTPUT, '@input': named, labels: [named], returnProb: false, returnIndex: false}
  numbered: {'@type': SWITCH_OUTPUT, '@input': outer, outputNum: 1}
  "the \"inner\" one": {'@type': SWITCH, '@input': numbered, switchFn: {'@type': INT_SWITCH, numOutputs: 3, fieldName: n}}
  zero: {'@type': SWITCH_OUTPUT, '@input': "the \"inner\" one", outputNum: 0}
  left: {'@type': CLASSIFIER_OUTPUT, '@input': zero, labels: [left], returnProb: false, returnIndex: false}
  right: {'@type': SWITCH_OUTPUT, '@input': "the \"inner\" one", outputNum: 1}
  merged: {'@type': MERGE, '@input': [left, right]}
`

func TestASwitchRunsOneBranch(t *testing.T) {
	expectAnswers(t, load(t, testenv.File(t, "a.yaml", strings.Replace(branches, "OUTPUT\n", "first\n", 1))), map[string]string{
		`{"way":"by_Name","x":[1]}`: `{"way":"by_Name","x":[1],"label":"named"}`,
		`{"way":"n","n":0,"x":[1]}`: `{"way":"n","n":0,"x":[1],"label":"left"}`,
		`{"way":"n","n":1}`:         `{"way":"n","n":1}`, // which either classifier would refuse
		`{"way":"n","n":2}`:         "the outputStep has no value",
		`{"way":"n","n":3}`:         `"n" is 3, and the outputs are 0 to 2`,
		`{"way":"n","n":1.0}`:       `"n" is of type DOUBLE, and must be INT64`,
		`{"way":"byname"}`:          `step "outer": "way" is "byname", which the map does not have`,
		`{}`:                        `there is no key "way"`,
	})
	expectAnswers(t, load(t, testenv.File(t, "a.yaml", strings.Replace(branches, "OUTPUT\n", "merged\n", 1))), map[string]string{
		`{"way":"n","n":1}`: "the outputStep has no value",
	})
}

func TestMergeUnitesKeysAndAnyTakesTheFirst(t *testing.T) {
	const graph = `
steps:
  boxes: {'@type': SSD_TO_BBOX, '@input': input, keepOtherValues: false}
  best: {'@type': CLASSIFIER_OUTPUT, '@input': input, inputName: detection_scores, returnProb: false, returnLabel: false}
  merged: {'@type': MERGE, '@input': [boxes, best]}
  first: {'@type': ANY, '@input': [boxes, input]}
outputStep: `
	const data = `"detection_boxes":[[[0,0,1,1]]],"detection_scores":[[0]]`
	expectAnswers(t, load(t, testenv.File(t, "a.yaml", graph+"merged")), map[string]string{
		`{` + data + `,"@Metadata":{"a":1}}`: `{"bounding_boxes":[],` + data + `,"index":0}`,
		`{` + data + `,"bounding_boxes":1}`:  `inputs 1 and 2 both have the key "bounding_boxes"`,
	})
	expectAnswers(t, load(t, testenv.File(t, "a.yaml", graph+"first")), map[string]string{`{` + data + `}`: `{"bounding_boxes":[]}`})
}

func TestATriggerRunsThePipelineOnItsOwnData(t *testing.T) {
	config := load(t, testenv.File(t, "a.json", `{"@AsyncTrigger": {"@type": "SIMPLE_LOOP_TRIGGER", "frequencyMs": 1000, `+
		`"data": {"my_Key": [0, 1]}},
		"steps": [{"@type": "CLASSIFIER_OUTPUT", "returnProb": false, "returnLabel": false}]}`))
	expectAnswers(t, config, map[string]string{`{}`: `{"my_Key":[0,1],"index":1}`})
}

// TestAllFaultsComeAtOnce expects, on each line that has a comment, a fault with its words, and no other fault.
func TestAllFaultsComeAtOnce(t *testing.T) {
	for _, text := range []string{`
port: 70000 # more than the most allowed
protocol: http # did you mean "HTTP"?
use_sl: true # warning: key "use_sl" is unknown, and is left out: did you mean "use_ssl"?
host: "" # host: it is empty
staticContentRoot: a
static_content_root: b # given twice, first on line 6
pipeline:
  steps:
  - '@type': LOGING # step 1: unknown @type "LOGING": did you mean "LOGGING"?
  - '@type': DL4J # did you mean "DEEPLEARNING4J"?
  - '@type': YOLO_BBOX # tutti does not have Konduit's step YOLO_BBOX
  - logLevel: INFO # step 4: key "@type" is missing
  - '@type': VIDEO_CAPTURE
    file_path: <video_file_path> # placeholder
  - '@type': IMAGE_TO_NDARRAY
    config:
      height: tall # step "image_to_ndarray": config: height: expected a whole number
      normalization: {mean_rbg: [1]} # did you mean "mean_rgb"?
  - LOGGING # expected a mapping
  - '@type': IMAGE_TO_NDARRAY
    config:
      normalization:
        mean_rgb: [1, 2, 3] # warning: step "image_to_ndarray_2": meanRgb has no effect: ` +
		`only the types SUBTRACT_MEAN and STANDARDIZE read it
        stdRgb: [1, 2, 3] # stdRgb has no effect
  - {'@type': IMAGE_TO_NDARRAY, config: {normalization: {type: SUBTRACT_MEAN, meanRgb: [1, 2, 3], maxValue: 1}}} # maxValue has no effect
  - {'@type': IMAGE_TO_NDARRAY, config: {normalization: {type: STANDARDIZE, meanRgb: [1, 2, 3], stdRgb: [1, 2, 3], maxValue: 255}}}
  - {'@type': EXTRACT_BOUNDING_BOX, resizeW: 8} # resizeW has no effect
  - {'@type': EXTRACT_BOUNDING_BOX, resizeH: 8} # resizeH has no effect
  - {'@type': CROP_GRID, gridX: 1, gridY: 1, outputCoordinates: true} # outputCoordinates has no effect
  - {'@type': PYTHON, pythonConfig: {pythonCode: pass, returnAllInputs: true, setupAndRun: false, pythonOutputs: {}}} ` +
		`# returnAllInputs has no effect
  - {'@type': PYTHON, pythonConfig: {pythonCode: pass, setupAndRun: true}} # setupAndRun has no effect
  - {'@type': PYTHON, pythonConfig: {pythonCode: pass, pythonOutputs: {y: INT}}} # pythonOutputs has no effect
  outputStep: logging # outputStep has no effect
`, `
outputStep: z # outputStep: unknown step "z"
steps:
  input: {'@type': LOGGING, '@input': input} # that is the name of the request
  a: {'@type': LOGGING} # key "@input" is missing
  b: {'@type': LOGGING, '@input': inptu} # did you mean "input"?
  c: {'@type': LOGGING, '@input': [a, b]} # MERGE and ANY take several
  d: {'@type': LOGGING, '@input': e} # steps form a cycle: d -> e -> d
  e: {'@type': LOGGING, '@input': d}
  s: {'@type': SWITCH, '@input': a, switchFn: {'@type': STRING_SWITCH, numOutputs: 2, fieldName: f, map: {x: 2}}} # "x" leads to 2
  f: {'@type': SWITCH_OUTPUT, '@input': s, outputNum: 2} # "s" has the outputs 0 to 1
  g: {'@type': SWITCH_OUTPUT, '@input': a} # must read a SWITCH
  h: {'@type': LOGGING, '@input': s} # only a SWITCH_OUTPUT can read
`,
		"steps: # key \"outputStep\" is missing\n  a: {'@type': LOGGING, '@input': input}",
		"port: 1 # key \"pipeline\" is missing",
		"protocol: KAFKA\npipeline: {steps: []}\nkafka_configuration:\n" +
			"  producer_value_serializer_class: my.Avro # unknown class \"my.Avro\"",
		"serving: {http_port: 1} # legacy schema with serving and steps\nsteps: [{type: ONNX}]",
		"'@type': InferenceConfiguration\npipelineSteps: [] # legacy schema with pipelineSteps and servingConfig",
	} {
		_, err := configs.Load(t.Context(), testenv.File(t, "a.yaml", text), configs.Options{CheckOnly: true})
		faults, _ := err.(dag.Faults) //nolint:errorlint // Load does not wrap them
		for i, line := range strings.Split(text, "\n") {
			if _, want, ok := strings.Cut(line, " # "); ok {
				at := slices.IndexFunc(faults, func(f dag.Fault) bool { return f.At.Line == i+1 && strings.Contains(f.String(), want) })
				if at < 0 {
					t.Fatalf("line %d lacks %s in:\n%v", i+1, want, err)
				}
				faults = slices.Delete(slices.Clone(faults), at, at+1)
			}
		}
		if len(faults) > 0 {
			t.Errorf("these were not expected:\n%v", faults)
		}
	}
}

func TestVariablesOverrideTheFile(t *testing.T) {
	path := testenv.File(t, "a.yaml",
		"protocol: KAFKA\nport: 1\nkafkaConfiguration: {consumerTopicName: a, producerTopicName: b}\npipeline: {steps: []}")
	t.Setenv("KONDUIT_SERVING_PORT", "2")
	t.Setenv("KONDUIT_CONSUMER_TOPIC_NAME", "c")
	t.Setenv("KONDUIT_KAFKA_PRODUCER_DESERIALIZER_CLASS", "io.vertx.kafka.client.serialization.BufferSerializer")
	s := load(t, path).Konduit
	if s.Port != 2 || s.Kafka.Topic != "c" || s.Kafka.OutTopic != "b" || !s.Kafka.WritesProto() || s.Kafka.ReadsProto() {
		t.Errorf("got %+v", s)
	}
	t.Setenv("KONDUIT_SERVING_PORT", "tcp://x")
	_, err := configs.Load(t.Context(), path, configs.Options{})
	if err == nil || !strings.HasPrefix(err.Error(), "KONDUIT_SERVING_PORT: port: expected a whole number") {
		t.Errorf("got %v", err)
	}
}

func TestAPathStartsFromTheWorkingDirectoryAndThenFromTheFile(t *testing.T) {
	path := testenv.File(t, "a.yaml", "staticContentRoot: site\npipeline: {steps: []}")
	t.Chdir(t.TempDir())
	for _, site := range []string{filepath.Join(filepath.Dir(path), "site"), "site"} {
		if err := os.Mkdir(site, 0o700); err != nil {
			t.Fatal(err)
		}
		if got := load(t, path).Konduit.StaticContentRoot; got != site {
			t.Errorf("got %s, want %s", got, site)
		}
	}
}

func TestAReloadTakesThePipelineAndWarnsOfTheRest(t *testing.T) {
	path := testenv.File(t, "a.yaml", "pipeline: {steps: []}")
	config := load(t, path)
	if err := os.WriteFile(path, []byte("port: 1\npipeline: {steps: [{'@type': CLASSIFIER_OUTPUT}]}"), 0o600); err != nil {
		t.Fatal(err)
	}
	next, err := config.Reload(t.Context())
	if err != nil || next.OpenAll(t.Context()) != nil || !strings.Contains(next.Warnings.Error(), "the other keys need a restart") {
		t.Fatalf("got %v, %v", next, err)
	}
	defer next.Close() //nolint:errcheck // it holds nothing
	expectAnswers(t, next, map[string]string{`{"x":[0,1]}`: `"label":"1"`})
}

func template(t *testing.T, wish konduitfile.Template) string {
	t.Helper()
	wish.Protocol = "grpc"
	text, err := wish.Text(nil)
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`_switch_[0-9a-f]{8}`).ReplaceAllString(string(text), "_switch")
}

func TestTemplatesHaveKonduitsLayout(t *testing.T) {
	const graph = "[l,r]=switch(string,side,no:0,a b:1,input), out=any(l,r)"
	for wish, parts := range map[konduitfile.Template][]string{
		{Pipeline: "ONNX,logging"}: {
			"{\n  \"host\" : \"localhost\",\n  \"port\" : 0,\n  \"useSsl\" : false,\n  \"protocol\" : \"GRPC\",\n",
			"\n    \"producerAcks\" : \"1\"\n  },\n  \"mqttConfiguration\" : { },\n  \"customEndpoints\" : [ ],\n",
			"    \"steps\" : [ {\n      \"@type\" : \"ONNX\",\n", "[ \"11\", \"22\" ]\n    }, {\n", "\n    } ]\n  }\n}\n",
		},
		{Pipeline: "classifier_output,onnx", YAML: true}: {
			"---\nhost: \"localhost\"\nport: 0\nuse_ssl: false\n", "\nkafka_configuration:\n  start_http_server_for_kafka: true\n",
			"\nmqtt_configuration: {}\ncustom_endpoints: []\npipeline:\n  steps:\n  - '@type': \"CLASSIFIER_OUTPUT\"\n    input_name: ",
			"\n    inputNames:\n    - \"1\"\n",
		},
		{Pipeline: graph, YAML: true}: {"        map:\n          \"no\": 0\n          \"a b\": 1\n"},
		{Pipeline: graph, Minified: true}: {`"pipeline":{"outputStep":"out","steps":{"input_switch":{"@type":"SWITCH","@input":"input",` +
			`"switchFn":{"@type":"STRING_SWITCH","numOutputs":2,"fieldName":"side","map":{"no":0,"a b":1}}},` +
			`"l":{"@type":"SWITCH_OUTPUT","@input":"input_switch","outputNum":0},` +
			`"r":{"@type":"SWITCH_OUTPUT","@input":"input_switch","outputNum":1},` +
			`"out":{"@type":"ANY","@input":["l","r"]}}}}`},
	} {
		for _, part := range parts {
			if got := template(t, wish); !strings.Contains(got, part) {
				t.Errorf("%s is not in:\n%s", part, got)
			}
		}
	}
}

func TestEveryTemplateIsReadBack(t *testing.T) {
	const all = "crop_grid,crop_fixed_grip,dl4j,keras,draw_bounding_box,draw_fixed_grid,draw_grid,draw_segmentation,extract_bounding_box," +
		"camera_frame_capture,video_frame_capture,image_to_ndarray,logging,ssd_to_bounding_box,samediff,show_image,tensorflow," +
		"nd4jtensorflow,onnx,classifier_output" // python's has no keys, so it lacks its script
	for _, pipeline := range []string{all, "a=logging(input),[l,r]=switch(int,n,a),b=onnx(l),c=keras(r),m=merge(a,b),out=any(m,c)"} {
		for _, asYAML := range []bool{false, true} {
			file, faults := konduitfile.Parse("a", []byte(template(t, konduitfile.Template{Pipeline: pipeline, YAML: asYAML})), nil)
			if file == nil || len(faults) > 0 {
				t.Errorf("%s: %v", pipeline, faults)
			}
		}
	}
}

func TestABadPipelineGetsNoTemplate(t *testing.T) {
	for pipeline, want := range map[string]string{
		"loging":                               "did you mean \"logging\"?",
		"a=logging(b)":                         `a=logging(b): no earlier term defines "b"`,
		"a=logging(a)":                         `no earlier term defines "a"`,
		"a=logging(input),a=onnx(a)":           `two steps named "a"`,
		"ONNX=onnx(input)":                     "reserved",
		"MERGE=onnx(input)":                    "reserved",
		"INPUT=onnx(input)":                    "reserved",
		"=onnx(input)":                         "a name is empty",
		"a=onnx(input,input)":                  "takes one source",
		"[a,b]=onnx(input)":                    "only a switch has several names",
		"a=merge(input)":                       "two sources or more",
		"a=onnx(input),logging":                `but got "logging"`,
		"[a]=switch(int,n,input)":              "two names or more",
		"[a,b]=switch(float,n,input)":          "expected switch(int,FIELD,SOURCE)",
		"[a,b]=switch(string,s,x:0,input)":     "its map has 1 entries",
		"[a,b]=switch(string,s,x:0,y:2,input)": "from 0 to 1",
		"[a,b]=switch(string,s,x:0,x:1,input)": "given twice",
	} {
		_, err := (konduitfile.Template{Pipeline: pipeline, Protocol: "http"}).Text(nil)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", pipeline, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(branches)
	f.Add(`{"protocol": "KAFKA", "pipeline": {"@AsyncTrigger": {}, "steps": [{"@type": "IMAGE_TO_NDARRAY", "config": {}}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if file, faults := konduitfile.Parse("a", []byte(text), nil); file != nil && len(file.Graphs) == 0 && faults.Err() == nil {
			t.Error("there is neither a graph nor a fault")
		}
	})
}

func FuzzTemplate(f *testing.F) {
	f.Add("a=logging(input),[l,r]=switch(string,s,x:0,y:1,a),out=any(l,r)", true)
	f.Fuzz(func(t *testing.T, pipeline string, asYAML bool) {
		text, err := konduitfile.Template{Pipeline: pipeline, Protocol: "http", YAML: asYAML}.Text(nil)
		if err != nil || len(pipeline) > 500 || strings.ContainsFunc(pipeline, func(r rune) bool { return r > '~' }) {
			return
		}
		if file, faults := konduitfile.Parse("a", text, nil); file == nil || len(faults) > 0 {
			t.Errorf("%v in:\n%s", faults, text)
		}
	})
}
