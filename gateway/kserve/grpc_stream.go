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
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/codec/intake"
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

// inferStream is one call of ModelStreamInfer. It runs its requests concurrently, but those of one sequence one after
// another. It answers in the order of the requests, except that a model with many responses sends each as it comes.
type inferStream struct {
	door *grpcDoor
	grpc pb.GRPCInferenceService_ModelStreamInferServer
	// abort ends the stream with an error.
	abort context.CancelCauseFunc
	// strict says that the caller has set strictKey.
	strict bool

	// window bounds the calls that are under way, by their weights.
	window     *semaphore.Weighted
	windowSize int
	// ordered has the calls that are answered in the order of their requests.
	ordered chan *streamCall
	running sync.WaitGroup
	sendMu  sync.Mutex

	sequenceMu sync.Mutex
	// lastInSequence has the latest call of each sequence, by the sequence's id, until that call is done.
	lastInSequence map[string]*streamCall
}

// streamCall is one request on a stream. A call keeps its lease until it is answered, as a request over HTTP does.
type streamCall struct {
	id string
	// weight is the call's share of the stream's window.
	weight int64
	// unordered says that the call's own goroutine sends its last response, without waiting for earlier calls.
	unordered bool
	// release ends the lease. It is nil for a call that was not admitted.
	release func()

	// done is closed once last and err are set.
	done chan struct{}
	// last is the final response, or nil if there is none left to send.
	last *wire.Response
	err  error
}

func (d *grpcDoor) ModelStreamInfer(server pb.GRPCInferenceService_ModelStreamInferServer) error {
	ctx, abort := context.WithCancelCause(server.Context())
	defer abort(nil)
	windowSize := min(streamWindow, d.service.Limits().RequestsOfOne())
	s := &inferStream{
		door:           d,
		grpc:           server,
		abort:          abort,
		strict:         slices.Contains(metadata.ValueFromIncomingContext(ctx, strictKey), "true"),
		window:         semaphore.NewWeighted(int64(windowSize)),
		windowSize:     windowSize,
		ordered:        make(chan *streamCall, windowSize),
		lastInSequence: map[string]*streamCall{},
	}

	answered := make(chan struct{})
	go func() {
		defer close(answered)
		s.answerInOrder(ctx)
		s.running.Wait()
	}()
	err := s.dispatch(ctx)
	close(s.ordered)

	// Only this method's return frees a goroutine that is blocked in Recv or Send, so an aborted stream waits for neither.
	select {
	case <-answered:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if _, isStatus := status.FromError(err); isStatus { // also for nil
		return err
	}
	return toStatus(ctx, err).Err()
}

// answerInOrder finishes each ordered call, until dispatch has ended and there are no more.
func (s *inferStream) answerInOrder(ctx context.Context) {
	for call := range s.ordered {
		<-call.done
		s.finish(ctx, call)
	}
}

// dispatch starts a call for each request, until there are no more or the server stops.
func (s *inferStream) dispatch(ctx context.Context) error {
	messages := make(chan incoming)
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
			if err := s.enqueue(ctx, message); err != nil {
				return err
			}
		}
	}
}

// receive passes the stream's requests on, until the caller has sent the last.
func (s *inferStream) receive(ctx context.Context, messages chan<- incoming) (err error) {
	defer dag.Recover(&err)
	for {
		next := incoming{new(pb.ModelInferRequest), s.door.service.Memory().NewAccount(ctx)}
		err := s.grpc.RecvMsg(intake.Message{Into: next.message, Meter: accountMeter{next.account}})
		if err == nil {
			select {
			case messages <- next:
				continue
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		next.account.Close()
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
}

// incoming is a request of a stream that has no lease yet. Until then its memory has an account to itself.
type incoming struct {
	message *pb.ModelInferRequest
	account *memory.Account
}

// enqueue waits for room in the window, and starts a request's call. It fails only if ctx ends: a request that cannot
// start is answered with its error, in order.
func (s *inferStream) enqueue(ctx context.Context, next incoming) error {
	message := next.message
	size := proto.Size(message)
	call := &streamCall{id: message.GetId(), weight: s.weigh(size), done: make(chan struct{})}
	err := s.window.Acquire(ctx, call.weight)
	next.account.Close()
	if err != nil {
		return err
	}
	if err := s.start(ctx, call, message, size); err != nil {
		call.err = err
		close(call.done)
	}
	if !call.unordered {
		s.ordered <- call
	}
	return nil
}

// weigh returns how much of the window a request of some size takes. A large request takes more, so that a stream holds
// little more than the limit on one body.
func (s *inferStream) weigh(size int) int64 {
	share := float64(size) / float64(s.door.service.Limits().BodyBytes)
	return int64(min(1+int(share*float64(s.windowSize)), s.windowSize))
}

// start admits and decodes a request, and runs it in the background.
func (s *inferStream) start(ctx context.Context, call *streamCall, message *pb.ModelInferRequest, size int) (err error) {
	defer dag.Recover(&err)
	lease, err := s.door.service.Hold(gateway.OverGRPC(ctx))
	if err != nil {
		return err
	}
	call.release = lease.Release
	if err := lease.Arrived(size); err != nil {
		return err
	}
	inf, err := decodeInference(lease, message)
	if err != nil {
		return err
	}
	if err := lease.Decoded(tensorBytes(inf.request.Inputs)); err != nil { // it may wait for the rest of its sequence
		return err
	}

	call.unordered = inf.streams()
	askedVersion := message.GetModelVersion()
	sequence := sequenceOf(inf.request.Parameters).ID
	previous := s.joinSequence(sequence, call)
	s.running.Go(func() {
		defer close(call.done)
		defer s.leaveSequence(sequence, call)
		if previous != nil {
			<-previous.done
		}
		call.last, call.err = s.run(ctx, inf, askedVersion)
		if call.unordered {
			s.finish(ctx, call)
		}
	})
	return nil
}

// run sends all of a request's responses but the final one, which it returns. The result is nil if the last response
// was sent without the mark of a final one, and the caller has not asked for an empty final response.
func (s *inferStream) run(ctx context.Context, inf *inference, askedVersion string) (last *wire.Response, err error) {
	defer dag.Recover(&err)
	send := func(response *wire.Response) error {
		message, err := toStreamProto(response, false)
		if err != nil {
			return err
		}
		return s.send(ctx, &pb.ModelStreamInferResponse{InferResponse: message})
	}
	wantsEmpty := inf.request.Parameters[wire.EmptyFinalResponse] == true
	responses := &relay{inference: inf, send: send, needsLast: !wantsEmpty}

	last, err = responses.run(ctx)
	if last == nil && err == nil && wantsEmpty {
		// As in Triton, an empty response has the version that was asked for.
		last = &wire.Response{Model: inf.name, Version: askedVersion, ID: inf.request.ID}
	}
	return last, err
}

// toStreamProto encodes a response, with the parameter that says whether it is its request's final one.
func toStreamProto(response *wire.Response, final bool) (*pb.ModelInferResponse, error) {
	setParameter(&response.Parameters, wire.FinalResponse, final)
	return v2codec.ResponseProto(response)
}

// joinSequence makes a call the last of its sequence, and returns the call that it must wait for, or nil.
func (s *inferStream) joinSequence(sequence string, call *streamCall) *streamCall {
	if sequence == "" {
		return nil
	}
	s.sequenceMu.Lock()
	defer s.sequenceMu.Unlock()
	previous := s.lastInSequence[sequence]
	s.lastInSequence[sequence] = call
	return previous
}

// leaveSequence forgets a sequence whose last call is done.
func (s *inferStream) leaveSequence(sequence string, call *streamCall) {
	s.sequenceMu.Lock()
	defer s.sequenceMu.Unlock()
	if s.lastInSequence[sequence] == call {
		delete(s.lastInSequence, sequence)
	}
}

// finish sends a call's final response or its error. Even on an aborted stream, it frees what the call holds.
func (s *inferStream) finish(ctx context.Context, call *streamCall) {
	defer s.window.Release(call.weight)
	if call.release != nil {
		defer call.release()
	}
	if ctx.Err() != nil {
		return
	}
	if call.err != nil {
		s.sendError(ctx, call.id, call.err)
		return
	}
	if call.last == nil {
		return
	}

	message, err := toStreamProto(call.last, true)
	if err != nil {
		s.sendError(ctx, call.id, err)
		return
	}
	_ = s.send(ctx, &pb.ModelStreamInferResponse{InferResponse: message}) // a failure aborts the stream
}

// sendError answers a request with an error, or ends a strict stream with it.
func (s *inferStream) sendError(ctx context.Context, id string, err error) {
	if s.strict {
		s.abort(err)
		return
	}
	empty, _ := toStreamProto(&wire.Response{}, true) // an empty response has nothing to refuse
	empty.Id = id
	message := &pb.ModelStreamInferResponse{ErrorMessage: toStatus(ctx, err).Message(), InferResponse: empty}
	_ = s.send(ctx, message) // a failure aborts the stream
}

// send writes one message. It aborts the stream if that fails, or if the caller leaves the message unread for too long.
func (s *inferStream) send(ctx context.Context, message *pb.ModelStreamInferResponse) error {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}

	timeout := min(s.door.service.Limits().Timeout, gateway.WriteTimeout)
	timer := time.AfterFunc(timeout, func() {
		s.abort(dag.Errorf(dag.Timeout, "the stream's responses were not read for %s", timeout))
	})
	defer timer.Stop()
	if err := s.grpc.Send(message); err != nil {
		s.abort(dag.Errorf(dag.Canceled, "%w", err))
	}
	return ctx.Err()
}
