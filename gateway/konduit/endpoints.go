package konduit

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Registry has the endpoints for each name that a config's customEndpoints may list, which is a Java class in Konduit.
type Registry map[string]Endpoints

// Endpoints are handlers by the patterns of http.ServeMux, such as "POST /score/{id}".
type Endpoints map[string]Handler

// Handler answers a request that has passed the service's access check and limits. If it returns an error before it
// has written anything, that is answered as /predict answers one.
type Handler func(w http.ResponseWriter, r *http.Request, predict Predict) error

// Predict runs the pipeline on a record in Data JSON, and returns the answer in the same form.
// A Predict must not be called after the Handler has returned.
type Predict func(ctx context.Context, data []byte) ([]byte, error)

// customRouter serves the custom endpoints that a config lists.
type customRouter struct{ mux *http.ServeMux }

// ginKey finds the *gin.Context in the context of a request that customRouter has passed to its mux.
type ginKey struct{}

func newCustomRouter(service *gateway.Service, names []string, registry Registry) customRouter {
	mux := http.NewServeMux()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if registry[name] == nil {
			slog.Warn("a custom endpoint is left out, since this program has not registered it: see docs/konduit.md",
				"name", name, "hint", suggest.Hint(name, slices.Sorted(maps.Keys(registry))))
		}
		for pattern, handler := range registry[name] {
			mux.HandleFunc(pattern, handler.toHTTP(service))
		}
	}
	return customRouter{mux}
}

// serve answers a request if it is for one of the endpoints, and reports whether it was.
func (r customRouter) serve(c *gin.Context) bool {
	if _, pattern := r.mux.Handler(c.Request); pattern == "" {
		return false
	}
	c.Status(http.StatusOK) // gin has set 404 for a path that is none of its own
	ctx := context.WithValue(c.Request.Context(), ginKey{}, c)
	r.mux.ServeHTTP(c.Writer, c.Request.WithContext(ctx))
	return true
}

// toHTTP adapts the handler to a customRouter's mux.
func (h Handler) toHTTP(service *gateway.Service) http.HandlerFunc {
	return func(_ http.ResponseWriter, r *http.Request) {
		c, _ := r.Context().Value(ginKey{}).(*gin.Context)
		if err := h.call(c, r, service); err != nil && !c.Writer.Written() {
			writeError(c, err)
		}
	}
}

// call admits a request and reads its body, within the service's limits, before the handler sees it.
func (h Handler) call(c *gin.Context, r *http.Request, service *gateway.Service) (err error) {
	defer dag.Recover(&err)
	lease, err := service.Admit(web.Caller(door, c), "")
	if err != nil {
		return err
	}
	defer lease.Release()

	body, err := web.ReadBody(nil, r, lease)
	if err != nil {
		return parsingError(err)
	}
	if err := lease.Decoded(len(body)); err != nil { // the handler reads it in its own time
		return err
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return h(c.Writer, r, func(ctx context.Context, data []byte) ([]byte, error) {
		in, err := konduitfile.DataJSON.Read(data)
		if err != nil {
			return nil, parsingError(err)
		}
		return runPipeline(ctx, lease, in, konduitfile.DataJSON)
	})
}
