package servers

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
)

// farewell is how long a server may take to close a stream after its last response.
const farewell = time.Second

// realStatus has Triton end a stream with the code of a failure, which it otherwise leaves out.
var realStatus = http.Header{"Triton_grpc_error": {"true"}}

// stream runs a request of a decoupled model, and passes on each response that has an output. Each request has a
// stream of its own, since only a whole stream can be cancelled, and since a slow reader then holds up nobody else.
func (h *holder) stream(ctx context.Context, request kserve.Request, each func(*kserve.Response) error) error {
	parameters := kserve.Parameters{}
	maps.Copy(parameters, request.Parameters)
	request.Parameters, parameters[kserve.EmptyFinalResponse] = parameters, true
	stream, err := h.server.client.Stream(client.WithHeader(ctx, realStatus))
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := stream.Send(&request); err != nil && kserve.CodeOf(err) != kserve.Unreachable { // of that, Recv says more
		return err
	}
	stream.CloseSend()
	for final := false; !final; {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) && kserve.CodeOf(err) != kserve.Unreachable {
			return kserve.Errorf(kserve.BadReply, "the server ended the stream before its last response")
		} else if err != nil {
			return err
		}
		h.server.answers.Add(1)
		final = response.Parameters[kserve.FinalResponse] == true
		if err = h.signature.checkReply(&request, response); err == nil && len(response.Outputs) > 0 {
			err = each(response)
		}
		if err != nil {
			return err
		}
	}
	// Closing at once would look like a cancellation to the server.
	defer time.AfterFunc(farewell, stream.Close).Stop()
	_, _ = stream.Recv()
	return nil
}
