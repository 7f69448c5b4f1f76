package servers

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve"
)

const (
	maxSequences = 1 << 18
	// sequenceGrace is how long a sequence is remembered after its server may have forgotten it.
	sequenceGrace = time.Minute
)

// sequences are those of one pool that are open.
type sequences struct {
	mu   sync.Mutex
	open map[sequenceKey]*Sequence
}

// sequenceKey is a digest of the model and the id, which is the caller's and may be long.
type sequenceKey [sha256.Size]byte

// Sequence is the turn of one caller to add to a sequence.
type Sequence struct {
	key sequenceKey
	// id is the one that the server is given, which differs from the caller's if that has an owner.
	id    any
	owner string
	turn  chan struct{} // holds a token while it is somebody's turn; a channel serves its senders in order

	// Guarded by the turn.
	target  *Target
	server  *server // nil before the start and after the end
	version string

	// Guarded by the pool's sequences.
	users   int
	expires time.Time // zero if there is nothing to remember
}

// Sequence waits for those that came earlier with the same id, and returns the turn. It must be released.
func (t *Target) Sequence(ctx context.Context, id any) (*Sequence, error) {
	id = dag.OwnedSequenceID(ctx, id)
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %#v", t.model, t.version, id))
	all := &t.pool.sequences
	all.mu.Lock()
	s := all.open[key]
	if s == nil && len(all.open) >= maxSequences {
		all.mu.Unlock()
		return nil, dag.Errorf(dag.Overloaded, "%d sequences are open, which is the limit: end each with sequence_end", maxSequences)
	}
	if s == nil {
		s = &Sequence{key: key, id: id, owner: dag.Owner(ctx), turn: make(chan struct{}, 1)}
		if all.open == nil {
			all.open = map[sequenceKey]*Sequence{}
		}
		all.open[key] = s
	}
	if s.owner != dag.Owner(ctx) { // one with no owner has named another's derived id
		all.mu.Unlock()
		return nil, dag.Errorf(dag.Invalid, "that sequence id is taken: choose another")
	}
	s.users++
	all.mu.Unlock()
	select {
	case s.turn <- struct{}{}:
		s.target = t
		return s, nil
	case <-ctx.Done():
		all.leave(s)
		return nil, ctx.Err()
	}
}

// Release ends the turn.
func (s *Sequence) Release() {
	all := &s.target.pool.sequences
	expires := time.Time{}
	if s.server != nil {
		expires = time.Now().Add(s.target.View().Signature.idle + sequenceGrace)
	}
	all.mu.Lock()
	s.expires = expires
	all.mu.Unlock()
	<-s.turn
	all.leave(s)
}

func (all *sequences) leave(s *Sequence) {
	all.mu.Lock()
	defer all.mu.Unlock()
	s.users--
	if s.users == 0 && s.expires.IsZero() {
		delete(all.open, s.key)
	}
}

func (all *sequences) expire(now time.Time) {
	all.mu.Lock()
	defer all.mu.Unlock()
	maps.DeleteFunc(all.open, func(_ sequenceKey, s *Sequence) bool { return s.users == 0 && now.After(s.expires) })
}

// Infer runs a call, which has the sequence's parameters, on the sequence's server and never on another.
func (s *Sequence) Infer(ctx context.Context, c Call) (*kserve.Response, error) {
	t := s.target
	request := c.Request
	if s.owner != "" {
		own := *request
		own.Parameters = maps.Clone(request.Parameters)
		own.Parameters[kserve.SequenceID] = s.id
		c.Request = &own
	}
	view := t.View()
	var h *holder
	if at := slices.IndexFunc(view.fitting, func(h *holder) bool { return h.server == s.server && h.version == s.version }); at >= 0 {
		h = view.fitting[at]
	}
	starts := request.Parameters[kserve.SequenceStart] == true
	if s.server == nil || starts && (h == nil || h.weight(now()) == 0) {
		h = s.home(view.holders)
		if h == nil {
			return nil, t.Unavailable()
		}
	}
	gone := func() error {
		return dag.Errorf(dag.Unavailable, "the server that has this sequence of model %q is gone: start the sequence again", t.model)
	}
	if h == nil {
		return nil, gone()
	}
	o := t.attempt(ctx, h, c)
	c.report(1, o)
	switch code := kserve.CodeOf(o.err); {
	case code == kserve.OK && request.Parameters[kserve.SequenceEnd] == true:
		s.server = nil
	case code != kserve.Invalid || o.begun: // it may have run
		s.server = h.server
		s.version = h.version
	}
	switch {
	case o.err == nil:
		return o.response, nil
	case kserve.CodeOf(o.err) == kserve.Unreachable && !o.left && ctx.Err() == nil:
		return nil, gone()
	default:
		return nil, t.explain(ctx, o)
	}
}

// home chooses a server by the sequence's id alone, so that other gateways, and this one after a restart, agree.
func (s *Sequence) home(holders []*holder) (best *holder) {
	var highest uint64
	at := now()
	for _, h := range holders {
		digest := sha256.Sum256(append(s.key[:], h.server.name...))
		score := binary.BigEndian.Uint64(digest[:]) >> 1
		if h.weight(at) > 0 {
			score |= 1 << 63
		}
		if score >= highest {
			best = h
			highest = score
		}
	}
	return best
}
