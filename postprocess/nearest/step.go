package nearest

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/step/sketch"
	"github.com/tutti-gateway/tutti/tensor"
)

// step compares rows with the examples, whose vectors follow the embedder: two models' vectors have nothing in common.
type step struct {
	embedder *dag.Plan
	version  func() (string, bool) // nil if nothing in the embedder has one
	recheck  time.Duration         // 0 if nothing in it drifts
	labels   []string              // by example
	texts    []dag.Row

	current atomic.Pointer[examples]

	open     context.Context // ends at Close
	stop     context.CancelFunc
	updates  sync.WaitGroup
	mu       sync.Mutex
	updating *update
}

// updateTimeout keeps a call that is never answered from holding up all later updates.
const updateTimeout = 5 * time.Minute

// slightPause spaces the updates for slight differences, since a GPU rounds the probe differently in each batch.
const slightPause = time.Minute

type update struct {
	done chan struct{}
	err  error
}

// examples are the vectors that one state of the embedder gave.
type examples struct {
	index   *Index
	version string
	// probe is a witness of the first example, which is embedded again to see whether the weights have changed.
	probe   sketch.Sketch
	checked time.Time
	// slight is when they were last embedded for a slight difference.
	slight time.Time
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
	s.open, s.stop = context.WithCancel(context.Background())
	return s, nil
}

func (s *step) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	known, err := s.examples(ctx)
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

func (s *step) currentVersion() string {
	if s.version == nil {
		return ""
	}
	version, _ := s.version() // one that is not known is empty, and the probe goes on
	return version
}

// holds reports whether some examples are of the embedder's version, and were checked within some time.
func (s *step) holds(known *examples, within time.Duration) bool {
	return known.version == s.currentVersion() && (s.recheck == 0 || time.Since(known.checked) < within)
}

// examples returns those of the embedder as it is now. They are checked twice a period, and a request waits for that only
// where they are known to be old or have gone unchecked for a whole one.
func (s *step) examples(ctx context.Context) (*examples, error) {
	known := s.current.Load()
	if s.holds(known, s.recheck/2) {
		return known, nil
	}
	u := s.startUpdate(known)
	if u == nil {
		return s.examples(ctx)
	}
	if s.holds(known, s.recheck) {
		return known, nil
	}
	select {
	case <-u.done:
		return s.current.Load(), u.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// startUpdate returns the update that is under way, or a new one. It is not the caller's, since many examples may take
// longer to embed than any request waits. It is nil if an update has replaced the known examples meanwhile.
func (s *step) startUpdate(known *examples) *update {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.updating != nil {
		return s.updating
	}
	if s.current.Load() != known {
		return nil
	}
	u := &update{done: make(chan struct{})}
	s.updating = u
	s.updates.Go(func() {
		defer close(u.done)
		ctx, cancel := context.WithTimeout(s.open, updateTimeout)
		defer cancel()
		next, err := s.follow(ctx, known)
		if err == nil {
			s.current.Store(next)
		}
		u.err = err
		s.mu.Lock()
		defer s.mu.Unlock()
		s.updating = nil
	})
	return u
}

func (s *step) Close() error {
	s.stop()
	s.updates.Wait()
	return nil
}

// follow returns the examples as the embedder gives them now.
func (s *step) follow(ctx context.Context, known *examples) (_ *examples, err error) {
	defer dag.Recover(&err)
	if known.version != s.currentVersion() {
		return s.embedAll(ctx)
	}
	same := *known
	same.checked = time.Now()
	probe, err := s.probe(ctx)
	switch {
	case dag.CodeOf(err) == dag.Unavailable: // so the queries come from a cache, and are of the same model
		return &same, nil
	case err != nil:
		return nil, err
	}
	difference := probe.Compare(known.probe)
	if difference == sketch.None || difference == sketch.Slight && time.Since(known.slight) < slightPause {
		return &same, nil
	}
	next, err := s.embedAll(ctx)
	if err == nil && difference == sketch.Slight {
		next.slight = time.Now()
	}
	return next, err
}

// probe embeds the first example.
func (s *step) probe(ctx context.Context) (sketch.Sketch, error) {
	vectors, err := s.embed(ctx, s.texts[:1])
	return sketch.Of(time.Now(), vectors), err
}

func (s *step) embedAll(ctx context.Context) (_ *examples, err error) {
	// Both are taken first, so that a change during the rest shows at the next look.
	next := &examples{index: &Index{}, version: s.currentVersion(), checked: time.Now()}
	if s.recheck > 0 {
		next.probe, err = s.probe(ctx)
		if err != nil {
			return nil, err
		}
	}
	vectors, err := s.embed(ctx, s.texts)
	if err != nil {
		return nil, err
	}
	for i, vector := range vectors {
		if err := next.index.Add(s.labels[i], vector.Float32s()); err != nil {
			return nil, fmt.Errorf("embedding an example of %q: %w", s.labels[i], err)
		}
	}
	return next, nil
}

// embed returns the vectors of the first so many examples.
func (s *step) embed(ctx context.Context, texts []dag.Row) ([]tensor.Tensor, error) {
	req := &dag.Request{Rows: texts, Outputs: make([]bool, len(s.embedder.Outputs())), Partial: true, Caller: dag.Caller{Admitted: true}}
	req.Outputs[0] = true
	req.Caller.Cache = &dag.CacheUse{NoRead: s.recheck > 0}
	rows, err := s.embedder.Run(ctx, req)
	if err != nil {
		return nil, fmt.Errorf("embedding the examples: %w", err)
	}
	vectors := make([]tensor.Tensor, len(rows))
	for i, row := range rows {
		if row.Err != nil {
			return nil, fmt.Errorf("embedding an example of %q: %w", s.labels[i], row.Err)
		}
		vectors[i] = row.Values[0]
		if !anyVector.Holds(vectors[i]) {
			return nil, fmt.Errorf("embedding an example of %q: expected a vector, but got %s", s.labels[i], vectors[i])
		}
	}
	return vectors, nil
}
