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

// sageMakerDoor is the name in metrics.
const sageMakerDoor = "sagemaker"

// sniffBytes is how much of a body may be read, before it is counted, to learn its format.
const sniffBytes = 64 << 10

// sageMaker has no format of its own. It hands each invocation to the door whose format the body has.
type sageMaker struct {
	service *gateway.Service
	model   string
	doors   http.Handler // without the port's middleware, since the request has been through that
}

func addSageMaker(router gin.IRouter, service *gateway.Service) {
	doors := rest.New(service, web.CountAs(sageMakerDoor))
	kserve.AddRoutes(doors, service)
	doors.POST("/v1/models/*path", web.Handle(door{service}.predict))
	s := sageMaker{service, os.Getenv("SAGEMAKER_TRITON_DEFAULT_MODEL_NAME"), doors}
	router.Match([]string{http.MethodGet, http.MethodPost}, "/ping", func(c *gin.Context) {
		if !s.ready() {
			c.Status(http.StatusServiceUnavailable)
		}
	})
	router.POST("/invocations", web.Handle(s.invoke))
}

// ready looks at the model too, so that an endpoint that could answer nothing is never put in service.
func (s sageMaker) ready() bool {
	config := s.service.Config()
	if config == nil || !s.service.Ready() {
		return false
	}
	name := cmp.Or(s.model, config.Default)
	if plan, err := config.Choose(name); err == nil {
		return plan.Unavailable() == nil
	}
	fleet := remote.FleetOf(config.Set)
	return name == "" || fleet != nil && fleet.Ready(name, "")
}

func (s sageMaker) invoke(c *gin.Context) error {
	config, grant, err := catalog.Visit(s.service, web.Caller(sageMakerDoor, c))
	request := c.Request.Clone(c.Request.Context())
	form := plainForm
	name := cmp.Or(attribute(c.Request, "tfs-model-name"), s.model)
	inputs := []dag.Port(nil)
	if err != nil { // the plain door refuses it too, and counts that
		return s.hand(c, request, form, name)
	}
	name = cmp.Or(name, config.Default)
	if grant.Allows(name) != nil { // in words that do not give a default's name away
		return dag.Errorf(dag.Forbidden, "this caller may not use the model: name another with the custom attribute tfs-model-name")
	}
	if plan, err := config.Choose(name); err == nil {
		inputs = plan.Inputs()
		if config.EndpointOf(plan).Refusals.Tensors != nil { // its JSON may have any key, such as inputs
			return s.hand(c, request, form, name)
		}
	}
	size, binary := strings.CutPrefix(strings.Replace(request.Header.Get("Content-Type"), "; ", ";", 1), binaryType)
	switch {
	case name == "": // the plain door says what to choose from
	case binary:
		request.Header.Set(v2codec.HeaderLength, size)
		form = v2Form
	case request.Header.Get(v2codec.HeaderLength) != "":
		form = v2Form
	case c.ContentType() != gin.MIMEPlain:
		var start bytes.Buffer
		form = sniff(io.TeeReader(io.LimitReader(request.Body, sniffBytes), &start), inputs)
		request.Body = io.NopCloser(io.MultiReader(&start, request.Body))
	}
	return s.hand(c, request, form, name)
}

func (s sageMaker) hand(c *gin.Context, request *http.Request, form form, name string) error {
	request.URL.Path = form.before + name + form.after
	request.URL.RawPath = ""
	s.doors.ServeHTTP(binaryReply{c.Writer}, request)
	return nil
}

// attribute returns one of the KEY=VALUE pairs that a caller can send through SageMaker.
func attribute(r *http.Request, key string) string {
	for pair := range strings.SplitSeq(r.Header.Get("X-Amzn-Sagemaker-Custom-Attributes"), ",") {
		if value, ok := strings.CutPrefix(strings.TrimSpace(pair), key+"="); ok {
			return value
		}
	}
	return ""
}

// form is the path of a door, around the name of a model.
type form struct{ before, after string }

var (
	plainForm      = form{"/predict/", ""}
	v2Form         = form{"/v2/models/", "/infer"}
	tensorFlowForm = form{"/v1/models/", ":predict"}
)

// sniff reads a body up to the field that shows its format.
func sniff(body io.Reader, inputs []dag.Port) form {
	d := jsontext.NewDecoder(body, jsontext.AllowInvalidUTF8(true))
	next := func(kind jsontext.Kind) (string, bool) {
		token, err := d.ReadToken()
		if err != nil || token.Kind() != kind {
			return "", false
		}
		return token.String(), true
	}
	for _, ok := next('{'); ok; ok = d.SkipValue() == nil {
		name, ok := next('"')
		if !ok {
			break
		}
		if name != "inputs" && name != "instances" {
			continue
		}
		if _, list := next('['); list && name == "inputs" {
			if _, object := next('{'); object {
				if key, _ := next('"'); key != "b64" {
					return v2Form
				}
			}
		}
		if slices.ContainsFunc(inputs, func(port dag.Port) bool { return port.Name == name }) {
			break
		}
		return tensorFlowForm
	}
	return plainForm
}

// binaryReply gives a reply with binary tensors the type that tells their place.
type binaryReply struct{ gin.ResponseWriter }

func (w binaryReply) WriteHeader(status int) {
	if size := w.Header().Get(v2codec.HeaderLength); size != "" {
		w.Header().Set("Content-Type", binaryType+size)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w binaryReply) Unwrap() http.ResponseWriter { return w.ResponseWriter }
