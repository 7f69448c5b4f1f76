package kserve_test

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestRoutes(t *testing.T) {
	s := start(t)
	const (
		metadata = `{"inputs":[{"datatype":"FP32","name":"x","shape":[-1,3]},{"datatype":"INT64","name":"n","shape":[-1,1]}],` +
			`"name":"pair","outputs":[{"datatype":"FP32","name":"y","shape":[-1,3]},{"datatype":"INT64","name":"m","shape":[-1,1]}],` +
			`"platform":"tutti","versions":["1"]}`
		pending = `{"name":"pending","reason":"step \"far\": its server is away","state":"UNAVAILABLE","version":"1"}`
	)
	for _, c := range []struct {
		call   string
		status int
		has    string
	}{
		{"GET /v2", 200, `"name":"tutti"`},
		{"GET /v2/models/pair", 200, metadata},
		{"GET /v2/models/pair/versions/1", 200, metadata},
		{"GET /v2/models/pair/versions/2", 404, "only version 1"},
		{"GET /v2/models/act", 200, `"outputs":[{"datatype":"BYTES","name":"seen","shape":[-1,1]}]`},
		{"GET /v2/models/pair/config", 200, `"max_batch_size":16`},
		{"GET /v2/models/pair/versions/1/config", 200, `"dims":[1],"format":"FORMAT_NONE","is_non_linear_format_io":false,` +
			`"is_shape_tensor":false,"name":"n","optional":true}`},
		{"GET /v2/models/pair/ready", 200, ""},
		{"GET /v2/models/pair/versions/1/ready", 200, ""},
		{"GET /v2/models/pair/versions/1/stats", 200, `"last_inference":0`},
		{"GET /v2/models/stats", 200, `"name":"words"`},
		{"GET /v2/models/stats/versions/1", 200, `"name":"blob"`},
		{"GET /v2/models/nope/ready", 404, "Request for unknown model"},
		{"GET /v2/models/nope/stats", 404, "Request for unknown model"},
		{"GET /v2/models/..%2Fpair/config", 404, "error"},
		{"GET /v2/models/pending/ready", 503, "its server is away"},
		{"GET /v2/models/pending", 503, "its server is away"},
		{"GET /v2/models/pending/config", 503, "its server is away"},
		{"GET /v2/models/pair/infer", 405, "POST"},
		{"POST /v2/repository/index", 200,
			`[{"name":"act","state":"READY","version":"1"},{"name":"pair","state":"READY","version":"1"},` + pending},
		{`POST /v2/repository/index {"ready":true}`, 200, `{"name":"pair","state":"READY","version":"1"},{"name":"probe"`},
		{`POST /v2/repository/index {"ready":`, 400, "error"},
		{"POST /v2/repository/models/pair/load", 501, "this config has none"},
		{"POST /v2/repository/models/pair/unload", 501, "this config has none"},
		{"POST /v2/systemsharedmemory/region/r/register", 501, "shared memory"},
		{"GET /v2/cudasharedmemory/status", 501, "shared memory"},
		{"GET /v2/logging", 501, "settings"},
		{"POST /v2/models/pair/trace/setting", 501, "settings"},
		{"GET /v2/models/speak/config", 200, `"model_transaction_policy":{"decoupled":true}`},
	} {
		parts := append(strings.Fields(c.call), "")
		if reply, text := s.send(t, parts[0], parts[1], strings.NewReader(parts[2])); reply.StatusCode != c.status ||
			!strings.Contains(text, c.has) {
			t.Errorf("%s: %d %s", c.call, reply.StatusCode, text)
		}
	}
}

func TestMalformedBodies(t *testing.T) {
	s := start(t)
	text := func(fields string) string { return `{"inputs":[{"name":"text","datatype":"BYTES",` + fields + `}]}` }
	good := strings.TrimSuffix(text(`"shape":[1,1],"data":["a"]`), "}")
	for _, c := range []struct{ json, tail, says string }{
		{json: ``, says: "JSON"},
		{json: `{"inputs":`, says: "JSON"},
		{json: text(`"shape":[2,1],"data":["a"]`), says: "takes 2 elements"},
		{json: text(`"shape":[-1,1],"data":["a"]`), says: "negative"},
		{json: text(`"shape":[4294967296,4294967296],"data":[]`), says: "overflows"},
		{json: text(`"shape":[1,1],"data":` + strings.Repeat("[", 5000)), says: "limit"},
		{json: text(`"shape":[1,1],"parameters":{"binary_data_size":5}`), tail: "\xff\xff\xff\x7fa", says: `input "text"`},
		{json: text(`"shape":[1,1],"parameters":{"binary_data_size":500}`), tail: "\x01\x00\x00\x00a", says: `input "text"`},
		{json: text(`"shape":[1,1],"parameters":{"shared_memory_region":"r","shared_memory_byte_size":5}`), says: "shared memory"},
		{json: good + `,"outputs":[{"name":"same","parameters":{"shared_memory_region":"r"}}]}`, says: "shared memory"},
		{json: good + `,"outputs":[{"name":"same"},{"name":"same"}]}`, says: "twice"},
		{json: good + `,"parameters":{"triton_x":1}}`, says: "reserved"},
		{json: good + `,"parameters":{"sequence_id":1.5}}`, says: "sequence_id"},
	} {
		var headers []string
		if c.tail != "" {
			headers = []string{v2codec.HeaderLength, strconv.Itoa(len(c.json))}
		}
		reply, got := s.send(t, http.MethodPost, "/v2/models/probe/infer", strings.NewReader(c.json+c.tail), headers...)
		if reply.StatusCode != http.StatusBadRequest || !strings.Contains(v2codec.ParseErrorJSON([]byte(got)), c.says) {
			t.Errorf("%.200s: %d %s", c.json, reply.StatusCode, got)
		}
	}
	if ran := s.service.Statistics("probe"); !ran.Last.IsZero() {
		t.Errorf("a malformed request was run: %+v", ran)
	}
}

func TestRawBodies(t *testing.T) {
	s := start(t)
	for _, c := range []struct{ model, body, want string }{
		{"probe", "café", `same BYTES[1 1] ["café"]`},
		{"pair", string(tensor.Vector(six[:3]).Raw()), `y FP32[1 3] [1,3,2]; m INT64[1 1] [7]`},
	} {
		reply, text := s.send(t, http.MethodPost, "/v2/models/"+c.model+"/infer", strings.NewReader(c.body), v2codec.HeaderLength, "0")
		if response, err := v2codec.ReadResponse(&reply, 0, nil); err != nil || show(response) != c.want {
			t.Errorf("%s: %q, %v", c.model, text, err)
		}
	}
}

func TestBytesThatAreNoText(t *testing.T) {
	s := start(t)
	request := to("stats", input("blob", []string{"\xff\x00"}, 1, 1))
	for _, name := range []string{"binary", "grpc", "stream"} {
		if response, _ := v2Doors[name](t, s, request, 0); tensor.Values[string](response.Output("same"))[0] != "\xff\x00" {
			t.Errorf("%s changed the bytes", name)
		}
	}
	_, refusal := v2Doors["json"](t, s, request, http.StatusBadRequest)
	expectParts(t, refusal, "binary_data")
}

func TestCompression(t *testing.T) {
	s := start(t)
	for encoding, compressor := range map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	} {
		post := func(text string) (http.Response, string) {
			var body bytes.Buffer
			w := compressor(&body)
			_, _ = io.WriteString(w, `{"inputs":[{"name":"text","datatype":"BYTES","shape":[1],"data":["`+text+`"]}]}`)
			_ = w.Close()
			return s.send(t, http.MethodPost, "/v2/models/probe/infer", &body, "Content-Encoding", encoding, "Accept-Encoding", encoding)
		}
		reply, text := post("a")
		if response, err := v2codec.ReadResponse(&reply, 0, nil); err != nil || reply.Header.Get("Content-Encoding") != encoding ||
			show(response) != `same BYTES[1 1] ["a"]` {
			t.Errorf("%s: %q, %v", encoding, text, err)
		}
		reply, text = post(strings.Repeat("a", 8<<20))
		if reply.StatusCode != http.StatusBadRequest || !strings.Contains(text, "limit of 65536 bytes") {
			t.Errorf("a %s bomb: %d %s", encoding, reply.StatusCode, text)
		}
	}
}

func TestChunkedBodyPastTheLimit(t *testing.T) {
	unannounced := io.MultiReader(strings.NewReader(tooLong), strings.NewReader(tooLong))
	reply, text := start(t).send(t, http.MethodPost, "/v2/models/probe/infer", unannounced)
	if reply.StatusCode != http.StatusRequestEntityTooLarge {
		t.Errorf("%d %s", reply.StatusCode, text)
	}
}
