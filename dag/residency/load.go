package residency

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// startLoad loads a queued model in the background, which adds some bytes. The manager's mu must be held.
func (m *Model) startLoad(cost int64) {
	g := m.manager
	load := m.asker.Load
	if m.spec.Guessed {
		unwatched := load
		load = func(ctx context.Context) (Instance, error) { return g.loadWatched(ctx, unwatched) }
	}
	if m.guessed {
		m.bytes = cost
	}
	m.touch()
	m.setState(Loading)
	release := g.memory.Reserve(cost)

	go func() {
		start := time.Now()
		instance, err := load(Holding(context.Background(), m)) // the load is for all callers, so it has the context of none
		took := time.Since(start)
		var measured int64
		if err == nil {
			measured, err = m.measure(instance)
		}
		release()
		m.logLoad(took, err)

		g.mu.Lock()
		defer g.scheduleAndUnlock()
		if measured > 0 {
			m.bytes = measured
			m.guessed = false
		}
		m.endLoad(instance, took, err)
	}()
}

func (m *Model) logLoad(took time.Duration, err error) {
	_, outgrown := errors.AsType[*outgrownError](err)
	switch {
	case err == nil:
		slog.Info("model loaded on demand", append(m.logFacts(), "took", took.Round(time.Millisecond))...)
	case outgrown:
		slog.Warn("a load was stopped to keep within --max-memory", m.logFacts()...)
	case !errors.Is(err, ErrAbandoned):
		slog.Error("a model did not load on demand", append(m.logFacts(), "cause", err)...)
	}
}

// endLoad gives the waiters the outcome of a load. The manager's mu must be held.
func (m *Model) endLoad(instance Instance, took time.Duration, err error) {
	switch outgrown, didOutgrow := errors.AsType[*outgrownError](err); {
	case didOutgrow:
		m.guessAgain(outgrown.grown)
	case errors.Is(err, ErrAbandoned):
		m.startAgain()
	case err != nil:
		m.fail(err)
	default:
		m.instance = instance
		m.failure = failure{}
		m.counts.Loads++
		m.counts.LastLoad = took
		m.series.recordLoad(m.bytes, took)
		m.touch()
		m.answer(nil, everyWaiter) // before anything can evict it again
		m.setState(Loaded)
	}
}

// startAgain queues a model whose load has been given up, if callers still wait. The manager's mu must be held.
func (m *Model) startAgain() {
	if len(m.waiters) > 0 {
		m.asker = m.waiters[len(m.waiters)-1]
	}
	m.setState(Unloaded)
	m.enqueueIfWanted()
}

// startUnload unloads an idle model in the background. The manager's mu must be held.
func (m *Model) startUnload(evicted bool) {
	instance := m.instance
	m.instance = nil
	m.setState(Unloading)

	go func() {
		m.closeInstance(instance)
		instance = nil                // for the collector
		m.manager.memory.Reserve(0)() // so that the memory is measured afresh
		slog.Info("model unloaded", append(m.logFacts(), "evicted", evicted)...)

		m.manager.mu.Lock()
		defer m.manager.scheduleAndUnlock()
		m.counts.Unloads++
		if evicted {
			m.counts.Evictions++
		}
		m.series.recordUnload(m.bytes, evicted)
		m.setState(Unloaded)
		m.enqueueIfWanted()
	}()
}

func (m *Model) closeInstance(instance Instance) {
	if err := instance.Close(); err != nil {
		slog.Warn("a model did not close cleanly", append(m.logFacts(), "cause", err)...)
	}
}

func (m *Model) logFacts() []any { return []any{"ensemble", m.spec.Ensemble, "step", m.spec.Step} }
