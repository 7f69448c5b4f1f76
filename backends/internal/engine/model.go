package engine

import (
	"errors"
	"os"
	"slices"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/fetch/scratch"
)

// model is a loaded model. ONNX Runtime fixes a session's threads when it is made, so there are two sessions.
type model struct {
	// narrow computes on the caller's thread alone, for any number of callers. wide, if not nil, uses every core.
	narrow, wide *ort.DynamicAdvancedSession
	device       string
	form         string   // how the log names the graph, if there is a choice
	inputs       []string // the step's own, which come before those of host
	host         Host
	outputs      []output
	fetched      []string // the sessions' outputs: those of outputs, and then those of lookups
	scratch      []*scratch.Place
	isLarge      bool // see Source.isLarge
	hasOwnPool   bool // it holds one of ownPools

	arithmetic dag.Arithmetic
	ragged     bool // as in Form
	// padsAttention says that some attention is left to the operators of ONNX Runtime, which work on a rectangle.
	padsAttention bool

	// On the kernels.
	registrations []*registration
	weights       mappedWeights

	// On a GPU.
	memory  *gpuMemory
	lookups lookups
	maxRows int // the most rows that TensorRT's engine takes, or 0

	// These are guarded by Runtime.mu.
	key   string
	users int
}

func (m *model) session(wide bool) *ort.DynamicAdvancedSession {
	if wide && m.wide != nil {
		return m.wide
	}
	return m.narrow
}

func (m *model) usesKernels() bool { return len(m.registrations) > 0 }

// register gives tutti's operators to a session that is about to be made. Its caller holds registering.
func (m *model) register(options *ort.SessionOptions, threads int, audit func(layer int, distance float64)) error {
	r := &registration{threads: threads, audit: audit}
	m.registrations = append(m.registrations, r)
	return r.addTo(options)
}

func (m *model) newScratchFolder() (string, error) {
	folder, err := scratch.NewFolder(os.TempDir())
	if err != nil {
		return "", err
	}
	m.scratch = append(m.scratch, folder)
	return folder.Path, nil
}

func (m *model) ownsFolder(path string) bool {
	return slices.ContainsFunc(m.scratch, func(folder *scratch.Place) bool { return folder.Path == path })
}

// removeScratch is called once ONNX Runtime has mapped what it still needs. Windows removes no file that is mapped,
// so it is called again when the model closes.
func (m *model) removeScratch() {
	m.scratch = slices.DeleteFunc(m.scratch, func(folder *scratch.Place) bool { return folder.Remove() == nil })
}

func (m *model) close() error {
	defer loaded.reclaimer.afterClose(m.isLarge)
	defer m.removeScratch()
	return m.destroySessions()
}

func (m *model) destroySessions() error {
	var errs []error
	for _, session := range []*ort.DynamicAdvancedSession{m.narrow, m.wide} {
		if session != nil {
			errs = append(errs, session.Destroy())
		}
	}
	m.narrow = nil
	m.wide = nil
	m.releaseThreads()
	m.weights.unmap()
	m.weights = nil
	for _, r := range m.registrations {
		r.release()
	}
	m.registrations = nil
	return errors.Join(errs...)
}
