package dag

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Set is the plans of one config. An ensemble that several others use is opened once.
type Set struct {
	plans    []*Plan
	byName   map[string]*Plan
	sections map[string]Section
	awaited  []<-chan struct{}
	closers  []io.Closer
	opened   bool // the sections
}

// Plans returns the plans in the order of their graphs.
func (s *Set) Plans() []*Plan { return s.plans }

// Plan returns one plan, or an error with the code NotFound.
func (s *Set) Plan(name string) (*Plan, error) {
	if plan := s.byName[name]; plan != nil {
		return plan, nil
	}
	return nil, Errorf(NotFound, "%s", suggest.Unknown("ensemble", name, slices.Sorted(maps.Keys(s.byName))))
}

// Section returns that of a kind, or nil if it has none.
func (s *Set) Section(kind string) Section { return s.sections[kind] }

// Awaited returns a channel for each step that was put off with Later.
func (s *Set) Awaited() []<-chan struct{} { return s.awaited }

// Open loads the steps of some plans that are not halted, and of those that they use. Close is owed even if it fails.
// It must not be called concurrently with itself or with Close.
func (s *Set) Open(ctx context.Context, plans ...*Plan) error {
	if !s.opened {
		s.opened = true
		for kind, section := range s.sections {
			if err := section.Open(ctx); err != nil {
				return fmt.Errorf("%s: %w", kind, err)
			}
		}
	}
	for _, p := range plans {
		if p.opened || p.halted {
			continue
		}
		for _, n := range p.order {
			if err := s.Open(ctx, n.uses...); err != nil {
				return err
			}
			if err := guarded(func() error { return s.open(ctx, n) }); err != nil {
				return fmt.Errorf("%s: step %q: %w", n.At, n.Name, err)
			}
		}
		p.opened = true
	}
	return nil
}

func (s *Set) open(ctx context.Context, n *node) error {
	if n.pending != nil {
		n.step = PerRow(func(*Request, Row, *Row) error { return n.pending })
		return nil
	}
	if n.blind {
		return errors.New("it was not checked, so it cannot be opened")
	}
	step, err := n.Open(ctx)
	if err != nil {
		return err
	}
	n.step = step
	if closer, ok := step.(io.Closer); ok {
		s.closers = append(s.closers, closer)
	}
	return nil
}

// Close releases what Open loaded. No plan may be running.
func (s *Set) Close() error {
	var errs []error
	for _, closer := range slices.Backward(s.closers) {
		errs = append(errs, closer.Close())
	}
	s.closers = nil
	return errors.Join(errs...)
}
