package dag

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/tensor"
)

// Kind describes one kind of step, once, for decoding, checking and documentation.
type Kind struct {
	Name string
	// Doc is the kind's entry in the reference, in Markdown: what it does, its inputs and its outputs.
	Doc string
	// New returns a pointer to the kind's config struct, holding the defaults. Its fields are tagged:
	//
	//	key:"max_length"      the key, with ",required" if it must be given
	//	doc:"..."             a sentence for users
	//	enum:"mean,cls"       the values that a string may have
	//	min:"1" max:"512"     the range of a number
	//	file:"true"           it names a file or a folder, whose content keys cached answers in place of the name
	//
	// A field is a string, bool, integer, float64, time.Duration, json.RawMessage (any value), or a pointer,
	// slice, Map or tagged struct of those. A slice also takes a lone item. An embedded struct adds its keys.
	New func() Config
	// Section, if not nil, gives the kind a top-level key of its own name, for what all its steps share.
	// It returns a pointer to decode that key into, as New does, or a value whose method Unwrap() any returns
	// that pointer. A config has one even if it lacks the key.
	Section func() Section
}

// Section is what the steps of one kind share in one config, such as pools of servers.
// A reload keeps one whose keys and files have not changed, so steps may be checked against it while it is in use.
type Section interface {
	// Check is called before that of any step, and reports faults as Config.Check does.
	Check(ctx context.Context, files Files) error
	// Open is called before any step is opened.
	Open(ctx context.Context) error
	// Close is called last, also if nothing was opened.
	Close() error
}

// KindNamed finds a kind in a list. Its error suggests the nearest name.
func KindNamed(kinds []Kind, name string) (Kind, error) {
	var names []string
	for _, kind := range kinds {
		if kind.Name == name {
			return kind, nil
		}
		names = append(names, kind.Name)
	}
	return Kind{}, errors.New(suggest.Unknown("kind", name, names))
}

// Config is the decoded keys of one step.
type Config interface {
	// Check says what the step takes and gives. It reads small files and the headers of large ones, and opens
	// nothing. It reports all its faults at once, through errors.Join and KeyErrorf.
	Check(ctx context.Context, site *Site) (Signature, error)
}

// Map is a mapping in a config, in the order of the file.
type Map[V any] []Entry[V]

// Entry is one key of a Map.
type Entry[V any] struct {
	Key   string
	Value V
}

// Signature is what a checked step takes, gives and needs.
type Signature struct {
	Inputs, Outputs []Port
	Flow            Flow
	// Impure says that the same row may get different answers.
	Impure bool
	// Streams says that the step makes use of Request.Emit.
	Streams bool
	// Responses, with Streams, says that each piece is a response of its own, as a decoupled model's are.
	Responses bool
	// Follow, if not nil, lets the step take a streaming step's pieces as they come. It is called once for each row.
	// What the Follower gives must join to the start of what Run gives for the whole, which is called all the same.
	Follow func() Follower
	// Parameters names the request parameters that the step reads. With AnyParameters it reads all.
	Parameters    []string
	AnyParameters bool
	// Samples, if not nil, reports whether a request's parameters leave the answer to chance. That is never cached.
	Samples func(parameters map[string]any) bool
	// CallsAny says that the step may run any of Request.Siblings.
	CallsAny bool
	// Salt stands for whatever shapes the step, beyond the exported fields of its config and the files that it got
	// from its Site. Those three key its cached answers, and decide whether a reload keeps the open step.
	Salt string
	// Bind, if not nil, is given the input ports with the types of what is wired to them, which the declared ones
	// admit. It returns the output ports with their exact types. An unwired optional input has an unknown type.
	// Bind is called once before Open, but not at all where a check must go on without knowing an input.
	Bind func(inputs []Port) (outputs []Port, err error)
	// Open loads the step. Its context covers only the loading.
	Open func(ctx context.Context) (Step, error)
}

// Follower turns the next piece of a row's inputs into the next of its outputs, any of which may be absent.
type Follower func(values []tensor.Tensor) ([]tensor.Tensor, error)

// Flow says how a step's answers relate to its rows.
type Flow uint8

// The flows.
const (
	// RowWise answers each row from that row alone.
	RowWise Flow = iota
	// FanOut turns each row into any number of pieces. Steps that read them run once for each piece.
	FanOut
	// Gather turns the pieces of a row back into one value.
	Gather
	// AcrossRows needs all rows of a request in one call, so a plan that has it is never sliced.
	AcrossRows
)

// Port is one input or output of a step or a plan.
type Port struct {
	// Name is also how an input is wired by default: to the nearest earlier tensor of that name or, failing
	// that, to the tensor that it spells as STEP.OUTPUT.
	Name string
	// Type describes one row. A plan gives a step no value that its input's type does not hold.
	Type tensor.Type
	// Optional lets an input be unwired, or absent in a row.
	Optional bool
	// Hidden marks an output of a plan that is returned only when asked for by name.
	Hidden bool
	// Padding, on an output, says how its first axis may be lengthened to batch it with other rows.
	Padding *Padding
}

// Padding marks a tensor that has an element for each token.
type Padding struct {
	// Value fills the added positions.
	Value int64
	// Mask marks the attention mask. Only a model that is given it may be given padded rows.
	Mask bool
	// Source is filled in by Compile, and is the same for the tensors of one step.
	Source string
}

// Files finds the files that a config names. An error with the code Unavailable means that one cannot be had now.
type Files interface {
	// Path returns the local path of a file or a local folder, after downloading the file if need be.
	// The error is fs.ErrNotExist if there is none.
	Path(ctx context.Context, ref string) (string, error)
	// Peek opens a large file, to read a little of it.
	Peek(ctx context.Context, ref string) (*io.SectionReader, io.Closer, error)
	// Evict removes a downloaded file that has been damaged since, and reports whether it did.
	Evict(ref string) (bool, error)
}

// Discard evicts the damaged ones among some downloads, and says so after the error that they caused.
func Discard(files Files, cause error, refs ...string) error {
	for _, ref := range refs {
		if removed, _ := files.Evict(ref); removed { // if that fails too, the cause is still what the user needs
			cause = fmt.Errorf("%w; the cached copy of %s was damaged and is now removed, so try again", cause, ref)
		}
	}
	return cause
}

// Site is a step's view of the config around it. A step gets each file that it reads from here, and not through
// the path of a folder, so that a change in the file is noticed.
type Site struct {
	Files
	// Name is the step's.
	Name string
	// Wired lists the keys of the step's inputs, for a kind that takes whatever it is given.
	Wired []string
	// Pure is the step's key of that name, or nil if it is left out.
	Pure *bool
	// Section is that of the step's kind, if it has one.
	Section Section

	compiler *compiler
	step     *node
}

// Ensemble returns the plan of another ensemble, for Check to call. It is opened before this step is.
func (s *Site) Ensemble(ctx context.Context, name string) (*Plan, error) {
	plan, err := s.compiler.plan(ctx, name)
	if err == nil {
		s.step.uses = append(s.step.uses, plan)
	}
	return plan, err
}

type laterError struct {
	error
	known <-chan struct{}
}

func (e laterError) Unwrap() error { return e.error }

// Later returns the error of a Check that cannot learn its signature yet, because a server is away.
// The config still loads. The ensembles that need the step are pending, and refuse rows with err, so that
// must be fit for a caller to read. Closing known says that compiling the config again is worth a try.
func Later(err error, known <-chan struct{}) error {
	return laterError{Errorf(Unavailable, "%w", err), known}
}

type keyError struct {
	error
	key string
}

func (e keyError) Unwrap() error { return e.error }

// KeyErrorf returns an error of Check or Bind that is reported at the line of one of the step's keys.
func KeyErrorf(key, format string, args ...any) error {
	return keyError{fmt.Errorf(key+": "+format, args...), key}
}
