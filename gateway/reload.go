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

// recompileRetry is the pause after a remote server has come up, or a model's file has changed, but the config does not fit.
const recompileRetry = 5 * time.Second

// ErrNotReady is the answer of a service that has no config.
var ErrNotReady = dag.Errorf(dag.Unavailable, "the server is not ready")

// Changes is the history of a service's configs.
type Changes struct {
	// Generation counts the configs that the service has answered from.
	Generation int
	// Since is when the current config began to serve.
	Since time.Time
	// Err is why the latest reload was refused, or nil if it succeeded.
	Err error
	// Refused is when the latest reload was refused. It means nothing while Err is nil.
	Refused time.Time
}

// Changes returns the history of the service's configs.
func (s *Service) Changes() Changes {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changes
}

// Start opens a config's plans, and answers from it. The service owns the config, even if Start fails.
//
// An ensemble that waits for a remote server does not hold up the others. When the server comes up, the config is
// compiled again and swapped in. So it is when a model that loads on demand finds that its files have changed.
func (s *Service) Start(ctx context.Context, config *configs.Config) error {
	s.changeMu.Lock()
	defer s.changeMu.Unlock()
	return s.openAndSwap(ctx, config)
}

// Use answers from a config without opening its plans: the program opens those that it needs.
// The service owns the config.
func (s *Service) Use(config *configs.Config) { s.swap(config) }

// Change replaces the current config with the one that next makes from it. The new config is opened while the old one
// serves, and the old one closes after its last request. After an error nothing has changed. One change runs at a time.
func (s *Service) Change(ctx context.Context, next func(context.Context, *configs.Config) (*configs.Config, error)) error {
	s.changeMu.Lock()
	defer s.changeMu.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(s.ctx, cancel) // so that Close does not wait for a slow load
	defer stop()

	current := s.Config()
	if current == nil {
		return ErrNotReady
	}
	config, err := next(ctx, current)
	if err != nil {
		return err
	}
	return s.openAndSwap(ctx, config)
}

// Reload reads the config's files again, and changes to what they say. The functions in first reload other things,
// such as the access file. They are called before the config is read, and an error from one refuses the reload.
func (s *Service) Reload(ctx context.Context, first ...func() error) error {
	if s.Config() == nil { // with no config that still serves, there is no refusal to record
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
	s.recordReload(ctx, err)
	return err
}

// recordReload puts the outcome of a reload in the history, the log and the metrics.
func (s *Service) recordReload(ctx context.Context, err error) {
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
}

// openAndSwap opens a config and makes it the current one, or else closes it. s.changeMu must be held.
func (s *Service) openAndSwap(ctx context.Context, config *configs.Config) error {
	if err := errors.Join(config.OpenAll(ctx), s.ctx.Err()); err != nil {
		return errors.Join(err, config.Close())
	}
	whileCurrent := s.swap(config)
	if len(config.Awaited()) > 0 {
		s.background.Go(func() { s.recompileAfter(whileCurrent, config, "a server has come", config.Awaited()...) })
	}
	if config.OnDemand() != nil {
		s.background.Go(func() { s.recompileAfter(whileCurrent, config, "a model's file has changed", config.Outdated()) })
	}
	return nil
}

// swap makes a config the current one, or leaves the service with none if config is nil. The old config is closed in
// the background, after its last lease. The context that swap returns ends when the new config is replaced in turn.
func (s *Service) swap(config *configs.Config) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.current; old != nil {
		old.cancel()
		s.background.Go(old.closeWhenIdle)
	}
	if config == nil {
		s.current = nil
		return s.ctx
	}

	whileCurrent, cancel := context.WithCancel(s.ctx)
	s.current = &generation{config: config, recorders: s.planRecordersLocked(config), cancel: cancel}
	s.changes.Generation++
	s.changes.Since = time.Now()
	return whileCurrent
}

func (g *generation) closeWhenIdle() {
	g.leases.Wait()
	if err := g.config.Close(); err != nil {
		slog.Warn("a config did not close cleanly", "cause", err)
	}
}

// recompileAfter compiles a config again once one of the channels has closed, for the reason that event gives to the log.
// It keeps trying until ctx ends. Success ends ctx too, since the config has then been replaced.
func (s *Service) recompileAfter(ctx context.Context, config *configs.Config, event string, channels ...<-chan struct{}) {
	recompile := func(ctx context.Context, current *configs.Config) (*configs.Config, error) {
		if current != config { // a reload came first
			return nil, context.Canceled
		}
		return current.Recompile(ctx)
	}
	for awaitAny(ctx, channels) {
		err := s.Change(ctx, recompile)
		if err == nil {
			slog.Info(event + ", and the config was checked against it")
		} else if ctx.Err() == nil {
			slog.Error(event+", but the config does not fit it", "cause", dag.Reveal(err))
		}
		select {
		case <-ctx.Done():
		case <-time.After(recompileRetry):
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
