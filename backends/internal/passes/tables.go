package passes

import (
	"errors"
	"io"
	"math"

	"github.com/tutti-gateway/tutti/backends/internal/onnxir"
	"github.com/tutti-gateway/tutti/backends/internal/onnxir/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// leastTable is the number of elements below which a table takes too little memory to be rounded.
const leastTable = 1 << 20

// RoundTables keeps each large embedding table in int16, with a scale for each row. That halves what is most of a small
// model's memory, and changes an element by at most 1/65,534 of its row's largest.
//
// The pass does not apply to a table that anything but one Gather reads.
func RoundTables(g *onnxir.Graph) error {
	flow, err := newDataflow(g)
	if err != nil {
		return err
	}
	readers := map[*value]int{}
	for _, n := range flow.nodes {
		for _, input := range n.inputs {
			readers[input]++
		}
	}

	main := g.Edit().Graph
	main.Node = g.Collect(func() {
		for _, n := range flow.nodes {
			table := n.input(0)
			isLookup := n.operator == "Gather" && n.attribute("axis", 0) == 0 && len(n.outputs) == 1
			if isLookup && table.isFloats(2) && table.size >= leastTable && table.producer == nil && readers[table] == 1 {
				g.Rename(lookUpRounded(g, table.constant, onnxir.Value(n.input(1).name)), n.outputs[0].name)
			} else {
				g.AddNode(n.proto)
			}
		}
	})
	dropUnusedInitializers(main)
	return nil
}

func lookUpRounded(g *onnxir.Graph, table *pb.Tensor, ids onnxir.Value) onnxir.Value {
	rows := int(table.Dims[0])
	width := int(table.Dims[1])
	var scales []float32
	integerTable := g.Weight(onnxir.Int16, []int{rows, width}, func(w io.Writer) error {
		scales = nil
		var integers []int16
		return g.ScanRows(table, func(row []float32) error {
			var scale float32
			integers, scale = roundRow(integers[:0], row)
			if !(scale <= math.MaxFloat32) {
				return errors.New("an embedding is not finite")
			}
			scales = append(scales, scale)
			_, err := w.Write(tensor.Vector(integers).Raw())
			return err
		})
	})
	scaleTable := g.Weight(onnxir.Float32, []int{rows, 1}, func(w io.Writer) error {
		_, err := w.Write(tensor.Vector(scales).Raw())
		return err
	})
	return g.Op("Mul", g.Cast(g.Op("Gather", integerTable, ids), onnxir.Float32), g.Op("Gather", scaleTable, ids))
}

// roundRow appends the integers that give the row when they are multiplied by scale.
func roundRow(integers []int16, row []float32) (_ []int16, scale float32) {
	const (
		leastScale = 1e-37
		// rounder is so large that adding it rounds to an integer, and leaves that in the lowest bits.
		rounder = 3 << 22
	)
	var largest uint32 // as bits, in which NaN is above infinity
	for _, value := range row {
		largest = max(largest, math.Float32bits(value)&math.MaxInt32)
	}
	scale = max(math.Float32frombits(largest)/math.MaxInt16, leastScale)
	factor := 1 / scale
	for _, value := range row {
		integers = append(integers, int16(math.Float32bits(float32(value*factor)+rounder)))
	}
	return integers, scale
}
