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
// It must not be called after the Handler has returned.
type Predict func(ctx context.Context, data []byte) ([]byte, error)

type endpoints struct{ *http.ServeMux }

func newEndpoints(service *gateway.Service, names []string, registry Registry) endpoints {
	mux := http.NewServeMux()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if registry[name] == nil {
			slog.Warn("a custom endpoint is left out, since this program has not registered it: see docs/konduit.md",
				"name", name, "hint", suggest.Hint(name, slices.Sorted(maps.Keys(registry))))
		}
		for pattern, handler := range registry[name] {
			mux.HandleFunc(pattern, func(_ http.ResponseWriter, r *http.Request) {
				c, _ := r.Context().Value(ginKey{}).(*gin.Context)
				if err := handler.call(c, r, service); err != nil && !c.Writer.Written() {
					fail(c, err)
				}
			})
		}
	}
	return endpoints{mux}
}

type ginKey struct{}

// serve reports whether the request was for one of the endpoints.
func (e endpoints) serve(c *gin.Context) bool {
	if _, pattern := e.Handler(c.Request); pattern == "" {
		return false
	}
	c.Status(http.StatusOK) // gin has set 404 for a path that is none of its own
	e.ServeHTTP(c.Writer, c.Request.WithContext(context.WithValue(c.Request.Context(), ginKey{}, c)))
	return true
}

func (h Handler) call(c *gin.Context, r *http.Request, service *gateway.Service) (err error) {
	defer dag.Recover(&err)
	lease, err := service.Admit(web.Caller(door, c), "")
	if err != nil {
		return err
	}
	defer lease.Release()
	body, err := web.ReadBody(nil, r, lease)
	if err != nil {
		return refusal{err, parsingError}
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return h(c.Writer, r, func(ctx context.Context, data []byte) ([]byte, error) {
		in, err := konduitfile.DataJSON.Read(data)
		if err != nil {
			return nil, refusal{err, parsingError}
		}
		return answer(ctx, lease, in, konduitfile.DataJSON)
	})
}
