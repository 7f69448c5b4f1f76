package scaffold

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

// Skeleton returns a config with one step for each of the named kinds, in that order, and every key that they have.
func Skeleton(ctx context.Context, names []string, kinds []dag.Kind) (*Config, error) {
	if len(names) == 0 {
		return nil, errors.New("no kind is named: tutti kinds lists them")
	}
	chosen, err := kindsNamed(kinds, names)
	if err != nil {
		return nil, err
	}

	var all steps
	var sections, outputs mapping
	inputs := textInput
	uses := map[string]int{}
	for i, kind := range chosen {
		name := kind.Name
		uses[kind.Name]++
		if uses[kind.Name] > 1 {
			name = fmt.Sprintf("%s_%d", name, uses[kind.Name])
		} else if kind.Section != nil {
			sections = sections.with(kind.Name, sectionOf(kind.Section()), "What the steps of this kind share.")
		}
		next := append(step(name, kind.Name), keysOf(kind.New())...)
		next[0].comment = kind.Doc
		all = append(all, next)

		// The ensemble has the inputs of its first step, and the outputs of its last.
		signature := signatureOf(ctx, kind)
		if own := inputsOf(signature); i == 0 && own != nil {
			inputs = own
		}
		outputs = outputsOf(signature, name)
	}

	main := mapping{}.
		with("inputs", inputs, "The type of one row: string, bytes, fp32, int64[3] or fp32[-1,384].").
		with("steps", all, "A step's input takes the nearest earlier tensor of its name, or what inputs: {NAME: STEP.OUTPUT} says.").
		with("outputs", outputs, "")
	return &Config{
		Notes: []string{"Replace each value that starts with " + required + ", and then run tutti check on the file."},
		root:  slices.Concat(pairs("version", 1), sections, pairs("ensembles", pairs("main", main))),
	}, nil
}

// kindsNamed returns the kind of each name, or an error for every name that is unknown.
func kindsNamed(kinds []dag.Kind, names []string) ([]dag.Kind, error) {
	chosen := make([]dag.Kind, len(names))
	errs := make([]error, len(names))
	for i, name := range names {
		chosen[i], errs[i] = dag.KindNamed(kinds, strings.TrimSpace(name))
	}
	return chosen, errors.Join(errs...)
}

// required starts the placeholder for a value that the user must give.
const required = "REQUIRED"

// keysOf returns the keys of a tagged struct with their defaults. A key with none is null, which a config reads as absent.
func keysOf(config any) (keys mapping) {
	for _, field := range document.Fields(config) {
		e := entry{key: field.Key, value: defaultOf(field.Value), comment: field.Doc}
		if field.Enum != nil {
			e.comment += " One of: " + strings.Join(field.Enum, ", ") + "."
		}
		if field.Required {
			e.value = required + ": " + document.Expected(field.Value.Type())
		}
		keys = append(keys, e)
	}
	return keys
}

// sectionOf returns the keys of a section. A section of named entries, such as pools, gets one entry, main.
func sectionOf(section any) any {
	if wrapper, ok := section.(interface{ Unwrap() any }); ok {
		section = wrapper.Unwrap()
	}
	t := reflect.TypeOf(section).Elem()
	if t.Kind() == reflect.Struct {
		return keysOf(section)
	}
	if document.IsMap(t) {
		if value := t.Elem().Field(1).Type; value.Kind() == reflect.Struct {
			return pairs("main", keysOf(reflect.New(value).Interface()))
		}
	}
	return nil
}

// defaultOf returns a field's default as a value of the tree, or nil if it has none that can be written.
func defaultOf(value reflect.Value) any {
	if value.IsZero() && value.Kind() != reflect.Bool {
		return nil
	}
	value = reflect.Indirect(value)
	switch {
	case value.Type() == reflect.TypeFor[time.Duration](), value.Kind() == reflect.String:
		return fmt.Sprint(value)
	case value.Kind() == reflect.Bool, value.CanInt(), value.CanUint(), value.CanFloat():
		return value.Interface()
	case value.Kind() == reflect.Slice && value.Type().Elem().Kind() != reflect.Uint8 && !document.IsMap(value.Type()):
		var items list
		for _, item := range value.Seq2() {
			items = append(items, defaultOf(item))
		}
		return items
	default:
		return nil
	}
}

// signatureOf returns a kind's ports if its defaults settle them.
func signatureOf(ctx context.Context, kind dag.Kind) dag.Signature {
	config := kind.New()
	isRequired := func(field document.Field) bool { return field.Required }
	if kind.Section != nil || slices.ContainsFunc(document.Fields(config), isRequired) {
		return dag.Signature{}
	}
	signature, _ := config.Check(ctx, &dag.Site{Name: kind.Name}) // a kind that refuses its defaults gives no ports
	return signature
}

// inputsOf returns the inputs of an ensemble that starts with a step of this signature.
func inputsOf(signature dag.Signature) (inputs mapping) {
	for _, port := range signature.Inputs {
		if port.Optional {
			continue
		}
		spelled := port.Type.String()
		switch {
		case !port.Type.Known():
			spelled = required + ": a type that fits " + spelled
		case port.Type.AnyRank:
			spelled = port.Type.DType.String()
		}
		inputs = inputs.with(port.Name, spelled, "")
	}
	return inputs
}

// outputsOf returns the outputs of an ensemble that ends with the named step.
func outputsOf(signature dag.Signature, step string) (outputs mapping) {
	for _, port := range signature.Outputs {
		outputs = outputs.with(port.Name, step+"."+port.Name, "")
	}
	if outputs == nil {
		return pairs("result", required+": "+step+".OUTPUT")
	}
	return outputs
}
