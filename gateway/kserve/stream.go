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
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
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

// A stream runs its requests at once, but those of one sequence in turn. It answers in the order of the requests,
// except that a model with many responses sends each as it comes.
type stream struct {
	door *grpcDoor
	grpc pb.GRPCInferenceService_ModelStreamInferServer

	abort     context.CancelCauseFunc
	strict    bool
	sending   sync.Mutex
	answering sync.WaitGroup

	room  *semaphore.Weighted
	size  int
	calls chan *call // those that await their turn to be answered

	mu   sync.Mutex
	last map[string]*call // by sequence id, while it runs
}

// call is one request on a stream. It keeps its lease until it is answered, as a request over HTTP does.
type call struct {
	id        string
	weight    int64
	unordered bool // it answers for itself
	release   func()

	done     chan struct{}
	response *wire.Response // the last one, if any
	err      error
}

func (d *grpcDoor) ModelStreamInfer(grpc pb.GRPCInferenceService_ModelStreamInferServer) error {
	size := min(streamWindow, d.service.Limits().Requests)
	ctx, abort := context.WithCancelCause(grpc.Context())
	defer abort(nil)
	s := &stream{
		abort: abort, strict: slices.Contains(metadata.ValueFromIncomingContext(ctx, strictKey), "true"),
		door: d, grpc: grpc, size: size, room: semaphore.NewWeighted(int64(size)),
		calls: make(chan *call, size), last: map[string]*call{},
	}
	// Only this method's return frees a goroutine that waits in Recv or Send, so it waits for neither.
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		for c := range s.calls {
			<-c.done
			s.finish(ctx, c)
		}
		s.answering.Wait()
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
		return refuse(ctx, err).status()
	}
	return nil
}

// dispatch starts a call for each request, until there are no more or the server stops.
func (s *stream) dispatch(ctx context.Context) error {
	messages := make(chan *pb.ModelInferRequest)
	ended := make(chan error, 1)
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
			size := proto.Size(message)
			share := float64(size) / float64(s.door.service.Limits().BodyBytes)
			c := &call{id: message.GetId(), weight: int64(min(1+int(share*float64(s.size)), s.size)), done: make(chan struct{})}
			if err := s.room.Acquire(ctx, c.weight); err != nil {
				return err
			}
			if err := s.start(ctx, c, message, size); err != nil {
				c.err = err
				close(c.done)
			}
			if !c.unordered {
				s.calls <- c
			}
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

func (s *stream) start(ctx context.Context, c *call, message *pb.ModelInferRequest, size int) (err error) {
	defer dag.Recover(&err)
	lease, err := s.door.service.Hold(gateway.OverGRPC(ctx))
	if err != nil {
		return err
	}
	c.release = lease.Release
	x, err := decode(lease, message, size)
	if err != nil {
		return err
	}
	c.unordered = x.streams()
	version := message.GetModelVersion() // an empty response has the one that was asked for, as in Triton
	sequence := sequenceOf(x.request.Parameters).ID
	before := s.follow(sequence, c)
	s.answering.Go(func() {
		defer close(c.done)
		defer s.forget(sequence, c)
		if before != nil {
			<-before.done
		}
		c.response, c.err = s.run(ctx, x, version)
		if c.unordered {
			s.finish(ctx, c)
		}
	})
	return nil
}

// run returns a request's last response, which is nil if that was sent without the mark and no empty one is wanted.
func (s *stream) run(ctx context.Context, x *inference, version string) (last *wire.Response, err error) {
	defer dag.Recover(&err)
	wantsEmpty := x.request.Parameters[wire.EmptyFinalResponse] == true
	last, err = (&relay{inference: x, closes: !wantsEmpty, send: func(response *wire.Response) error {
		message, err := marked(response, false)
		if err != nil {
			return err
		}
		return s.send(ctx, &pb.ModelStreamInferResponse{InferResponse: message})
	}}).run(ctx)
	if last == nil && err == nil && wantsEmpty {
		last = &wire.Response{Model: x.name, Version: version, ID: x.request.ID}
	}
	return last, err
}

func marked(response *wire.Response, final bool) (*pb.ModelInferResponse, error) {
	put(&response.Parameters, wire.FinalResponse, final)
	return v2codec.ResponseProto(response)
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

// finish sends a call's last response or its error. After the stream is aborted it still frees what the call holds.
func (s *stream) finish(ctx context.Context, c *call) {
	defer s.room.Release(c.weight)
	if c.release != nil {
		defer c.release()
	}
	message := &pb.ModelStreamInferResponse{}
	err := c.err
	if err == nil && c.response != nil {
		message.InferResponse, err = marked(c.response, true)
	}
	switch {
	case ctx.Err() != nil:
	case err != nil && s.strict:
		s.abort(err)
	case err != nil:
		message.ErrorMessage = refuse(ctx, err).message
		message.InferResponse, _ = marked(&wire.Response{}, true) // it has nothing to refuse
		message.InferResponse.Id = c.id
		fallthrough
	case message.InferResponse != nil:
		_ = s.send(ctx, message) // which aborts the stream
	}
}

func (s *stream) send(ctx context.Context, message *pb.ModelStreamInferResponse) error {
	s.sending.Lock()
	defer s.sending.Unlock()
	if ctx.Err() == nil {
		timeout := min(s.door.service.Limits().Timeout, gateway.WriteTimeout)
		unread := time.AfterFunc(timeout, func() { s.abort(dag.Errorf(dag.Timeout, "the stream's responses were not read for %s", timeout)) })
		defer unread.Stop()
		if err := s.grpc.Send(message); err != nil {
			s.abort(dag.Errorf(dag.Canceled, "%w", err))
		}
	}
	return ctx.Err()
}
