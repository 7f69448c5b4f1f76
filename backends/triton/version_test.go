package triton_test

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/tensor"
)

// cached returns a row's first output, and whether a cache had it.
func cached(t *testing.T, plan *dag.Plan, text string) (answer tensor.Tensor, hit bool) {
	t.Helper()
	req := &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{tensor.Scalar(text)}}}, Caller: dag.Caller{Cache: &dag.CacheUse{}}}
	rows, err := plan.Run(t.Context(), req)
	if err != nil {
		t.Fatal(err)
	}
	return rows[0].Values[0], req.Caller.Cache.Hits.Load() > 0
}

func TestCacheKeysFollowTheVersion(t *testing.T) {
	server := first.Get(t)
	var released atomic.Bool
	pool := on(started(faulty(t, server, "/models/version", func(w http.ResponseWriter, _ *http.Request) bool {
		if released.Load() {
			return false
		}
		_, _ = io.WriteString(w, `{"name": "version", "versions": ["1"]}`)
		return true
	})))
	plan := func(keys string) *dag.Plan {
		return open(t, config(pool, "text: string", "cache: true, "+keys, "v: m.version"))
	}
	newest := plan("model: version")
	pinned := plan("model: version, version: 1")
	outer := plan("model: outer")
	for _, plan := range []*dag.Plan{newest, pinned, outer} {
		eventually(t, "the answer is cached", func() bool { _, hit := cached(t, plan, "a"); return hit })
	}
	dagtest.Expect(t, newest, `{"text": "a"}`, `{"v": 1}`)
	released.Store(true)
	eventually(t, "the new version answers", func() bool { answer, _ := cached(t, newest, "a"); return answer.Int64s()[0] == 2 })
	eventually(t, "a new version of a member is a miss", func() bool { _, hit := cached(t, outer, "a"); return !hit })
	if answer, hit := cached(t, pinned, "a"); !hit || answer.Int64s()[0] != 1 {
		t.Errorf("the step with a version got %d, and a hit: %t", answer.Int64s(), hit)
	}
	split := plan("model: version, split: [{version: 1, weight: 1}, {version: 2, weight: 1}]")
	seen := map[int64]bool{}
	eventually(t, "both shares answer the same text", func() bool {
		answer, _ := cached(t, split, "a")
		seen[answer.Int64s()[0]] = true
		return len(seen) == 2
	})
}

func TestAFallbackIsNotCached(t *testing.T) {
	w := wireTo(t, first.Get(t).GRPC)
	const spare = `  spare: {inputs: {text: string}, steps: [{name: t, kind: template, template: "spare"}], outputs: {echo: t.text}}`
	file := echo(on("grpc://"+w.address), "fallback: {ensemble: spare}") + spare
	for _, file := range []string{strings.Replace(file, "fallback:", "cache: true, fallback:", 1),
		strings.Replace(file, "e: {inputs", "e: {cache: true, inputs", 1)} {
		plan := open(t, file)
		eventually(t, "the answer is cached", func() bool { _, hit := cached(t, plan, "old"); return hit })
		w.down.Store(true)
		w.cut()
		for range 3 {
			if answer, hit := cached(t, plan, "new"); hit || !answer.Equal(tensor.Scalar("spare")) {
				t.Errorf("with no server: %q, and a hit: %t", tensor.Values[string](answer), hit)
			}
		}
		dagtest.Expect(t, plan, `{"text": "old"}`, `{"echo": "old"}`)
		w.down.Store(false)
		eventually(t, "the server answers", func() bool { answer, _ := cached(t, plan, "new"); return answer.Equal(tensor.Scalar("new")) })
	}
}

func TestOnlySeededSamplesAreCached(t *testing.T) {
	plan := func(parameters string) *dag.Plan {
		return open(t, echo(on("grpc://"+first.Get(t).GRPC), "cache: true, parameters: {"+parameters+"}"))
	}
	seeded := plan("temperature: 0.7, seed: 1")
	sampled := plan("temperature: 0.7")
	eventually(t, "the answer is cached", func() bool { cached(t, sampled, "a"); _, hit := cached(t, seeded, "a"); return hit })
	if _, hit := cached(t, sampled, "a"); hit {
		t.Error("a sample was cached")
	}
	doubles := open(t, config(on("grpc://"+first.Get(t).GRPC), `x: "fp32[1]"`, "model: double, cache: true", "p: m.parameters"))
	for _, n := range []string{"1", "2", "1"} {
		dagtest.Expect(t, doubles, `{"x": [1], "_parameters": {"n": `+n+`}}`, `{"p": "{\"n\":`+n+`}"}`)
	}
}
