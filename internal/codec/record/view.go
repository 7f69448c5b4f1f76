package record

import "unsafe"

// asString shares the memory of b, which nobody may write to afterwards.
func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// asBytes shares the memory of s. The caller must not write to the result.
func asBytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }
