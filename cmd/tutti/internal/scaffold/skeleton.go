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
	var (
		all            steps
		sections       mapping
		errs           []error
		inputs, output = textInput, mapping(nil)
		uses           = map[string]int{}
	)
	for i, name := range names {
		kind, err := dag.KindNamed(kinds, strings.TrimSpace(name))
		if err != nil {
			errs = append(errs, err)
			continue
		}
		name = kind.Name
		uses[kind.Name]++
		if uses[kind.Name] > 1 {
			name = fmt.Sprintf("%s_%d", name, uses[kind.Name])
		} else if kind.Section != nil {
			sections = sections.with(kind.Name, sectionOf(kind.Section()), "What the steps of this kind share.")
		}
		s := append(step(name, kind.Name), keysOf(kind.New())...)
		s[0].comment = kind.Doc
		all = append(all, s)

		signature := signatureOf(ctx, kind)
		if own := inputsOf(signature); i == 0 && own != nil {
			inputs = own
		}
		output = outputsOf(signature, name)
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	main := mapping{}.
		with("inputs", inputs, "The type of one row: string, bytes, fp32, int64[3] or fp32[-1,384].").
		with("steps", all, "A step's input takes the nearest earlier tensor of its name, or what inputs: {NAME: STEP.OUTPUT} says.").
		with("outputs", output, "")
	return &Config{
		Notes: []string{"Replace each value that starts with " + required + ", and then run tutti check on the file."},
		root:  slices.Concat(pairs("version", 1), sections, pairs("ensembles", pairs("main", main))),
	}, nil
}

// required starts what stands in for a value that the user must give.
const required = "REQUIRED"

// keysOf returns the keys of a tagged struct with their defaults. Null leaves a key out.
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

// sectionOf returns the keys of a section. One that names its entries, as pools are named, gets one entry.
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
	if kind.Section != nil || slices.ContainsFunc(document.Fields(config), func(f document.Field) bool { return f.Required }) {
		return dag.Signature{}
	}
	signature, _ := config.Check(ctx, &dag.Site{Name: kind.Name}) // a kind that refuses its defaults gives no ports
	return signature
}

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

func outputsOf(signature dag.Signature, step string) (outputs mapping) {
	for _, port := range signature.Outputs {
		outputs = outputs.with(port.Name, step+"."+port.Name, "")
	}
	if outputs == nil {
		return pairs("result", required+": "+step+".OUTPUT")
	}
	return outputs
}
