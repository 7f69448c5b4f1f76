package download

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/tutti-gateway/tutti/internal/fetch/progress"
)

const (
	// maxRetries counts those in a row that bring no new byte.
	maxRetries = 5
	maxPause   = 8 * time.Second
	// maxAskedPause is the window of the Hugging Face hub's rate limits, and a little more.
	maxAskedPause = 310 * time.Second
)

// spentLimit finds the seconds until a used-up rate limit starts afresh, as in `"resolvers";r=0;t=55`.
var spentLimit = regexp.MustCompile(`;\s*r=0\s*;\s*t=(\d+)`)

// An Outage is a failure of the network or the server, and says nothing about the file.
// It wraps no cause, so that it cannot pass for the caller's deadline or for an absent file.
type Outage struct {
	reason  string
	pause   time.Duration // what the server asked for, or 0
	lasting bool          // no retry would come late enough
}

func (o *Outage) Error() string { return o.reason }

// IsOutage reports whether an error is an Outage.
func IsOutage(err error) bool {
	_, ok := errors.AsType[*Outage](err)
	return ok
}

// StatusError returns the error for a response that is not the file. That of a busy server is an Outage.
func StatusError(resp *http.Response) error {
	answer := fmt.Sprintf("%s answered %d", resp.Request.URL.Host, resp.StatusCode)
	busy := resp.StatusCode == http.StatusRequestTimeout || resp.StatusCode == http.StatusTooManyRequests
	if !busy && resp.StatusCode < http.StatusInternalServerError {
		return errors.New(answer)
	}
	pause := askedPause(resp.Header)
	return &Outage{reason: answer, pause: pause, lasting: pause > maxAskedPause}
}

func askedPause(header http.Header) time.Duration {
	asked := header.Get("Retry-After")
	if limit := spentLimit.FindStringSubmatch(header.Get("Ratelimit")); limit != nil {
		asked = limit[1]
	}
	if seconds, err := strconv.ParseUint(asked, 10, 31); err == nil {
		return time.Duration(seconds)*time.Second + 100*time.Millisecond // the server has rounded
	}
	if date, err := http.ParseTime(asked); err == nil {
		return max(time.Until(date), 0)
	}
	return 0
}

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
	_, err := backoff.Retry(ctx, attempt, backoff.WithBackOff(policy), backoff.WithMaxElapsedTime(0), backoff.WithNotify(announce))
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	return last
}
