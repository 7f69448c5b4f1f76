package dag

import (
	"context"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/internal/step/sketch"
	"github.com/tutti-gateway/tutti/tensor"
)

// A step drifts if its answers may change with something that tutti cannot see. Caching.Recheck says so.

// DefaultRecheck is the Caching.Recheck of a step that drifts and has no period of its own.
const DefaultRecheck = 5 * time.Second

// SketchNote is the kind of note that sketches a drifting step's own answer. With it, a cache sees a change of weights
// even where the ensemble gives only a label. The note never reaches a caller.
// Its value is part of cache keys.
const SketchNote NoteKind = "witness"

// IsSketch reports whether the note is a SketchNote.
func (n Note) IsSketch() bool { return n.Kind == SketchNote }

// AddSketches gives each answer that has no SketchNote a sketch of its wanted outputs.
func AddSketches(called time.Time, rows []Row, wanted []bool) {
	for i, row := range rows {
		if row.Err == nil && !slices.ContainsFunc(row.Notes, Note.IsSketch) {
			rows[i].Notes = append(slices.Clip(row.Notes), sketchOf(called, row, wanted))
		}
	}
}

func sketchOf(called time.Time, row Row, wanted []bool) Note {
	var values []tensor.Tensor
	for _, piece := range append([][]tensor.Tensor{row.Values}, row.Pieces...) {
		for port, value := range piece {
			if port < len(wanted) && wanted[port] {
				values = append(values, value)
			}
		}
	}
	return Note{Kind: SketchNote, Message: string(sketch.Of(called, values))}
}

// sketchingStep adds sketches, when a cache asks for them, to the answers of a step that drifts or uses a plan which does.
type sketchingStep struct {
	Step
	// drifts is false if the step only passes on the sketches of the plans that it uses.
	drifts bool
}

func (s sketchingStep) Run(ctx context.Context, req *Request) ([]Row, error) {
	if !req.Scope.SketchesWanted {
		return s.Step.Run(ctx, req)
	}
	inner := *req
	inner.Scope.SketchesWanted = !s.drifts // a step that drifts itself is sketched as a whole
	called := time.Now()
	rows, err := s.Step.Run(ctx, &inner)
	AddSketches(called, rows, req.Outputs)
	return rows, err
}

// rowsWithoutSketches returns rows as a caller may see them, and leaves the given ones as they are.
func rowsWithoutSketches(rows []Row) []Row {
	rows = slices.Clone(rows)
	for i := range rows {
		rows[i].Notes = WithoutSketches(rows[i].Notes)
	}
	return rows
}

// WithoutSketches returns the notes that are for a caller, or nil.
func WithoutSketches(notes []Note) (rest []Note) {
	for _, note := range notes {
		if !note.IsSketch() {
			rest = append(rest, note)
		}
	}
	return rest
}

// Recheck returns the shortest Caching.Recheck of all that the plan runs, or 0 if nothing drifts.
func (p *Plan) Recheck() time.Duration { return recheckOf(p.order...) }

// recheckOf returns the shortest Caching.Recheck of some steps and all that they use, or 0 if none has one.
func recheckOf(nodes ...*node) (shortest time.Duration) {
	for _, n := range withUsed(nodes) {
		if n.Caching.Recheck > 0 && (shortest == 0 || n.Caching.Recheck < shortest) {
			shortest = n.Caching.Recheck
		}
	}
	return shortest
}

// withUsed returns some steps, and then the steps of all the plans that they use.
func withUsed(nodes []*node) []*node {
	nodes = slices.Clone(nodes)
	seen := map[*Plan]bool{}
	for i := 0; i < len(nodes); i++ {
		for _, used := range nodes[i].uses {
			if !seen[used] {
				seen[used] = true
				nodes = append(nodes, used.order...)
			}
		}
	}
	return nodes
}
