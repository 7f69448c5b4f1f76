// Package streamtest gives the tests of Kafka and MQTT a model that misbehaves on request.
package streamtest

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/tensor"
)

// Config has the default ensemble shout, which runs a Model, and two that return their input.
const Config = `
version: 1
default: shout
ensembles:
  shout: {expose: true, inputs: {text: string}, steps: [{name: up, kind: shout}], outputs: {loud: up.text}}
  echo: {inputs: {text: string}, outputs: {text: text}}
  blob: {inputs: {data: bytes}, outputs: {data: data}}
`

// Model upper-cases a text. A text's first word can change that:
//
//	bad, fail, panic  always fail, each in its way
//	flaky             fails the first time
//	away, busy        fail as a server does, until Release
//	slow              waits for Release
//	sleep N           takes N milliseconds
//	big N             gives N bytes
//	long              has a note
type Model struct {
	// Held counts the calls that have met a server's fault or have waited, and Left those that gave up waiting.
	Held, Left atomic.Int64
	released   atomic.Bool
	seen       sync.Map // the flaky texts that have failed once
}

// Release ends the temporary faults: away, busy and slow.
func (m *Model) Release() { m.released.Store(true) }

// Kinds returns the kinds that Config needs.
func (m *Model) Kinds() []dag.Kind {
	return []dag.Kind{{Name: "shout", New: func() dag.Config { return &config{model: m} }}}
}

type config struct{ model *Model }

func (c config) Check(context.Context, *dag.Site) (dag.Signature, error) {
	ports := []dag.Port{{Name: "text", Type: tensor.TypeOf(tensor.String)}}
	open := func(context.Context) (dag.Step, error) { return c.model, nil }
	return dag.Signature{Inputs: ports, Outputs: ports, Open: open}, nil
}

// Run implements dag.Step.
func (m *Model) Run(ctx context.Context, req *dag.Request) ([]dag.Row, error) {
	return dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
		text := tensor.Values[string](in.Values[0])[0]
		word, rest, _ := strings.Cut(text, " ")
		number, _ := strconv.Atoi(rest)
		switch word {
		case "sleep":
			time.Sleep(time.Duration(number) * time.Millisecond)
		case "big":
			text = strings.Repeat("x", number)
		case "long":
			out.Notes = []dag.Note{{Kind: dag.Truncated, Message: "cut"}}
		}
		out.Values[0] = tensor.Scalar(strings.ToUpper(text))
		return m.fault(ctx, word, text)
	}).Run(ctx, req)
}

// fault returns the error that a text's first word asks for, if any.
func (m *Model) fault(ctx context.Context, word, text string) error {
	switch word {
	case "bad":
		return dag.Errorf(dag.Invalid, "it cannot take %q", text)
	case "fail":
		return errors.New("it broke\non " + text)
	case "panic":
		panic(text)
	case "flaky":
		if _, again := m.seen.LoadOrStore(text, true); !again {
			return errors.New("it broke")
		}
	case "away", "busy":
		if !m.released.Load() {
			m.Held.Add(1)
			return dag.Errorf(map[string]dag.Code{"away": dag.Unavailable, "busy": dag.Overloaded}[word], "try again")
		}
	case "slow":
		m.Held.Add(1)
		for !m.released.Load() {
			if ctx.Err() != nil {
				m.Left.Add(1)
				return ctx.Err()
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
	return nil
}

// Await waits until one of a model's counters has reached a number.
func Await(t testing.TB, counter *atomic.Int64, least int64) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); counter.Load() < least; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the model has counted %d calls, and not %d", counter.Load(), least)
		}
	}
}
