package endpoint

import (
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// Layout maps a caller's batch to the rows of a plan. An item is one entry of the batch, with a value for each port.
type Layout interface {
	// ItemType returns the type of one item's value, given that of a port.
	ItemType(port tensor.Type) tensor.Type
	// BatchType returns the type of a whole batch's tensor, given that of a port.
	BatchType(port tensor.Type) tensor.Type
	// Pack returns the plan's rows for some items.
	Pack(items []dag.Row) ([]dag.Row, error)
	// Unpack returns the outputs of each of count items, given the plan's answer.
	Unpack(rows []dag.Row, count int) ([]dag.Row, error)
}

// WholeLayout is a Layout whose plan takes a request as one row, with the batch axis inside each tensor. A door that
// is sent whole tensors passes them on as they are.
type WholeLayout interface {
	Layout
	// BatchSize returns the number of items in that row's inputs, and refuses a batch that the plan does not take.
	BatchSize(inputs []tensor.Tensor) (int, error)
}

// Rows is the Layout in which each item is a row.
type Rows struct{}

// ItemType implements Layout.
func (Rows) ItemType(port tensor.Type) tensor.Type { return port }

// BatchType implements Layout.
func (Rows) BatchType(port tensor.Type) tensor.Type {
	if !port.AnyRank {
		port.Shape = append([]int{tensor.Variable}, port.Shape...)
	}
	return port
}

// Pack implements Layout.
func (Rows) Pack(items []dag.Row) ([]dag.Row, error) { return items, nil }

// Unpack implements Layout.
func (Rows) Unpack(rows []dag.Row, _ int) ([]dag.Row, error) { return rows, nil }
