// Package ending lets a step tell a door which of its responses is the last, through whatever plans lie between them.
//
// Triton marks a response as final where the model has, and clients wait for that mark. It is only a hint: other steps
// may go on, so a door holds that response back until the run ends or another comes.
package ending

import (
	"context"
	"sync/atomic"
)

type key struct{}

// Watch returns a context for a run, and a function that reports whether Announce was called since it was last asked.
func Watch(ctx context.Context) (context.Context, func() bool) {
	announced := new(atomic.Bool)
	return context.WithValue(ctx, key{}, announced), func() bool { return announced.Swap(false) }
}

// Announce says that the next response of a step is its last.
func Announce(ctx context.Context) {
	if announced, ok := ctx.Value(key{}).(*atomic.Bool); ok {
		announced.Store(true)
	}
}
