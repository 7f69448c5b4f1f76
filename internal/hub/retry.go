package hub

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/tutti-gateway/tutti/internal/progress"
)

const (
	maxRetries = 4
	// maxWait is the window of the hub's rate limits, and a little more.
	maxWait = 310 * time.Second
)

// spentLimit finds the seconds until a used-up rate limit starts afresh, as in `"resolvers";r=0;t=55`.
var spentLimit = regexp.MustCompile(`;\s*r=0\s*;\s*t=(\d+)`)

// busyError is a status that may pass.
type busyError struct {
	answer string
	header http.Header
}

func (e busyError) Error() string {
	return fmt.Sprintf("%v: %s; try again later", ErrUnreachable, e.answer)
}
func (e busyError) Unwrap() error { return ErrUnreachable }

// wait returns how long the hub asks to be left alone, or else a time that doubles.
func (e busyError) wait(retries int) time.Duration {
	asked := e.header.Get("Retry-After")
	if limit := spentLimit.FindStringSubmatch(e.header.Get("Ratelimit")); limit != nil {
		asked = limit[1]
	}
	if seconds, err := strconv.ParseUint(asked, 10, 31); err == nil {
		return time.Duration(seconds)*time.Second + 100*time.Millisecond
	}
	return time.Second << retries
}

// patiently repeats an exchange while the hub says that it is busy.
func patiently[T any](ctx context.Context, r *remote, exchange func() (T, error)) (T, error) {
	for retries := 0; ; retries++ {
		result, err := exchange()
		busy, ok := errors.AsType[busyError](err)
		if !ok || retries == maxRetries || busy.wait(retries) > maxWait {
			return result, err
		}
		progress.Say(r.progress, "Trying again in %s: %s", busy.wait(retries).Round(time.Second), busy.answer)
		select {
		case <-time.After(busy.wait(retries)):
		case <-ctx.Done():
			return result, ctx.Err()
		}
	}
}
