// Package formula evaluates the expressions of a config over the tensors of one row.
//
// Only a config's text is ever compiled. A row's values enter as variables, and stay out of errors.
//
// The language is that of github.com/expr-lang/expr, called "the library" here. Start at Compile, which lists the
// rewrites that fit the language to tensors.
package formula

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/vm"

	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/tensor"
)

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	program         *vm.Program
	names           []string
	result          reflect.Type // as the library's checker has it
	inferred        reflect.Type // see staticType
	countsPositions bool
	loops           bool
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
	positions := &positionRewriter{bindings: bindings{}}
	for i, name := range names {
		if types[i].DType == tensor.Bytes {
			positions.byteTensors = append(positions.byteTensors, name)
		}
		if types[i].AnyRank {
			return nil, fmt.Errorf("%s has no fixed number of axes: reshape it first", name)
		}
		env[name] = reflect.Zero(goType(types[i].DType, types[i].Rank())).Interface()
	}

	var config *conf.Config
	program, err := expr.Compile(source, slices.Concat(options, []expr.Option{
		expr.Env(env),
		expr.DisableBuiltin("now"), // an answer must depend on its row alone
		addFunctions,
		expr.Patch(&nameFlattener{}),
		expr.Patch(newAbsenceGuard(names)),
		expr.Patch(positions.bindings),
		expr.Patch(positions),
		expr.Patch(&broadcaster{}),
		func(used *conf.Config) { config = used },
	})...)
	if err != nil {
		return nil, withoutSource(err)
	}
	p := &Program{names: names, result: program.Node().Type(), inferred: staticType(program.Node()), countsPositions: positions.used()}
	p.program, p.loops, err = addMeter(program, config)
	return p, err
}

// Loops reports whether the expression has a loop, such as map. If not, its time is linear in the size of its tensors.
func (p *Program) Loops() bool { return p.loops }

// CountsPositions reports whether the expression may take or give a position in a text. Cache keys say so, since entries
// without that mark were computed in other units.
func (p *Program) CountsPositions() bool { return p.countsPositions }

// computesPattern reports whether a node is a use of matches whose pattern is not a literal.
func computesPattern(node ast.Node) bool {
	binary, ok := node.(*ast.BinaryNode)
	if !ok || binary.Operator != "matches" {
		return false
	}
	_, quoted := binary.Right.(*ast.StringNode)
	return !quoted
}

// Result returns the Go type of the expression's value, which is an interface type where it cannot be told.
func (p *Program) Result() reflect.Type { return p.result }

// Eval computes the expression. An absent tensor is nil, and a comparison with one is false.
//
// It works in the given turn, and charges what it makes to the turn's context. Their errors are returned as they are.
func (p *Program) Eval(t *turn.Turn, values []tensor.Tensor) (any, error) {
	m := &meter{turn: t}
	if err := m.admit(values); err != nil {
		return nil, err
	}
	env := make(map[string]any, len(values)+1)
	env[meterName] = m
	for i, value := range values {
		if value.DType() == tensor.Uint64 {
			if _, err := value.Cast(tensor.Int64); err != nil {
				return nil, fmt.Errorf("%s: %w", p.names[i], err)
			}
		}
		env[p.names[i]] = goValue(value)
	}
	result, err := expr.Run(p.program, env)
	if m.err != nil {
		return nil, m.err
	}
	if err != nil {
		return nil, redact(err, slices.ContainsFunc(values, tensor.Tensor.Absent))
	}
	m.keepOnly(result)
	return result, nil
}
