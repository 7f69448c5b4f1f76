package dag_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/dag/residency"
	"github.com/tutti-gateway/tutti/tensor"
)

// fixedRoom is a budget that leaves so many bytes for models.
type fixedRoom int64

func (r fixedRoom) Limit() int64       { return int64(r) }
func (r fixedRoom) Spare() int64       { return int64(r) }
func (fixedRoom) Resident() int64      { return 0 }
func (fixedRoom) Reserve(int64) func() { return func() {} }

// demandLab compiles configs whose steps of the kind heavy take a byte each, and a second to load.
type demandLab struct {
	manager     *residency.Manager
	loads, open atomic.Int64
}

type heavyConfig struct {
	Add       int64 `key:"add"`
	Broken    bool  `key:"broken"`
	Decoupled bool  `key:"decoupled"`

	lab *demandLab
}

func (c *heavyConfig) Check(context.Context, *dag.Site) (dag.Signature, error) {
	ports := []dag.Port{{Name: "x", Type: tensor.TypeOf(tensor.Int64, tensor.Variable)}}
	open := func(ctx context.Context) (dag.Step, error) {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if c.Broken {
			return nil, errors.New("the weights are damaged")
		}
		c.lab.loads.Add(1)
		c.lab.open.Add(1)
		return heavyStep{c}, nil
	}
	traits := dag.Traits{Streams: c.Decoupled, Decoupled: c.Decoupled}
	return dag.Signature{Inputs: ports, Outputs: ports, Traits: traits, Open: open, Footprint: &dag.Footprint{Bytes: 1}}, nil
}

type heavyStep struct{ *heavyConfig }

func (s heavyStep) Run(_ context.Context, req *dag.Request) ([]dag.Row, error) {
	values := []tensor.Tensor{tensor.Vector([]int64{req.Rows[0].Values[0].Int64s()[0] + s.Add})}
	if s.Decoupled && req.Emit != nil {
		if err := req.Emit(0, values); err != nil {
			return nil, err
		}
	}
	return []dag.Row{{Values: values}}, nil
}

func (s heavyStep) Close() error {
	s.lab.open.Add(-1)
	return nil
}

func inDemandLab(t *testing.T, room fixedRoom, test func(*testing.T, *demandLab)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		lab := &demandLab{manager: residency.New(room)}
		t.Cleanup(func() {
			lab.manager.Close()
			if lab.open.Load() != 0 {
				t.Errorf("%d models are still open", lab.open.Load())
			}
		})
		test(t, lab)
	})
}

// compile opens a set, in which the ensemble e has the given steps, the last of which is z. inner adds 100.
func (lab *demandLab) compile(t *testing.T, previous *dag.Set, steps string) (*dag.Set, *dag.Plan, error) {
	t.Helper()
	heavy := dag.Kind{Name: "heavy", New: func() dag.Config { return &heavyConfig{lab: lab} }}
	text := fmt.Sprintf(`{version: 1, ensembles: {e: {inputs: {x: "int64[-1]"}, steps: [%s], outputs: {x: z.x}},
		inner: {inputs: {x: "int64[-1]"}, steps: [{name: m, kind: heavy, add: 100}], outputs: {x: m.x}}}}`, steps)
	file, faults := tuttifile.Parse("test.yaml", []byte(text), []dag.Kind{heavy, dag.EnsembleKind})
	for i := range file.Graphs[0].Nodes {
		file.Graphs[0].Nodes[i].EachChunk = true // as in a Triton ensemble
	}
	set, faults := file.Compile(t.Context(), dag.Options{Models: lab.manager, Previous: previous}, faults)
	if set == nil {
		t.Fatal(faults)
	}
	t.Cleanup(func() { _ = set.Close() })
	return set, set.Plans()[0], set.Open(t.Context(), set.Plans()...)
}

func (lab *demandLab) expectLoads(t *testing.T, loads int64) {
	t.Helper()
	if lab.loads.Load() != loads {
		t.Errorf("%d loads, and expected %d", lab.loads.Load(), loads)
	}
}

func TestAnEnsembleLargerThanTheRoomRunsAModelAtATime(t *testing.T) {
	inDemandLab(t, 1, func(t *testing.T, lab *demandLab) {
		_, plan, _ := lab.compile(t, nil, `{name: a, kind: ensemble, ensemble: inner}, {name: b, kind: ensemble, ensemble: inner},
			{name: skipped, kind: heavy, when: "false"}, {name: z, kind: heavy, add: 1, inputs: {x: [skipped.x, b.x]}}`)
		lab.expectLoads(t, 0)
		dagtest.Expect(t, plan, `{"x": [0]}`, `{"x": [201]}`)
		lab.expectLoads(t, 2)
	})
}

func TestAReloadKeepsWarmWhatWasWarm(t *testing.T) {
	inDemandLab(t, 3, func(t *testing.T, lab *demandLab) {
		first, plan, _ := lab.compile(t, nil, `{name: a, kind: heavy, add: 1}, {name: z, kind: heavy, add: 10}`)
		dagtest.Expect(t, plan, `{"x": [0]}`, `{"x": [11]}`)

		refused, _, err := lab.compile(t, first, `{name: a, kind: heavy, add: 1}, {name: z, kind: heavy, broken: true}`)
		dagtest.ExpectError(t, err, `step "z"`, "the weights are damaged")
		_ = refused.Close()

		_, plan, _ = lab.compile(t, first, `{name: a, kind: heavy, add: 1}, {name: z, kind: heavy, add: 20}`)
		_ = first.Close()
		lab.expectLoads(t, 3)
		dagtest.Expect(t, plan, `{"x": [0]}`, `{"x": [21]}`)
		lab.expectLoads(t, 3)
		if counted := plan.Models()[1].Loads; counted != 2 || lab.open.Load() != 2 {
			t.Errorf("z counts %d loads, and %d models are open", counted, lab.open.Load())
		}
	})
}

func TestALoadThatTheOldConfigBeganServesTheNew(t *testing.T) {
	inDemandLab(t, 1, func(t *testing.T, lab *demandLab) {
		const steps = `{name: z, kind: heavy, add: 1}`
		first, plan, _ := lab.compile(t, nil, steps)
		hasty, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if err := plan.Load(hasty); dag.CodeOf(err) != dag.Timeout {
			t.Errorf("got %v", err)
		}
		_, plan, _ = lab.compile(t, first, steps)
		var closer sync.WaitGroup
		defer closer.Wait()
		closer.Go(func() {
			time.Sleep(time.Millisecond)
			_ = first.Close()
		})
		dagtest.Expect(t, plan, `{"x": [0]}`, `{"x": [1]}`)
	})
}

func TestAStepOnEachResponseDoesNotWaitForTheRoomOfItsSource(t *testing.T) {
	const steps = `{name: a, kind: heavy, decoupled: true}, {name: z, kind: ensemble, ensemble: inner}`
	inDemandLab(t, 2, func(t *testing.T, lab *demandLab) {
		_, plan, _ := lab.compile(t, nil, steps)
		dagtest.Expect(t, plan, `{"x": [0]}`, `{"x": [100]}`)
	})
	inDemandLab(t, 1, func(t *testing.T, lab *demandLab) {
		_, plan, _ := lab.compile(t, nil, steps)
		_, err := dagtest.Ask(t, plan, `{"x": [0]}`)
		dagtest.ExpectError(t, err, "the model and those that call it need", "--max-memory")
	})
}
