package dag_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/postprocess/pieces"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// lab has a kind, add, that adds a number to x and can be told to misbehave. It records what each step saw.
type lab struct {
	// hooks run before the step of their name.
	hooks map[string]func(context.Context, *dag.Request) error

	mu     sync.Mutex
	seen   map[string][]int64
	opened []string
	closed []string
}

type addConfig struct {
	N       int64 `key:"n" doc:"What is added."`
	FailOn  int64 `key:"fail_on" doc:"A value that fails its row."`
	Drop    bool  `key:"drop" doc:"Loses a row."`
	Across  bool  `key:"across" doc:"Needs all rows."`
	Streams bool  `key:"streams" doc:"Emits its input first."`
	Later   bool  `key:"later" doc:"Has no signature yet."`
	lab     *lab
	name    string
}

func (l *lab) kinds() []dag.Kind {
	l.seen = map[string][]int64{}
	add := dag.Kind{Name: "add", Doc: "Adds.", New: func() dag.Config { return &addConfig{lab: l, FailOn: -1} }}
	return []dag.Kind{add, dag.EnsembleKind, pieces.SplitKind, pieces.GatherKind}
}

func (c *addConfig) Check(_ context.Context, site *dag.Site) (dag.Signature, error) {
	if c.Later {
		return dag.Signature{}, dag.Deferred(errors.New("no server has it"), make(chan struct{}))
	}
	c.name = site.Name
	number := tensor.TypeOf(tensor.Int64)
	signature := dag.Signature{
		Inputs:  []dag.Port{{Name: "x", Type: number}, {Name: "y", Type: number, Optional: true}},
		Outputs: []dag.Port{{Name: "x", Type: number}, {Name: "text", Type: tensor.TypeOf(tensor.String)}},
		Traits:  dag.Traits{Streams: c.Streams},
		Open: func(context.Context) (dag.Step, error) {
			c.lab.opened = append(c.lab.opened, c.name)
			return c, nil
		},
	}
	if c.Across {
		signature.Flow = dag.AcrossRows
	}
	return signature, nil
}

func (c *addConfig) Close() error {
	c.lab.closed = append(c.lab.closed, c.name)
	return nil
}

func (c *addConfig) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	if hook := c.lab.hooks[c.name]; hook != nil {
		if err := hook(ctx, req); err != nil {
			return nil, err
		}
	}
	row := 0
	rows, err := dag.PerRow(func(req *dag.Request, in dag.Row, out *dag.Row) error {
		x := in.Values[0].Int64s()[0]
		c.lab.mu.Lock()
		c.lab.seen[c.name] = append(c.lab.seen[c.name], x)
		c.lab.mu.Unlock()
		row++
		if req.Emit != nil {
			if err := req.Emit(row-1, []tensor.Tensor{in.Values[0], {}}); err != nil {
				return err
			}
		}
		if x == c.FailOn {
			return dag.Errorf(dag.Invalid, "unlucky")
		}
		x += c.N
		if !in.Values[1].Absent() {
			x += in.Values[1].Int64s()[0]
		}
		out.Values[0] = tensor.Scalar(x)
		out.Values[1] = tensor.Scalar(fmt.Sprint(x))
		return nil
	}).Run(ctx, req)
	if c.Drop && err == nil {
		rows = rows[1:]
	}
	return rows, err
}

// config returns a file with one ensemble, whose first step is on line 6.
func config(inputs, outputs string, steps ...string) string {
	return fmt.Sprintf("version: 1\nensembles:\n  e:\n    inputs: {%s}\n    steps:\n      - {%s}\n    outputs: {%s}\n",
		inputs, strings.Join(steps, "}\n      - {"), outputs)
}

func (l *lab) open(t testing.TB, config string) *dag.Plan {
	t.Helper()
	return dagtest.Open(t, config, l.kinds()...)
}

func (l *lab) expectSeen(t *testing.T, step, want string) {
	t.Helper()
	if got := fmt.Sprint(l.seen[step]); got != want {
		t.Errorf("step %s saw %s, want %s", step, got, want)
	}
}

func numbers(values ...int64) []dag.Row {
	rows := dag.NewRows(len(values), 1)
	for i, x := range values {
		rows[i].Values[0] = tensor.Scalar(x)
	}
	return rows
}
