// Package process starts a worker that cannot outlive this program, and connects to it. The worker may be in any language.
package process

import (
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// Process is a worker with all the processes that it starts.
type Process struct {
	// Work and Side are two streams to the worker, and Out is the one from it. All end when the worker does.
	Work, Side io.Writer
	Out        io.Reader

	cmd    *exec.Cmd
	exited chan struct{}
	mu     sync.Mutex
	system system // guarded by mu, once the process has started
}

// Start runs a command with three more arguments: the descriptors, or on Windows the handles, of its ends of Work,
// Side and Out. What the worker prints goes to standard error, since standard output may hold results.
// The caller must Close the process.
func Start(cmd *exec.Cmd) (*Process, error) {
	cmd.Stdout = os.Stderr
	cmd.Stderr = os.Stderr
	cmd.WaitDelay = time.Second
	p := &Process{cmd: cmd, exited: make(chan struct{})}
	if err := p.start(); err != nil {
		p.system.kill()
		p.system.close()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // Status reports the result
		p.Kill()
		close(p.exited)
	}()
	return p, nil
}

// ID returns the worker's process id.
func (p *Process) ID() int { return p.cmd.Process.Pid }

// Exited returns a channel that is closed when the worker has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Status waits for the worker to end, and says how it did.
func (p *Process) Status() string {
	<-p.exited
	return p.cmd.ProcessState.String()
}

// Kill ends the worker and every process that it started. What the worker has written can still be read.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	p.mu.Lock()
	defer p.mu.Unlock()
	p.system.kill()
}

// Close kills the worker, waits for it and closes the streams.
func (p *Process) Close() {
	p.Kill()
	<-p.exited
	p.system.close()
}
