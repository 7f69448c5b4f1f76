package dag

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Open loads the steps of some plans that are not halted, and of those that they use. If a step may call any plan,
// it loads all. An Isolated plan that fails to load is halted with its error, and the others go on.
// The set must be closed even if Open fails. Open must not be called concurrently with itself or with Close.
func (s *Set) Open(ctx context.Context, plans ...*Plan) error {
	if err := s.openSections(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(plans, func(p *Plan) bool { return p.traits.CallsAny }) {
		plans = s.plans
	}
	for _, p := range plans {
		err := s.openPlan(ctx, p)
		if err != nil && (!s.isolated[p] || ctx.Err() != nil) {
			return err
		}
	}
	if s.demand != nil {
		if err := s.demand.finishOpening(ctx); err != nil {
			return err
		}
	}
	return s.learnSiblings()
}

func (s *Set) openSections(ctx context.Context) error {
	for kind, section := range s.sections {
		if section.opened {
			continue
		}
		if err := s.Section(kind).Open(ctx); err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
		section.opened = true
	}
	return nil
}

// openPlan opens a plan at most once, and returns why it did not load.
func (s *Set) openPlan(ctx context.Context, p *Plan) error {
	if p.opened || p.halted || p.loadErr != nil {
		return p.loadErr
	}
	p.loadErr = underOpening(ctx, p, OpeningOf(ctx), func(ctx context.Context) error { return s.openSteps(ctx, p) })
	p.opened = p.loadErr == nil
	if !p.opened && s.isolated[p] {
		p.haltAsNotLoaded()
	}
	return p.loadErr
}

// haltAsNotLoaded has a plan refuse all rows because of its loadErr.
func (p *Plan) haltAsNotLoaded() {
	p.pending = notLoaded(p.loadErr)
	p.halted = true
}

// notLoaded is what callers hear of a plan that did not load, since the cause may quote paths and source lines.
func notLoaded(cause error) error {
	return Errorf(Unavailable, "%w", Conceal(cause, "it did not load: the server's log has the cause"))
}

func (s *Set) openSteps(ctx context.Context, p *Plan) error {
	for _, n := range p.order {
		for _, used := range n.uses {
			if err := s.openPlan(ctx, used); err != nil {
				return err
			}
		}
		if err := recovering(func() error { return s.openStep(ctx, p, n) }); err != nil {
			return fmt.Errorf("%s: step %q: %w", n.At, n.Name, err)
		}
	}
	if s.demand != nil {
		p.models = modelsRunBy(p.order)
	}
	if p.wantsCache && p.pending == nil {
		return s.cachePlan(p)
	}
	return nil
}

// openStep sets what a run calls for a step: the loaded step with its sketches and its cache, or a stand-in that fails
// every row if its Check was deferred.
func (s *Set) openStep(ctx context.Context, p *Plan, n *node) error {
	if n.pending != nil {
		n.step = PerRow(func(*Request, Row, *Row) error { return n.pending })
		return nil //nolint:nilerr // the rows get the error, and the plan opens
	}
	if n.portsUnknown {
		return errors.New("it was not checked, so it cannot be opened")
	}
	if err := s.loadStep(ctx, p, n); err != nil {
		return err
	}
	n.step = n.loaded
	if s.demand != nil && n.runsPerResponse {
		n.step = holdStreamingModels(p, n, n.step)
	}
	if recheckOf(n) > 0 {
		n.step = sketchingStep{Step: n.step, drifts: n.Caching.Recheck > 0}
	}
	if n.Cache {
		return s.cacheStep(n)
	}
	return nil
}

// Close releases what Open loaded, unless a later set has taken it over. No plan may be running.
func (s *Set) Close() error {
	if s.demand != nil {
		s.demand.endLoads()
	}
	var errs []error
	for _, r := range slices.Backward(s.resources) {
		errs = append(errs, r.release())
	}
	// A step that was taken over may point back to this set, and must not keep all its other steps in memory that way.
	s.resources = nil
	s.reusable = nil
	s.previous = nil
	for _, p := range s.plans {
		for _, n := range p.order {
			n.loaded = nil
			n.step = nil
		}
	}
	return errors.Join(errs...)
}
