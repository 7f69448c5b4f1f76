package download

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/tutti-gateway/tutti/internal/fetch/progress"
)

const (
	// maxRetries limits the retries in a row that bring no new byte.
	maxRetries = 5
	maxPause   = 8 * time.Second
)

// Retry repeats an exchange while it ends in an Outage, and returns its last error.
// An exchange that reports having got further than those before it earns the full number of retries again.
func (c *Client) Retry(ctx context.Context, exchange func() (advanced bool, err error)) error {
	policy := backoff.NewExponentialBackOff()
	policy.InitialInterval = cmp.Or(c.FirstPause, backoff.DefaultInitialInterval)
	policy.Multiplier = 2
	policy.MaxInterval = maxPause

	var (
		retries int
		last    error
	)
	attempt := func() (none struct{}, _ error) {
		var advanced bool
		advanced, last = exchange()
		if advanced {
			retries = 0
			policy.Reset()
		}
		outage, ok := errors.AsType[*Outage](last)
		if !ok || outage.lasting {
			return none, backoff.Permanent(last)
		}
		if retries == maxRetries {
			c.gaveUp.Store(true)
			return none, backoff.Permanent(last)
		}
		retries++
		if outage.pause > 0 {
			return none, backoff.RetryAfter(outage.pause, last)
		}
		return none, last
	}
	announce := func(_ error, pause time.Duration) {
		progress.Say(c.Progress, "Trying again in %s: %v", pause.Round(100*time.Millisecond), last)
	}

	// A large file may take hours, so the count of retries is the only limit.
	_, err := backoff.Retry(ctx, attempt,
		backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(0), backoff.WithNotify(announce))
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return last
}
