package compat

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
)

// This file has the routes of TensorFlow Serving's REST API.

const (
	// tensorFlowDoor labels this door's requests in metrics.
	tensorFlowDoor = "tensorflow"
	// signatureName names the one signature that every model has.
	signatureName = "serving_default"
	// onlyVersion stands in for the version of an endpoint that has none.
	onlyVersion = "1"
)

// modelPath matches what follows /v1/models: a name, a version or a label, and an action.
var modelPath = regexp.MustCompile(`(?is)^/(.+?)(?:/versions/(\d+)|/labels/(\w+))?(/metadata|:predict|:classify|:regress)?/?$`)

// modelRoute has the parts of a modelPath. Those that are left out are empty.
type modelRoute struct{ name, version, label, action string }

func parseModelRoute(c *gin.Context) modelRoute {
	parts := modelPath.FindStringSubmatch(c.Param("path"))
	if parts == nil {
		return modelRoute{}
	}
	return modelRoute{name: parts[1], version: parts[2], label: parts[3], action: strings.ToLower(parts[4])}
}

// isInference reports whether the action is one that runs the model, and so takes a POST.
func (r modelRoute) isInference() bool { return strings.HasPrefix(r.action, ":") }

// find returns the endpoint that a route names. For a model with versions, that is the endpoint of one version, which
// takes the tensors that the model's own config declares.
func (r modelRoute) find(config *configs.Config, grant gateway.Grant) (*endpoint.Endpoint, error) {
	named, err := catalog.Named(config, grant, r.name)
	versioned := config.EndpointVersion(r.name, r.version)
	olderMayServe := versioned != nil && dag.CodeOf(err) == dag.Unavailable
	switch {
	case err != nil && !olderMayServe:
		return nil, err
	case r.label != "":
		return nil, dag.Errorf(dag.NotFound, "model %q has no label %.80q: leave it out, or name a version", r.name, r.label)
	case versioned != nil && versioned.Plan == nil: // that version did not compile
		return nil, grant.Explain(versioned.Ready())
	case versioned != nil:
		return versioned, nil
	case named.Versioned() || cmp.Or(r.version, onlyVersion) != onlyVersion:
		return nil, dag.Errorf(dag.NotFound, "model %q has no version %.20q", r.name, r.version)
	default:
		return named, named.Refusals.Tensors
	}
}

func sendWrongMethod(c *gin.Context, allowed string) {
	c.Header("Allow", allowed)
	message := "this route takes " + allowed + ", and a prediction is a POST to /v1/models/MODEL:predict"
	sendJSON(c, http.StatusMethodNotAllowed, gin.H{"error": message})
}

// predict handles POST /v1/models/MODEL:predict.
func (h handler) predict(c *gin.Context) error {
	lease, err := h.service.Hold(web.Caller(tensorFlowDoor, c))
	if err != nil {
		return err
	}
	defer lease.Release()

	route := parseModelRoute(c)
	if !route.isInference() {
		sendWrongMethod(c, http.MethodGet)
		return nil
	}
	if route.action != ":predict" {
		return invalidf("tutti does not offer %s: use :predict", route.action)
	}
	e, err := route.find(lease.Config, lease.Grant())
	if err != nil {
		return err
	}
	lease.Plan = e.Plan
	if err := lease.Plan.Unavailable(); err != nil {
		return lease.Grant().Explain(err)
	}

	body, err := readJSON(c, lease)
	if err != nil {
		return err
	}
	request, err := decodePredictRequest(body, e, lease.Limits().Rows)
	if err != nil {
		return err
	}
	if request.whole != nil {
		lease.Batch, err = request.whole.BatchSize(request.rows[0].Values)
		if err != nil {
			return err
		}
	}

	rows, err := run(c, lease, &dag.Request{Rows: request.rows})
	if err != nil {
		return err
	}
	reply, err := request.appendReply(body[:0], rows)
	if err != nil {
		return err
	}
	web.Send(c, http.StatusOK, reply, true)
	return nil
}
