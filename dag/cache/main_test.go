package cache_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/tensor"
)

// model is a kind that notes the rows that it computes. It gives each text in upper case, and its length.
// The texts bad, long and spare get an error, a note that they were cut, and a fallback's note.
type model struct {
	// adjust changes the signature, and during runs in each call.
	adjust func(*dag.Signature)
	during func(ctx context.Context, req *dag.Request) error

	mu      sync.Mutex
	seen    []string
	version string // none is known if it is "?"
}

type modelConfig struct {
	Suffix string `key:"suffix"`
	File   string `key:"file" file:"true"`
	m      *model
}

func (m *model) kinds() []dag.Kind {
	return []dag.Kind{dag.EnsembleKind, {Name: "model", New: func() dag.Config { return &modelConfig{m: m} }}}
}

func (c *modelConfig) Check(ctx context.Context, site *dag.Site) (dag.Signature, error) {
	suffix := c.Suffix
	if c.File != "" {
		path, err := site.Path(ctx, c.File)
		if err != nil {
			return dag.Signature{}, err
		}
		data, _ := os.ReadFile(path)
		suffix += string(data)
	}
	text := tensor.TypeOf(tensor.String)
	signature := dag.Signature{
		Inputs:  []dag.Port{{Name: "text", Type: text}},
		Outputs: []dag.Port{{Name: "upper", Type: text}, {Name: "size", Type: tensor.TypeOf(tensor.Int64)}},
		Traits: dag.Traits{Parameters: []string{"tail", "dice"},
			IsRandom: func(parameters map[string]any) bool { return parameters["dice"] != nil }},

		Open: func(context.Context) (dag.Step, error) { return &modelStep{c.m, suffix}, nil },
	}
	if c.m.adjust != nil {
		c.m.adjust(&signature)
	}
	return signature, nil
}

type modelStep struct {
	*model
	suffix string
}

func (m *model) Version() (string, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.version, m.version != "?"
}

func (m *model) setVersion(version string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.version = version
}

func (s *modelStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	rows := dag.NewRows(len(req.Rows), 2)
	for i, in := range req.Rows {
		text := tensor.Values[string](in.Values[0])[0]
		s.mu.Lock()
		s.seen = append(s.seen, text)
		s.mu.Unlock()
		if tail, _ := req.Parameters["tail"].(string); req.Outputs[0] {
			rows[i].Values[0] = tensor.Scalar(strings.ToUpper(text) + s.suffix + tail)
		}
		if req.Outputs[1] {
			rows[i].Values[1] = tensor.Scalar(int64(len(text)))
		}
		switch text {
		case "bad":
			rows[i] = dag.Row{Err: errors.New("no good")}
		case "long":
			rows[i].Notes = []dag.Note{{Kind: dag.Truncated, Message: "cut"}}
		case "spare":
			rows[i].Notes = []dag.Note{{Kind: "fallback", Message: "stood in"}}
		}
	}
	if s.during != nil {
		if err := s.during(ctx, req); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// computed returns the texts that were computed since it was last called.
func (m *model) computed() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	seen := m.seen
	m.seen = nil
	return strings.Join(seen, " ")
}

// config returns one with the keys of the cache section, those of the ensemble and those of its step.
func config(section, ensemble, step string) string {
	return fmt.Sprintf(`{version: 1, cache: {%s}, ensembles: {e: {inputs: {text: string},
steps: [{name: m, kind: model, %s}], outputs: {upper: m.upper, size: m.size}, %s}}}`, section, step, ensemble)
}

// bothPlaces runs a test with the cache on the step, and then on the ensemble.
func bothPlaces(t *testing.T, test func(t *testing.T, config string)) {
	t.Run("step", func(t *testing.T) { test(t, config("", "", "cache: true")) })
	t.Run("ensemble", func(t *testing.T) { test(t, config("", "cache: true", "")) })
}

// gateway is an open config, whose ensemble e is asked.
type gateway struct {
	*model
	t    *testing.T
	set  *dag.Set
	plan *dag.Plan
	dir  string
}

func open(t *testing.T, m *model, config string) *gateway {
	t.Helper()
	return (&gateway{model: m, t: t}).load(config)
}

// load compiles a config in place of the last one, as a reload does.
func (g *gateway) load(config string) *gateway {
	g.t.Helper()
	options := dag.Options{Files: &files.Finder{Dir: g.dir}, Previous: g.set}
	set, _, faults := tuttifile.Compile(g.t.Context(), "test.yaml", []byte(config), g.kinds(), options)
	if err := faults.Err(); err != nil {
		g.t.Fatal(err)
	}
	g.t.Cleanup(func() { closeAll(g.t, set) })
	if err := set.Open(g.t.Context(), set.Plans()...); err != nil {
		g.t.Fatal(err)
	}
	if g.set != nil {
		closeAll(g.t, g.set)
	}
	g.set = set
	g.plan, _ = set.Plan("e")
	return g
}

func closeAll(t *testing.T, closers ...io.Closer) {
	t.Helper()
	for _, closer := range closers {
		if err := closer.Close(); err != nil {
			t.Error(err)
		}
	}
}

// ask returns the reply to a request as /predict gives it, or the error's words.
func (g *gateway) ask(ctx context.Context, request string, adjust ...func(*dag.Request)) string {
	query, err := rowjson.Decode([]byte(request), g.plan, math.MaxInt)
	if err != nil {
		return err.Error()
	}
	for _, f := range adjust {
		f(&query.Request)
	}
	rows, err := g.plan.Run(ctx, &query.Request)
	if err != nil {
		return err.Error()
	}
	return string(query.AppendReply(nil, rows))
}

// expect checks a request's reply, and which rows it had computed.
func (g *gateway) expect(request, reply, computed string, adjust ...func(*dag.Request)) {
	g.t.Helper()
	if got := g.ask(g.t.Context(), request, adjust...); got != reply && !dagtest.Similar(got, reply, 0) {
		g.t.Errorf("%s\n got %s\nwant %s", request, got, reply)
	}
	if got := g.computed(); got != computed {
		g.t.Errorf("%s computed [%s], want [%s]", request, got, computed)
	}
}

// plain is expect for texts that get the plain answers. Both lists are parted by spaces.
func (g *gateway) plain(texts, computed string, adjust ...func(*dag.Request)) {
	g.t.Helper()
	request, reply := exchange(texts)
	g.expect(request, reply, computed, adjust...)
}

// hit checks the answers to some texts, and reports whether none was computed.
func (g *gateway) hit(texts string) bool {
	g.t.Helper()
	request, reply := exchange(texts)
	if got := g.ask(g.t.Context(), request); got != reply {
		g.t.Fatalf("got %.200s, want %.200s", got, reply)
	}
	return g.computed() == ""
}

func exchange(texts string) (request, reply string) {
	var sizes []string
	for text := range strings.FieldsSeq(texts) {
		sizes = append(sizes, fmt.Sprint(len(text)))
	}
	list := `["` + strings.ReplaceAll(texts, " ", `","`) + `"]`
	return `{"text":` + list + `}`, `{"upper":` + strings.ToUpper(list) + `,"size":[` + strings.Join(sizes, ",") + `]}`
}

// numbered returns so many different texts.
func numbered(stem string, count int) string {
	texts := slices.Repeat([]string{stem}, count)
	for i := range texts {
		texts[i] += fmt.Sprint(i)
	}
	return strings.Join(texts, " ")
}

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
