// Package rest is the plain door: POST /predict, and the health routes.
//
// It is also the pattern for a new door. This file has the routes, and predict.go takes a request through the steps
// that every door has: admit, read, decode, run and reply. stream.go replies with server-sent events instead.
package rest

import (
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
)

// doorName labels this door's requests in metrics.
const doorName = "rest"

// New returns a router with the door's routes. Other doors may add theirs.
func New(service *gateway.Service, middleware ...gin.HandlerFunc) *gin.Engine {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(middleware...)
	router.HandleMethodNotAllowed = true
	router.NoRoute(notFound)
	router.NoMethod(methodNotAllowed)

	h := handler{service: service}
	router.POST("/predict", h.predict)
	router.POST("/predict/", h.predict) // gin would redirect, and curl would not follow
	router.POST("/predict/:ensemble", h.predict)
	router.GET("/v2/health/live", h.live)
	router.GET("/v2/health/ready", h.ready)
	return router
}

// handler has a method for each route.
type handler struct{ service *gateway.Service }

func (handler) live(c *gin.Context) { c.Status(http.StatusOK) }

func (h handler) ready(c *gin.Context) {
	if !h.service.Ready() {
		c.Status(http.StatusServiceUnavailable)
	}
}

func notFound(c *gin.Context) {
	sendError(c, http.StatusNotFound, "there is no such route: POST to /predict or /predict/ENSEMBLE")
}

func methodNotAllowed(c *gin.Context) {
	sendError(c, http.StatusMethodNotAllowed, "this route takes "+c.Writer.Header().Get("Allow"))
}

func sendError(c *gin.Context, status int, message string) {
	web.Send(c, status, rowjson.AppendError(nil, errors.New(message)), true)
}
