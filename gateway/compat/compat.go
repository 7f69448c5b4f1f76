// Package compat is the door for the clients of other servers: SageMaker, TensorFlow Serving, OpenAI and
// text-embeddings-inference.
//
// AddRoutes lists the routes. Each protocol has its own file: sagemaker.go, tensorflow.go with the files named after
// it, openai.go and rerank.go.
package compat

import (
	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
)

// AddRoutes adds /ping, /invocations, /v1/models and all below it, /v1/embeddings and /rerank.
func AddRoutes(router gin.IRouter, service *gateway.Service) {
	h := handler{service: service}
	addSageMakerRoutes(router, service)
	router.POST("/v1/models/*path", web.Handle(h.predict))
	router.GET("/v1/models/*path", web.Handle(h.describeModel))
	router.GET("/v1/models", web.HandleWith(h.listModels, failAsOpenAI))
	router.POST("/v1/embeddings", web.HandleWith(h.withBody("openai", embed), failAsOpenAI))
	router.POST("/rerank", web.HandleWith(h.withBody("rerank", rerank), failAsReranker))
}

type handler struct{ service *gateway.Service }

// run runs a request, and puts its notes in headers, since these formats have no room for them.
func run(c *gin.Context, lease gateway.Lease, req *dag.Request) ([]dag.Row, error) {
	rows, err := lease.Run(c.Request.Context(), req)
	web.SetNoteHeaders(c, rows)
	return rows, err
}

func invalidf(format string, args ...any) error { return dag.Errorf(dag.Invalid, format, args...) }
