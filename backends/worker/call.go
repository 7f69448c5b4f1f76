package worker

import (
	"context"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/waitlist"
)

// call is one InferenceRequest to a model. Its life is pool.submit, pool.awaitReplies until it has ended, and
// pool.release.
type call struct {
	ctx      context.Context
	metrics  *dag.Metrics
	siblings *dag.Set // the plans that the model's subcalls may reach
	arrival  waitlist.Arrival
	maxWait  time.Duration // in the queue, or 0 for no limit
	owner    string        // see dag.Owner
	origin   *subcall      // nil unless a model made the request

	firstRow  int // the index in the request of the first of its rows
	rowCount  int
	batchSize int // the length of its tensors' batch axis
	work      int // see workOf
	meta      *wire.Meta
	tensors   []wire.Tensor
	sequence  *sequence
	isolated  bool          // the call shares its execution with no other
	wake      chan struct{} // signals new replies, or the end

	// Guarded by pool.mu.
	expiry         *time.Timer    // ends the call after maxWait
	execution      *execution     // nil while the call waits
	id             uint64         // on its worker
	resent         bool           // the call was queued again, as its first worker ended without reading it
	subcallRefused bool           // a subcall was refused because this call shared its execution
	replies        []wire.Message // not yet taken by awaitReplies
	backlog        int            // the bytes of replies
	ended          bool
	err            error
	subcalls       map[*subcall]bool
}

// workOf estimates what some rows cost a model: 1 for each, and 1 for each 4 KiB of their tensors.
func workOf(rows []dag.Row) int {
	size := 0
	for _, row := range rows {
		for _, value := range row.Values {
			size += value.Size()
		}
	}
	return len(rows) + size>>12
}

// Arrival implements waitlist.Entry.
func (c *call) Arrival() waitlist.Arrival { return c.arrival }

// Work implements waitlist.Entry.
func (c *call) Work() int { return max(1, c.work) }

// end fails a call, and wakes its caller. The pool's lock is held.
func (c *call) end(err error) {
	c.ended = true
	c.err = err
	notify(c.wake)
}

// notify signals on a channel of capacity 1, unless a signal is already there.
func notify(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
