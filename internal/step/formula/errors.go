package formula

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr/file"
)

// ErrAbsent is the error of an expression that computes with an absent tensor.
var ErrAbsent = errors.New("a tensor that it needs is absent")

// withoutSource drops the lines of the library's error that quote the expression.
func withoutSource(err error) error {
	if fault, ok := errors.AsType[*file.Error](err); ok {
		return fmt.Errorf("%s (at character %d)", fault.Message, fault.From+1)
	}
	return err
}

// A safeError comes from one of this package's functions, and its message quotes no value.
type safeError struct{ error }

func safeErrorf(format string, args ...any) error { return safeError{fmt.Errorf(format, args...)} }

// safePrefixes start those of the library's messages that quote no text. Other messages may, as the one for int("x")
// does.
var safePrefixes = []string{"index out of range", "runtime error: integer divide by zero", "memory budget exceeded"}

// aboutNil matches what the library, the runtime and reflect say of a value that is not there.
var aboutNil = regexp.MustCompile(`<nil>|is nil|on nil|use nil|zero Value|^cannot slice`)

// redact rewords an error of running a program, so that it quotes none of the row's values.
func redact(err error, someAbsent bool) error {
	fault, ok := errors.AsType[*file.Error](err)
	if !ok {
		fault = &file.Error{}
	}
	_, ours := errors.AsType[safeError](err)
	startsMessage := func(prefix string) bool { return strings.HasPrefix(fault.Message, prefix) }
	switch {
	case ours || slices.ContainsFunc(safePrefixes, startsMessage):
		return withoutSource(err)
	case someAbsent && aboutNil.MatchString(fault.Message):
		return ErrAbsent
	default:
		return fmt.Errorf("a value does not suit the operation at character %d", fault.From+1)
	}
}
