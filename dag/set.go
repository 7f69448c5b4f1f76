package dag

import (
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Set is the plans of one config. An ensemble that several others use is opened once.
type Set struct {
	plans     []*Plan          // all plans
	listed    []*Plan          // the plans that are not hidden
	byName    map[string]*Plan // by name and by key
	names     []string         // the names that an error may suggest, sorted
	isolated  map[*Plan]bool   // the plans whose graphs are Isolated
	directory Directory
	awaited   []<-chan struct{} // see Awaited
	siblings  siblingState
	metrics   map[metricsKey]*Metrics
	demand    *demandState // nil unless models are loaded on demand

	sections  map[string]*resource // by kind
	resources []*resource          // what the set must release, in the order of acquiring
	// A step is known across reloads by its *Metrics, which stay the same for a name.
	reusable map[*Metrics]*resource // the steps that a later set may take over
	previous map[*Metrics]*resource // the previous set's reusable steps, until this set has opened its own
}

func newSet(graphs []Graph, options Options) *Set {
	s := &Set{
		byName:    map[string]*Plan{},
		isolated:  map[*Plan]bool{},
		directory: options.Directory,
		metrics:   map[metricsKey]*Metrics{},
		demand:    newDemandState(options),
		sections:  map[string]*resource{},
		reusable:  map[*Metrics]*resource{},
	}
	for _, g := range graphs {
		if !g.KeysOnly {
			s.names = append(s.names, g.Name)
		}
	}
	s.names = slices.Compact(slices.Sorted(slices.Values(s.names)))
	if options.Previous != nil {
		s.previous = maps.Clone(options.Previous.reusable)
	}
	return s
}

// Plans returns the plans that are not hidden, in the order of their graphs.
func (s *Set) Plans() []*Plan { return s.listed }

// AllPlans returns all plans, including the hidden ones.
func (s *Set) AllPlans() []*Plan { return s.plans }

// Plan returns one plan, or an error with the code NotFound.
func (s *Set) Plan(name string) (*Plan, error) {
	if plan := s.byName[name]; plan != nil {
		return plan, nil
	}
	return nil, Errorf(NotFound, "%s", suggest.Unknown("ensemble", name, s.names))
}

// Section returns the section of a kind, or nil if the kind has none.
func (s *Set) Section(kind string) Section {
	if s.sections[kind] == nil {
		return nil
	}
	section, _ := s.sections[kind].Closer.(Section)
	return section
}

// Awaited returns a channel for each step whose Check was Deferred, which is closed when compiling again is worth a try.
func (s *Set) Awaited() []<-chan struct{} { return s.awaited }

// Files returns the local paths of the files that the steps and sections have read, sorted.
func (s *Set) Files() (paths []string) {
	add := func(tracker *fileTracker) {
		for _, file := range tracker.tracked() {
			paths = append(paths, file.path)
		}
	}
	for _, section := range s.sections {
		add(section.files)
	}
	for _, p := range s.plans {
		for _, n := range p.order {
			add(n.files)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(paths)))
}
