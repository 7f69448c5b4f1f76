package nearest_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/postprocess/nearest"
	"github.com/tutti-gateway/tutti/tensor"
)

const period = 5 * time.Second

// encoder is a kind that drifts. It gives [1, 0] for the text "a" and [0, 1] for any other, until they are swapped.
type encoder struct {
	swapped, rounds, hangs atomic.Bool
	rows                   atomic.Int64
}

type encoderConfig struct{ e *encoder }

func (c *encoderConfig) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "text", Type: tensor.TypeOf(tensor.String)}},
		Outputs: []dag.Port{{Name: "v", Type: tensor.TypeOf(tensor.FP32, 2)}},
		Caching: dag.Caching{Recheck: period},
		Open:    func(context.Context) (dag.Step, error) { return c.e, nil },
	}, nil
}

func (e *encoder) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if e.hangs.Load() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	rows := dag.NewRows(len(req.Rows), 1)
	for i, row := range req.Rows {
		vector := []float32{1, 0}
		if (tensor.Values[string](row.Values[0])[0] == "a") == e.swapped.Load() {
			vector = []float32{0, 1}
		}
		if count := e.rows.Add(1); e.rounds.Load() {
			vector[0] += float32(count%7+1) / 1000
		}
		rows[i].Values[0] = tensor.New(vector, 2)
	}
	return rows, nil
}

func (e *encoder) open(t *testing.T) *dag.Plan {
	t.Helper()
	return dagtest.Open(t, `{version: 1, default: e, ensembles: {
embed: {inputs: {text: string}, steps: [{name: m, kind: encoder}], outputs: {v: m.v}},
e: {inputs: {embedding: "fp32[2]"}, outputs: {label: n.label},
  steps: [{name: n, kind: nearest, embedder: embed, labels: {a: a, b: [b, c, d, e]}}]}}}`,
		nearest.Kind, dag.Kind{Name: "encoder", New: func() dag.Config { return &encoderConfig{e} }})
}

const query = `{"embedding": [1, 0]}`

func TestExamplesFollowWithinOnePeriod(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &encoder{}
		plan := e.open(t)
		dagtest.Expect(t, plan, query, `{"label": "a"}`)
		e.swapped.Store(true)
		time.Sleep(period)
		before := e.rows.Load()
		var callers sync.WaitGroup
		for range 32 {
			callers.Go(func() { dagtest.Expect(t, plan, query, `{"label": "b"}`) })
		}
		callers.Wait()
		if rows := e.rows.Load() - before; rows != 7 {
			t.Errorf("%d rows were embedded, want two probes and five examples", rows)
		}
	})
}

func TestRoundingDoesNotKeepTheExamplesBeingEmbedded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := &encoder{}
		e.rounds.Store(true)
		plan := e.open(t)
		before := e.rows.Load()
		for range 10 {
			time.Sleep(period)
			dagtest.Expect(t, plan, query, `{"label": "a"}`)
		}
		if rows := e.rows.Load() - before; rows != 16 {
			t.Errorf("%d rows were embedded, want ten probes and one update of six", rows)
		}
	})
}

func TestCloseEndsAnUpdateThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		t.Cleanup(func() { // which runs after the plan's
			if took := time.Since(start); took != period/2 {
				t.Errorf("the plan closed after %s", took)
			}
		})
		e := &encoder{}
		plan := e.open(t)
		e.hangs.Store(true)
		time.Sleep(period / 2)
		dagtest.Expect(t, plan, query, `{"label": "a"}`)
		synctest.Wait()
	})
}
