package process

import (
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// system holds the only handle of a job, whose processes Windows ends when that closes, however this program dies.
type system struct {
	job   windows.Handle
	pipes []*os.File
}

func (p *Process) start() (err error) {
	s := &p.system
	// In a group of its own, the worker does not get the console's Ctrl-C.
	attributes := &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	for _, outward := range []bool{false, false, true} {
		theirs, ours, err := os.Pipe()
		if err != nil {
			return err
		}
		if outward {
			ours, theirs = theirs, ours
		}
		defer theirs.Close() //nolint:errcheck // the worker has a copy
		s.pipes = append(s.pipes, ours)
		handle := syscall.Handle(theirs.Fd())
		if err := syscall.SetHandleInformation(handle, syscall.HANDLE_FLAG_INHERIT, syscall.HANDLE_FLAG_INHERIT); err != nil {
			return err
		}
		attributes.AdditionalInheritedHandles = append(attributes.AdditionalInheritedHandles, handle)
		p.cmd.Args = append(p.cmd.Args, strconv.FormatUint(uint64(handle), 10))
	}
	p.Work, p.Side, p.Out, p.cmd.SysProcAttr = s.pipes[0], s.pipes[1], s.pipes[2], attributes

	if s.job, err = windows.CreateJobObject(nil, nil); err != nil {
		return err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err := windows.SetInformationJobObject(s.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil {
		return err
	}
	if err := p.cmd.Start(); err != nil {
		return err
	}
	worker, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(p.cmd.Process.Pid))
	if err == nil {
		err = windows.AssignProcessToJobObject(s.job, worker)
		_ = windows.CloseHandle(worker)
	}
	if err != nil {
		_, _ = p.cmd.Process.Kill(), p.cmd.Wait()
	}
	return err
}

func (s *system) kill() {
	if s.job != 0 {
		_ = windows.CloseHandle(s.job)
		s.job = 0
	}
}

func (s *system) close() {
	for _, pipe := range s.pipes {
		_ = pipe.Close()
	}
}

// Unread reports whether an error of Out proves that the worker ended before it had read all of Work.
func Unread(error) bool { return false }
