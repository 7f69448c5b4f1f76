package compat

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/catalog"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/gateway/kserve"
	"github.com/tutti-gateway/tutti/gateway/rest"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
)

// binaryType, with a number after it, stands for the header v2codec.HeaderLength, which SageMaker would drop.
const binaryType = "application/vnd.sagemaker-triton.binary+json;json-header-size="

// sageMakerDoor labels this door's requests in metrics.
const sageMakerDoor = "sagemaker"

// sniffBytes is how much of a body may be read to learn its format, before the request has a lease to count them.
const sniffBytes = 64 << 10

// sageMaker serves SageMaker's routes. They have no format of their own, so each invocation is handed to the door whose
// format its body has.
type sageMaker struct {
	service *gateway.Service
	// model is the one that the container's environment names, or empty.
	model string
	// doors has none of the server's middleware, since the request has been through that.
	doors http.Handler
}

// doorPath is the path of a door's route, around the name of a model.
type doorPath struct{ prefix, suffix string }

var (
	plainPath      = doorPath{prefix: "/predict/"}
	kservePath     = doorPath{prefix: "/v2/models/", suffix: "/infer"}
	tensorFlowPath = doorPath{prefix: "/v1/models/", suffix: ":predict"}
)

func addSageMakerRoutes(router gin.IRouter, service *gateway.Service) {
	doors := rest.New(service, web.CountAs(sageMakerDoor))
	kserve.AddRoutes(doors, service)
	doors.POST("/v1/models/*path", web.Handle(handler{service: service}.predict))

	s := sageMaker{service: service, model: os.Getenv("SAGEMAKER_TRITON_DEFAULT_MODEL_NAME"), doors: doors}
	router.Match([]string{http.MethodGet, http.MethodPost}, "/ping", s.ping)
	router.POST("/invocations", web.Handle(s.invoke))
}

func (s sageMaker) ping(c *gin.Context) {
	if !s.ready() {
		c.Status(http.StatusServiceUnavailable)
	}
}

// ready looks at the model too, so that SageMaker never puts a server in service that could answer nothing.
func (s sageMaker) ready() bool {
	config := s.service.Config()
	if config == nil || !s.service.Ready() {
		return false
	}
	name := cmp.Or(s.model, config.Default)
	if plan, err := config.Choose(name); err == nil {
		return plan.Unavailable() == nil
	}
	if name == "" { // each request names its model
		return true
	}
	fleet := remote.FleetOf(config.Set)
	return fleet != nil && fleet.Ready(name, "")
}

// invoke handles POST /invocations.
func (s sageMaker) invoke(c *gin.Context) error {
	config, grant, err := catalog.Visit(s.service, web.Caller(sageMakerDoor, c))
	request := c.Request.Clone(c.Request.Context())
	name := cmp.Or(customAttribute(c.Request, "tfs-model-name"), s.model)
	path := plainPath // if the caller was refused, the plain door refuses it again, and counts the refusal
	if err == nil {
		name = cmp.Or(name, config.Default)
		if grant.Allows(name) != nil { // the grant's own error would give the default's name away
			return dag.Errorf(dag.Forbidden,
				"this caller may not use the model: name another with the custom attribute tfs-model-name")
		}
		path = chooseDoor(request, c.ContentType(), config, name)
	}

	request.URL.Path = path.prefix + name + path.suffix
	request.URL.RawPath = ""
	s.doors.ServeHTTP(binaryReply{c.Writer}, request)
	return nil
}

// chooseDoor returns the path of the door that reads a request's format, and prepares the request for that door.
func chooseDoor(request *http.Request, mediaType string, config *configs.Config, model string) doorPath {
	if model == "" { // the plain door says what there is to choose from
		return plainPath
	}
	var inputs []dag.Port
	if plan, err := config.Choose(model); err == nil {
		if config.EndpointOf(plan).Refusals.Tensors != nil { // its JSON may have any key, such as "inputs"
			return plainPath
		}
		inputs = plan.Inputs()
	}

	contentType := strings.Replace(request.Header.Get("Content-Type"), "; ", ";", 1)
	if size, isBinary := strings.CutPrefix(contentType, binaryType); isBinary {
		request.Header.Set(v2codec.HeaderLength, size)
		return kservePath
	}
	if request.Header.Get(v2codec.HeaderLength) != "" {
		return kservePath
	}
	if mediaType == gin.MIMEPlain {
		return plainPath
	}

	var sniffed bytes.Buffer
	path := sniff(io.TeeReader(io.LimitReader(request.Body, sniffBytes), &sniffed), inputs)
	request.Body = io.NopCloser(io.MultiReader(&sniffed, request.Body))
	return path
}

// customAttribute returns one of the KEY=VALUE pairs that a caller can send through SageMaker.
func customAttribute(r *http.Request, key string) string {
	for pair := range strings.SplitSeq(r.Header.Get("X-Amzn-Sagemaker-Custom-Attributes"), ",") {
		if value, ok := strings.CutPrefix(strings.TrimSpace(pair), key+"="); ok {
			return value
		}
	}
	return ""
}

// sniff reads a body up to the field that shows its format.
func sniff(body io.Reader, inputs []dag.Port) doorPath {
	decoder := jsontext.NewDecoder(body, jsontext.AllowInvalidUTF8(true))
	field, found := seekTensorsField(decoder)
	switch {
	case !found:
		return plainPath
	case field == "inputs" && startsKServeTensors(decoder):
		return kservePath
	case slices.ContainsFunc(inputs, func(port dag.Port) bool { return port.Name == field }):
		return plainPath
	default:
		return tensorFlowPath
	}
}

// seekTensorsField reads an object up to the value of its first field named "inputs" or "instances".
func seekTensorsField(decoder *jsontext.Decoder) (field string, found bool) {
	if _, ok := readToken(decoder, '{'); !ok {
		return "", false
	}
	for {
		name, ok := readToken(decoder, '"')
		if !ok {
			return "", false
		}
		if name == "inputs" || name == "instances" {
			return name, true
		}
		if decoder.SkipValue() != nil {
			return "", false
		}
	}
}

// startsKServeTensors reports whether the next value is a list of objects, other than TensorFlow's {"b64": ...}.
func startsKServeTensors(decoder *jsontext.Decoder) bool {
	if _, ok := readToken(decoder, '['); !ok {
		return false
	}
	if _, ok := readToken(decoder, '{'); !ok {
		return false
	}
	key, _ := readToken(decoder, '"')
	return key != "b64"
}

// readToken reads the next token, and returns its text if it is of the wanted kind.
func readToken(decoder *jsontext.Decoder, want jsontext.Kind) (text string, ok bool) {
	token, err := decoder.ReadToken()
	if err != nil || token.Kind() != want {
		return "", false
	}
	return token.String(), true
}

// binaryReply copies the header v2codec.HeaderLength of a reply into its Content-Type, where SageMaker passes it on.
type binaryReply struct{ gin.ResponseWriter }

func (w binaryReply) WriteHeader(status int) {
	if size := w.Header().Get(v2codec.HeaderLength); size != "" {
		w.Header().Set("Content-Type", binaryType+size)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w binaryReply) Unwrap() http.ResponseWriter { return w.ResponseWriter }
