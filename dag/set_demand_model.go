package dag

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tutti-gateway/tutti/dag/residency"
	"github.com/tutti-gateway/tutti/internal/fetch/filestamp"
)

// Footprint says how much memory a step's model takes.
// The zero value is for a step that takes next to none, but whose Open runs other plans.
type Footprint struct {
	// Bytes is what the model takes whatever its files, and PerFileByte what each byte of those adds.
	Bytes       int64
	PerFileByte float64
	// WhileLoading is added to PerFileByte until the model has loaded.
	WhileLoading float64
	// Guessed says that those only stand in until the open step, which is Resident, has been measured.
	Guessed bool
	// Shared says that steps with the same keys, files and types have one copy of the model between them.
	Shared bool
}

// Resident is an open Step that knows more of its model than a Footprint can say.
type Resident interface {
	// ResidentBytes returns the memory that the model holds, or 0 if that cannot be measured.
	ResidentBytes() int64
	// HoldsState reports whether closing the step would end a sequence that is under way. It must be quick.
	HoldsState() bool
}

var errFilesChanged = errors.New("the model's files have changed, and are being read again: try again")

// lazyModel is a step's model, which may be loaded and unloaded many times. A reload may hand it on to the next set.
type lazyModel struct {
	*residency.Model
	open  func(context.Context) (Step, error)
	files *fileTracker
	// checkedReopens is how many calls of Site.ReopenIf came before the first load.
	checkedReopens int

	// known says that the model has been loaded once, so that all is known which keys its answers in a cache.
	known   atomic.Bool
	version atomic.Pointer[lastVersion] // nil unless the model is known, and Versioned
}

// newLazyModel gets the files of a step's model, so that a missing one is found now and no caller waits for a download.
func newLazyModel(ctx context.Context, manager *residency.Manager, n *node, replaces *lazyModel) (*lazyModel, error) {
	err := n.eachWeight(ctx, func(files Files, ref string) error {
		_, err := files.Path(ctx, ref)
		return err
	})
	if err != nil {
		return nil, err
	}
	n.files.pin()

	var size int64
	stamps := []any{n.identity}
	for _, file := range n.files.tracked() {
		size += file.info.Size()
		stamps = append(stamps, file.path, filestamp.Of(file.info))
	}
	spec := residency.Spec{
		Ensemble:  n.metrics.Ensemble,
		Step:      n.Name,
		Bytes:     n.Footprint.Bytes + int64(n.Footprint.PerFileByte*float64(size)),
		Transient: int64(n.Footprint.WhileLoading * float64(size)),
		Guessed:   n.Footprint.Guessed,
	}
	if n.Footprint.Shared {
		spec.SharedAs = fmt.Sprintf("%x", digest(stamps...))
	}
	if replaces != nil {
		spec.Replaces = replaces.Model
	}
	return &lazyModel{Model: manager.Add(spec), open: n.Open, files: n.files, checkedReopens: len(n.files.outdated)}, nil
}

// load opens the model, unless its files are no longer those that the config was checked against.
func (m *lazyModel) load(ctx context.Context) (Step, error) {
	if slices.ContainsFunc(m.files.tracked(), func(file *trackedFile) bool { return !file.unchanged() }) {
		return nil, errFilesChanged
	}
	m.files.mu.Lock()
	m.files.outdated = slices.Clone(m.files.outdated[:m.checkedReopens]) // the others are about an earlier load
	m.files.mu.Unlock()

	step, err := m.open(ctx)
	if err != nil {
		return nil, err
	}
	if versioned, ok := step.(Versioned); ok {
		var version lastVersion
		version.text, version.known = versioned.Version()
		m.version.Store(&version)
	}
	m.known.Store(true)
	return step, nil
}

// lastVersion is the version of a model, which outlasts the open step.
type lastVersion struct {
	text  string
	known bool
}

func (v *lastVersion) Version() (string, bool) { return v.text, v.known }

// demandedStep stands in for a step whose model is loaded on demand. It keeps the model loaded for each call.
type demandedStep struct {
	model *lazyModel
	plan  *Plan
	node  *node
}

func (s *demandedStep) Run(ctx context.Context, req *Request) ([]Row, error) {
	sequence := req.Caller.Sequence
	step, err := s.acquire(ctx, sequence.ID != "" && !sequence.Start)
	if err != nil {
		return nil, err
	}
	defer s.model.Release()
	if s.node.Traits.CallsAny {
		ctx = residency.Holding(ctx, s.model.Model)
	}
	return step.Run(ctx, req)
}

// load returns once the model has been loaded.
func (s *demandedStep) load(ctx context.Context) error {
	if _, err := s.acquire(ctx, false); err != nil {
		return err
	}
	s.model.Release()
	return nil
}

func (s *demandedStep) acquire(ctx context.Context, continues bool) (Step, error) {
	outer := OpeningOf(ctx)
	load := func(ctx context.Context) (residency.Instance, error) { return s.openInstance(ctx, outer) }
	loaded, err := s.model.Acquire(ctx, residency.Call{Load: load, Continues: continues})
	if err != nil {
		return nil, explainRefusal(err)
	}
	step, _ := loaded.(Step)
	return step, nil
}

// openInstance loads the model among the plans of this step's set. outer is the Opening that waits for it, or nil.
func (s *demandedStep) openInstance(ctx context.Context, outer *Opening) (residency.Instance, error) {
	d := s.plan.set.demand
	if !d.beginLoad() {
		return nil, residency.ErrAbandoned
	}
	defer d.loads.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.closing, cancel)()

	var step Step
	err := underOpening(ctx, s.plan, outer, func(ctx context.Context) (err error) {
		defer Recover(&err)
		step, err = s.model.load(ctx)
		return err
	})
	switch {
	case err == nil:
		return instance{Step: step, resident: residentIn(step)}, nil
	case d.closing.Err() != nil:
		return nil, residency.ErrAbandoned
	case errors.Is(err, errFilesChanged):
		d.markOutdated()
	}
	return nil, Reveal(err) // for the log: explainRefusal conceals it from callers
}

// explainRefusal gives an error of package residency its code, and its words for a caller.
func explainRefusal(err error) error {
	failed, didFail := errors.AsType[*residency.LoadError](err)
	_, tooLarge := errors.AsType[*residency.TooLargeError](err)
	switch {
	case didFail && errors.Is(err, errFilesChanged):
		return Errorf(Unavailable, "%w", errFilesChanged)
	case didFail:
		cause := Conceal(failed.Cause, "the server's log has the cause")
		return Errorf(Unavailable, "the model did not load, and a request after %s tries again: %w", failed.Pause, cause)
	case tooLarge:
		return Errorf(TooLarge, "%w", err)
	case errors.Is(err, residency.ErrNoRoom):
		return Errorf(Overloaded, "%w", err)
	}
	return err
}

// instance is an open step as a residency.Instance.
type instance struct {
	Step
	resident Resident // nil if the step is not
}

func (i instance) Close() error { return recovering(func() error { return closeIfCloser(i.Step) }) }

func (i instance) HoldsState() bool { return i.resident != nil && i.resident.HoldsState() }

func (i instance) Bytes() int64 {
	if i.resident == nil {
		return 0
	}
	return i.resident.ResidentBytes()
}

// residentIn returns the Resident that a step is, or has been adapted from, or nil.
func residentIn(step Step) Resident {
	switch step := step.(type) {
	case Resident:
		return step
	case adaptedStep:
		return residentIn(step.inner)
	case versionedStep:
		return residentIn(step.inner)
	}
	return nil
}
