// Package openapi describes the HTTP routes of the running config, as far as the caller may use them.
package openapi

import (
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
)

// AddRoutes adds GET /openapi.json, which describes the routes of the packages rest, kserve, compat and konduit.
func AddRoutes(router gin.IRouter, service *gateway.Service) {
	router.GET("/openapi.json", web.Handle(func(c *gin.Context) error {
		config, grant, err := catalog.Visit(service, web.Caller("openapi", c))
		if err != nil {
			return err
		}
		w := writer{paths: object{}, schemas: sharedSchemas(), limits: service.Limits(), main: config.Default}
		w.addAll(catalog.Usable(config, grant))
		security := []object{{"bearer": []string{}}, {"key": []string{}}}
		if c.GetHeader("Authorization")+c.GetHeader("X-Api-Key") == "" { // and yet it was let in
			security = append(security, object{})
		}
		text, err := json.Marshal(w.document(service.Changes().Generation, security), json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
		if err == nil {
			c.Header("Cache-Control", "no-store")
			web.Send(c, http.StatusOK, text, true)
		}
		return err
	}))
}

// writer collects the operations.
type writer struct {
	paths   object
	schemas object
	limits  gateway.Limits
	main    string // the default ensemble
}

func (w writer) addAll(endpoints []*endpoint.Endpoint) {
	for _, e := range endpoints {
		switch {
		case !typed(e.Plan):
		case e.API != nil:
			w.addOwn(e)
		default:
			w.addByPorts(e)
		}
	}
	endpoints = slices.DeleteFunc(endpoints, func(e *endpoint.Endpoint) bool { return e.Refusals.Tensors != nil })
	w.kserve(catalog.Names(endpoints))
	w.openAI(endpoints)
	w.rerank(endpoints)
	w.probe("/v2/health/live", "live", "Whether the server runs")
	w.probe("/v2/health/ready", "ready", "Whether it has loaded its models")
	w.probe("/ping", "ping", "Whether it can answer SageMaker", "post")
}

// addOwn adds the routes that an endpoint describes itself.
func (w writer) addOwn(e *endpoint.Endpoint) {
	for _, route := range e.API.Routes {
		entry := w.add(operation{
			path:    route.Path,
			id:      route.ID,
			tag:     route.Tag,
			summary: e.Signature(),
			request: route.Request,
			reply:   route.Reply,
			fault:   route.Error,
		})
		entry["description"] = route.Description
	}
	maps.Copy(w.schemas, e.API.Schemas)
}

// addByPorts adds the routes whose bodies follow from the ports of an endpoint's plan.
func (w writer) addByPorts(e *endpoint.Endpoint) {
	name := url.PathEscape(e.Name)
	w.predict("/predict/"+name, "predict_"+name, e)
	if e.Name == w.main {
		w.predict("/predict", "predict", e)
	}
	w.tensorFlow("/v1/models/"+name+":predict", "tensorflow_"+name, e.Unwrapped())
}

func (w writer) document(generation int, security []object) object {
	return object{
		"openapi": "3.1.0",
		"info": object{
			"title": "tutti", "version": strconv.Itoa(generation),
			"description": "The ensembles that this server runs. The version counts its configs.",
		},
		"security": security,
		"paths":    w.paths,
		"components": object{
			"schemas": w.schemas,
			"securitySchemes": object{
				"bearer": object{"type": "http", "scheme": "bearer"},
				"key":    object{"type": "apiKey", "in": "header", "name": "X-API-Key"},
			},
		},
	}
}

// typed reports whether a plan's inputs are known, which may wait for a server.
func typed(plan *dag.Plan) bool {
	for _, in := range plan.Inputs() {
		if !in.Type.Known() {
			return false
		}
	}
	return true
}

// operation is one route. It is a GET if it has no request.
type operation struct {
	path, id, tag, summary string
	// request and reply have a schema for each media type, and fault names that of an error.
	request, reply object
	fault          string
}

func asJSON(schema object) object { return object{gin.MIMEJSON: object{"schema": schema}} }

func (w writer) add(o operation) object {
	fault := func(description string) object {
		return object{"description": description, "content": asJSON(ref(o.fault))}
	}
	method := "get"
	entry := object{
		"operationId": o.id, "tags": []string{o.tag}, "summary": o.summary,
		"responses": object{
			"200": object{"description": "The answer", "content": o.reply},
			"4XX": fault("400: wrong input. 401, 403: no right. 404: no such model. 413: past a limit. 429: try again after Retry-After."),
			"5XX": fault("500: a step failed. 503: not ready, or a server is away. 504: a deadline passed."),
		},
	}
	if o.request != nil {
		method = "post"
		entry["requestBody"] = object{"required": true, "content": o.request}
	}
	w.paths[o.path] = object{method: entry}
	return entry
}

func (w writer) probe(path, id, summary string, moreMethods ...string) {
	methods := object{}
	for _, method := range append(moreMethods, "get") {
		methods[method] = object{
			"operationId": method + "_" + id, "tags": []string{"Health"}, "summary": summary, "security": []object{},
			"responses": object{"200": object{"description": "Yes"}, "503": object{"description": "No"}},
		}
	}
	w.paths[path] = methods
}
