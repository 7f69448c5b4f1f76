package batch_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/batch"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestResizeStartsWaitingRowsUnderTheirLatestDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		column := []batch.Tensor{{Name: "x", DType: tensor.Int64, Axes: []batch.Axis{{Size: tensor.Variable}}}}
		layout, _, err := batch.Model{Inputs: column, Outputs: column,
			RowsFirst: true}.Bind([]dag.Port{{Type: tensor.TypeOf(tensor.Int64)}}, true)
		if err != nil {
			t.Fatal(err)
		}
		pool := batch.NewPool(1)
		calls := make(chan batch.Batch, 3)
		start := time.Now()
		runner := func(_ context.Context, b batch.Batch) ([]tensor.Tensor, error) {
			calls <- b
			time.Sleep(time.Second)
			return b.Inputs, nil
		}
		step := batch.New(pool, layout, batch.Options{Direct: true}, runner)
		values := []tensor.Tensor{tensor.Scalar[int64](7)}
		var callers sync.WaitGroup
		for _, timeout := range []time.Duration{time.Minute, time.Hour, 2 * time.Minute} {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), timeout)
				defer cancel()
				if _, err := step.Run(ctx, &dag.Request{Rows: []dag.Row{{Values: values}}, Outputs: []bool{true}}); err != nil {
					t.Error(err)
				}
			})
			synctest.Wait()
		}
		pool.Resize(2)
		<-calls
		if b := <-calls; b.Inputs[0].Len() != 2 || b.Deadline.Sub(start) != time.Hour || time.Since(start) != 0 {
			t.Errorf("after %v, a batch of %d with %v to go", time.Since(start), b.Inputs[0].Len(), b.Deadline.Sub(start))
		}
		if row := layout.Alone(t.Context(), values, []bool{true}, runner); row.Err != nil || !row.Values[0].Equal(values[0]) {
			t.Errorf("alone: %v", row)
		}
		callers.Wait()
	})
}
