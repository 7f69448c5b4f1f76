package download

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

// maxAskedPause is the window of the Hugging Face hub's rate limits, and a little more.
const maxAskedPause = 310 * time.Second

// exhaustedRateLimit finds the seconds until a used-up rate limit starts afresh, as in `"resolvers";r=0;t=55`.
var exhaustedRateLimit = regexp.MustCompile(`;\s*r=0\s*;\s*t=(\d+)`)

// An Outage is a failure of the network or the server, and says nothing about the file.
// An Outage wraps no cause, so that it cannot pass for the caller's deadline or for an absent file.
type Outage struct {
	reason  string
	pause   time.Duration // what the server asked for, or 0
	lasting bool          // the failure would outlast every retry, so none is made
}

func (o *Outage) Error() string { return o.reason }

// LastingOutage returns an Outage that is not retried, for an exchange that something else has retried already.
func LastingOutage(reason string) error { return &Outage{reason: reason, lasting: true} }

// IsOutage reports whether an error is an Outage.
func IsOutage(err error) bool {
	_, ok := errors.AsType[*Outage](err)
	return ok
}

// StatusError returns the error for a response that is not the file. A busy or failing server gives an Outage.
func StatusError(resp *http.Response) error {
	answer := fmt.Sprintf("%s answered %d", resp.Request.URL.Host, resp.StatusCode)
	busy := resp.StatusCode == http.StatusRequestTimeout || resp.StatusCode == http.StatusTooManyRequests
	if !busy && resp.StatusCode < http.StatusInternalServerError {
		return errors.New(answer)
	}
	pause := askedPause(resp.Header)
	return &Outage{reason: answer, pause: pause, lasting: pause > maxAskedPause}
}

// askedPause returns how long a server asks its client to wait, or 0.
func askedPause(header http.Header) time.Duration {
	asked := header.Get("Retry-After")
	if limit := exhaustedRateLimit.FindStringSubmatch(header.Get("Ratelimit")); limit != nil {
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
