package steps

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

// pauseAfterFailure keeps a pipeline that fails at once from taking a core.
const pauseAfterFailure = time.Second

// Triggers returns the types of @AsyncTrigger. Each is a step that runs an ensemble, of one record in and one out,
// in the background for as long as it is open, and answers every record with the latest result.
func Triggers(ensemble string) []Step {
	return []Step{{
		Type: "SIMPLE_LOOP_TRIGGER",
		Kind: kind("simple_loop_trigger", "Runs the pipeline again and again.", func() dag.Config {
			return &simpleLoop{trigger: trigger{ensemble: ensemble}}
		}),
	}, {
		Type: "TIME_LOOP_TRIGGER",
		Kind: kind("time_loop_trigger", "Runs the pipeline at fixed times of the clock.", func() dag.Config {
			return &timeLoop{trigger: trigger{ensemble: ensemble}}
		}),
	}}
}

// simpleLoop is SIMPLE_LOOP_TRIGGER.
type simpleLoop struct {
	Period int64 `key:"frequencyMs" min:"0" max:"31622400000" doc:"The least time from the start of one run to that of the next."`
	trigger
}

func (c *simpleLoop) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	return c.check(ctx, site, func(last time.Time) time.Time { return last.Add(time.Duration(c.Period) * time.Millisecond) })
}

// timeLoop is TIME_LOOP_TRIGGER.
type timeLoop struct {
	Period int64 `key:"frequencyMs,required" min:"1" max:"31622400000" doc:"A run starts at each multiple of this since 1970, in UTC."`
	Offset int64 `key:"offset" doc:"Milliseconds that are added to those times."`
	trigger
}

func (c *timeLoop) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	return c.check(ctx, site, func(last time.Time) time.Time {
		now := max(time.Now().UnixMilli(), last.UnixMilli())
		return time.UnixMilli(now + c.Period - (now-c.Offset%c.Period)%c.Period)
	})
}

// schedule returns when the next run is due, given when the last one was. Before the first run, last is the zero Time.
type schedule func(last time.Time) time.Time

// trigger has the keys of both triggers.
type trigger struct {
	Data json.RawMessage `key:"data" doc:"The record that each run is given, in Data JSON. Left out, an empty one."`

	ensemble string
}

func (c *trigger) check(ctx context.Context, site *dag.Site, due schedule) (_ dag.Signature, err error) {
	var data record.Record
	if c.Data != nil {
		data, err = record.FromJSON(c.Data)
		if err != nil {
			return dag.Signature{}, dag.KeyErrorf("data", "%w", err)
		}
	}
	plan, err := site.Ensemble(ctx, c.ensemble)
	return statefulSignature(func(context.Context) (dag.Step, error) {
		lifetime, stop := context.WithCancel(context.Background())
		l := &loop{
			plan:  plan,
			input: data.Tensor(),
			stop:  stop,
			first: make(chan struct{}),
			ended: make(chan struct{}),
		}
		go l.repeat(lifetime, due)
		return l, nil
	}), err
}

// loop is an open trigger.
type loop struct {
	plan   *dag.Plan
	input  tensor.Tensor
	stop   context.CancelFunc
	latest atomic.Pointer[dag.Row]
	first  chan struct{} // closed once latest is set
	ended  chan struct{} // closed when repeat has returned
}

// repeat runs the plan on schedule until ctx ends. Of a series of failures it logs only the first.
func (l *loop) repeat(ctx context.Context, due schedule) {
	defer close(l.ended)
	for start := due(time.Time{}); sleep(ctx, time.Until(start)); {
		start = later(start, time.Now())
		row := l.runOnce(ctx)
		if ctx.Err() != nil {
			return
		}

		previous := l.latest.Swap(&row)
		if previous == nil {
			close(l.first)
		}
		if row.Err != nil {
			if previous == nil || previous.Err == nil {
				slog.Warn("the pipeline's loop failed, and keeps trying", "cause", row.Err)
			}
			sleep(ctx, pauseAfterFailure)
		}
		start = due(start)
	}
}

func (l *loop) runOnce(ctx context.Context) dag.Row {
	rows, err := l.plan.Run(ctx, &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{l.input}}}, Partial: true})
	if err != nil {
		rows = []dag.Row{{}}
	}
	err = cmp.Or(err, rows[0].Err)
	if code := dag.CodeOf(err); code == dag.Invalid || code == dag.TooLarge { // no caller has sent that input
		err = dag.Errorf(dag.Internal, "%w", err)
	}
	return dag.Row{Values: rows[0].Values, Err: err}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// sleep waits for d or for the end of ctx, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Run answers every row with the latest result. If there is none yet, Run waits for the first.
func (l *loop) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	select {
	case <-l.first:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	latest := l.latest.Load()
	rows := dag.NewRows(len(req.Rows), 1)
	for i := range rows {
		rows[i].Err = latest.Err
		copy(rows[i].Values, latest.Values)
	}
	return rows, nil
}

func (l *loop) Close() error {
	l.stop()
	<-l.ended
	return nil
}
