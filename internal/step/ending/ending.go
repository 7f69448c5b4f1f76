// Package ending forwards to dag, until its users have moved there.
package ending

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
)

// Watch is dag.WatchFinalResponse.
func Watch(ctx context.Context) (context.Context, func() bool) { return dag.WatchFinalResponse(ctx) }

// Announce is dag.AnnounceFinalResponse.
func Announce(ctx context.Context) { dag.AnnounceFinalResponse(ctx) }
