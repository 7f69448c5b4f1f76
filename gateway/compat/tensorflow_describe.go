package compat

import (
	"cmp"
	"net/http"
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

// describeModel handles GET /v1/models/MODEL, which gives a model's status, and the same path with /metadata.
func (h handler) describeModel(c *gin.Context) error {
	config, grant, err := catalog.Visit(h.service, web.Caller(tensorFlowDoor, c))
	if err != nil {
		return err
	}
	route := parseModelRoute(c)
	if route.isInference() {
		sendWrongMethod(c, http.MethodPost)
		return nil
	}
	e, err := route.find(config, grant)
	if err != nil {
		return err
	}

	if route.action == "" {
		sendJSON(c, http.StatusOK, h.modelStatus(route, e, config, grant))
		return nil
	}
	if err := e.Plan.Pending(); err != nil {
		return grant.Explain(err)
	}
	sendJSON(c, http.StatusOK, modelMetadata(route.name, e))
	return nil
}

// modelStatus gives the state of the version that a route names, or of every version if it names none.
func (h handler) modelStatus(route modelRoute, e *endpoint.Endpoint, config *configs.Config, grant gateway.Grant) gin.H {
	version := cmp.Or(e.Version, onlyVersion)
	states := []gin.H{versionStatus(version, grant.Explain(e.Plan.Unavailable()))}
	if route.version != "" {
		return gin.H{"model_version_status": states}
	}

	for _, other := range slices.Backward(config.EndpointVersions(route.name)) {
		if other.Version != version {
			states = append(states, versionStatus(other.Version, grant.Explain(other.Ready())))
		}
	}
	reply := h.openAIModel(route.name) // OpenAI's clients ask for a model at the same path
	reply["model_version_status"] = states
	return reply
}

func versionStatus(version string, unavailable error) gin.H {
	state := "AVAILABLE"
	status := gin.H{"error_code": "OK", "error_message": ""}
	if unavailable != nil {
		state = "LOADING"
		status = gin.H{"error_code": "UNAVAILABLE", "error_message": unavailable.Error()}
	}
	return gin.H{"version": version, "state": state, "status": status}
}

func modelMetadata(name string, e *endpoint.Endpoint) gin.H {
	signature := gin.H{
		"inputs":      tensorInfos(e.Layout, e.Plan.Inputs()),
		"outputs":     tensorInfos(e.Layout, e.Plan.Outputs()),
		"method_name": "tensorflow/serving/predict",
	}
	return gin.H{
		"model_spec": gin.H{"name": name, "signature_name": "", "version": cmp.Or(e.Version, onlyVersion)},
		"metadata":   gin.H{"signature_def": gin.H{"signature_def": gin.H{signatureName: signature}}},
	}
}

// dtypeNames has the types that TensorFlow does not spell as tutti does.
var dtypeNames = map[tensor.DType]string{
	tensor.FP16:  "half",
	tensor.BF16:  "bfloat16",
	tensor.FP32:  "float",
	tensor.FP64:  "double",
	tensor.Bytes: "string",
	tensor.JSON:  "string",
}

// tensorInfos describes the ports that are not hidden, each with its batch axis.
func tensorInfos(layout endpoint.Layout, ports []dag.Port) gin.H {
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
