package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tutti-gateway/tutti/backends/worker/internal/process"
	"github.com/tutti-gateway/tutti/backends/worker/internal/python"
	"github.com/tutti-gateway/tutti/backends/worker/internal/wire"
	"github.com/tutti-gateway/tutti/internal/codec/v2codec"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// instance is a place for a worker, as the model is told of it.
type instance struct {
	name, kind string
	device     int32
}

// instances returns those of a config, or one more than the limit.
func instances(config *pb.ModelConfig) (all []instance) {
	groups := config.GetInstanceGroup()
	if len(groups) == 0 {
		groups = []*pb.ModelInstanceGroup{{}}
	}
	for g, group := range groups {
		kind := "CPU"
		devices := []int32{0}
		if group.GetKind() != pb.ModelInstanceGroup_KIND_AUTO {
			kind = strings.TrimPrefix(group.GetKind().String(), "KIND_")
		}
		if kind == "GPU" && len(group.GetGpus()) > 0 {
			devices = group.GetGpus()
		}
		name := cmp.Or(group.GetName(), fmt.Sprintf("%s_%d", config.GetName(), g))
		for i := range max(1, group.GetCount()) {
			for _, device := range devices {
				all = append(all, instance{fmt.Sprintf("%s_%d", name, i), kind, device})
				if len(all) > maxInstances {
					return all
				}
			}
		}
	}
	return all
}

// program is a worker in some language.
type program struct {
	// language names its process in messages, and needs says what its executable must be.
	language, needs string
	executable      string
	// command takes a name, which is only for those who list processes.
	command func(name string) *exec.Cmd
}

// launcher starts the processes of one model.
type launcher struct {
	program
	model   *Model
	config  string
	metrics *metrics
	// dependencies stay empty unless the model is watched.
	dependencies *dependencies
}

func newLauncher(ctx context.Context, m *Model) (*launcher, error) {
	config, err := v2codec.MarshalJSON(m.Config)
	if err != nil {
		return nil, err
	}
	l := &launcher{model: m, config: string(config), metrics: &metrics{}, dependencies: &dependencies{}}
	find := m.python
	if m.program != nil {
		find = m.program
	}
	l.program, err = find(ctx)
	return l, err
}

func (m *Model) python(ctx context.Context) (_ program, err error) {
	var environment []string // nil for tutti's own
	name := m.Interpreter
	if packed := m.packedEnvironment(); packed != "" && name == "" {
		name, err = python.Unpack(ctx, absolute(packed), CacheFolder)
		if err != nil {
			return program{}, fmt.Errorf("EXECUTION_ENV_PATH: %w: name an interpreter to do without it", err)
		}
		environment = os.Environ()
		for variable, folder := range map[string]string{"PATH": "bin", "LD_LIBRARY_PATH": "lib"} {
			list := append([]string{filepath.Join(name, folder)}, filepath.SplitList(os.Getenv(variable))...)
			environment = append(environment, variable+"="+strings.Join(list, string(filepath.ListSeparator)))
		}
	} else if strings.ContainsAny(name, `/\`) {
		name = absolute(name)
	}
	interpreter, err := python.Find(name)
	if err != nil {
		return program{}, missingError{err}
	}
	return program{language: "Python", needs: "Python 3.8 or later", executable: interpreter, command: func(name string) *exec.Cmd {
		cmd := python.Command(interpreter, name)
		cmd.Env = environment
		return cmd
	}}, nil
}

func (m *Model) packedEnvironment() string {
	return strings.ReplaceAll(m.Config.GetParameters()["EXECUTION_ENV_PATH"].GetStringValue(), "$$TRITON_MODEL_DIRECTORY", m.Dir)
}

// missingError says that a worker lacks its interpreter, a package or a library.
type missingError struct{ error }

// child is a process that has loaded the model.
type child struct {
	*process.Process
	in           *wire.Reader
	metrics      *metrics
	dependencies *dependencies
	startup      time.Duration
	told         transcript
	side         sync.Mutex // for writing to Side
}

// launch starts a process, and waits until it has loaded the model or done some other action.
// One that replaces another is given the transcript of that one.
func (l *launcher) launch(ctx context.Context, at instance, action string, told transcript) (*child, *wire.Meta, error) {
	m := l.model
	begun := time.Now()
	timeout := cmp.Or(m.StartTimeout, defaultStartTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the model did not load within its start_timeout of %s", timeout))
	defer cancel()
	started, err := process.Start(l.command(at.name))
	if err != nil {
		return nil, nil, fmt.Errorf("starting %s: %w", l.executable, err)
	}
	c := &child{Process: started, in: wire.NewReader(started.Out, math.MaxInt32), metrics: l.metrics, dependencies: l.dependencies}
	spare := context.AfterFunc(ctx, c.Kill)
	args := map[string]string{
		"model_config": l.config, "model_name": m.Config.GetName(), "model_version": m.Version, "model_repository": absolute(m.Dir),
		"model_instance_name": at.name, "model_instance_kind": at.kind, "model_instance_device_id": strconv.Itoa(int(at.device)),
	}
	maps.Copy(args, m.args)
	settings := &wire.Meta{Action: action, File: absolute(m.path()), Source: m.Source, Args: args, Watch: m.watched}
	err = wire.Write(c.Work, wire.Message{Kind: wire.Start, Meta: settings})
	var message wire.Message
	c.told = slices.Clone(told)
	for err == nil && message.Kind != wire.Ready {
		message, err = c.in.Read()
		switch {
		case err != nil:
		case message.Kind == wire.Call && action == "":
			c.tell(c.told.answer(ctx, l, message))
		default:
			c.attend(at.name, message)
		}
	}
	switch {
	case !spare():
		err = context.Cause(ctx)
	case err != nil:
		err = fmt.Errorf("%s ended while it loaded the model (%s): it must be %s, and the log has what it printed", l.executable, c.end(err), l.needs)
	case message.Flags&wire.Failed != 0 && message.Meta.Code == tritonUnavailable:
		err = missingError{errors.New(message.Meta.Error)}
	case message.Flags&wire.Failed != 0:
		err = errors.New(message.Meta.Error)
	}
	if err != nil {
		c.Close()
		return nil, nil, err
	}
	c.startup = time.Since(begun)
	return c, message.Meta, nil
}

// end kills a process whose stream has failed, and says why that did. One that is ending anyway gives its own reason.
func (c *child) end(cause error) string {
	if errors.Is(cause, wire.ErrMalformed) {
		c.Kill()
		return cause.Error()
	}
	c.await(time.Second)
	return c.Status()
}

// await gives the process some time to end, and then kills it.
func (c *child) await(patience time.Duration) {
	select {
	case <-c.Exited():
	case <-time.After(patience):
		c.Kill()
	}
}

// tell writes to the stream that the process always reads. If that fails, it has ended, and its reader will say so.
func (c *child) tell(m wire.Message) {
	c.side.Lock()
	defer c.side.Unlock()
	_ = wire.Write(c.Side, m)
}

// once has a worker of its own do one action, and returns its answer.
func (l *launcher) once(ctx context.Context, action string) ([]byte, error) {
	started, ready, err := l.launch(ctx, instance{name: l.model.Config.GetName(), kind: "CPU"}, action, nil)
	if err != nil {
		return nil, err
	}
	started.Close()
	return []byte(ready.Message), nil
}
