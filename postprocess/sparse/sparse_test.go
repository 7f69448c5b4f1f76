package sparse_test

import (
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/postprocess/sparse"
)

func config(keys string) string {
	return `
version: 1
ensembles:
  e:
    inputs: {weights: "fp32[-1]"}
    steps: [{name: s, kind: sparsify, ` + keys + `}]
    outputs: {indices: s.indices, values: s.values}`
}

func TestSparsify(t *testing.T) {
	dagtest.Run(t, dagtest.Case{Config: config(""), Rows: []dagtest.Example{
		{In: `{"weights": [0, 1.5, 0, -2]}`, Out: `{"indices": [1, 3], "values": [1.5, -2]}`},
		{In: `{"weights": [0, 0]}`, Out: `{"indices": [], "values": []}`},
	}}, sparse.Kind)
}

func TestOnlyTheLargestStay(t *testing.T) {
	dagtest.Run(t, dagtest.Case{Config: config("max_active_dims: 2"), Rows: []dagtest.Example{
		{In: `{"weights": [1, 0.5, 1, -3, 1]}`, Out: `{"indices": [0, 3], "values": [1, -3]}`},
		{In: `{"weights": [0, 4]}`, Out: `{"indices": [1], "values": [4]}`},
		{In: `{"weights": [5, 4, "NaN"]}`, Out: `{"indices": [0, 2], "values": [5, "NaN"]}`},
	}}, sparse.Kind)
}
