// Package rowfile answers a file of rows, in order and in bounded memory.
//
// Start at Run. The function read turns a file into records, by its format. A recordQueue groups them into batches,
// each of which runs as one request, and the answers are written in the order of the file.
package rowfile

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
)

const (
	// A batch is the records that run as one request.
	batchRecords = 256
	batchBytes   = 1 << 20
)

// batchesAhead is how many batches run beside the one that is written next, so that no core waits for the file.
func batchesAhead() int { return min(2*runtime.GOMAXPROCS(0), 16) }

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
	// Warn gets a message for each thing that is skipped.
	Warn func(message string)
	// Progress, if not nil, is told how many rows are written, and how far into the file they reach.
	Progress func(rows int, offset int64)
}

// Run writes a line of JSON for each row of in. A row that fails gets a line with its error, and fails Run at the end.
func Run(ctx context.Context, lease gateway.Lease, in io.Reader, out io.Writer, options Options) error {
	if err := checkKeep(options.Keep, lease.Endpoint()); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// A read of standard input cannot be interrupted, so the reader's goroutine is told to end but not waited for.
	queue := newRecordQueue()
	context.AfterFunc(ctx, queue.close)
	readErr := make(chan error, 1)
	go func() {
		defer queue.close()
		readErr <- read(in, lease.Endpoint(), options, queue.setReaderWaits, queue.push)
	}()
	answers := make(chan chan answer, batchesAhead())
	spare := make(spareBuffers, batchesAhead()+1)
	go func() {
		defer close(answers)
		startBatches(ctx, lease, queue, options.Cache, spare, answers)
	}()

	var (
		total    counts
		writeErr error
	)
	for pending := range answers {
		next := <-pending
		if ctx.Err() != nil {
			continue // only to wait for the batches that have started
		}
		_, writeErr = out.Write(next.text)
		if writeErr != nil {
			cancel()
		}
		spare.give(next.text)
		total.add(next.counts)
		if options.Progress != nil {
			options.Progress(total.rows, next.offset)
		}
	}

	if writeErr != nil {
		return writeErr
	}
	if ctx.Err() != nil {
		return fmt.Errorf("stopped after %d rows", total.rows)
	}
	if err := <-readErr; err != nil {
		return fmt.Errorf("%s: %w", options.Name, err)
	}
	if total.noted > 0 {
		options.Warn(fmt.Sprintf("%d of %d rows have notes, as when a text was cut: see _rows", total.noted, total.rows))
	}
	if total.failed > 0 {
		return fmt.Errorf("%s: %d of %d rows failed, first %w", options.Name, total.failed, total.rows, total.firstFailure)
	}
	return nil
}

// startBatches runs each batch in a goroutine. It sends answers, in the file's order, a channel that will have each
// batch's answer, so the capacity of answers bounds how many run at once.
func startBatches(
	ctx context.Context, lease gateway.Lease, queue *recordQueue, cache *dag.CacheUse, spare spareBuffers, answers chan<- chan answer,
) {
	var activeRows atomic.Int64
	for batch := range queue.batches() {
		if ctx.Err() != nil {
			return
		}
		pending := make(chan answer, 1)
		answers <- pending

		var rows int64
		for _, r := range batch {
			if r.err == nil {
				rows += int64(len(r.query.Rows))
			}
		}
		caller := dag.Caller{Admitted: true, TimeoutScale: int(activeRows.Add(rows)), Cache: cache}
		go func() {
			defer activeRows.Add(-rows)
			pending <- answerBatch(ctx, lease, batch, &dag.Request{Partial: true, Caller: caller}, spare)
		}()
	}
}
