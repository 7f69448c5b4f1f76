package nearest

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// step compares rows with the examples. It embeds them again whenever the embedder changes, because the vectors of
// two models cannot be compared.
type step struct {
	embedder *dag.Plan
	version  func() (string, bool) // nil if no step of the embedder has a version
	recheck  time.Duration         // 0 if no step of the embedder can change unseen
	labels   []string              // by example
	texts    []dag.Row

	current atomic.Pointer[examples]

	lifetime context.Context // ends at Close
	stop     context.CancelFunc
	updates  sync.WaitGroup
	mu       sync.Mutex // guards updating
	updating *update    // the update under way, or nil
}

func open(ctx context.Context, embedder *dag.Plan, labels dag.Map[[]string]) (dag.Step, error) {
	s := &step{embedder: embedder, version: embedder.Version(), recheck: embedder.Recheck()}
	for _, label := range labels {
		for _, text := range label.Value {
			row, err := rowjson.TextRow(embedder, []byte(text))
			if err != nil {
				return nil, err
			}
			s.texts = append(s.texts, row)
			s.labels = append(s.labels, label.Key)
		}
	}
	first, err := s.embedAll(ctx)
	if err != nil {
		return nil, err
	}
	s.current.Store(first)
	s.lifetime, s.stop = context.WithCancel(context.Background())
	return s, nil
}

func (s *step) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	known, err := s.currentExamples(ctx)
	if err != nil {
		return nil, err
	}
	return dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		label, cosine, err := known.index.Nearest(in.Values[0].Float32s())
		if err != nil {
			return dag.Errorf(dag.Invalid, "%w", err)
		}
		out.Values[0] = tensor.Scalar(label)
		out.Values[1] = tensor.Scalar(float32(cosine))
		return nil
	}).Run(ctx, req)
}

func (s *step) Close() error {
	s.stop()
	s.updates.Wait()
	return nil
}
