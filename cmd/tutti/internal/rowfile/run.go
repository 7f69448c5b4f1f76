// Package rowfile answers a file of rows, in order and in bounded memory.
package rowfile

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/rowjson"
)

const (
	// A chunk is the records that run as one request.
	chunkRows  = 256
	chunkBytes = 1 << 20
	// chunksAhead run beside the one that is written next, so that the models never wait for the file.
	chunksAhead = 2
)

// Options say how a file is read.
type Options struct {
	// Format is text, jsonl, csv or tsv. If it is empty, the extension of Name decides.
	Format, Name string
	Limits       gateway.Limits
	// Warn is told of what is passed over.
	Warn func(message string)
	// Progress, if not nil, is told how many rows are written, and how far into the file they reach.
	Progress func(rows int, offset int64)
}

// record is one line of a file, or one record of a table.
type record struct {
	line   int
	offset int64
	size   int
	query  *rowjson.Query
	err    error
}

// alone reports whether the record sets options of its own, and so cannot share a request.
func (r *record) alone() bool {
	return r.err == nil && (r.query.Outputs != nil || r.query.Parameters != nil || len(r.query.Rows) > 1)
}

// answer is the output for one chunk.
type answer struct {
	text                []byte
	rows, failed, noted int
	firstFault          error
	offset              int64
}

// Run writes a line of JSON for each row of in. A row that fails gets a line with its error, and fails Run at the end.
func Run(ctx context.Context, lease gateway.Lease, in io.Reader, out io.Writer, options Options) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A read of standard input cannot be interrupted, so the reader's goroutine is told to end but not waited for.
	records, readErr := make(chan record, chunkRows), make(chan error, 1)
	room := newBudget(chunkBytes)
	go func() {
		defer close(records)
		readErr <- read(in, lease.Plan, options, func(r record) bool { return room.take(ctx, r.size) && send(ctx, records, r) })
	}()
	answers := make(chan chan answer, chunksAhead)
	go func() {
		defer close(answers)
		var underWay atomic.Int64
		for chunk := range chunks(ctx, records, room) {
			pending := make(chan answer, 1)
			answers <- pending
			rows := 0
			for _, r := range chunk {
				if r.err == nil {
					rows += len(r.query.Rows)
				}
			}
			patience := int(underWay.Add(int64(rows)))
			go func() {
				defer underWay.Add(int64(-rows))
				pending <- runChunk(ctx, lease, chunk, patience)
			}()
		}
	}()
	var (
		total    answer
		writeErr error
	)
	for pending := range answers {
		a := <-pending
		if ctx.Err() != nil {
			continue // only to see each chunk end
		}
		if _, writeErr = out.Write(a.text); writeErr != nil {
			cancel()
		}
		total.rows, total.failed, total.noted = total.rows+a.rows, total.failed+a.failed, total.noted+a.noted
		if total.firstFault == nil {
			total.firstFault = a.firstFault
		}
		if options.Progress != nil {
			options.Progress(total.rows, a.offset)
		}
	}
	switch {
	case writeErr != nil:
		return writeErr
	case ctx.Err() != nil:
		return fmt.Errorf("stopped after %d rows", total.rows)
	}
	if err := <-readErr; err != nil {
		return fmt.Errorf("%s: %w", options.Name, err)
	}
	if total.noted > 0 {
		options.Warn(fmt.Sprintf("%d of %d rows were cut, skipped a step or fell back: see _rows", total.noted, total.rows))
	}
	if total.failed > 0 {
		return fmt.Errorf("%s: %d of %d rows failed, first %w", options.Name, total.failed, total.rows, total.firstFault)
	}
	return nil
}

func runChunk(ctx context.Context, lease gateway.Lease, chunk []record, patience int) answer {
	req := &dag.Request{Partial: true, Admitted: true, Patience: patience}
	for _, r := range chunk {
		if r.err == nil {
			req.Rows, req.Outputs, req.Parameters = append(req.Rows, r.query.Rows...), r.query.Outputs, r.query.Parameters
		}
	}
	rows, err := lease.Run(ctx, req)
	a := answer{offset: chunk[len(chunk)-1].offset}
	for _, r := range chunk {
		if r.err != nil {
			a.add(r, dag.Row{Err: r.err})
			continue
		}
		r.query.Many = false
		for range r.query.Rows {
			if err != nil {
				a.add(r, dag.Row{Err: err})
			} else {
				a.add(r, rows[0])
				rows = rows[1:]
			}
		}
	}
	return a
}

func (a *answer) add(r record, row dag.Row) {
	if a.rows++; row.Err == nil {
		a.noted += min(1, len(row.Notes))
		a.text = append(r.query.AppendReply(a.text, []dag.Row{row}), '\n')
		return
	}
	fault := fmt.Errorf("line %d: %w", r.line, row.Err)
	a.text = append(rowjson.AppendError(a.text, fault), '\n')
	if a.failed++; a.firstFault == nil {
		a.firstFault = fault
	}
}
