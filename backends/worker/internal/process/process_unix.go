//go:build unix

package process

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"syscall"
)

// guardScript kills its process group when its input ends, which the kernel sees to however this program dies.
// The worker could not do that for itself while it hangs, nor for the processes that it has started.
const guardScript = `trap '' HUP INT TERM; read -r _; kill -KILL 0`

// system is the part of a Process that differs between operating systems.
type system struct {
	guard *exec.Cmd // nil if there is no shell
	group int       // the process group, or 0 once it has been killed
	conns []*net.UnixConn
}

func (p *Process) start() error {
	s := &p.system
	defer func() {
		for _, theirs := range p.cmd.ExtraFiles {
			_ = theirs.Close()
		}
	}()
	for range 2 {
		ours, theirs, err := socketPair()
		if err != nil {
			return err
		}
		s.conns = append(s.conns, ours)
		p.cmd.ExtraFiles = append(p.cmd.ExtraFiles, theirs)
	}
	p.Work = s.conns[0]
	p.Out = s.conns[0]
	p.Side = s.conns[1]
	p.cmd.Args = append(p.cmd.Args, "3", "4", "3")

	if err := s.startGuard(); err != nil {
		return err
	}
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: s.group}
	if err := p.cmd.Start(); err != nil {
		return err
	}
	if s.guard == nil {
		s.group = p.cmd.Process.Pid
	}
	return nil
}

// startGuard starts guardScript as the leader of a new process group, which the worker then joins.
func (s *system) startGuard() error {
	guard := exec.Command("/bin/sh", "-c", guardScript)
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := guard.StdinPipe(); err != nil { // open until Wait returns
		return err
	}
	err := guard.Start()
	if errors.Is(err, os.ErrNotExist) {
		return nil // an image with no shell is left with a worker that ends itself when Side does
	}
	if err != nil {
		return err
	}
	s.guard = guard
	s.group = guard.Process.Pid
	return nil
}

// socketPair returns this program's end of a new connection, and the worker's.
func socketPair() (*net.UnixConn, *os.File, error) {
	syscall.ForkLock.RLock()
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		for _, end := range ends {
			syscall.CloseOnExec(end)
			// A large tensor then crosses in few writes. The system may grant less.
			_ = syscall.SetsockoptInt(end, syscall.SOL_SOCKET, syscall.SO_SNDBUF, 1<<20)
		}
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}

	ours := os.NewFile(uintptr(ends[0]), "worker")
	theirs := os.NewFile(uintptr(ends[1]), "worker")
	conn, err := net.FileConn(ours)
	_ = ours.Close() // the connection has a copy
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	unix, _ := conn.(*net.UnixConn)
	return unix, theirs, nil
}

func (s *system) kill() {
	if s.group != 0 {
		_ = syscall.Kill(-s.group, syscall.SIGKILL)
		s.group = 0 // the number may come to mean another group
	}
	for _, conn := range s.conns { // a process that has left the group may still hold the other end
		_ = conn.CloseRead()
		_ = conn.CloseWrite()
	}
}

func (s *system) close() {
	if s.guard != nil {
		_ = s.guard.Wait() // it was killed
	}
	for _, conn := range s.conns {
		_ = conn.Close()
	}
}

// Unread reports whether an error of Out proves that the worker ended before it had read all of Work.
func Unread(err error) bool { return errors.Is(err, syscall.ECONNRESET) }
