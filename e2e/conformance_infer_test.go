package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/status"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

func v2Request(model, input string, value tensor.Tensor, outputs ...kserve.Output) kserve.Request {
	name, version, _ := strings.Cut(model, "/")
	return kserve.Request{Model: name, Version: version, ID: "r", Inputs: []kserve.Tensor{{Name: input, Value: value}}, Outputs: outputs}
}

func v2With(r kserve.Request, parameters kserve.Parameters) kserve.Request {
	r.Parameters = parameters
	return r
}

func v2Texts(model string, texts ...string) kserve.Request {
	return v2Request(model, "text", tensor.New(texts, len(texts), 1))
}

func inferenceCases() []kserve.Request {
	x := tensor.New([]float32{1, 3, 2, 6, 5, 4}, 2, 3)
	square := tensor.New([]int32{1, 2, 3, 4}, 2, 2)
	one := tensor.New([]int32{5}, 1, 1)
	y := kserve.Output{Name: "y"}
	cases := []kserve.Request{
		v2Texts("echo", "a", "", "café 🙂"),
		v2Request("double", "x", x, y, kserve.Output{Name: "sum"}),
		v2Request("double", "x", tensor.Zeros(tensor.FP32, 2, 0), y),
		v2Request("double", "x", x, kserve.Output{Name: "y", Classes: 2}),
		v2Request("double", "x", x, kserve.Output{Name: "y", Classes: 9}),
		v2With(v2Request("double", "x", x), kserve.Parameters{"colour": "red", kserve.Priority: 3}),
		v2With(v2Request("double", "x", x, y), kserve.Parameters{"sleep": 20, kserve.QueueTimeout: 1}),
		v2Request("scale", "x", square),
		v2Request("scale/1", "x", square),
		v2Request("scale", "x", square, kserve.Output{Name: "y", Classes: 3}),
		v2Request("mixed", "x", square),
		v2Request("chain", "x", x),
		v2Request("chain", "x", x, kserve.Output{Name: "sum"}),
		v2Request("chain", "x", x, kserve.Output{Name: "y", Classes: 1}),
		v2With(v2Request("total", "x", one), kserve.Parameters{kserve.SequenceID: 7, kserve.SequenceStart: true}),
		v2With(v2Request("total", "x", one), kserve.Parameters{kserve.SequenceID: 7, kserve.SequenceEnd: true}),
		v2Request("types", "FP64", tensor.New([]float64{math.Inf(-1), math.MaxFloat64}, 1, 2),
			kserve.Output{Name: "FP64_OUT", Binary: true}),
		v2Request("types", "BYTES", tensor.New([]string{"\xff\x00", ""}, 2, 1).As(tensor.Bytes),
			kserve.Output{Name: "BYTES_OUT", Binary: true}),

		v2Request("nope", "x", x),
		v2Request("queue", "ms", one),
		v2Request("scale/2", "x", square),
		v2Request("scale", "x", tensor.Zeros(tensor.Int32, 4)),
		v2Request("scale", "x", tensor.Zeros(tensor.Int32, 1, 2, 2)),
		v2Request("double", "z", x),
		v2Request("double", "x", square),
		v2Request("double", "x", x, kserve.Output{Name: "z"}),
		v2Request("double", "x", tensor.Zeros(tensor.FP32, 3)),
		v2Request("double", "x", tensor.Zeros(tensor.FP32, 9, 1)),
		v2Request("chain", "x", tensor.Zeros(tensor.FP32, 5, 1)),
		v2Request("echo", "text", tensor.Vector([]string{"a", "b"})),
		v2Request("total", "x", one),
		v2With(v2Request("total", "x", one), kserve.Parameters{kserve.SequenceID: 8}),
		v2With(v2Request("double", "x", x), kserve.Parameters{"fail": true}),
		v2With(v2Request("chain", "x", x), kserve.Parameters{"fail": true}),
		v2Texts("spoken", "a b"),
		{Model: "double"},
	}
	for _, datatype := range strings.Fields("BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 FP16 FP32 FP64") {
		dtype, _ := kserve.ParseDatatype(datatype)
		value, _ := tensor.New([]int32{1, 0, 0, 1, 1, 0}, 3, 2).Cast(dtype)
		cases = append(cases, v2Request("types", datatype, value, kserve.Output{Name: datatype + "_OUT", Binary: dtype == tensor.FP16}))
	}
	return cases
}

// spellResponse has all that must agree, with each tensor as its bytes.
func spellResponse(r *kserve.Response, err error) string {
	if err != nil {
		return "malformed: " + err.Error()
	}
	parts := []string{}
	for _, out := range r.Outputs {
		parts = append(parts, fmt.Sprintf("%s %s%v %t %q", out.Name,
			kserve.Datatype(out.Value.DType()), out.Value.Shape(), out.Binary, v2codec.Raw(out.Value)))
	}
	slices.Sort(parts)
	return fmt.Sprint(r.Model, " ", r.Version, " ", r.ID, " final=", r.Parameters[kserve.FinalResponse], " ", parts)
}

func (r rival) overHTTP(t *testing.T, request kserve.Request, binary bool) string {
	request.Inputs = slices.Clone(request.Inputs)
	request.Outputs = slices.Clone(request.Outputs)
	request.Binary = binary
	for i := range request.Inputs {
		request.Inputs[i].Binary = binary
	}
	for i := range request.Outputs {
		request.Outputs[i].Binary = request.Outputs[i].Binary || binary
	}
	body, err := v2codec.RequestBody(&request)
	if err != nil {
		t.Fatal(err)
	}
	url := r.url + "/v2/models/" + request.Model
	if request.Version != "" {
		url += "/versions/" + request.Version
	}
	post, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/infer", body.Reader())
	body.SetHeader(post.Header)
	post.Close = true
	got, err := http.DefaultClient.Do(post)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = got.Body.Close() }()
	if got.StatusCode != http.StatusOK {
		return got.Status
	}
	return spellResponse(v2codec.ReadResponse(got, 0, nil))
}

func v2Message(t *testing.T, request kserve.Request) *pb.ModelInferRequest {
	message, err := v2codec.RequestProto(&request)
	if err != nil {
		t.Fatal(err)
	}
	return message
}

func (r rival) overGRPC(t *testing.T, request kserve.Request) string {
	got, err := r.ModelInfer(t.Context(), v2Message(t, request))
	if err != nil {
		return status.Code(err).String()
	}
	return spellResponse(v2codec.ResponseFromProto(got, 0, nil))
}

// overStream returns a line for each response to a request that has a stream to itself.
func (r rival) overStream(t *testing.T, request kserve.Request) (lines string) {
	stream, err := r.ModelStreamInfer(t.Context())
	if err == nil {
		err = errors.Join(stream.Send(v2Message(t, request)), stream.CloseSend())
	}
	for err == nil {
		var got *pb.ModelStreamInferResponse
		got, err = stream.Recv()
		if got.GetErrorMessage() != "" {
			lines += "\nerror"
		} else if err == nil {
			lines += "\n" + spellResponse(v2codec.ResponseFromProto(got.GetInferResponse(), 0, nil))
		}
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return lines
}

func compareInference(t *testing.T, triton, tutti rival) {
	for name, call := range map[string]func(rival, kserve.Request) string{
		"JSON":   func(r rival, request kserve.Request) string { return r.overHTTP(t, request, false) },
		"binary": func(r rival, request kserve.Request) string { return r.overHTTP(t, request, true) },
		"gRPC":   func(r rival, request kserve.Request) string { return r.overGRPC(t, request) },
	} {
		for i, request := range inferenceCases() {
			if theirs, ours := call(triton, request), call(tutti, request); theirs != ours || strings.Contains(ours, "malformed") {
				t.Errorf("case %d, for %s over %s\nTriton: %s\n tutti: %s", i, request.Model, name, theirs, ours)
			}
		}
	}
}

func compareStreams(t *testing.T, triton, tutti rival) {
	count := func(n int32) kserve.Request { return v2Request("count", "n", tensor.Vector([]int32{n})) }
	for _, request := range []kserve.Request{
		count(0), count(1), count(20), v2Texts("echo", "a"), v2Texts("nope", "a"), v2Texts("count", "a"),
		v2Texts("split", "a bc d"), v2Texts("split", "a b", "c d"), v2Texts("split", "a fail"), v2Texts("split", "a", "b", "c"),
		v2Request("split", "text", tensor.New([]string{"a bc"}, 1, 1), kserve.Output{Name: "length", Classes: 1}),
		v2Texts("spoken", "a bc d"), v2Texts("spoken", "a b", "c d"),
	} {
		for _, empty := range []bool{false, true} {
			request.Parameters = kserve.Parameters{kserve.EmptyFinalResponse: empty}
			theirs := triton.overStream(t, request)
			ours := tutti.overStream(t, request)
			if theirs != ours || strings.Contains(ours, "malformed") {
				t.Errorf("%s, with an empty final response: %t\nTriton: %s\n tutti: %s", request.Model, empty, theirs, ours)
			}
		}
	}
}

// compareStatistics checks what a request to an ensemble adds to its own counts, and to those of its member.
func compareStatistics(t *testing.T, rivals ...rival) {
	for _, r := range rivals {
		counts := func() (all []uint64) {
			for _, model := range []string{"chain", "double"} {
				got, err := r.ModelStatistics(t.Context(), &pb.ModelStatisticsRequest{Name: model})
				if err != nil {
					t.Fatal(err)
				}
				s := got.GetModelStats()[0]
				times := s.GetInferenceStats()
				all = append(all, s.GetInferenceCount(), s.GetExecutionCount(),
					times.GetSuccess().GetCount(), times.GetQueue().GetCount(),
					times.GetComputeInfer().GetCount(), times.GetFail().GetCount())
			}
			return all
		}
		want := counts()
		for i, added := range []uint64{3, 1, 1, 1, 1, 0, 6, 2, 2, 2, 2, 0} {
			want[i] += added
		}
		r.overGRPC(t, v2Request("chain", "x", tensor.Zeros(tensor.FP32, 3, 2)))
		// Triton counts a request only after it has answered it.
		for tries := 0; !slices.Equal(counts(), want); tries++ {
			time.Sleep(10 * time.Millisecond)
			if tries == 1000 {
				t.Fatalf("%s counts %v, and not %v", r.url, counts(), want)
			}
		}
	}
}
