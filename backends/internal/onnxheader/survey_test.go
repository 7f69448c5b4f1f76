package onnxheader_test

import (
	"bytes"
	"io"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/backends/internal/onnxheader"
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
	got, err := onnxheader.ReadSurvey(io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))))
	want := []onnxheader.Lookup{
		{Table: "table", Indices: "narrow", Input: "ids", Size: 3},
		{Table: "short", Indices: "positions"},
		{Table: "x", Indices: "ids", Axis: -1},
		{Table: "table", Indices: "narrow", Input: "ids", Size: 3},
		{Input: "ids", Size: 2, ByPosition: true},
	}
	if err != nil || !slices.Equal(got.Lookups, want) || got.NeedsCuDNN != "" {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}
