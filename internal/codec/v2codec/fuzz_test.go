package v2codec_test

import (
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

const fuzzLimit = 1 << 20

// settle checks that a request is refused with a code, or else is one that gRPC carries unchanged.
func settle(t *testing.T, r *kserve.Request, err error) {
	if err != nil {
		if code := kserve.CodeOf(err); code != kserve.Invalid && code != kserve.TooLarge {
			t.Fatalf("%v: %v", code, err)
		}
		return
	}
	again := must(v2codec.RequestFromProto(wire(must(v2codec.RequestProto(r)), &pb.ModelInferRequest{}), 0))
	if !slices.EqualFunc(r.Inputs, again.Inputs, func(a, b kserve.Tensor) bool { return a.Name == b.Name && a.Value.Equal(b.Value) }) {
		t.Fatalf("%+v became %+v", r, again)
	}
}

func FuzzHTTP(f *testing.F) {
	for _, test := range slices.Concat(badBodies, badRequests) {
		if len(test[0]) < 500 {
			f.Add(test[0], test[1])
		}
	}
	f.Add(input("FP32", "[2,2]", `"data":[[1,NaN],[-2e-3,"Infinity"]]`), "")
	f.Add(input("BYTES", "[1]", sized(5)), "\x01\x00\x00\x00a")
	f.Fuzz(func(t *testing.T, text, tail string) {
		r, err := v2codec.ReadRequest(binary(text, tail), fuzzLimit, func() (string, tensor.Type, error) {
			return "x", tensor.TypeOf(tensor.Int16, 2, tensor.Variable), nil
		})
		settle(t, r, err)
		bare := strings.Contains(text, "NaN") || strings.Contains(text, "Inf")
		if err == nil && text != "" && !bare && !strings.Contains(text, `\`) && !json.Valid([]byte(strings.TrimPrefix(text, "\ufeff"))) {
			t.Fatal("what is no JSON was taken")
		}
		in := binary(strings.Replace(text, "inputs", "outputs", 1), tail)
		asked := &kserve.Request{Outputs: []kserve.Output{{Name: "y", Shared: &kserve.Shared{Size: 16}}}}
		_, err = v2codec.ReadResponse(&http.Response{Header: in.Header, Body: in.Body, ContentLength: -1}, fuzzLimit, asked)
		if code := kserve.CodeOf(err); code != kserve.OK && code != kserve.BadReply && code != kserve.TooLarge {
			t.Fatalf("%v: %v", code, err)
		}
		_ = v2codec.UnmarshalJSON([]byte(text), &pb.ModelConfig{})
	})
}

func FuzzGenerate(f *testing.F) {
	f.Add(`{"id":"a","x":[1,2,3,4],"k":1.5,"parameters":{"text":"a\n","z":true}}`)
	f.Add(`{"x":[[1],[2]],"text":["a"],"text":null}`)
	inputs := []*pb.ModelMetadataResponse_TensorMetadata{
		v2codec.Describe("x", tensor.TypeOf(tensor.Int8, tensor.Variable, 2)), v2codec.Describe("text", tensor.TypeOf(tensor.Bytes, 1)),
	}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := v2codec.ReadGenerate(binary(text, ""), fuzzLimit, inputs)
		settle(t, r, err)
		if err != nil {
			return
		}
		echo, err := v2codec.Generated(&kserve.Response{ID: r.ID, Parameters: r.Parameters, Outputs: r.Inputs})
		if err == nil && (!json.Valid(echo) || strings.ContainsAny(string(echo), "\r\n")) {
			t.Fatalf("%q is not one line of JSON", echo)
		}
	})
}

func FuzzGRPC(f *testing.F) {
	f.Add(must(proto.Marshal(typed("INT8", 2, &contents{IntContents: []int32{1, -1}}))))
	f.Add(must(proto.Marshal(typed("BYTES", 1, nil, []byte("\x01\x00\x00\x00a")))))
	f.Add(must(proto.Marshal(must(v2codec.RequestProto((&kserve.Request{
		Parameters: kserve.Parameters{"a": math.Pi, kserve.SequenceID: 1},
		Inputs:     []kserve.Tensor{{Name: "x", Value: tensor.Zeros(tensor.FP32, 2, 1)}},
		Outputs:    []kserve.Output{{Name: "y", Classes: 1}},
	}))))))
	// An unknown field in front takes a message down the path of large ones.
	padding := append([]byte{15<<3 | 2, 0x80, 0x40}, make([]byte, 8<<10)...)
	f.Fuzz(func(t *testing.T, data []byte) {
		codec := v2codec.GRPC{MaxBytes: fuzzLimit}
		for _, data := range [][]byte{data, slices.Concat(padding, data)} {
			m := unmarshal(codec, data, &pb.ModelInferRequest{})
			reference := &pb.ModelInferRequest{}
			r, err := v2codec.RequestFromProto(m, fuzzLimit)
			settle(t, r, err)
			if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, reference) == nil && err == nil &&
				!proto.Equal(m, reference) {
				t.Fatalf("the codec reads %v, and protobuf %v", m, reference)
			}
			_, _ = v2codec.ResponseFromProto(unmarshal(codec, data, &pb.ModelInferResponse{}), fuzzLimit, nil)
		}
	})
}
