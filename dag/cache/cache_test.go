package cache_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/postprocess/pieces"
	"github.com/tutti-gateway/tutti/tensor"
)

func partial(req *dag.Request) { req.Partial = true }

func TestRowsAreComputedOnce(t *testing.T) {
	bothPlaces(t, func(t *testing.T, config string) {
		g := open(t, &model{}, config)
		use := new(dag.CacheUse)
		g.plain("a bb a", "a bb")
		g.plain("bb ccc a", "ccc", func(req *dag.Request) { req.Caller.Cache = use })
		g.plain("ccc bb a", "")
		if use.Hits.Load() != 2 || use.Misses.Load() != 1 {
			t.Errorf("the caller is told of %d hits and %d misses", use.Hits.Load(), use.Misses.Load())
		}
		steps, _ := g.plan.Describe()
		if a, b := g.plan.Metrics().Totals(), steps[0].Metrics.Totals(); a.Hits+b.Hits != 5 || a.Misses+b.Misses != 4 {
			t.Errorf("the totals are %+v and %+v", a, b)
		}
	})
}

func TestKeysCoverOutputsAndParameters(t *testing.T) {
	bothPlaces(t, func(t *testing.T, config string) {
		g := open(t, &model{}, config)
		for _, computed := range []string{"a", ""} {
			g.expect(`{"text":"a","_outputs":["size"]}`, `{"size":1}`, computed)
			g.expect(`{"text":"a"}`, `{"upper":"A","size":1}`, computed)
			g.expect(`{"text":"a","_outputs":["upper"]}`, `{"upper":"A"}`, computed)
			g.expect(`{"text":"a","_parameters":{"tail":"1"}}`, `{"upper":"A1","size":1}`, computed)
			g.expect(`{"text":"a","_parameters":{"tail":1}}`, `{"upper":"A","size":1}`, computed)
			g.expect(`{"text":"a","_parameters":{"dice":true}}`, `{"upper":"A","size":1}`, "a")
		}
		g.expect(`{"text":"a","_parameters":{"unread":1}}`, `{"upper":"A","size":1}`, "")
		g.plain("a", "a", func(req *dag.Request) { req.Caller.Sequence.ID = "7" })

		g = open(t, &model{adjust: func(s *dag.Signature) { s.Traits.AnyParameters = true }}, config)
		g.expect(`{"text":"a","_parameters":{"x":[1,{"y":2}]}}`, `{"upper":"A","size":1}`, "a")
		g.expect(`{"text":"a","_parameters":{"x":[1,{"y":3}]}}`, `{"upper":"A","size":1}`, "a")
		g.expect(`{"text":"a","_parameters":{"timeout_ms":900,"x":[1,{"y":3}]}}`, `{"upper":"A","size":1}`, "")
	})
}

func TestOnlyAStepsOwnAnswersAreKept(t *testing.T) {
	bothPlaces(t, func(t *testing.T, config string) {
		g := open(t, &model{}, config)
		g.plain("a", "a")
		g.expect(`{"text":["a","bad"]}`, `row 1: step "m": no good`, "bad")
		const request = `{"text":["bad","long","spare","a"]}`
		first := g.ask(t.Context(), request, partial)
		for _, part := range []string{`"upper":[null,"LONG","SPARE","A"]`, `"step":"m","note":"truncated","message":"cut"`, "stood in"} {
			if !strings.Contains(first, part) {
				t.Errorf("%s lacks %s", first, part)
			}
		}
		g.computed()
		g.expect(request, first, "bad spare", partial)
	})
	g := open(t, &model{}, config("", "cache: true", "on_error: skip"))
	first := g.ask(t.Context(), `{"text":["bad","a"]}`)
	g.computed()
	g.expect(`{"text":["bad","a"]}`, first, "bad")
}

func TestKnownRowsOutliveAFailedCall(t *testing.T) {
	g := open(t, &model{}, config("", "", "cache: true"))
	g.plain("a", "a")
	g.during = func(context.Context, *dag.Request) error { return errors.New("down") }
	if got := g.ask(t.Context(), `{"text":["b","a"]}`, partial); !strings.Contains(got, `[null,"A"]`) {
		t.Error(got)
	}
	g.during = func(context.Context, *dag.Request) error { panic("x") }
	dagtest.ExpectError(t, errors.New(g.ask(t.Context(), `{"text":"b"}`)), "it panicked")
}

func TestCallersWishes(t *testing.T) {
	g := open(t, &model{}, config("", "cache: true", "cache: true"))
	g.plain("a", "a", func(req *dag.Request) { req.Caller.Cache = &dag.CacheUse{NoRead: true, NoWrite: true} })
	g.plain("a", "a", func(req *dag.Request) { req.Caller.Cache = &dag.CacheUse{NoWrite: true} })
	g.plain("a", "a")
	g.plain("a b", "a b", func(req *dag.Request) { req.Caller.Cache = &dag.CacheUse{NoRead: true} })
	g.plain("a b", "")
}

func TestVersions(t *testing.T) {
	bothPlaces(t, func(t *testing.T, config string) {
		g := open(t, &model{}, config)
		for _, turn := range [][2]string{{"1", "a"}, {"1", ""}, {"2", "a"}, {"?", "a"}, {"?", "a"}, {"1", ""}} {
			g.setVersion(turn[0])
			g.plain("a", turn[1])
		}
		g.during = func(context.Context, *dag.Request) error { g.setVersion("3"); return nil }
		g.plain("b", "b") // either version may have answered
		g.during = nil
		g.plain("b", "b")
		g.setVersion("1")
		g.plain("b", "b")
	})
}

func TestRowsThatDependOnEachOther(t *testing.T) {
	bothPlaces(t, func(t *testing.T, config string) {
		g := open(t, &model{adjust: func(s *dag.Signature) { s.Flow = dag.AcrossRows }}, config)
		g.plain("a b a", "a b a")
		g.plain("a b a", "")
		g.plain("a b", "a b")
		g.plain("b a", "b a")
		for range 2 {
			g.expect(`{"text":["a","bad"]}`, `row 1: step "m": no good`, "a bad")
		}
	})
}

func TestExpiryAndBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := open(t, &model{}, config("ttl: 1m", "cache: true", ""))
		for _, computed := range []string{"a", "", "", "a"} { // a hit does not prolong it
			g.plain("a", computed)
			time.Sleep(25 * time.Second)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		g := open(t, &model{}, config("max_bytes: 20000", "cache: true", ""))
		texts := numbered(strings.Repeat("x", 1000), 100)
		g.hit(texts)
		time.Sleep(2 * time.Second)
		request, _ := exchange(texts)
		g.ask(t.Context(), request)
		if kept := 100 - len(strings.Fields(g.computed())); kept < 5 || kept > 20 {
			t.Errorf("20 kB hold %d rows of 1 kB", kept)
		}
	})
	g := open(t, &model{}, config("max_bytes: 0", "cache: true", ""))
	g.plain("a a", "a")
	g.plain("a", "a")
}

func TestReload(t *testing.T) {
	file := testenv.File(t, "suffix.txt", "")
	g := open(t, &model{}, config("", "cache: true", "file: "+file))
	g.plain("a", "a")
	g.load(config("", "cache: true", "timeout: 1m, file: "+file)).plain("a", "")
	g.load(config("", "cache: true", "file: "+testenv.File(t, "elsewhere.txt", ""))).plain("a", "")
	g.load(config("", "cache: true", "file: "+testenv.File(t, "suffix.csv", ""))).plain("a", "a")
	g.load(config("", "cache: true", "suffix: x, file: "+file)).expect(`{"text":"a"}`, `{"upper":"Ax","size":1}`, "a")
	g.load(config("", "cache: true", `when: "false", file: `+file)).expect(`{"text":"a"}`, `{"upper":null,"size":null}`, "")
	g.dir = filepath.Dir(file)
	g.load(config("", "cache: true", "file: suffix.txt")).plain("a", "")
	g.dir = filepath.Dir(testenv.File(t, "suffix.txt", "y"))
	g.load(config("", "cache: true", "file: suffix.txt")).expect(`{"text":"a"}`, `{"upper":"Ay","size":1}`, "a")
	g.load(config("salt: new", "cache: true", "file: "+file)).plain("a", "a")
}

func TestKeysCoverOtherEnsembles(t *testing.T) {
	const form = `{version: 1, ensembles: {
e: {cache: true, inputs: {text: string}, steps: [{name: m, %s}], outputs: {upper: m.upper, size: m.size}},
other: {inputs: {text: string}, steps: [{name: m, kind: model, suffix: "%s"}], outputs: {upper: m.upper, size: m.size}}}}`
	const nested, own = "kind: ensemble, ensemble: other", "kind: model"
	g := open(t, &model{}, fmt.Sprintf(form, nested, ""))
	g.plain("a", "a")
	g.load(fmt.Sprintf(form, nested, "x")).expect(`{"text":"a"}`, `{"upper":"Ax","size":1}`, "a")
	g.load(fmt.Sprintf(form, own, "")).plain("a", "a")
	g.load(fmt.Sprintf(form, own, "x")).plain("a", "")

	g = open(t, &model{adjust: func(s *dag.Signature) { s.Traits.CallsAny = true }}, fmt.Sprintf(form, own, ""))
	g.plain("a", "a")
	g.load(fmt.Sprintf(form, own, "")).plain("a", "")
	g.load(fmt.Sprintf(form, own, "x")).plain("a", "a")
}

func TestStreams(t *testing.T) {
	bothPlaces(t, func(t *testing.T, config string) {
		g := open(t, &model{adjust: func(s *dag.Signature) { s.Traits.Streams = true }}, config)
		g.during = func(_ context.Context, req *dag.Request) (err error) {
			for i, row := range req.Rows {
				first := strings.ToUpper(tensor.Values[string](row.Values[0])[0][:1])
				err = errors.Join(err, req.Emit(i, []tensor.Tensor{tensor.Scalar(first), {}}))
			}
			return err
		}
		stream := func(texts ...string) (pieces string) {
			req := &dag.Request{Outputs: []bool{true, false}, Emit: func(row int, values []tensor.Tensor) error {
				pieces += fmt.Sprintf("%d:%s ", row, tensor.Values[string](values[0])[0])
				return nil
			}}
			for _, text := range texts {
				req.Rows = append(req.Rows, dag.Row{Values: []tensor.Tensor{tensor.Scalar(text)}})
			}
			if _, err := dag.Stream(t.Context(), g.plan, req); err != nil {
				t.Fatal(err)
			}
			return pieces + g.computed()
		}
		got := []string{stream("abc"), stream("abc"), stream("abc", "xyz")}
		if want := "0:A 0:BC abc|0:ABC |0:ABC 1:X 1:YZ xyz"; strings.Join(got, "|") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestRefusals(t *testing.T) {
	impure := &model{adjust: func(s *dag.Signature) { s.Traits.Impure = true }}
	decoupled := &model{adjust: func(s *dag.Signature) {
		s.Traits.Streams = true
		s.Traits.Decoupled = true
	}}
	for _, c := range []struct {
		*model
		config, want string
	}{
		{impure, config("", "", "cache: true"), "say pure: true"},
		{impure, config("", "cache: true", ""), `steps that are not: "m"`},
		{&model{}, config("", "", "cache: true, pure: false"), "only a pure step"},
		{decoupled, config("", "", "cache: true"), "decoupled"},
		{decoupled, config("", "cache: true", ""), "decoupled"},
		{&model{}, config("redis: localhost", "", ""), "test.yaml:1: cache: redis: expected a URL"},
		{&model{}, config("tll: 1h", "", ""), `did you mean "ttl"`},
		{&model{}, config("ttl: 5us", "", ""), "1ms"},
	} {
		_, err := dagtest.Load(t, c.config, c.kinds()...)
		dagtest.ExpectError(t, err, c.want)
	}
	g := open(t, impure, config(`redis: ""`, "", "cache: true, pure: true"))
	g.plain("a a", "a")
}

func TestPieces(t *testing.T) {
	m := &model{}
	g := &gateway{model: m, t: t, plan: dagtest.Open(t,
		`{version: 1, ensembles: {e: {inputs: {list: "string[-1]"}, outputs: {upper: all.upper}, steps: [
{name: words, kind: split, inputs: {text: list}, cache: true}, {name: m, kind: model, cache: true},
{name: all, kind: gather, inputs: {upper: m.upper}, cache: true}]}}}`, append(m.kinds(), pieces.SplitKind, pieces.GatherKind)...)}
	g.expect(`{"list":[["a","b","a"],["b"]]}`, `{"upper":[["A","B","A"],["B"]]}`, "a b")
	g.expect(`{"list":[["b","c"],["a","b","a"],["b","a","a"]]}`, `{"upper":[["B","C"],["A","B","A"],["B","A","A"]]}`, "c")
	steps, _ := g.plan.Describe()
	if split, gather := steps[0].Metrics.Totals().Hits, steps[2].Metrics.Totals().Hits; split != 1 || gather != 1 {
		t.Errorf("split had %d hits, and gather %d", split, gather)
	}
}
