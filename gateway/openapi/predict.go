package openapi

import (
	"maps"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/tensor"
)

// addPredict describes /predict for one endpoint, with each sort of body that the endpoint takes.
func (b builder) addPredict(path, id string, e *endpoint.Endpoint) {
	plan := e.Plan
	requests := []object{b.requestObject(plan), b.rowsOf(requestRecord(plan))}
	replies := []object{replyObject(plan), listOf(replyRecord(plan))}
	request := object{}
	reply := object{}
	description := "Each input is one row or a list of rows. " +
		"Lists must be equally long, and one row beside many is repeated. " +
		"A list of records is answered by a list of records."

	if port, err := rowjson.TextInput(plan); err == nil {
		description += " A list of the one input's values has a row for each."
		description += " A body that is no JSON is that input, and gets the first output alone."
		input := plan.Inputs()[port]
		requests = append(requests, b.rowsOf(inputValue(input)))
		request[gin.MIMEPlain] = object{"schema": object{"type": "string", "minLength": 1}}
		if isFile(input) {
			request["application/octet-stream"] = object{"schema": with(binaryString, object{"minLength": 1})}
		}

		output := plan.Outputs()[0]
		replies = append(replies, outputValue(output))
		reply[gin.MIMEPlain] = object{"schema": ofType("string")}
		if isFile(output) {
			reply["image/*"] = object{"schema": binaryString}
		}
	}
	if slices.ContainsFunc(plan.Inputs(), isFile) {
		description += " In a form, a field that comes several times has a value for each row."
		request[gin.MIMEMultipartPOSTForm] = object{"schema": formSchema(plan)}
	}
	if plan.Streams() {
		description += " With Accept: text/event-stream, each event has the new piece of each output, " +
			"and the last is named done or error."
		reply["text/event-stream"] = object{}
	}

	entry := b.add(operation{
		path:        path,
		id:          id,
		tag:         "Ensembles",
		summary:     e.Signature(),
		request:     with(request, jsonContent(anyOf(requests...))),
		reply:       with(reply, jsonContent(anyOf(replies...))),
		errorSchema: "Error",
	})
	entry["description"] = description
}

// requestObject returns the schema of a request that has one value or a list for each input, and the options.
func (b builder) requestObject(plan *dag.Plan) object {
	properties, required := portProperties(plan.Inputs(), func(in dag.Port) object {
		return anyOf(inputValue(in), b.rowsOf(inputValue(in)))
	})

	parameters := object{dag.TimeoutParameter: object{"type": "number", "exclusiveMinimum": 0}}
	for _, name := range plan.Parameters() {
		parameters[name] = object{}
	}
	properties["_parameters"] = orNull(with(openObject(parameters), object{"additionalProperties": plan.AnyParameters()}))

	outputs, _ := portProperties(plan.Outputs(), outputValue)
	outputName := oneOfNames(slices.Sorted(maps.Keys(outputs))...)
	properties["_outputs"] = orNull(with(listOf(outputName), object{"minItems": 1, "uniqueItems": true}))
	return closedObject(properties, required...)
}

// requestRecord returns the schema of one row in a list of records. Its other fields, such as an id, are passed over.
func requestRecord(plan *dag.Plan) object {
	properties, required := portProperties(plan.Inputs(), inputValue)
	return openObject(properties, required...)
}

// replyObject returns the schema of the reply to a requestObject.
func replyObject(plan *dag.Plan) object {
	return outputsWithNotes(plan, func(out dag.Port) object { return anyOf(outputValue(out), listOf(outputValue(out))) })
}

// replyRecord returns the schema of the reply to a requestRecord.
func replyRecord(plan *dag.Plan) object { return outputsWithNotes(plan, outputValue) }

func outputsWithNotes(plan *dag.Plan, schemaOf func(dag.Port) object) object {
	properties, _ := portProperties(plan.Outputs(), schemaOf)
	properties["_rows"] = listOf(ref("Note"))
	return openObject(properties)
}

// inputValue returns the schema of one row's value of an input.
func inputValue(in dag.Port) object {
	if in.Optional {
		return orNull(tensorSchema(in.Type))
	}
	return tensorSchema(in.Type)
}

// outputValue returns the schema of one row's value of an output, which is null if its step was skipped.
func outputValue(out dag.Port) object { return orNull(tensorSchema(out.Type)) }

var binaryString = object{"type": "string", "format": "binary"}

func isFile(port dag.Port) bool { return port.Type.DType == tensor.Bytes && port.Type.Rank() == 0 }

// formSchema describes a form of one row, which is all that a page made from the document can ask for.
func formSchema(plan *dag.Plan) object {
	properties, required := portProperties(plan.Inputs(), func(in dag.Port) object {
		switch {
		case in.Type.DType == tensor.Bytes && in.Type.Rank() <= 1:
			return tensorOf(in.Type, binaryString)
		case in.Type.Rank() == 0:
			return elementSchema(in.Type.DType)
		default:
			return object{"type": "string", "contentMediaType": gin.MIMEJSON}
		}
	})
	return closedObject(properties, required...)
}
