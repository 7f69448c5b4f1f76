package kserve

import (
	"net/http"

	"github.com/gin-gonic/gin"
	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// maxControlBytes bounds the body of a request to the repository, which holds one flag.
const maxControlBytes = 4 << 10

// control returns the handler of a route that runs no model.
func (d httpDoor) control(f func(*gin.Context, controlPlane) error) gin.HandlerFunc {
	return handle(func(c *gin.Context) error {
		plane, err := newControlPlane(d.service, web.Caller(doorName, c))
		if err != nil {
			return err
		}
		return f(c, plane)
	})
}

// controlJSON is like control, for a route that answers with a message in JSON.
func (d httpDoor) controlJSON(f func(*gin.Context, controlPlane) (proto.Message, error)) gin.HandlerFunc {
	return d.control(func(c *gin.Context, plane controlPlane) error {
		message, err := f(c, plane)
		if err != nil {
			return err
		}
		text, err := v2codec.MarshalJSON(message)
		if err != nil {
			return err
		}
		web.Send(c, http.StatusOK, text, true)
		return nil
	})
}

func getServerMetadata(*gin.Context, controlPlane) (proto.Message, error) {
	return serverMetadata(), nil
}

func getReady(c *gin.Context, plane controlPlane) error {
	return plane.ready(c.Param("model"), c.Param("version"))
}

func getMetadata(c *gin.Context, plane controlPlane) (proto.Message, error) {
	return plane.metadata(c.Request.Context(), c.Param("model"), c.Param("version"))
}

func getConfig(c *gin.Context, plane controlPlane) (proto.Message, error) {
	return plane.config(c.Request.Context(), c.Param("model"), c.Param("version"))
}

func getStatistics(c *gin.Context, plane controlPlane) (proto.Message, error) {
	return plane.statistics(c.Request.Context(), c.Param("model"), c.Param("version"))
}

func postIndex(c *gin.Context, plane controlPlane) (proto.Message, error) {
	var request pb.RepositoryIndexRequest
	if err := readControl(c.Request, &request); err != nil {
		return nil, err
	}
	return plane.index(&request)
}

func postLoad(c *gin.Context, plane controlPlane) error {
	var request pb.RepositoryModelLoadRequest
	err := readControl(c.Request, &request)
	if wire.CodeOf(err) == wire.TooLarge { // only a model's config or files make the body large
		return errLoadOverride
	}
	if err != nil {
		return err
	}
	request.ModelName = c.Param("model")
	web.LiftWriteDeadline(c)
	return plane.load(c.Request.Context(), &request)
}

func postUnload(c *gin.Context, plane controlPlane) error {
	var request pb.RepositoryModelUnloadRequest
	if err := readControl(c.Request, &request); err != nil {
		return err
	}
	request.ModelName = c.Param("model")
	return plane.unload(c.Request.Context(), &request)
}

// readControl reads the body of a request to the repository, which may be empty.
func readControl(r *http.Request, into proto.Message) error {
	body, err := v2codec.ReadBody(r.Header, r.Body, r.ContentLength, maxControlBytes)
	if err == nil && len(body) > 0 {
		err = v2codec.UnmarshalJSON(body, into)
	}
	return bodyError(r, err)
}
