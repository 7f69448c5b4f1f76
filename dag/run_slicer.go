package dag

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/dag/memory"
)

const (
	// sliceRowsPerCore bounds the rows whose intermediate tensors one request holds at a time. It leaves a
	// batcher enough rows to find some of like length for every core.
	sliceRowsPerCore = 64
	// sliceBytes bounds the input of one slice, for rows so long that a few of them make much work.
	sliceBytes = 1 << 20
	// shrinkFactor is how much shorter a slice is made after it has passed its share of memory.
	shrinkFactor = 8
	// leastEvidence says when answers are large enough to go by: when so many times as much would not fit.
	leastEvidence = 16
)

// A slicer takes the rows of one request through a plan, a slice at a time.
//
// A slice should keep within its share of memory. One that would pass it, as when a few rows make a great many pieces,
// is stopped before that memory is allocated, and starts again with fewer rows.
type slicer struct {
	plan    *Plan
	demand  *demand
	req     *Request
	answers []Row
	tab     *memory.Tab // the parent of the slices' tabs
	// divisible says that nobody could tell if a slice were started again.
	divisible bool

	mu      sync.Mutex
	longest int         // the most rows of the next slice
	ended   []keptSlice // the slices that have their answers
	kept    int         // the bytes of those answers
}

// keptSlice is a slice that has ended.
type keptSlice struct {
	from, to int
	elements int // of its inputs
	bytes    int // of its answers
	tokens   int64
}

// overShareError is memory.ErrOverShare with the slice that had it.
type overShareError struct{ from, to int }

func (overShareError) Error() string { return memory.ErrOverShare.Error() }

// runInSlices fills in the answers of a request that has several rows.
func (p *Plan) runInSlices(ctx context.Context, needed *demand, req *Request, answers []Row) error {
	s := &slicer{plan: p, demand: needed, req: req, answers: answers, tab: memory.From(ctx), longest: p.sliceRows}
	emits := p.traits.Streams && req.Emit != nil
	repeatable := !p.traits.Impure && !req.Scope.AtMostOnce && req.Caller.Sequence.ID == "" && TraceOf(ctx).StepOutput == nil
	s.divisible = repeatable && !emits && !p.acrossRows

	for from := 0; from < len(answers); {
		err := s.runFrom(ctx, from)
		over, isOver := errors.AsType[overShareError](err)
		if !isOver {
			s.countTokens()
			return err
		}
		from = over.from
		s.forget(ctx, from)
		s.longest = max((over.to-from)/shrinkFactor, 1)
		if over.to-from > 1 {
			continue
		}
		// One row that needs more than a share runs with no other beside it.
		if err := s.runSlice(ctx, nil, from, from+1, false); err != nil {
			return err
		}
		from++
	}
	s.countTokens()
	return nil
}

// runFrom runs the rows from one number on.
func (s *slicer) runFrom(ctx context.Context, first int) error {
	rows := s.req.Rows[first:]
	if s.length(rows) == len(rows) {
		return s.runSlice(ctx, nil, first, len(s.answers), s.divisible)
	}
	lengthAt := func(from int) int { return s.length(rows[from:]) }
	return runSlices(ctx, s.plan.order, len(rows), lengthAt, func(ctx context.Context, gate *sliceGate, from, to int) error {
		return s.runSlice(ctx, gate, first+from, first+to, s.divisible)
	})
}

// length returns how many rows, from the start of a list, to run together.
func (s *slicer) length(rows []Row) int {
	p := s.plan
	if p.acrossRows {
		return len(rows)
	}
	s.mu.Lock()
	rows = rows[:min(len(rows), s.longest)]
	s.mu.Unlock()

	// What can be foreseen may take half of the share.
	room := s.tab.Share() / 2
	var size, foreseen int
	for i := range rows {
		foreseen += s.demand.fixedRowBytes
		for _, value := range rows[i].Values {
			if p.traits.UnpackedSize != nil {
				foreseen += p.traits.UnpackedSize(value)
			}
		}
		if i > 0 && (size >= sliceBytes || foreseen > room) {
			return i
		}
		for _, value := range rows[i].Values {
			size += value.Size()
		}
	}
	return len(rows)
}

func (s *slicer) runSlice(ctx context.Context, gate *sliceGate, from, to int, divisible bool) error {
	r := s.plan.newRun(s.demand, s.req, gate, from, s.answers[from:to])
	r.tab.Open(ctx, s.tab)
	if divisible {
		r.tab.SetDivisible()
	}
	if r.tokens != nil { // those of a slice that starts again must not count twice
		r.tokens = new(atomic.Int64)
	}
	kept, had, err := r.runCharged(s.req.Rows[from:to])
	if r.tab.OverShare() {
		r.tab.Close()
		return overShareError{from, to}
	}
	if err != nil {
		return err
	}

	ended := keptSlice{from: from, to: to, bytes: kept, elements: elementsOf(s.req.Rows[from:to])}
	if r.tokens != nil {
		ended.tokens = r.tokens.Load()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = append(s.ended, ended)
	s.kept += kept
	if had < s.tab.Share()/4 {
		s.longest = min(2*s.longest, s.plan.sliceRows)
	}
	return s.checkOutlook(ctx)
}

// checkOutlook refuses a request whose answers are on course to be far too large. Running it until they are could take
// minutes. The caller holds mu.
func (s *slicer) checkOutlook(ctx context.Context) error {
	outlook := func(factor float64) error { return memory.CouldHold(ctx, int(factor*float64(s.kept))) }
	if outlook(leastEvidence) == nil {
		return nil
	}
	rows := s.req.Rows
	var doneRows, doneElements int
	for _, slice := range s.ended {
		doneRows += slice.to - slice.from
		doneElements += slice.elements
	}
	// Answers grow with the number of rows, or with their size. Both must say so, with a third to spare.
	byRows := float64(len(rows)) / float64(doneRows)
	if outlook(0.75*byRows) == nil {
		return nil
	}
	return outlook(0.75 * float64(elementsOf(rows)) / float64(max(doneElements, 1)))
}

// forget drops what the rows from one number on have got, so that they can start again. No slice is under way.
func (s *slicer) forget(ctx context.Context, from int) {
	s.ended = slices.DeleteFunc(s.ended, func(slice keptSlice) bool {
		if slice.from >= from {
			s.kept -= slice.bytes
			memory.Refund(ctx, slice.bytes)
		}
		return slice.from >= from
	})
	// Two slices may have been under way.
	touched := s.answers[from:min(from+2*s.plan.sliceRows, len(s.answers))]
	copy(touched, NewRows(len(touched), len(s.plan.outputs)))
}

func (s *slicer) countTokens() {
	for _, slice := range s.ended {
		if slice.tokens > 0 {
			s.req.Caller.Tokens.Add(slice.tokens)
		}
	}
}
