package kserve

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const (
	// streamWindow is the most requests of one stream that are under way. Past it, the stream is not read.
	streamWindow = 64
	// strictKey is the metadata with which a caller asks that the first error end the stream, with its code.
	strictKey = "triton_grpc_error"
)

var errStopping = dag.Errorf(dag.Unavailable, "the server is stopping: requests with no response have not been run")

// A stream runs its requests at once, but those of one sequence in turn, and answers in the order of the requests.
type stream struct {
	door *grpcDoor
	grpc pb.GRPCInferenceService_ModelStreamInferServer

	room  *semaphore.Weighted
	size  int
	calls chan *call // those that await their turn to be answered

	mu   sync.Mutex
	last map[string]*call // by sequence id, while it runs
}

// call is one request on a stream. It keeps its lease until it is answered, as a request over HTTP does.
type call struct {
	id      string
	weight  int64
	release func()

	done     chan struct{}
	response *pb.ModelInferResponse
	err      error
}

func (d *grpcDoor) ModelStreamInfer(grpc pb.GRPCInferenceService_ModelStreamInferServer) error {
	size := min(streamWindow, d.service.Limits().Requests)
	s := &stream{
		door: d, grpc: grpc, size: size, room: semaphore.NewWeighted(int64(size)),
		calls: make(chan *call, size), last: map[string]*call{},
	}
	ctx, abort := context.WithCancelCause(grpc.Context())
	defer abort(nil)
	// Only this method's return frees a goroutine that waits in Recv or Send, so it waits for neither.
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		s.answer(ctx, abort)
	}()
	err := s.dispatch(ctx)
	close(s.calls)
	select {
	case <-answered:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return refuse(err).status()
	}
	return nil
}

// dispatch starts a call for each request, until there are no more or the server stops.
func (s *stream) dispatch(ctx context.Context) error {
	messages, ended := make(chan *pb.ModelInferRequest), make(chan error, 1)
	go func() { ended <- s.receive(ctx, messages) }()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.door.stopping:
			return errStopping
		case err := <-ended:
			return err
		case message := <-messages:
			// A large request takes more of the window, so that a stream holds little more than one body's limit.
			share := float64(proto.Size(message)) / float64(s.door.service.Limits().BodyBytes)
			c := &call{id: message.GetId(), weight: int64(min(1+int(share*float64(s.size)), s.size)), done: make(chan struct{})}
			if err := s.room.Acquire(ctx, c.weight); err != nil {
				return err
			}
			if err := s.start(ctx, c, message); err != nil {
				c.err = err
				close(c.done)
			}
			s.calls <- c
		}
	}
}

func (s *stream) receive(ctx context.Context, messages chan<- *pb.ModelInferRequest) (err error) {
	defer dag.Recover(&err)
	for {
		message, err := s.grpc.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil { // gRPC has sent its own status, or the caller has left
			return dag.Errorf(dag.Canceled, "%w", err)
		}
		select {
		case messages <- message:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *stream) start(ctx context.Context, c *call, message *pb.ModelInferRequest) (err error) {
	defer dag.Recover(&err)
	lease, err := s.door.service.Hold(gateway.OverGRPC(ctx))
	if err != nil {
		return err
	}
	c.release = lease.Release
	m, request, err := s.door.decode(lease, message)
	if err != nil {
		return err
	}
	sequence := sequenceOf(request.Parameters).ID
	before := s.follow(sequence, c)
	go func() {
		defer close(c.done)
		defer s.forget(sequence, c)
		if before != nil {
			<-before.done
		}
		c.response, c.err = s.run(ctx, lease, m, request)
	}()
	return nil
}

func (s *stream) run(ctx context.Context, lease gateway.Lease, m model, request *wire.Request) (_ *pb.ModelInferResponse, err error) {
	defer dag.Recover(&err)
	response, err := s.door.infer(ctx, lease, m, request)
	if err != nil {
		return nil, err
	}
	put(&response.Parameters, wire.FinalResponse, true)
	return response.Proto()
}

// follow makes c the last call of its sequence, and returns the one that it must wait for.
func (s *stream) follow(sequence string, c *call) *call {
	if sequence == "" {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.last[sequence]
	s.last[sequence] = c
	return before
}

func (s *stream) forget(sequence string, c *call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last[sequence] == c {
		delete(s.last, sequence)
	}
}

// answer sends each call's response. After the stream is aborted it still frees what the calls hold.
func (s *stream) answer(ctx context.Context, abort context.CancelCauseFunc) {
	strict := slices.Contains(metadata.ValueFromIncomingContext(ctx, strictKey), "true")
	for c := range s.calls {
		switch <-c.done; {
		case ctx.Err() != nil:
		case c.err != nil && strict:
			abort(c.err)
		default:
			s.send(c, abort)
		}
		if c.release != nil {
			c.release()
		}
		s.room.Release(c.weight)
	}
}

func (s *stream) send(c *call, abort context.CancelCauseFunc) {
	message := &pb.ModelStreamInferResponse{InferResponse: c.response}
	if c.err != nil {
		message = &pb.ModelStreamInferResponse{ErrorMessage: refuse(c.err).message, InferResponse: &pb.ModelInferResponse{Id: c.id}}
	}
	timeout := s.door.service.Limits().Timeout
	unread := time.AfterFunc(timeout, func() { abort(dag.Errorf(dag.Timeout, "the stream's responses were not read for %s", timeout)) })
	defer unread.Stop()
	if err := s.grpc.Send(message); err != nil {
		abort(dag.Errorf(dag.Canceled, "%w", err))
	}
}
