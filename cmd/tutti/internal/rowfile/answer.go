package rowfile

import (
	"bytes"
	"context"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
)

// counts are the totals of some rows that have been answered.
type counts struct {
	rows, failed, noted int
	firstFailure        error
}

func (c *counts) add(more counts) {
	c.rows += more.rows
	c.failed += more.failed
	c.noted += more.noted
	if c.firstFailure == nil {
		c.firstFailure = more.firstFailure
	}
}

// answer is the output for one batch.
type answer struct {
	counts
	text   []byte // a line for each row
	offset int64  // how far into the file the batch reaches
}

// maxSpareBytes is the size up to which a buffer is kept for another batch.
const maxSpareBytes = 8 << 20

// spareBuffers are those of answers that have been written. Growing a new one for each batch would copy it several times.
type spareBuffers chan []byte

func (s spareBuffers) take() []byte {
	select {
	case text := <-s:
		return text[:0]
	default:
		return nil
	}
}

func (s spareBuffers) give(text []byte) {
	if cap(text) > maxSpareBytes {
		return
	}
	select {
	case s <- text:
	default:
	}
}

// answerBatch adds a batch's rows to req and runs it.
func answerBatch(ctx context.Context, lease gateway.Lease, batch []record, req *dag.Request, spare spareBuffers) answer {
	for _, r := range batch {
		if r.err == nil {
			req.Rows = append(req.Rows, r.query.Rows...)
			req.Outputs = r.query.Outputs
			req.Parameters = r.query.Parameters
		}
	}
	rows, err := lease.Run(ctx, req)
	a := answer{offset: batch[len(batch)-1].offset, text: spare.take()}
	for _, r := range batch {
		if r.err != nil {
			a.appendRow(r, dag.Row{Err: r.err})
			continue
		}
		r.query.Many = false
		for range r.query.Rows {
			if err != nil {
				a.appendRow(r, dag.Row{Err: err})
			} else {
				a.appendRow(r, rows[0])
				rows = rows[1:]
			}
		}
	}
	return a
}

// appendRow writes the line of one of a record's rows.
func (a *answer) appendRow(r record, row dag.Row) {
	start := len(a.text)
	if row.Err == nil {
		a.text = r.query.AppendReply(a.text, []dag.Row{row})
		a.add(counts{rows: 1, noted: min(1, len(row.Notes))})
	} else {
		failure := r.locate(row.Err)
		a.text = rowjson.AppendError(a.text, failure)
		a.add(counts{rows: 1, failed: 1, firstFailure: failure})
	}
	a.prependFields(r.kept, start)
	a.text = append(a.text, '\n')
}

// prependFields puts fields first in the object that starts at an offset.
func (a *answer) prependFields(fields []byte, at int) {
	if a.text[at+1] == '}' {
		fields = bytes.TrimSuffix(fields, []byte(","))
	}
	a.text = slices.Insert(a.text, at+1, fields...)
}
