package main

import (
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/backends/onnx"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/access"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

// stored holds what a user of the first release may have kept: a config with its files, an access file, and the
// entries that the config left in Redis. None of it may be edited. Only a release that corrects an answer, and so
// raises the fingerprints' revision, deletes redis.txt and pins it again.
var stored = filepath.Join("testdata", "release", "stored")

// askStored asks each ensemble of the stored config once, and returns the answers.
func askStored(t *testing.T, use *dag.CacheUse) (answers []tensor.Tensor) {
	t.Helper()
	options := configs.Options{Kinds: kinds(onnx.NewRuntime(1, io.Discard))}
	config, err := configs.Load(t.Context(), filepath.Join(stored, "config.yaml"), options)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = config.Close() }()
	if err := config.OpenAll(t.Context()); err != nil || len(config.Warnings) > 0 {
		t.Fatal(err, config.Warnings)
	}
	for _, plan := range config.Plans() {
		row := dag.Row{Values: []tensor.Tensor{tensor.Scalar(" Good  day, café 42")}}
		rows, err := plan.Run(t.Context(), &dag.Request{Caller: dag.Caller{Cache: use}, Rows: []dag.Row{row}})
		if err != nil {
			t.Fatalf("%s: %v", plan.Name(), err)
		}
		answers = append(answers, rows[0].Values...)
	}
	return answers
}

func TestReleasedConfigAndEntriesStillServe(t *testing.T) {
	redis := testenv.Redis(t)
	path := filepath.Join(stored, "redis.txt")
	t.Setenv("REDIS_URL", redis.URL)
	computed := askStored(t, nil)
	if _, err := os.Stat(path); *pin && err != nil {
		var dump strings.Builder
		for _, key := range slices.Sorted(slices.Values(redis.Client.Keys(t.Context(), "*").Val())) {
			fmt.Fprintf(&dump, "%s %x\n", key, redis.Client.Get(t.Context(), key).Val())
		}
		if err := os.WriteFile(path, []byte(dump.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	dump, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	redis.Client.FlushAll(t.Context())
	for pair := range slices.Chunk(strings.Fields(string(dump)), 2) {
		value, _ := hex.DecodeString(pair[1])
		redis.Client.Set(t.Context(), pair[0], value, 0)
	}
	var use dag.CacheUse
	if got := askStored(t, &use); !slices.EqualFunc(got, computed, tensor.Tensor.Equal) {
		t.Error("the stored answers are not those that are computed now: raise revision in dag/cache_fingerprint.go")
	}
	if use.Misses.Load() > 0 || use.Hits.Load() == 0 {
		t.Errorf("the stored entries gave %d hits and %d misses", use.Hits.Load(), use.Misses.Load())
	}
}

func TestReleasedAccessFileStillOpens(t *testing.T) {
	guard, err := access.Open(filepath.Join(stored, "access.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	defer guard.Close()
	if _, err := guard.Check("test"); err == nil { // the file has its digest
		t.Error("a key of four characters was accepted")
	}
	for key, name := range map[string]string{"not-a-real-key-0123": "key:search", "": "anonymous"} {
		if grant, err := guard.Check(key); err != nil || grant.Name != name || grant.Allows("words") != nil {
			t.Errorf("%s is taken for %q: %v", name, grant.Name, err)
		}
	}
}
