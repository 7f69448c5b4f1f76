package dag

import (
	"context"
	"sync/atomic"
)

type finalResponseKey struct{}

// WatchFinalResponse lets a door learn which response of a decoupled step is its last, through whatever plans lie
// between them. It returns a context for a run, and a function that reports whether AnnounceFinalResponse was called
// since the function was last asked.
//
// Some protocols flag the last response as final if the model did, and their clients wait for that flag. The
// announcement is only a hint: other steps may go on, so a door holds that response back until the run ends or another comes.
func WatchFinalResponse(ctx context.Context) (_ context.Context, announced func() bool) {
	flag := new(atomic.Bool)
	return context.WithValue(ctx, finalResponseKey{}, flag), func() bool { return flag.Swap(false) }
}

// AnnounceFinalResponse says that the next response of a step is its last.
func AnnounceFinalResponse(ctx context.Context) {
	if flag, ok := ctx.Value(finalResponseKey{}).(*atomic.Bool); ok {
		flag.Store(true)
	}
}
