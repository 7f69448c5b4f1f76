package servers

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/kserve"
)

// watch checks the server's health until the pool closes, or it is removed and has no calls. It calls looked once
// the server is known to be down, or its models are known.
func (s *server) watch(ctx context.Context, looked func()) {
	ctx, stop := context.WithCancel(ctx)
	var learner sync.WaitGroup
	learner.Go(func() { s.keepLearning(ctx, looked) })
	answering, strand := context.WithCancel(ctx)
	for first := true; !s.removed.Load() || s.load.Load() > 0; first = false {
		switch err := s.probe(ctx); {
		case ctx.Err() != nil:
		case err == nil:
			s.markUp(answering, first)
		default:
			s.markDown(err, first)
			looked()
			// A server that says no, or refuses new connections, may be draining: its calls get to finish.
			if kserve.CodeOf(err) == kserve.Timeout {
				strand()
				answering, strand = context.WithCancel(ctx)
			}
		}
		if !pause(ctx, leastPulse, nil) || !pause(ctx, pulse-leastPulse, s.check) {
			break
		}
	}
	strand()
	stop()
	learner.Wait()
	looked()
	for s.load.Load() > 0 { // an abandoned call has its grace, and then gives its region back
		time.Sleep(lull)
	}
	s.regions.close()
	_ = s.client.Close() // nothing is left to do about it
}

// probe asks whether the server is live, and not whether it is ready, which it denies if any one model has failed.
func (s *server) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.pool.options.HealthTimeout)
	defer cancel()
	before := s.answers.Load()
	switch live, err := s.askLive(ctx); {
	case live, kserve.CodeOf(err) == kserve.Timeout && s.answers.Load() != before: // then it is only busy
		return nil
	case err == nil:
		return errors.New("it says that it is not live")
	default:
		return err
	}
}

// askLive asks a second time if the first is slow. Triton serves each HTTP connection on one of a few threads, and
// loading a model blocks that thread, so one connection may be silent while the server is well.
func (s *server) askLive(ctx context.Context) (bool, error) {
	type answer struct {
		live bool
		err  error
	}
	var askers sync.WaitGroup
	defer askers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer, 2)
	ask := func() {
		start := time.Now()
		live, err := s.client.Live(ctx)
		if live {
			s.timeTrip(int64(time.Since(start)))
		}
		answers <- answer{live, err}
	}
	askers.Go(ask)
	for again := time.After(s.pool.options.HealthTimeout / 3); ; {
		select {
		case a := <-answers:
			return a.live, a.err
		case <-again:
			s.client.CloseIdleConnections()
			askers.Go(ask)
		}
	}
}

// timeTrip follows a quicker trip at once and a slower one gradually, since that may only have waited for a core.
func (s *server) timeTrip(took int64) {
	if usual := s.roundTrip.Load(); usual > 0 && took > usual {
		took = usual + min(took-usual, usual)/8
	}
	s.roundTrip.Store(took)
}

func (s *server) markUp(answering context.Context, first bool) {
	s.doubted.Store(false)
	if s.up.CompareAndSwap(nil, &uptime{answering}) {
		signal(s.relearn)
		if !first {
			slog.Info("a Triton server is up", "pool", s.pool.Name(), "server", s.name)
		}
	}
}

func (s *server) markDown(cause error, first bool) {
	if s.up.Swap(nil) == nil && !first {
		return
	}
	slog.Warn("a Triton server is down", "pool", s.pool.Name(), "server", s.name, "cause", cause)
	s.pool.update(func() {
		s.late = true
		s.fault = cause
		for model := range s.models {
			s.models[model] = nil
		}
	})
	s.regions.retireAll()
}
