package kserve_test

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

type stream = pb.GRPCInferenceService_ModelStreamInferClient

// push sends a text, which is also the request's id, in a sequence unless that is empty.
func push(to stream, text, sequence string) {
	request := with(ask("act", text), wire.Parameters{wire.SequenceID: sequence})
	request.ID = text[:min(len(text), 20)]
	_ = to.Send(message(request)) // Recv has the reason of a failure
}

// drain returns the id of each response, with "!" after that of an error, and how the stream ended.
func drain(from stream) (ids []string, _ error) {
	for {
		reply, err := from.Recv()
		if errors.Is(err, io.EOF) {
			return ids, nil
		} else if err != nil {
			return ids, err
		}
		ids = append(ids, reply.GetInferResponse().GetId())
		if reply.GetErrorMessage() != "" {
			ids[len(ids)-1] += "!"
		}
	}
}

// expectEntered checks that just so many more requests begin to run, and returns their texts in order of name.
func (s *tutti) expectEntered(t *testing.T, count int) (texts []string) {
	t.Helper()
	for range count {
		texts = append(texts, <-s.entered)
	}
	select {
	case text := <-s.entered:
		t.Fatalf("%.20q began too soon", text)
	case <-time.After(50 * time.Millisecond):
	}
	slices.Sort(texts)
	return texts
}

func TestStreamAnswersInOrder(t *testing.T) {
	s := start(t)
	stream := must(s.ModelStreamInfer(t.Context()))
	for _, text := range []string{"wait1", "quick", "panic", "wait2"} {
		push(stream, text, "")
	}
	_ = stream.CloseSend()
	s.expectEntered(t, 2)
	close(s.gate)
	if ids, err := drain(stream); err != nil || !slices.Equal(ids, []string{"wait1", "quick", "panic!", "wait2"}) {
		t.Errorf("%v, %v", ids, err)
	}
}

func TestSequencesRunInTurn(t *testing.T) {
	s := start(t)
	stream := must(s.ModelStreamInfer(t.Context()))
	for step := range 3 {
		push(stream, "wait a"+strconv.Itoa(step), "a")
	}
	for step := range 3 {
		if got := s.expectEntered(t, 1); got[0] != "wait a"+strconv.Itoa(step) {
			t.Errorf("step %d: %v", step, got)
		}
		if step < 2 {
			s.gate <- struct{}{}
		}
	}
	push(stream, "wait b", "b")
	s.expectEntered(t, 1) // beside the last of the other sequence
}

func TestStreamIsBounded(t *testing.T) {
	for _, c := range []struct {
		name                    string
		requests, bytes, atOnce int
	}{{"by count", 256, 0, 64}, {"by the service's limit", 4, 0, 3}, {"by size", 256, 20 << 10, 3}} {
		t.Run(c.name, func(t *testing.T) {
			limits := testLimits()
			limits.Requests = c.requests
			s := listen(t, limits).load(t)
			stream := must(s.ModelStreamInfer(t.Context()))
			go func() {
				for range 100 {
					push(stream, "wait"+strings.Repeat(".", c.bytes), "")
				}
				_ = stream.CloseSend()
			}()
			s.expectEntered(t, c.atOnce)
			close(s.gate)
			if ids, err := drain(stream); err != nil || len(ids) != 100 || strings.Contains(strings.Join(ids, ""), "!") {
				t.Errorf("%v, %v", ids, err)
			}
		})
	}
}

func TestStrictStreamEndsWithTheCode(t *testing.T) {
	stream := must(start(t).ModelStreamInfer(metadata.AppendToOutgoingContext(t.Context(), "triton_grpc_error", "true")))
	for _, text := range []string{"a", "panic", "wait"} {
		push(stream, text, "")
	}
	ids, err := drain(stream)
	expectStatus(t, err, codes.Internal, "panicked")
	if !slices.Equal(ids, []string{"a"}) {
		t.Error(ids)
	}
}

func TestStreamThatIsNotRead(t *testing.T) {
	limits := testLimits()
	limits.Requests = 1
	limits.Timeout = 100 * time.Millisecond
	s := listen(t, limits).load(t)
	stream := must(s.ModelStreamInfer(t.Context()))
	go func() {
		for err := error(nil); err == nil; {
			err = stream.Send(message(ask("probe", longText)))
		}
	}()
	// The stream stalls, and then gives up the server's only place.
	for before := uint64(0); ; time.Sleep(3 * limits.Timeout) {
		count := s.service.Statistics("probe").Succeeded.Count
		if count > 0 && count == before {
			if lease, err := s.service.Hold(nil); err == nil {
				lease.Release()
				break
			}
		}
		before = count
	}
	_, err := drain(stream)
	expectStatus(t, err, codes.DeadlineExceeded, "not read for 100ms")
}

func TestShutdownFinishesWhatIsUnderWay(t *testing.T) {
	s := start(t)
	idle := must(s.ModelStreamInfer(t.Context()))
	busy := must(s.ModelStreamInfer(t.Context()))
	push(busy, "wait", "")
	unary := make(chan error)
	go func() {
		_, err := s.ModelInfer(t.Context(), message(ask("act", "wait")))
		unary <- err
	}()
	s.expectEntered(t, 2)
	go s.server.Shutdown(t.Context())
	_, err := drain(idle)
	expectStatus(t, err, codes.Unavailable, "stopping")
	close(s.gate)
	expectStatus(t, <-unary, codes.OK)
	ids, err := drain(busy)
	expectStatus(t, err, codes.Unavailable)
	if !slices.Equal(ids, []string{"wait"}) {
		t.Error(ids)
	}
}
