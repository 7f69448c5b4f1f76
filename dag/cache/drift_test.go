package cache_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/cache/rediscache"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/postprocess/arrays"
	"github.com/tutti-gateway/tutti/tensor"
)

// remote is a kind that drifts. It gives a score and a name for each number, by weights that a test replaces.
type remote struct {
	period time.Duration

	mu      sync.Mutex
	weights func(x float32) (score float32, name string)
	refuses float32 // a number whose rows alone get err, if not 0
	err     error
	rows    int
	takes   time.Duration
}

func (r *remote) set(weights func(float32) (float32, string), err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.weights = weights
	r.err = err
}

func times(factor float32) func(float32) (float32, string) {
	return func(x float32) (float32, string) { return factor * x, "old" }
}

// computed returns the rows since it was last called.
func (r *remote) computed() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	rows := r.rows
	r.rows = 0
	return rows
}

type remoteConfig struct{ r *remote }

func (c *remoteConfig) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "x", Type: tensor.TypeOf(tensor.FP32)}},
		Outputs: []dag.Port{{Name: "score", Type: tensor.TypeOf(tensor.FP32)}, {Name: "name", Type: tensor.TypeOf(tensor.String)}},
		Caching: dag.Caching{Recheck: c.r.period},
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
			time.Sleep(c.r.takes)
			c.r.mu.Lock()
			defer c.r.mu.Unlock()
			c.r.rows++
			x := in.Values[0].Float32s()[0]
			score, name := c.r.weights(x)
			out.Values[0] = tensor.Scalar(score)
			out.Values[1] = tensor.Scalar(name)
			if c.r.refuses != 0 && x != c.r.refuses {
				return nil
			}
			return c.r.err
		}).Open,
	}, nil
}

// open returns a cached ensemble with the remote step m, and the step big, which says whether m's score is above 10.
func (r *remote) open(t *testing.T, section, keys, outputs string) *dag.Plan {
	t.Helper()
	return dagtest.Open(t, fmt.Sprintf(`{version: 1, cache: {%s}, ensembles: {e: {cache: true, inputs: {x: fp32}, outputs: {%s},
steps: [{name: m, kind: remote, %s}, {name: big, kind: expr, expr: m.score > 10}]}}}`, section, outputs, keys),
		r.kind("remote"), arrays.ExprKind)
}

// expect asks for each number from one to another, and checks the answers and how many rows were computed.
func (r *remote) expect(t *testing.T, plan *dag.Plan, from, to int, answer func(x int) string, computed int) {
	t.Helper()
	for x := from; x <= to; x++ {
		expectAnswer(t, plan, x, answer)
	}
	if got := r.computed(); got != computed {
		t.Errorf("for %d to %d, %d rows were computed, want %d", from, to, got, computed)
	}
}

func expectAnswer(t *testing.T, plan *dag.Plan, x int, answer func(x int) string) {
	t.Helper()
	dagtest.Expect(t, plan, fmt.Sprintf(`{"x": %d}`, x), `{"y": `+answer(x)+`}`)
	time.Sleep(time.Millisecond)
}

func scores(factor float64) func(int) string {
	return func(x int) string { return fmt.Sprint(float32(factor) * float32(x)) }
}

func always(answer string) func(int) string { return func(int) string { return answer } }

const period = 5 * time.Second

func drifting(t *testing.T, test func(t *testing.T, r *remote)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, &remote{period: period, weights: times(1)}) })
}

func TestOneRowConfirmsTheLaterEntries(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan := r.open(t, "", "", "y: m.score")
		r.expect(t, plan, 1, 100, scores(1), 100)
		r.expect(t, plan, 1, 100, scores(1), 0)
		time.Sleep(3 * period)
		r.expect(t, plan, 51, 100, scores(1), 1)
		r.expect(t, plan, 1, 100, scores(1), 1)
	})
}

func TestNewWeightsAnswerWithinTwoPeriods(t *testing.T) {
	for _, keys := range []string{"", "cache: true"} {
		drifting(t, func(t *testing.T, r *remote) {
			plan := r.open(t, "", keys, "y: m.score")
			r.expect(t, plan, 1, 20, scores(1), 20)
			r.set(times(2), nil)
			r.expect(t, plan, 21, 21, scores(2), 1)
			time.Sleep(2 * period)
			r.expect(t, plan, 21, 21, scores(2), 1) // which is the same, and says nothing of the earlier ones
			r.expect(t, plan, 1, 20, scores(2), 20)
			r.expect(t, plan, 1, 20, scores(2), 0)
		})
	}
}

func TestNewWeightsShowBehindALabel(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan := r.open(t, "", "", "y: big.output")
		r.expect(t, plan, 1, 10, always("false"), 10)
		r.set(times(1.1), nil)
		time.Sleep(2 * period)
		r.expect(t, plan, 1, 1, always("false"), 1)
		r.expect(t, plan, 10, 10, always("true"), 1)
	})
}

func TestTextsTakeSeveralRowsToConfirm(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan := r.open(t, "", "", "y: m.name")
		r.expect(t, plan, 1, 100, always(`"old"`), 100)
		time.Sleep(2 * period)
		r.expect(t, plan, 1, 100, always(`"old"`), 16)
		r.set(func(x float32) (float32, string) { return x, map[bool]string{true: "new", false: "old"}[x > 30] }, nil)
		time.Sleep(2 * period)
		r.expect(t, plan, 21, 30, always(`"old"`), 10)
		r.expect(t, plan, 31, 100, always(`"new"`), 70)
	})
}

func TestASlightChangeIsNoRounding(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan := r.open(t, "", "", "y: m.score")
		r.expect(t, plan, 1, 20, scores(1), 20)
		r.set(times(1.002), nil)
		time.Sleep(2 * period)
		r.expect(t, plan, 1, 20, scores(1.002), 20)
		time.Sleep(2 * period)
		r.expect(t, plan, 1, 20, scores(1.002), 1)
	})
}

func TestRoundingDropsNothing(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan := r.open(t, "", "", "y: big.output")
		for round, computed := range []int{9, 9, 1, 2} {
			r.set(times(1+0.001*float32(round%2)), nil)
			r.expect(t, plan, 1, 9, always("false"), computed)
			time.Sleep(2 * period)
		}
	})
}

func TestEntriesAnswerOnlyWhileNoServerCan(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan := r.open(t, "", "", "y: m.score")
		r.expect(t, plan, 1, 5, scores(1), 5)
		r.set(times(2), dag.Errorf(dag.Unavailable, "no server"))
		time.Sleep(2 * period)
		r.expect(t, plan, 1, 5, scores(1), 1)
		r.set(times(2), dag.Errorf(dag.Invalid, "the new model takes no such row"))
		time.Sleep(period)
		_, err := dagtest.Ask(t, plan, `{"x": 1}`)
		dagtest.ExpectError(t, err, "no such row")
	})
}

func TestASlowModelIsCached(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		r.takes = 3 * period
		plan := r.open(t, "", "", "y: m.score")
		for range 2 {
			r.expect(t, plan, 1, 1, scores(1), 1)
			r.expect(t, plan, 1, 1, scores(1), 0)
			time.Sleep(2 * period)
		}
	})
}

func TestOnErrorKeepsEntriesOnlyWhileNoServerCan(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan := r.open(t, "", "on_error: {fallback: {score: 0, name: none}}", "y: m.score")
		r.expect(t, plan, 1, 5, scores(1), 5)
		r.set(times(2), dag.Errorf(dag.Unavailable, "no server"))
		time.Sleep(2 * period)
		r.expect(t, plan, 1, 5, scores(1), 1)
		r.refuses = 1
		r.set(times(2), dag.Errorf(dag.Invalid, "the new model takes no such row"))
		time.Sleep(period)
		if reply, _ := dagtest.Ask(t, plan, `{"x": 1}`); !strings.Contains(reply, "no such row") {
			t.Errorf("the refused row got %s", reply)
		}
		r.computed()
		r.expect(t, plan, 2, 5, scores(2), 4)
	})
}

func TestALargeRequestRechecksFewRows(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan := r.open(t, "", "", "y: m.score")
		list := func(factor int) string {
			var items []string
			for x := range 1000 {
				items = append(items, fmt.Sprint(factor*(x+1)))
			}
			return "[" + strings.Join(items, ",") + "]"
		}
		for _, c := range []struct{ factor, computed int }{{1, 1000}, {1, 16}, {2, 1000}} {
			r.set(times(float32(c.factor)), nil)
			dagtest.Expect(t, plan, `{"x": `+list(1)+`}`, `{"y": `+list(c.factor)+`}`)
			if got := r.computed(); got != c.computed {
				t.Errorf("%d rows were computed, want %d", got, c.computed)
			}
			time.Sleep(2 * period)
		}
	})
}

func TestRecheckSetsThePeriod(t *testing.T) {
	drifting(t, func(t *testing.T, r *remote) {
		plan := r.open(t, "recheck: 10m", "", "y: m.score")
		r.expect(t, plan, 1, 1, scores(1), 1)
		time.Sleep(9 * time.Minute)
		r.expect(t, plan, 1, 1, scores(1), 0)
		time.Sleep(2 * time.Minute)
		r.expect(t, plan, 1, 1, scores(1), 1)
	})
}

func TestAChangeOutlivesItsGateway(t *testing.T) {
	url := testenv.Redis(t).URL
	client := connect(t, url)
	r := &remote{period: 20 * time.Millisecond, weights: times(1)}
	section := fmt.Sprintf("redis: %q, %s", url, patient)
	r.expect(t, r.open(t, section, "", "y: m.name"), 1, 40, always(`"old"`), 40)
	awaitEntries(t, client, 40)
	r.set(func(x float32) (float32, string) { return x, map[bool]string{true: "new", false: "old"}[x >= 39] }, nil)
	time.Sleep(2 * r.period)
	r.expect(t, r.open(t, section, "", "y: m.name"), 39, 39, always(`"new"`), 1)
	await(t, "Redis knows of the change", func() bool { return len(client.Keys(t.Context(), "tutti:cache-changed:*").Val()) == 1 })
	// The rows that have stayed the same would otherwise speak for the last one.
	later := r.open(t, section, "", "y: m.name")
	r.expect(t, later, 1, 38, always(`"old"`), 38)
	r.expect(t, later, 40, 40, always(`"new"`), 1)
	if all, err := rediscache.Survey(t.Context(), client, ""); err != nil || len(all) != 1 {
		t.Errorf("the mark of the change counts as an entry: %v, %v", all, err)
	}
}

func TestEntriesBelongToTheirOwner(t *testing.T) {
	g := open(t, &model{}, config("", "cache: true", ""))
	for _, c := range []struct{ owner, computed string }{{"", "a"}, {"clinic", "a"}, {"insurer", "a"}, {"clinic", ""}, {"", ""}} {
		request, reply := exchange("a")
		if got := g.ask(dag.WithOwner(t.Context(), c.owner), request); got != reply || g.computed() != c.computed {
			t.Errorf("%q got %s, and should have computed %q", c.owner, got, c.computed)
		}
	}
}
