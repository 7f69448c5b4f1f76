package servers

import (
	"context"
	"errors"
	"io"
	"maps"

	"github.com/tutti-gateway/tutti/backends/internal/pool"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve"
)

// stream runs a request of a decoupled model, and gives onResponse each response that has an output. It replaces the
// request's Parameters. Each request has a gRPC stream of its own, since only a whole stream can be cancelled, and
// since a slow reader then holds up nobody else.
func (r *replica) stream(ctx context.Context, request *kserve.Request, onResponse func(*kserve.Response) error,
	progress *pool.Progress) (result reply) {
	defer dag.Recover(&result.Err) // here, so that a panic of onResponse does not lose Committed
	if err := ctx.Err(); err != nil {
		return reply{Err: err}
	}
	parameters := kserve.Parameters{}
	maps.Copy(parameters, request.Parameters)
	parameters[kserve.EmptyFinalResponse] = true
	request.Parameters = parameters

	detached, cancel := context.WithCancel(context.WithoutCancel(ctx))
	responses := make(chan received)
	r.server.pool.servers.Go(func() {
		defer close(responses)
		responses <- received{err: r.server.receive(detached, request, responses)}
	})
	defer r.server.Linger(func() { drain(responses, cancel) })

	for final := false; !final && result.Err == nil; {
		var next received
		select {
		case next = <-responses:
		case <-ctx.Done():
			next.err = ctx.Err()
		}
		if next.err != nil {
			result.Err = next.err
			break
		}

		r.server.RecordAnswer()
		final = next.response.Parameters[kserve.FinalResponse] == true
		result.Err = r.signature.checkResponse(request, next.response)
		if result.Err == nil && len(next.response.Outputs) > 0 {
			if !progress.Chunk() {
				return reply{Err: context.Canceled}
			}
			result.Committed = true
			result.Err = onResponse(next.response)
			result.ConsumerFailed = result.Err != nil
		}
	}
	return result
}

// receive sends a request and passes on the responses, until the stream ends. It always returns an error, which
// matters only to a reader that has not had the final response.
//
// The header triton_grpc_error would give failures a code, but it loses the responses before them, so it is not set.
func (s *server) receive(ctx context.Context, request *kserve.Request, responses chan<- received) (err error) {
	defer dag.Recover(&err)
	stream, err := s.client.Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	err = stream.Send(request)
	if err != nil && kserve.CodeOf(err) != kserve.Unreachable { // Recv says better why a stream broke
		return err
	}
	stream.CloseSend()

	for {
		response, err := stream.Recv()
		if response != nil {
			responses <- received{response: response, err: err}
			continue
		}
		if errors.Is(err, io.EOF) && kserve.CodeOf(err) != kserve.Unreachable {
			return kserve.Errorf(kserve.BadReply, "the server ended the stream before its last response")
		}
		return err
	}
}
