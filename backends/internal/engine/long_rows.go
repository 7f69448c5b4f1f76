package engine

import (
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
)

// unchargedTokens is the length up to which a row's call fits in the margin that the memory budget leaves.
const unchargedTokens = 512

// tokenBytes returns the memory that a call takes on the host for each token, or 0 if that is not known.
// The factors are those of ModernBERT-base and SmolLM2 at 8,192 tokens.
func (m *model) tokenBytes(source Source) int {
	switch {
	case m.device != "cpu":
		return 0
	case m.usesKernels():
		return 13 * source.WidestLayer
	}
	return 36 * source.WidestLayer
}

// Run charges the request for the calls of its long rows, each of which runs alone.
func (s *step) Run(ctx context.Context, req *dag.Request) (answers []dag.Row, err error) {
	bytes := s.longRowBytes(req.Rows)
	if bytes == 0 {
		return s.Step.Run(ctx, req)
	}
	err = memory.Borrow(ctx, bytes, func() (_ int, err error) {
		answers, err = s.Step.Run(ctx, req)
		return 0, err
	})
	return answers, err
}

// longRowBytes returns the memory of the longest rows that could run at once.
func (s *step) longRowBytes(rows []dag.Row) (bytes int) {
	if s.tokenBytes == 0 {
		return 0
	}
	var lengths []int
	for i := range rows {
		if length := rows[i].Values[0].Len(); length > unchargedTokens {
			lengths = append(lengths, length)
		}
	}
	if lengths == nil {
		return 0
	}
	slices.Sort(lengths)
	for _, length := range lengths[max(0, len(lengths)-s.rt.cores.Slots()):] {
		bytes += length * s.tokenBytes
	}
	return bytes
}
