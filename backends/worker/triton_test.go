//go:build unix

package worker_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/backends/worker"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// The same files run under Triton and under tutti, on the same interpreter.
func TestModelsSeeWhatTheySeeInTriton(t *testing.T) {
	repository := must(filepath.Abs("testdata/repository"))
	triton := must(client.New(testenv.Triton(t, repository).URLs()["grpc"], client.Options{}))
	defer func() { _ = triton.Close() }()
	var models []*worker.Model
	for _, entry := range must(os.ReadDir(repository)) {
		dir := filepath.Join(repository, entry.Name())
		models = append(models, describe(t, dir, string(must(os.ReadFile(dir+"/config.pbtxt"))), environment(t, ".venv-triton")))
	}
	set := must(load(t, models...))
	probe := must(set.Plan("probe"))

	compare := func(t *testing.T, name string, theirs *kserve.Request, ours *dag.Request, extra tensor.Tensor) {
		which := tensor.Vector([]string{name}).As(tensor.Bytes)
		theirs.Model = "probe"
		theirs.Inputs = []kserve.Tensor{{Name: "case", Value: which}}
		if !extra.Absent() {
			theirs.Inputs = append(theirs.Inputs, kserve.Tensor{Name: "extra", Value: extra})
		}
		ours.Rows = []dag.Row{{Values: []tensor.Tensor{which, extra}}}
		want, err := triton.Infer(t.Context(), theirs)
		if err != nil {
			t.Fatalf("Triton: %v", err)
		}
		rows, err := probe.Run(t.Context(), ours)
		if err != nil {
			t.Fatal(err)
		}
		if got, want := rows[0].Values[0], want.Output("result"); !got.Equal(want) {
			t.Errorf("\n tutti: %s\nTriton: %s", tensor.Values[string](got), tensor.Values[string](want))
		}
		if !rows[0].Values[1].Absent() || !want.Output("unused").Absent() {
			t.Error("an output that the model did not give is there")
		}
	}
	for _, name := range strings.Fields(`arguments imports request types constants serialized dlpack misuse
		call call_badly call_async call_decoupled call_sequence`) {
		t.Run(name, func(t *testing.T) { compare(t, name, &kserve.Request{}, &dag.Request{}, tensor.Tensor{}) })
	}
	t.Run("a full request", func(t *testing.T) {
		compare(t, "request", &kserve.Request{
			ID: "é1", Outputs: []kserve.Output{{Name: "result"}},
			Parameters: kserve.Parameters{"n": int64(3), "s": "<a>", "b": true, kserve.SequenceID: int64(9), kserve.SequenceEnd: true},
		}, &dag.Request{
			Caller: dag.Caller{RequestID: "é1", Sequence: dag.Sequence{ID: "9", End: true}}, Outputs: []bool{true, false},
			Parameters: map[string]any{"n": 3.0, "s": "<a>", "b": true},
		}, tensor.Vector([]int32{4, 5}))
	})
	for _, c := range []struct {
		name, message string
		theirs        kserve.Code
		ours          dag.Code
	}{
		{"refuse", "not like that", kserve.Invalid, dag.Invalid},
		{"unavailable", "not now", kserve.NotReady, dag.Unavailable},
		{"throw", "TritonModelException: it broke", kserve.Internal, dag.Internal},
	} {
		t.Run(c.name, func(t *testing.T) {
			which := tensor.Vector([]string{c.name}).As(tensor.Bytes)
			_, err := triton.Infer(t.Context(), &kserve.Request{Model: "probe", Inputs: []kserve.Tensor{{Name: "case", Value: which}}})
			if kserve.CodeOf(err) != c.theirs || !strings.Contains(err.Error(), c.message) {
				t.Errorf("Triton: %v", err)
			}
			_, err = probe.Run(t.Context(), &dag.Request{Rows: []dag.Row{{Values: []tensor.Tensor{which, {}}}}})
			expectFailure(t, err, c.ours, c.message)
		})
	}
	t.Run("auto_complete_config", func(t *testing.T) {
		ours := models[slices.IndexFunc(models, func(m *worker.Model) bool { return m.Config.Name == "bare" })].Config
		got := completedFields(t, ours)
		want := completedFields(t, must(triton.ModelConfig(t.Context(), "bare", "")))
		if !proto.Equal(got, want) {
			t.Errorf("\n tutti: %v\nTriton: %v", got, want)
		}
	})
}

// completedFields returns the part of a config that auto_complete_config fills in.
func completedFields(t *testing.T, c *pb.ModelConfig) *pb.ModelConfig {
	if c.GetDynamicBatching() == nil {
		t.Error("dynamic batching is not set")
	}
	return &pb.ModelConfig{Input: c.Input, Output: c.Output, MaxBatchSize: c.MaxBatchSize}
}
