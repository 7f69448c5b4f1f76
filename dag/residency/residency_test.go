package residency_test

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tutti-gateway/tutti/dag/residency"
)

const loadTime = time.Second

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// machine is a process's memory. As with mapped weights, it does not see its models unless a test says so.
type machine struct {
	t       *testing.T
	manager *residency.Manager
	room    int64
	models  []*model

	held, reserved, unseen, resident atomic.Int64
}

func (h *machine) Limit() int64 { return h.room }

func (h *machine) Resident() int64 { return h.resident.Load() }

func (h *machine) Spare() int64 { return h.room - h.held.Load() - h.reserved.Load() }

func (h *machine) Reserve(bytes int64) func() {
	h.reserved.Add(bytes)
	return func() { h.reserved.Add(-bytes) }
}

// inRoom runs a test on a fake clock.
func inRoom(t *testing.T, room int64, test func(*testing.T, *machine)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		h := &machine{t: t, room: room}
		h.manager = residency.New(h)
		defer h.manager.Close()
		test(t, h)
		for _, m := range h.models {
			_ = m.Close()
		}
		if h.unseen.Load() != 0 || h.reserved.Load() != 0 {
			t.Errorf("%d bytes are still loaded, and %d reserved", h.unseen.Load(), h.reserved.Load())
		}
	})
}

// model is its own instance.
type model struct {
	*residency.Model
	machine  *machine
	bytes    int64 // what it really takes
	measured int64

	tries, running atomic.Int64
	broken, inUse  atomic.Bool // inUse is a sequence under way
}

type instance struct{ *model }

func (i instance) Bytes() int64 { return i.measured }

func (i instance) HoldsState() bool { return i.inUse.Load() }

func (i instance) Close() error {
	if i.running.Load() > 0 {
		i.machine.t.Error("a model was closed while it ran")
	}
	time.Sleep(loadTime / 10)
	i.machine.unseen.Add(-i.bytes)
	return nil
}

func (h *machine) addSpec(spec residency.Spec, bytes int64) *model {
	m := &model{Model: h.manager.Add(spec), machine: h, bytes: bytes}
	h.models = append(h.models, m)
	return m
}

func (h *machine) add(name string, bytes int64) *model {
	return h.addSpec(residency.Spec{Ensemble: name, Bytes: bytes}, bytes)
}

func (m *model) load(context.Context) (residency.Instance, error) {
	m.tries.Add(1)
	if m.machine.unseen.Add(m.bytes) > m.machine.room {
		m.machine.t.Error("the models take more than the room")
	}
	time.Sleep(loadTime)
	if m.broken.Load() {
		m.machine.unseen.Add(-m.bytes)
		return nil, errors.New("broken")
	}
	return instance{m}, nil
}

// run uses the model for a time, and then calls the first of the others from within, and so on.
func (m *model) run(ctx context.Context, took time.Duration, others ...*model) error {
	if _, err := m.Acquire(ctx, residency.Call{Load: m.load}); err != nil {
		return err
	}
	defer m.Release()
	m.running.Add(1)
	defer m.running.Add(-1)
	time.Sleep(took)
	if len(others) == 0 {
		return nil
	}
	return others[0].run(residency.Holding(ctx, m.Model), took, others[1:]...)
}

// call is run for a call that must succeed within a minute.
func (m *model) call(took time.Duration, others ...*model) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if err := m.run(ctx, took, others...); err != nil {
		m.machine.t.Errorf("%s: %v", m.Status().Ensemble, err)
	}
}

// keepBusy has calls overlap, so that the model is never idle by itself, until stop is called.
func (m *model) keepBusy(others ...*model) (stop func()) {
	var stopped atomic.Bool
	var callers sync.WaitGroup
	for i := range 3 {
		callers.Go(func() {
			for !stopped.Load() {
				m.call(time.Duration(101+i*36)*time.Millisecond, others...)
			}
		})
	}
	time.Sleep(5 * loadTime)
	return func() {
		stopped.Store(true)
		callers.Wait()
	}
}

func (h *machine) expectLoaded(names ...string) {
	h.t.Helper()
	time.Sleep(loadTime)
	var loaded []string
	for _, m := range h.models {
		if status := m.Status(); status.State == residency.Loaded {
			loaded = append(loaded, status.Ensemble)
		}
	}
	if !slices.Equal(loaded, names) {
		h.t.Errorf("%q are loaded, and expected %q", loaded, names)
	}
}

func TestCallersShareOneLoadThatOutlastsTheFirst(t *testing.T) {
	inRoom(t, 10, func(t *testing.T, h *machine) {
		m := h.add("a", 1)
		hasty, cancel := context.WithTimeout(t.Context(), loadTime/2)
		defer cancel()
		var callers sync.WaitGroup
		callers.Go(func() {
			if err := m.run(hasty, 0); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the hasty caller got %v", err)
			}
		})
		synctest.Wait()
		for range 20 {
			callers.Go(func() { m.call(0) })
		}
		callers.Wait()
		if m.tries.Load() != 1 {
			t.Errorf("%d loads", m.tries.Load())
		}
	})
}

func TestTheLongestUnusedIsEvicted(t *testing.T) {
	inRoom(t, 3, func(t *testing.T, h *machine) {
		a := h.add("a", 1)
		b := h.add("b", 1)
		c := h.add("c", 1)
		d := h.add("d", 1)
		for _, m := range []*model{a, b, c, a, d} {
			m.call(0)
		}
		h.expectLoaded("a", "c", "d")
		h.add("double", 2).call(0)
		h.expectLoaded("d", "double")
		if counts := b.Status().Counts; counts.Loads != 1 || counts.Evictions != 1 {
			t.Errorf("%+v", counts)
		}
	})
}

func TestThePeakOfALoadNeedsRoomOnlyWhileItLasts(t *testing.T) {
	inRoom(t, 4, func(_ *testing.T, h *machine) {
		h.add("old", 2).call(0)
		h.addSpec(residency.Spec{Ensemble: "peaked", Bytes: 1, Transient: 2}, 1).call(0)
		h.expectLoaded("peaked")
		h.add("new", 3).call(0)
		h.expectLoaded("peaked", "new")
	})
}

func TestAModelInUseIsPassedOver(t *testing.T) {
	inRoom(t, 2, func(_ *testing.T, h *machine) {
		slow := h.add("slow", 1)
		idle := h.add("idle", 1)
		var caller sync.WaitGroup
		caller.Go(func() { slow.call(time.Hour) })
		synctest.Wait()
		idle.call(loadTime)
		h.add("new", 1).call(0)
		h.expectLoaded("slow", "new")
		caller.Wait()
	})
}

func TestSteadyTrafficDoesNotStarveANewcomer(t *testing.T) {
	inRoom(t, 2, func(_ *testing.T, h *machine) {
		defer h.add("a", 1).keepBusy()()
		defer h.add("b", 1).keepBusy()()
		h.add("new", 2).call(0)
	})
}

func TestCallsBetweenModelsNeitherStarveANewcomerNorWaitForIt(t *testing.T) {
	for _, bytes := range []int64{1, 2} {
		inRoom(t, 2, func(_ *testing.T, h *machine) {
			defer h.add("outer", 1).keepBusy(h.add("inner", 1))()
			h.add("new", bytes).call(0)
		})
	}
}

func TestModelsThatWaitForEachOthersRoomAreNotDeadlocked(t *testing.T) {
	inRoom(t, 2, func(t *testing.T, h *machine) {
		inner := h.add("inner", 1)
		errs := make(chan error)
		for _, outer := range []*model{h.add("a", 1), h.add("b", 1)} {
			go func() { errs <- outer.run(t.Context(), time.Second, inner) }()
		}
		first := <-errs
		second := <-errs
		if !errors.Is(first, residency.ErrNoRoom) || second != nil {
			t.Errorf("expected one refusal and then one answer, but got %v and %v", first, second)
		}
	})
}

func TestWhatCanNeverFitIsRefusedAndEvictsNothing(t *testing.T) {
	inRoom(t, 3, func(t *testing.T, h *machine) {
		small := h.add("small", 2)
		small.call(0)
		start := time.Now()
		for _, err := range []error{h.add("huge", 4).run(t.Context(), 0), small.run(t.Context(), 0, h.add("inner", 2))} {
			if _, ok := errors.AsType[*residency.TooLargeError](err); !ok || !strings.Contains(err.Error(), "--max-memory") {
				t.Errorf("got %v", err)
			}
		}
		if time.Since(start) > 0 {
			t.Error("a refusal had to wait")
		}
		h.expectLoaded("small")
	})
}

func TestAModelOutwaitsABurstButNotAGrownProcess(t *testing.T) {
	inRoom(t, 3, func(t *testing.T, h *machine) {
		m := h.add("a", 2)
		h.manager.Measure()
		h.held.Store(2)
		if _, ok := errors.AsType[*residency.TooLargeError](m.run(t.Context(), 0)); !ok {
			t.Error("it was not refused")
		}
		m.Retry()
		time.AfterFunc(3*time.Second, func() { h.held.Store(0) })
		m.call(0)
	})
}

func TestAModelThatJustFitsSurvivesALittleGrowth(t *testing.T) {
	inRoom(t, 100, func(_ *testing.T, h *machine) {
		h.add("first", 10).call(0)
		h.held.Store(5)
		h.add("whole", 100).call(0)
		h.expectLoaded("whole")
	})
}

func TestAFailedLoadIsTriedAgainAfterGrowingPauses(t *testing.T) {
	inRoom(t, 1, func(t *testing.T, h *machine) {
		m := h.add("a", 1)
		m.broken.Store(true)
		for range 1000 {
			if _, ok := errors.AsType[*residency.LoadError](m.run(t.Context(), 0)); !ok {
				t.Fatal("expected a LoadError")
			}
			time.Sleep(100 * time.Millisecond)
		}
		if m.tries.Load() != 7 { // after 0, 1, 3, 7, 15, 31 and 63 of those 100 seconds
			t.Errorf("%d tries", m.tries.Load())
		}
		m.broken.Store(false)
		time.Sleep(time.Minute)
		m.call(0)
	})
}

func TestASequenceKeepsItsModelUntilItEnds(t *testing.T) {
	inRoom(t, 1, func(t *testing.T, h *machine) {
		stateful := h.add("stateful", 1)
		other := h.add("other", 1)
		stateful.call(0)
		stateful.inUse.Store(true)
		var caller sync.WaitGroup
		caller.Go(func() { other.call(0) })
		h.expectLoaded("stateful")

		if _, err := stateful.Acquire(t.Context(), residency.Call{Continues: true}); err != nil {
			t.Fatal(err)
		}
		stateful.Release()
		stateful.inUse.Store(false) // it expires, and nobody is told
		caller.Wait()
		h.expectLoaded("other")
	})
}

func TestAModelThatNobodyWaitsForLeavesTheQueue(t *testing.T) {
	inRoom(t, 3, func(t *testing.T, h *machine) {
		stateful := h.add("stateful", 2)
		stateful.call(0)
		stateful.inUse.Store(true)
		hasty, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_ = h.add("large", 2).run(hasty, 0)
		h.add("small", 1).call(0)
		h.expectLoaded("stateful", "small")
	})
}

func TestSharedModelsCountOnce(t *testing.T) {
	inRoom(t, 2, func(_ *testing.T, h *machine) {
		h.add("other", 1).call(0)
		for _, name := range []string{"a", "b"} {
			h.addSpec(residency.Spec{Ensemble: name, Bytes: 1, SharedAs: "file"}, 0).call(0)
		}
		h.expectLoaded("other", "a", "b")
		h.add("whole", 2).call(0)
		h.expectLoaded("whole")
	})
}

func TestAGuessGivesWayToAMeasurement(t *testing.T) {
	inRoom(t, 10, func(t *testing.T, h *machine) {
		m := h.addSpec(residency.Spec{Ensemble: "guessed", Bytes: 1000, Guessed: true}, 4)
		m.measured = 4
		m.call(0)
		h.add("other", 6).call(0)
		h.expectLoaded("guessed", "other")
		if usage := h.manager.Usage(); usage.Used != 10 {
			t.Errorf("%+v", usage)
		}
	})
}

func TestALoadThatOutgrowsItsGuessStartsAgainWithRoom(t *testing.T) {
	for bytes, fits := range map[int64]bool{70: true, 500: false} {
		inRoom(t, 100, func(t *testing.T, h *machine) {
			other := h.add("other", 60)
			other.call(0)
			m := h.addSpec(residency.Spec{Ensemble: "guessed", Bytes: 5, Guessed: true}, 0)
			grow := func(ctx context.Context) (residency.Instance, error) {
				for grown := int64(0); grown < bytes && ctx.Err() == nil; grown++ {
					h.resident.Store(h.unseen.Load() + grown)
					if h.Resident() > h.room {
						t.Error("the process has passed its limit")
					}
					time.Sleep(10 * time.Millisecond)
				}
				h.resident.Store(0)
				return instance{m}, ctx.Err()
			}
			_, err := m.Acquire(t.Context(), residency.Call{Load: grow})
			if err == nil {
				m.Release()
			}
			_, refused := errors.AsType[*residency.TooLargeError](err)
			if (err == nil) != fits || refused == fits || other.Status().Evictions != 1 {
				t.Errorf("%d bytes: %v, and the other is %s", bytes, err, other.Status().State)
			}
		})
	}
}

func TestModelsGoWhenTheProcessGrows(t *testing.T) {
	inRoom(t, 3, func(_ *testing.T, h *machine) {
		for _, name := range []string{"a", "b", "c"} {
			h.add(name, 1).call(0)
		}
		h.held.Store(100)
		h.expectLoaded("c")
	})
}

func TestUnloadWaitsForUsersAndLaterCallersLoadAgain(t *testing.T) {
	inRoom(t, 1, func(t *testing.T, h *machine) {
		m := h.add("a", 1)
		stop := m.keepBusy()
		if err := m.Unload(t.Context()); err != nil {
			t.Error(err)
		}
		stop()
		if counts := m.Status().Counts; counts.Loads != 2 || counts.Unloads != 1 || counts.Evictions != 0 {
			t.Errorf("%+v", counts)
		}
	})
}

// Callers here mix plain calls, calls between models, early exits and unloads. The machine checks the room.
func TestAnyTrafficIsAnsweredWithinTheRoom(t *testing.T) {
	for seed := range uint64(30) {
		inRoom(t, 6, func(t *testing.T, h *machine) {
			for i := range int64(8) {
				h.add(string(rune('a'+i)), 1+i%3)
			}
			var callers sync.WaitGroup
			for caller := range uint64(8) {
				callers.Go(func() {
					random := rand.New(rand.NewPCG(seed, caller))
					for range 30 {
						h.actAtRandom(t, random)
					}
				})
			}
			callers.Wait()
		})
	}
}

func (h *machine) actAtRandom(t *testing.T, random *rand.Rand) {
	t.Helper()
	pick := func() *model { return h.models[random.IntN(len(h.models))] }
	took := time.Duration(random.IntN(500)) * time.Millisecond
	action := random.IntN(10)
	patience := time.Minute
	if action == 0 {
		patience = took
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()

	var err error
	switch action {
	case 0:
		_ = pick().run(ctx, took)
	case 1:
		err = pick().Unload(ctx)
	case 2, 3:
		err = pick().run(ctx, took, pick())
	default:
		pick().call(took)
	}
	if err != nil && !errors.Is(err, residency.ErrNoRoom) {
		t.Errorf("action %d: %v", action, err)
	}
}
