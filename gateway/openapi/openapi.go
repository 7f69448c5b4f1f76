// Package openapi describes the HTTP routes of the running config, as far as the caller may use them.
//
// Start at builder.addEndpoints. predict.go describes /predict, protocols.go the routes of other servers' protocols, and
// schema.go has the helpers that spell JSON schemas.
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
	router.GET("/openapi.json", web.Handle(func(c *gin.Context) error { return sendDocument(c, service) }))
}

func sendDocument(c *gin.Context, service *gateway.Service) error {
	config, grant, err := catalog.Visit(service, web.Caller("openapi", c))
	if err != nil {
		return err
	}
	b := builder{
		paths:           object{},
		schemas:         sharedSchemas(),
		maxRows:         service.Limits().Rows,
		defaultEnsemble: config.Default,
	}
	b.addEndpoints(catalog.Usable(config, grant))

	// If this request was let in with no credential, others will be too.
	allowsAnonymous := c.GetHeader("Authorization") == "" && c.GetHeader("X-Api-Key") == ""
	document := b.document(service.Changes().Generation, allowsAnonymous)
	text, err := json.Marshal(document, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	c.Header("Cache-Control", "no-store")
	web.Send(c, http.StatusOK, text, true)
	return nil
}

// builder collects the paths and the named schemas of a document.
type builder struct {
	paths           object
	schemas         object
	maxRows         int
	defaultEnsemble string
}

// addEndpoints adds the routes of each endpoint, and then the routes that all share.
func (b builder) addEndpoints(endpoints []*endpoint.Endpoint) {
	for _, e := range endpoints {
		if !inputTypesKnown(e.Plan) {
			continue
		}
		if e.API != nil {
			b.addOwnAPI(e)
		} else {
			b.addByPorts(e)
		}
	}

	takeTensors := slices.DeleteFunc(endpoints, func(e *endpoint.Endpoint) bool { return e.Refusals.Tensors != nil })
	b.addKServe(catalog.Names(takeTensors))
	b.addModelList()
	b.addEmbeddings(catalog.Fitting(takeTensors, catalog.AsEmbedder))
	b.addRerank(catalog.Fitting(takeTensors, catalog.AsReranker))
	b.addProbe("/v2/health/live", "live", "Whether the server runs", "get")
	b.addProbe("/v2/health/ready", "ready", "Whether it has loaded its models", "get")
	b.addProbe("/ping", "ping", "Whether it can answer SageMaker", "get", "post")
}

// inputTypesKnown is false for a plan that takes the type of an input from a server that has not come up yet.
func inputTypesKnown(plan *dag.Plan) bool {
	return !slices.ContainsFunc(plan.Inputs(), func(in dag.Port) bool { return !in.Type.Known() })
}

// addOwnAPI adds the routes that an endpoint describes itself.
func (b builder) addOwnAPI(e *endpoint.Endpoint) {
	for _, route := range e.API.Routes {
		entry := b.add(operation{
			path:        route.Path,
			id:          route.ID,
			tag:         route.Tag,
			summary:     e.Signature(),
			request:     route.Request,
			reply:       route.Reply,
			errorSchema: route.Error,
		})
		entry["description"] = route.Description
	}
	maps.Copy(b.schemas, e.API.Schemas)
}

// addByPorts adds the routes whose bodies follow from the ports of an endpoint's plan.
func (b builder) addByPorts(e *endpoint.Endpoint) {
	name := url.PathEscape(e.Name)
	b.addPredict("/predict/"+name, "predict_"+name, e)
	if e.Name == b.defaultEnsemble {
		b.addPredict("/predict", "predict", e)
	}
	b.addTensorFlow("/v1/models/"+name+":predict", "tensorflow_"+name, e.Unwrapped())
}

// operation is one route: a POST if it has a request, and otherwise a GET.
type operation struct {
	path, id, tag, summary string
	// request and reply have a schema for each media type.
	request, reply object
	// errorSchema names the schema of an error's body.
	errorSchema string
}

// jsonContent returns a request or a reply that has JSON as its only media type.
func jsonContent(schema object) object { return object{gin.MIMEJSON: object{"schema": schema}} }

// add adds an operation, and returns its entry for the caller to extend.
func (b builder) add(op operation) object {
	errorResponse := func(description string) object {
		return object{"description": description, "content": jsonContent(ref(op.errorSchema))}
	}
	entry := object{
		"operationId": op.id,
		"tags":        []string{op.tag},
		"summary":     op.summary,
		"responses": object{
			"200": object{"description": "The answer", "content": op.reply},
			"4XX": errorResponse("400: wrong input. 401, 403: no right. 404: no such model. 413: past a limit. " +
				"429: try again after Retry-After."),
			"5XX": errorResponse("500: a step failed. 503: not ready, or a server is away. 504: a deadline passed."),
		},
	}
	method := "get"
	if op.request != nil {
		method = "post"
		entry["requestBody"] = object{"required": true, "content": op.request}
	}
	b.paths[op.path] = object{method: entry}
	return entry
}

// addProbe adds a health route, which needs no credential and answers with a status alone.
func (b builder) addProbe(path, id, summary string, methods ...string) {
	entries := object{}
	for _, method := range methods {
		entries[method] = object{
			"operationId": method + "_" + id,
			"tags":        []string{"Health"},
			"summary":     summary,
			"security":    []object{},
			"responses":   object{"200": object{"description": "Yes"}, "503": object{"description": "No"}},
		}
	}
	b.paths[path] = entries
}

func (b builder) document(generation int, allowsAnonymous bool) object {
	security := []object{{"bearer": []string{}}, {"key": []string{}}}
	if allowsAnonymous {
		security = append(security, object{})
	}
	return object{
		"openapi": "3.1.0",
		"info": object{
			"title":       "tutti",
			"version":     strconv.Itoa(generation),
			"description": "The ensembles that this server runs. The version counts its configs.",
		},
		"security": security,
		"paths":    b.paths,
		"components": object{
			"schemas": b.schemas,
			"securitySchemes": object{
				"bearer": object{"type": "http", "scheme": "bearer"},
				"key":    object{"type": "apiKey", "in": "header", "name": "X-API-Key"},
			},
		},
	}
}
