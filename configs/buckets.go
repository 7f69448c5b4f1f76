package configs

import (
	"context"
	"log/slog"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/s3"
)

// Open opens some plans, as Set.Open does.
func (c *Config) Open(ctx context.Context, plans ...*dag.Plan) error {
	if err := c.Set.Open(ctx, plans...); err != nil {
		return err
	}
	c.commitFiles(ctx)
	return nil
}

// Close releases what the config has opened, and its claim on the files that came from buckets. No plan may be running.
func (c *Config) Close() error {
	defer c.finder.Close()
	return c.Set.Close()
}

// Pull downloads the weights that the config has yet to, and opens nothing. The config then starts with no network.
func (c *Config) Pull(ctx context.Context) error {
	err := c.EachWeight(ctx, func(files dag.Files, ref string) error {
		_, err := files.Path(ctx, ref)
		return err
	})
	if err != nil {
		return err
	}
	// A model of a repository whose files did not come is no more than a warning so far.
	if err := c.finder.Buckets().Err(); err != nil {
		return err
	}
	return c.finder.Buckets().Commit(ctx)
}

// PollBuckets returns "" if the config's s3:// files are as they were when it was read, and otherwise a text that
// stands for how they are now. Sources has the config's other files.
func (c *Config) PollBuckets(ctx context.Context) (string, error) {
	return c.finder.Buckets().Poll(ctx)
}

// fetchBucketWeights gets the s3:// files that steps would otherwise get only as they open. They are then of the same
// time as the files that describe them, and a reload sees a change in them before it takes a step over.
func (c *Config) fetchBucketWeights(ctx context.Context) {
	if c.options.CheckOnly || !c.finder.Buckets().IsUsed() {
		return
	}
	// A step reports its own failure when it opens.
	_ = c.EachWeight(ctx, func(files dag.Files, ref string) (err error) {
		if s3.IsRef(ref) {
			_, err = files.Path(ctx, ref)
		}
		return err
	})
}

// warnOfStaleFiles adds a warning for each bucket that the cache has stood in for.
func (c *Config) warnOfStaleFiles() {
	at := dag.Position{File: c.name}
	if c.name == cacheFlag {
		at.File = c.path
	}
	for _, message := range c.finder.Buckets().Warnings() {
		c.Warnings = append(c.Warnings, dag.Fault{At: at, Message: message, Warning: true})
	}
}

// commitFiles makes the files of a config that has loaded those that a start gets while its buckets are away.
func (c *Config) commitFiles(ctx context.Context) {
	if err := c.finder.Buckets().Commit(ctx); err != nil && ctx.Err() == nil {
		slog.WarnContext(ctx, "the cache of s3:// files could not be brought up to date", "cause", err)
	}
}
