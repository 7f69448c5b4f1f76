package compat

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	// signatureName is that of a model's one signature.
	signatureName = "serving_default"
	// onlyVersion stands in for the version of an endpoint that has none.
	onlyVersion = "1"
)

// modelPath is what follows /v1/models: a name, a version or a label, and an action.
var modelPath = regexp.MustCompile(`(?is)^/(.+?)(?:/versions/(\d+)|/labels/(\w+))?(/metadata|:predict|:classify|:regress)?/?$`)

type modelRoute struct{ name, version, label, action string }

func routeOf(c *gin.Context) modelRoute {
	parts := modelPath.FindStringSubmatch(c.Param("path"))
	if parts == nil {
		return modelRoute{}
	}
	return modelRoute{parts[1], parts[2], parts[3], strings.ToLower(parts[4])}
}

// find returns the endpoint that a route names. For a model with versions, that takes the tensors of its config.
func (r modelRoute) find(config *configs.Config, grant gateway.Grant) (*endpoint.Endpoint, error) {
	named, err := catalog.Named(config, grant, r.name)
	versioned := config.EndpointVersion(r.name, r.version)
	olderMayServe := versioned != nil && dag.CodeOf(err) == dag.Unavailable
	switch {
	case err != nil && !olderMayServe:
		return nil, err
	case r.label != "":
		return nil, dag.Errorf(dag.NotFound, "model %q has no label %.80q: leave it out, or name a version", r.name, r.label)
	case versioned != nil && versioned.Plan == nil:
		return nil, grant.Explain(versioned.Ready())
	case versioned != nil:
		return versioned, nil
	case named.Versioned() || cmp.Or(r.version, onlyVersion) != onlyVersion:
		return nil, dag.Errorf(dag.NotFound, "model %q has no version %.20q", r.name, r.version)
	}
	return named, named.Refusals.Tensors
}

func onlyMethod(c *gin.Context, method string) error {
	c.Header("Allow", method)
	send(c, http.StatusMethodNotAllowed, gin.H{"error": "this route takes " + method + ", and a prediction is a POST to /v1/models/MODEL:predict"})
	return nil
}

func (d door) predict(c *gin.Context) error {
	lease, err := d.service.Hold(web.Caller("tensorflow", c))
	if err != nil {
		return err
	}
	defer lease.Release()
	route := routeOf(c)
	if !strings.HasPrefix(route.action, ":") {
		return onlyMethod(c, http.MethodGet)
	} else if route.action != ":predict" {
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
	p, err := readPrediction(body, e, lease.Limits().Rows)
	if err != nil {
		return err
	}
	if p.whole != nil {
		lease.Batch, err = p.whole.BatchSize(p.rows[0].Values)
		if err != nil {
			return err
		}
	}
	rows, err := run(c, lease, &dag.Request{Rows: p.rows})
	if err != nil {
		return err
	}
	reply, err := p.appendReply(body[:0], rows)
	if err == nil {
		web.Send(c, http.StatusOK, reply, true)
	}
	return err
}

// describe answers with a model's status or its metadata.
func (d door) describe(c *gin.Context) error {
	config, grant, err := catalog.Visit(d.service, web.Caller("tensorflow", c))
	if err != nil {
		return err
	}
	route := routeOf(c)
	if strings.HasPrefix(route.action, ":") {
		return onlyMethod(c, http.MethodPost)
	}
	e, err := route.find(config, grant)
	if err != nil {
		return err
	}
	plan := e.Plan
	version := cmp.Or(e.Version, onlyVersion)
	if route.action == "" {
		reply := gin.H{}
		states := []gin.H{stateOf(version, grant.Explain(plan.Unavailable()))}
		if route.version == "" {
			reply = d.openAIModel(route.name) // OpenAI's clients ask for a model at the same path
			for _, other := range slices.Backward(config.EndpointVersions(route.name)) {
				if other.Version != version {
					states = append(states, stateOf(other.Version, grant.Explain(other.Ready())))
				}
			}
		}
		reply["model_version_status"] = states
		send(c, http.StatusOK, reply)
		return nil
	}
	if err := plan.Pending(); err != nil {
		return grant.Explain(err)
	}
	signature := gin.H{
		"inputs":      tensorsOf(e.Layout, plan.Inputs()),
		"outputs":     tensorsOf(e.Layout, plan.Outputs()),
		"method_name": "tensorflow/serving/predict",
	}
	send(c, http.StatusOK, gin.H{
		"model_spec": gin.H{"name": route.name, "signature_name": "", "version": version},
		"metadata":   gin.H{"signature_def": gin.H{"signature_def": gin.H{signatureName: signature}}},
	})
	return nil
}

func stateOf(version string, err error) gin.H {
	state := "AVAILABLE"
	status := gin.H{"error_code": "OK", "error_message": ""}
	if err != nil {
		state = "LOADING"
		status = gin.H{"error_code": "UNAVAILABLE", "error_message": err.Error()}
	}
	return gin.H{"version": version, "state": state, "status": status}
}

// dtypeNames has those that TensorFlow does not spell as tutti does.
var dtypeNames = map[tensor.DType]string{
	tensor.FP16: "half", tensor.BF16: "bfloat16", tensor.FP32: "float", tensor.FP64: "double", tensor.Bytes: "string", tensor.JSON: "string",
}

func tensorsOf(layout endpoint.Layout, ports []dag.Port) gin.H {
	tensors := gin.H{}
	for _, port := range ports {
		if port.Hidden {
			continue
		}
		var axes []gin.H
		if !port.Type.AnyRank {
			for _, size := range layout.BatchType(port.Type).Shape {
				axes = append(axes, gin.H{"size": strconv.Itoa(size), "name": ""})
			}
		}
		tensors[port.Name] = gin.H{
			"name":         port.Name + ":0",
			"dtype":        "DT_" + strings.ToUpper(cmp.Or(dtypeNames[port.Type.DType], port.Type.DType.String())),
			"tensor_shape": gin.H{"dim": axes, "unknown_rank": port.Type.AnyRank},
		}
	}
	return tensors
}
