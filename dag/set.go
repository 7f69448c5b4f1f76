package dag

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Set is the plans of one config. An ensemble that several others use is opened once.
type Set struct {
	plans     []*Plan // with the hidden ones
	listed    []*Plan
	byName    map[string]*Plan // by name and by key
	names     []string         // those that an error may suggest, sorted
	apart     map[*Plan]bool
	sections  map[string]*held
	labels    map[[2]string]*Metrics
	steps     map[*Metrics]*held // those that a later set may take over
	spare     map[*Metrics]*held // those of the set before, until this one is open
	awaited   []<-chan struct{}
	holds     []*held
	siblings  siblings
	directory Directory
}

// held is a step or a section that closes with the last set that has it.
type held struct {
	io.Closer
	identity [32]byte
	files    *ledger
	opened   bool // for a section
	sets     atomic.Int32
}

func (s *Set) hold(h *held) *held {
	h.sets.Add(1)
	s.holds = append(s.holds, h)
	return h
}

// takeOver holds what an earlier set has, if that is still open and was made from the same keys and files.
func (s *Set) takeOver(h *held, identity [32]byte, files *ledger) bool {
	if h == nil || h.identity != identity || !h.files.covers(files) {
		return false
	}
	for sets := h.sets.Load(); sets > 0; sets = h.sets.Load() {
		if h.sets.CompareAndSwap(sets, sets+1) {
			s.holds = append(s.holds, h)
			return true
		}
	}
	return false
}

// Plans returns the plans that are not hidden, in the order of their graphs.
func (s *Set) Plans() []*Plan { return s.listed }

// AllPlans returns the hidden ones too.
func (s *Set) AllPlans() []*Plan { return s.plans }

// Plan returns one plan, or an error with the code NotFound.
func (s *Set) Plan(name string) (*Plan, error) {
	if plan := s.byName[name]; plan != nil {
		return plan, nil
	}
	return nil, Errorf(NotFound, "%s", suggest.Unknown("ensemble", name, s.names))
}

// Section returns that of a kind, or nil if it has none.
func (s *Set) Section(kind string) Section {
	if h := s.sections[kind]; h != nil {
		section, _ := h.Closer.(Section)
		return section
	}
	return nil
}

// Awaited returns a channel for each step that was put off with Later.
func (s *Set) Awaited() []<-chan struct{} { return s.awaited }

// Files returns the local paths of the files that the steps and sections have read, sorted.
func (s *Set) Files() (paths []string) {
	add := func(l *ledger) {
		for _, stamp := range l.stamps() {
			paths = append(paths, stamp.path)
		}
	}
	for _, h := range s.sections {
		add(h.files)
	}
	for _, p := range s.plans {
		for _, n := range p.order {
			add(n.files)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}

// Open loads the steps of some plans that are not halted, and of those that they use. If a step may call any plan,
// it loads all. A plan that stands apart and fails to load is halted with its error. Close is owed even if Open fails.
// It must not be called concurrently with itself or with Close.
func (s *Set) Open(ctx context.Context, plans ...*Plan) error {
	if err := s.openSections(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(plans, func(p *Plan) bool { return p.traits.CallsAny }) {
		plans = s.plans
	}
	for _, p := range plans {
		if err := s.openPlan(ctx, p); err != nil && (!s.apart[p] || ctx.Err() != nil) {
			return err
		}
	}
	return s.learnSiblings()
}

// Failure returns why a plan that stands apart did not compile or load. A wait for a server is none.
func (p *Plan) Failure() error {
	if p.broken == nil {
		return nil
	}
	return Reveal(p.pending)
}

// notLoaded is what callers hear of a plan that did not load, since the cause may quote paths and source lines.
func notLoaded(cause error) error {
	return Errorf(Unavailable, "%w", Conceal(cause, "it did not load: the server's log has the cause"))
}

func (s *Set) openSections(ctx context.Context) error {
	for kind, h := range s.sections {
		if !h.opened {
			if err := s.Section(kind).Open(ctx); err != nil {
				return fmt.Errorf("%s: %w", kind, err)
			}
			h.opened = true
		}
	}
	return nil
}

func (s *Set) openPlan(ctx context.Context, p *Plan) error {
	if !p.opened && !p.halted && p.broken == nil {
		p.broken = s.openReachably(ctx, p)
		p.opened = p.broken == nil
		if !p.opened && s.apart[p] {
			p.pending = notLoaded(p.broken)
			p.halted = true
		}
	}
	return p.broken
}

func (s *Set) openSteps(ctx context.Context, p *Plan) error {
	for _, n := range p.order {
		for _, used := range n.uses {
			if err := s.openPlan(ctx, used); err != nil {
				return err
			}
		}
		if err := guarded(func() error { return s.open(ctx, n) }); err != nil {
			return fmt.Errorf("%s: step %q: %w", n.At, n.Name, err)
		}
	}
	if p.cache && p.pending == nil {
		return s.cachePlan(p)
	}
	return nil
}

func (s *Set) open(ctx context.Context, n *node) (err error) {
	switch {
	case n.pending != nil:
		n.step = PerRow(func(*Request, Row, *Row) error { return n.pending })
	case n.blind:
		err = errors.New("it was not checked, so it cannot be opened")
	default:
		err = s.load(ctx, n)
		n.step = n.loaded
		if recheckOf(n) > 0 {
			n.step = witnessed{n.loaded, n.Caching.Recheck > 0}
		}
		if n.Cache && err == nil {
			err = s.cacheStep(n)
		}
	}
	return err
}

// load opens a step, or takes over that of the set before. One that leans on other plans or on a section is bound
// to its own set.
func (s *Set) load(ctx context.Context, n *node) (err error) {
	old := s.spare[n.label]
	free := len(n.uses) == 0 && s.sections[n.Kind] == nil
	delete(s.spare, n.label)
	if free && s.takeOver(old, n.made, n.files) {
		n.loaded, _ = old.Closer.(Step)
		n.files = old.files
		s.steps[n.label] = old
		return nil
	}
	n.loaded, err = n.Open(ctx)
	if err != nil {
		return err
	}
	if closer, ok := n.loaded.(io.Closer); ok {
		if h := s.hold(&held{Closer: closer, identity: n.made, files: n.files}); free {
			s.steps[n.label] = h
		}
	}
	return nil
}

// Close releases what Open loaded, unless a later set has taken it over. No plan may be running.
func (s *Set) Close() error {
	var errs []error
	for _, h := range slices.Backward(s.holds) {
		if h.sets.Add(-1) == 0 {
			errs = append(errs, h.Close())
		}
	}
	// A step that was taken over may lead back to this set, and must not lead on to all its other steps.
	s.holds = nil
	s.steps = nil
	s.spare = nil
	for _, p := range s.plans {
		for _, n := range p.order {
			n.loaded = nil
			n.step = nil
		}
	}
	return errors.Join(errs...)
}
