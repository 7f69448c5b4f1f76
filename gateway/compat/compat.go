// Package compat is the door for the clients of other servers: SageMaker, TensorFlow Serving, OpenAI and
// text-embeddings-inference.
package compat

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// AddRoutes adds /ping, /invocations, /v1/models and all below it, /v1/embeddings and /rerank.
func AddRoutes(router gin.IRouter, service *gateway.Service) {
	d := door{service}
	addSageMaker(router, service)
	router.POST("/v1/models/*path", web.Handle(d.predict))
	router.GET("/v1/models/*path", web.Handle(d.describe))
	router.GET("/v1/models", web.HandleWith(d.listModels, failAsOpenAI))
	router.POST("/v1/embeddings", web.HandleWith(d.withBody("openai", embed), failAsOpenAI))
	router.POST("/rerank", web.HandleWith(d.withBody("rerank", rerank), failAsReranker))
}

type door struct{ service *gateway.Service }

// withBody leases the config and reads the JSON, for a route whose body names the ensemble.
func (d door) withBody(name string, answer func(*gin.Context, gateway.Lease, []byte) error) func(*gin.Context) error {
	return func(c *gin.Context) error {
		lease, err := d.service.Hold(web.Caller(name, c))
		if err != nil {
			return err
		}
		defer lease.Release()
		body, err := readJSON(c, lease)
		if err != nil {
			return err
		}
		return answer(c, lease, body)
	}
}

func send(c *gin.Context, status int, reply any) {
	body, _ := json.Marshal(reply, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // no reply holds what JSON lacks
	web.Send(c, status, body, true)
}

func invalidf(format string, args ...any) error { return dag.Errorf(dag.Invalid, format, args...) }

// readJSON returns a body without its byte-order mark, whatever type it claims.
func readJSON(c *gin.Context, lease gateway.Lease) ([]byte, error) {
	body, err := web.ReadBody(nil, c.Request, lease)
	if err != nil {
		return nil, err
	}
	return bytes.Trim(textfile.TrimBOM(body), " \t\r\n"), rowjson.CheckText("the JSON", body)
}

// decode reads a JSON object into a struct. Its errors quote none of the values.
func decode(body []byte, into any, options ...json.Options) error {
	err := json.Unmarshal(body, into, options...)
	_, broken := errors.AsType[*jsontext.SyntacticError](err)
	switch fault, ok := errors.AsType[*json.SemanticError](err); {
	case broken || err != nil && !ok:
		return invalidf("%w", tensorjson.SyntaxError(err))
	case body[0] != '{':
		return invalidf("expected a JSON object, but got %s", tensorjson.Describe(body))
	case errors.Is(err, json.ErrUnknownName):
		return invalidf("unknown field %.80q", fault.JSONPointer.LastToken())
	case ok:
		return invalidf("field %.80q: expected %s", fault.JSONPointer.LastToken(), strings.TrimPrefix(fault.GoType.String(), "*"))
	}
	return nil
}

// items returns those of a list that has one for each row.
func items(field string, list jsontext.Value, maxRows int) (all []jsontext.Value, _ error) {
	if list.Kind() != '[' {
		return nil, invalidf("%s: expected a list, but got %s", field, tensorjson.Describe(list))
	}
	for item := range tensorjson.Items(list) {
		all = append(all, item)
		if len(all) > maxRows {
			return nil, dag.Errorf(dag.TooLarge, "%s has more rows than the limit of %d", field, maxRows)
		}
	}
	if len(all) == 0 {
		return nil, invalidf("%s is an empty list, so there are no rows", field)
	}
	return all, nil
}

// texts returns the strings of a list that has one for each row.
func texts(field string, list jsontext.Value, maxRows int) ([]string, error) {
	values, err := items(field, list, maxRows)
	all := make([]string, len(values))
	for i, value := range values {
		if value.Kind() != '"' || json.Unmarshal(value, &all[i]) != nil {
			return nil, invalidf("%s: row %d: expected a string, but got %s", field, i, tensorjson.Describe(value))
		}
	}
	return all, err
}

// choose sets the lease's plan to the one of a name. With no name, it takes the default if that does the job, or else
// the only one that does.
func choose[T any](lease *gateway.Lease, name string, as func(*endpoint.Endpoint) (T, bool), needs string) (ports T, err error) {
	if name == "" {
		usable := catalog.Usable(lease.Config, lease.Grant())
		fitting := catalog.Fitting(usable, as)
		switch {
		case slices.Contains(fitting, lease.Config.Default):
			name = lease.Config.Default
		case len(fitting) == 1:
			name = fitting[0]
		case len(fitting) > 1:
			return ports, invalidf(`set "model" to one of: %s`, strings.Join(fitting, ", "))
		default:
			for _, e := range usable { // one whose types are not known yet may turn out to fit
				err = cmp.Or(err, lease.Grant().Explain(e.Plan.Pending()))
			}
			return ports, cmp.Or(err, dag.Errorf(dag.NotFound, "no ensemble fits this route, which needs %s", needs))
		}
	}
	e, err := catalog.Named(lease.Config, lease.Grant(), name)
	if err != nil {
		return ports, err
	}
	lease.Plan = e.Plan
	ports, ok := as(e)
	if !ok {
		pending := lease.Grant().Explain(lease.Plan.Pending())
		return ports, cmp.Or(pending, invalidf("ensemble %q does not fit this route, which needs %s", name, needs))
	}
	return ports, nil
}

// wanted returns the Request.Outputs that asks for some ports. It passes over -1.
func wanted(plan *dag.Plan, ports ...int) []bool {
	outputs := make([]bool, len(plan.Outputs()))
	for port := range outputs {
		outputs[port] = slices.Contains(ports, port)
	}
	return outputs
}

// run answers a request, and puts its notes in headers, since these formats have no room for them.
func run(c *gin.Context, lease gateway.Lease, req *dag.Request) ([]dag.Row, error) {
	rows, err := lease.Run(c.Request.Context(), req)
	web.SetNoteHeaders(c, rows)
	return rows, err
}
