package worker

import (
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// sequence is the requests that share some state of a model. They run one at a time, on one worker.
type sequence struct {
	id     string // as the model knows it
	key    sequenceKey
	busy   chan struct{}   // a lock that a request can stop waiting for: full while one runs
	values []tensor.Tensor // by state of the controls; owned by the request that holds busy

	// Guarded by pool.mu.
	open     bool    // the sequence has started, and has not ended, expired or lost its worker
	worker   *worker // nil until one has a free slot
	users    int     // the requests that run or wait in the sequence
	lastUsed time.Time
	expiry   *time.Timer // closes the sequence when it has been idle for too long
}

// sequenceKey is a sequence as its caller knows it.
type sequenceKey struct{ owner, id string }

var (
	// errIDCollision is for the rare two sequences that get the same id from ownedID.
	errIDCollision = dag.Errorf(dag.Invalid,
		"the model cannot tell this sequence from another that is under way: choose another %s", kserve.SequenceID)
	errNotOpen = dag.Errorf(dag.Invalid,
		"the sequence has not started, or has ended, expired or lost its worker: start it with the parameter %s", kserve.SequenceStart)
)

// runSequence gives the model the rows one by one, after the earlier requests of their sequence.
func (r *run) runSequence() error {
	s, err := r.pool.acquireSequence(r.meta.Sequence, sequenceKey{owner: dag.Owner(r.ctx), id: r.meta.GivenSequence})
	if err != nil {
		return err
	}
	defer r.pool.releaseSequence(s)
	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
	case <-r.ctx.Done():
		return r.ctx.Err()
	}

	for i := range r.out {
		meta := *r.meta
		if i > 0 {
			meta.Flags &^= sequenceStart
		}
		if i < len(r.out)-1 {
			meta.Flags &^= sequenceEnd
		}
		c := r.newCall(i, 1)
		c.meta = &meta
		c.sequence = s
		if err := r.advanceSequence(c, r.req.Caller.Admitted || i > 0); err != nil {
			return err
		}
	}
	return nil
}

// advanceSequence runs one call of a sequence. It opens the sequence before, and closes it after, as the call requires.
func (r *run) advanceSequence(c *call, admitted bool) error {
	p := r.pool
	s := c.sequence
	starts := c.meta.Flags&sequenceStart != 0
	ends := c.meta.Flags&sequenceEnd != 0
	p.mu.Lock()
	s.open = s.open || starts
	open := s.open
	p.mu.Unlock()
	if !open {
		return errNotOpen
	}

	err := r.runWithControls(c, admitted)

	p.mu.Lock()
	neverStarted := starts && c.execution == nil
	// If the caller left before the response, the state that tutti keeps is behind what the model has done.
	stateIsStale := c.execution != nil && !c.ended && len(s.values) > 0
	if ends || neverStarted || stateIsStale {
		s.close()
	}
	p.unlockAndDispatch()
	return err
}

// runWithControls adds the control and state inputs to a sequence's call, and runs it.
func (r *run) runWithControls(c *call, admitted bool) error {
	inputs, err := r.controls.nextInputs(c.sequence, c.meta)
	if err != nil {
		return err
	}
	c.tensors = append(c.tensors, inputs...)
	if err := r.pool.submit(c, admitted); err != nil {
		return err
	}
	return r.finish(c)
}

// acquireSequence returns the sequence that the model knows by an id, and makes it if there is none.
// Unless that fails, the caller must call releaseSequence.
func (p *pool) acquireSequence(id string, key sequenceKey) (*sequence, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.sequences[id]
	if s == nil {
		s = &sequence{id: id, key: key, busy: make(chan struct{}, 1)}
		p.sequences[id] = s
	}
	if s.key != key {
		return nil, errIDCollision
	}
	s.users++
	return s, nil
}

// releaseSequence ends a request's use of a sequence, and restarts the sequence's idle timeout.
func (p *pool) releaseSequence(s *sequence) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.users--
	s.lastUsed = time.Now()
	if s.expiry != nil {
		s.expiry.Stop()
	}
	p.deleteIfUnused(s)
	if s.open {
		s.expiry = time.AfterFunc(p.controls.idle, func() { p.closeIfIdle(s) })
	}
}

func (p *pool) closeIfIdle(s *sequence) {
	p.mu.Lock()
	if s.users == 0 && time.Since(s.lastUsed) >= p.controls.idle {
		s.close()
		p.deleteIfUnused(s)
	}
	p.unlockAndDispatch()
}

// close frees the sequence's slot on its worker. The pool's lock is held.
func (s *sequence) close() {
	if s.worker != nil {
		s.worker.openSequences--
	}
	s.open = false
	s.worker = nil
}

// deleteIfUnused forgets a sequence that is closed and has no request. The pool's lock is held.
func (p *pool) deleteIfUnused(s *sequence) {
	if !s.open && s.users == 0 && p.sequences[s.id] == s {
		delete(p.sequences, s.id)
	}
}

// closeSequencesOn closes the sequences whose state was in a worker that has ended. The pool's lock is held.
func (p *pool) closeSequencesOn(w *worker) {
	for _, s := range p.sequences {
		if s.worker == w {
			s.close()
			p.deleteIfUnused(s)
		}
	}
}

// takeSequenceCall removes from the queue the first call whose sequence is on a worker, or can start there. It first
// fails the calls whose sequence has closed while they waited. The pool's lock is held.
func (p *pool) takeSequenceCall(w *worker) []*call {
	p.waiting.Remove(func(c *call) bool {
		lost := !c.sequence.open && c.meta.Flags&sequenceStart == 0
		if lost {
			c.end(errNotOpen)
		}
		return lost
	})
	for c := range p.waiting.All() {
		s := c.sequence
		if s.worker == nil && w.openSequences < p.controls.slots {
			s.open = true
			s.worker = w
			w.openSequences++
		}
		if s.worker == w {
			p.waiting.Take(c)
			return []*call{c}
		}
	}
	return nil
}
