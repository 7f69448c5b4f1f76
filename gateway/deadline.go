package gateway

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/dag"
)

// deadline is context.WithDeadline for a request that may never wait, such as one that a cache answers.
// It starts its timer, and joins its parent, only when something asks for Done.
type deadline struct {
	context.Context
	at      time.Time
	timeout time.Duration

	once   sync.Once
	armed  atomic.Bool
	timed  context.Context
	cancel context.CancelFunc
	ended  atomic.Bool
}

func newDeadline(ctx context.Context, timeout time.Duration) *deadline {
	return &deadline{Context: ctx, at: time.Now().Add(timeout), timeout: timeout}
}

// explain makes a Timeout of the error of work that this deadline, and not its parent, has ended.
func (d *deadline) explain(err error) error {
	if err != nil && d.Err() != nil && d.Context.Err() == nil {
		return dag.Errorf(dag.Timeout, "the request passed its timeout of %s: %s", d.timeout, err.Error())
	}
	return err
}

func (d *deadline) arm() context.Context {
	d.once.Do(func() {
		d.timed, d.cancel = context.WithDeadline(d.Context, d.at)
		if d.armed.Store(true); d.ended.Load() {
			d.cancel()
		}
	})
	return d.timed
}

// end cancels it.
func (d *deadline) end() {
	if d.ended.Store(true); d.armed.Load() {
		d.cancel()
	}
}

func (d *deadline) Deadline() (time.Time, bool) {
	if outer, ok := d.Context.Deadline(); ok && outer.Before(d.at) {
		return outer, true
	}
	return d.at, true
}

func (d *deadline) Done() <-chan struct{} { return d.arm().Done() }

func (d *deadline) Err() error {
	if !d.armed.Load() && !d.ended.Load() && d.Context.Err() == nil && time.Until(d.at) > 0 {
		return nil
	}
	return d.arm().Err()
}

// Value lets a derived context find the timed one, so that it needs no goroutine to follow it.
func (d *deadline) Value(key any) any {
	if d.armed.Load() {
		return d.timed.Value(key)
	}
	return d.Context.Value(key)
}
