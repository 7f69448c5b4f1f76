package cache

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/tutti-gateway/tutti/dag"
)

type key [sha256.Size]byte

// keys returns those of a request's rows. Where rows depend on each other, each key covers them all.
func (s *step) keys(req *dag.Request, version, owner string) []key {
	if owner != "" {
		version += "\x00" + owner // a version is quoted, so it has no such byte
	}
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
	if len(text) > shared+1 { // so that it is not hashed again for each row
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

// appendParameters writes those that the step reads, and a 0.
func (s *step) appendParameters(dst []byte, parameters map[string]any) []byte {
	if len(parameters) > 0 {
		for _, name := range slices.Sorted(maps.Keys(parameters)) {
			if s.Traits.AnyParameters && name != dag.TimeoutParameter || slices.Contains(s.Traits.Parameters, name) {
				dst = append(appendText(append(dst, 1), name), spell(nil, parameters[name])...)
			}
		}
	}
	return append(dst, 0)
}

// spell writes a parameter's value with its types, since a model can tell the integer 1 from the float.
func spell(dst []byte, value any) []byte {
	switch value := value.(type) {
	case []any:
		dst = fmt.Appendf(dst, "[%d:", len(value))
		for _, item := range value {
			dst = spell(dst, item)
		}
	case map[string]any:
		dst = fmt.Appendf(dst, "{%d:", len(value))
		for _, name := range slices.Sorted(maps.Keys(value)) {
			dst = spell(appendText(dst, name), value[name])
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
