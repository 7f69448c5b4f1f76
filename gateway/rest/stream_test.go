package rest_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/rest"
	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/tensor"
)

// speaker streams its text back, cut at each bar. Some pieces make it misbehave.
type speaker struct {
	resume chan struct{}
	ended  chan error // gets how each call of "hang" or "flood" ended
}

func (s *speaker) Check(context.Context, *dag.Site) (dag.Signature, error) {
	ports := []dag.Port{{Name: "text", Type: tensor.TypeOf(tensor.String)}}
	return dag.Signature{
		Inputs:  ports,
		Outputs: ports,
		Traits:  dag.Traits{Streams: true},
		Open:    func(context.Context) (dag.Step, error) { return s, nil },
	}, nil
}

func (s *speaker) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	rows := dag.NewRows(len(req.Rows), 1)
	for i, in := range req.Rows {
		var whole strings.Builder
		for piece := range strings.SplitSeq(tensor.Values[string](in.Values[0])[0], "|") {
			var err error
			switch piece {
			case "fail":
				err = dag.Errorf(dag.Invalid, "broke\n\nevent: done")
			case "panic":
				panic(piece)
			case "note":
				rows[i].Notes = []dag.Note{{Kind: dag.Truncated, Message: "cut"}}
			case "wait":
				<-s.resume
			case "hang":
				<-ctx.Done()
				err = ctx.Err()
				s.ended <- err
			case "flood":
				for large := []tensor.Tensor{tensor.Scalar(strings.Repeat("a", 1<<16))}; err == nil; {
					err = req.Emit(i, large)
				}
				s.ended <- err
			default:
				whole.WriteString(piece)
				err = req.Emit(i, []tensor.Tensor{tensor.Scalar(piece)})
			}
			if err != nil {
				return nil, err
			}
		}
		rows[i].Values[0] = tensor.Scalar(whole.String())
	}
	return rows, nil
}

// opened is a reply that has begun.
type opened struct {
	StatusCode  int
	ContentType string
	Body        io.ReadCloser
}

// listen serves a speaker on a real connection, and returns a function that asks it for events.
func listen(t *testing.T) (*speaker, func(body string) opened) {
	t.Helper()
	s := &speaker{resume: make(chan struct{}), ended: make(chan error, 8)}
	const config = "{version: 1, ensembles: {e: {inputs: {text: string}, steps: [{name: s, kind: speak}], outputs: {text: s.text}}}}"
	kinds := []dag.Kind{{Name: "speak", New: func() dag.Config { return s }}}
	loaded, err := configs.Load(t.Context(), testenv.File(t, "c.yaml", config), configs.Options{Kinds: kinds})
	if err != nil {
		t.Fatal(err)
	}

	service := gateway.New(gateway.DefaultLimits())
	if err := service.Start(t.Context(), loaded); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(service.Close)
	server := httptest.NewServer(rest.New(service))
	t.Cleanup(server.Close)
	return s, func(body string) opened {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+"/predict", strings.NewReader(body))
		if err != nil {
			t.Fatal(err)
		}
		req.Header.Set("Accept", "application/json;q=0.5, Text/Event-Stream")
		res, err := server.Client().Do(req)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = res.Body.Close() })
		return opened{res.StatusCode, res.Header.Get("Content-Type"), res.Body}
	}
}

func remaining(t *testing.T, body io.ReadCloser) string {
	t.Helper()
	data, err := io.ReadAll(body)
	if err := errors.Join(err, body.Close()); err != nil {
		t.Fatal(err)
	}
	return string(data)
}

const (
	firstEvent = "data: {\"text\":\"a\"}\n\n"
	doneEvent  = "event: done\ndata: {}\n\n"
)

func TestEvents(t *testing.T) {
	_, ask := listen(t)
	for body, want := range map[string]string{
		"a| b": firstEvent + "data: {\"text\":\" b\"}\n\n" + doneEvent,
		`{"text": ["a", "b|c"]}`: "data: {\"_row\":0,\"text\":\"a\"}\n\ndata: {\"_row\":1,\"text\":\"b\"}\n\n" +
			"data: {\"_row\":1,\"text\":\"c\"}\n\n" + doneEvent,
		"a|note": firstEvent + "event: done\n" +
			`data: {"_rows":[{"row":0,"step":"s","note":"truncated","message":"cut"}]}` + "\n\n",
	} {
		res := ask(body)
		if got := remaining(t, res.Body); got != want || res.ContentType != "text/event-stream; charset=utf-8" {
			t.Errorf("%s: got %q as %s\nwant %q", body, got, res.ContentType, want)
		}
	}
}

func TestAnEventArrivesWhileTheStepStillWorks(t *testing.T) {
	s, ask := listen(t)
	res := ask("a|wait")
	first := make([]byte, len(firstEvent))
	_, err := io.ReadFull(res.Body, first)
	close(s.resume)
	if got := remaining(t, res.Body); err != nil || string(first) != firstEvent || got != doneEvent {
		t.Errorf("got %q (%v) and then %q", first, err, got)
	}
}

func TestAFailureEndsInAnErrorEventOrHasItsStatus(t *testing.T) {
	_, ask := listen(t)
	for body, cause := range map[string]string{
		"a|fail": "broke", "a|panic": `step "s"`, `{"text": "a|hang", "_parameters": {"timeout_ms": 1000}}`: "timeout of 1s",
	} {
		got := remaining(t, ask(body).Body)
		data, ok := strings.CutPrefix(got, firstEvent+"event: error\ndata: ")
		var event struct{ Error string }
		if !ok || json.Unmarshal([]byte(data), &event) != nil || !strings.Contains(event.Error, cause) || !strings.HasSuffix(got, "}\n\n") {
			t.Errorf("%s: got %q", body, got)
		}
	}
	res := ask("fail")
	if got := remaining(t, res.Body); res.StatusCode != http.StatusBadRequest || !strings.HasPrefix(got, `{"error":`) {
		t.Errorf("before the first event, got %d %q", res.StatusCode, got)
	}
}

func TestTextCannotForgeAnEvent(t *testing.T) {
	_, ask := listen(t)
	const text = "a\n\nevent: done\ndata: {}\n\n|\r\revent: error\r|\r\nid: 1\n|\n|\u2028: comment\x00"
	stream, done := strings.CutSuffix(remaining(t, ask(text).Body), doneEvent)
	var joined strings.Builder
	for line := range strings.FieldsFuncSeq(stream, func(r rune) bool { return r == '\n' || r == '\r' }) {
		var piece struct{ Text string }
		if data, ok := strings.CutPrefix(line, "data: "); !ok || json.Unmarshal([]byte(data), &piece) != nil {
			t.Fatalf("the line %q is no piece", line)
		}
		joined.WriteString(piece.Text)
	}
	if !done || joined.String() != strings.ReplaceAll(text, "|", "") {
		t.Errorf("got %q", stream)
	}
}

func TestAReaderWhoStallsDelaysNobodyAndOneWhoLeavesStopsTheStep(t *testing.T) {
	s, ask := listen(t)
	for _, body := range []string{"a|flood", "a|hang"} {
		stalled := ask(body)
		if line, err := bufio.NewReader(stalled.Body).ReadString('\n'); err != nil || line+"\n" != firstEvent {
			t.Errorf("%s: got %q and %v", body, line, err)
		}
		if got := remaining(t, ask("a").Body); got != firstEvent+doneEvent || len(s.ended) > 0 {
			t.Errorf("%s: another caller got %q, after %d calls had ended", body, got, len(s.ended))
		}
		_ = stalled.Body.Close()
		if err := <-s.ended; dag.CodeOf(err) != dag.Canceled {
			t.Errorf("%s: the step ended with %v", body, err)
		}
	}
}
