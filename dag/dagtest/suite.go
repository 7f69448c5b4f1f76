package dagtest

import (
	"cmp"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

const defaultTolerance = 1e-5

// Case is one use of a kind.
type Case struct {
	// Config is a whole tutti file. Its default ensemble uses the kind.
	Config string
	// Rows are at least two, and best of unlike sizes.
	Rows []Example
	// Tolerance is for numbers, and 1e-5 if left out.
	Tolerance float64
}

// Example is a request of one row, and what it must get.
type Example struct {
	In string
	// Out is the JSON reply. If it and Err are empty, the reply is only compared with itself.
	Out string
	// Err is a part of the error, for a row that must fail by the caller's fault.
	Err string
}

// Run checks a kind's contract on one case. The other kinds are those that the config also uses.
//
//   - The kind and each of its keys are documented.
//   - Each row gets its answer or its error, and outputs have the types that were declared.
//   - A row gets the same alone, in a batch in either order, beside other callers, and with one output wanted.
//   - A row that fails harms no other, and inputs are left as they were.
//   - The step itself stops for a caller who has left or leaves midway, and closing it leaves no goroutine.
//   - With TUTTI_SEARCH set, no small input is found that takes much memory without being charged for it.
func Run(t *testing.T, c Case, kind dag.Kind, others ...dag.Kind) {
	t.Helper()
	checkDocs(t, kind)
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() { goleak.VerifyNone(t, append(idleConnections(), before)...) })
	observer := &spy{t: t}
	s := &suite{T: t, Case: c, plan: Open(t, c.Config, append([]dag.Kind{observer.wrap(kind)}, others...)...)}
	s.Tolerance = cmp.Or(c.Tolerance, defaultTolerance)
	if len(c.Rows) < 2 {
		t.Fatal("a case needs at least two rows")
	}

	s.runAlone()
	if t.Failed() {
		return
	}
	s.runBatched()
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(s.runBatched)
		for i := range s.rows {
			callers.Go(func() { s.compare("beside other callers", []int{i}, nil) })
		}
	}
	callers.Wait()
	for port := range s.plan.Outputs() {
		wanted := make([]bool, len(s.plan.Outputs()))
		wanted[port] = true
		s.compare("with one output wanted", s.indexes(), wanted)
	}
	observer.checkCancellation(kind)
	s.searchCostlyInputs(kind, others)
}

// idleConnections ignores the connection that a download leaves open for the next.
func idleConnections() (options []goleak.Option) {
	for _, loop := range []string{"(*persistConn).readLoop", "(*persistConn).writeLoop", "(*http2ClientConn).readLoop"} {
		options = append(options, goleak.IgnoreAnyFunction("net/http."+loop))
	}
	return options
}

func checkDocs(t *testing.T, kind dag.Kind) {
	t.Helper()
	if kind.Name == "" || kind.Doc == "" {
		t.Errorf("kind %q lacks its name or its Doc", kind.Name)
	}
	for _, field := range document.Fields(kind.New()) {
		if field.Doc == "" {
			t.Errorf("key %q of kind %q has no doc tag", field.Key, kind.Name)
		}
	}
}

// suite runs the rows of one case in every way that must give the same answers.
type suite struct {
	*testing.T
	Case
	plan    *dag.Plan
	rows    []dag.Row
	answers []dag.Row // of each row alone
}

// runAlone runs each example by itself, checks its answer, and keeps that for the comparisons.
func (s *suite) runAlone() {
	for _, example := range s.Rows {
		query, err := rowjson.Decode([]byte(example.In), s.plan, 1)
		if err != nil {
			s.Fatalf("%s: %v", example.In, err)
		}
		query.Partial = true
		rows, err := s.plan.Run(s.Context(), &query.Request)
		if err != nil {
			s.Fatalf("%s: %v", example.In, err)
		}
		s.rows = append(s.rows, query.Rows[0])
		s.answers = append(s.answers, rows[0])
		switch reply := string(query.AppendReply(nil, rows)); {
		case example.Err != "":
			ExpectError(s, rows[0].Err, example.Err)
			if code := dag.CodeOf(rows[0].Err); code != dag.Invalid && code != dag.TooLarge {
				s.Errorf("%s: the error is not marked as the caller's fault: %v", example.In, rows[0].Err)
			}
		case rows[0].Err != nil:
			s.Errorf("%s: %v", example.In, rows[0].Err)
		case example.Out != "" && !Similar(reply, example.Out, s.Tolerance):
			s.Errorf("%s\n got %s\nwant %s", example.In, reply, example.Out)
		}
	}
}

func (s *suite) indexes() (all []int) {
	for i := range s.rows {
		all = append(all, i)
	}
	return all
}

func (s *suite) runBatched() {
	order := s.indexes()
	s.compare("in a batch", order, nil)
	slices.Reverse(order)
	s.compare("in a batch, reversed and twice over", slices.Repeat(order, 2), nil)
}

// compare runs some of the rows, and checks each against its answer alone.
func (s *suite) compare(how string, indexes []int, wanted []bool) {
	req := &dag.Request{Partial: true, Outputs: wanted}
	for _, i := range indexes {
		req.Rows = append(req.Rows, s.rows[i])
	}
	rows, err := s.plan.Run(s.Context(), req)
	if err != nil {
		s.Errorf("%s: %v", how, err)
		return
	}
	for at, i := range indexes {
		got := rows[at]
		want := s.answers[i]
		if want.Err != nil && wanted != nil {
			continue // the step that fails may not be needed
		}
		if (got.Err == nil) != (want.Err == nil) {
			s.Errorf("%s, %s: the error is %v, and alone it is %v", s.Rows[i].In, how, got.Err, want.Err)
			continue
		}
		s.compareValues(s.Rows[i].In+", "+how, got, want, wanted)
	}
}

func (s *suite) compareValues(where string, got, alone dag.Row, wanted []bool) {
	for port, value := range alone.Values {
		output := s.plan.Outputs()[port]
		if wanted != nil && (!wanted[port] || output.Hidden) {
			continue
		}
		gotText := string(tensorjson.Append(nil, got.Values[port]))
		aloneText := string(tensorjson.Append(nil, value))
		if !Similar(gotText, aloneText, s.Tolerance) {
			s.Errorf("%s: output %q is %s, and alone it is %s", where, output.Name, gotText, aloneText)
		}
	}
}
