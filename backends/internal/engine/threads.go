package engine

import (
	"errors"

	ort "github.com/yalue/onnxruntime_go"
	"golang.org/x/sync/semaphore"
)

// maxOwnPools is how many models at a time have threads of their own. All others share one pool.
//
// A session's own threads can spin for a set time, and so are awake for the next operator. ONNX Runtime lets those of
// the shared pool only sleep at once, or spin for tens of milliseconds on cores that others need.
const maxOwnPools = 4

var ownPools = semaphore.NewWeighted(maxOwnPools)

// createEnvironment makes ONNX Runtime's one environment, with the shared pool. The binding, which cannot ask for such
// a pool, is later given the same environment.
func createEnvironment(api *cAPI, threads int) error {
	var options, env uintptr
	if err := api.check(api.createThreadingOptions(&options)); err != nil {
		return err
	}
	defer api.releaseThreadingOptions(options)
	err := errors.Join(
		api.check(api.setIntraOpThreads(options, int32(threads))),
		api.check(api.setInterOpThreads(options, 1)),
		api.check(api.setSpinning(options, 0)),
	)
	if err != nil {
		return err
	}
	return api.check(api.createEnvWithPool(int32(ort.LoggingLevelFatal), "tutti", options, &env))
}

// useThreads has a session compute on some threads, of which its caller's is one.
func (m *model) useThreads(options *ort.SessionOptions, threads int) error {
	if threads > 1 && threads == loaded.sharedThreads {
		m.hasOwnPool = m.hasOwnPool || m.isLarge && ownPools.TryAcquire(1)
		if !m.hasOwnPool {
			return loaded.api.check(loaded.api.useSharedPool(handleOf(options)))
		}
	}
	return errors.Join(
		options.SetIntraOpNumThreads(threads),
		// Idle threads would spin on for long after a call, on cores that others need. A millisecond spares a lone
		// caller's next request the waking of a core, which is slow in a virtual machine.
		options.AddSessionConfigEntry("session.intra_op.spin_duration_us", "1000"),
	)
}

// releaseThreads is called once the model's sessions are gone.
func (m *model) releaseThreads() {
	if m.hasOwnPool {
		ownPools.Release(1)
		m.hasOwnPool = false
	}
}
