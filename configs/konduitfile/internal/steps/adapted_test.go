package steps

import (
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestAWantedOutputThatNoRowHasFailsTheRecord(t *testing.T) {
	step := adapted{
		adapter:       adapter{byRows: true, collect: collectByName},
		outputPorts:   []dag.Port{{Name: "y", Type: tensor.TypeOf(tensor.FP32)}},
		outputIndexes: []int{0},
	}
	dagtest.ExpectError(t, step.recordOf(dag.NewRows(2, 1)).Err, `key "y"`, "no value")
	if err := step.recordOf(nil).Err; err != nil {
		t.Errorf("a record of no rows: %v", err)
	}
}
