//go:build unix

package testenv

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// startGroup starts a command in a process group of its own. The command's standard input stays open until
// the command or the test binary ends.
func startGroup(cmd *exec.Cmd) (exited chan struct{}, _ error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited = make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	return exited, nil
}

// supervisor runs its arguments, and kills its own process group when they end or its standard input closes.
// A test binary that panics or times out thus leaves no server behind.
const supervisor = `exec 3<&0; (read -r _ <&3; rm -f "/dev/shm/$0"*; kill -KILL 0) & "$@"; kill -KILL 0`

// awaitReady polls a starting server, and reports whether it became ready before it exited or three minutes passed.
func awaitReady(exited <-chan struct{}, interval time.Duration, ready func() bool) bool {
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); {
		select {
		case <-exited:
			return false
		case <-time.After(interval):
			if ready() {
				return true
			}
		}
	}
	return false
}

// awaitStopped waits until a process group has obeyed SIGSTOP, before which a server could still answer.
// The group 0 is that of a server which is down.
func awaitStopped(group int) {
	for group != 0 && isRunning(group) {
		time.Sleep(time.Millisecond)
	}
}

// isRunning reports whether a process, or any below it, has a thread that is not stopped.
func isRunning(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	for _, thread := range threads {
		stat, _ := os.ReadFile(thread + "/stat")
		if bytes.Contains(stat, []byte(") R ")) || bytes.Contains(stat, []byte(") S ")) {
			return true
		}
		children, _ := os.ReadFile(thread + "/children")
		for child := range strings.FieldsSeq(string(children)) {
			if pid, err := strconv.Atoi(child); err == nil && isRunning(pid) {
				return true
			}
		}
	}
	return false
}

// isPortTaken reports whether a server failed to start because another process bound its port first.
func isPortTaken(err error) bool {
	return err != nil && strings.Contains(err.Error(), "already in use")
}

// lockedBuffer collects a server's output while a test reads it.
type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
