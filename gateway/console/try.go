package console

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// How much is shown of each tensor.
const (
	maxValues   = 8 // rows or pieces
	maxElements = 256
)

// detail bounds the bytes of a tensor's text, and the sides of its picture.
type detail struct{ bytes, side int }

var stepDetail, answerDetail = detail{2 << 10, 256}, detail{64 << 10, 1280}

// try runs a request of /predict. It answers with an event for each piece, and then with one named done, which has
// the answer or the error, and what each step did.
func (d door) try(c *gin.Context) error {
	if _, _, err := d.visit(c); err != nil {
		return err
	}
	lease, err := d.service.Admit(web.Caller("console", c), c.Query("name"))
	if err != nil {
		return err
	}
	defer lease.Release()
	body, err := web.ReadBody(nil, c.Request, lease)
	if err != nil {
		return err
	}
	query, err := lease.Endpoint().Codec.DecodeJSON(body, lease.Limits().Rows)
	if err != nil {
		return err
	}
	if lease.Plan.Streams() {
		query.Emit = func(row int, values []tensor.Tensor) error {
			return web.Event(c, "", query.AppendChunk(nil, row, values))
		}
	}
	_ = web.Event(c, "done", encode(run(c, lease, query))) // it fails only for a caller who has left
	return nil
}

func run(c *gin.Context, lease gateway.Lease, query *rowjson.Query) gin.H {
	e := lease.Endpoint()
	t := trace{began: time.Now(), inspector: e.Inspector, byName: map[string]*span{}}
	ctx := c.Request.Context()
	rows, err := lease.Run(dag.WithTrace(ctx, dag.Trace{StepDone: t.observe, StepOutput: t.inspect}), &query.Request)
	took := time.Since(t.began)
	wrapper := ""
	if e.Wrapped != nil {
		steps, _ := lease.Plan.Describe()
		wrapper = steps[0].Name
	}
	result := gin.H{"took": millis(took), "steps": t.steps(ctx, wrapper), "error": message(err), "failed": strings.TrimPrefix(dag.StepOf(err), wrapper+".")}
	if query.Caller.Cache != nil {
		result["hits"] = query.Caller.Cache.Hits.Load()
		result["misses"] = query.Caller.Cache.Misses.Load()
	}
	if err == nil {
		var answer span
		answer.keep(lease.Plan.Outputs(), rows)
		result["outputs"] = answer.tensors(ctx, e.Inspector, answerDetail)
		result["notes"] = answer.notes
		result["reply"] = string(query.AppendReply(nil, rows))
	}
	return result
}

// trace records the steps of one request. It only keeps tensors, and leaves writing them until the clock has stopped.
type trace struct {
	began     time.Time
	inspector endpoint.Inspector
	mu        sync.Mutex
	spans     []*span
	byName    map[string]*span
}

// span is all the calls of one step.
type span struct {
	name       string
	start, end time.Duration
	calls      int
	ports      []dag.Port
	values     [][]tensor.Tensor // the first few, by port
	counts     []int
	notes      []string
}

func (t *trace) with(step string, f func(*span)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byName[step] == nil && len(t.spans) < maxSteps {
		t.byName[step] = &span{name: step, start: math.MaxInt64}
		t.spans = append(t.spans, t.byName[step])
	}
	if s := t.byName[step]; s != nil {
		f(s)
	}
}

func (t *trace) observe(step string, took time.Duration) {
	now := time.Since(t.began)
	t.with(step, func(s *span) {
		s.start = min(s.start, now-took)
		s.end = max(s.end, now)
		s.calls = s.calls + 1
	})
}

func (t *trace) inspect(step string, ports []dag.Port, rows []dag.Row) {
	t.with(step, func(s *span) { s.keep(ports, rows) })
}

func (s *span) keep(ports []dag.Port, rows []dag.Row) {
	if s.ports == nil {
		s.ports, s.values, s.counts = ports, make([][]tensor.Tensor, len(ports)), make([]int, len(ports))
	}
	note := func(text string) {
		if len(s.notes) < maxValues && !slices.Contains(s.notes, text) {
			s.notes = append(s.notes, text)
		}
	}
	for _, row := range rows {
		if row.Err != nil {
			note(message(row.Err))
		}
		for _, n := range row.Notes {
			note(strings.TrimPrefix(n.Step+": "+n.Message, ": "))
		}
		for _, values := range slices.Concat([][]tensor.Tensor{row.Values}, row.Pieces) {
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
	}
}

// steps returns the spans under the names that the graph has, which leaves out the step of a wrapping endpoint.
func (t *trace) steps(ctx context.Context, wrapper string) (steps []gin.H) {
	t.mu.Lock()
	defer t.mu.Unlock()
	timed := slices.DeleteFunc(slices.Clone(t.spans), func(s *span) bool { return s.calls == 0 }) // a model hides its inner times
	for _, s := range timed {
		name := strings.TrimPrefix(s.name, wrapper+".")
		if s.name == wrapper {
			if len(timed) > 1 {
				continue
			}
			name = strings.TrimPrefix(t.spans[0].name, wrapper+".") // the model proper, which ended first
		}
		steps = append(steps, gin.H{
			"name": name, "start": millis(s.start), "end": millis(s.end), "calls": s.calls, "notes": s.notes,
			"tensors": s.tensors(ctx, t.inspector, stepDetail),
		})
	}
	return steps
}

func (s *span) tensors(ctx context.Context, inspector endpoint.Inspector, d detail) (tensors []gin.H) {
	for port, values := range s.values {
		var shown []gin.H
		for _, value := range values {
			shown = append(shown, show(ctx, inspector, value, d)...)
		}
		name := s.ports[port].Name
		if mode := s.ports[port].Summary; mode != "" {
			name += " (pooled in the model: " + mode + ")"
		}
		if shown != nil {
			tensors = append(tensors, gin.H{"name": name, "count": s.counts[port], "values": shown})
		}
	}
	return tensors
}

// preview writes the start of a tensor. The page shows it as it is, since a browser's numbers lack 64 bits.
func preview(t tensor.Tensor, maxBytes int) string {
	whole := t.Len() <= maxElements && (t.Len() > 0 || t.Rank() < 2) // the brackets of an empty one may be many
	if !whole {
		flat, _ := t.Reshape(t.Len()) // which always fits
		t = flat.Slice(0, 0, min(t.Len(), maxElements))
	}
	if t.DType().IsText() {
		texts := slices.Clone(tensor.Values[string](t))
		if t.DType() == tensor.Bytes && !slices.ContainsFunc(texts, func(s string) bool { return rowjson.CheckText("", []byte(s)) != nil }) {
			t = t.As(tensor.String)
		}
		for i, text := range texts {
			texts[i] = text[:min(len(text), maxBytes+1)]
		}
		t = tensor.New(texts, t.Shape()...).As(t.DType())
	}
	var text string
	if t.DType() == tensor.String && t.Rank() == 0 {
		text = tensor.Values[string](t)[0]
	} else {
		text = string(tensorjson.Append(nil, t))
		if !t.DType().IsText() {
			text = strings.ReplaceAll(text, ",", ", ")
		}
	}
	if !whole && t.Len() > 0 || len(text) > maxBytes {
		return strings.ToValidUTF8(text[:min(len(text)-1, maxBytes)], "") + " …"
	}
	return text
}

// summary covers all the floats of a tensor, so that a NaN shows even if the preview ends before it.
func summary(t tensor.Tensor) string {
	if !t.DType().IsFloat() || t.Len() < 2 {
		return ""
	}
	least := math.Inf(1)
	most := math.Inf(-1)
	sum := 0.0
	odd := 0
	for _, f := range t.Float64s() {
		if math.Abs(f) <= math.MaxFloat64 {
			least = min(least, f)
			most = max(most, f)
			sum = sum + f
		} else {
			odd++
		}
	}
	if odd > 0 {
		return fmt.Sprintf("%d of %d are NaN or infinite", odd, t.Len())
	}
	return fmt.Sprintf("min %.4g, mean %.4g, max %.4g", least, sum/float64(t.Len()), most)
}
