package decode

import (
	"context"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// longestTurn bounds how long the loop keeps a core that others may be waiting for.
const longestTurn = time.Second

// A loop owns the batch, and so the caches of all rows. They go when it does.
type loop struct {
	*Scheduler
	batch   Batch
	rows    []*row // in the order of the batch
	tokens  []int32
	scratch []candidate
}

// run takes turns until no row is left. After waiting for a core, it keeps it for as long as it waited:
// at one token for each trip through a busy line, another model's traffic would all but stop the answers.
// Once the line is empty it asks again, since it may then get every core.
func (l *loop) run() {
	defer l.dropBatch()
	for l.hasRows() {
		asked := time.Now()
		// The batch belongs to all its callers, so it must not run on the context of one.
		err := l.cores.Turn(context.Background(), func(ctx context.Context, wide bool) (err error) {
			defer dag.Recover(&err)
			until := time.Now().Add(min(time.Since(asked), longestTurn))
			for {
				err := l.step(ctx, wide)
				if err != nil || wide || len(l.rows) == 0 || time.Now().After(until) || !l.cores.Contended() {
					return err
				}
			}
		})
		if err != nil {
			l.failAll(err)
		}
	}
}

// hasRows reports whether there is work. If there is none, the next row starts another loop.
func (l *loop) hasRows() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.decoding = len(l.rows)+len(l.joining) > 0
	return l.decoding
}

// step lets rows join and leave, and gives each a token.
func (l *loop) step(ctx context.Context, wide bool) error {
	l.join()
	for i, r := range slices.Backward(l.rows) {
		if err := r.call.ctx.Err(); err != nil {
			l.leave(i, "", err)
		}
	}
	if len(l.rows) == 0 {
		return nil
	}
	l.tokens = l.tokens[:0]
	for _, r := range l.rows {
		l.tokens = append(l.tokens, r.next)
	}
	began := time.Now()
	logits, err := l.batch.Step(ctx, l.tokens, wide)
	if err != nil {
		return err
	}
	l.rows[0].call.label.RecordExecution(ctx, dag.Execution{Rows: len(l.rows), Took: time.Since(began)})
	// Backward, since the last row takes the place of one that leaves.
	for i, r := range slices.Backward(l.rows) {
		var reason string
		r.next, err = r.sampler.choose(logits[i], &l.scratch)
		if err == nil {
			reason, err = r.Ends(r.next)
		}
		if err == nil {
			l.publish(r)
		}
		if reason != "" || err != nil {
			l.leave(i, reason, err)
		} else {
			r.call.notify()
		}
	}
	return nil
}

func (l *loop) join() {
	old := len(l.rows)
	l.mu.Lock()
	l.rows = append(l.rows, l.joining...)
	l.joining = nil
	l.mu.Unlock()
	if l.batch == nil {
		l.batch = l.model.NewBatch()
	}
	for _, r := range l.rows[old:] {
		l.batch.Add(r.state)
		r.dropState()
	}
}

func (l *loop) publish(r *row) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &r.progress
	p.IDs = append(p.IDs, r.next)
	p.Last = time.Now()
	if len(p.IDs) == 1 {
		p.First = p.Last
	}
}

func (l *loop) leave(i int, reason string, err error) {
	l.batch.Remove(i)
	r := l.rows[i]
	last := len(l.rows) - 1
	l.rows[i] = l.rows[last]
	l.rows[last] = nil
	l.rows = l.rows[:last]
	l.mu.Lock()
	defer l.mu.Unlock()
	r.progress.Reason = reason
	r.progress.Err = err
	l.unseat(r)
}

// failAll ends the rows of a batch that can no longer be trusted.
func (l *loop) failAll(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.rows {
		r.progress.Err = err
		l.unseat(r)
	}
	l.rows = nil
	l.dropBatch()
}

func (l *loop) dropBatch() {
	if l.batch != nil {
		l.batch.Free()
		l.batch = nil
	}
}
