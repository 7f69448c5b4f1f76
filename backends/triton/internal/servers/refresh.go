package servers

import (
	"context"
	"log/slog"
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/backends/internal/pool"
	"github.com/tutti-gateway/tutti/kserve"
)

// Refresh asks the server for its models, and frees the shared memory that is no longer of use.
func (s *server) Refresh(ctx context.Context) {
	withTimeout := func(f func(context.Context)) {
		ctx, cancel := context.WithTimeout(ctx, pool.ControlTimeout)
		defer cancel()
		f(ctx)
	}
	if s.pool.options.AllModels {
		withTimeout(s.refreshIndex)
	}
	for _, model := range s.modelsToRefresh() {
		withTimeout(func(ctx context.Context) { s.refreshModel(ctx, model) })
	}
	withTimeout(s.regions.freeUnused)
}

func (s *server) refreshIndex(ctx context.Context) {
	index, err := s.client.Index(ctx, false)
	s.logOnce("", err)
	if err != nil {
		return
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.index = index
	maps.DeleteFunc(s.models, func(_ string, replicas []*replica) bool { return len(replicas) == 0 })
	s.pool.publish()
}

// modelsToRefresh returns the models that the pool watches, and those that the server lists as ready or has had.
func (s *server) modelsToRefresh() []string {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	models := slices.Collect(maps.Keys(s.pool.watched))
	models = slices.AppendSeq(models, maps.Keys(s.models))
	for _, entry := range s.index {
		if entry.GetState() == "READY" {
			models = append(models, entry.GetName())
		}
	}
	slices.Sort(models)
	return slices.Compact(models)
}

// refreshModel finds out which versions of a model the server has ready. If the server does not say, they stay as they were.
func (s *server) refreshModel(ctx context.Context, model string) {
	found, err := s.describeModel(ctx, model)
	s.logOnce(model, err)
	if err != nil {
		return
	}

	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	known := s.models[model]
	for i, fresh := range found {
		if at := slices.IndexFunc(known, fresh.sameModel); at >= 0 {
			found[i] = known[at] // which keeps its record of failures
			found[i].Confirm()
		} else {
			fresh.Enter()
		}
	}
	if !slices.Equal(found, known) && s.Up() {
		s.models[model] = found
		s.pool.publish()
	}
}

// describeModel returns a new replica for each version of a model that is ready.
func (s *server) describeModel(ctx context.Context, model string) ([]*replica, error) {
	metadata, err := s.client.ModelMetadata(ctx, model, "")
	if isMissing(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	versions := metadata.GetVersions()
	if len(versions) == 0 {
		versions = []string{""}
	}

	var found []*replica
	for _, version := range versions {
		described, err := s.describeVersion(ctx, model, version)
		if isMissing(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		found = append(found, described)
	}
	return found, nil
}

// isMissing reports whether an error says that the server does not have a model ready.
func isMissing(err error) bool { return classOf(kserve.CodeOf(err)) == pool.Missing }

// logOnce logs that the server fails to describe a model, or its index if model is empty.
// The next error for that model is logged only after a nil one.
func (s *server) logOnce(model string, err error) {
	if code := kserve.CodeOf(err); code == kserve.Unreachable || code == kserve.Canceled {
		return // the health check reports a server that is gone
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if err == nil {
		delete(s.loggedErrors, model)
	} else if !s.loggedErrors[model] {
		s.loggedErrors[model] = true
		slog.Warn("a Triton server does not describe its models", "pool", s.pool.Name(), "server", s.Name(), "model", model, "cause", err)
	}
}
