package message

import (
	"log/slog"
	"time"

	"golang.org/x/time/rate"
)

// Warner logs a warning as slog.Warn does, unless it has logged one in the last ten seconds.
type Warner func(text string, args ...any)

// NewWarner returns a Warner that adds some fields to each warning.
func NewWarner(fields ...any) Warner {
	sometimes := &rate.Sometimes{Interval: 10 * time.Second}
	return func(text string, args ...any) {
		sometimes.Do(func() { slog.With(fields...).Warn(text, args...) })
	}
}
