package dag

import (
	"context"
	"errors"
	"sync"

	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/tensor"
)

// This file charges the work of every step to its request, whatever its kind. Room for a call's answers is held before
// the call, by an estimate, and the charge is put right after it.

const (
	// minExpected is the least estimate that is worth holding room for.
	minExpected = 16 << 10
	// minCloned is the least memory that is worth freeing by copying what is left of it.
	minCloned = 256 << 10
)

// ownBudget is for the runs of a program that brings no budget of its own.
var ownBudget = sync.OnceValue(func() *memory.Budget { return memory.NewBudget(memory.SystemLimit()) })

// outputSizes is what a step's types and its earlier calls tell of the size of its answers.
type outputSizes struct {
	// fixed has, by output, the bytes of a row whose type fixes them, and otherwise 0.
	fixed []int
	// rest estimates the other outputs, from the elements of the inputs.
	rest memory.Estimator
}

// prepare reads the types of a step's outputs. An axis of variable size is first taken to be as long as the input.
func (s *outputSizes) prepare(outputs []Port) {
	s.fixed = make([]int, len(outputs))
	var perElement float64
	for port, out := range outputs {
		bytes := float64(max(out.Type.DType.Size(), 1))
		isFixed := out.Type.Known() && !out.Type.AnyRank && !out.Type.DType.IsText()
		for _, size := range out.Type.Shape {
			isFixed = isFixed && size != tensor.Variable
			bytes *= float64(max(size, 1))
		}
		switch {
		case isFixed:
			s.fixed[port] = int(min(bytes, 1<<40))
		case out.Type.DType.IsText() && out.Type.Rank() == 0:
			perElement++
		default:
			perElement += bytes
		}
	}
	s.rest.Assume(perElement)
}

// fixedRow returns the bytes of a row's wanted outputs, as far as their types fix them.
func (s *outputSizes) fixedRow(wanted []bool) (bytes int) {
	for port, isWanted := range wanted {
		if isWanted && port < len(s.fixed) {
			bytes += s.fixed[port]
		}
	}
	return bytes
}

// elementsOf returns the elements of each row's largest input, summed. A text has one for each byte.
func elementsOf(rows []Row) (total int) {
	for i := range rows {
		total += largest(rows[i].Values)
		for _, piece := range rows[i].Pieces {
			total += largest(piece)
		}
	}
	return total
}

func largest(values []tensor.Tensor) (elements int) {
	for i := range values {
		if value := &values[i]; value.DType().IsText() {
			elements = max(elements, value.Size())
		} else {
			elements = max(elements, value.Len())
		}
	}
	return elements
}

// invokeCharged is invoke on a tab of the call's own, which ends up with the memory of the answers.
func (r *run) invokeCharged(ctx context.Context, n *node, c *stepCall) ([]Row, error) {
	c.tab.Open(ctx, memory.From(ctx))
	c.ctx = &c.tab
	elements := elementsOf(c.Rows)
	fixed := len(c.Rows) * n.sizes.fixedRow(c.Outputs)
	guess := n.sizes.rest.Guess(len(c.Rows), elements)

	var rows []Row
	var err error
	if fixed+guess >= minExpected {
		err = memory.Expect(&c.tab, fixed+guess)
	}
	if err != nil {
		err = n.wrapError(err)
	} else {
		rows, err = r.invoke(&c.tab, n, c)
	}
	if r.tab.OverShare() { // whatever the step has made of that error
		return nil, memory.ErrOverShare
	}
	if err != nil {
		return nil, err
	}

	made := sizeBeyond(rows, c.Rows)
	if max(made, guess) >= minExpected && firstFailure(rows, nil) == nil {
		// What the step has charged by itself needs no estimate.
		known := fixed + c.tab.Held() + RowsCost(len(rows), len(n.Outputs))
		n.sizes.rest.Learn(len(c.Rows), elements, max(made-known, 0))
	}
	if err := c.tab.Settle(made); err != nil {
		return nil, n.wrapError(err)
	}
	return rows, nil
}

// keepOnly settles a tab of which only some lists of rows live on. It returns their size, and what the tab had before.
// given, if not nil, has the inputs that they were made from.
func keepOnly(tab *memory.Tab, given []Row, lists ...[]Row) (kept, had int, err error) {
	for _, rows := range lists {
		kept += sizeBeyond(rows, given)
	}
	had = tab.Held()
	if had >= minCloned && kept <= had/2 {
		for _, rows := range lists {
			cloneValues(rows, given)
		}
	}
	return kept, had, tab.Settle(kept)
}

// runCharged is runPlan on the run's tab, which ends up with the memory of the answers. It returns what keepOnly does.
func (r *run) runCharged(rows []Row) (kept, had int, err error) {
	if err := r.runPlan(&r.tab, rows); err != nil {
		r.tab.Close()
		return 0, 0, err
	}
	if len(rows) == 1 && r.tab.Unused() {
		return 0, 0, nil
	}
	return keepOnly(&r.tab, rows, r.answers)
}

// A rowMeter accounts for the answers of a PerRow as they are made, so that its rows stop once memory is short.
type rowMeter struct{ unrecorded int }

// add is told of each row that has its answer. Its error ends the call.
func (m *rowMeter) add(ctx context.Context, answers, given []Row, row int) error {
	if row == len(answers)-1 { // the scheduler settles the call next
		return nil
	}
	if err := answers[row].Err; errors.Is(err, memory.ErrOverShare) || errors.Is(err, memory.ErrFull) {
		return err // it is no fault of this row, and the next would meet it too
	}
	m.unrecorded += rowSize(answers, given, row)
	made := m.unrecorded
	if made < 4*minExpected {
		return nil
	}
	m.unrecorded = 0
	if err := memory.Record(ctx, made); err != nil {
		return err
	}
	return memory.Expect(ctx, made)
}
