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

	"github.com/tutti-gateway/tutti/backends/internal/pool"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve"
)

const (
	maxSequences = 1 << 18
	// sequenceGrace is how long a sequence is remembered after its server may have forgotten it.
	sequenceGrace = time.Minute
)

// sequenceTable has the open sequences of one pool.
type sequenceTable struct {
	mu   sync.Mutex
	open map[sequenceKey]*Sequence
}

// sequenceKey is a digest of the model and the id, which is the caller's and may be long.
type sequenceKey [sha256.Size]byte

// Sequence is a series of calls that share a model's state, and so must reach one server in order.
// Only the caller that has locked it may use it.
type Sequence struct {
	key sequenceKey
	// id is what the server is given. It differs from the caller's id if the sequence has an owner.
	id    any
	owner string
	// lock holds a token while the sequence is locked. Unlike a mutex, a channel serves its senders in order.
	lock chan struct{}

	// Guarded by lock.
	target  *Target
	server  *server // nil before the start and after the end
	version string

	// Guarded by the table's mutex.
	users   int       // the callers that hold the lock or wait for it
	expires time.Time // zero if there is nothing to remember
}

// LockSequence waits for the earlier callers with the same id, and returns the sequence, which must be unlocked.
func (t *Target) LockSequence(ctx context.Context, id any) (*Sequence, error) {
	id = dag.OwnedSequenceID(ctx, id)
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %#v", t.model, t.version, id))
	table := &t.pool.sequences
	s, err := table.acquire(key, id, dag.Owner(ctx))
	if err != nil {
		return nil, err
	}
	select {
	case s.lock <- struct{}{}:
		s.target = t
		return s, nil
	case <-ctx.Done():
		table.release(s)
		return nil, ctx.Err()
	}
}

// Unlock lets the next caller use the sequence.
func (s *Sequence) Unlock() {
	var expires time.Time
	if s.server != nil {
		expires = time.Now().Add(s.target.View().Signature.maxIdle + sequenceGrace)
	}
	table := &s.target.pool.sequences
	table.mu.Lock()
	s.expires = expires
	table.mu.Unlock()
	<-s.lock
	table.release(s)
}

// acquire finds or adds a sequence, and keeps it in the table until release.
func (t *sequenceTable) acquire(key sequenceKey, id any, owner string) (*Sequence, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.open[key]
	if s == nil {
		if len(t.open) >= maxSequences {
			return nil, dag.Errorf(dag.Overloaded, "%d sequences are open, which is the limit: end each with sequence_end", maxSequences)
		}
		if t.open == nil {
			t.open = map[sequenceKey]*Sequence{}
		}
		s = &Sequence{key: key, id: id, owner: owner, lock: make(chan struct{}, 1)}
		t.open[key] = s
	}
	if s.owner != owner { // a caller that is no owner has named the id that was derived for one
		return nil, dag.Errorf(dag.Invalid, "that sequence id is taken: choose another")
	}
	s.users++
	return s, nil
}

func (t *sequenceTable) release(s *Sequence) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s.users--
	if s.users == 0 && s.expires.IsZero() {
		delete(t.open, s.key)
	}
}

func (t *sequenceTable) expire(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.open, func(_ sequenceKey, s *Sequence) bool { return s.users == 0 && now.After(s.expires) })
}

// Infer runs a call, which has the sequence's parameters, on the sequence's server and never on another.
func (s *Sequence) Infer(ctx context.Context, call Call) (*kserve.Response, error) {
	parameters := call.Request.Parameters
	if s.owner != "" {
		request := *call.Request
		request.Parameters = maps.Clone(parameters)
		request.Parameters[kserve.SequenceID] = s.id
		call.Request = &request
	}
	r, err := s.replica(parameters[kserve.SequenceStart] == true)
	if err != nil {
		return nil, err
	}

	result := pool.Attempt(ctx, &targetCall{Call: call, target: s.target}, r)
	call.addToReport(result)
	mayHaveRun := result.Committed || kserve.CodeOf(result.Err) != kserve.Invalid
	if result.Err == nil && parameters[kserve.SequenceEnd] == true {
		s.server = nil
	} else if mayHaveRun {
		s.server = r.server
		s.version = r.version
	}

	if result.Err == nil {
		return result.Response, nil
	}
	if result.Failure.Class == pool.Unreachable && ctx.Err() == nil {
		return nil, s.serverGone()
	}
	return nil, s.target.callerError(ctx, result)
}

// replica returns where the next call goes. A call that starts the sequence again may leave a failing server.
func (s *Sequence) replica(starts bool) (*replica, error) {
	view := s.target.View()
	at := slices.IndexFunc(view.compatible, func(r *replica) bool { return r.server == s.server && r.version == s.version })
	if at >= 0 && (!starts || view.compatible[at].Healthy()) {
		return view.compatible[at], nil
	}
	if s.server != nil && !starts {
		return nil, s.serverGone()
	}
	if !view.Ready() {
		return nil, s.target.Unavailable()
	}
	return pool.Pin(view.newest, s.score), nil
}

func (s *Sequence) serverGone() error {
	return dag.Errorf(dag.Unavailable, "the server that has this sequence of model %q is gone: start the sequence again", s.target.model)
}

// score ranks a replica for the sequence by rendezvous hashing, so that other gateways, and this one after a restart, agree.
func (s *Sequence) score(r *replica) uint64 {
	digest := sha256.Sum256(append(s.key[:], r.server.Name()...))
	return binary.BigEndian.Uint64(digest[:])
}
