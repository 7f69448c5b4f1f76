package pool

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"
)

const (
	// checkInterval is the time between health checks.
	// With Options.HealthTimeout, it bounds how long a frozen server holds a call.
	checkInterval = 400 * time.Millisecond
	// minCheckInterval and minRefreshInterval space the early checks and refreshes that failing calls ask for.
	minCheckInterval   = 20 * time.Millisecond
	minRefreshInterval = 250 * time.Millisecond
	// idlePollInterval is how often a closing server looks whether its last calls have ended.
	idlePollInterval = 5 * time.Millisecond
)

// watch looks after a server until the pool closes, or the server is removed and has no calls. It then closes the Conn.
// It calls checked, perhaps many times, once the server is known to be down or has been refreshed.
func (s *Server) watch(ctx context.Context, checked func()) {
	ctx, stop := context.WithCancel(ctx)
	// Refreshing has its own goroutine, since a server that loads a model may be slow to list its models.
	var refresher sync.WaitGroup
	refresher.Go(func() { s.refreshLoop(ctx, checked) })
	s.healthLoop(ctx, checked)
	stop()
	refresher.Wait()
	checked()

	for s.load.Load() > 0 { // lingering calls still use the Conn
		time.Sleep(idlePollInterval)
	}
	s.conn.Close()
}

func (s *Server) refreshLoop(ctx context.Context, checked func()) {
	interval := s.pool.options.Refresh
	pause := min(minRefreshInterval, interval)
	wait := interval
	for sleep(ctx, wait, s.refreshWanted) {
		up := s.up.Load()
		if up == nil {
			wait = interval
			continue
		}
		whileUp, release := up.bind(ctx)
		s.conn.Refresh(whileUp)
		release()
		checked()
		// No failing call can cut this pause short. It counts toward the interval.
		sleep(ctx, pause, nil)
		wait = interval - pause
	}
}

func (s *Server) healthLoop(ctx context.Context, checked func()) {
	answering, abortCalls := context.WithCancel(ctx)
	for first := true; !s.removed.Load() || s.load.Load() > 0; first = false {
		err := s.checkHealth(ctx)
		if ctx.Err() != nil {
			break
		}
		if err == nil {
			s.markUp(answering, first)
		} else {
			s.markDown(err, first)
			checked()
		}
		// Only silence aborts calls. A server that says no, or refuses new connections, may be draining.
		if s.timedOut(err) {
			abortCalls()
			answering, abortCalls = context.WithCancel(ctx)
		}
		if !sleep(ctx, minCheckInterval, nil) || !sleep(ctx, checkInterval-minCheckInterval, s.checkWanted) {
			break
		}
	}
	abortCalls()
}

func (s *Server) timedOut(err error) bool { return s.pool.classify(err).Class == Timeout }

// checkHealth returns why the server is down, or nil if it is up.
func (s *Server) checkHealth(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.pool.options.HealthTimeout)
	defer cancel()
	answersBefore := s.answers.Load()
	live, err := s.askLive(ctx)
	onlyBusy := s.timedOut(err) && s.answers.Load() != answersBefore
	if live || onlyBusy {
		return nil
	}
	if err == nil {
		return errors.New("it says that it is not live")
	}
	return err
}

// askLive asks again on a new connection if the first answer is slow, since one connection may be silent while the
// server is well. Triton, for one, serves each HTTP connection on one of a few threads, which loading a model blocks.
func (s *Server) askLive(ctx context.Context) (bool, error) {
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
		live, err := s.conn.Live(ctx)
		if live {
			s.recordRoundTrip(time.Since(start))
		}
		answers <- answer{live: live, err: err}
	}
	askers.Go(ask)
	slow := time.After(s.pool.options.HealthTimeout / 3)
	for {
		select {
		case first := <-answers:
			return first.live, first.err
		case <-slow:
			s.conn.CloseIdleConnections()
			askers.Go(ask)
		}
	}
}

// recordRoundTrip adopts a quicker time at once and a slower one gradually, since a slow check may only have waited
// for a core.
func (s *Server) recordRoundTrip(took time.Duration) {
	if usual := s.RoundTrip(); usual > 0 && took > usual {
		took = usual + min(took-usual, usual)/8
	}
	s.roundTrip.Store(int64(took))
}

func (s *Server) markUp(answering context.Context, first bool) {
	s.suspect.Store(false)
	if !s.up.CompareAndSwap(nil, &uptime{answering}) {
		return
	}
	s.RefreshSoon()
	if !first {
		slog.Info(s.pool.telemetry.subject+" is up", "pool", s.pool.options.Name, "server", s.name)
	}
}

func (s *Server) markDown(cause error, first bool) {
	if !s.Up() && !first {
		return
	}
	s.downCause.Store(&cause)
	s.late.Store(true)
	s.up.Store(nil)
	slog.Warn(s.pool.telemetry.subject+" is down", "pool", s.pool.options.Name, "server", s.name, "cause", cause)
	s.conn.Forget()
}
