package dag

import (
	"context"
	"io"
	"sync/atomic"
)

// resource is an open step or section. A reload shares one that has not changed between the old set and the new, so it
// is closed with the last set that has it.
type resource struct {
	io.Closer
	identity [32]byte // a digest of the keys that it was made from
	files    *fileTracker
	opened   bool         // a section's Open has been called
	refs     atomic.Int32 // the sets that have it
}

func (r *resource) release() error {
	if r.refs.Add(-1) > 0 {
		return nil
	}
	return r.Close()
}

// acquire makes the set the first owner of a new resource.
func (s *Set) acquire(r *resource) {
	r.refs.Add(1)
	s.resources = append(s.resources, r)
}

// takeOver makes the set an owner of an earlier set's resource, which may be nil. It does so, and reports true, only if
// the resource is still open and was made from the same keys and files.
func (s *Set) takeOver(old *resource, identity [32]byte, files *fileTracker) bool {
	if old == nil || old.identity != identity || !old.files.isCurrentFor(files) {
		return false
	}
	for refs := old.refs.Load(); refs > 0; refs = old.refs.Load() {
		if old.refs.CompareAndSwap(refs, refs+1) {
			s.resources = append(s.resources, old)
			return true
		}
	}
	return false
}

// loadStep opens a step, or takes over the same step of the previous set.
func (s *Set) loadStep(ctx context.Context, p *Plan, n *node) (err error) {
	old := s.previous[n.metrics]
	delete(s.previous, n.metrics)
	if s.loadsOnDemand(n) {
		return s.addModel(ctx, p, n, old)
	}
	// A step that depends on other plans or on a section is bound to its own set.
	reusable := len(n.uses) == 0 && s.sections[n.Kind] == nil
	if reusable && s.takeOver(old, n.identity, n.files) {
		n.loaded, _ = old.Closer.(Step)
		n.files = old.files
		s.reusable[n.metrics] = old
		return nil
	}

	n.loaded, err = n.Open(ctx)
	if err != nil {
		return err
	}
	if closer, ok := n.loaded.(io.Closer); ok {
		opened := &resource{Closer: closer, identity: n.identity, files: n.files}
		s.acquire(opened)
		if reusable {
			s.reusable[n.metrics] = opened
		}
	}
	return nil
}

// addSection checks a section, or takes over the same section of the previous set.
func (c *compiler) addSection(ctx context.Context, config SectionConfig) {
	var keys any = config.Section
	if wrapper, ok := keys.(unwrapper); ok {
		keys = wrapper.Unwrap()
	}
	section := &resource{Closer: config.Section, identity: digest(keys), files: &fileTracker{Files: c.Files}}
	if c.Previous != nil {
		if old := c.Previous.sections[config.Kind]; c.set.takeOver(old, section.identity, section.files) {
			c.set.sections[config.Kind] = old
			return
		}
	}

	c.set.acquire(section)
	c.set.sections[config.Kind] = section
	if err := recovering(func() error { return config.Section.Check(ctx, section.files) }); err != nil {
		c.reportAt(config.Kind, config.At, config.Keys, err)
	}
}
