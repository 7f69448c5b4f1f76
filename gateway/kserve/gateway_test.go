package kserve_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/kserve"
	"github.com/tutti-gateway/tutti/gateway/rest"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/internal/testenv"
	wire "github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/pb"
	"github.com/tutti-gateway/tutti/tensor"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

const config = `
version: 1
default: probe
ensembles:
  probe:
    inputs: {text: string}
    steps: [{name: p, kind: probe}]
    outputs: {same: text}
  act:
    expose: true
    inputs: {text: string}
    steps: [{name: p, kind: probe}]
    outputs: {seen: p.seen}
  shapes:
    inputs: {text: string}
    steps: [{name: p, kind: probe}]
    outputs: {ids: p.ids, bare: p.bare, boxes: p.boxes, maybe: p.maybe, odd: p.odd}
  pair:
    inputs: {x: "fp32[3]", n: {type: int64, default: 7}}
    steps: [{name: p, kind: probe, inputs: {text: x}}]
    outputs: {y: x, m: n}
  words:
    inputs: {list: "string[-1]"}
    steps: [{name: p, kind: probe, inputs: {text: list}}]
    outputs: {same: list}
  stats:
    inputs: {blob: bytes}
    steps: [{name: p, kind: probe, inputs: {text: blob}}]
    outputs: {same: blob}
  speak:
    inputs: {text: string}
    steps: [{name: s, kind: speaker}]
    outputs: {said: s.said, ids: s.ids, end: s.end}
  respond:
    inputs: {text: string}
    steps: [{name: s, kind: speaker, responses: true}]
    outputs: {said: s.said}
  pending:
    inputs: {text: string}
    steps: [{name: far, kind: probe, away: true}]
    outputs: {label: far.label}
`

// probe is a step that does what its text says, and has an output of each awkward kind.
type probe struct {
	Away  bool `key:"away" doc:"Its server never comes."`
	tutti *tutti
}

func (p *probe) Check(context.Context, *dag.Site) (dag.Signature, error) {
	if p.Away {
		return dag.Signature{}, dag.Deferred(errors.New("its server is away"), make(chan struct{}))
	}
	list := tensor.TypeOf(tensor.Int32, tensor.Variable)
	return dag.Signature{
		Inputs: []dag.Port{{Name: "text", Type: tensor.AnyShape(tensor.Any)}},
		Outputs: []dag.Port{
			{Name: "seen", Type: tensor.TypeOf(tensor.String)},
			{Name: "ids", Type: list, Padding: &dag.Padding{Value: 7}},
			{Name: "bare", Type: list},
			{Name: "boxes", Type: tensor.TypeOf(tensor.FP32, tensor.Variable, 6)},
			{Name: "maybe", Type: tensor.TypeOf(tensor.Bool)},
			{Name: "odd", Type: tensor.TypeOf(tensor.FP32, 3)},
		},
		Traits: dag.Traits{Parameters: []string{"seed"}},
		Open:   func(context.Context) (dag.Step, error) { return p, nil },
	}, nil
}

func (p *probe) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	return dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		text := tensor.Values[string](in.Values[0])[0]
		switch text {
		case "panic":
			panic("on purpose")
		case "fail":
			return errors.New("it failed" + strings.Repeat(" é", 10000))
		case "cut":
			out.Notes = []dag.Note{{Kind: dag.Truncated, Message: "it was long"}}
		case "who":
			text = fmt.Sprint(req.Caller.RequestID, " ", req.Caller.Priority)
		case "level":
			text = fmt.Sprint(req.Caller.PriorityLevel, " ", req.Caller.QueueTimeout)
		case "yes":
			out.Values[4] = tensor.Scalar(true)
		}
		if strings.HasPrefix(text, "wait") {
			p.tutti.entered <- text
			select {
			case <-p.tutti.gate:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		var ids []int32
		for _, r := range text {
			ids = append(ids, r)
		}
		out.Values[0] = tensor.Scalar(fmt.Sprintf("%s %v %T%[3]v", text, req.Caller.Sequence, req.Parameters["seed"]))
		out.Values[1] = tensor.Vector(ids)
		out.Values[2] = tensor.Vector(ids)
		out.Values[3] = tensor.Zeros(tensor.FP32, 0, 6)
		out.Values[5] = tensor.Vector([]float32{1, float32(math.NaN()), float32(math.Inf(1))})
		return nil
	}).Run(ctx, req)
}

// tutti is a service with all its doors, on loopback.
type tutti struct {
	service *gateway.Service
	router  *gin.Engine
	web     *httptest.Server
	server  *kserve.GRPCServer
	conn    *grpc.ClientConn
	pb.GRPCInferenceServiceClient

	// A text that starts with "wait" is put in entered, and then takes one value from gate.
	entered chan string
	gate    chan struct{}
}

func testLimits() gateway.Limits {
	limits := gateway.DefaultLimits()
	limits.BodyBytes = 64 << 10
	limits.TextBytes = 32 << 10
	limits.Rows = 16
	limits.Requests = 256
	limits.Memory = 11 << 20 // of which a request may hold 3.7 MiB
	limits.Timeout = time.Minute
	return limits
}

// listen opens the doors of a service that is not ready.
func listen(t *testing.T, limits gateway.Limits) *tutti {
	t.Helper()
	s := &tutti{service: gateway.New(limits), entered: make(chan string, 1024), gate: make(chan struct{})}
	s.service.Guard(gateway.Unguarded(gateway.Admin, gateway.Debug))
	s.router = rest.New(s.service)
	kserve.AddRoutes(s.router, s.service)
	s.web = httptest.NewServer(s.router)
	s.server = kserve.NewGRPCServer(s.service)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() { _ = s.server.Serve(listener) }()
	s.conn = must(grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy()))
	s.GRPCInferenceServiceClient = pb.NewGRPCInferenceServiceClient(s.conn)
	t.Cleanup(func() {
		_ = s.conn.Close()
		s.web.Close()
		s.server.Shutdown(context.Background())
		s.service.Close() // it would hang on a lease that was never released
	})
	return s
}

func (s *tutti) load(t *testing.T) *tutti {
	t.Helper()
	kind := dag.Kind{Name: "probe", New: func() dag.Config { return &probe{tutti: s} }}
	streaming := dag.Kind{Name: "speaker", New: func() dag.Config { return &speaker{tutti: s} }}
	loaded, err := configs.Load(t.Context(), testenv.File(t, "tutti.yaml", config), configs.Options{Kinds: []dag.Kind{kind, streaming}})
	if err == nil {
		err = s.service.Start(t.Context(), loaded)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func start(t *testing.T) *tutti { return listen(t, testLimits()).load(t) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// send makes an HTTP request, whose headers come in pairs. The reply's body has been read, and can be read again.
func (s *tutti) send(t *testing.T, method, path string, body io.Reader, headers ...string) (reply http.Response, text string) {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), method, s.web.URL+path, body))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	got, err := s.web.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = got.Body.Close() }()
	data := must(io.ReadAll(got.Body))
	reply = *got
	reply.Body = io.NopCloser(bytes.NewReader(data))
	return reply, string(data)
}

func input[T tensor.Element](name string, values []T, shape ...int) wire.Tensor {
	return wire.Tensor{Name: name, Value: tensor.New(values, shape...)}
}

// ask returns a request with a row for each text.
func ask(model string, texts ...string) wire.Request {
	return wire.Request{Model: model, Inputs: []wire.Tensor{input("text", texts, len(texts), 1)}}
}

func message(request wire.Request) *pb.ModelInferRequest { return must(v2codec.RequestProto(&request)) }

func expectParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in: %.1000s", part, text)
		}
	}
}
