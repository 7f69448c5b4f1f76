package modelconfig

import (
	"fmt"
	"strings"
)

// An UnimplementedError refuses a model whose files are sound, so that another runtime or an export may still run it.
// Its text speaks only of those files. Each caller adds what its own user can do.
type UnimplementedError struct{ error }

// Unimplementedf is fmt.Errorf for an UnimplementedError.
func Unimplementedf(format string, args ...any) error {
	return UnimplementedError{fmt.Errorf(format, args...)}
}

func (e UnimplementedError) Unwrap() error { return e.error }

// An UnknownKeysError refuses the keys of a file that are on no list of its Keys.
type UnknownKeysError struct {
	// Where is what the error calls the object, such as its file's name.
	Where string
	Keys  []string
	// Remedy says what to do if the keys change no answer.
	Remedy string
}

func (e *UnknownKeysError) Error() string {
	var names []string
	for _, key := range e.Keys[:min(len(e.Keys), maxNamedKeys)] {
		names = append(names, fmt.Sprintf("%.60q", key))
	}
	if len(e.Keys) > maxNamedKeys {
		names = append(names, fmt.Sprintf("and %d more", len(e.Keys)-maxNamedKeys))
	}
	return fmt.Sprintf("%s sets %s, which tutti does not implement and which may change the model's answers (if a key does not, %s)",
		e.Where, strings.Join(names, ", "), e.Remedy)
}
