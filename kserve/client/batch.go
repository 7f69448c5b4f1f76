package client

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// BatchOptions say how a Batch uses its model.
type BatchOptions struct {
	Version string
	// Outputs names the outputs to fetch. It defaults to all.
	Outputs []string
	// SharedMemory sends the inputs, and fetches the outputs of a fixed size, through a Region that grows as needed.
	SharedMemory bool
}

// A Batch holds the typed tensors of one model, and checks rows against them before any is sent. Its cycle is: say how
// many rows there are, set the variable axes, Set each input, Infer, read the Rows, Reset. A Batch is for one goroutine.
//
// Its types and shapes describe one row, so they leave out the batch axis. A model that has none takes one row.
type Batch struct {
	client  *Client
	model   string
	options BatchOptions
	batched bool
	maxRows int
	inputs  []*Input
	outputs []rowSpec
	region  *Region
	retired []*Region // no longer used, but maybe still registered

	rows    int
	ragged  bool
	results map[string][]tensor.Tensor // by output and row, once Infer has succeeded
}

// rowSpec is the name of an input or an output, and the type of one of its rows.
type rowSpec struct {
	name string
	row  tensor.Type
}

// NewBatch asks the server for a model's tensors and batch limit, and returns a batch of one row.
func (c *Client) NewBatch(ctx context.Context, model string, options BatchOptions) (*Batch, error) {
	metadata, err := c.ModelMetadata(ctx, model, options.Version)
	if err != nil {
		return nil, err
	}
	config, err := c.ModelConfig(ctx, model, options.Version)
	code := kserve.CodeOf(err)
	hasNoConfigs := code == kserve.Unsupported || code == kserve.NotFound // a model's config is an extension of the protocol
	if err != nil && !hasNoConfigs {
		return nil, err
	}

	limit := int(config.GetMaxBatchSize())
	b := &Batch{client: c, model: model, options: options, batched: limit > 0, maxRows: max(limit, 1), rows: 1}
	inputs, badInput := b.rowSpecs(metadata.GetInputs())
	outputs, badOutput := b.rowSpecs(metadata.GetOutputs())
	if err := errors.Join(badInput, badOutput); err != nil {
		return nil, err
	}
	if len(inputs) == 0 || len(outputs) == 0 {
		return nil, kserve.Errorf(kserve.Unsupported, "model %q must declare its inputs and outputs for a Batch", model)
	}

	for _, s := range inputs {
		optional := slices.ContainsFunc(config.GetInput(), func(in *pb.ModelInput) bool {
			return in.GetName() == s.name && in.GetOptional()
		})
		b.inputs = append(b.inputs, &Input{rowSpec: s, batch: b, optional: optional})
	}
	if len(options.Outputs) == 0 {
		b.outputs = outputs
	}
	for _, name := range options.Outputs {
		i, err := b.find("output", outputs, name)
		if err != nil {
			return nil, err
		}
		b.outputs = append(b.outputs, outputs[i])
	}
	b.Reset()
	return b, nil
}

func (b *Batch) rowSpecs(entries []*pb.ModelMetadataResponse_TensorMetadata) (list []rowSpec, err error) {
	for _, entry := range entries {
		row, err := v2codec.TypeOf(entry)
		if err != nil {
			return nil, err
		}
		if b.batched {
			if row.Rank() == 0 {
				return nil, badReply("tensor %.80q lacks the batch axis", entry.GetName())
			}
			row.Shape = row.Shape[1:]
		}
		list = append(list, rowSpec{name: entry.GetName(), row: row})
	}
	return list, nil
}

// find returns the position of a name in a list of inputs or outputs.
func (b *Batch) find(role string, list []rowSpec, name string) (int, error) {
	var names []string
	for i, s := range list {
		if s.name == name {
			return i, nil
		}
		names = append(names, s.name)
	}
	return 0, invalidf("there is no %s %q of model %q: expected one of %s", role, name, b.model, strings.Join(names, ", "))
}

// MaxRows returns the most rows that SetRows takes.
func (b *Batch) MaxRows() int { return b.maxRows }

// SetRows sets the number of rows, which share their shapes and go in one request. With none, Infer makes no call.
func (b *Batch) SetRows(rows int) error {
	if rows > b.maxRows {
		return invalidf("model %q takes at most %d rows, but got %d: send fewer, or use SetRaggedRows", b.model, b.maxRows, rows)
	}
	return b.resize(rows, false)
}

// SetRaggedRows sets the number of rows, which may differ in shape. Each is a request of its own and nothing is padded,
// so MaxRows does not limit them.
func (b *Batch) SetRaggedRows(rows int) error { return b.resize(rows, true) }

func (b *Batch) resize(rows int, ragged bool) error {
	if rows < 0 {
		return invalidf("a batch cannot have %d rows", rows)
	}
	hasRows := func(in *Input) bool { return in.values != nil || len(in.rowShapes) > 0 }
	if b.results != nil || slices.ContainsFunc(b.inputs, hasRows) {
		return invalidf("the number of rows must be set before any row is: call Reset first")
	}
	b.rows = rows
	b.ragged = ragged
	return nil
}

// Input returns one of the model's inputs, which stays valid across Reset.
func (b *Batch) Input(name string) (*Input, error) {
	list := make([]rowSpec, len(b.inputs))
	for i, in := range b.inputs {
		list[i] = in.rowSpec
	}
	i, err := b.find("input", list, name)
	if err != nil {
		return nil, err
	}
	return b.inputs[i], nil
}

// Reset returns the batch to one row, with no values, variable axes or results. It keeps the shared memory.
// Rows that were read stay valid.
func (b *Batch) Reset() {
	b.rows = 1
	b.ragged = false
	b.results = nil
	for _, in := range b.inputs {
		in.shape = slices.Clone(in.row.Shape)
		in.rowShapes = nil
		in.values = nil
	}
}

// Infer sends the rows, with parameters that may be nil. If one request fails, all do, and Infer may be called again.
func (b *Batch) Infer(ctx context.Context, parameters kserve.Parameters) (err error) {
	if b.results != nil {
		return invalidf("the batch has been run: call Reset first")
	}
	requests, err := b.requests(parameters)
	if err != nil {
		return err
	}
	if b.options.SharedMemory && len(requests) > 0 {
		defer func() {
			if err != nil { // the server may still write to the region, or have lost it in a restart
				b.retire()
			}
		}()
		if err := b.moveToRegion(ctx, requests); err != nil {
			return err
		}
	}

	responses, err := b.client.InferAll(ctx, requests...)
	if err != nil {
		return err
	}
	results := map[string][]tensor.Tensor{}
	for _, response := range responses {
		for _, out := range response.Outputs {
			results[out.Name], err = b.appendRows(results[out.Name], out)
			if err != nil {
				return err
			}
		}
	}
	b.results = results
	return nil
}

// perRequest returns the rows in each request.
func (b *Batch) perRequest() int {
	if b.ragged {
		return 1
	}
	return b.rows
}

func (b *Batch) requests(parameters kserve.Parameters) ([]*kserve.Request, error) {
	var requests []*kserve.Request
	for row := 0; row < b.rows; row += b.perRequest() {
		inputs, err := b.inputsFrom(row)
		if err != nil {
			return nil, err
		}
		request := &kserve.Request{Model: b.model, Version: b.options.Version, Parameters: parameters, Inputs: inputs}
		for _, out := range b.outputs {
			request.Outputs = append(request.Outputs, kserve.Output{Name: out.name})
		}
		requests = append(requests, request)
	}
	return requests, nil
}

// inputsFrom returns the inputs of the request that begins with a row.
func (b *Batch) inputsFrom(row int) (inputs []kserve.Tensor, err error) {
	for _, in := range b.inputs {
		if in.values == nil && in.optional {
			continue
		}
		if in.values == nil {
			return nil, invalidf("input %q has no rows: call Set", in.name)
		}
		value := in.values[row]
		if b.batched {
			value, err = tensor.Stack(in.values[row : row+b.perRequest()]...)
			if err != nil {
				return nil, invalidf("input %q: %v", in.name, err)
			}
		}
		inputs = append(inputs, kserve.Tensor{Name: in.name, Value: value})
	}
	return inputs, nil
}

// appendRows checks an output of one response, and appends its rows.
func (b *Batch) appendRows(rows []tensor.Tensor, out kserve.Tensor) ([]tensor.Tensor, error) {
	i, err := b.find("output", b.outputs, out.Name)
	if err != nil {
		return nil, badReply("output %.80q was not asked for", out.Name)
	}
	value := out.Value
	want := b.outputs[i].row
	if out.Shared != nil {
		value, err = b.region.Read(out)
		if err != nil {
			return nil, err
		}
	}
	if b.batched {
		want.Shape = append([]int{b.perRequest()}, want.Shape...)
	}
	if !want.Holds(value) {
		return nil, badReply("output %q is %s, but the model's metadata and the rows make it %s", out.Name, value, want)
	}
	if b.batched {
		return append(rows, value.Split()...), nil
	}
	return append(rows, value), nil
}

// Output returns each row of an output, with its shape.
func (b *Batch) Output(name string) ([]tensor.Tensor, error) {
	if _, err := b.find("output", b.outputs, name); err != nil {
		return nil, err
	}
	if b.results == nil {
		return nil, invalidf("output %q has no rows before Infer has succeeded", name)
	}
	if len(b.results[name]) != b.rows {
		return nil, kserve.Errorf(kserve.NotFound, "the model did not return output %q for every row", name)
	}
	return slices.Clone(b.results[name]), nil
}

// Rows returns each row of an output, flat, as a view of the response. T must be the output's own type.
func Rows[T tensor.Element](b *Batch, output string) ([][]T, error) {
	values, err := b.Output(output)
	if err != nil {
		return nil, err
	}
	i, _ := b.find("output", b.outputs, output)
	if err := checkElement[T]("output", b.outputs[i]); err != nil {
		return nil, err
	}
	rows := make([][]T, len(values))
	for i, value := range values {
		rows[i] = tensor.Values[T](value)
	}
	return rows, nil
}

func checkElement[T tensor.Element](role string, s rowSpec) error {
	if given := tensor.Vector[T](nil).DType(); !s.row.DType.Accepts(given) {
		return invalidf("%s %q is %s, but the rows are of %T", role, s.name, kserve.Datatype(s.row.DType), *new(T))
	}
	return nil
}
