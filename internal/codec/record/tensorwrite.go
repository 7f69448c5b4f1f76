package record

import (
	"encoding/binary"
	"math"

	"github.com/tutti-gateway/tutti/tensor"
)

// TensorType is that of a record's tensor.
var TensorType = tensor.TypeOf(tensor.Bytes, tensor.Variable)

// Tensor returns the record as one tensor. Its first element outlines the record, and the others are the record's
// strings, files and arrays, which are shared and not copied.
func (r Record) Tensor() tensor.Tensor {
	p := packer{parts: make([]string, 1, 1+2*len(r.fields))}
	p.value(r)
	p.parts[0] = asString(p.outline)
	return tensor.Vector(p.parts).As(tensor.Bytes)
}

// packer writes the tensor form. The outline is varints: each value's Type, then its numbers, flags and counts.
// Strings, files and arrays go to parts, in the order in which the outline comes to them.
type packer struct {
	outline []byte
	parts   []string
}

func (p *packer) number(n uint64) { p.outline = binary.AppendUvarint(p.outline, n) }
func (p *packer) count(n int)     { p.number(uint64(n)) }
func (p *packer) part(s string)   { p.parts = append(p.parts, s) }

func (p *packer) flag(set bool) {
	if set {
		p.count(1)
	} else {
		p.count(0)
	}
}

func (p *packer) value(value any) {
	p.count(int(TypeOf(value)))
	switch v := value.(type) {
	case string:
		p.part(v)
	case bool:
		p.flag(v)
	case int64:
		p.number(uint64(v))
	case float64:
		p.number(math.Float64bits(v))
	case Bytes:
		p.part(string(v))
	case tensor.Tensor:
		p.array(v)
	case Image:
		p.flag(v.Pixels.Absent())
		if v.Pixels.Absent() {
			p.part(v.File)
		} else {
			p.array(v.Pixels)
		}
	case Box:
		p.flag(v.Centred)
		p.labelled(v.Coords[:], v.Label, v.Probability)
	case Point:
		p.labelled(v.Coords, v.Label, v.Probability)
	case List:
		p.flag(v.numbers.Absent())
		if !v.numbers.Absent() {
			p.array(v.numbers)
			return
		}
		p.count(int(v.of))
		p.count(len(v.items))
		for _, item := range v.items {
			p.value(item)
		}
	case Record:
		for _, fields := range [][]Field{v.fields, v.meta} {
			p.count(len(fields))
			for _, field := range fields {
				p.part(field.Key)
				p.value(field.Value)
			}
		}
	}
}

func (p *packer) array(t tensor.Tensor) {
	p.count(int(t.DType()))
	p.count(t.Rank())
	for axis := range t.Rank() {
		p.count(t.Dim(axis))
	}
	if t.DType().IsText() {
		p.parts = append(p.parts, tensor.Values[string](t)...)
	} else {
		p.part(asString(t.Raw()))
	}
}

func (p *packer) labelled(coords []float64, label string, probability *float64) {
	p.count(len(coords))
	for _, c := range coords {
		p.number(math.Float64bits(c))
	}
	p.part(label)
	p.flag(probability != nil)
	if probability != nil {
		p.number(math.Float64bits(*probability))
	}
}
