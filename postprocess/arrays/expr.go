package arrays

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/turn"
	"github.com/tutti-gateway/tutti/internal/step/formula"
	"github.com/tutti-gateway/tutti/tensor"
)

// ExprKind is the step kind expr.
var ExprKind = dag.Kind{
	Name: "expr",
	Doc: "Computes `output` from a row's tensors, in the [Expr](https://expr-lang.org/docs/language-definition) language " +
		"that `when` uses too. Each `name` or `step.output` in the expression is an input. A row that lacks one is " +
		"skipped, unless the expression allows for that, as in `bonus ?? 0` or `bonus == nil`.\n\n" +
		"`+ - * / % **` work on lists element by element, and so do `abs`, `ceil`, `floor`, `round(x, digits)`, " +
		"`clip(x, low, high)`, `exp`, `log`, `log2`, `log10`, `log1p`, `sqrt`, `sin`, `cos`, `tanh`, `sigmoid` and `isnan`. " +
		"`softmax`, `argmax`, `argmin` and `norm` work along the last axis. There are also `min`, `max`, `mean`, `sum`, " +
		"`len`, `map(scores, # > 0.5)`, `filter`, `a ? b : c` and the language's functions for text.\n\n" +
		"Positions in a text count code points, as a tokenizer's offsets do: in `len`, `text[start:end]`, `text[0]`, `indexOf` and " +
		"`lastIndexOf`. In a tensor of the type `bytes`, they count bytes.",
	New: func() dag.Config { return &expression{} },
}

type expression struct {
	Expr string `key:"expr,required" doc:"The expression, such as 0.7 * dense.score + 0.3 * sigmoid(rerank.logits[0])."`
	Type string `key:"type" doc:"The type of the result, such as int32 or fp32[-1]. Left out, it is inferred: whole numbers are int64, and others fp32, or fp64 if an input is."`

	// CountsPositions is not a config key. The field is exported so that it becomes part of the step's cache key.
	CountsPositions bool

	program    *formula.Program
	resultType tensor.Type
}

func (e *expression) Check(context.Context, *dag.Site) (dag.Signature, error) {
	var faults []error
	names, err := formula.Names(e.Expr)
	if err != nil {
		faults = append(faults, dag.KeyErrorf("expr", "%w", err))
	}
	if e.Type != "" {
		e.resultType, err = tensor.ParseType(e.Type)
		if err != nil {
			faults = append(faults, dag.KeyErrorf("type", "%w", err))
		}
	}
	var inputs []dag.Port
	optional := formula.Optional(e.Expr)
	for _, name := range names {
		inputs = append(inputs, dag.Port{Name: name, Type: anyType, Optional: slices.Contains(optional, name)})
	}
	signature := naryStep("expr", inputs, e.outputType, nil)
	signature.Open = dag.PerLongRow(e.run).Open
	return signature, errors.Join(faults...)
}

// outputType compiles the expression for the types of its inputs, and returns the declared or inferred type of its result.
func (e *expression) outputType(inputs []dag.Port) (_ tensor.Type, err error) {
	types := make([]tensor.Type, len(inputs))
	floatType := tensor.FP32
	for i, in := range inputs {
		types[i] = in.Type
		if !in.Type.Known() {
			return anyType, fmt.Errorf("%q is not wired, and no earlier tensor has that name: name one under inputs", in.Name)
		}
		if in.Type.DType == tensor.FP64 {
			floatType = tensor.FP64
		}
	}
	e.program, err = formula.Compile(e.Expr, types)
	if err != nil {
		return anyType, err
	}
	e.CountsPositions = e.program.CountsPositions()
	inferred, err := e.program.Type()
	if err != nil {
		return anyType, err
	}
	if inferred.DType == tensor.FP64 {
		inferred.DType = floatType
	}
	if e.Type == "" {
		if !inferred.Known() {
			return anyType, errors.New("the type of its result cannot be inferred: declare it, as in type: fp32")
		}
		e.resultType = inferred
	}
	agrees := inferred.Rank() == e.resultType.Rank() && typeFamily(inferred.DType) == typeFamily(e.resultType.DType)
	if inferred.Known() && !agrees {
		return anyType, fmt.Errorf("its result is %s, but type says %s", inferred, e.resultType)
	}
	return e.resultType, nil
}

// typeFamily sorts element types into text, bool and numbers. A result converts only within its family.
func typeFamily(dtype tensor.DType) tensor.DType {
	switch {
	case dtype.IsText():
		return tensor.Bytes
	case dtype == tensor.Bool:
		return dtype
	default:
		return tensor.AnyNumber
	}
}

func (e *expression) run(t *turn.Turn, _ *dag.Request, in dag.Row, out *dag.Row) error {
	result, err := e.program.Eval(t, in.Values)
	if errors.Is(err, formula.ErrAbsent) {
		return nil
	}
	if err == nil {
		out.Values[0], err = formula.Tensor(result, e.resultType)
	}
	return blameRow(err)
}
