package worker

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
)

// jointOwner is the prefix of the owner of a subcall that may be for any of several callers. No single caller has that name.
const jointOwner = "\x00joint "

var errOwnerUnknown = dag.Errorf(dag.Invalid,
	"the model has requests of several callers under way, so it is not known whose sequence this call is for: "+
		"pass on the correlation_id() of the request that it belongs to")

// ownerOf returns the owner on whose behalf a worker calls another model. The pool's lock is held.
//
// Python does not say which request a subcall is for. If the requests under way have several owners, a correlation id
// that the model passes on picks one. Without such an id, the subcall gets an owner of its own, and so
// shares no cache entry with any of them.
func (w *worker) ownerOf(meta *wire.Meta) (string, error) {
	owners := map[string]bool{}
	for _, c := range w.calls {
		if meta.Sequence != "" && c.meta != nil && c.meta.Sequence == meta.Sequence {
			return c.owner, nil
		}
		owners[c.owner] = true
	}
	for _, owner := range w.abandoned {
		owners[owner] = true
	}

	names := slices.Sorted(maps.Keys(owners))
	owner := names[0]
	if len(names) > 1 {
		owner = fmt.Sprintf("%s%q", jointOwner, names)
	}
	if meta.Sequence == "" || !strings.HasPrefix(owner, jointOwner) {
		return owner, nil
	}

	// From here on an execution has one owner, and the requests that this refusal fails are run again by themselves.
	w.pool.separateOwners = true
	for _, c := range w.calls {
		c.subcallRefused = len(names) > 1
	}
	return "", errOwnerUnknown
}
