// Package dagtest is the suite that every kind of step passes, and a way to run configs in tests.
//
// Both go in through a config's text and speak JSON, as users do.
package dagtest

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/fetch/files"
	"github.com/tutti-gateway/tutti/internal/fetch/hub"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// Load compiles and opens a config, and returns its default ensemble, which is closed when the test ends.
//
// If the hub cannot be reached, or a step's Open fails with the code Unavailable, the test is skipped, or fails if CI
// is set. The test also fails if a step's Open gets a file that its Check neither got nor declared with Site.Weights.
func Load(t testing.TB, config string, kinds ...dag.Kind) (*dag.Plan, error) {
	t.Helper()
	pulled := &pulledFiles{Files: &files.Finder{Hub: hub.New(nil)}, t: t}
	set, main, faults := tuttifile.Compile(t.Context(), "test.yaml", []byte(config), kinds, dag.Options{Files: pulled})
	if err := faults.Err(); err != nil {
		if strings.Contains(err.Error(), hub.ErrUnreachable.Error()) {
			testenv.Missing(t, "%v", err)
		}
		return nil, err
	}
	t.Cleanup(func() {
		if err := set.Close(); err != nil {
			t.Errorf("closing: %v", err)
		}
	})
	if err := pulled.open(t.Context(), set); err != nil {
		if dag.CodeOf(err) == dag.Unavailable {
			testenv.Missing(t, "%v", err)
		}
		return nil, err
	}
	return set.Plan(main)
}

// Open is Load for a config that must load.
func Open(t testing.TB, config string, kinds ...dag.Kind) *dag.Plan {
	t.Helper()
	plan, err := Load(t, config, kinds...)
	if err != nil {
		t.Fatalf("loading the config:\n%v", err)
	}
	return plan
}

// testMemory is the --max-memory of Ask, so that a test means the same on any machine.
const testMemory = 1 << 30

// Context returns the context of one request to a server that has 1 GiB.
func Context(t testing.TB) context.Context {
	return memory.NewBudget(testMemory).NewAccount(t.Context())
}

// Ask answers a JSON request as /predict does, within the memory of Context.
func Ask(t testing.TB, plan *dag.Plan, request string) (string, error) {
	t.Helper()
	query, err := rowjson.Decode([]byte(request), plan, math.MaxInt)
	if err != nil {
		return "", err
	}
	rows, err := plan.Run(Context(t), &query.Request)
	if err != nil {
		return "", err
	}
	return string(query.AppendReply(nil, rows)), nil
}

// Expect checks the reply to a request. Numbers may differ by 1e-5.
func Expect(t testing.TB, plan *dag.Plan, request, reply string) {
	t.Helper()
	got, err := Ask(t, plan, request)
	if err != nil {
		t.Errorf("%s: %v", request, err)
	} else if !Similar(got, reply, defaultTolerance) {
		t.Errorf("%s\n got %s\nwant %s", request, got, reply)
	}
}

// ExpectError checks that err is not nil, and that its message has each of the parts.
func ExpectError(t testing.TB, err error, parts ...string) {
	t.Helper()
	if err == nil {
		t.Errorf("no error, and expected one with %q", parts)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("the error lacks %q:\n%v", part, err)
		}
	}
}

// Similar reports whether two JSON texts are equal, but for a tolerance in numbers that are not both integers.
func Similar(a, b string, tolerance float64) bool {
	decode := func(text string) (value any, ok bool) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		ok = decoder.Decode(&value) == nil
		return value, ok
	}
	x, validA := decode(a)
	y, validB := decode(b)
	return validA && validB && similar(x, y, tolerance)
}

func similar(a, b any, tolerance float64) bool {
	if reflect.TypeOf(a) != reflect.TypeOf(b) {
		return false
	}
	similarItems := func(a, b any) bool { return similar(a, b, tolerance) }
	switch x := a.(type) {
	case json.Number:
		y, _ := b.(json.Number)
		return similarNumbers(x, y, tolerance)
	case []any:
		y, _ := b.([]any)
		return slices.EqualFunc(x, y, similarItems)
	case map[string]any:
		y, _ := b.(map[string]any)
		return maps.EqualFunc(x, y, similarItems)
	default:
		return a == b
	}
}

func similarNumbers(a, b json.Number, tolerance float64) bool {
	if a == b {
		return true
	}
	x, _ := a.Float64()
	y, _ := b.Float64()
	needNotBeExact := strings.ContainsAny(string(a+b), ".eE-")
	return needNotBeExact && math.Abs(x-y) <= tolerance
}
