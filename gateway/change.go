package gateway

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
)

// settleRetry is the pause after a server has come but the config does not fit what it serves.
const settleRetry = 5 * time.Second

// ErrNotReady is the answer of a service that has no config.
var ErrNotReady = dag.Errorf(dag.Unavailable, "the server is not ready")

// Changes is the history of a service's configs.
type Changes struct {
	// Generation counts the configs that it has answered from, and Since is when the last began.
	Generation int
	Since      time.Time
	// Err is why the latest reload was refused, at Refused. It is nil if that was not.
	Err     error
	Refused time.Time
}

// Changes returns the history so far.
func (s *Service) Changes() Changes {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changes
}

// Start opens a config's plans, and answers from it. The service owns the config, even if that fails.
//
// An ensemble that waits for a server does not hold up the others. When the server comes, the config is compiled
// again and swapped in.
func (s *Service) Start(ctx context.Context, config *configs.Config) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	return s.install(ctx, config)
}

// Change replaces the running config with one that next makes from it. That is opened while the old one serves,
// and the old one closes after its last request. After an error nothing has changed. Changes take turns.
func (s *Service) Change(ctx context.Context, next func(context.Context, *configs.Config) (*configs.Config, error)) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	current := s.Config()
	if current == nil {
		return ErrNotReady
	}
	config, err := next(ctx, current)
	if err != nil {
		return err
	}
	return s.install(ctx, config)
}

// Reload reads the config's files again, and changes to what they say. It first calls some functions that reload other
// things, and an error of theirs refuses it.
func (s *Service) Reload(ctx context.Context, first ...func() error) error {
	if s.Config() == nil { // there is no config before, and no refusal to show beside the first
		return ErrNotReady
	}
	err := s.Change(ctx, func(ctx context.Context, current *configs.Config) (*configs.Config, error) {
		for _, reload := range first {
			if err := reload(); err != nil {
				return nil, err
			}
		}
		next, err := current.Reload(ctx)
		if err == nil && len(next.Warnings) > 0 {
			slog.WarnContext(ctx, "the config has warnings", "warnings", next.Warnings)
		}
		return next, err
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes.Err = err
	s.changes.Refused = time.Now()
	if err != nil {
		slog.ErrorContext(ctx, "the reload was refused, and the config before still serves", "cause", dag.Reveal(err))
	} else {
		slog.InfoContext(ctx, "reloaded", "generation", s.changes.Generation)
	}
	countReload(ctx, err)
	return err
}

func (s *Service) install(ctx context.Context, config *configs.Config) error {
	if err := errors.Join(config.OpenAll(ctx), s.life.Err()); err != nil {
		return errors.Join(err, config.Close())
	}
	serving := s.swap(config)
	if len(config.Awaited()) > 0 {
		s.background.Go(func() { s.settle(serving, config) })
	}
	return nil
}

// Use answers from a config as it is, and owns it. The caller opens the plans that it needs.
func (s *Service) Use(config *configs.Config) { s.swap(config) }

// swap returns a context that lasts while the config is the current one.
func (s *Service) swap(config *configs.Config) context.Context {
	serving := s.life
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.current
	s.current = nil
	if config != nil {
		s.current = &generation{config: config, tallies: s.talliesOf(config)}
		serving, s.current.retire = context.WithCancel(s.life)
		s.changes.Generation++
		s.changes.Since = time.Now()
	}
	if old != nil {
		old.retire()
		s.background.Go(func() {
			old.leases.Wait()
			if err := old.config.Close(); err != nil {
				slog.Warn("a config did not close cleanly", "cause", err)
			}
		})
	}
	return serving
}

// Close refuses new requests, waits for those under way and closes the config.
func (s *Service) Close() {
	s.end()
	s.changing.Lock()
	s.swap(nil)
	s.changing.Unlock()
	s.background.Wait()
}

// settle compiles a config again when a server that it waits for has come.
func (s *Service) settle(serving context.Context, config *configs.Config) {
	for awaitAny(serving, config.Awaited()) {
		err := s.Change(serving, func(ctx context.Context, current *configs.Config) (*configs.Config, error) {
			if current != config {
				return nil, context.Canceled
			}
			return current.Recompile(ctx)
		})
		if err == nil {
			slog.Info("a server has come, and the config was checked against it")
		} else if serving.Err() == nil {
			slog.Error("a server has come, but the config does not fit it", "cause", dag.Reveal(err))
		}
		select {
		case <-serving.Done():
		case <-time.After(settleRetry):
		}
	}
}

// awaitAny reports whether one of the channels closed before ctx ended.
func awaitAny(ctx context.Context, channels []<-chan struct{}) bool {
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	var waiters sync.WaitGroup
	for _, channel := range channels {
		waiters.Go(func() {
			select {
			case <-channel:
				stop()
			case <-waiting.Done():
			}
		})
	}
	waiters.Wait()
	return ctx.Err() == nil
}
