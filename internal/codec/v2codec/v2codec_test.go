package v2codec_test

import (
	"bytes"
	"errors"
	"flag"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func failure[T any](_ T, err error) error { return err }

func wantError(t *testing.T, err error, code kserve.Code, phrase string) {
	t.Helper()
	if e, ok := errors.AsType[*kserve.Error](err); !ok || e.Code != code || !strings.Contains(e.Message, phrase) {
		t.Errorf("got %v: %v\nwant %v: ...%s...", kserve.CodeOf(err), err, code, phrase)
	}
}

// post returns a request with pairs of headers and values.
func post(body string, headers ...string) *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

func binary(text, tail string) *http.Request {
	return post(text+tail, v2codec.HeaderLength, strconv.Itoa(len(text)))
}

func sent(body v2codec.Body) *http.Request {
	r := post(string(must(io.ReadAll(body.Reader()))))
	body.SetHeader(r.Header)
	return r
}

func received(body v2codec.Body) *http.Response {
	w := httptest.NewRecorder()
	must(0, body.Send(w))
	return w.Result()
}

func input(datatype, shape, rest string) string {
	return `{"inputs":[{"name":"x","datatype":"` + datatype + `","shape":` + shape + `,` + rest + `}]}`
}

func sized(n int) string { return `"parameters":{"binary_data_size":` + strconv.Itoa(n) + `}` }

func texts(values ...string) tensor.Tensor { return tensor.Vector(values).As(tensor.Bytes) }

// wire passes a message through the codec in pieces, as gRPC's frames cut it, and checks it against protobuf's own.
func wire[M proto.Message](in, out M) M {
	data := must(v2codec.GRPC{}.Marshal(in)).Materialize()
	must(0, proto.Unmarshal(data, out))
	if !proto.Equal(in, out) {
		panic("protobuf reads another message than the codec wrote")
	}
	return unmarshal(v2codec.GRPC{}, data, out)
}

func unmarshal[M proto.Message](codec v2codec.GRPC, data []byte, out M) M {
	var frames mem.BufferSlice
	for frame := range slices.Chunk(data, 4093) {
		frames = append(frames, mem.SliceBuffer(frame))
	}
	return must(out, codec.Unmarshal(frames, out))
}

func sameTensors(a, b []kserve.Tensor) bool {
	return slices.EqualFunc(a, b, func(a, b kserve.Tensor) bool {
		return a.Name == b.Name && a.Value.Equal(b.Value) && reflect.DeepEqual(a.Parameters, b.Parameters)
	})
}

func anyParameters(t *rapid.T) (p kserve.Parameters) {
	value := rapid.OneOf(rapid.Bool().AsAny(), rapid.Int64().AsAny(), rapid.Uint64Min(math.MaxInt64+1).AsAny(),
		rapid.Float64Range(-1e300, 1e300).AsAny(), rapid.String().AsAny())
	p = rapid.MapOfN(rapid.StringN(0, 4, -1), value, 0, 3).Draw(t, "parameters")
	if len(p) == 0 {
		return nil
	}
	return p
}

func anyTensors(t *rapid.T) (tensors []kserve.Tensor) {
	for i := range rapid.IntRange(0, 4).Draw(t, "tensors") {
		dtype := tensor.DType(rapid.IntRange(int(tensor.Bool), int(tensor.String)).Draw(t, "dtype"))
		shape := rapid.SliceOfN(rapid.IntRange(0, 3), 0, 3).Draw(t, "shape")
		count := must(tensor.Count(shape))
		isBinary := rapid.Bool().Draw(t, "binary")
		var value tensor.Tensor
		switch {
		case dtype == tensor.String && isBinary:
			element := rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) })
			value = tensor.New(rapid.SliceOfN(element, count, count).Draw(t, "bytes"), shape...).As(tensor.Bytes)
		case dtype == tensor.String:
			value = tensor.New(rapid.SliceOfN(rapid.String(), count, count).Draw(t, "texts"), shape...).As(tensor.Bytes)
		case dtype == tensor.Bool:
			value = tensor.New(rapid.SliceOfN(rapid.Bool(), count, count).Draw(t, "bools"), shape...)
		default:
			size := count * dtype.Size()
			value = must(tensor.FromRaw(dtype, rapid.SliceOfN(rapid.Byte(), size, size).Draw(t, "raw"), shape...))
			isBinary = isBinary || slices.ContainsFunc(value.Float64s(), math.IsNaN) // JSON keeps no payload of a NaN
		}
		if isBinary && count > 0 && rapid.IntRange(0, 9).Draw(t, "large") == 0 {
			value = must(tensor.Stack(slices.Repeat([]tensor.Tensor{value}, 9000/count)...))
		}
		tensors = append(tensors,
			kserve.Tensor{Name: "ž\"" + strconv.Itoa(i), Value: value, Binary: isBinary, Parameters: anyParameters(t)})
	}
	return tensors
}

func TestAnyMessageSurvivesEveryEncoding(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		must(0, seed.Value.Set("1"))
	}
	rapid.Check(t, func(t *rapid.T) {
		encoding := rapid.SampledFrom([]string{"", kserve.Gzip, kserve.Deflate}).Draw(t, "encoding")
		request := &kserve.Request{ID: rapid.StringN(0, 9, -1).Draw(t, "id"), Parameters: anyParameters(t), Inputs: anyTensors(t)}
		request.Outputs = []kserve.Output{{Name: "y", Classes: rapid.IntRange(0, 2).Draw(t, "classes"), Parameters: anyParameters(t)}}
		for _, got := range []*kserve.Request{
			must(v2codec.ReadRequest(sent(must(v2codec.RequestBody(request)).Compress(encoding)), 0, nil)),
			must(v2codec.RequestFromProto(wire(must(v2codec.RequestProto(request)), &pb.ModelInferRequest{}), 0)),
		} {
			if got.ID != request.ID || !reflect.DeepEqual(got.Parameters, request.Parameters) ||
				!reflect.DeepEqual(got.Outputs, request.Outputs) || !sameTensors(got.Inputs, request.Inputs) {
				t.Fatalf("sent %+v\ngot  %+v", request, got)
			}
		}
		response := &kserve.Response{Model: "m", Version: "1", ID: request.ID, Parameters: request.Parameters, Outputs: request.Inputs}
		for _, got := range []*kserve.Response{
			//nolint:bodyclose // a recorder's
			must(v2codec.ReadResponse(received(must(v2codec.ResponseBody(response)).Compress(encoding)), 0, nil)),
			must(v2codec.ResponseFromProto(wire(must(v2codec.ResponseProto(response)), &pb.ModelInferResponse{}), 0, nil)),
		} {
			if got.Model+got.Version != "m1" || got.ID != response.ID || !reflect.DeepEqual(got.Parameters, response.Parameters) ||
				!sameTensors(got.Outputs, response.Outputs) {
				t.Fatalf("sent %+v\ngot  %+v", response, got)
			}
		}
	})
}

func TestRawBytes(t *testing.T) {
	const raw = "\x01\x00\x00\x00a\x00\x00\x00\x00\x03\x00\x00\x00xyz"
	value := texts("a", "", "xyz")
	if got := v2codec.Raw(value); string(got) != raw || kserve.RawSize(value) != 16 ||
		!must(v2codec.ParseRaw(value.Type(), got)).Equal(value) {
		t.Errorf("got %q", got)
	}
	if must(v2codec.Text(value)).DType() != tensor.String {
		t.Error("text was not relabelled")
	}
	wantError(t, failure(v2codec.Text(texts("a", "\xff"))), kserve.Invalid, "element 1 is not valid UTF-8")
}

func TestJSONAsClientsWriteIt(t *testing.T) {
	matrix := tensor.New([]int32{1, 2, 3, 4, 5, 6}, 2, 3)
	for body, want := range map[string]tensor.Tensor{
		input("INT32", "[2,3]", `"data":[1,2,3,4,5,6]`):                                                                    matrix,
		input("INT32", "[2,3]", `"data":[[1,2,3],[4,5.0,6]],"parameters":{}`):                                              matrix,
		"\r\n " + input("INT32", "[ 2 ,\t3 ]", `"data" : [ [1,2,3] , [4,5,6] ]`) + "\n":                                    matrix,
		"\ufeff" + input("INT32", "[2,3]", `"data":[1,2,3,4,5,6]`):                                                         matrix,
		`{"id":null,"other":[{"a":1}],"inputs":[{"data":[1,2,3,4,5,6],"shape":[2,3],"datatype":"INT32","name":"\u0078"}]}`: matrix,

		input("INT32", "[1,2,3]", `"data":[[1,2,3],[4,5,6]]`):  must(matrix.Reshape(1, 2, 3)),
		input("FP32", "[2,0]", `"data":[[],[]]`):               tensor.Zeros(tensor.FP32, 2, 0),
		input("INT64", "[]", `"data":[9007199254740993]`):      tensor.Scalar[int64](1<<53 + 1),
		input("FP16", "[2]", `"data":[1,-2.5E0]`):              tensor.Vector([]tensor.Float16{0x3c00, 0xc100}),
		input("FP32", "[1]", `"data":[3.4028234663852886e38]`): tensor.Vector([]float32{math.MaxFloat32}),
		input("FP64", "[3]",
			`"data":[Infinity,"-Infinity",-Inf]`): tensor.Vector([]float64{math.Inf(1), math.Inf(-1), math.Inf(-1)}),
		input("BYTES", "[3]", `"data":["\ud83d\ude00\n","]\\","`+"\xff\"]"): texts("😀\n", `]\`, "\xff"),
	} {
		if r, err := v2codec.ReadRequest(post(body), 0, nil); err != nil || !r.Input("x").Equal(want) {
			t.Errorf("%s: got %+v, %v", body, r, err)
		}
	}
}

func TestOneJSONFormForNaNAndInfinities(t *testing.T) {
	value := tensor.Vector([]float32{1, float32(math.NaN()), float32(math.Inf(1)), float32(math.Inf(-1))})
	body := must(v2codec.ResponseBody(&kserve.Response{Model: "m", Outputs: []kserve.Tensor{{Name: "y", Value: value}}}))
	const want = `{"model_name":"m","outputs":[{"name":"y","datatype":"FP32","shape":[4],"data":[1,"NaN","Infinity","-Infinity"]}]}`
	if got := must(io.ReadAll(body.Reader())); string(got) != want {
		t.Errorf("got %s", got)
	}
	if got := must(v2codec.ReadResponse(received(body), 0, nil)).Output("y"); !got.Equal(value) { //nolint:bodyclose // a recorder's
		t.Errorf("got %v", got.Float32s())
	}
	notText := &kserve.Response{Outputs: []kserve.Tensor{{Name: "y", Value: texts("\xff")}}}
	wantError(t, failure(v2codec.ResponseBody(notText)), kserve.Invalid, `"binary_data": true`)
}

func TestBodyWithNoJSON(t *testing.T) {
	read := func(body, typ string) (*kserve.Request, error) {
		return v2codec.ReadRequest(binary("", body), 0, func() (string, tensor.Type, error) {
			return "x", must(tensor.ParseType(typ)), nil
		})
	}
	if r := must(read("\x01\x00\x02\x00\x03\x00\x04\x00", "int16[1,-1,2]")); !r.Binary ||
		!r.Input("x").Equal(tensor.New([]int16{1, 2, 3, 4}, 1, 2, 2)) {
		t.Errorf("got %+v", r)
	}
	if r := must(read("\xffPNG", "bytes[1,1]")); !r.Input("x").Equal(must(texts("\xffPNG").Reshape(1, 1))) {
		t.Errorf("got %+v", r)
	}
	wantError(t, failure(read("abc", "int16[-1]")), kserve.Invalid, "the data has 3")
	wantError(t, failure(read("abcd", "int16[-1,-1]")), kserve.Invalid, "one variable axis")
	wantError(t, failure(read("abcd", "bytes[2]")), kserve.Invalid, "one element of BYTES")
}

func TestAnswer(t *testing.T) {
	outputs := []kserve.Tensor{{Name: "a", Value: texts("a")}, {Name: "b", Value: tensor.Vector([]float32{1, float32(math.NaN()), 3, 1})}}
	if all := must(v2codec.Answer(&kserve.Request{ID: "7", Binary: true}, outputs, false, nil)); all.ID != "7" ||
		!sameTensors(all.Outputs, outputs) || !all.Outputs[1].Binary {
		t.Errorf("got %+v", all)
	}
	answer := func(out kserve.Output) (*kserve.Response, error) {
		return v2codec.Answer(&kserve.Request{Outputs: []kserve.Output{out}}, outputs, false, map[string][]string{"b": {"zero"}})
	}
	got := must(answer(kserve.Output{Name: "b", Classes: math.MaxInt}))
	if want := texts("3.000000:2", "1.000000:0:zero", "1.000000:3", "NaN:1"); len(got.Outputs) != 1 || !got.Output("b").Equal(want) {
		t.Errorf("got %q", tensor.Values[string](got.Output("b")))
	}
	wantError(t, failure(answer(kserve.Output{Name: "c"})), kserve.Invalid, `no output "c"`)
	wantError(t, failure(answer(kserve.Output{Name: "a", Classes: 1})), kserve.Invalid, "needs rows of numbers")
	wantError(t, failure(kserve.Classes(texts("cat"))), kserve.Invalid, "SCORE:INDEX")
}

func TestAcceptedEncoding(t *testing.T) {
	for header, want := range map[string]string{
		"": "", "br, *": "", "GZIP": "gzip", "deflate, gzip": "deflate", "gzip;q=0": "", "gzip; q=0.2, deflate;q=0.5": "deflate",
		"identity, gzip;q=0.5": "",
	} {
		if got := v2codec.AcceptedEncoding(http.Header{"Accept-Encoding": {header}}); got != want {
			t.Errorf("%q: got %q, want %q", header, got, want)
		}
	}
}

func TestLargeTensorsAreNotCopiedNeedlessly(t *testing.T) {
	value := tensor.Zeros(tensor.FP32, 1, 3, 640, 640)
	request := &kserve.Request{ID: "odd", Inputs: []kserve.Tensor{{Name: "x", Value: value, Binary: true}}}
	r := sent(must(v2codec.RequestBody(request)))
	data := must(proto.Marshal(must(v2codec.RequestProto(request))))
	for name, test := range map[string]struct {
		copies float64
		run    func()
	}{
		"to HTTP":   {0.05, func() { must(io.Copy(io.Discard, must(v2codec.RequestBody(request)).Reader())) }},
		"to gRPC":   {0.05, func() { must(v2codec.GRPC{}.Marshal(must(v2codec.RequestProto(request)))) }},
		"from HTTP": {1.2, func() { must(v2codec.ReadRequest(r, 0, nil)) }},
		"from gRPC": {1.2, func() { must(v2codec.RequestFromProto(unmarshal(v2codec.GRPC{}, data, &pb.ModelInferRequest{}), 0)) }},
	} {
		if copies := float64(allocated(test.run)) / float64(value.Size()); copies > test.copies {
			t.Errorf("%s: %.2f copies", name, copies)
		}
	}
	odd := bytes.Repeat([]byte{1}, 17)[1:]
	if must(v2codec.ParseRaw(tensor.TypeOf(tensor.Int64, 2), odd)).Int64s()[1] != 0x0101010101010101 {
		t.Error("bytes that are not aligned were misread")
	}
}
