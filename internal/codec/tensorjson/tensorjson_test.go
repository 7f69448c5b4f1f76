package tensorjson_test

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestParseAndAppend(t *testing.T) {
	for _, c := range []struct{ typ, in, out, fault string }{
		{typ: "string", in: `"a\"\u00e9\n],"`, out: `"a\"é\n],"`},
		{typ: "string[-1]", in: ` [ "[", "\\" , "," ] `, out: `["[","\\",","]`},
		{typ: "string[-1]", in: `["","\\\",\\\\","\"\"]"]`},
		{typ: "bytes", in: `{"b64":"Yf9i"}`},
		{typ: "bool[2]", in: `[true,false]`},
		{typ: "int64[2]", in: `[9223372036854775807,-9223372036854775808]`},
		{typ: "uint64", in: `18446744073709551615`},
		{typ: "int32", in: `3.0`, out: `3`},
		{typ: "fp32[-1]", in: `[1,"NaN","Infinity","-Infinity",0.1,1e-07,-0]`},
		{typ: "fp16[1]", in: `[0.5]`},
		{typ: "fp32[-1,6]", in: `[]`},
		{typ: "fp32[-1,-1]", in: `[[],[]]`},
		{typ: "fp32", in: `null`},
		{typ: "string", in: `1`, fault: "expected string, but got a number"},
		{typ: "fp32", in: `"1"`, fault: "got a string"},
		{typ: "fp32", in: `1e39`, fault: "out of its range"},
		{typ: "int8", in: `128`, fault: "out of the range of int8"},
		{typ: "int8[-1]", in: "[" + strings.Repeat("0,", 20_000) + "128]", fault: "element 20000 is out of the range of int8"},
		{typ: "fp16[-1]", in: "[" + strings.Repeat("0,", 20_000) + "1e9" + strings.Repeat(",0", 20_000) + "]", fault: "element 20000 is"},
		{typ: "int64", in: `1.5`, fault: "not a whole one"},
		{typ: "fp32[3]", in: `[1,2]`, fault: "expected fp32[3], but got a list of 2"},
		{typ: "fp32[-1,-1]", in: `[[1],[1,2]]`, fault: "lists of both 1 and 2"},
		{typ: "fp32[-1,-1]", in: `[[],[1]]`, fault: "lists of both 0 and 1"},
		{typ: "fp32[-1]", in: `[1,null]`, fault: "got null"},
		{typ: "fp32[1]", in: `1`, fault: "a number where a list belongs"},
		{typ: "bytes", in: `"abc"`, fault: `{"b64"`},
		{typ: "bytes", in: `{"b64":"!"}`, fault: "base64"},
	} {
		typ, _ := tensor.ParseType(c.typ)
		got, err := tensorjson.Parse([]byte(c.in), typ)
		if c.out == "" {
			c.out = c.in
		}
		if c.fault != "" {
			if err == nil || !strings.Contains(err.Error(), c.fault) {
				t.Errorf("%.60s as %s: %v, want %q", c.in, c.typ, err, c.fault)
			}
		} else if text := string(tensorjson.Append(nil, got)); err != nil || text != c.out {
			t.Errorf("%s as %s: %s, %v", c.in, c.typ, text, err)
		}
	}
}

func TestFloatsComeBackBitForBit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	values := []float32{}
	for len(values) < 20_000 {
		if f := math.Float32frombits(random.Uint32()); !math.IsNaN(float64(f)) {
			values = append(values, f)
		}
	}
	text := tensorjson.Append(nil, tensor.Vector(values))
	got, err := tensorjson.Parse(text, tensor.AnyShape(tensor.FP32))
	if err != nil || !got.Equal(tensor.Vector(values)) || !jsontext.Value(text).IsValid() {
		t.Errorf("got %s, %v", got, err)
	}
}
