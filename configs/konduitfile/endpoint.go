package konduitfile

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"iter"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/tensor"
)

// apiJSON is the endpoint.API of every pipeline.
//
//go:embed api.json
var apiJSON []byte

// Endpoints returns an endpoint for each plan of a Konduit config. A pipeline's one input and one output hold a record
// in a private packing, so the endpoint has its own way to read, write and show them.
func Endpoints(set *dag.Set) (endpoints []*endpoint.Endpoint) {
	api := new(endpoint.API)
	_ = json.Unmarshal(apiJSON, api) // the text is embedded, so it is valid
	for _, plan := range set.AllPlans() {
		e := endpoint.New(plan)
		e.Codec = codec{plan}
		e.Refusals = refusals(plan.Name())
		e.Notation = notation{}
		e.Inspector = inspector{}
		e.API = api
		endpoints = append(endpoints, e)
	}
	return endpoints
}

func refusals(name string) endpoint.Refusals {
	return endpoint.Refusals{
		Text: dag.Errorf(dag.Invalid, "a Konduit pipeline takes a record, and not plain text: use JSON"),
		Tensors: dag.Errorf(dag.NotFound, "%q is a Konduit pipeline, which takes records and not tensors: "+
			"POST to /predict or /predict/%s, or call ai.konduit.serving.Inference/predict over gRPC", name, name),
		KeptFields: dag.Errorf(dag.Invalid, "a Konduit pipeline decides itself which keys stay"),
	}
}

// notation calls a packed record Data, as Konduit does.
type notation struct{}

func (notation) Signature(plan *dag.Plan) string { return plan.Name() + "(Data) -> Data" }

func (notation) TypeName(t tensor.Type) string {
	if t.DType == tensor.Bytes {
		return "Data"
	}
	return t.String()
}

// inspector shows a record key by key, and a list of images or arrays item by item.
type inspector struct{}

func (inspector) Inspect(ctx context.Context, value tensor.Tensor, maxItems int) iter.Seq[[]endpoint.Field] {
	r, err := record.FromTensor(value)
	if err != nil {
		return nil
	}
	return func(yield func([]endpoint.Field) bool) {
		for _, field := range r.Fields() {
			if !yield(inspectKey(ctx, field, maxItems)) {
				return
			}
		}
	}
}

func inspectKey(ctx context.Context, field record.Field, maxItems int) (fields []endpoint.Field) {
	title := fmt.Sprintf("%.80q %s", field.Key, record.Describe(field.Value))
	list, _ := field.Value.(record.List)
	byItem := list.Len() > 0 && (list.Of() == record.ImageType || list.Of() == record.ArrayType)
	if !byItem {
		return []endpoint.Field{inspectValue(ctx, title, field.Value)}
	}
	for i := range min(list.Len(), maxItems) {
		fields = append(fields, inspectValue(ctx, fmt.Sprintf("%s, %d of %d", title, i+1, list.Len()), list.At(i)))
	}
	return fields
}

func inspectValue(ctx context.Context, title string, value any) endpoint.Field {
	switch v := value.(type) {
	case tensor.Tensor:
		return endpoint.Field{Title: title, Sort: endpoint.ArrayField, Value: v}
	case record.Image:
		if v.Pixels.Absent() {
			v.Pixels = tensor.Scalar(v.File).As(tensor.Bytes)
		}
		return endpoint.Field{Title: title, Sort: endpoint.ImageField, Value: v.Pixels}
	}
	object, _ := record.Of("", value).AppendJSON(ctx, nil) // an image inside that is broken is left empty
	text := string(object[len(`{"":`) : len(object)-1])
	return endpoint.Field{Title: title, Sort: endpoint.TextField, Value: tensor.Scalar(text)}
}
