package kserve_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// speaker is a step that gives a piece for each word of its text, and does what some words say.
type speaker struct {
	Responses bool `key:"responses" doc:"It is decoupled."`
	tutti     *tutti
}

func (s *speaker) Check(context.Context, *dag.Site) (dag.Signature, error) {
	text := tensor.TypeOf(tensor.String)
	return dag.Signature{
		Inputs: []dag.Port{{Name: "text", Type: text}},
		Outputs: []dag.Port{{Name: "said", Type: text}, {Name: "ids", Type: tensor.TypeOf(tensor.Int32, tensor.Variable)},
			{Name: "end", Type: text}},
		Traits: dag.Traits{Streams: true, Decoupled: s.Responses}, Open: func(context.Context) (dag.Step, error) { return s, nil },
	}, nil
}

func (s *speaker) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	rows := make([]dag.Row, len(req.Rows))
	pieces := dag.NewCollector(req)
	for i, in := range req.Rows {
		text := tensor.Values[string](in.Values[0])[0]
		for word := range strings.SplitSeq(text, " ") {
			if err := s.say(ctx, word, func(said string) error {
				return pieces.Add(i, []tensor.Tensor{tensor.Scalar(said), tensor.Vector([]int32{int32(len(said))}), {}})
			}); err != nil {
				return nil, err
			}
		}
		rows[i] = pieces.Row(i)
		if rows[i].Err == nil {
			rows[i].Values[2] = tensor.Scalar("stop")
		}
		if text == "cut" {
			rows[i].Notes = []dag.Note{{Kind: dag.Truncated}}
		}
	}
	return rows, nil
}

func (s *speaker) say(ctx context.Context, word string, emit func(string) error) (err error) {
	switch word {
	case "":
		return nil
	case "fail":
		return errors.New("it failed")
	case "panic":
		panic("on purpose")
	case "last":
		dag.AnnounceFinalResponse(ctx)
	case "wait":
		s.tutti.entered <- word
		select {
		case <-s.tutti.gate:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	case "forever":
		for err == nil {
			err = emit(longText)
		}
		s.tutti.entered <- "stopped"
		return err
	}
	return emit(word)
}

// next shows a stream's next response, with "$" after one that is marked final.
func next(t *testing.T, from stream) string {
	t.Helper()
	reply, err := from.Recv()
	if errors.Is(err, io.EOF) {
		return ""
	}
	response := must(v2codec.ResponseFromProto(must(reply, err).GetInferResponse(), 0, nil))
	final, marked := response.Parameters[wire.FinalResponse].(bool)
	delete(response.Parameters, wire.FinalResponse)
	text := response.ID + ":" + show(response) + reply.GetErrorMessage()
	if !marked || len(response.Outputs) > 0 && response.Version != "1" {
		t.Errorf("%v lacks the mark or the version", reply)
	}
	text = strings.ReplaceAll(text, " BYTES[1 1] ", "")
	if final {
		text += "$"
	}
	return text
}

func TestManyResponses(t *testing.T) {
	s := start(t)
	empty := wire.Parameters{wire.EmptyFinalResponse: true}
	for _, c := range []struct {
		request wire.Request
		want    string
	}{
		{ask("speak", "a bc"), `:said["a"]; ids INT32[1 1] [1] | :said["bc"]; ids INT32[1 1] [2] | ` +
			`:said[""]; ids INT32[1 0] []; end["stop"] | :said[""]; ids INT32[1 0] []; end[""]$`},
		{with(wanting(ask("speak", "a b"), "said"), empty), `:said["a"] | :said["b"] | :$`},
		{with(wanting(ask("speak", "cut"), "said"), empty),
			`:said["cut"] | :said[""]; map[notes:[{"row":0,"step":"s","note":"truncated","message":""}]]$`},
		{classes(ask("speak", "a bc"), "ids", 1), `:ids["2:1"]$`},
		{wanting(ask("speak", "a fail"), "said"), `:said["a"] | :step "s": it failed$`},
		{ask("respond", "a b"), `:said["a"] | :said["b"]`},
		{ask("respond", ""), ``},
		{with(ask("respond", ""), empty), `:$`},
		{with(ask("respond", "a last"), empty), `:said["a"] | :said["last"]$`},
		{ask("respond", "last b"), `:said["last"] | :said["b"]`},
		{ask("respond", "last fail"), `:said["last"] | :step "s": it failed$`},
		{ask("respond", "a b", "c d"), `:said BYTES[2 1] ["a","c"] | :said BYTES[2 1] ["b","d"]`},
		{ask("respond", "a b", "c"),
			`:said BYTES[2 1] ["a","c"] | :the rows did not all get the same number of responses: send one row in each request$`},
		{ask("respond", "forever", "c"),
			`:step "s": the request needs more memory than one may have, which is 3.7 MiB under a --max-memory of 11 MiB: ` +
				`send less in one request$`},
	} {
		stream := must(s.ModelStreamInfer(t.Context()))
		_ = stream.Send(message(c.request))
		_ = stream.CloseSend()
		var responses []string
		for text := next(t, stream); text != ""; text = next(t, stream) {
			responses = append(responses, text)
		}
		if got := strings.Join(responses, " | "); got != c.want {
			t.Errorf("\n got %s\nwant %s", got, c.want)
		}
	}
}

func TestManyResponsesWaitForNoOther(t *testing.T) {
	s := start(t)
	stream := must(s.ModelStreamInfer(t.Context()))
	expect := func(request wire.Request, want string) {
		t.Helper()
		_ = stream.Send(message(request))
		expectParts(t, next(t, stream), want)
	}
	expect(ask("respond", "a wait last"), `said["a"]`)
	expect(ask("probe", "b"), `same["b"]$`)
	push(stream, "wait", "")
	expect(ask("respond", "last"), `said["last"]$`)
	s.expectEntered(t, 2)
	close(s.gate)
	_ = stream.CloseSend()
	if ids, err := drain(stream); err != nil || len(ids) != 2 {
		t.Errorf("%v, %v", ids, err)
	}
}

func TestStrictStreamEndsInMidAnswer(t *testing.T) {
	stream := must(start(t).ModelStreamInfer(metadata.AppendToOutgoingContext(t.Context(), "triton_grpc_error", "true")))
	_ = stream.Send(message(ask("respond", "a fail")))
	ids, err := drain(stream)
	expectStatus(t, err, codes.Internal, "it failed")
	if len(ids) != 1 {
		t.Error(ids)
	}
}

func TestGenerate(t *testing.T) {
	s := start(t)
	event := func(model, fields string) string {
		return fmt.Sprintf("data: {%s,\"model_name\":%q,\"model_version\":\"1\"}\n\n", fields, model)
	}
	for _, c := range []struct {
		path, body string
		status     int
		want       string // all of a reply, or a part of a refusal
	}{
		{"speak/generate", `{"text":"a bc","id":"r"}`, 200,
			`{"said":"abc","ids":[1,2],"end":"stop","id":"r","model_name":"speak","model_version":"1"}`},
		{"respond/versions/1/generate", `{"parameters":{"text":"a b"}}`, 200, `{"said":"ab","model_name":"respond","model_version":"1"}`},
		{"pair/generate", "\ufeff" + `{"x":[1,2,3,4,5,6]}`, 200, `{"y":[1,2,3,4,5,6],"m":[7,7],"model_name":"pair","model_version":"1"}`},
		{"speak/generate", `{"text":["a b","c"]}`, 400, `"ids" has the shape [2] in row 0`},
		{"act/generate", `{"text":"a","parameters":{"seed":3}}`, 200,
			`{"seen":"a { false false} float643","model_name":"act","model_version":"1"}`},
		{"act/generate", `{"text":"a","sead":3}`, 400, `did you mean "seed"?`},
		{"act/generate", `{"txet":["a"]}`, 400, `"txet" is no input`},
		{"act/generate", `{"text":"a","parameters":{"text":"b"}}`, 400, "twice"},
		{"act/generate", `{"text":1}`, 400, "not a string"},
		{"act/generate", `text`, 400, "JSON"},
		{"act/generate", `{"text":"` + tooLong + tooLong + `"}`, 413, "65536"},
		{"pair/generate", `{"x":[1,2]}`, 400, "2 elements do not fill"},
		{"pair/generate", `{"x":[[1,2,3]]}`, 400, "flat list"},
		{"probe/generate_stream", `{"text":"a"}`, 200, event("probe", `"same":"a"`)},
		{"speak/generate_stream", `{"text":"a"}`, 200,
			event("speak", `"said":"a","ids":1`) + event("speak", `"said":"","ids":[],"end":"stop"`)},
		{"respond/generate_stream", `{"text":"a\n\ndata:{}\r last"}`, 200,
			event("respond", `"said":"a\n\ndata:{}\r"`) + event("respond", `"said":"last"`)},
		{"respond/generate_stream", `{"text":""}`, 200, ""},
		{"respond/generate_stream", `{"text":"a fail"}`, 200,
			event("respond", `"said":"a"`) + `data: {"error":"step \"s\": it failed"}` + "\n\n"},
		{"respond/generate_stream", `{"text":"a wait","timeout_ms":500}`, 200, event("respond", `"said":"a"`) +
			`data: {"error":"the request passed its timeout of 500ms: step \"s\": context deadline exceeded"}` + "\n\n"},
		{"respond/generate_stream", `{"text":"panic"}`, 500, "panicked"},
		{"nope/generate_stream", `{}`, 404, "unknown model"},
	} {
		reply, text := s.send(t, http.MethodPost, "/v2/models/"+c.path, strings.NewReader(c.body))
		events := strings.HasPrefix(reply.Header.Get("Content-Type"), "text/event-stream")
		if reply.StatusCode != c.status || events != (c.status == 200 && strings.HasSuffix(c.path, "stream")) ||
			c.status == 200 && text != c.want || c.status != 200 && !strings.Contains(v2codec.ParseErrorJSON([]byte(text)), c.want) {
			t.Errorf("%s %.80s: %d %s", c.path, c.body, reply.StatusCode, text)
		}
	}
}

func TestSlowReaderOfEvents(t *testing.T) {
	s := start(t)
	reply, err := s.web.Client().Post(s.web.URL+"/v2/models/respond/generate_stream", "", strings.NewReader(`{"text":"a forever"}`))
	if err != nil {
		t.Fatal(err)
	}
	expectParts(t, must(bufio.NewReader(reply.Body).ReadString('\n')), `"said":"a"`)
	_, text := s.send(t, http.MethodPost, "/v2/models/respond/generate", strings.NewReader(`{"text":"b"}`))
	expectParts(t, text, `"said":"b"`)
	s.expectEntered(t, 0)
	_ = reply.Body.Close()
	s.expectEntered(t, 1)
}

func TestSlowReaderOfResponses(t *testing.T) {
	limits := testLimits()
	limits.Timeout = 500 * time.Millisecond
	s := listen(t, limits).load(t)
	stream := must(s.ModelStreamInfer(t.Context()))
	_ = stream.Send(message(ask("respond", "forever")))
	s.expectEntered(t, 1)
	if ids, _ := drain(stream); len(ids)*len(longText) > 32<<20 { // gRPC's window grows to 16 MiB
		t.Errorf("%d responses were held for a caller who did not read", len(ids))
	}
}
