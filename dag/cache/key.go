package cache

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
)

// key stands for one row's input, and for all else that shapes its answer.
type key [sha256.Size]byte

// keys returns the key of each row of a request. Where rows depend on each other, each key covers them all.
func (s *step) keys(req *dag.Request, version, owner string) []key {
	if owner != "" {
		version += "\x00" + owner // a version is quoted, so it has no such byte
	}

	// What is hashed starts with a part that all rows share.
	var room [512]byte
	text := appendText(append(room[:0], s.seed[:]...), version)
	for _, wanted := range req.Outputs {
		text = appendFlag(text, wanted)
	}
	shared := len(text)
	text = s.appendParameters(text, req.Parameters)
	if s.Flow == dag.AcrossRows {
		for _, row := range req.Rows {
			sum := sha256.Sum256(s.appendInput(nil, req, row))
			text = append(text, sum[:]...)
		}
	}
	if len(text) > shared+1 { // a digest stands for that part, which is then not hashed again for each row
		sum := sha256.Sum256(text[shared:])
		text = append(append(text[:shared], 1), sum[:]...)
	}

	keys := make([]key, len(req.Rows))
	shared = len(text)
	for i, row := range req.Rows {
		if s.Flow == dag.AcrossRows {
			text = binary.AppendUvarint(text[:shared], uint64(i))
		} else {
			text = s.appendInput(text[:shared], req, row)
		}
		keys[i] = sha256.Sum256(text)
	}
	return keys
}

// appendParameters writes the parameters that the step reads, each after a 1, and then a 0.
func (s *step) appendParameters(dst []byte, parameters map[string]any) []byte {
	if len(parameters) == 0 {
		return append(dst, 0)
	}
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if s.readsParameter(name) {
			dst = append(dst, 1)
			dst = appendText(dst, name)
			dst = append(dst, appendParameter(nil, parameters[name])...) // by way of a copy, so that dst can stay on the stack
		}
	}
	return append(dst, 0)
}

func (s *step) readsParameter(name string) bool {
	if slices.Contains(s.Traits.Parameters, name) {
		return true
	}
	return s.Traits.AnyParameters && name != dag.TimeoutParameter
}

// appendParameter writes a parameter's value with its types, since a model can tell the integer 1 from the float.
func appendParameter(dst []byte, value any) []byte {
	switch value := value.(type) {
	case []any:
		dst = fmt.Appendf(dst, "[%d:", len(value))
		for _, item := range value {
			dst = appendParameter(dst, item)
		}
	case map[string]any:
		dst = fmt.Appendf(dst, "{%d:", len(value))
		for _, name := range slices.Sorted(maps.Keys(value)) {
			dst = appendParameter(appendText(dst, name), value[name])
		}
	default:
		dst = fmt.Appendf(dst, "%T(%#[1]v)", value)
	}
	return dst
}

func appendFlag(dst []byte, set bool) []byte {
	if set {
		return append(dst, 1)
	}
	return append(dst, 0)
}
