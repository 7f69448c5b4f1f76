package rediscache

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	entryRoot = "tutti:cache:"
	// clearedKey has a new value after each Clear, which tells gateways to drop what they have in memory.
	clearedKey = "tutti:cache-cleared"
	clearedTTL = 24 * time.Hour
)

// Prefix returns the start of the keys of a step or, if that is empty, of a whole ensemble.
// The names are escaped, so that none is a pattern for SCAN or a hash tag in a cluster.
func Prefix(ensemble, step string) string {
	return entryRoot + url.QueryEscape(ensemble) + ":" + url.QueryEscape(step) + ":"
}

// Usage is what Redis holds for a step or, if that is empty, for a whole ensemble.
type Usage struct {
	Ensemble, Step string
	Entries, Bytes int64
}

// Survey counts the entries of an ensemble and its steps, or of all if the name is empty.
func Survey(ctx context.Context, client redis.UniversalClient, ensemble string) ([]Usage, error) {
	return walk(ctx, client, ensemble, func(pipe redis.Pipeliner, key string) *redis.IntCmd { return pipe.StrLen(ctx, key) })
}

// Clear removes what Survey counts, and returns how many entries that was.
func Clear(ctx context.Context, client redis.UniversalClient, ensemble string) (removed int64, _ error) {
	all, err := walk(ctx, client, ensemble, func(pipe redis.Pipeliner, key string) *redis.IntCmd { return pipe.Del(ctx, key) })
	for _, usage := range all {
		removed += usage.Entries
	}
	if err != nil {
		return removed, err
	}
	return removed, client.Set(ctx, clearedKey, rand.Text(), clearedTTL).Err()
}

// walk runs a command on each entry, and adds up the answers that are not 0.
func walk(ctx context.Context, client redis.UniversalClient, ensemble string, run command) ([]Usage, error) {
	w := &walker{client: client, run: run, pattern: entryRoot + "*", found: map[string]Usage{}}
	if ensemble != "" {
		w.pattern = entryRoot + url.QueryEscape(ensemble) + ":*"
	}
	err := eachNode(ctx, client, w.scan)
	if errors.Is(err, io.EOF) {
		err = errors.New("it hung up, as some proxies do on SCAN: name each server behind a proxy in turn")
	} else if err != nil {
		err = errors.New(explain(err))
	}
	usages := slices.SortedFunc(maps.Values(w.found), func(a, b Usage) int {
		return cmp.Or(cmp.Compare(a.Ensemble, b.Ensemble), cmp.Compare(a.Step, b.Step))
	})
	return usages, err
}

// command adds a command on one key to a pipeline.
type command func(pipe redis.Pipeliner, key string) *redis.IntCmd

// walker is the state of a walk. The nodes of a cluster are scanned concurrently.
type walker struct {
	client  redis.UniversalClient
	run     command
	pattern string

	mu    sync.Mutex
	found map[string]Usage // by prefix
}

func (w *walker) scan(ctx context.Context, node redis.Cmdable) error {
	var cursor uint64
	for {
		keys, next, err := node.Scan(ctx, cursor, w.pattern, maxCallKeys).Result()
		if err != nil {
			return err
		}
		if err := w.visit(ctx, keys); err != nil || next == 0 {
			return err
		}
		cursor = next
	}
}

func (w *walker) visit(ctx context.Context, keys []string) error {
	pipe := w.client.Pipeline()
	answers := make([]*redis.IntCmd, len(keys))
	for i, key := range keys {
		answers[i] = w.run(pipe, key)
	}
	_, _ = pipe.Exec(ctx) // each command has its own error

	w.mu.Lock()
	defer w.mu.Unlock()
	for i, answer := range answers {
		if !isOKOrAbsent(answer.Err()) {
			return answer.Err()
		}
		if answer.Val() > 0 {
			prefix := keys[i][:strings.LastIndexByte(keys[i], ':')]
			before := w.found[prefix]
			w.found[prefix] = usageOf(prefix, before.Entries+1, before.Bytes+answer.Val())
		}
	}
	return nil
}

func usageOf(prefix string, entries, bytes int64) Usage {
	ensemble, step, _ := strings.Cut(strings.TrimPrefix(prefix, entryRoot), ":")
	usage := Usage{Entries: entries, Bytes: bytes}
	usage.Ensemble, _ = url.QueryUnescape(ensemble) // a key that is not ours goes under no name
	usage.Step, _ = url.QueryUnescape(step)
	return usage
}

func eachNode(ctx context.Context, client redis.UniversalClient, f func(context.Context, redis.Cmdable) error) error {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { return f(ctx, node) })
	}
	return f(ctx, client)
}
