package passes

import (
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestSurveyFindsTheLookupsThatACallerCanOverrun(t *testing.T) {
	data := testenv.Read(t, testenv.ONNX(t, `<ir_version: 9, opset_import: ["": 20, "com.microsoft": 1]>
		g (int64[N,T] ids, float[N,T] x) => (float[N,T,2] words)
		<float[3,2] table = {1,2,3,4,5,6}, float[2,2] short = {1,2,3,4}, float[2] scale = {1,1}, int64 zero = {0}, int64 one = {1}> {
			narrow = Cast<to=6>(ids)
			words = Gather(table, narrow)
			shape = Shape(ids)  length = Gather(shape, one)  positions = Range(zero, length, one)
			placed = Gather(short, positions)
			same = Gather<axis=1>(x, positions)
			first = Gather<axis=1>(x, zero)
			picked = GatherElements<axis=-1>(x, ids)
			fused = com.microsoft.EmbedLayerNormalization(narrow, "", table, short, "", scale, scale)
		}`))
	got := SurveyOf(mustRead(t, data))
	want := []Lookup{
		{Table: "table", Indices: "narrow", Input: "ids", Size: 3},
		{Table: "short", Indices: "positions"},
		{Table: "x", Indices: "ids", Axis: -1},
		{Table: "table", Indices: "narrow", Input: "ids", Size: 3},
		{Input: "ids", Size: 2, ByPosition: true},
	}
	if !slices.Equal(got.Lookups, want) || got.NeedsCuDNN != "" {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
}

func TestSurveyNamesALookupThatCannotBeChecked(t *testing.T) {
	const head = `<ir_version: 9, opset_import: ["": 20, "own": 1]>
		g (int64[N] ids) => (int64[?] y) <int64[3] table = {1, 2, 3}, int64 zero = {0}>`
	loop := func(step string) string {
		return `{ rows = Size(ids)  y = Loop(rows, "") <body = b (int64 i, bool go) => (bool again, int64 out)
			{ again = Identity(go) ` + step + ` }> }`
	}
	for text, want := range map[string]string{
		loop("out = Gather(ids, i)"):                          "",
		loop("shape = Shape(ids)  out = Gather(shape, zero)"): "",
		loop("out = Gather(table, i)"):                        "i",
		loop("id = Gather(ids, i)  out = Gather(table, id)"):  "id",
		`{ y = own.Find(table, ids) }
			<domain: "own", opset_import: ["": 20]> Find (rows, at) => (found) { found = Gather(rows, at) }`: "at",
	} {
		data := testenv.Read(t, testenv.ONNX(t, head+text))
		got := SurveyOf(mustRead(t, data))
		if got.Unchecked != want || len(got.Lookups) > 0 {
			t.Errorf("%s\ngot %+v, want only %q", text, got, want)
		}
	}
}
