package residency

import (
	"context"
	"errors"
	"sync"
	"time"
)

// A model whose size is only guessed may turn out far larger. So its load is watched, and measured when it ends.

// watchEvery is how often the process is looked at during such a load.
const watchEvery = 20 * time.Millisecond

// outgrownError says that a load was stopped, since it had brought the process close to its limit.
type outgrownError struct{ grown int64 }

func (*outgrownError) Error() string { return "the load has outgrown its room" }

// loadWatched calls load, and cancels it with an *outgrownError before the process passes its limit.
func (g *Manager) loadWatched(ctx context.Context, load func(context.Context) (Instance, error)) (Instance, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	before := g.memory.Resident()
	limit := g.memory.Limit()
	var watcher sync.WaitGroup
	watcher.Go(func() {
		ticks := time.Tick(watchEvery)
		for ctx.Err() == nil {
			select {
			case <-ticks:
			case <-ctx.Done():
			}
			if now := g.memory.Resident(); now > limit-limit/10 && now > before {
				cancel(&outgrownError{grown: now - before})
			}
		}
	})

	instance, err := load(ctx)
	cancel(nil)
	watcher.Wait()
	if outgrown, ok := errors.AsType[*outgrownError](context.Cause(ctx)); ok && err != nil {
		return nil, outgrown
	}
	return instance, err
}

// guessAgain has a model that has outgrown its room start again with more, unless it had all there is.
// The manager's mu must be held.
func (m *Model) guessAgain(grown int64) {
	g := m.manager
	if m.bytes < g.room {
		m.bytes = max(m.bytes+m.bytes/4+1, grown)
		m.guessed = true
		m.startAgain()
		return
	}
	if grown > g.mostRoom {
		m.bytes = grown
		m.guessed = false
	}
	m.fail(g.tooLarge(max(m.bytes, grown)))
}

// measure returns the bytes of an instance that has just loaded. It closes and refuses one that is larger than all
// the room.
func (m *Model) measure(instance Instance) (int64, error) {
	g := m.manager
	bytes := instance.Bytes()
	g.mu.Lock()
	fits := bytes <= max(0, g.mostRoom)
	tooLarge := g.tooLarge(bytes)
	g.mu.Unlock()
	if fits {
		return bytes, nil
	}
	m.closeInstance(instance)
	return bytes, tooLarge
}
