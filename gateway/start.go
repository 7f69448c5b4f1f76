package gateway

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/configs"
)

// settleRetry is the pause after a server has come but the config does not fit what it serves.
const settleRetry = 5 * time.Second

// Start opens every plan of a config, and answers from it. The service owns the config, even if that fails.
//
// An ensemble that waits for a server does not hold up the others. When the server comes, the config is compiled
// again and swapped in. Start may be called once.
func (s *Service) Start(ctx context.Context, config *configs.Config) error {
	if err := s.open(ctx, config); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var settling sync.WaitGroup
	settling.Go(func() { s.settle(ctx, config) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopSettling = func() {
		cancel()
		settling.Wait()
	}
	return nil
}

func (s *Service) open(ctx context.Context, config *configs.Config) error {
	if err := config.Open(ctx, config.Plans()...); err != nil {
		return errors.Join(err, config.Close())
	}
	if err := s.Swap(config); err != nil {
		slog.Warn("the config before did not close cleanly", "cause", err)
	}
	return nil
}

func (s *Service) settle(ctx context.Context, config *configs.Config) {
	for len(config.Awaited()) > 0 && awaitAny(ctx, config.Awaited()) {
		next, err := config.Recompile(ctx)
		if err == nil {
			err = s.open(ctx, next)
		}
		if err == nil {
			config = next
			slog.Info("a server has come, and the config was checked against it", "steps_still_waiting", len(config.Awaited()))
			continue
		}
		if ctx.Err() == nil {
			slog.Error("a server has come, but the config does not fit it", "cause", err)
		}
		select {
		case <-ctx.Done():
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
