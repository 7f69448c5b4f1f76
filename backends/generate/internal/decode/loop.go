package decode

import (
	"context"
	"slices"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

// maxCoreTime bounds how long the loop keeps a core that others may be waiting for.
const maxCoreTime = time.Second

// A loop owns the batch, and so the caches of all rows. They are freed when it ends.
type loop struct {
	*Scheduler
	batch   Batch
	rows    []*row // in the order of the batch
	tokens  []int32
	scratch []candidate
}

// run asks for a core and decodes on it, again and again, until no row is left.
func (l *loop) run() {
	defer l.freeBatch()
	for l.hasRows() {
		asked := time.Now()
		// The batch belongs to all its callers, so it must not run on the context of one.
		err := l.cores.Do(context.Background(), waitlist.Arrival{}, func(ctx context.Context, wide bool) error {
			return l.useCore(ctx, wide, time.Since(asked))
		})
		if err != nil {
			l.failAll(err)
		}
	}
}

// useCore decodes at least one token. While others wait for a core, the loop keeps its own for as long as it waited:
// at one token for each trip through a busy queue, another model's traffic would all but stop the answers.
// Once nothing waits, the loop gives the core back and asks again, since it may then get every core.
func (l *loop) useCore(ctx context.Context, wide bool, waited time.Duration) (err error) {
	defer dag.Recover(&err)
	until := time.Now().Add(min(waited, maxCoreTime))
	for {
		if err := l.step(ctx, wide); err != nil {
			return err
		}
		if wide || len(l.rows) == 0 || time.Now().After(until) || !l.cores.Contended() {
			return nil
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
	l.addJoining()
	for i, r := range slices.Backward(l.rows) {
		if err := r.call.ctx.Err(); err != nil {
			l.remove(i, "", err)
		}
	}
	if len(l.rows) == 0 {
		return nil
	}

	l.tokens = l.tokens[:0]
	for _, r := range l.rows {
		l.tokens = append(l.tokens, r.nextToken)
	}
	began := time.Now()
	logits, err := l.batch.Step(ctx, l.tokens, wide)
	if err != nil {
		return err
	}
	l.rows[0].call.metrics.RecordExecution(ctx, dag.Execution{Rows: len(l.rows), Took: time.Since(began)})

	// Backward, since the last row takes the place of one that leaves.
	for i, r := range slices.Backward(l.rows) {
		reason, err := l.advance(r, logits[i])
		if reason != "" || err != nil {
			l.remove(i, reason, err)
		} else {
			r.call.notify()
		}
	}
	return nil
}

// advance chooses a row's next token and adds it to the row's progress. It returns the reason if the answer ends there.
func (l *loop) advance(r *row, logits []float32) (reason string, err error) {
	r.nextToken, err = r.sampler.choose(logits, &l.scratch)
	if err != nil {
		return "", err
	}
	reason, err = r.Ends(r.nextToken)
	if err != nil {
		return reason, err
	}
	l.publish(r)
	return reason, nil
}

// addJoining moves the rows whose prompts have been read into the batch.
func (l *loop) addJoining() {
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
		r.freeState()
	}
}

// publish shows a row's newest token to its caller.
func (l *loop) publish(r *row) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &r.progress
	p.IDs = append(p.IDs, r.nextToken)
	p.Last = time.Now()
	if len(p.IDs) == 1 {
		p.First = p.Last
	}
}

// remove takes a row out of the batch, moves the last one into its place, and finishes it.
func (l *loop) remove(i int, reason string, err error) {
	l.batch.Remove(i)
	r := l.rows[i]
	last := len(l.rows) - 1
	l.rows[i] = l.rows[last]
	l.rows[last] = nil
	l.rows = l.rows[:last]
	l.mu.Lock()
	defer l.mu.Unlock()
	l.finish(r, reason, err)
}

// failAll ends the rows of a batch that can no longer be trusted.
func (l *loop) failAll(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.rows {
		l.finish(r, "", err)
	}
	l.rows = nil
	l.freeBatch()
}

func (l *loop) freeBatch() {
	if l.batch != nil {
		l.batch.Free()
		l.batch = nil
	}
}
