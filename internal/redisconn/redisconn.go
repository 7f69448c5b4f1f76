// Package redisconn makes a Redis client from a URL.
//
//	redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE]
//	redis+sentinel://[USER:PASSWORD@]HOST[:PORT],.../MASTER[/DATABASE][?sentinel_username=...&sentinel_password=...]
//	redis+cluster://[USER:PASSWORD@]HOST[:PORT],...
//
// With rediss in place of redis, each speaks TLS and takes the options ca, cert, key and server_name.
package redisconn

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/redis/go-redis/extra/redisotel/v9"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// Open returns a client that connects when it is first used. A call ends at its context's deadline, and is tried
// again only to follow a cluster or to replace a broken connection. A call has a span, without keys or values,
// if its context has one that is recorded. No error quotes a password.
//
// locate, if not nil, gives the path of a file that the URL names.
func Open(url string, locate func(name string) (string, error)) (redis.UniversalClient, error) {
	options, err := parseURL(url, locate)
	if err != nil {
		return nil, err
	}
	redirectLog()
	options.ContextTimeoutEnabled = true
	options.DialTimeout = 2 * time.Second
	options.DialerRetries = 1
	options.MinRetryBackoff = -1
	options.MaxRetryBackoff = -1
	if !options.IsClusterMode { // a cluster client has its own retries
		options.MaxRetries = 1
	}
	// Proxies know only the plain commands of the old protocol.
	options.Protocol = 2
	options.DisableIdentity = true
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	client := redis.NewUniversalClient(options)
	client.AddHook(noHello{})
	return client, redisotel.InstrumentTracing(client, redisotel.WithTracerProvider(provider{}),
		redisotel.WithDBStatement(false), redisotel.WithCallerEnabled(false))
}

// redirectLog sends the library's remarks, of which it makes one for each failed dial, to the debug log.
var redirectLog = sync.OnceFunc(func() { redis.SetLogger(debugLog{}) })

type debugLog struct{}

func (debugLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, "the Redis client remarks", "remark", fmt.Sprintf(format, args...))
}

// noHello answers the library's greeting as an old server would, so that it logs in with AUTH.
// Some proxies hang up on a command that they do not know.
type noHello struct{}

type unknownCommand struct{}

func (unknownCommand) Error() string { return "ERR unknown command" }
func (unknownCommand) RedisError()   {}

func (noHello) DialHook(next redis.DialHook) redis.DialHook { return next }

func (noHello) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (noHello) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "hello" {
			return unknownCommand{}
		}
		return next(ctx, cmd)
	}
}
