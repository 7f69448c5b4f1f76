package dag

import "fmt"

// revision is part of every fingerprint. A release that changes what some kind answers must raise it, so that
// the answers of an older tutti are misses.
const revision = 1

// fingerprint returns a digest of all that can change an open step's answer. It reads the step's files whole, and leaves
// out where they lie. The parts and their order are part of every cache key.
func (n *node) fingerprint() ([32]byte, error) {
	files, err := n.files.contents()
	if err != nil {
		return [32]byte{}, err
	}

	config := digester{file: files.standIn}.digest(n.Config)
	parts := []any{revision, n.Kind, config, files.unclaimed(), n.Caching.Salt, n.Flow, n.Inputs, n.Outputs}
	for _, what := range files.corrections {
		parts = append(parts, what)
	}
	if files.arithmetic.Key != "" {
		parts = append(parts, files.arithmetic.Key)
	}
	if n.Caching.Recheck > 0 { // its entries hold sketches, and one without could never be checked
		parts = append(parts, SketchNote)
	}
	for _, l := range n.links {
		parts = append(parts, len(l.from))
		for _, source := range l.from {
			parts = append(parts, source.output().Type, source.output().Padding)
		}
	}
	for _, used := range n.uses {
		sum, err := used.fingerprint()
		if err != nil {
			return sum, err
		}
		parts = append(parts, sum)
	}
	return digest(parts...), nil
}

// fingerprint returns a digest of a plan's ports and wiring, and of the fingerprints of its steps.
func (p *Plan) fingerprint() ([32]byte, error) {
	if known := p.knownFingerprint.Load(); known != nil {
		return *known, nil
	}
	isFinal := len(p.models) == 0 || len(unknownModels(p.order)) == 0
	parts := []any{revision, p.inputs, p.defaults, p.outputs, linkNames(p.links)}
	for _, n := range p.order {
		sum, err := n.fingerprint()
		if err != nil {
			return sum, fmt.Errorf("step %q: %w", n.Name, err)
		}
		parts = append(parts, n.Name, sum, linkNames(n.links), n.When, n.ContinueOnError, n.fallback, n.EachChunk)
		if n.when != nil && n.when.CountsPositions() {
			parts = append(parts, "positions in code points")
		}
		if n.Hooks.MakesMarks && n.marksWanted {
			parts = append(parts, "marks")
		}
	}
	sum := digest(parts...)
	if isFinal {
		p.knownFingerprint.Store(&sum)
	}
	return sum, nil
}

// linkNames returns the names of each link's choices.
func linkNames(links []link) (names [][]string) {
	for _, l := range links {
		names = append(names, tensorNames(l.from))
	}
	return names
}
