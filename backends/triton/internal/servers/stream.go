package servers

import (
	"context"
	"errors"
	"io"
	"maps"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve"
)

// stream runs a request of a decoupled model, and passes on each response that has an output. Each request has a
// stream of its own, since only a whole stream can be cancelled, and since a slow reader then holds up nobody else.
func (h *holder) stream(ctx context.Context, request kserve.Request, each func(*kserve.Response) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	parameters := kserve.Parameters{}
	maps.Copy(parameters, request.Parameters)
	request.Parameters = parameters
	parameters[kserve.EmptyFinalResponse] = true
	own, cancel := context.WithCancel(context.WithoutCancel(ctx))
	all := make(chan received)
	h.server.pool.watchers.Go(func() {
		defer close(all)
		all <- received{err: h.server.receive(own, &request, all)}
	})
	defer h.server.linger(func() { drain(all, cancel) })
	for final := false; !final; {
		var next received
		select {
		case next = <-all:
		case <-ctx.Done():
			return ctx.Err()
		}
		if next.err != nil {
			return next.err
		}
		h.server.answers.Add(1)
		final = next.response.Parameters[kserve.FinalResponse] == true
		err := h.signature.checkReply(&request, next.response)
		if err == nil && len(next.response.Outputs) > 0 {
			err = each(next.response)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// receive sends a request and passes on what comes, until the stream ends. It returns the error that this is for
// somebody who still waits. The header triton_grpc_error would give failures a code, but loses the responses before them.
func (s *server) receive(ctx context.Context, request *kserve.Request, all chan<- received) (err error) {
	defer dag.Recover(&err)
	stream, err := s.client.Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	if err := stream.Send(request); err != nil && kserve.CodeOf(err) != kserve.Unreachable { // of that, Recv says more
		return err
	}
	stream.CloseSend()
	for {
		switch response, err := stream.Recv(); {
		case response != nil:
			all <- received{response, err}
		case errors.Is(err, io.EOF) && kserve.CodeOf(err) != kserve.Unreachable:
			return kserve.Errorf(kserve.BadReply, "the server ended the stream before its last response")
		default:
			return err
		}
	}
}
