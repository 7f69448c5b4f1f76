package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/watch"
)

// minBucketPause keeps the polls of buckets further apart than those of files, since a bucket's owner pays for each request.
const minBucketPause = 2 * time.Second

// watchBuckets reloads when the config's s3:// files have changed, until ctx ends.
// It runs beside the watch of local files, which a slow bucket must not hold up.
func (s *server) watchBuckets(ctx context.Context) {
	var (
		remote  watch.Remote
		failing bool
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(s.watchEvery, minBucketPause)):
		}
		config := s.service.Config()
		if config == nil {
			continue
		}
		state, err := config.PollBuckets(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("a bucket cannot be watched for now, and the config still serves", "cause", err)
		}
		failing = err != nil
		if err == nil && remote.Changed(state) {
			_ = s.reload(ctx) // which logs its error
		}
	}
}
