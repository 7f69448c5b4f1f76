package v2codec_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

func allocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func withParameters(p string) string { return `{"inputs":[],"parameters":{` + p + `}}` }

// badBodies are JSON, the bytes after it, and a phrase of the refusal.
var badBodies = [][3]string{
	{input("FP32", "[3]", `"data":[1,2]`), "", `"x": shape [3] takes 3 elements, but the data has 2`},
	{input("FP32", "[1]", `"data":[1,2]`), "", "the data has 2"},
	{input("FP32", "[1000000000]", `"data":[1]`), "", "the data has 1"},
	{input("FP32", "[2,3]", `"data":[[1,2],[3,4],[5,6]]`), "", "does not follow shape [2 3]"},
	{input("FP32", "[2,2]", `"data":[[1],[2,3,4]]`), "", "does not follow shape"},
	{input("FP32", "[2,2]", `"data":[1,[2,3],4]`), "", "does not follow shape"},
	{input("FP32", "[-1]", `"data":[1]`), "", "negative"},
	{input("FP32", "[-1,-1]", `"data":[1]`), "", "negative"},
	{input("FP32", "[4294967296,4294967296]", `"data":[]`), "", "overflows"},
	{input("FP32", "[0,4611686018427387904]", `"data":[]`), "", "overflows"},
	{input("FP32", "[1000000000,0]", `"data":[]`), "", "has no elements"},
	{input("FP32", "[18446744073709551617]", `"data":[1]`), "", "integers of 64 bits"},
	{input("FP32", "[1.5]", `"data":[1]`), "", "integers"},
	{input("FP32", "["+strings.Repeat("1,", 16)+"1]", `"data":[1]`), "", "at most 16"},
	{input("FP32", "null", `"data":[1]`), "", `lacks "shape"`},
	{input("float", "[1]", `"data":[1]`), "", "expected one of BOOL, UINT8"},
	{input("", "[1]", `"data":[1]`), "", "is unknown"},
	{input("FP32", "[1]", `"data":1`), "", `a list for "data"`},
	{input("FP32", "[1]", `"data":[1],"data":[2]`), "", "comes twice"},
	{input("FP32", "[1]", `"data":`+strings.Repeat("[", 5000)), "", "deeper than the limit of 100"},
	{input("FP32", "[1]", `"data":[1e39]`), "", "element 0 is not a number in the range of FP32"},
	{input("FP32", "[1]", `"data":["1"]`), "", "not a number"},
	{input("FP32", "[1]", `"data":[null]`), "", "not a number"},
	{input("FP32", "[1]", `"data":[01]`), "", "expected , or ]"},
	{input("FP32", "[1]", `"data":[1,]`), "", "expected a value"},
	{input("FP16", "[1]", `"data":[70000]`), "", "out of the range"},
	{input("UINT8", "[2]", `"data":[1,256]`), "", "element 1 is not a whole number in the range of UINT8"},
	{input("UINT64", "[1]", `"data":[-1]`), "", "range of UINT64"},
	{input("INT32", "[1]", `"data":[1.5]`), "", "whole number"},
	{input("INT64", "[1]", `"data":[9223372036854775808]`), "", "range of INT64"},
	{input("BOOL", "[1]", `"data":[1]`), "", "true or false"},
	{input("BYTES", "[1]", `"data":[{"b64":""}]`), "", "not a string"},
	{input("BYTES", "[1]", `"data":["\ud800"]`), "", "valid escapes"},
	{input("BYTES", "[1]", `"data":["a`+"\n"+`"]`), "", "control characters"},
	{input("FP32", "[1]", `"x":1`), "", `either "data" or`},
	{input("FP32", "[1]", `"data":[1],`+sized(4)), "abcd", `either "data" or`},
	{input("FP32", "[2]", sized(4)), "abcd", "takes 8 bytes, but the data has 4"},
	{input("FP32", "[1]", sized(-4)), "abcd", "integer from 0"},
	{input("FP32", "[250000000]", sized(1e9)), "abcd", "only 4 bytes remain"},
	{input("FP32", "[1]", sized(4)), "abcde", "1 bytes after the JSON"},
	{input("BOOL", "[1]", sized(1)), "\x02", "neither 0 nor 1"},
	{input("BYTES", "[1]", sized(5)), "\xff\xff\xff\xffa", "more than the 1 bytes that remain"},
	{input("BYTES", "[2]", sized(7)), "\x01\x00\x00\x00a\x00\x00", "ends inside the 4-byte length of element 1"},
	{input("BYTES", "[1000000000]", sized(4)), "\x00\x00\x00\x00", "the data has 1"},
	{input("FP32", "[1]", `"parameters":{"shared_memory_region":"r","shared_memory_byte_size":4}`), "", "shared memory is not offered"},
	{strings.Replace(input("FP32", "[0]", `"data":[]`), `"x"`, `""`, 1), "", "needs a name"},
	{`{"inputs":[` + strings.Repeat(`{},`, 1024) + `{}]}`, "", "than the limit of 1024"},
	{`{"inputs":[]} x`, "", "expected the end"},
	{`{"inputs":[],"id":7}`, "", "expected a string"},
	{withParameters(`"a":[1]`), "", "must be a bool"},
}

var badRequests = [][3]string{
	{`{}`, "", `lacks "inputs"`},
	{`{"inputs":[],"outputs":[{"name":"y"},{"name":"y"}]}`, "", "listed twice"},
	{`{"inputs":[],"outputs":[{"name":"y","parameters":{"classification":-1}}]}`, "", "integer from 0"},
	{`{"inputs":[],"outputs":[{"name":"y","parameters":{"binary_data":1}}]}`, "", "true or false"},
	{`{"inputs":[],"outputs":[{"name":"y","parameters":{"shared_memory_region":"r"}}]}`, "", "not offered"},
	{withParameters(`"sequence_id":-1`), "", "a string or an integer"},
	{withParameters(`"sequence_start":"yes"`), "", "true or false"},
	{withParameters(`"priority":0.5`), "", "an integer"},
	{withParameters(`"triton_x":1`), "", "reserved"},
}

func TestBadBodiesAreRefusedCheaplyInBothDirections(t *testing.T) {
	for i, test := range slices.Concat(badBodies, badRequests) {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			r := binary(test[0], test[1])
			if size := allocated(func() { wantError(t, failure(v2codec.ReadRequest(r, 0, nil)), kserve.Invalid, test[2]) }); size > 1<<20 {
				t.Errorf("the refusal took %d bytes", size)
			}
			if i < len(badBodies) {
				r = binary(strings.Replace(test[0], `"inputs"`, `"outputs"`, 1), test[1])
				reply := &http.Response{Header: r.Header, Body: r.Body, ContentLength: r.ContentLength}
				wantError(t, failure(v2codec.ReadResponse(reply, 0, nil)), kserve.BadReply, test[2])
			}
		})
	}
}

func TestFramingAndLimits(t *testing.T) {
	const limit = 4 << 20
	var bomb bytes.Buffer
	w := must(gzip.NewWriterLevel(&bomb, gzip.BestSpeed))
	must(w.Write(make([]byte, 8*limit)))
	must(0, w.Close())
	sound := withParameters("")
	packed := string(must(io.ReadAll(must(v2codec.RequestBody(&kserve.Request{})).Compress(kserve.Gzip).Reader())))
	claiming := func(length int64, body string) *http.Request {
		r := post(body)
		r.ContentLength = length
		return r
	}
	for _, test := range []struct {
		request *http.Request
		code    kserve.Code
		phrase  string
		memory  int
	}{
		{post(""), kserve.Invalid, "expected {", 0},
		{post("\xff\xfe{\x00}\x00"), kserve.Invalid, "UTF-16", 0},
		{post(sound, v2codec.HeaderLength, "-1"), kserve.Invalid, "one number", 0},
		{post(sound, v2codec.HeaderLength, "1", v2codec.HeaderLength, "2"), kserve.Invalid, "one number", 0},
		{post(sound, v2codec.HeaderLength, "9223372036854775807"), kserve.Invalid, "but the body has 29 bytes", 0},
		{post(sound, v2codec.HeaderLength, "0"), kserve.Invalid, "no JSON", 0},
		{post(sound, "Content-Encoding", "br"), kserve.Unsupported, "gzip or deflate", 0},
		{post(sound, "Content-Encoding", "deflate"), kserve.Invalid, "not valid deflate", 0},
		{post("", "Content-Encoding", "gzip"), kserve.Invalid, "not valid gzip", 0},
		{post(packed[:len(packed)-3], "Content-Encoding", "gzip"), kserve.Invalid, "not valid gzip", 0},
		{post(packed[:len(packed)-8]+"12345678", "Content-Encoding", "gzip"), kserve.Invalid, "checksum", 0},
		{post(bomb.String(), "Content-Encoding", "gzip"), kserve.TooLarge,
			"once decompressed, the body is larger than the limit of 4194304", 0},
		{claiming(limit+1, sound), kserve.TooLarge, "limit of 4194304", 0},
		{claiming(limit, "{"), kserve.Invalid, "expected a string", 0},
		{claiming(-1, strings.Repeat(" ", 2*limit)), kserve.TooLarge, "limit of 4194304", 3 * limit},
		{post(input("INT64", "[1000000]", `"data":[`+strings.Repeat("0,", 999_999)+"0]")), kserve.TooLarge, "decoded tensors", limit},
	} {
		size := allocated(func() { wantError(t, failure(v2codec.ReadRequest(test.request, limit, nil)), test.code, test.phrase) })
		if size > max(test.memory, 1<<20) {
			t.Errorf("%s: the refusal took %d bytes", test.phrase, size)
		}
	}
	must(v2codec.ReadRequest(claiming(-1, sound), len(sound), nil))
	must(v2codec.ReadRequest(post(packed, "Content-Encoding", "gzip"), len(packed), nil))
}

type contents = pb.InferTensorContents

func typed(datatype string, size int64, c *contents, raws ...[]byte) *pb.ModelInferRequest {
	return &pb.ModelInferRequest{
		Inputs:           []*pb.ModelInferRequest_InferInputTensor{{Name: "x", Datatype: datatype, Shape: []int64{size}, Contents: c}},
		RawInputContents: raws,
	}
}

func TestTypedContents(t *testing.T) {
	for _, test := range []struct {
		contents *contents
		want     tensor.Tensor
	}{
		{&contents{BoolContents: []bool{true}}, tensor.Vector([]bool{true})},
		{&contents{IntContents: []int32{-128}}, tensor.Vector([]int8{-128})},
		{&contents{IntContents: []int32{-300}}, tensor.Vector([]int16{-300})},
		{&contents{IntContents: []int32{-1}}, tensor.Vector([]int32{-1})},
		{&contents{Int64Contents: []int64{1<<53 + 1}}, tensor.Vector([]int64{1<<53 + 1})},
		{&contents{UintContents: []uint32{255}}, tensor.Vector([]uint8{255})},
		{&contents{UintContents: []uint32{300}}, tensor.Vector([]uint16{300})},
		{&contents{UintContents: []uint32{1 << 31}}, tensor.Vector([]uint32{1 << 31})},
		{&contents{Uint64Contents: []uint64{1 << 63}}, tensor.Vector([]uint64{1 << 63})},
		{&contents{Fp32Contents: []float32{0.1}}, tensor.Vector([]float32{0.1})},
		{&contents{Fp64Contents: []float64{0.1}}, tensor.Vector([]float64{0.1})},
		{&contents{BytesContents: [][]byte{{0xff}, nil}}, texts("\xff", "")},
		{nil, tensor.Zeros(tensor.FP16, 0)},
	} {
		m := wire(typed(kserve.Datatype(test.want.DType()), int64(test.want.Len()), test.contents), &pb.ModelInferRequest{})
		if got := must(v2codec.RequestFromProto(m, 0)).Input("x"); !got.Equal(test.want) {
			t.Errorf("%v: got %s", test.contents, got)
		}
	}
}

func TestBadProtos(t *testing.T) {
	two := typed("INT8", 1, nil, []byte{1})
	two.Inputs = append(two.Inputs, two.Inputs[0])
	for phrase, m := range map[string]*pb.ModelInferRequest{
		"out of the range of int8":       typed("INT8", 1, &contents{IntContents: []int32{128}}),
		"belong in int64_contents":       typed("INT64", 1, &contents{IntContents: []int32{1}}),
		"FP16 belong in raw contents":    typed("FP16", 1, &contents{Fp32Contents: []float32{1}}),
		"but the data has 0":             typed("FP32", 1<<40, nil),
		"negative":                       typed("FP32", -1, nil),
		"overflows":                      typed("FP32", 1<<62, nil, nil),
		"cannot be mixed":                typed("INT8", 1, &contents{IntContents: []int32{1}}, []byte{1}),
		"1 inputs, but raw contents for": typed("INT8", 1, nil, []byte{1}, []byte{1}),
		"2 inputs, but raw contents for": two,
		"has no value":                   {Parameters: map[string]*pb.InferParameter{"a": {}}},
		"shared memory is not offered": must(v2codec.RequestProto(&kserve.Request{Inputs: []kserve.Tensor{{Name: "x",
			Shared: &kserve.Shared{Region: "r", Size: 4, Type: tensor.TypeOf(tensor.FP32, 1)}}}})),
	} {
		wantError(t, failure(v2codec.RequestFromProto(m, 0)), kserve.Invalid, phrase)
	}
}

func TestCodecRefusesWhatWouldSwell(t *testing.T) {
	const limit = 4 << 20
	codec := v2codec.GRPC{MaxBytes: limit}
	for _, test := range []struct {
		data   []byte
		code   kserve.Code
		phrase string
	}{
		{bytes.Repeat([]byte{5<<3 | 2, 0}, limit/4), kserve.TooLarge, "once parsed"},
		{must(proto.Marshal(typed("BYTES", limit/4, &contents{BytesContents: make([][]byte, limit/4)}))), kserve.TooLarge, "once parsed"},
		{must(proto.Marshal(typed("INT64", limit/2, &contents{Int64Contents: make([]int64, limit/2)}))), kserve.TooLarge, "once parsed"},
		{bytes.Repeat([]byte{7<<3 | 2, 0}, limit/4), kserve.Invalid, "more raw contents"},
		{append([]byte{7<<3 | 2, 0xff, 0xff, 0xff, 0xff, 0x7f}, make([]byte, 1<<16)...), kserve.Invalid, "no valid protobuf"},
		{[]byte("GET /"), kserve.Invalid, "no ModelInferRequest"},
	} {
		size := allocated(func() {
			wantError(t, failure(v2codec.RequestFromProto(unmarshal(codec, test.data, &pb.ModelInferRequest{}), limit)), test.code,
				test.phrase)
		})
		if size > 3*limit {
			t.Errorf("%s: the refusal took %d bytes", test.phrase, size)
		}
	}
}

func TestBadMessages(t *testing.T) {
	index := &pb.RepositoryIndexResponse{}
	wantError(t, v2codec.UnmarshalJSON([]byte(`[],"x":[]`), index), kserve.Invalid, "expected the end")
	wantError(t, v2codec.UnmarshalJSON([]byte("["+strings.Repeat("{},", 1<<20)+"{}]"), index), kserve.TooLarge, "more values")
	wantError(t, v2codec.UnmarshalJSON([]byte(`{"max_batch_size":"many"}`), &pb.ModelConfig{}), kserve.Invalid, "no ModelConfig")
	wantError(t, failure(v2codec.TypeOf(v2codec.Describe("x", tensor.TypeOf(tensor.FP32, -2)))), kserve.BadReply, "negative")
}
