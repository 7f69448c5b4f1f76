package nearest

import (
	"context"
	"fmt"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/step/sketch"
	"github.com/tutti-gateway/tutti/tensor"
)

// examples are the vectors that one state of the embedder gave.
type examples struct {
	index   *Index
	version string
	// probe is a sketch of the first example, which is embedded again to see whether the weights have changed.
	probe   sketch.Sketch
	checked time.Time
	// slightUpdate is when the examples were last embedded because of a slight difference.
	slightUpdate time.Time
}

// updateTimeout keeps a call that is never answered from holding up all later updates.
const updateTimeout = 5 * time.Minute

// slightUpdateInterval spaces the updates for slight differences, since a GPU rounds the probe differently in each batch.
const slightUpdateInterval = time.Minute

// update is one refresh of the examples, in the background. Its err may be read once done is closed.
type update struct {
	done chan struct{}
	err  error
}

// currentExamples returns the examples as the embedder gives them at present. They are checked in the background after
// half of the recheck period. A request waits for that only if their version is outdated, or a whole period has passed.
func (s *step) currentExamples(ctx context.Context) (*examples, error) {
	known := s.current.Load()
	if s.isFresh(known, s.recheck/2) {
		return known, nil
	}
	pending := s.startUpdate(known)
	if pending == nil {
		return s.currentExamples(ctx)
	}
	if s.isFresh(known, s.recheck) {
		return known, nil
	}
	select {
	case <-pending.done:
		return s.current.Load(), pending.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// isFresh reports whether the examples are of the embedder's current version, and were checked within the given time.
func (s *step) isFresh(known *examples, within time.Duration) bool {
	if known.version != s.currentVersion() {
		return false
	}
	return s.recheck == 0 || time.Since(known.checked) < within
}

func (s *step) currentVersion() string {
	if s.version == nil {
		return ""
	}
	version, _ := s.version() // an unknown version is empty, which leaves it to the probe
	return version
}

// startUpdate returns the update that is under way, or starts one. It returns nil if an update has replaced the known
// examples meanwhile. An update does not use the request's context, since embedding may take longer than any request waits.
func (s *step) startUpdate(known *examples) *update {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.updating != nil {
		return s.updating
	}
	if s.current.Load() != known {
		return nil
	}
	pending := &update{done: make(chan struct{})}
	s.updating = pending
	s.updates.Go(func() {
		defer close(pending.done)
		ctx, cancel := context.WithTimeout(s.lifetime, updateTimeout)
		defer cancel()
		next, err := s.refresh(ctx, known)
		if err == nil {
			s.current.Store(next)
		}
		pending.err = err
		s.mu.Lock()
		defer s.mu.Unlock()
		s.updating = nil
	})
	return pending
}

// refresh returns the known examples with a new check time if the embedder is unchanged, and otherwise embeds them again.
func (s *step) refresh(ctx context.Context, known *examples) (_ *examples, err error) {
	defer dag.Recover(&err)
	if known.version != s.currentVersion() {
		return s.embedAll(ctx)
	}
	renewed := *known
	renewed.checked = time.Now()
	probe, err := s.probe(ctx)
	switch {
	case dag.CodeOf(err) == dag.Unavailable: // the queries can then only come from a cache, and so from the same model
		return &renewed, nil
	case err != nil:
		return nil, err
	}
	difference := probe.Compare(known.probe)
	tooSoon := difference == sketch.Slight && time.Since(known.slightUpdate) < slightUpdateInterval
	if difference == sketch.None || tooSoon {
		return &renewed, nil
	}
	next, err := s.embedAll(ctx)
	if err == nil && difference == sketch.Slight {
		next.slightUpdate = time.Now()
	}
	return next, err
}

// probe embeds the first example.
func (s *step) probe(ctx context.Context) (sketch.Sketch, error) {
	vectors, err := s.embed(ctx, s.texts[:1])
	return sketch.Of(time.Now(), vectors), err
}

func (s *step) embedAll(ctx context.Context) (_ *examples, err error) {
	// The version and the probe are taken first, so that a change during the embedding shows at the next check.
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

// embed returns the vector of each text. texts must be a prefix of s.texts.
func (s *step) embed(ctx context.Context, texts []dag.Row) ([]tensor.Tensor, error) {
	req := &dag.Request{
		Rows:    texts,
		Outputs: make([]bool, len(s.embedder.Outputs())),
		Partial: true,
		Caller:  dag.Caller{Admitted: true, Cache: &dag.CacheUse{NoRead: s.recheck > 0}},
	}
	req.Outputs[0] = true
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
