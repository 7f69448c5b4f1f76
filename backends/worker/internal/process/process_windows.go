package process

import (
	"os"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// system holds the only handle of a job, and Windows ends the job's processes when the handle closes,
// however this program dies.
type system struct {
	job   windows.Handle
	pipes []*os.File
}

func (p *Process) start() error {
	s := &p.system
	// In a group of its own, the worker does not get the console's Ctrl-C.
	attributes := &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
	for _, fromWorker := range []bool{false, false, true} { // Work, Side and Out
		theirs, ours, err := os.Pipe()
		if err != nil {
			return err
		}
		if fromWorker {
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
	p.Work = s.pipes[0]
	p.Side = s.pipes[1]
	p.Out = s.pipes[2]
	p.cmd.SysProcAttr = attributes

	if err := s.createJob(); err != nil {
		return err
	}
	if err := p.cmd.Start(); err != nil {
		return err
	}
	if err := s.addToJob(p.cmd.Process.Pid); err != nil {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
		return err
	}
	return nil
}

func (s *system) createJob() (err error) {
	s.job, err = windows.CreateJobObject(nil, nil)
	if err != nil {
		return err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(s.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return err
}

func (s *system) addToJob(pid int) error {
	worker, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(pid))
	if err != nil {
		return err
	}
	defer windows.CloseHandle(worker) //nolint:errcheck // the job keeps the process
	return windows.AssignProcessToJobObject(s.job, worker)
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
