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
	claim  claim
	turn   chan struct{}   // full while a request runs
	values []tensor.Tensor // of the states; the request whose turn it is owns them

	// Guarded by the pool.
	open   bool    // it has started, and has not ended, expired or lost its worker
	worker *worker // nil until one has room
	users  int
	left   time.Time // when the last user did
	expiry *time.Timer
}

// claim is a sequence as its caller knows it.
type claim struct{ owner, id string }

// errTaken is for the rare two sequences that get the same id from ownedID.
var errTaken = dag.Errorf(dag.Invalid,
	"the model cannot tell this sequence from another that is under way: choose another %s", kserve.SequenceID)

var errNotOpen = dag.Errorf(dag.Invalid, "the sequence has not started, or has ended, expired or lost its worker: start it with the parameter %s", kserve.SequenceStart)

// inSequence gives the model the rows one by one.
func (r *run) inSequence() error {
	s, err := r.join(r.meta.Sequence, claim{dag.Owner(r.ctx), r.meta.GivenSequence})
	if err != nil {
		return err
	}
	defer r.part(s)
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-r.ctx.Done():
		return r.ctx.Err()
	}
	for i := range r.out {
		c := r.newCall(i, 1)
		meta := *r.meta
		if i > 0 {
			meta.Flags &^= sequenceStart
		}
		if i < len(r.out)-1 {
			meta.Flags &^= sequenceEnd
		}
		c.meta = &meta
		c.sequence = s
		if err := r.advance(c, i > 0); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) advance(c *call, admitted bool) error {
	s := c.sequence
	starts := c.meta.Flags&sequenceStart != 0
	r.mu.Lock()
	s.open = s.open || starts
	open := s.open
	r.mu.Unlock()
	if !open {
		return errNotOpen
	}
	extra, err := r.controls.inputs(s, c.meta)
	c.tensors = append(c.tensors, extra...)
	if err == nil {
		err = r.submit(c, admitted || r.req.Caller.Admitted)
	}
	if err == nil {
		err = r.finish(c)
	}
	r.mu.Lock()
	// If the caller left before the response, the state that tutti keeps is behind what the model has done.
	behind := c.flight != nil && !c.ended && len(s.values) > 0
	if c.meta.Flags&sequenceEnd != 0 || starts && c.flight == nil || behind {
		s.close()
	}
	r.unlockAndDispatch()
	return err
}

func (p *pool) join(id string, by claim) (*sequence, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.sequences[id]
	if s == nil {
		s = &sequence{id: id, claim: by, turn: make(chan struct{}, 1)}
		p.sequences[id] = s
	}
	if s.claim != by {
		return nil, errTaken
	}
	s.users++
	return s, nil
}

func (p *pool) part(s *sequence) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.users = s.users - 1
	s.left = time.Now()
	if s.expiry != nil {
		s.expiry.Stop()
	}
	p.forget(s)
	if s.open {
		s.expiry = time.AfterFunc(p.controls.idle, func() {
			p.mu.Lock()
			if s.users == 0 && time.Since(s.left) >= p.controls.idle {
				s.close()
				p.forget(s)
			}
			p.unlockAndDispatch()
		})
	}
}

// close frees the sequence's place on its worker.
func (s *sequence) close() {
	if s.worker != nil {
		s.worker.sequences--
	}
	s.open = false
	s.worker = nil
}

func (p *pool) forget(s *sequence) {
	if !s.open && s.users == 0 && p.sequences[s.id] == s {
		delete(p.sequences, s.id)
	}
}

// loseSequences ends those whose state was in a worker that has ended.
func (p *pool) loseSequences(w *worker) {
	for _, s := range p.sequences {
		if s.worker == w {
			s.close()
			p.forget(s)
		}
	}
}

// takeInSequence removes from the queue the first call whose sequence is on a worker, or can start there.
func (p *pool) takeInSequence(w *worker) []*call {
	p.waiting.Remove(func(c *call) bool {
		lost := !c.sequence.open && c.meta.Flags&sequenceStart == 0
		if lost {
			c.end(errNotOpen)
		}
		return lost
	})
	for i, c := range p.waiting.Entries() {
		s := c.sequence
		if s.worker == nil && w.sequences < p.controls.slots {
			s.open = true
			s.worker = w
			w.sequences++
		}
		if s.worker == w {
			return []*call{p.waiting.RemoveAt(i)}
		}
	}
	return nil
}
