package v2codec

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// MarshalJSON writes a message of package pb as Triton's HTTP routes do. Unlike protobuf's own JSON, it has the
// fields' names as they are, 64-bit integers as numbers, and zeros and empty lists but no unset messages.
// A repository index is a bare list, and a model's configuration is the *pb.ModelConfig with no wrapper.
func MarshalJSON(m proto.Message) ([]byte, error) {
	var value any = plainMessage(m.ProtoReflect())
	if index, ok := m.(*pb.RepositoryIndexResponse); ok {
		models := make([]map[string]any, len(index.GetModels()))
		for i, model := range index.GetModels() {
			models[i] = plainMessage(model.ProtoReflect())
			maps.DeleteFunc(models[i], func(_ string, v any) bool { return v == "" })
		}
		value = models
	}
	text, err := json.Marshal(value)
	if err != nil {
		return nil, kserve.Errorf(kserve.Internal, "%s has no JSON form: %v", m.ProtoReflect().Descriptor().Name(), err)
	}
	return text, nil
}

// UnmarshalJSON undoes MarshalJSON. It skips fields that it does not know, which a newer server may send.
func UnmarshalJSON(text []byte, m proto.Message) error {
	if err := checkJSONLimits(text); err != nil {
		return err
	}
	switch m := m.(type) {
	case *pb.RepositoryIndexResponse:
		text = slices.Concat([]byte(`{"models":`), text, []byte("}"))
	case *pb.RepositoryModelLoadRequest:
		return unmarshalControl(text, &m.Parameters)
	case *pb.RepositoryModelUnloadRequest:
		return unmarshalControl(text, &m.Parameters)
	}
	if err := (protojson.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(text, m); err != nil {
		return invalidf("the JSON is no %s: %.200s", m.ProtoReflect().Descriptor().Name(), err.Error())
	}
	return nil
}

// checkJSONLimits refuses JSON that is malformed, nests too deeply or has too many values, before a library parses it.
func checkJSONLimits(text []byte) error {
	s := &scanner{text: text}
	values := 0
	var walk func()
	walk = func() {
		values++
		if values > maxValues {
			s.fail(kserve.Errorf(kserve.TooLarge, "the JSON has more values than the limit of %d", maxValues))
		}
		switch s.peek() {
		case '[':
			s.list(walk)
		case '{':
			s.object(func([]byte) { walk() })
		default:
			s.skip()
		}
	}
	walk()
	return s.end()
}

// unmarshalControl reads the body of a load or an unload, whose parameters are bare values.
func unmarshalControl(text []byte, into *map[string]*pb.ModelRepositoryParameter) error {
	var given kserve.Parameters
	s := newScanner(text)
	s.fields([]string{"parameters"}, func(string) { given = s.parameters() })
	*into = map[string]*pb.ModelRepositoryParameter{}
	for key, value := range given {
		parameter := &pb.ModelRepositoryParameter{}
		switch v := value.(type) {
		case bool:
			parameter.ParameterChoice = &pb.ModelRepositoryParameter_BoolParam{BoolParam: v}
		case string:
			parameter.ParameterChoice = &pb.ModelRepositoryParameter_StringParam{StringParam: v}
		default:
			s.fail(invalidf("parameter %.80q must be a bool or a string", key))
		}
		(*into)[key] = parameter
	}
	return s.end()
}

// ErrorJSON returns the body of an HTTP reply that reports a failure.
func ErrorJSON(message string) []byte {
	w := newWriter()
	w.field(`"error":`, cmp.Or(message, "unknown error"))
	return append(w.json, '}')
}

// ParseErrorJSON undoes ErrorJSON. It returns "" for any other body.
func ParseErrorJSON(body []byte) (message string) {
	s := &scanner{text: body}
	s.fields([]string{"error"}, func(string) { message = string(s.unquoted()) })
	return message
}

// plainMessage returns a message as maps, slices and scalars, which package json writes in Triton's form.
func plainMessage(m protoreflect.Message) map[string]any {
	object := map[string]any{}
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if field.HasPresence() && !m.Has(field) {
			continue
		}
		switch value := m.Get(field); {
		case field.IsMap():
			entries := map[string]any{}
			for key, item := range value.Map().Range {
				entries[key.String()] = plainValue(field.MapValue(), item)
			}
			object[field.TextName()] = entries
		case field.IsList():
			items := make([]any, value.List().Len())
			for j := range items {
				items[j] = plainValue(field, value.List().Get(j))
			}
			object[field.TextName()] = items
		default:
			object[field.TextName()] = plainValue(field, value)
		}
	}
	return object
}

func plainValue(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch field.Kind() {
	case protoreflect.MessageKind:
		return plainMessage(value.Message())
	case protoreflect.BytesKind:
		return base64.StdEncoding.EncodeToString(value.Bytes())
	case protoreflect.EnumKind:
		if known := field.Enum().Values().ByNumber(value.Enum()); known != nil {
			return string(known.Name())
		}
	}
	return value.Interface()
}
