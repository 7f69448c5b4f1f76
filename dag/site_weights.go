package dag

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// A WeightList returns the references of large files. It finds them with Peek, so that a check downloads none.
type WeightList func(ctx context.Context) ([]string, error)

// Weights is for a Check whose step gets files only when it opens, because they are large. tutti pull downloads
// those that list returns, and tutti doctor looks for them. Open may get no others, which dagtest enforces.
func (s *Site) Weights(list WeightList) {
	if s.step != nil { // a site outside a compilation has no step to open
		s.step.weights = append(s.step.weights, list)
	}
}

// EachWeight calls visit with each file that a step has declared through Site.Weights, and with that step's Files.
// It returns the errors of all steps, each with its position.
func (s *Set) EachWeight(ctx context.Context, visit func(files Files, ref string) error) error {
	var errs []error
	for _, p := range s.plans {
		for _, n := range p.possiblyRunSteps() {
			if err := recovering(func() error { return n.eachWeight(ctx, visit) }); err != nil {
				errs = append(errs, fmt.Errorf("%s: step %q: %w", n.At, n.Name, err))
			}
		}
	}
	// One model may be a step of several plans.
	return errors.Join(distinct(errs)...)
}

// possiblyRunSteps returns the steps that some output needs. While a step's ports are unknown, that may be any.
func (p *Plan) possiblyRunSteps() []*node {
	if slices.ContainsFunc(p.nodes, func(n *node) bool { return n.portsUnknown }) {
		return p.nodes
	}
	return p.order
}

func (n *node) eachWeight(ctx context.Context, visit func(files Files, ref string) error) error {
	for _, list := range n.weights {
		refs, err := list(ctx)
		if err != nil {
			return err
		}
		for _, ref := range refs {
			if err := visit(n.files, ref); err != nil {
				return err
			}
		}
	}
	return nil
}

// distinct drops the errors whose text is that of an earlier one.
func distinct(errs []error) []error {
	seen := map[string]bool{}
	return slices.DeleteFunc(errs, func(err error) bool {
		repeated := seen[err.Error()]
		seen[err.Error()] = true
		return repeated
	})
}
