package dag

import "fmt"

type deferredError struct {
	error
	known <-chan struct{}
}

func (e deferredError) Unwrap() error { return e.error }

// Deferred returns the error of a Check that cannot learn its signature yet, because a server is away.
// The config still loads. The ensembles that need the step are pending, and refuse rows with err, so err
// must be fit for a caller to read. Closing known says that compiling the config again is worth a try.
func Deferred(err error, known <-chan struct{}) error {
	return deferredError{Errorf(Unavailable, "%w", err), known}
}

// keyError is a fault of one key of a config.
type keyError struct {
	error
	key string
}

func (e keyError) Unwrap() error { return e.error }

// KeyErrorf returns an error of Check or Bind that is reported at the line of one of the step's keys.
func KeyErrorf(key, format string, args ...any) error {
	return keyError{fmt.Errorf(key+": "+format, args...), key}
}
