//go:build linux

package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"reflect"
	"strconv"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/tensor"
)

func row[T tensor.Element](values ...T) tensor.Tensor { return tensor.New(values, 1, len(values)) }

var extremes = []tensor.Tensor{
	row(true, false, true), row[uint8](0, 200, math.MaxUint8), row[uint16](0, math.MaxUint16), row[uint32](0, math.MaxUint32),
	row[uint64](0, math.MaxUint64), row[int8](math.MinInt8, math.MaxInt8, 0), row[int16](math.MinInt16, math.MaxInt16),
	row[int32](math.MinInt32, math.MaxInt32), row[int64](math.MinInt64, math.MaxInt64, 1<<53+1),
	row[float32](0.1, -math.MaxFloat32, 1e-20), row(0.1, -1e300, 3), row("a", "", "žluť \"\\\n😀").As(tensor.Bytes),
	row[tensor.Float16](0x3c00, 0x7bff, 0x7e00),
}

func typesRequest(values ...tensor.Tensor) *kserve.Request {
	r := &kserve.Request{Model: "types"}
	for _, value := range values {
		name := kserve.Datatype(value.DType())
		r.Inputs = append(r.Inputs, kserve.Tensor{Name: name, Value: value})
		r.Outputs = append(r.Outputs, kserve.Output{Name: name + "_OUT", Binary: value.DType() == tensor.FP16})
	}
	return r
}

func wantTypesBack(t *testing.T, c *client.Client, values ...tensor.Tensor) {
	t.Helper()
	response := must(c.Infer(t.Context(), typesRequest(values...)))
	for _, value := range values {
		wantTensor(t, response.Output(kserve.Datatype(value.DType())+"_OUT"), value)
	}
}

func TestEveryDatatypeComesBackExactly(t *testing.T) {
	for name, options := range map[string]client.Options{
		"binary": {}, "json": {JSON: true}, "gzip": {Compression: kserve.Gzip}, "deflate": {Compression: kserve.Deflate},
	} {
		t.Run(name, func(t *testing.T) {
			both(t, options, func(t *testing.T, c *client.Client) {
				wantTypesBack(t, c, extremes...)
				wantTypesBack(t, c, tensor.Zeros(tensor.FP32, 2, 0), tensor.Zeros(tensor.Bytes, 0, 3))
			})
		})
	}
}

func TestBytesThatAreNotText(t *testing.T) {
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		wantTypesBack(t, c, row("\xff\x00\xfe", "", "a\x00").As(tensor.Bytes))
	})
}

func TestNaNAndInfinities(t *testing.T) {
	for _, asJSON := range []bool{false, true} {
		both(t, client.Options{JSON: asJSON}, func(t *testing.T, c *client.Client) {
			response := must(c.Infer(t.Context(), typesRequest(row(1, math.NaN(), math.Inf(1), math.Inf(-1)))))
			got := response.Output("FP64_OUT").Float64s()
			if got[0] != 1 || !math.IsNaN(got[1]) || !math.IsInf(got[2], 1) || !math.IsInf(got[3], -1) {
				t.Errorf("got %v", got)
			}
			if overHTTP(t) && response.Outputs[0].Binary == asJSON {
				t.Errorf("with JSON %v, the output came the other way", asJSON)
			}
		})
	}
}

func TestLargeTensor(t *testing.T) {
	pixels := image(1)
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		wantTensor(t, must(c.Infer(t.Context(), request("image", "image", pixels))).Output("same"), pixels)
	})
	both(t, client.Options{MaxReplyBytes: 4_000_000}, func(t *testing.T, c *client.Client) {
		wantError(t, failure(c.Infer(t.Context(), request("image", "image", pixels))), kserve.TooLarge, "4000000")
	})
}

func TestParametersAndHeadersReachTheModel(t *testing.T) {
	both(t, client.Options{Header: http.Header{"x-team": {"search"}, "X-User": {"nobody"}}}, func(t *testing.T, c *client.Client) {
		r := double(kserve.Parameters{"n": -3, "text": "ž", "on": true, "f": 0.5, kserve.Priority: uint8(1), kserve.QueueTimeout: "soon"})
		wantError(t, failure(c.Infer(t.Context(), r)), kserve.Invalid, "timeout must be an integer")
		r.ID = "first"
		r.Version = "1"
		r.Parameters[kserve.QueueTimeout] = 5_000_000
		response := must(c.Infer(client.WithHeader(t.Context(), http.Header{"x-user": {"u7"}}), r))
		var got map[string]any
		check(json.Unmarshal([]byte(tensor.Values[string](response.Output("parameters"))[0]), &got))
		want := map[string]any{"n": -3.0, "text": "ž", "on": true, "f": 0.5, "x-team": "search", "x-user": "u7"}
		if overHTTP(t) {
			want = map[string]any{"n": -3.0, "text": "ž", "on": true, "f": 0.5, "X-Team": "search", "X-User": "u7"}
		}
		if !reflect.DeepEqual(got, want) || response.ID != "first" || response.Model != "double" || response.Version != "1" {
			t.Errorf("got %v in %+v", got, response)
		}
	})
}

func TestClassificationIsAsTritons(t *testing.T) {
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		r := request("double", "x", tensor.New([]float32{0.1, 0.25, 3, -1, 4, -2, 0, 9}, 2, 4))
		scores := must(c.Infer(t.Context(), r)).Output("y")
		for _, k := range []int{2, 9} {
			r.Outputs = []kserve.Output{{Name: "y", Classes: k}}
			response := must(c.Infer(t.Context(), r))
			wantTensor(t, must(v2codec.Classify(scores, k, true, []string{"cat", "dog", "bird: small"})), response.Output("y"))
			classes := must(kserve.Classes(response.Output("y")))
			if len(response.Outputs) != 1 || classes[0][0] != (kserve.Class{Score: 6, Index: 2, Label: "bird: small"}) ||
				classes[1][0] != (kserve.Class{Score: 18, Index: 3}) {
				t.Errorf("got %v", classes)
			}
		}
	})
}

func TestRefusalsHaveOneCodeOnBothProtocols(t *testing.T) {
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		versioned := request("echo", "text", texts("a"))
		versioned.Version = "7"
		for _, test := range []struct {
			request *kserve.Request
			code    kserve.Code
			phrase  string
		}{
			{request("nope", "text", texts("a")), kserve.NotFound, "nope"},
			{request("echo?x=", "text", texts("a")), kserve.NotFound, "x="},
			{versioned, kserve.NotFound, "version 7"},
			{request("../echo", "text", texts("a")), kserve.Invalid, "no name of a model"},
			{request("echo", "txet", texts("a")), kserve.Invalid, "txet"},
			{request("echo", "text", one(1)), kserve.Invalid, "INT32"},
			{request("echo", "text", tensor.Tensor{}), kserve.Invalid, "needs either a value"},
			{request("double", "x", tensor.Zeros(tensor.FP32, 9, 1)), kserve.Invalid, "batch-size"},
			{double(kserve.Parameters{"fail": true}), kserve.Internal, "failed as asked"},
			{request("count", "n", tensor.Vector([]int32{1})), kserve.Unsupported, "decoupled"},
		} {
			wantError(t, failure(c.Infer(t.Context(), test.request)), test.code, test.phrase)
		}
	})
}

func TestFullQueueIsNotALostConnection(t *testing.T) {
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		var calls []*client.Call
		for range 12 {
			calls = append(calls, c.InferAsync(t.Context(), request("queue", "ms", one(150))))
		}
		codes := map[kserve.Code]int{}
		for _, call := range calls {
			codes[kserve.CodeOf(failure(call.Wait()))]++
		}
		if len(codes) != 2 || codes[kserve.OK] == 0 || codes[kserve.Overloaded] == 0 {
			t.Errorf("got %v", codes)
		}
	})
	both(t, client.Options{Retries: 30}, func(t *testing.T, c *client.Client) {
		r := request("queue", "ms", one(20))
		must(c.InferAll(t.Context(), r, r, r, r, r, r, r, r))
	})
}

func TestDeadlinesAndCancellation(t *testing.T) {
	slow := double(kserve.Parameters{"sleep": 300})
	both(t, client.Options{Timeout: 30 * time.Millisecond}, func(t *testing.T, c *client.Client) {
		err := failure(c.Infer(t.Context(), slow))
		wantError(t, err, kserve.Timeout, "in time")
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v does not wrap the context's error", err)
		}
	})
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		ctx, cancel := context.WithCancel(t.Context())
		call := c.InferAsync(ctx, slow)
		time.AfterFunc(20*time.Millisecond, cancel)
		<-call.Done()
		wantError(t, failure(call.Wait()), kserve.Canceled, "given up")
		must(c.Infer(t.Context(), double(nil)))
		stream := must(c.Stream(t.Context()))
		defer stream.Close()
		check(c.Close())
		wantError(t, failure(c.Infer(t.Context(), slow)), kserve.Canceled, "closed")
		wantError(t, stream.Send(slow), kserve.Canceled, "closed")
	})
}

func TestInferAllKeepsOrder(t *testing.T) {
	both(t, client.Options{MaxConnections: 8}, func(t *testing.T, c *client.Client) {
		var requests []*kserve.Request
		for i := range 100 {
			requests = append(requests, request("echo", "text", texts(strconv.Itoa(i))))
		}
		for i, response := range must(c.InferAll(t.Context(), requests...)) {
			wantTensor(t, response.Output("echo"), texts(strconv.Itoa(i)))
		}
		requests[70].Model = "nope"
		wantError(t, failure(c.InferAll(t.Context(), requests...)), kserve.NotFound, "request 70: ")
	})
}

func sequence(id any, length int) (requests []*kserve.Request) {
	for i := range length {
		r := request("total", "x", one(int32(i+1)))
		r.ID = strconv.Itoa(i)
		r.Parameters = kserve.Parameters{kserve.SequenceID: id, kserve.SequenceStart: i == 0, kserve.SequenceEnd: i == length-1}
		requests = append(requests, r)
	}
	return requests
}

func TestSequencesKeepOrder(t *testing.T) {
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		for i, response := range must(c.InferAll(t.Context(), sequence(uint64(7), 10)...)) {
			wantTensor(t, response.Output("total"), one(int32((i+1)*(i+2)/2)))
		}
		stream := must(c.Stream(t.Context()))
		for _, r := range sequence("talk", 10) {
			check(stream.Send(r))
		}
		stream.CloseSend()
		for i := range 10 {
			wantTensor(t, must(stream.Recv()).Output("total"), one(int32((i+1)*(i+2)/2)))
		}
		if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
			t.Errorf("got %v at the end", err)
		}
		wantError(t, stream.Send(double(nil)), kserve.Invalid, "after CloseSend")
	})
}

func TestStreamOutlivesAFailedRequest(t *testing.T) {
	both(t, client.Options{}, func(t *testing.T, c *client.Client) {
		stream := must(c.Stream(t.Context()))
		r := request("nope", "text", texts("a"))
		r.ID = "bad"
		check(stream.Send(r))
		r.Model = "echo"
		r.ID = "good"
		check(stream.Send(r))
		response, err := stream.Recv()
		wantError(t, err, kserve.NotFound, "nope")
		if response.ID != "bad" {
			t.Errorf("the failure is of request %q", response.ID)
		}
		wantTensor(t, must(stream.Recv()).Output("echo"), texts("a"))
		stream.Close()
		wantError(t, failure(stream.Recv()), kserve.Canceled, "")
		wantError(t, stream.Send(r), kserve.Canceled, "")
	})
}

func TestDecoupledModelStreams(t *testing.T) {
	stream := must(open(t, triton.Get(t).URLs()["grpc"], client.Options{}).Stream(t.Context()))
	r := request("count", "n", tensor.Vector([]int32{3}))
	r.Parameters = kserve.Parameters{kserve.EmptyFinalResponse: true}
	check(stream.Send(r))
	for i := range int32(3) {
		wantTensor(t, must(stream.Recv()).Output("i"), tensor.Vector([]int32{i}))
	}
	if last := must(stream.Recv()); last.Parameters[kserve.FinalResponse] != true || len(last.Outputs) > 0 {
		t.Errorf("got %+v at the end", last)
	}
}
