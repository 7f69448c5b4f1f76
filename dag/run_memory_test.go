package dag_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/tensor"
)

const kib = 1 << 10

// swell is a kind that makes x KiB of a number x, as one tensor or as x pieces.
type swell struct {
	Charges bool `key:"charges"`
	Pieces  bool `key:"pieces"`

	made *atomic.Int64 // KiB
}

func (s *swell) Check(context.Context, *dag.Site) (dag.Signature, error) {
	signature := dag.Signature{
		Inputs:  []dag.Port{{Name: "x", Type: tensor.TypeOf(tensor.Int64)}},
		Outputs: []dag.Port{{Name: "bulk", Type: tensor.TypeOf(tensor.Int64, tensor.Variable)}},
		Open:    dag.PerRow(s.run).Open,
	}
	if s.Pieces {
		signature.Flow = dag.FanOut
	}
	return signature, nil
}

func (s *swell) run(req *dag.Request, in dag.Row, out *dag.Row) error {
	x := in.Values[0].Int64s()[0]
	if s.Charges {
		if err := req.Charge(int(x) * kib); err != nil {
			return err
		}
	}
	if req.Caller.Tokens != nil {
		req.Caller.Tokens.Add(1)
	}
	s.made.Add(x)
	bulk := tensor.Vector(slices.Repeat([]int64{x}, int(x)*kib/8))
	if !s.Pieces {
		out.Values[0] = bulk
		return nil
	}
	for at := 0; at < bulk.Len(); at += kib / 8 {
		out.Pieces = append(out.Pieces, []tensor.Tensor{bulk.Slice(0, at, at+kib/8)})
	}
	return nil
}

// head is a kind that gives the first number of a list, without a copy.
type head struct{}

func (*head) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "bulk", Type: tensor.TypeOf(tensor.Int64, tensor.Variable)}},
		Outputs: []dag.Port{{Name: "first", Type: tensor.TypeOf(tensor.Int64)}},
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
			out.Values[0] = in.Values[0].Index(0)
			return nil
		}).Open,
	}, nil
}

// total is a kind that gathers the sum of its pieces' numbers.
type total struct{}

func (*total) Check(context.Context, *dag.Site) (dag.Signature, error) {
	return dag.Signature{
		Inputs:  []dag.Port{{Name: "first", Type: tensor.TypeOf(tensor.Int64)}},
		Outputs: []dag.Port{{Name: "sum", Type: tensor.TypeOf(tensor.Int64)}},
		Flow:    dag.Gather,
		Open: dag.PerRow(func(_ *dag.Request, in dag.Row, out *dag.Row) error {
			var sum int64
			for _, piece := range in.Pieces {
				sum += piece[0].Int64s()[0]
			}
			out.Values[0] = tensor.Scalar(sum)
			return nil
		}).Open,
	}, nil
}

// swelling is a plan on a server where a request may hold 10.8 MiB, and a slice a quarter of that.
type swelling struct {
	*dag.Plan
	budget *memory.Budget
	made   atomic.Int64
}

func openSwelling(t *testing.T, output string, steps ...string) *swelling {
	s := &swelling{budget: memory.NewBudget(32 << 20)}
	s.Plan = dagtest.Open(t, config("x: int64", output, steps...),
		dag.Kind{Name: "swell", New: func() dag.Config { return &swell{made: &s.made} }},
		dag.Kind{Name: "head", New: func() dag.Config { return &head{} }},
		dag.Kind{Name: "total", New: func() dag.Config { return &total{} }})
	return s
}

func (s *swelling) run(t *testing.T, req dag.Request, values ...int64) ([]dag.Row, error) {
	account := s.budget.NewAccount(t.Context())
	defer account.Close()
	req.Rows = numbers(values...)
	return s.Run(account, &req)
}

func TestRowsThatSwellRunInShorterSlices(t *testing.T) {
	// Together they make 80 MiB, and one alone is past a slice's share.
	values := slices.Concat(slices.Repeat([]int64{1}, 200), slices.Repeat([]int64{500, 2, 300}, 100), []int64{3500, 3500, 1})
	for _, keys := range []string{"charges: true", "charges: false", "charges: true, pieces: true", "on_error: skip, charges: true"} {
		t.Run(keys, func(t *testing.T) {
			steps := []string{"name: s, kind: swell, " + keys, "name: h, kind: head"}
			output := "o: h.first"
			want := func(x int64) int64 { return x }
			if keys == "charges: true, pieces: true" {
				steps = append(steps, "name: all, kind: total")
				output = "o: all.sum"
				want = func(x int64) int64 { return x * x }
			}
			s := openSwelling(t, output, steps...)
			var tokens atomic.Int64
			rows, err := s.run(t, dag.Request{Caller: dag.Caller{Tokens: &tokens}}, values...)
			if err != nil {
				t.Fatal(err)
			}
			for i, row := range rows {
				if row.Notes != nil || row.Values[0].Int64s()[0] != want(values[i]) {
					t.Fatalf("row %d got %v, with the notes %v", i, row.Values[0].Int64s(), row.Notes)
				}
			}
			if usage := s.budget.Usage(); tokens.Load() != int64(len(values)) || usage.Used != 0 || s.made.Load() > 2*87_500 {
				t.Errorf("it counted %d rows, made %d KiB and left %d bytes charged", tokens.Load(), s.made.Load(), usage.Used)
			}
		})
	}
}

func TestAStepWithEffectsNeverStartsAgain(t *testing.T) {
	s := openSwelling(t, "o: h.first", "name: s, kind: swell, charges: true, pure: false", "name: h, kind: head")
	if _, err := s.run(t, dag.Request{}, 3000, 3000, 3000); err != nil || s.made.Load() != 9000 {
		t.Errorf("it made %d KiB: %v", s.made.Load(), err)
	}
}

func TestWhatCouldNeverFitIsRefusedEarly(t *testing.T) {
	for name, c := range map[string]struct {
		keys   string
		values []int64
		most   int64 // KiB
	}{
		"a row that is charged first":   {"charges: true", []int64{20_000}, 0},
		"a row that is not":             {"charges: false", []int64{20_000}, 20_000},
		"a reply, long before it is in": {"charges: false", slices.Repeat([]int64{16}, 4096), 8000},
	} {
		s := openSwelling(t, "o: s.bulk", "name: s, kind: swell, "+c.keys)
		_, err := s.run(t, dag.Request{}, c.values...)
		if dag.CodeOf(err) != dag.TooLarge || !errors.Is(err, memory.ErrTooLarge) || s.made.Load() > c.most {
			t.Errorf("%s: it made %d KiB: %v", name, s.made.Load(), err)
		}
	}

	s := openSwelling(t, "o: h.first", "name: s, kind: swell, charges: true", "name: h, kind: head")
	rows, err := s.run(t, dag.Request{Partial: true}, 1, 20_000, 3)
	if err != nil || rows[0].Err != nil || dag.CodeOf(rows[1].Err) != dag.TooLarge || rows[2].Err != nil {
		t.Errorf("among other rows: %v, %v", rows, err)
	}
}

// Its first call tells what a step makes, so callers who then come together wait before it is made.
func TestAKindThatChargesNothingIsStillHeldToTheBudget(t *testing.T) {
	s := openSwelling(t, "o: h.first", "name: s, kind: swell", "name: h, kind: head")
	var callers sync.WaitGroup
	for caller := range 30 {
		callers.Go(func() {
			if _, err := s.run(t, dag.Request{}, 4000); err != nil {
				t.Error(err)
			}
		})
		if caller == 0 {
			callers.Wait()
		}
	}
	callers.Wait()
	if usage := s.budget.Usage(); usage.Peak > usage.PerRequest {
		t.Errorf("%+v", usage)
	}
}

func TestASmallAnswerKeepsNoLargeTensorInMemory(t *testing.T) {
	s := openSwelling(t, "o: h.first", "name: s, kind: swell", "name: h, kind: head")
	account := s.budget.NewAccount(t.Context())
	var large tensor.Tensor
	traced := dag.WithTrace(account, dag.Trace{StepOutput: func(step string, _ []dag.Port, rows []dag.Row) {
		if step == "s" {
			large = rows[0].Values[0]
		}
	}})
	rows, err := s.Run(traced, &dag.Request{Rows: numbers(4000)})
	if err != nil {
		t.Fatal(err)
	}
	answer := rows[0].Values[0]
	if shares := unsafe.SliceData(answer.Raw()) == unsafe.SliceData(large.Raw()); shares || s.budget.Usage().Used != 0 {
		t.Errorf("it shares the memory: %t, and %d bytes are charged", shares, s.budget.Usage().Used)
	}
	if got := fmt.Sprint(answer.Int64s()); got != "[4000]" {
		t.Error(got)
	}
}

func TestAFewLargeAnswersDoNotSpeakForTheRest(t *testing.T) {
	s := openSwelling(t, "o: s.bulk", "name: s, kind: swell, charges: true")
	if _, err := s.run(t, dag.Request{}, slices.Concat(slices.Repeat([]int64{4}, 128), make([]int64, 3900))...); err != nil {
		t.Error(err)
	}
}
