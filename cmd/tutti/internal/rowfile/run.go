// Package rowfile answers a file of rows, in order and in bounded memory.
package rowfile

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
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
	// Format is one of Formats. If it is empty, the extension of Name decides, or else the content.
	Format, Name string
	Limits       gateway.Limits
	// Keep names the fields or columns that are copied to each line of the output.
	Keep []string
	// Decimal is the decimal mark of a table's numbers, "." or ",". If it is empty, each column shows its own.
	Decimal string
	// Cache, if not nil, counts the hits and misses of all rows.
	Cache *dag.CacheUse
	// Warn is told of what is passed over.
	Warn func(message string)
	// Progress, if not nil, is told how many rows are written, and how far into the file they reach.
	Progress func(rows int, offset int64)
}

// record is one line of a file, one record of a table, or one whole file.
type record struct {
	line   int    // 0 for a whole file
	file   string // its name, if it is one of a folder's
	kept   []byte // fields that go first in its output, each with a comma after it
	offset int64
	size   int
	query  *rowjson.Query
	err    error
}

// place says where an error is.
func (r *record) place(err error) error {
	switch {
	case r.file != "":
		return fmt.Errorf("%q: %w", r.file, err)
	case r.line == 0:
		return fmt.Errorf("the file: %w", err)
	default:
		return fmt.Errorf("line %d: %w", r.line, err)
	}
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
	if err := checkKeep(options.Keep, lease.Endpoint()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// A read of standard input cannot be interrupted, so the reader's goroutine is told to end but not waited for.
	records := make(chan record, chunkRows)
	readErr := make(chan error, 1)
	room := newBudget(chunkBytes)
	go func() {
		defer close(records)
		readErr <- read(in, lease.Endpoint(), options, func(r record) bool { return room.take(ctx, r.size) && send(ctx, records, r) })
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
				pending <- runChunk(ctx, lease, chunk, &dag.Request{Partial: true, Caller: dag.Caller{Admitted: true, TimeoutScale: patience, Cache: options.Cache}})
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
		_, writeErr = out.Write(a.text)
		if writeErr != nil {
			cancel()
		}
		total.rows = total.rows + a.rows
		total.failed = total.failed + a.failed
		total.noted = total.noted + a.noted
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
		options.Warn(fmt.Sprintf("%d of %d rows have notes, as when a text was cut: see _rows", total.noted, total.rows))
	}
	if total.failed > 0 {
		return fmt.Errorf("%s: %d of %d rows failed, first %w", options.Name, total.failed, total.rows, total.firstFault)
	}
	return nil
}

func runChunk(ctx context.Context, lease gateway.Lease, chunk []record, req *dag.Request) answer {
	for _, r := range chunk {
		if r.err == nil {
			req.Rows = append(req.Rows, r.query.Rows...)
			req.Outputs = r.query.Outputs
			req.Parameters = r.query.Parameters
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

// lead puts fields first in the object that starts at an offset.
func (a *answer) lead(fields []byte, at int) {
	if a.text[at+1] == '}' {
		fields = bytes.TrimSuffix(fields, []byte(","))
	}
	a.text = slices.Insert(a.text, at+1, fields...)
}

func (a *answer) add(r record, row dag.Row) {
	defer a.lead(r.kept, len(a.text))
	a.rows++
	if row.Err == nil {
		a.noted += min(1, len(row.Notes))
		a.text = append(r.query.AppendReply(a.text, []dag.Row{row}), '\n')
		return
	}
	fault := r.place(row.Err)
	a.text = append(rowjson.AppendError(a.text, fault), '\n')
	a.failed++
	if a.firstFault == nil {
		a.firstFault = fault
	}
}
