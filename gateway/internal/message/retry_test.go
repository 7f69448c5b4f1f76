package message_test

import (
	"context"
	"errors"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/retry"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/message"
	"github.com/tutti-gateway/tutti/gateway/konduit"
	"github.com/tutti-gateway/tutti/tensor"
)

func start(t *testing.T, options configs.Options) *gateway.Service {
	t.Helper()
	service := gateway.New(gateway.DefaultLimits())
	t.Cleanup(service.Close)
	config, err := configs.Load(t.Context(), "", options)
	if err == nil {
		err = service.Start(t.Context(), config)
	}
	if err != nil {
		t.Fatal(err)
	}
	return service
}

func TestARecordWaitsWhileTheConfigIsNoKonduitPipeline(t *testing.T) {
	service := start(t, configs.Options{Text: `{version: 1, ensembles: {e: {inputs: {text: string}, outputs: {t: text}}}}`})
	stopped, stop := context.WithCancel(t.Context())
	stop()
	handler := message.NewHandler(service, "kafka", message.Route{Topic: "in"}, konduit.MessageCodec{})
	for body, ownFault := range map[string]bool{`{"a": 1}`: false, `{"a":`: true} {
		in := message.Message{Payload: message.Payload{Body: []byte(body)}}
		answer, finished := handler.AnswerWithRetry(t.Context(), stopped, in, gateway.Low)
		if finished != ownFault {
			t.Errorf("%s: finished is %t, with %v", body, finished, answer.Err)
		}
	}
}

// countedStep passes a text on and counts its calls, of which the first fail.
type countedStep struct {
	calls    int
	failures []error
}

type countedConfig struct{ step *countedStep }

func (c *countedConfig) Check(context.Context, *dag.Site) (dag.Signature, error) {
	ports := []dag.Port{{Name: "text", Type: tensor.TypeOf(tensor.String)}}
	return dag.Signature{Inputs: ports, Outputs: ports, Open: func(context.Context) (dag.Step, error) { return c.step, nil }}, nil
}

func (s *countedStep) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	s.calls++
	if s.calls <= len(s.failures) {
		return nil, s.failures[s.calls-1]
	}
	return dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		out.Values[0] = in.Values[0]
		return nil
	}).Run(ctx, req)
}

func (s *countedStep) kind(name string) dag.Kind {
	return dag.Kind{Name: name, New: func() dag.Config { return &countedConfig{s} }}
}

func TestAStepThatIsNotPureRunsOnceForAMessage(t *testing.T) {
	const text = `
version: 1
ensembles:
  e:
    inputs: {text: string}
    steps: [{name: before, kind: before}, {name: charge, kind: charge, pure: false}, {name: after, kind: after}]
    outputs: {t: after.text}
`
	away := []error{dag.Errorf(dag.Unavailable, "no server")}
	broken := []error{errors.New("it broke")}
	refused := []error{retry.Refusal(errors.New("the model raised"))}
	for name, c := range map[string]struct {
		before, charge, after []error
		wantCalls             int
		wantErr               error
	}{
		"it fails":               {charge: broken, wantCalls: 1, wantErr: broken[0]},
		"a later step fails":     {after: broken, wantCalls: 1, wantErr: broken[0]},
		"a later step is away":   {after: away, wantCalls: 1, wantErr: away[0]},
		"an earlier step fails":  {before: broken, wantCalls: 1},
		"a model refuses it":     {before: refused, wantCalls: 0, wantErr: refused[0]},
		"it turns the call away": {charge: away, wantCalls: 2},
	} {
		t.Run(name, func(t *testing.T) {
			before := &countedStep{failures: c.before}
			charge := &countedStep{failures: c.charge}
			after := &countedStep{failures: c.after}
			kinds := []dag.Kind{before.kind("before"), charge.kind("charge"), after.kind("after")}
			handler := message.NewHandler(start(t, configs.Options{Text: text, Kinds: kinds}), "kafka", message.Route{Topic: "in"}, nil)
			in := message.Message{Payload: message.Payload{Body: []byte("an order")}}
			answer, finished := handler.AnswerWithRetry(t.Context(), t.Context(), in, gateway.Low)
			if !finished || !errors.Is(answer.Err, c.wantErr) || charge.calls != c.wantCalls {
				t.Errorf("finished is %t, with %v, after %d calls: want %v after %d",
					finished, answer.Err, charge.calls, c.wantErr, c.wantCalls)
			}
		})
	}
}
