package gateway

import (
	"net/http"

	"github.com/tutti-gateway/tutti/dag"
)

// statusClientClosed is nginx's status for a caller who has left. Nobody reads it but a log.
const statusClientClosed = 499

// statuses is the one table from the kinds of error to what each protocol answers.
var statuses = [...]struct{ http int }{
	dag.Internal:    {http.StatusInternalServerError},
	dag.Invalid:     {http.StatusBadRequest},
	dag.NotFound:    {http.StatusNotFound},
	dag.TooLarge:    {http.StatusRequestEntityTooLarge},
	dag.Overloaded:  {http.StatusTooManyRequests},
	dag.Unavailable: {http.StatusServiceUnavailable},
	dag.Timeout:     {http.StatusGatewayTimeout},
	dag.Canceled:    {statusClientClosed},
}

// HTTPStatus returns the status that answers an error.
func HTTPStatus(err error) int { return statuses[dag.CodeOf(err)].http }
