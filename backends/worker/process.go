package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tutti-gateway/tutti/backends/worker/internal/process"
	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
)

// What a process is started to do.
const (
	// actionServe loads the model and answers requests.
	actionServe = ""
	// actionComplete imports a Python model, and returns the config that its auto_complete_config makes.
	actionComplete = "complete"
	// actionDescribe loads a framework's model, and returns its description.
	actionDescribe = "describe"
)

// program is the worker's side of the protocol, in some language.
type program struct {
	language   string // names the process in messages
	needs      string // says in messages what the executable must be
	executable string
	// command returns a command that runs the program. The name only labels it in a list of processes.
	command func(name string) *exec.Cmd
}

// processFactory starts the processes of one model, and has what they share.
type processFactory struct {
	program
	model      *Model
	configJSON string
	metrics    *metrics
	// dependencies stay empty unless the model is watched.
	dependencies *dependencies
}

func newProcessFactory(ctx context.Context, m *Model) (*processFactory, error) {
	config, err := v2codec.MarshalJSON(m.Config)
	if err != nil {
		return nil, err
	}
	findProgram := m.pythonProgram
	if m.program != nil {
		findProgram = m.program
	}
	found, err := findProgram(ctx)
	if err != nil {
		return nil, err
	}
	return &processFactory{
		program:      found,
		model:        m,
		configJSON:   string(config),
		metrics:      &metrics{},
		dependencies: &dependencies{},
	}, nil
}

// startAll starts a serving process for each instance, side by side. If one fails, none is left running.
func (f *processFactory) startAll(ctx context.Context, instances []instance) ([]*modelProcess, error) {
	processes := make([]*modelProcess, len(instances))
	group, ctx := errgroup.WithContext(ctx)
	for i, inst := range instances {
		group.Go(func() (err error) {
			processes[i], _, err = f.start(ctx, inst, actionServe, nil)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		for _, p := range processes {
			if p != nil {
				p.Close()
			}
		}
		return nil, err
	}
	return processes, nil
}

// runAction has a process of its own do one action, and returns the result.
func (f *processFactory) runAction(ctx context.Context, action string) ([]byte, error) {
	p, ready, err := f.start(ctx, instance{name: f.model.Config.GetName(), kind: "CPU"}, action, nil)
	if err != nil {
		return nil, err
	}
	p.Close()
	return []byte(ready.Message), nil
}

// start starts a process, and waits until it has loaded the model or done some other action. It returns the meta of the
// Ready message. A process that replaces another is given the startupAnswers of that one to replay.
func (f *processFactory) start(ctx context.Context, inst instance, action string, replay answerLog) (*modelProcess, *wire.Meta, error) {
	begun := time.Now()
	timeout := cmp.Or(f.model.StartTimeout, defaultStartTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the model did not load within its start_timeout of %s", timeout))
	defer cancel()
	started, err := process.Start(f.command(inst.name))
	if err != nil {
		return nil, nil, fmt.Errorf("starting %s: %w", f.executable, err)
	}
	p := &modelProcess{
		Process:        started,
		in:             wire.NewReader(started.Out, math.MaxInt32),
		metrics:        f.metrics,
		dependencies:   f.dependencies,
		startupAnswers: slices.Clone(replay),
	}

	cancelKill := context.AfterFunc(ctx, p.Kill)
	ready, err := f.handshake(ctx, p, inst, action)
	switch {
	case !cancelKill():
		err = context.Cause(ctx)
	case err != nil:
		err = fmt.Errorf("%s ended while it loaded the model (%s): it must be %s, and the log has what it printed",
			f.executable, p.killAndExplain(err), f.needs)
	case ready.Flags&wire.Failed != 0 && ready.Meta.Code == tritonUnavailable:
		err = missingError{errors.New(ready.Meta.Error)}
	case ready.Flags&wire.Failed != 0:
		err = errors.New(ready.Meta.Error)
	}
	if err != nil {
		p.Close()
		return nil, nil, err
	}
	p.loadTime = time.Since(begun)
	return p, ready.Meta, nil
}

// handshake sends a new process the Start message, handles what it sends while it loads, and returns its Ready message.
func (f *processFactory) handshake(ctx context.Context, p *modelProcess, inst instance, action string) (wire.Message, error) {
	if err := wire.Write(p.Work, f.startMessage(inst, action)); err != nil {
		return wire.Message{}, err
	}
	for {
		m, err := p.in.Read()
		switch {
		case err != nil || m.Kind == wire.Ready:
			return m, err
		case m.Kind == wire.Call && action == actionServe:
			p.writeSide(p.startupAnswers.answer(ctx, f, m))
		case m.Kind == wire.Call:
			p.writeSide(errorAnswer(m.ID, errNoRequest))
		default:
			p.handleReport(inst.name, m)
		}
	}
}

func (f *processFactory) startMessage(inst instance, action string) wire.Message {
	m := f.model
	args := map[string]string{ // what Triton gives initialize
		"model_config":             f.configJSON,
		"model_name":               m.Config.GetName(),
		"model_version":            m.Version,
		"model_repository":         absolute(m.Dir),
		"model_instance_name":      inst.name,
		"model_instance_kind":      inst.kind,
		"model_instance_device_id": strconv.Itoa(int(inst.device)),
	}
	maps.Copy(args, m.args)
	meta := &wire.Meta{Action: action, File: absolute(m.path()), Source: m.Source, Args: args, Watch: m.watched}
	return wire.Message{Kind: wire.Start, Meta: meta}
}

// modelProcess is a process that has loaded the model.
type modelProcess struct {
	*process.Process
	in             *wire.Reader
	metrics        *metrics
	dependencies   *dependencies
	loadTime       time.Duration
	startupAnswers answerLog
	sideMu         sync.Mutex // for writing to Side
}

// killAndExplain kills a process whose stream has failed, and says why the stream did. A process that is ending anyway
// gets a moment to, so that its exit status can be the reason.
func (p *modelProcess) killAndExplain(streamErr error) string {
	if errors.Is(streamErr, wire.ErrMalformed) {
		p.Kill()
		return streamErr.Error()
	}
	p.waitOrKill(time.Second)
	return p.Status()
}

// waitOrKill gives the process some time to end, and then kills it.
func (p *modelProcess) waitOrKill(timeout time.Duration) {
	select {
	case <-p.Exited():
	case <-time.After(timeout):
		p.Kill()
	}
}

// writeSide writes to the side stream, which the process reads even during an execution. A write fails only if the
// process has ended, which the reader of its messages reports.
func (p *modelProcess) writeSide(m wire.Message) {
	p.sideMu.Lock()
	defer p.sideMu.Unlock()
	_ = wire.Write(p.Side, m)
}
