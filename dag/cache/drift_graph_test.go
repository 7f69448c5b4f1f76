package cache_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/postprocess/pieces"
	"github.com/tutti-gateway/tutti/tensor"
)

func (r *remote) kind(name string) dag.Kind {
	return dag.Kind{Name: name, New: func() dag.Config { return &remoteConfig{r} }}
}

// withOther opens some ensembles in which the kind remote is r, and the kind other is a second model.
func (r *remote) withOther(t *testing.T, ensembles string) (*dag.Plan, *remote) {
	t.Helper()
	other := &remote{period: period, weights: times(1)}
	muted := dag.Kind{Name: "muted", New: func() dag.Config { return &mutedConfig{} }}
	return dagtest.Open(t, "{version: 1, default: e, ensembles: {"+ensembles+"}}",
		r.kind("remote"), other.kind("other"), muted, dag.EnsembleKind, pieces.SplitKind, pieces.GatherKind), other
}

// mutedConfig runs the ensemble inner and asks it for no sketches, as a step does that builds its own request.
type mutedConfig struct{}

type muted struct{ *dag.Plan }

func (*mutedConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	plan, err := site.Ensemble(ctx, "inner")
	if err != nil {
		return dag.Signature{}, err
	}
	open := func(context.Context) (dag.Step, error) { return muted{plan}, nil }
	return dag.Signature{Inputs: plan.Inputs(), Outputs: plan.Outputs(), Open: open}, nil
}

func (m muted) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	return m.Plan.Run(ctx, &dag.Request{Rows: req.Rows})
}

func TestAChangeShowsThroughAStepThatDropsSketches(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan, _ := r.withOther(t, `inner: {inputs: {x: fp32}, steps: [{name: m, kind: remote}], outputs: {y: m.score}},
e: {cache: true, inputs: {x: fp32}, outputs: {y: b.y},
  steps: [{name: a, kind: other}, {name: b, kind: muted, inputs: {x: a.score}}]}`)
		r.expect(t, plan, 1, 5, scores(1), 5)
		r.set(times(2), nil)
		time.Sleep(2 * period)
		r.expect(t, plan, 1, 5, scores(2), 5)
	})
}

func TestAChangeShowsInAnyPiece(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan, _ := r.withOther(t, `e: {cache: true, inputs: {list: "fp32[-1]"}, outputs: {y: all.score},
steps: [{name: s, kind: split, inputs: {x: list}}, {name: m, kind: remote}, {name: all, kind: gather, inputs: {score: m.score}}]}`)
		for _, c := range []struct {
			factor        float32
			first, second string
		}{{1, "[0, 1]", "[0, 3]"}, {2, "[0, 2]", "[0, 6]"}} {
			r.set(times(c.factor), nil)
			dagtest.Expect(t, plan, `{"list": [0, 1]}`, `{"y": `+c.first+`}`)
			dagtest.Expect(t, plan, `{"list": [0, 3]}`, `{"y": `+c.second+`}`)
			time.Sleep(2 * period)
		}
	})
}

func TestAModelThatIsAwayExcusesOnlyItsOwnRows(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan, other := r.withOther(t, `e: {cache: true, inputs: {x: fp32}, outputs: {y: [m.score, o.score]},
steps: [{name: m, kind: remote, when: x < 10}, {name: o, kind: other, when: x >= 10}]}`)
		r.expect(t, plan, 1, 5, scores(1), 5)
		other.expect(t, plan, 10, 15, scores(1), 6)
		r.set(times(2), nil)
		other.set(times(1), dag.Errorf(dag.Unavailable, "no server"))
		time.Sleep(2 * period)
		other.expect(t, plan, 10, 15, scores(1), 1)
		r.expect(t, plan, 1, 5, scores(2), 5)
	})
}

const twoCaches = `e: {cache: true, inputs: {x: fp32}, outputs: {y: m.score},
steps: [{name: o, kind: other, cache: true}, {name: m, kind: remote, inputs: {x: o.score}}]}`

func TestAnOuterCacheFillsAgainBesideAnInnerOne(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan, _ := r.withOther(t, twoCaches)
		r.expect(t, plan, 1, 20, scores(1), 20)
		r.set(times(2), nil)
		time.Sleep(2 * period)
		r.expect(t, plan, 1, 20, scores(2), 20)
		for x := 1; x <= 20; x++ { // these entries hold the inner cache's older answers, so some are rechecked
			expectAnswer(t, plan, x, scores(2))
		}
		r.computed()
		r.expect(t, plan, 1, 20, scores(2), 0)
	})
}

func TestSketchesAreNotInspected(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan, _ := r.withOther(t, twoCaches)
		var steps []string
		inspect := func(step string, _ []dag.Port, rows []dag.Row) {
			steps = append(steps, step)
			if rows[0].Notes != nil {
				t.Errorf("step %s shows %q", step, rows[0].Notes)
			}
		}
		row := dag.Row{Values: []tensor.Tensor{tensor.Scalar(float32(1))}}
		rows, err := plan.Run(dag.WithTrace(t.Context(), dag.Trace{StepOutput: inspect}), &dag.Request{Rows: []dag.Row{row}})
		if err != nil || rows[0].Notes != nil || !slices.Equal(steps, []string{"o", "m"}) {
			t.Errorf("the steps %v gave %v: %v", steps, rows, err)
		}
	})
}

func TestManyCallersGetNoAnswerOlderThanTwoPeriods(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		const release = 7 * period // the time between two sets of weights
		start := time.Now()
		factor := func(at time.Time) float32 { return float32(1 + at.Sub(start)/release) }
		r.takes = 100 * time.Millisecond
		r.set(func(x float32) (float32, string) { return factor(time.Now()) * x, "" }, nil)
		plan, _ := r.withOther(t, `inner: {cache: true, inputs: {x: fp32}, outputs: {y: m.score},
  steps: [{name: m, kind: remote, cache: true}]},
e: {cache: true, inputs: {x: fp32}, outputs: {y: b.y},
  steps: [{name: a, kind: other}, {name: b, kind: ensemble, ensemble: inner, inputs: {x: a.score}}]}`)
		var callers sync.WaitGroup
		for caller := range 16 {
			callers.Go(func() {
				for turn := 0; time.Since(start) < 4*release; turn++ {
					x := float32(1 + (caller+1)*turn%40)
					least := factor(time.Now().Add(-2 * period))
					rows, err := plan.Run(t.Context(), &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{tensor.Scalar(x)}}}})
					if err != nil || rows[0].Notes != nil || rows[0].Values[0].Float32s()[0] < least*x {
						t.Errorf("after %s, %v got %v: %v", time.Since(start), x, rows, err)
						return
					}
					time.Sleep(time.Duration(caller+1) * 70 * time.Millisecond)
				}
			})
		}
		callers.Wait()
	})
}
