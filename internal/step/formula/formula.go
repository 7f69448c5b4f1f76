// Package formula evaluates the expressions of a config over the tensors of one row.
//
// Only a config's text is ever compiled. A row's values enter as variables, and stay out of errors.
package formula

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"

	"github.com/tutti-gateway/tutti/tensor"
)

// ErrAbsent is the error of an expression that computes with an absent tensor.
var ErrAbsent = errors.New("a tensor that it needs is absent")

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	program         *vm.Program
	names           []string
	countsPositions bool
}

// Compile checks an expression against the types of the tensors that Names gave, in that order.
// Integers are int, floats are float64, text is string, and each axis is a slice.
func Compile(source string, types []tensor.Type, options ...expr.Option) (*Program, error) {
	root, err := parse(source)
	if err != nil {
		return nil, err
	}
	if ast.Find(root, computesPattern) != nil {
		return nil, errors.New("matches needs a pattern in quotes: a tensor's text is never taken as one")
	}
	names := namesIn(root)
	env := map[string]any{}
	positions := &positionCounter{sources: sources{}}
	for i, name := range names {
		if types[i].DType == tensor.Bytes {
			positions.bytes = append(positions.bytes, name)
		}
		if types[i].AnyRank {
			return nil, fmt.Errorf("%s has no fixed number of axes: reshape it first", name)
		}
		env[name] = reflect.Zero(goType(types[i].DType, types[i].Rank())).Interface()
	}
	// An answer must depend on its row alone, so there is no clock.
	program, err := expr.Compile(source, slices.Concat(options, []expr.Option{
		expr.Env(env), expr.DisableBuiltin("now"), addFunctions,
		expr.Patch(&flattener{}), expr.Patch(newGuard(names)),
		expr.Patch(positions.sources), expr.Patch(positions), expr.Patch(&broadcaster{}),
	})...)
	if err != nil {
		return nil, plain(err)
	}
	return &Program{program, names, positions.used()}, nil
}

// CountsPositions reports whether the expression may take or give a position in a text. Cache keys say so, since entries
// without that mark were computed in other units.
func (p *Program) CountsPositions() bool { return p.countsPositions }

func computesPattern(node ast.Node) bool {
	binary, ok := node.(*ast.BinaryNode)
	if !ok || binary.Operator != "matches" {
		return false
	}
	_, quoted := binary.Right.(*ast.StringNode)
	return !quoted
}

// Result returns the Go type of the expression's value, which is an interface type where it cannot be told.
func (p *Program) Result() reflect.Type { return p.program.Node().Type() }

// Eval computes the expression. An absent tensor is nil, and a comparison with one is false.
func (p *Program) Eval(values []tensor.Tensor) (any, error) {
	env := make(map[string]any, len(values))
	for i, value := range values {
		if value.DType() == tensor.Uint64 {
			if _, err := value.Cast(tensor.Int64); err != nil {
				return nil, fmt.Errorf("%s: %w", p.names[i], err)
			}
		}
		env[p.names[i]] = goValue(value)
	}
	result, err := expr.Run(p.program, env)
	if err != nil {
		return nil, discreet(err, slices.ContainsFunc(values, tensor.Tensor.Absent))
	}
	return result, nil
}

// plain drops the lines that quote the source.
func plain(err error) error {
	if fault, ok := errors.AsType[*file.Error](err); ok {
		return fmt.Errorf("%s (at character %d)", fault.Message, fault.From+1)
	}
	return err
}

// safeError is a fault of one of our functions, whose message quotes no value.
type safeError struct{ error }

func faultf(format string, args ...any) error { return safeError{fmt.Errorf(format, args...)} }

// safePrefixes start those of the library's messages that quote no text. Others do, as that of int("x") does.
var safePrefixes = []string{"index out of range", "runtime error: integer divide by zero", "memory budget exceeded"}

// aboutNil finds the library's, the runtime's and reflect's words for a value that is not there.
var aboutNil = regexp.MustCompile(`<nil>|is nil|on nil|use nil|zero Value|^cannot slice`)

// discreet rewords an error of running a program.
func discreet(err error, someAbsent bool) error {
	fault, ok := errors.AsType[*file.Error](err)
	if !ok {
		fault = &file.Error{}
	}
	_, ours := errors.AsType[safeError](err)
	switch {
	case ours || slices.ContainsFunc(safePrefixes, func(prefix string) bool { return strings.HasPrefix(fault.Message, prefix) }):
		return plain(err)
	case someAbsent && aboutNil.MatchString(fault.Message):
		return ErrAbsent
	default:
		return fmt.Errorf("a value does not suit the operation at character %d", fault.From+1)
	}
}
