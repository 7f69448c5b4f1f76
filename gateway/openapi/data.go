package openapi

import (
	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/draw"
	"github.com/tutti-gateway/tutti/internal/codec/record"
)

// records describes the two routes of a Konduit pipeline.
func (w writer) records(name string, plan *dag.Plan) {
	request := func() object {
		types := asJSON(ref("Data"))
		types[gin.MIMEMultipartPOSTForm] = object{"schema": object{"type": "object", "additionalProperties": anyOf(binary, of("string"))}}
		return types
	}
	const form = "In a form, a file is an image or else bytes, and a text is a list in JSON or else a string."
	w.add(operation{"/predict/" + name, "predict_" + name, "Ensembles", draw.Signature(plan), request(), asJSON(ref("Data")), "Error"})["description"] = form

	o := operation{"/predict", "predict", "Konduit Serving", draw.Signature(plan), request(), asJSON(ref("Data")), "KonduitError"}
	dataMap := object{"schema": with(binary, object{"description": "A DataMap in protobuf"})}
	o.request["application/octet-stream"] = dataMap
	o.reply["application/octet-stream"] = dataMap
	w.add(o)["description"] = form + " As in Konduit, wrong input is a 500."
	addDataSchemas(w.schemas)
}

func addDataSchemas(schemas object) {
	base64 := object{"type": "string", "contentEncoding": "base64"}
	number := of("number")
	labelled := func(schema object, keys ...string) object {
		properties := object{"label": orNull(of("string")), "probability": orNull(number)}
		for _, key := range keys {
			properties[key] = schema
		}
		return open(properties, keys...)
	}
	schemas["KonduitError"] = complete(object{"errorCode": of("string"), "errorMessage": of("string")})
	schemas["Data"] = object{
		"type": "object", "description": "A record in Data JSON", "examples": []object{{"x": [][]float64{{0.1, 0.9}}}},
		"properties": object{"@Metadata": ref("Data")}, "additionalProperties": ref("DataValue"),
	}
	schemas["DataValue"] = anyOf(of("string"), of("boolean"), number, ref("NDArray"), ref("Image"), ref("DataBytes"),
		ref("BoundingBox"), ref("Point"), with(listOf(ref("DataValue")), object{"description": "Values of one type"}), ref("Data"))
	schemas["NDArray"] = complete(object{
		"@NDArrayType": oneOfNames(record.ElementNames()...), "@NDArrayShape": listOf(object{"type": "integer", "minimum": 0}),
		"@NDArrayDataBase64": with(base64, object{"description": "Row-major and little-endian"}),
	})
	schemas["Image"] = open(object{"@ImageFormat": of("string"), "@ImageData": base64}, "@ImageData")
	schemas["DataBytes"] = complete(object{"@BytesBase64": base64})
	schemas["BoundingBox"] = anyOf(labelled(number, "@x1", "@x2", "@y1", "@y2"), labelled(number, "@cx", "@cy", "@h", "@w"))
	schemas["Point"] = labelled(listOf(number), "@Coords")
}
