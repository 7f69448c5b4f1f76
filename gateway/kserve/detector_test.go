package kserve_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/postprocess/boxes"
	"github.com/tutti-gateway/tutti/postprocess/pieces"
	"github.com/tutti-gateway/tutti/tensor"
)

const detector = `
version: 1
ensembles:
  e:
    inputs: {image: "uint8[1,1,1]", size: "int64[2]", output0: "fp32[1,6]"}
    steps:
      - {name: found, kind: yolo_boxes, layout: v5, width: 1, height: 1}
      - {name: each, kind: cut_boxes}
      - {name: next, kind: namer}
      - {name: all, kind: gather, inputs: {names: next.name}}
    outputs: {boxes: found.boxes, labels: found.labels, names: all.names}
`

// namer is a model that counts its calls.
type namer struct{ calls atomic.Int64 }

func (n *namer) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "image", Type: tensor.AnyShape(tensor.Uint8)}},
		Outputs: []dag.Port{{Name: "name", Type: tensor.TypeOf(tensor.String)}},
		Open:    func(context.Context) (dag.Step, error) { return n, nil },
	}, nil
}

func (n *namer) Run(_ context.Context, req *dag.Request) ([]dag.Row, error) {
	n.calls.Add(1)
	rows := dag.NewRows(len(req.Rows), 1)
	for _, row := range rows {
		row.Values[0] = tensor.Scalar("cat")
	}
	return rows, nil
}

func TestADetectorThatFindsNothing(t *testing.T) {
	s := listen(t, testLimits())
	next := &namer{}
	kinds := []dag.Kind{boxes.YOLOKind, boxes.CutKind, pieces.GatherKind, {Name: "namer", New: func() dag.Config { return next }}}
	config := must(configs.Load(t.Context(), testenv.File(t, "tutti.yaml", detector), configs.Options{Kinds: kinds}))
	if err := s.service.Start(t.Context(), config); err != nil {
		t.Fatal(err)
	}
	expect := func(path, body, want string, calls int64) {
		t.Helper()
		_, got := s.send(t, http.MethodPost, path, strings.NewReader(body), "Content-Type", "application/json")
		if !dagtest.Similar(got, want, 0) || next.calls.Load() != calls {
			t.Errorf("%s: got %s after %d calls", path, got, next.calls.Load())
		}
	}
	const nothing, something = "[[0.5,0.5,1,1,0,0]]", "[[0.5,0.5,1,1,1,1]]"
	expect("/predict", `{"image": [[[7]]], "size": [1,1], "output0": `+nothing+`}`, `{"boxes": [], "labels": [], "names": []}`, 0)
	expect("/v2/models/e/infer", `{"inputs": [
		{"name": "image", "datatype": "UINT8", "shape": [1,1,1,1], "data": [7]},
		{"name": "size", "datatype": "INT64", "shape": [1,2], "data": [1,1]},
		{"name": "output0", "datatype": "FP32", "shape": [1,1,6], "data": [`+nothing+`]}]}`,
		`{"model_name": "e", "model_version": "1", "outputs": [
		{"name": "boxes", "datatype": "FP32", "shape": [1,0,4], "data": []},
		{"name": "labels", "datatype": "BYTES", "shape": [1,0], "data": []},
		{"name": "names", "datatype": "BYTES", "shape": [1,0], "data": []}]}`, 0)

	reply := must(s.ModelInfer(t.Context(), message(wire.Request{Model: "e", Inputs: []wire.Tensor{
		input("image", []uint8{7}, 1, 1, 1, 1), input("size", []int64{1, 1}, 1, 2), input("output0", make([]float32, 6), 1, 1, 6),
	}})))
	for i, output := range reply.GetOutputs() {
		if output.GetShape()[1] != 0 || len(reply.GetRawOutputContents()[i]) != 0 {
			t.Errorf("over gRPC: %v", reply)
		}
	}
	if len(reply.GetOutputs()) != 3 || next.calls.Load() != 0 {
		t.Errorf("over gRPC: %v after %d calls", reply, next.calls.Load())
	}
	expect("/predict", `{"image": [[[[7]]],[[[7]]]], "size": [[1,1],[1,1]], "output0": [`+nothing+`,`+something+`]}`,
		`{"boxes": [[], [[0,0,1,1]]], "labels": [[], ["0"]], "names": [[], ["cat"]]}`, 1)
}
