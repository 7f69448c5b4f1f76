package residency

import (
	"context"
	"io"
	"slices"
	"time"
)

// State is where a model is on its way into memory and out.
type State string

// The states, in the order in which a model goes through them.
const (
	Unloaded  State = "unloaded"
	Queued    State = "queued" // it waits for room
	Loading   State = "loading"
	Loaded    State = "loaded"
	Unloading State = "unloading"
)

// Spec describes a model to its manager.
type Spec struct {
	// Ensemble and Step name the model in metrics and in the log.
	Ensemble, Step string
	// Bytes is the memory that the model takes once it has loaded. A model of 0 bytes is never evicted.
	Bytes int64
	// Transient is how many more bytes it takes while it loads.
	Transient int64
	// Guessed says that Bytes only stands in until an Instance has been measured, and so is no reason for a refusal.
	Guessed bool
	// SharedAs, if not empty, is the same for models that share one copy in memory.
	SharedAs string
	// Replaces, if not nil, is the model whose counts this one goes on from.
	Replaces *Model
}

// An Instance is a model in memory.
type Instance interface {
	io.Closer
	// Bytes returns the memory that the instance takes, or 0 if that cannot be measured.
	Bytes() int64
	// HoldsState reports whether unloading would lose a sequence that is under way. It must be quick.
	HoldsState() bool
}

// Call is what a caller says as it acquires a model.
type Call struct {
	// Load loads the model, for this caller and all others. Its context has no deadline.
	Load func(context.Context) (Instance, error)
	// Continues says that the call belongs to a sequence that has started, which must be able to end.
	Continues bool
}

// Model is something that can be loaded and unloaded any number of times.
type Model struct {
	manager *Manager
	spec    Spec
	series  series

	// The manager's mu guards the fields below.
	state    State
	changed  chan struct{} // closed and replaced when the state changes
	bytes    int64
	guessed  bool
	instance Instance  // nil unless the state is Loaded
	users    int       // the callers that have acquired it and not released it
	waiters  []*waiter // the callers that wait to acquire it
	asker    *waiter   // the latest of them, whose Load is used even if it has left
	lastUse  uint64    // in the manager's uses
	// draining keeps new callers waiting, since the model is to be evicted once its users have left.
	draining bool
	// dismissed is draining because of Unload or Close.
	dismissed bool
	closed    bool
	// lastWait is when a waiter last left.
	lastWait time.Time
	// crowdedSince is when the queued model first did not fit although no other was in memory, or zero.
	crowdedSince time.Time
	failure      failure
	counts       Counts
}

// waiter is one call of Acquire that could not be answered at once.
type waiter struct {
	Call
	// holds has the models that the caller keeps in use while it waits.
	holds []*Model
	// answer gets nil once the waiter has been made a user, or else its error.
	answer chan error
}

func (w *waiter) isNested() bool { return len(w.holds) > 0 }

// Add returns a model that is not loaded. It must be closed.
func (g *Manager) Add(spec Spec) *Model {
	m := &Model{
		manager: g,
		series:  newSeries(spec),
		state:   Unloaded,
		changed: make(chan struct{}),
		bytes:   spec.Bytes,
		guessed: spec.Guessed,
	}
	if spec.Replaces != nil {
		m.counts = spec.Replaces.Status().Counts
		spec.Replaces = nil // or every model would keep all before it
	}
	m.spec = spec
	return m
}

type holdsKey struct{}

// Holding returns a context for calls that are made while some models are in use, and that those wait for.
// It keeps such a call from waiting for one of those models to be unloaded.
func Holding(ctx context.Context, models ...*Model) context.Context {
	return context.WithValue(ctx, holdsKey{}, slices.Concat(heldBy(ctx), models))
}

func heldBy(ctx context.Context) []*Model {
	models, _ := ctx.Value(holdsKey{}).([]*Model)
	return models
}

// Acquire returns the loaded model, which stays loaded until Release. All who ask meanwhile share one load, which goes
// on if they leave. The error is that of ctx, a *LoadError, a *TooLargeError or ErrNoRoom.
func (m *Model) Acquire(ctx context.Context, call Call) (Instance, error) {
	g := m.manager
	g.mu.Lock()
	if m.state == Loaded && (call.Continues || !m.draining) {
		defer g.mu.Unlock()
		m.addUser()
		return m.instance, nil
	}
	if err := m.refusal(); err != nil {
		g.mu.Unlock()
		return nil, err
	}

	w := &waiter{Call: call, holds: heldBy(ctx), answer: make(chan error, 1)}
	m.waiters = append(m.waiters, w)
	m.asker = w
	m.enqueueIfWanted()
	g.scheduleAndUnlock()
	defer m.series.recordWait(ctx, time.Now())
	return m.await(ctx, w)
}

func (m *Model) await(ctx context.Context, w *waiter) (Instance, error) {
	g := m.manager
	var err error
	select {
	case err = <-w.answer:
		g.mu.Lock()
	case <-ctx.Done():
		g.mu.Lock()
		m.answer(ctx.Err(), func(other *waiter) bool { return other == w })
		err = <-w.answer // which may have come just before
	}
	defer g.scheduleAndUnlock()
	m.lastWait = time.Now()
	if err != nil {
		return nil, err
	}
	return m.instance, nil
}

// Release ends a use that Acquire began.
func (m *Model) Release() {
	g := m.manager
	g.mu.Lock()
	m.users--
	m.touch()
	if m.users == 0 && (m.draining || len(g.queue) > 0) {
		g.schedule()
	}
	g.mu.Unlock()
}

// Unload returns once the model is out of memory, for which it waits until its users have left. Its next caller loads
// it again.
func (m *Model) Unload(ctx context.Context) error {
	g := m.manager
	g.mu.Lock()
	if m.state == Queued && len(m.waiters) == 0 {
		m.setState(Unloaded)
	}
	for m.state == Loading || m.state == Loaded || m.state == Unloading {
		m.dismissed = true
		unloads := m.counts.Unloads
		changed := m.changed
		g.scheduleAndUnlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
		g.mu.Lock()
		if m.counts.Unloads > unloads { // a caller may be loading it again already
			break
		}
	}
	g.scheduleAndUnlock()
	return nil
}

// Close unloads a model that has no callers left, whatever state it holds.
func (m *Model) Close() error {
	m.manager.mu.Lock()
	m.closed = true
	m.manager.mu.Unlock()
	return m.Unload(context.Background())
}

// Retry lets the next caller load a model whose last load has failed, with no pause.
func (m *Model) Retry() {
	m.manager.mu.Lock()
	defer m.manager.mu.Unlock()
	m.failure = failure{}
}

// Counts are what has happened to a model since the process started.
type Counts struct {
	Loads, Failures uint64
	// Unloads includes Evictions, which are the unloads for want of memory.
	Unloads, Evictions uint64
	// LastLoad is how long the latest load that succeeded took.
	LastLoad time.Duration
}

// Status is a snapshot of a model.
type Status struct {
	Ensemble, Step string
	State          State
	// Bytes is the memory that the model is counted as while it is loaded.
	Bytes int64
	// Users and Waiters count the calls that run on the model, and those that wait for it.
	Users, Waiters int
	// Refusal is the error that a caller would get at once, or nil.
	Refusal error
	Counts
}

// Status returns a snapshot of the model.
func (m *Model) Status() Status {
	m.manager.mu.Lock()
	defer m.manager.mu.Unlock()
	return Status{
		Ensemble: m.spec.Ensemble,
		Step:     m.spec.Step,
		State:    m.state,
		Bytes:    m.bytes,
		Users:    m.users,
		Waiters:  len(m.waiters),
		Refusal:  m.refusal(),
		Counts:   m.counts,
	}
}

// The methods below need the manager's mu.

// peak returns the bytes that the model takes while it loads.
func (m *Model) peak() int64 { return m.bytes + m.spec.Transient }

func (m *Model) touch() {
	m.manager.uses++
	m.lastUse = m.manager.uses
}

func (m *Model) addUser() {
	m.users++
	m.touch()
}

// answer ends the wait of the waiters that match. With a nil error it makes them users.
func (m *Model) answer(err error, matches func(*waiter) bool) {
	m.waiters = slices.DeleteFunc(m.waiters, func(w *waiter) bool {
		if !matches(w) {
			return false
		}
		if err == nil {
			m.addUser()
		}
		w.answer <- err
		return true
	})
}

func everyWaiter(*waiter) bool { return true }

func (m *Model) enqueueIfWanted() {
	if m.state == Unloaded && len(m.waiters) > 0 {
		m.setState(Queued)
	}
}

// setState also keeps the manager's lists in step.
func (m *Model) setState(state State) {
	g := m.manager
	isThis := func(other *Model) bool { return other == m }
	if m.state == Queued {
		g.queue = slices.DeleteFunc(g.queue, isThis)
	}
	switch state {
	case Queued:
		g.queue = append(g.queue, m)
		m.crowdedSince = time.Time{}
	case Loading:
		g.resident = append(g.resident, m)
	case Unloaded:
		g.resident = slices.DeleteFunc(g.resident, isThis)
		m.draining = false
		m.dismissed = false
	}
	if len(m.waiters) == 0 {
		m.asker = nil // with its request
	}
	m.state = state
	close(m.changed)
	m.changed = make(chan struct{})
}

// isIdle reports whether the model could be unloaded now.
func (m *Model) isIdle() bool { return m.state == Loaded && m.users == 0 && !m.holdsState() }

func (m *Model) holdsState() bool { return m.state == Loaded && !m.closed && m.instance.HoldsState() }
