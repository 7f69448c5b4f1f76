package gateway

import (
	"net/http"

	"google.golang.org/grpc/codes"

	"github.com/tutti-gateway/tutti/dag"
)

// statusClientClosed is nginx's status for a caller who has left. Only a log ever shows it.
const statusClientClosed = 499

// statuses is the one table from a dag.Code to what each protocol answers.
var statuses = [...]struct {
	http int
	grpc codes.Code
}{
	dag.Internal:        {http.StatusInternalServerError, codes.Internal},
	dag.Invalid:         {http.StatusBadRequest, codes.InvalidArgument},
	dag.NotFound:        {http.StatusNotFound, codes.NotFound},
	dag.TooLarge:        {http.StatusRequestEntityTooLarge, codes.ResourceExhausted},
	dag.Overloaded:      {http.StatusTooManyRequests, codes.ResourceExhausted},
	dag.Unavailable:     {http.StatusServiceUnavailable, codes.Unavailable},
	dag.Timeout:         {http.StatusGatewayTimeout, codes.DeadlineExceeded},
	dag.Canceled:        {statusClientClosed, codes.Canceled},
	dag.Unauthenticated: {http.StatusUnauthorized, codes.Unauthenticated},
	dag.Forbidden:       {http.StatusForbidden, codes.PermissionDenied},
	dag.Unsupported:     {http.StatusNotImplemented, codes.Unimplemented},
}

// HTTPStatus returns the HTTP status that answers an error.
func HTTPStatus(err error) int { return statuses[dag.CodeOf(err)].http }

// GRPCCode returns the gRPC code that answers an error.
func GRPCCode(err error) codes.Code { return statuses[dag.CodeOf(err)].grpc }
