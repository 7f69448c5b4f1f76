package worker

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// jointOwner starts the owner of a call that may be for any of several callers. No single caller has that name.
const jointOwner = "\x00joint "

var errOwnerUnknown = dag.Errorf(dag.Invalid,
	"the model has requests of several callers under way, so it is not known whose sequence this call is for: "+
		"pass on the correlation_id() of the request that it belongs to")

// ownedID returns what a model is told in place of a caller's sequence id, since models keep their state by that.
// A number stays a number above 0 that fits the type.
func ownedID(ctx context.Context, id string, isText bool, dtype tensor.DType) string {
	if isText || dag.Owner(ctx) == "" {
		return fmt.Sprint(dag.OwnedSequenceID(ctx, id))
	}
	number, _ := strconv.ParseUint(id, 10, 64) // otherwise it would be text
	owned, _ := dag.OwnedSequenceID(ctx, number).(int64)
	return strconv.FormatInt(max(1, owned>>(64-8*dtype.Size())), 10)
}

// ownerOf returns the owner on whose behalf a worker calls another model. The pool's lock is held.
//
// Python does not say which request a call is for. If those under way have several owners, a correlation id that the
// model passes on tells. Without one, the call gets an owner of its own, and so shares no cache entry with any of them.
func (w *worker) ownerOf(m *wire.Meta) (string, error) {
	owners := map[string]bool{}
	for _, c := range w.calls {
		if m.Sequence != "" && c.meta != nil && c.meta.Sequence == m.Sequence {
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
	if m.Sequence == "" || !strings.HasPrefix(owner, jointOwner) {
		return owner, nil
	}
	// From here on an execution has one owner, and the requests that this refusal fails are run again by themselves.
	w.pool.ownersApart = true
	for _, c := range w.calls {
		c.refused = len(names) > 1
	}
	return "", errOwnerUnknown
}
