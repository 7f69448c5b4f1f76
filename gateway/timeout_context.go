package gateway

import (
	"context"
	"sync"
	"time"
)

// withTimeout is context.WithTimeout, but it starts the timer and joins the parent only once something waits for the
// context. A request that is answered without a wait, as from the cache, needs neither.
func withTimeout(parent context.Context, timeout time.Duration) *timeoutContext {
	return &timeoutContext{parent: parent, deadline: time.Now().Add(timeout)}
}

// timeoutContext stands in for the result of context.WithDeadline, which it makes when it is waited for or has ended.
type timeoutContext struct {
	parent   context.Context
	deadline time.Time

	mu        sync.Mutex
	standard  context.Context // nil until it is needed
	stop      context.CancelFunc
	cancelled bool
}

func (c *timeoutContext) Deadline() (time.Time, bool) {
	if outer, has := c.parent.Deadline(); has && outer.Before(c.deadline) {
		return outer, true
	}
	return c.deadline, true
}

func (c *timeoutContext) Done() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.startLocked().Done()
}

func (c *timeoutContext) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.standard == nil && !c.cancelled && c.parent.Err() == nil && time.Until(c.deadline) > 0 {
		return nil
	}
	return c.startLocked().Err()
}

// Value asks the standard context if there is one, since package context finds that of a parent by way of a value.
func (c *timeoutContext) Value(key any) any {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.standard != nil {
		return c.standard.Value(key)
	}
	return c.parent.Value(key)
}

// cancel ends the context. It must be called once the work is done.
func (c *timeoutContext) cancel() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancelled = true
	if c.standard != nil {
		c.stop()
	}
}

func (c *timeoutContext) startLocked() context.Context {
	if c.standard == nil {
		c.standard, c.stop = context.WithDeadline(c.parent, c.deadline)
		if c.cancelled {
			c.stop()
		}
	}
	return c.standard
}
