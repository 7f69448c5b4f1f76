package servers

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/kserve"
)

// keepLearning is apart from the health checks, since a server that loads a model may be slow to list its models.
func (s *server) keepLearning(ctx context.Context, looked func()) {
	for pause(ctx, s.pool.options.Refresh, s.relearn) {
		up := s.up.Load()
		if up == nil {
			continue
		}
		bounded := func(f func(context.Context)) {
			ctx, cancel := up.bound(ctx)
			defer cancel()
			f(ctx)
		}
		if s.pool.options.AllModels {
			bounded(s.learnIndex)
		}
		for _, model := range s.watched() {
			bounded(func(ctx context.Context) { s.learn(ctx, model) })
		}
		looked()
		bounded(s.regions.tidy)
		pause(ctx, min(leastRefresh, s.pool.options.Refresh), nil)
	}
}

func (s *server) learnIndex(ctx context.Context) {
	index, err := s.client.Index(ctx, false)
	s.report("", err)
	if err != nil {
		return
	}
	s.pool.update(func() {
		s.index = index
		maps.DeleteFunc(s.models, func(_ string, holders []*holder) bool { return len(holders) == 0 })
	})
}

// watched returns the models that are wanted, listed as ready, or held.
func (s *server) watched() []string {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	models := slices.AppendSeq(slices.Collect(maps.Keys(s.pool.wanted)), maps.Keys(s.models))
	for _, entry := range s.index {
		if entry.GetState() == "READY" {
			models = append(models, entry.GetName())
		}
	}
	slices.Sort(models)
	return slices.Compact(models)
}

// learn finds out which versions of a model the server has ready. If it does not say, they stay as they were.
func (s *server) learn(ctx context.Context, model string) {
	found, err := s.describe(ctx, model)
	s.report(model, err)
	if err != nil {
		return
	}
	s.pool.mu.Lock()
	old := s.models[model]
	s.pool.mu.Unlock()
	for i, h := range found {
		same := func(o *holder) bool {
			return o.version == h.version && o.members == h.members && o.configs == h.configs && proto.Equal(o.config, h.config)
		}
		if at := slices.IndexFunc(old, same); at >= 0 {
			found[i] = old[at]
			found[i].doubted.Store(false)
		}
	}
	if slices.Equal(found, old) {
		return
	}
	s.pool.update(func() {
		if s.up.Load() == nil {
			return
		}
		for _, h := range found {
			if s.late && !slices.Contains(old, h) {
				h.since.Store(now())
			}
		}
		s.models[model] = found
	})
}

// report logs that a model, or else the index, cannot be learned, when that is news.
func (s *server) report(model string, err error) {
	if code := kserve.CodeOf(err); code == kserve.Unreachable || code == kserve.Canceled {
		return // the health check tells of that
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if err == nil {
		delete(s.faults, model)
	} else if !s.faults[model] {
		s.faults[model] = true
		slog.Warn("a Triton server does not describe its models", "pool", s.pool.Name(), "server", s.name, "model", model, "cause", err)
	}
}

// describe returns a new holder for each version that is ready.
func (s *server) describe(ctx context.Context, model string) (found []*holder, err error) {
	metadata, err := s.client.ModelMetadata(ctx, model, "")
	if err != nil {
		return nil, unlessAbsent(err)
	}
	versions := metadata.GetVersions()
	if len(versions) == 0 {
		versions = []string{""}
	}
	for _, version := range versions {
		h := &holder{server: s, version: version, labels: s.labelsFor(model, version)}
		h.config, err = s.client.ModelConfig(ctx, model, version)
		if err == nil {
			err = h.learnSignature(ctx)
		}
		if err == nil {
			found = append(found, h)
		} else {
			err = unlessAbsent(err)
			if err != nil {
				return nil, err
			}
		}
	}
	return found, nil
}

// unlessAbsent drops an error that says that the server does not have a model ready.
func unlessAbsent(err error) error {
	if code := kserve.CodeOf(err); code == kserve.NotFound || code == kserve.NotReady {
		return nil
	}
	return err
}
