package formula

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/vm/runtime"
)

// The library's len counts code points, as a tokenizer's offsets do, but its slices, indexes and searches count bytes.
// These functions stand in for them, under names that cannot be typed.
const (
	sliceText     = "a slice"
	sliceOptional = "an optional slice"
	characters    = "an index"
	firstIndex    = "indexOf()"
	lastIndex     = "lastIndexOf()"
	byteLength    = "len()"
)

var textFunctions = map[string]*builtin.Function{
	sliceText:     {Func: slice, Validate: validateSlice},
	sliceOptional: {Func: sliceUnlessNil, Validate: validateSlice},
	characters:    {Func: splitCharacters, Validate: validateCharacters},
	firstIndex:    search(strings.Index),
	lastIndex:     search(strings.LastIndex),
	byteLength:    {Func: countBytes, Types: []reflect.Type{reflect.TypeFor[func(string) int]()}},
}

// positionCounter makes every position in a text count code points, and every position in a tensor of bytes count bytes.
type positionCounter struct {
	bytes   []string // the tensors that are not text
	sources sources
	calls   []*ast.CallNode
}

// sources map each use of a let's variable to its value, and each # to the list whose item it is.
type sources map[ast.Node]ast.Node

func (s sources) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.VariableDeclaratorNode:
		s.bind(n.Expr, n.Value, func(use ast.Node) bool {
			variable, ok := use.(*ast.IdentifierNode)
			return ok && variable.Value == n.Name
		})
	case *ast.BuiltinNode:
		if len(n.Arguments) > 1 {
			if predicate, ok := n.Arguments[1].(*ast.PredicateNode); ok {
				s.bind(predicate, n.Arguments[0], isItem)
			}
		}
	}
}

func isItem(node ast.Node) bool {
	pointer, ok := node.(*ast.PointerNode)
	return ok && pointer.Name == ""
}

// bind leaves a use that is bound already, since inner scopes are visited first.
func (s sources) bind(scope, source ast.Node, isUse func(ast.Node) bool) {
	ast.Find(scope, func(node ast.Node) bool {
		if s[node] == nil && isUse(node) {
			s[node] = source
		}
		return false
	})
}

func (p *positionCounter) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.SliceNode:
		if p.mayBeText(n.Node) {
			ast.Patch(node, p.sliceCall(n))
		}
	case *ast.MemberNode:
		if _, isKey := n.Property.(*ast.StringNode); !isKey && p.mayBeText(n.Node) {
			ast.Patch(&n.Node, p.call(characters, n.Node))
		}
	case *ast.BuiltinNode:
		if len(n.Arguments) > 0 {
			p.visitBuiltin(node, n)
		}
	}
}

func (p *positionCounter) visitBuiltin(node *ast.Node, n *ast.BuiltinNode) {
	subject := n.Arguments[0]
	switch {
	case n.Name == "len" && p.isBytes(subject) && subject.Type() == stringType:
		ast.Patch(node, p.call(byteLength, n.Arguments...))
	case !p.mayBeText(subject):
	case n.Name == "indexOf":
		ast.Patch(node, p.call(firstIndex, n.Arguments...))
	case n.Name == "lastIndexOf":
		ast.Patch(node, p.call(lastIndex, n.Arguments...))
	case n.Name == "get", n.Name == "first", n.Name == "last":
		ast.Patch(&n.Arguments[0], p.call(characters, subject))
	}
}

func (p *positionCounter) sliceCall(n *ast.SliceNode) ast.Node {
	name := sliceText
	if n.Optional {
		name = sliceOptional
	}
	from := cmp.Or[ast.Node](n.From, &ast.IntegerNode{Value: 0})
	to := cmp.Or[ast.Node](n.To, &ast.IntegerNode{Value: math.MaxInt})
	return p.call(name, n.Node, from, to)
}

func (p *positionCounter) call(name string, arguments ...ast.Node) ast.Node {
	call := &ast.CallNode{Callee: &ast.IdentifierNode{Value: name}, Arguments: arguments}
	p.calls = append(p.calls, call)
	return call
}

func mayBeString(node ast.Node) bool {
	t := staticType(node)
	return t == stringType || t == anyType
}

func (p *positionCounter) mayBeText(node ast.Node) bool { return mayBeString(node) && !p.isBytes(node) }

// isBytes reports whether a node is a tensor of bytes, or an item or a slice of one.
func (p *positionCounter) isBytes(node ast.Node) bool {
	if source := p.sources[node]; source != nil {
		return p.isBytes(source)
	}
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return slices.Contains(p.bytes, n.Value)
	case *ast.MemberNode:
		return p.isBytes(n.Node)
	case *ast.SliceNode:
		return p.isBytes(n.Node)
	}
	return false
}

// used reports whether one of the calls may get a text. It is asked after compiling, when more types are known than Visit saw.
func (p *positionCounter) used() bool {
	return slices.ContainsFunc(p.calls, func(call *ast.CallNode) bool { return mayBeString(call.Arguments[0]) })
}

func slice(args ...any) (any, error) {
	text, ok := args[0].(string)
	if !ok {
		return runtime.Slice(args[0], args[1], args[2]), nil
	}
	end := byteOffset(text, runtime.ToInt(args[2]))
	start := min(byteOffset(text, runtime.ToInt(args[1])), end)
	return text[start:end], nil
}

func sliceUnlessNil(args ...any) (any, error) {
	if args[0] == nil {
		return args[0], nil
	}
	return slice(args...)
}

func validateSlice(types []reflect.Type) (reflect.Type, error) {
	for _, bound := range types[1:] {
		if bound != intType && bound != anyType {
			return nil, fmt.Errorf("non-integer slice index %s", bound)
		}
	}
	return types[0], nil
}

// byteOffset returns where a code point starts, or the nearer end of the text if there is no such one. A negative
// position counts from the end.
func byteOffset(text string, position int) int {
	if position < 0 {
		position = max(position+utf8.RuneCountInString(text), 0)
	}
	if position >= len(text) {
		return len(text)
	}
	for offset := range text {
		if position == 0 {
			return offset
		}
		position--
	}
	return len(text)
}

// splitCharacters turns a text into the list of its code points, and leaves any other value as it is.
func splitCharacters(args ...any) (any, error) {
	if text, ok := args[0].(string); ok {
		return strings.Split(text, ""), nil
	}
	return args[0], nil
}

func validateCharacters(types []reflect.Type) (reflect.Type, error) {
	if types[0] == stringType {
		return listOf(stringType, 1), nil
	}
	return types[0], nil
}

// search makes a function that finds a part of a text give its position in code points.
func search(find func(text, part string) int) *builtin.Function {
	return &builtin.Function{
		Func: func(args ...any) (any, error) {
			text := args[0].(string)
			offset := find(text, args[1].(string))
			if offset < 0 {
				return offset, nil
			}
			return utf8.RuneCountInString(text[:offset]), nil
		},
		Types: []reflect.Type{reflect.TypeOf(find)},
	}
}

func countBytes(args ...any) (any, error) { return len(args[0].(string)), nil }
