package openapi

import (
	"slices"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// addTensorFlow describes the usual forms of a request. The route takes a few more, such as one value for all rows.
func (b builder) addTensorFlow(path, id string, e *endpoint.Endpoint) {
	instance := func(in dag.Port) object { return tensorFlowValue(e.Layout.ItemType(in.Type)) }
	column := func(in dag.Port) object {
		if _, whole := e.Layout.(endpoint.WholeLayout); whole {
			return tensorFlowValue(in.Type)
		}
		return b.rowsOf(tensorFlowValue(in.Type))
	}

	signature := orNull(oneOfNames("serving_default", ""))
	inRows := object{"signature_name": signature, "instances": b.rowsOf(tensorFlowInputs(e.Plan, instance))}
	inColumns := object{"signature_name": signature, "inputs": tensorFlowInputs(e.Plan, column)}
	b.add(operation{
		path:    path,
		id:      id,
		tag:     "TensorFlow Serving",
		summary: e.Signature(),
		request: jsonContent(anyOf(closedObject(inRows, "instances"), closedObject(inColumns, "inputs"))),
		reply: jsonContent(anyOf(
			allRequired(object{"predictions": ofType("array")}),
			allRequired(object{"outputs": object{}}),
		)),
		errorSchema: "Error",
	})
}

// tensorFlowValue returns the schema of a tensor, in which any text may be a string or base64.
func tensorFlowValue(t tensor.Type) object {
	if t.DType == tensor.String || t.DType == tensor.Bytes {
		return tensorOf(t, anyOf(ofType("string"), ref("Bytes")))
	}
	return tensorSchema(t)
}

// tensorFlowInputs returns the schema of an object with the inputs. A lone required input may also go bare.
func tensorFlowInputs(plan *dag.Plan, schemaOf func(dag.Port) object) object {
	properties, required := portProperties(plan.Inputs(), schemaOf)
	named := closedObject(properties, required...)
	if len(required) != 1 {
		return named
	}
	bare, _ := properties[required[0]].(object)
	return anyOf(named, bare)
}

// addKServe describes the routes once for all models, since their bodies have the same form.
func (b builder) addKServe(models []string) {
	if len(models) == 0 {
		return
	}
	parameters := ofType("object")
	header := object{"name": ofType("string"), "datatype": ofType("string"), "shape": listOf(ofType("integer"))}
	withData := with(header, object{"data": ofType("array"), "parameters": parameters})
	tensors := listOf(openObject(withData, "name", "datatype", "shape", "data"))

	metadata := object{
		"name":     ofType("string"),
		"versions": listOf(ofType("string")),
		"platform": ofType("string"),
		"inputs":   listOf(allRequired(header)),
		"outputs":  listOf(allRequired(header)),
	}
	request := object{
		"id":         ofType("string"),
		"parameters": parameters,
		"inputs":     tensors,
		"outputs":    listOf(openObject(object{"name": ofType("string"), "parameters": parameters}, "name")),
	}
	reply := object{
		"id":            ofType("string"),
		"model_name":    ofType("string"),
		"model_version": ofType("string"),
		"parameters":    parameters,
		"outputs":       tensors,
	}

	add := func(op operation) {
		op.tag = "KServe v2"
		op.errorSchema = "Error"
		entry := b.add(op)
		entry["parameters"] = []object{{"name": "model", "in": "path", "required": true, "schema": oneOfNames(models...)}}
	}
	add(operation{
		path:    "/v2/models/{model}",
		id:      "v2_metadata",
		summary: "A model's tensors",
		reply:   jsonContent(openObject(metadata, "name")),
	})
	add(operation{
		path:    "/v2/models/{model}/infer",
		id:      "v2_infer",
		summary: "Run a model on the tensors that its metadata names",
		request: jsonContent(openObject(request, "inputs")),
		reply:   jsonContent(openObject(reply, "model_name")),
	})
}

func (b builder) addModelList() {
	model := allRequired(object{
		"id":       ofType("string"),
		"object":   ofType("string"),
		"created":  ofType("integer"),
		"owned_by": ofType("string"),
	})
	b.add(operation{
		path:        "/v1/models",
		id:          "models",
		tag:         "OpenAI",
		summary:     "List the ensembles",
		reply:       jsonContent(allRequired(object{"object": ofType("string"), "data": listOf(model)})),
		errorSchema: "OpenAIError",
	})
}

func (b builder) addEmbeddings(models []string) {
	if len(models) == 0 {
		return
	}
	request := b.withModelField(models, object{
		"input":           anyOf(ofType("string"), b.rowsOf(ofType("string"))),
		"user":            orNull(ofType("string")),
		"encoding_format": orNull(oneOfNames("float", "base64")),
		"dimensions":      orNull(object{"type": "integer", "minimum": 1}),
	}, "input")
	embedding := allRequired(object{
		"object":    ofType("string"),
		"index":     ofType("integer"),
		"embedding": anyOf(listOf(ofType("number")), ofType("string")),
	})
	reply := allRequired(object{
		"object": ofType("string"),
		"model":  ofType("string"),
		"data":   listOf(embedding),
		"usage":  allRequired(object{"prompt_tokens": ofType("integer"), "total_tokens": ofType("integer")}),
	})
	b.add(operation{
		path:        "/v1/embeddings",
		id:          "embeddings",
		tag:         "OpenAI",
		summary:     "Embed texts",
		request:     jsonContent(with(request, object{"additionalProperties": false})),
		reply:       jsonContent(reply),
		errorSchema: "OpenAIError",
	})
}

func (b builder) addRerank(models []string) {
	if len(models) == 0 {
		return
	}
	flag := orNull(ofType("boolean"))
	request := b.withModelField(models, object{
		"query":                ofType("string"),
		"texts":                b.rowsOf(ofType("string")),
		"raw_scores":           flag,
		"return_text":          flag,
		"truncate":             flag,
		"truncation_direction": orNull(oneOfNames("left", "right", "Left", "Right")),
	}, "query", "texts")
	rank := object{"index": ofType("integer"), "score": ofType("number"), "text": ofType("string")}
	b.add(operation{
		path:        "/rerank",
		id:          "rerank",
		tag:         "text-embeddings-inference",
		summary:     "Sort texts by how well they answer a query",
		request:     jsonContent(request),
		reply:       jsonContent(listOf(openObject(rank, "index", "score"))),
		errorSchema: "RerankError",
	})
}

// withModelField is openObject with one more field, "model". That field is required if the route has no default.
func (b builder) withModelField(models []string, properties object, required ...string) object {
	model := oneOfNames(models...)
	if len(models) > 1 && !slices.Contains(models, b.defaultEnsemble) {
		return openObject(with(properties, object{"model": model}), append(required, "model")...)
	}
	return openObject(with(properties, object{"model": orNull(model)}), required...)
}
