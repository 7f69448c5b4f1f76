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
	root = "tutti:cache:"
	// markKey has a new value after each Clear, which tells gateways to drop what they have in memory.
	markKey = "tutti:cache-cleared"
	markTTL = 24 * time.Hour
)

// Prefix returns the start of the keys of a step or, if that is empty, of a whole ensemble.
// The names are escaped, so that none is a pattern for SCAN or a hash tag in a cluster.
func Prefix(ensemble, step string) string {
	return root + url.QueryEscape(ensemble) + ":" + url.QueryEscape(step) + ":"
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
	return removed, client.Set(ctx, markKey, rand.Text(), markTTL).Err()
}

// walk runs a command on each entry, and adds up the answers that are not 0.
func walk(ctx context.Context, client redis.UniversalClient, ensemble string, command func(redis.Pipeliner, string) *redis.IntCmd) ([]Usage, error) {
	pattern := root + "*"
	if ensemble != "" {
		pattern = root + url.QueryEscape(ensemble) + ":*"
	}
	var mu sync.Mutex
	found := map[string]Usage{} // by prefix
	visit := func(keys []string) error {
		pipe := client.Pipeline()
		answers := make([]*redis.IntCmd, len(keys))
		for i, key := range keys {
			answers[i] = command(pipe, key)
		}
		_, _ = pipe.Exec(ctx) // each command has its own error
		mu.Lock()
		defer mu.Unlock()
		for i, answer := range answers {
			if !missing(answer.Err()) {
				return answer.Err()
			}
			if prefix := keys[i][:strings.LastIndexByte(keys[i], ':')]; answer.Val() > 0 {
				found[prefix] = named(prefix, found[prefix].Entries+1, found[prefix].Bytes+answer.Val())
			}
		}
		return nil
	}
	err := eachNode(ctx, client, func(ctx context.Context, node redis.Cmdable) error {
		for cursor := uint64(0); ; {
			keys, next, err := node.Scan(ctx, cursor, pattern, maxCall).Result()
			cursor, err = next, cmp.Or(err, visit(keys))
			if err != nil || cursor == 0 {
				return err
			}
		}
	})
	if errors.Is(err, io.EOF) {
		err = errors.New("it hung up, as some proxies do on SCAN: name each server behind a proxy in turn")
	} else if err != nil {
		err = errors.New(words(err))
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Usage) int {
		return cmp.Or(cmp.Compare(a.Ensemble, b.Ensemble), cmp.Compare(a.Step, b.Step))
	}), err
}

func named(prefix string, entries, bytes int64) Usage {
	ensemble, step, _ := strings.Cut(strings.TrimPrefix(prefix, root), ":")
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
