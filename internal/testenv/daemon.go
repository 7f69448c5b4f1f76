//go:build unix

package testenv

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// daemon is a server that says when it is ready, and that ends with this process at the latest.
type daemon struct {
	command []string
	ready   string // what the server prints once it takes connections
	group   int    // the id of its process group, or 0 while it is down
	exited  chan struct{}
}

// Kill ends the server with no warning.
func (d *daemon) Kill() {
	if d.group != 0 {
		_ = syscall.Kill(-d.group, syscall.SIGKILL)
		<-d.exited
		d.group = 0
	}
}

// Restart kills the server if it runs, and starts it on the same ports and files.
func (d *daemon) Restart(t testing.TB) {
	t.Helper()
	d.Kill()
	if err := d.start(); err != nil {
		t.Fatal(err)
	}
}

func (d *daemon) start() error {
	var log lockedBuffer
	cmd := exec.Command("sh", append([]string{"-c", supervisor, "tutti-test-daemon"}, d.command...)...)
	cmd.Stdout = &log
	cmd.Stderr = &log
	exited, err := startGroup(cmd)
	if err != nil {
		return err
	}
	d.group = cmd.Process.Pid
	d.exited = exited

	if awaitReady(exited, 10*time.Millisecond, func() bool { return strings.Contains(log.String(), d.ready) }) {
		return nil
	}
	select {
	case <-exited:
		d.group = 0 // the id is free for another process, which must get no signal
	default:
		d.Kill()
	}
	return fmt.Errorf("%s did not start:\n%s", d.command[0], log.String())
}
