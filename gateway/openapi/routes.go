package openapi

import (
	"maps"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/tensor"
)

func (w writer) predict(path, id string, e *endpoint.Endpoint) {
	plan := e.Plan
	inputs, required := fields(plan.Inputs(), func(in dag.Port) object { return anyOf(rowInput(in), w.rowsOf(rowInput(in))) })
	outputs, _ := fields(plan.Outputs(), func(out dag.Port) object { return anyOf(rowOutput(out), listOf(rowOutput(out))) })
	parameters := object{dag.TimeoutParameter: object{"type": "number", "exclusiveMinimum": 0}}
	for _, name := range plan.Parameters() {
		parameters[name] = object{}
	}
	inputs["_parameters"] = orNull(with(open(parameters), object{"additionalProperties": plan.AnyParameters()}))
	inputs["_outputs"] = orNull(with(listOf(oneOfNames(slices.Sorted(maps.Keys(outputs))...)), object{"minItems": 1, "uniqueItems": true}))
	outputs["_rows"] = listOf(ref("Note"))

	requests := []object{closed(inputs, required...), w.rowsOf(recordIn(plan))}
	replies := []object{open(outputs), listOf(recordOut(plan))}
	o := operation{path, id, "Ensembles", e.Signature(), asJSON(anyOf(requests...)), asJSON(anyOf(replies...)), "Error"}
	description := "Each input is one row or a list of rows. Lists must be equally long, and one row beside many is repeated." +
		" A list of records is answered by a list of records."
	if port, err := rowjson.TextInput(plan); err == nil {
		description += " A list of the one input's values has a row for each."
		description += " A body that is no JSON is that input, and gets the first output alone."
		o.request = asJSON(anyOf(append(requests, w.rowsOf(rowInput(plan.Inputs()[port])))...))
		o.request[gin.MIMEPlain] = (object{"schema": object{"type": "string", "minLength": 1}})
		if plan.Inputs()[port].Type.DType == tensor.Bytes {
			o.request["application/octet-stream"] = object{"schema": with(binary, object{"minLength": 1})}
		}
		o.reply = asJSON(anyOf(append(replies, rowOutput(plan.Outputs()[0]))...))
		o.reply[gin.MIMEPlain] = (object{"schema": of("string")})
		if isFile(plan.Outputs()[0]) {
			o.reply["image/*"] = object{"schema": binary}
		}
	}
	if slices.ContainsFunc(plan.Inputs(), isFile) {
		description += " In a form, a field that comes several times has a value for each row."
		o.request[gin.MIMEMultipartPOSTForm] = object{"schema": formSchema(plan)}
	}
	if plan.Streams() {
		description += " With Accept: text/event-stream, each event has the new piece of each output, and the last is named done or error."
		o.reply["text/event-stream"] = object{}
	}
	w.add(o)["description"] = description
}

// rowInput returns the schema of one row's value of an input.
func rowInput(in dag.Port) object {
	row := value(in.Type, element(in.Type.DType))
	if in.Optional {
		return orNull(row)
	}
	return row
}

func rowOutput(out dag.Port) object { return orNull(value(out.Type, element(out.Type.DType))) }

// recordIn returns the schema of one row in a list of records. Its other fields, such as an id, are passed over.
func recordIn(plan *dag.Plan) object {
	inputs, required := fields(plan.Inputs(), rowInput)
	return open(inputs, required...)
}

func recordOut(plan *dag.Plan) object {
	outputs, _ := fields(plan.Outputs(), rowOutput)
	outputs["_rows"] = listOf(ref("Note"))
	return open(outputs)
}

var binary = object{"type": "string", "format": "binary"}

func isFile(port dag.Port) bool { return port.Type.DType == tensor.Bytes && port.Type.Rank() == 0 }

// formSchema describes one row, which is what a page that is made from the document can ask for.
func formSchema(plan *dag.Plan) object {
	properties, required := fields(plan.Inputs(), func(in dag.Port) object {
		switch {
		case in.Type.DType == tensor.Bytes && in.Type.Rank() <= 1:
			return value(in.Type, binary)
		case in.Type.Rank() == 0:
			return element(in.Type.DType)
		default:
			return object{"type": "string", "contentMediaType": gin.MIMEJSON}
		}
	})
	return closed(properties, required...)
}

// tensorFlow gives the usual forms of a request. The route takes a few more, such as one value for all rows.
func (w writer) tensorFlow(path, id string, e *endpoint.Endpoint) {
	plan := e.Plan
	row := func(in dag.Port) object {
		if in.Type.DType == tensor.String || in.Type.DType == tensor.Bytes {
			return value(in.Type, anyOf(of("string"), ref("Bytes")))
		}
		return value(in.Type, element(in.Type.DType))
	}
	column := func(in dag.Port) object { return w.rowsOf(row(in)) }
	if _, whole := e.Layout.(endpoint.WholeLayout); whole {
		column = row
	}
	instance := func(in dag.Port) object {
		in.Type = e.Layout.ItemType(in.Type)
		return row(in)
	}
	form := func(schemaOf func(dag.Port) object) object {
		properties, required := fields(plan.Inputs(), schemaOf)
		if len(required) != 1 {
			return closed(properties, required...)
		}
		lone, _ := properties[required[0]].(object)
		return anyOf(closed(properties, required...), lone)
	}
	signature := orNull(oneOfNames("serving_default", ""))
	w.add(operation{path, id, "TensorFlow Serving", e.Signature(), asJSON(anyOf(
		closed(object{"signature_name": signature, "instances": w.rowsOf(form(instance))}, "instances"),
		closed(object{"signature_name": signature, "inputs": form(column)}, "inputs"),
	)), asJSON(anyOf(complete(object{"predictions": of("array")}), complete(object{"outputs": object{}}))), "Error"})
}

func (w writer) kserve(names []string) {
	if len(names) == 0 {
		return
	}
	const tag = "KServe v2"
	parameters := of("object")
	described := object{"name": of("string"), "datatype": of("string"), "shape": listOf(of("integer"))}
	tensors := listOf(open(with(described, object{"data": of("array"), "parameters": parameters}), "name", "datatype", "shape", "data"))
	asked := listOf(open(object{"name": of("string"), "parameters": parameters}, "name"))
	metadata := object{
		"name": of("string"), "versions": listOf(of("string")), "platform": of("string"),
		"inputs": listOf(complete(described)), "outputs": listOf(complete(described)),
	}
	for _, o := range []operation{
		{"/v2/models/{model}", "v2_metadata", tag, "A model's tensors", nil, asJSON(open(metadata, "name")), "Error"},
		{
			"/v2/models/{model}/infer", "v2_infer", tag, "Run a model on the tensors that its metadata names",
			asJSON(open(object{"id": of("string"), "parameters": parameters, "inputs": tensors, "outputs": asked}, "inputs")),
			asJSON(open(object{"id": of("string"), "model_name": of("string"), "model_version": of("string"), "parameters": parameters, "outputs": tensors}, "model_name")),
			"Error",
		},
	} {
		w.add(o)["parameters"] = []object{{"name": "model", "in": "path", "required": true, "schema": oneOfNames(names...)}}
	}
}

// choosing is open, with a field that chooses among some models.
func (w writer) choosing(names []string, properties object, required ...string) object {
	if len(names) > 1 && !slices.Contains(names, w.main) {
		return open(with(properties, object{"model": oneOfNames(names...)}), append(required, "model")...)
	}
	return open(with(properties, object{"model": orNull(oneOfNames(names...))}), required...)
}

func (w writer) openAI(endpoints []*endpoint.Endpoint) {
	const tag, fault = "OpenAI", "OpenAIError"
	model := complete(object{"id": of("string"), "object": of("string"), "created": of("integer"), "owned_by": of("string")})
	w.add(operation{"/v1/models", "models", tag, "List the ensembles", nil, asJSON(complete(object{"object": of("string"), "data": listOf(model)})), fault})
	names := catalog.Fitting(endpoints, catalog.AsEmbedder)
	if len(names) == 0 {
		return
	}
	embedding := complete(object{"object": of("string"), "index": of("integer"), "embedding": anyOf(listOf(of("number")), of("string"))})
	w.add(operation{"/v1/embeddings", "embeddings", tag, "Embed texts", asJSON(with(w.choosing(names, object{
		"input": anyOf(of("string"), w.rowsOf(of("string"))), "user": orNull(of("string")),
		"encoding_format": orNull(oneOfNames("float", "base64")), "dimensions": orNull(object{"type": "integer", "minimum": 1}),
	}, "input"), object{"additionalProperties": false})), asJSON(complete(object{
		"object": of("string"), "model": of("string"), "data": listOf(embedding),
		"usage": complete(object{"prompt_tokens": of("integer"), "total_tokens": of("integer")}),
	})), fault})
}

func (w writer) rerank(endpoints []*endpoint.Endpoint) {
	names := catalog.Fitting(endpoints, catalog.AsReranker)
	if len(names) == 0 {
		return
	}
	flag := orNull(of("boolean"))
	w.add(operation{"/rerank", "rerank", "text-embeddings-inference", "Sort texts by how well they answer a query", asJSON(w.choosing(names, object{
		"query": of("string"), "texts": w.rowsOf(of("string")), "raw_scores": flag, "return_text": flag,
		"truncate": flag, "truncation_direction": orNull(oneOfNames("left", "right", "Left", "Right")),
	}, "query", "texts")), asJSON(listOf(open(object{"index": of("integer"), "score": of("number"), "text": of("string")}, "index", "score"))), "RerankError"})
}
