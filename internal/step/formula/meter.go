package formula

import (
	"reflect"
	"time"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/compiler"
	"github.com/expr-lang/expr/conf"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/tensor"
)

// The library cannot be interrupted, and its own budget of memory knows nothing of our functions. So calls of a meter are
// put into the checked expression: around the body of each loop, and around each list that is computed outside one.

const (
	// meterName, the meter's function and its variable, cannot be typed.
	meterName = "the meter"
	// maxLoopBytes bounds what the loops of one evaluation yield. A list that is repeated counts each time, since
	// whatever reads the result goes through it each time.
	maxLoopBytes = 256 << 20
	// itemBytes is the size of an item of a list: an interface, and the number that it points to.
	itemBytes = 24
	// chargeBytes is how much may be made before it is charged.
	chargeBytes = 64 << 10
	// timePerItem is about what reading an element of a tensor and computing with it takes.
	timePerItem = 100 * time.Nanosecond
)

var errTooMuch = safeErrorf("its loops make more than the limit of %d MiB", maxLoopBytes>>20)

// A role says what becomes of a value that the meter is shown.
type role = int

const (
	dropped  role = iota // a loop only looks at it
	carried              // reduce keeps it until the next
	yielded              // a loop adds it to its result
	computed             // it was made outside any loop
)

// meter watches one evaluation.
type meter struct {
	turn      *turn.Turn
	yielded   int // bytes
	uncharged int
	charged   int
	err       error // why the meter has stopped the evaluation
}

// admit accounts for the copies that an evaluation makes of its tensors.
func (m *meter) admit(values []tensor.Tensor) error {
	items := 0
	for _, value := range values {
		lists := 1
		for axis := range value.Rank() {
			lists *= value.Dim(axis)
			items += lists
		}
	}
	if err := m.charge(items * itemBytes); err != nil {
		return err
	}
	return m.turn.Expect(time.Duration(items) * timePerItem)
}

func (m *meter) observe(value any, as role) error {
	switch as {
	case carried:
		if sizeOf(value, maxLoopBytes) > maxLoopBytes {
			return errTooMuch
		}
	case yielded:
		size := sizeOf(value, maxLoopBytes-m.yielded)
		m.yielded += size
		if m.yielded > maxLoopBytes {
			return errTooMuch
		}
		if err := m.charge(size); err != nil {
			return err
		}
	case computed:
		if err := m.charge(sizeOf(value, maxLoopBytes)); err != nil {
			return err
		}
	}
	return m.turn.Check()
}

func (m *meter) charge(bytes int) error {
	m.uncharged += bytes
	if m.uncharged < chargeBytes {
		return nil
	}
	if err := memory.Charge(m.turn.Context(), m.uncharged); err != nil {
		return err
	}
	m.charged += m.uncharged
	m.uncharged = 0
	return nil
}

// keepOnly gives back what was charged for anything but the result, so that the rows of a call do not add up.
func (m *meter) keepOnly(result any) {
	if m.charged > 0 {
		memory.Refund(m.turn.Context(), max(0, m.charged-sizeOf(result, m.charged)))
	}
}

// sizeOf returns about how many bytes a value takes if none of its parts are shared. It stops counting past a limit.
func sizeOf(value any, limit int) int {
	size := itemBytes
	switch value := value.(type) {
	case nil, bool, int, float64:
		return size
	case string:
		return size + len(value)
	case []float64:
		return size + itemBytes*len(value)
	case []int:
		return size + itemBytes*len(value)
	}
	switch list := reflect.ValueOf(value); list.Kind() {
	case reflect.Slice:
		for i := 0; i < list.Len() && size <= limit; i++ {
			size += sizeOf(list.Index(i).Interface(), limit-size)
		}
	case reflect.Map:
		for entry := list.MapRange(); size <= limit && entry.Next(); {
			size += sizeOf(entry.Value().Interface(), limit-size)
		}
	default:
	}
	return size
}

// callMeter is the function that an expression calls. It returns the value that it is shown.
func callMeter(args ...any) (any, error) {
	m := args[1].(*meter)
	m.err = m.observe(args[0], args[2].(role))
	return args[0], m.err
}

// addMeter compiles a checked program again, with calls of the meter. It changes the program's tree.
func addMeter(program *vm.Program, config *conf.Config) (_ *vm.Program, loops bool, _ error) {
	root := program.Node()
	inLoops := loopFinder{}
	ast.Walk(&root, inLoops)
	ast.Walk(&root, meterInserter{inLoops})
	config.Functions[meterName] = &builtin.Function{Name: meterName, Func: callMeter}
	metered, err := compiler.Compile(&parser.Tree{Node: root, Source: program.Source()}, config)
	return metered, len(inLoops) > 0, err
}

// loopFinder collects the nodes that are run for each item of a list.
type loopFinder map[ast.Node]bool

func (f loopFinder) Visit(node *ast.Node) {
	mark := func(node ast.Node) bool {
		f[node] = true
		return false
	}
	switch n := (*node).(type) {
	case *ast.PredicateNode:
		ast.Find(n, mark)
	case *ast.BuiltinNode:
		if n.Map != nil { // the body of a map that the optimizer has folded into a filter, which Walk leaves out
			ast.Find(n.Map, mark)
			ast.Walk(&n.Map, f)
		}
	}
}

type meterInserter struct{ inLoops loopFinder }

var bodyRoles = map[string]role{"map": yielded, "groupBy": yielded, "sortBy": yielded, "reduce": carried, "sum": carried}

func (v meterInserter) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.BuiltinNode:
		for _, argument := range n.Arguments {
			if body, ok := argument.(*ast.PredicateNode); ok {
				wrapInMeter(&body.Node, bodyRoles[n.Name])
			}
		}
		if n.Map != nil {
			ast.Walk(&n.Map, v)
			wrapInMeter(&n.Map, yielded)
		}
	case *ast.CallNode:
		if kind := n.Type().Kind(); !v.inLoops[n] && (kind == reflect.Slice || kind == reflect.Interface) {
			wrapInMeter(node, computed)
		}
	}
}

func wrapInMeter(node *ast.Node, as role) {
	call := &ast.CallNode{
		Callee:    &ast.IdentifierNode{Value: meterName},
		Arguments: []ast.Node{*node, &ast.IdentifierNode{Value: meterName}, &ast.ConstantNode{Value: as}},
	}
	call.SetNature(*(*node).Nature())
	ast.Patch(node, call)
}
