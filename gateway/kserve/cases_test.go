package kserve_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// A doorCase is one request, as the v2 doors take it and, where it can be said there, as /predict does.
type doorCase struct {
	name    string
	request wire.Request
	predict string
	// A good case has the reply of each, the first as show writes it.
	want, reply string
	// A bad case has a status, and a part of the message. /predict is held to it unless the case has a reply.
	status int
	says   string
}

func wanting(r wire.Request, outputs ...string) wire.Request {
	for _, name := range outputs {
		r.Outputs = append(r.Outputs, wire.Output{Name: name})
	}
	return r
}

func with(r wire.Request, parameters wire.Parameters) wire.Request {
	r.Parameters = parameters
	return r
}

func to(model string, inputs ...wire.Tensor) wire.Request {
	return wire.Request{Model: model, Inputs: inputs}
}

func classes(r wire.Request, output string, k int) wire.Request {
	r.Outputs = []wire.Output{{Name: output, Classes: k}}
	return r
}

var (
	ab       = []string{"a", "b"}
	six      = []float32{1, 3, 2, 6, 5, 4}
	tooMany  = slices.Repeat([]string{"a"}, 17)
	tooLong  = strings.Repeat("a", 33<<10)
	longText = strings.Repeat("a", 32<<10)
)

var doorCases = []doorCase{
	{name: "texts", request: ask("probe", "a", "", "café 🙂"), want: `same BYTES[3 1] ["a","","café 🙂"]`,
		predict: `{"text":["a","","café 🙂"]}`, reply: `{"same":["a","","café 🙂"]}`},
	{name: "scalars with no axis of their own", request: to("probe", input("text", ab, 2)), want: `same BYTES[2 1] ["a","b"]`},
	{name: "version 1", request: wire.Request{Model: "probe", Version: "1", Inputs: ask("", "a").Inputs}, want: `same BYTES[1 1] ["a"]`},
	{name: "a default", request: to("pair", input("x", six, 2, 3)), want: `y FP32[2 3] [1,3,2,6,5,4]; m INT64[2 1] [7,7]`,
		predict: `{"x":[[1,3,2],[6,5,4]]}`, reply: `{"y":[[1,3,2],[6,5,4]],"m":[7,7]}`},
	{name: "outputs in the order asked",
		request: wanting(to("pair", input("n", []int64{1<<62 + 1}, 1), input("x", six[:3], 1, 3)), "m", "y"),
		want:    `m INT64[1 1] [4611686018427387905]; y FP32[1 3] [1,3,2]`,
		predict: `{"n":4611686018427387905,"x":[1,3,2],"_outputs":["m","y"]}`, reply: `{"m":4611686018427387905,"y":[1,3,2]}`},
	{name: "a step's tensor", request: wanting(ask("act", "a"), "p.bare"), want: `p.bare INT32[1 1] [97]`,
		predict: `{"text":"a","_outputs":["p.bare"]}`, reply: `{"p.bare":[97]}`},
	{name: "a model named as a route", request: to("stats", input("blob", ab, 2, 1)), want: `same BYTES[2 1] ["a","b"]`},
	{name: "classification", request: classes(to("pair", input("x", six, 2, 3)), "y", 2),
		want: `y BYTES[2 2] ["3.000000:1","2.000000:2","6.000000:0","5.000000:1"]`},
	{name: "NaN and infinity", request: wanting(ask("shapes", "a"), "odd"), want: `odd FP32[1 3] [1,"NaN","Infinity"]`,
		predict: `{"text":"a","_outputs":["odd"]}`, reply: `{"odd":[1,"NaN","Infinity"]}`},
	{name: "ragged rows with a pad value", request: wanting(ask("shapes", "ab", "", "c"), "ids"),
		want:    `ids INT32[3 2] [97,98,7,7,99,7] map[lengths:[2,0,1]]`,
		predict: `{"text":["ab","","c"],"_outputs":["ids"]}`, reply: `{"ids":[[97,98],[],[99]]}`},
	{name: "even rows", request: wanting(ask("shapes", "a", "b"), "ids", "bare"), want: `ids INT32[2 1] [97,98]; bare INT32[2 1] [97,98]`},
	{name: "an empty output", request: wanting(ask("shapes", "a"), "boxes"), want: `boxes FP32[1 0 6] []`,
		predict: `{"text":"a","_outputs":["boxes"]}`, reply: `{"boxes":[]}`},
	{name: "absent in every row", request: wanting(ask("shapes", "a", "b"), "maybe"), want: `map[absent:["maybe"]]`,
		predict: `{"text":["a","b"],"_outputs":["maybe"]}`, reply: `{"maybe":[null,null]}`},
	{name: "present in every row", request: wanting(ask("shapes", "yes"), "maybe"), want: `maybe BOOL[1 1] [true]`},
	{name: "notes", request: wanting(ask("shapes", "abc", "cut"), "bare"),
		want:    `bare INT32[2 3] [97,98,99,99,117,116]; map[notes:[{"row":1,"step":"p","note":"truncated","message":"it was long"}]]`,
		predict: `{"text":["abc","cut"],"_outputs":["bare"]}`,
		reply:   `{"bare":[[97,98,99],[99,117,116]],"_rows":[{"row":1,"step":"p","note":"truncated","message":"it was long"}]}`},
	{name: "a parameter", request: with(ask("act", "a"), wire.Parameters{"seed": 3, "priority": 2, "timeout": 0}),
		want:    `seen BYTES[1 1] ["a { false false} float643"]`,
		predict: `{"text":"a","_parameters":{"seed":3}}`, reply: `{"seen":"a { false false} float643"}`},
	{name: "urgent", request: with(ask("act", "who"), wire.Parameters{"priority": 1}),
		want: `seen BYTES[1 1] ["urgent 1 { false false} <nil><nil>"]`},
	{name: "what a remote server is to get",
		request: with(ask("act", "level"), wire.Parameters{"priority": 1<<53 + 1, "timeout": 30_000_001}),
		want:    `seen BYTES[1 1] ["9007199254740993 30.000001s { false false} <nil><nil>"]`},
	{name: "bulk", request: with(ask("act", "who"), wire.Parameters{"priority": 9}),
		want: `seen BYTES[1 1] ["bulk -1 { false false} <nil><nil>"]`},
	{name: "several rows of a generated answer", request: wanting(ask("speak", "a b", "c d e"), "said"),
		want: `said BYTES[2 1] ["ab","cde"]`},
	{name: "a sequence by number", request: with(ask("act", "a"), wire.Parameters{"sequence_id": uint64(1 << 63), "sequence_start": true}),
		want: `seen BYTES[1 1] ["a {9223372036854775808 true false} <nil><nil>"]`},
	{name: "a sequence by name", request: with(ask("act", "a"), wire.Parameters{"sequence_id": "s", "sequence_end": true}),
		want: `seen BYTES[1 1] ["a {s false true} <nil><nil>"]`},
	{name: "sequence 0",
		request: with(ask("act", "a"), wire.Parameters{"sequence_id": 0, "sequence_start": true, wire.EmptyFinalResponse: true}),
		want:    `seen BYTES[1 1] ["a { false false} <nil><nil>"]`},

	{name: "ragged rows with no pad value", request: wanting(ask("shapes", "ab", "c"), "bare"),
		status: 400, says: `output "bare" has the shape [2] in row 0 and [1] in row 1, and no value to pad them with`,
		predict: `{"text":["ab","c"],"_outputs":["bare"]}`, reply: `{"bare":[[97,98],[99]]}`},
	{name: "absent in some rows", request: wanting(ask("shapes", "yes", "no"), "maybe"), status: 400,
		says:    `output "maybe" is absent in row 1`,
		predict: `{"text":["yes","no"],"_outputs":["maybe"]}`, reply: `{"maybe":[true,null]}`},
	{name: "classes of padding", request: classes(ask("shapes", "ab", "c"), "ids", 1), status: 400, says: "would rank their padding"},
	{name: "classes of text", request: classes(ask("probe", "a"), "same", 1), status: 400, says: "classification needs rows of numbers"},
	{name: "padding that swells", request: wanting(ask("shapes", append(tooMany[:15:15], longText)...), "ids"),
		status: 413, says: "which is 3.7 MiB under a --max-memory of 11 MiB"},
	{name: "an unknown model", request: ask("prob", "a"), predict: `{"text":"a"}`, status: 404, says: `did you mean "probe"?`},
	{name: "an unknown version", request: wire.Request{Model: "probe", Version: "2", Inputs: ask("", "a").Inputs},
		status: 404, says: `Request for unknown model: "probe" has no version "2"`},
	{name: "a pending model", request: ask("pending", "a"), predict: `{"text":"a"}`, status: 503, says: "its server is away"},
	{name: "an unknown input", request: to("probe", input("txet", ab, 2, 1)), predict: `{"txet":"a"}`, status: 400,
		says: `did you mean "text"?`},
	{name: "a missing input", request: to("pair", input("n", []int64{1}, 1, 1)), predict: `{"n":1}`, status: 400, says: `"x" is missing`},
	{name: "no inputs", request: to("probe"), predict: `{}`, status: 400, says: `"text" is missing`},
	{name: "an unknown output", request: wanting(ask("probe", "a"), "sane"), predict: `{"text":"a","_outputs":["sane"]}`,
		status: 400, says: `did you mean "same"?`},
	{name: "another datatype", request: to("pair", input("x", []float64{1, 2, 3}, 1, 3)), status: 400,
		says: `"x" is FP64, but the model takes FP32`},
	{name: "two strings with no batch axis", request: to("words", input("list", ab, 2)), status: 400,
		says: `shape [2], but the model takes [rows,-1], where the first axis is the batch: send [2,1] for 2 rows, or [1,2] for one row`},
	{name: "a vector with no batch axis", request: to("pair", input("x", six[:3], 3)), status: 400, says: "batch: send [1,3] for one row"},
	{name: "rows on the wrong axis", request: to("probe", input("text", ab, 1, 2)), status: 400, says: "batch: send [2,1] for 2 rows"},
	{name: "no axes", request: to("probe", input("text", ab[:1])), status: 400, says: "batch: send [1,1] for one row"},
	{name: "a short row", request: to("pair", input("x", six[:2], 1, 2)), predict: `{"x":[1,2]}`, status: 400, says: `input "x"`},
	{name: "batches that differ", request: to("pair", input("x", six, 2, 3), input("n", []int64{1, 2, 3}, 3, 1)),
		predict: `{"x":[[1,2,3],[1,2,3]],"n":[1,2,3]}`, status: 400, says: `input "n" has 3 rows, and "x" has 2`},
	{name: "an empty batch", request: ask("probe"), predict: `{"text":[]}`, status: 400, says: "no rows"},
	{name: "too many rows", request: ask("probe", tooMany...), predict: `{"text":` + string(must(json.Marshal(tooMany))) + `}`,
		status: 413, says: "17 rows, and the limit is 16"},
	{name: "many rows of nothing", request: to("words", input("list", []string{}, 1<<20, 0)), status: 413, says: "the limit is 16"},
	{name: "a long text", request: ask("probe", tooLong), predict: `{"text":"` + tooLong + `"}`, status: 413, says: "the limit is 32768"},
	{name: "a large request", request: ask("probe", longText, longText, longText), predict: `{"text":"` + tooLong + tooLong + `"}`,
		status: 413, says: "65536"},
	{name: "bytes that are no text", request: ask("probe", "a", "a\xffb"), predict: "{\"text\":\"a\xffb\"}", status: 400, says: "UTF-8"},
	{name: "an unknown parameter", request: with(ask("act", "a"), wire.Parameters{"sead": 1}),
		predict: `{"text":"a","_parameters":{"sead":1}}`,
		status:  400, says: `did you mean "seed"?`},
	{name: "a parameter that would be rounded", request: with(ask("act", "a"), wire.Parameters{"seed": 1<<53 + 1}), status: 400,
		says: "2^53"},
	{name: "Triton's timeout", request: with(ask("act", "wait"), wire.Parameters{"timeout": 20_000, "timeout_ms": 30_000}),
		predict: `{"text":"wait","_parameters":{"timeout_ms":20}}`, status: 504, says: "timeout of 20ms"},
	{name: "the shorter timeout", request: with(ask("act", "wait"), wire.Parameters{"timeout": 30_000_000, "timeout_ms": 20}),
		status: 504, says: "timeout of 20ms"},
	{name: "a failed step", request: ask("act", "a", "fail"), predict: `{"text":["a","fail"]}`, status: 500,
		says: `row 1: step "p": it failed`},
	{name: "a panic", request: ask("act", "panic"), predict: `{"text":"panic"}`, status: 500, says: "panicked"},
}

var grpcCodes = map[int]codes.Code{
	400: codes.InvalidArgument, 404: codes.NotFound, 413: codes.ResourceExhausted, 429: codes.ResourceExhausted,
	500: codes.Internal, 503: codes.Unavailable, 504: codes.DeadlineExceeded,
}

// A door returns a response, or else the message of a refusal, whose status it has checked.
type door func(t *testing.T, s *tutti, request wire.Request, status int) (*wire.Response, string)

var v2Doors = map[string]door{"json": overHTTP(false), "binary": overHTTP(true), "grpc": overGRPC, "stream": overStream}

func overHTTP(binary bool) door {
	return func(t *testing.T, s *tutti, r wire.Request, status int) (*wire.Response, string) {
		r.Inputs = slices.Clone(r.Inputs)
		r.Outputs = slices.Clone(r.Outputs)
		r.Binary = binary
		for i := range r.Inputs {
			r.Inputs[i].Binary = binary
		}
		for i := range r.Outputs {
			r.Outputs[i].Binary = binary
		}
		path := "/v2/models/" + r.Model
		body := must(v2codec.RequestBody(&r))
		header := http.Header{}
		if r.Version != "" {
			path += "/versions/" + r.Version
		}
		var headers []string
		body.SetHeader(header)
		if header.Get(v2codec.HeaderLength) != "" {
			headers = []string{v2codec.HeaderLength, header.Get(v2codec.HeaderLength)}
		}
		reply, text := s.send(t, http.MethodPost, path+"/infer", body.Reader(), headers...)
		if reply.StatusCode != cmp.Or(status, http.StatusOK) {
			t.Fatalf("status %d: %.500s", reply.StatusCode, text)
		}
		if status != 0 {
			return nil, v2codec.ParseErrorJSON([]byte(text))
		}
		response := must(v2codec.ReadResponse(&reply, 0, nil))
		for _, out := range response.Outputs {
			if out.Binary != binary {
				t.Errorf("output %s: binary is %t", out.Name, out.Binary)
			}
		}
		return response, ""
	}
}

func overGRPC(t *testing.T, s *tutti, r wire.Request, want int) (*wire.Response, string) {
	reply, err := s.ModelInfer(t.Context(), message(r))
	if status.Code(err) != grpcCodes[want] {
		t.Fatalf("expected %s, but got %.500v", grpcCodes[want], err)
	}
	if err != nil {
		return nil, status.Convert(err).Message()
	}
	return must(v2codec.ResponseFromProto(reply, 0, nil)), ""
}

func overStream(t *testing.T, s *tutti, r wire.Request, want int) (*wire.Response, string) {
	stream := must(s.ModelStreamInfer(t.Context()))
	_ = stream.Send(message(r)) // Recv has the reason of a failure
	reply, err := stream.Recv()
	if status.Code(err) == codes.ResourceExhausted && want == http.StatusRequestEntityTooLarge { // gRPC's own refusal
		return nil, err.Error()
	}
	if err != nil || reply.GetInferResponse().GetId() != r.ID || (want == 0) != (reply.GetErrorMessage() == "") {
		t.Fatalf("got %.500v, %v", reply, err)
	}
	_ = stream.Send(message(ask("probe", "next")))
	if next, err := stream.Recv(); err != nil || next.GetErrorMessage() != "" {
		t.Errorf("the next request on the stream got %v, %v", next, err)
	}
	if want != 0 {
		return nil, reply.GetErrorMessage()
	}
	response := must(v2codec.ResponseFromProto(reply.GetInferResponse(), 0, nil))
	if response.Parameters[wire.FinalResponse] != true {
		t.Errorf("the response is not marked final: %v", response.Parameters)
	}
	delete(response.Parameters, wire.FinalResponse)
	return response, ""
}

func show(response *wire.Response) string {
	var parts []string
	for _, out := range response.Outputs {
		flat := must(out.Value.Reshape(out.Value.Len()))
		if flat.DType().IsText() {
			flat = flat.As(tensor.String)
		}
		part := fmt.Sprintf("%s %s%v %s", out.Name, wire.Datatype(flat.DType()), out.Value.Shape(), tensorjson.Append(nil, flat))
		if len(out.Parameters) > 0 {
			part += fmt.Sprint(" ", out.Parameters)
		}
		parts = append(parts, part)
	}
	if len(response.Parameters) > 0 {
		parts = append(parts, fmt.Sprint(response.Parameters))
	}
	return strings.Join(parts, "; ")
}

func TestEveryDoor(t *testing.T) {
	s := start(t)
	for _, c := range doorCases {
		c.request.ID = c.name
		for name, door := range v2Doors {
			t.Run(c.name+"/"+name, func(t *testing.T) {
				response, refusal := door(t, s, c.request, c.status)
				if c.status != 0 {
					expectParts(t, refusal, c.says)
				} else if got := show(response); got != c.want {
					t.Errorf("\n got %s\nwant %s", got, c.want)
				} else if response.Model != c.request.Model || response.Version != "1" || response.ID != c.name {
					t.Errorf("model %q, version %q, id %q", response.Model, response.Version, response.ID)
				}
			})
		}
		if c.predict == "" {
			continue
		}
		t.Run(c.name+"/predict", func(t *testing.T) {
			reply, text := s.send(t, http.MethodPost, "/predict/"+c.request.Model, strings.NewReader(c.predict))
			if c.reply == "" && reply.StatusCode == c.status {
				expectParts(t, v2codec.ParseErrorJSON([]byte(text)), c.says)
			} else if text != c.reply {
				t.Errorf("status %d: %.500s", reply.StatusCode, text)
			}
		})
	}
}

func TestEveryDoorRefusesAtTheLimit(t *testing.T) {
	limits := testLimits()
	limits.Requests = 1
	s := listen(t, limits).load(t)
	defer must(s.service.Hold(nil)).Release()
	for _, name := range []string{"json", "binary", "grpc"} {
		_, refusal := v2Doors[name](t, s, ask("probe", "a"), http.StatusTooManyRequests)
		expectParts(t, refusal, "limit of 1 requests")
	}
	stream := must(s.ModelStreamInfer(t.Context()))
	_ = stream.Send(message(ask("probe", "a")))
	expectParts(t, must(stream.Recv()).GetErrorMessage(), "limit of 1 requests")
	for _, path := range []string{"probe", "probe/ready", "probe/config", "probe/stats", "stats"} {
		if reply, text := s.send(t, http.MethodGet, "/v2/models/"+path, nil); reply.StatusCode != http.StatusOK {
			t.Errorf("%s: %d %s", path, reply.StatusCode, text)
		}
	}
}
