package dag

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Versioned is a Step whose answers depend on something that may change while it is open.
type Versioned interface {
	// Version names what would answer now. The second result is false if that is not known, or is left to chance.
	Version() (string, bool)
}

// Version returns a function that is Versioned.Version for all that an open plan runs, or nil if nothing has a version.
func (p *Plan) Version() func() (string, bool) { return versionOf(p.order...) }

// versionedSteps returns the steps that have a version, among some steps and all that they use.
func versionedSteps(nodes []*node) (all []Versioned) {
	for _, n := range withUsed(nodes) {
		if v, ok := n.loaded.(Versioned); ok {
			all = append(all, v)
		} else if step, ok := n.loaded.(*demandedStep); ok && step.model.version.Load() != nil {
			all = append(all, step.model.version.Load())
		}
	}
	return all
}

// versionOf returns the joint version of some steps and all that they use, or nil if none has one.
func versionOf(nodes ...*node) func() (string, bool) {
	all := versionedSteps(nodes)
	if len(all) == 0 {
		return nil
	}
	return func() (string, bool) {
		var text strings.Builder
		for _, v := range all {
			version, ok := v.Version()
			if !ok {
				return "", false
			}
			text.WriteString(strconv.Quote(version))
		}
		return text.String(), true
	}
}

// siblingState is what the answers of a step with Traits.CallsAny depend on. It is known once all plans are open.
type siblingState struct {
	needed   bool   // some cached step may call any plan
	sum      string // a digest of the fingerprints of all plans
	versions []Versioned
}

// withSiblings extends a step's own version, which may be nil, by the fingerprints and versions of all plans. A version
// that is left to chance does not keep the step from being cached, since the step may never call that plan, and has been
// declared pure.
func (s *Set) withSiblings(own func() (string, bool)) func() (string, bool) {
	return func() (text string, ok bool) {
		ok = s.siblings.sum != ""
		if ok && own != nil {
			text, ok = own()
		}
		text += s.siblings.sum
		for _, v := range s.siblings.versions {
			version, _ := v.Version()
			text += strconv.Quote(version)
		}
		return text, ok
	}
}

// learnSiblings fills in the siblingState, if it is needed. It is called when all plans have been opened.
func (s *Set) learnSiblings() error {
	if !s.siblings.needed || s.siblings.sum != "" {
		return nil
	}
	var parts []any
	var nodes []*node
	for _, name := range slices.Sorted(maps.Keys(s.byName)) {
		p := s.byName[name]
		if !p.opened {
			continue
		}
		sum, err := p.fingerprint()
		if err != nil {
			return fmt.Errorf("ensemble %q: %w", p.name, err)
		}
		parts = append(parts, name, sum)
		nodes = append(nodes, p.order...)
	}
	// What a model reads as it loads is not known before it has. So on demand, such entries last only as long as this set.
	if len(unknownModels(nodes)) > 0 {
		parts = append(parts, rand.Text())
	}
	s.siblings.sum = fmt.Sprintf("%x", digest(parts...))
	s.siblings.versions = versionedSteps(nodes)
	return nil
}
