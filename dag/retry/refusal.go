package retry

import "errors"

type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// Refusal marks an error as a model's own answer to some rows, which it would give them again.
// The error keeps its text and its code.
func Refusal(err error) error { return refusal{err} }

// IsRefusal reports whether an error, or one that it wraps, is marked by Refusal.
func IsRefusal(err error) bool {
	_, marked := errors.AsType[refusal](err)
	return marked
}
