package kserve

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"
	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

// maxIndexBytes bounds the body of a request for the index, which holds one flag.
const maxIndexBytes = 4 << 10

// AddRoutes adds the v2 routes to the plain door's router, which has the two of /v2/health.
func AddRoutes(router gin.IRouter, service *gateway.Service) {
	d := httpDoor{core{service}}
	v2 := router.Group("/v2")
	v2.GET("", answer(func(c *gin.Context) (proto.Message, error) { return d.ServerMetadata(c.Request.Context(), nil) }))
	v2.GET("/models/stats", answer(d.statistics))
	v2.POST("/repository/index", answer(d.index))
	for _, path := range []string{"/models/:model", "/models/:model/versions/:version"} {
		v2.GET(path, answer(d.metadata))
		v2.GET(path+"/ready", handle(func(c *gin.Context) error { return d.ready(c.Param("model"), c.Param("version")) }))
		v2.GET(path+"/config", answer(d.modelConfig))
		v2.GET(path+"/stats", answer(d.statistics))
		v2.POST(path+"/infer", handle(d.modelInfer))
	}

	decline := func(err error, paths ...string) {
		for _, path := range paths {
			v2.Match([]string{http.MethodGet, http.MethodPost}, path, handle(func(*gin.Context) error { return err }))
		}
	}
	decline(errModelControl, "/repository/models/:model/load", "/repository/models/:model/unload")
	decline(errSettings, "/logging", "/trace/setting", "/models/:model/trace/setting")
	decline(errSharedMemory, "/systemsharedmemory/*rest", "/cudasharedmemory/*rest")
	decline(errGenerate, "/models/:model/generate", "/models/:model/generate_stream",
		"/models/:model/versions/:version/generate", "/models/:model/versions/:version/generate_stream")
}

type httpDoor struct{ core }

func handle(f func(*gin.Context) error) gin.HandlerFunc {
	guarded := func(c *gin.Context) (err error) {
		defer dag.Recover(&err)
		return f(c)
	}
	return func(c *gin.Context) {
		if err := guarded(c); err != nil {
			r := refuse(err)
			if r.http == http.StatusTooManyRequests {
				c.Header("Retry-After", "1")
			}
			c.Data(r.http, gin.MIMEJSON, wire.ErrorJSON(r.message))
		}
	}
}

func answer(f func(*gin.Context) (proto.Message, error)) gin.HandlerFunc {
	return handle(func(c *gin.Context) error {
		message, err := f(c)
		if err != nil {
			return err
		}
		text, err := wire.MarshalJSON(message)
		if err == nil {
			c.Data(http.StatusOK, gin.MIMEJSON, text)
		}
		return err
	})
}

func (d httpDoor) metadata(c *gin.Context) (proto.Message, error) {
	return d.ModelMetadata(c.Request.Context(), &pb.ModelMetadataRequest{Name: c.Param("model"), Version: c.Param("version")})
}

func (d httpDoor) modelConfig(c *gin.Context) (proto.Message, error) {
	response, err := d.ModelConfig(c.Request.Context(), &pb.ModelConfigRequest{Name: c.Param("model"), Version: c.Param("version")})
	return response.GetConfig(), err
}

func (d httpDoor) statistics(c *gin.Context) (proto.Message, error) {
	return d.ModelStatistics(c.Request.Context(), &pb.ModelStatisticsRequest{Name: c.Param("model"), Version: c.Param("version")})
}

func (d httpDoor) index(c *gin.Context) (proto.Message, error) {
	var request pb.RepositoryIndexRequest
	body, err := wire.ReadBody(c.Request.Header, c.Request.Body, c.Request.ContentLength, maxIndexBytes)
	if err == nil && len(body) > 0 {
		err = wire.UnmarshalJSON(body, &request)
	}
	if err != nil {
		return nil, bodyFault(c.Request, err)
	}
	return d.RepositoryIndex(c.Request.Context(), &request)
}

func (d httpDoor) modelInfer(c *gin.Context) error {
	lease, err := d.service.Hold(gateway.OverHTTP("kserve", c.Writer, c.Request))
	if err != nil {
		return err
	}
	defer lease.Release()
	ctx, name, version := c.Request.Context(), c.Param("model"), c.Param("version")
	m, err := admit(lease, name, version)
	if err != nil {
		return err
	}
	request, err := wire.ReadRequest(c.Request, d.service.Limits().BodyBytes, func() (string, tensor.Type, error) {
		if m.plan != nil {
			return rawInput(m.plan)
		}
		return remoteRawInput(ctx, m, name, version)
	})
	if err != nil {
		return bodyFault(c.Request, err)
	}
	request.Model, request.Version = name, version
	response, err := d.infer(ctx, lease, m, request)
	if err != nil {
		return err
	}
	body, err := response.Body()
	if err == nil {
		_ = body.Compress(wire.AcceptedEncoding(c.Request.Header)).Send(c.Writer) // it fails only for a caller who has left
	}
	return err
}

// bodyFault makes a 400 of a body that broke off, which is no fault of the server's, and of a compression bomb.
func bodyFault(r *http.Request, err error) error {
	compressed := r.Header.Get("Content-Encoding") != ""
	if code := wire.CodeOf(err); code == wire.Unreachable || code == wire.TooLarge && compressed {
		return invalidf("%s", refuse(err).message)
	}
	return err
}

// remoteRawInput is rawInput for a model of the fleet.
func remoteRawInput(ctx context.Context, m model, name, version string) (string, tensor.Type, error) {
	config, err := m.fleet.Config(ctx, name, version)
	if err != nil {
		return "", tensor.Type{}, err
	}
	if len(config.GetInput()) != 1 {
		return "", tensor.Type{}, errRawInputs(name, len(config.GetInput()))
	}
	in := config.GetInput()[0]
	var t tensor.Type
	if config.GetMaxBatchSize() > 0 {
		t.Shape = []int{1}
	}
	for _, size := range in.GetDims() {
		t.Shape = append(t.Shape, int(size))
	}
	t.DType, err = wire.ParseConfigDatatype(in.GetDataType())
	return in.GetName(), t, err
}
