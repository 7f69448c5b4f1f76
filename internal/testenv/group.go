//go:build unix

package testenv

import (
	"os/exec"
	"syscall"
)

// startGroup starts a command in a process group of its own. Its standard input stays open until it or the tests end.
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
