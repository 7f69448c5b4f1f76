package console

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// tracer records what the steps of one request do. It only keeps the tensors, and leaves formatting them until the
// clock has stopped.
type tracer struct {
	began time.Time

	mu     sync.Mutex
	steps  []*stepTrace // in the order in which they first reported
	byName map[string]*stepTrace
}

// stepTrace sums up all the calls of one step.
type stepTrace struct {
	name       string
	start, end time.Duration // since the request began
	calls      int
	outputs    sample
}

func newTracer() *tracer { return &tracer{began: time.Now(), byName: map[string]*stepTrace{}} }

// update calls change on the trace of a step, under the lock. Steps past maxSteps are not traced.
func (t *tracer) update(name string, change func(*stepTrace)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	step := t.byName[name]
	if step == nil {
		if len(t.steps) >= maxSteps {
			return
		}
		step = &stepTrace{name: name, start: math.MaxInt64}
		t.byName[name] = step
		t.steps = append(t.steps, step)
	}
	change(step)
}

// stepDone is a dag.Trace.StepDone.
func (t *tracer) stepDone(name string, took time.Duration) {
	now := time.Since(t.began)
	t.update(name, func(step *stepTrace) {
		step.start = min(step.start, now-took)
		step.end = max(step.end, now)
		step.calls++
	})
}

// stepOutput is a dag.Trace.StepOutput.
func (t *tracer) stepOutput(name string, ports []dag.Port, rows []dag.Row) {
	t.update(name, func(step *stepTrace) { step.outputs.add(ports, rows) })
}

// show returns the steps under the names that they have in the drawing. The drawing leaves out the one step of an
// endpoint that wraps another: wrapper is the name of that step, or empty.
func (t *tracer) show(ctx context.Context, v viewer, wrapper string) (shown []gin.H) {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A model does not report the times of its inner steps.
	timed := slices.DeleteFunc(slices.Clone(t.steps), func(step *stepTrace) bool { return step.calls == 0 })
	for _, step := range timed {
		name := step.name
		if name == wrapper {
			if len(timed) > 1 {
				continue
			}
			name = t.steps[0].name // the wrapper's time stands for the model proper, which reported first
		}
		shown = append(shown, gin.H{
			"name":    strings.TrimPrefix(name, wrapper+"."),
			"start":   millis(step.start),
			"end":     millis(step.end),
			"calls":   step.calls,
			"notes":   step.outputs.notes,
			"tensors": step.outputs.show(ctx, v),
		})
	}
	return shown
}

// sample keeps the first maxValues values of each output, and as many notes.
type sample struct {
	ports  []dag.Port
	values [][]tensor.Tensor // by port
	counts []int             // by port, with the values that were not kept
	notes  []string
}

func (s *sample) add(ports []dag.Port, rows []dag.Row) {
	if s.ports == nil {
		s.ports = ports
		s.values = make([][]tensor.Tensor, len(ports))
		s.counts = make([]int, len(ports))
	}
	for _, row := range rows {
		if row.Err != nil {
			s.addNote(errorText(row.Err))
		}
		for _, note := range row.Notes {
			s.addNote(strings.TrimPrefix(note.Step+": "+note.Message, ": "))
		}
		s.addValues(row.Values)
		for _, piece := range row.Pieces {
			s.addValues(piece)
		}
	}
}

func (s *sample) addNote(text string) {
	if len(s.notes) < maxValues && !slices.Contains(s.notes, text) {
		s.notes = append(s.notes, text)
	}
}

func (s *sample) addValues(values []tensor.Tensor) {
	for port, value := range values[:min(len(values), len(s.ports))] {
		if value.Absent() {
			continue
		}
		s.counts[port]++
		if s.counts[port] <= maxValues {
			s.values[port] = append(s.values[port], value)
		}
	}
}

// show returns what the page shows of each output that has values.
func (s *sample) show(ctx context.Context, v viewer) (outputs []gin.H) {
	for port, values := range s.values {
		var shown []gin.H
		for _, value := range values {
			shown = append(shown, v.show(ctx, value)...)
		}
		if shown == nil {
			continue
		}
		name := s.ports[port].Name
		if mode := s.ports[port].Summary; mode != "" {
			name += " (pooled in the model: " + mode + ")"
		}
		outputs = append(outputs, gin.H{"name": name, "count": s.counts[port], "values": shown})
	}
	return outputs
}
