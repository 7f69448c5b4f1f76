package kserve

import (
	"errors"
	"io"
	"net/http"

	"github.com/gin-gonic/gin"
	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

const (
	doorName = "kserve"
	// maxControlBytes bounds the body of a request to the repository, which holds one flag.
	maxControlBytes = 4 << 10
)

// AddRoutes adds the v2 routes to the plain door's router, which has the two of /v2/health.
func AddRoutes(router gin.IRouter, service *gateway.Service) {
	d := httpDoor{service}
	v2 := router.Group("/v2")
	v2.GET("", d.describe(func(*gin.Context, guest) (proto.Message, error) { return serverMetadata(), nil }))
	v2.GET("/models/stats", d.describe(getStatistics))
	v2.POST("/repository/index", d.describe(postIndex))
	v2.POST("/repository/models/:model/load", d.receive(postLoad))
	v2.POST("/repository/models/:model/unload", d.receive(postUnload))
	for _, path := range []string{"/models/:model", "/models/:model/versions/:version"} {
		v2.GET(path, d.describe(getMetadata))
		v2.GET(path+"/ready", d.receive(func(c *gin.Context, g guest) error { return g.ready(c.Param("model"), c.Param("version")) }))
		v2.GET(path+"/config", d.describe(getConfig))
		v2.GET(path+"/stats", d.describe(getStatistics))
		v2.POST(path+"/infer", d.run(readInfer, infer))
		v2.POST(path+"/generate", d.run(readGenerate, generate))
		v2.POST(path+"/generate_stream", d.run(readGenerate, generateStream))
	}

	decline := func(err error, paths ...string) {
		for _, path := range paths {
			v2.Match([]string{http.MethodGet, http.MethodPost}, path, d.receive(func(*gin.Context, guest) error { return err }))
		}
	}
	decline(errSettings, "/logging", "/trace/setting", "/models/:model/trace/setting")
	decline(errSharedMemory, "/systemsharedmemory/*rest", "/cudasharedmemory/*rest")
}

type httpDoor struct{ service *gateway.Service }

// fail is web.Fail for errors of the wire format too.
func fail(c *gin.Context, err error) {
	err = coded(err)
	web.Send(c, web.Status(c, err), v2codec.ErrorJSON(word(err).message), true)
}

func handle(f func(*gin.Context) error) gin.HandlerFunc { return web.HandleWith(f, fail) }

// receive handles a route that runs nothing.
func (d httpDoor) receive(f func(*gin.Context, guest) error) gin.HandlerFunc {
	return handle(func(c *gin.Context) error {
		g, err := identify(d.service, web.Caller(doorName, c))
		if err != nil {
			return err
		}
		return f(c, g)
	})
}

// describe is receive for a route that answers with a message.
func (d httpDoor) describe(f func(*gin.Context, guest) (proto.Message, error)) gin.HandlerFunc {
	return d.receive(func(c *gin.Context, g guest) error {
		message, err := f(c, g)
		if err != nil {
			return err
		}
		text, err := v2codec.MarshalJSON(message)
		if err == nil {
			web.Send(c, http.StatusOK, text, true)
		}
		return err
	})
}

func getMetadata(c *gin.Context, g guest) (proto.Message, error) {
	return g.metadata(c.Request.Context(), c.Param("model"), c.Param("version"))
}

func getConfig(c *gin.Context, g guest) (proto.Message, error) {
	return g.config(c.Request.Context(), c.Param("model"), c.Param("version"))
}

func getStatistics(c *gin.Context, g guest) (proto.Message, error) {
	return g.statistics(c.Request.Context(), c.Param("model"), c.Param("version"))
}

func postIndex(c *gin.Context, g guest) (proto.Message, error) {
	var request pb.RepositoryIndexRequest
	if err := readControl(c.Request, &request); err != nil {
		return nil, err
	}
	return g.index(&request)
}

func postLoad(c *gin.Context, g guest) error {
	var request pb.RepositoryModelLoadRequest
	if err := readControl(c.Request, &request); wire.CodeOf(err) == wire.TooLarge {
		return errLoadOverride
	} else if err != nil {
		return err
	}
	request.ModelName = c.Param("model")
	web.TakeTime(c)
	return g.load(c.Request.Context(), &request)
}

func postUnload(c *gin.Context, g guest) error {
	var request pb.RepositoryModelUnloadRequest
	if err := readControl(c.Request, &request); err != nil {
		return err
	}
	request.ModelName = c.Param("model")
	return g.unload(c.Request.Context(), &request)
}

// readControl reads a body that may be empty.
func readControl(r *http.Request, into proto.Message) error {
	body, err := v2codec.ReadBody(r.Header, r.Body, r.ContentLength, maxControlBytes)
	if err == nil && len(body) > 0 {
		err = v2codec.UnmarshalJSON(body, into)
	}
	return bodyFault(r, err)
}

// run handles a route that runs a model. It reads no body that it would refuse.
func (d httpDoor) run(read func(*http.Request, *inference) (*wire.Request, error), reply func(*gin.Context, *inference) error) gin.HandlerFunc {
	return handle(func(c *gin.Context) (err error) {
		var x inference
		x.lease, err = d.service.Hold(web.Caller(doorName, c))
		if err != nil {
			return err
		}
		defer x.lease.Release()
		x.model, err = catalogOf(x.lease).usable(c.Param("model"), c.Param("version"))
		if err != nil {
			return err
		}
		metered := *c.Request
		metered.Body = io.NopCloser(web.Metered(x.lease, c.Request.Body))
		x.request, err = read(&metered, &x)
		if err != nil {
			return bodyFault(c.Request, err)
		}
		if compressed(c.Request) { // what has been counted is not what is held
			for _, in := range x.request.Inputs {
				if err := x.lease.Reserve(in.Value.Size()); err != nil {
					return err
				}
			}
		}
		x.request.Model = x.name
		x.request.Version = x.version
		return reply(c, &x)
	})
}

func readInfer(r *http.Request, x *inference) (*wire.Request, error) {
	return v2codec.ReadRequest(r, x.lease.Limits().BodyBytes, func() (string, tensor.Type, error) {
		config, err := x.config(r.Context(), 1)
		if err != nil {
			return "", tensor.Type{}, err
		}
		return rawInput(config)
	})
}

func infer(c *gin.Context, x *inference) error {
	response, err := x.answer(c.Request.Context())
	if err != nil {
		return err
	}
	body, err := v2codec.ResponseBody(response)
	if err != nil {
		return err
	}
	body = body.Compress(v2codec.AcceptedEncoding(c.Request.Header))
	web.LimitWrite(c, body.Len())
	_ = body.Send(c.Writer) // it fails only for a caller who has left
	return nil
}

func compressed(r *http.Request) bool { return r.Header.Get("Content-Encoding") != "" }

// bodyFault makes a 400 of a body that broke off, which is no fault of the server's, and of a compression bomb.
func bodyFault(r *http.Request, err error) error {
	switch code := wire.CodeOf(err); {
	case code == wire.Unreachable && dag.CodeOf(err) == dag.Overloaded: // the service broke it off
		return errors.Unwrap(err)
	case code == wire.Unreachable, code == wire.TooLarge && compressed(r):
		return invalidf("%s", word(err).message)
	}
	return err
}
