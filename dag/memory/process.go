package memory

import (
	"os"
	"path/filepath"
	"runtime/metrics"
	"strconv"
	"strings"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/prometheus/procfs"
)

// This file asks the system and the Go runtime what the process may hold, and what it does.

// SystemLimit returns the container's limit of memory, or else the machine's memory.
func SystemLimit() int64 {
	machine, _ := memlimit.FromSystem()
	container, err := memlimit.FromCgroup()
	if err != nil || machine > 0 && container > machine {
		return int64(machine)
	}
	return int64(container)
}

// Resident returns the bytes that the process and its workers have in memory. Where the system has no /proc, those are
// only the Go runtime's.
func (*Budget) Resident() int64 { return ownResident() + workersResident() }

func ownResident() int64 {
	self, err := procfs.Self()
	if err != nil {
		return readRuntime().resident
	}
	pages, err := self.Statm()
	if err != nil {
		return readRuntime().resident
	}
	return int64(pages.Resident) * int64(os.Getpagesize())
}

// workersResident leaves out the files that workers have mapped, since they all share the same libraries.
func workersResident() int64 { return descendantsResident("self") }

// ResidentOf returns the bytes that a worker and its own children have in memory, without their mapped files.
func ResidentOf(pid int) int64 {
	return privateResident(pid) + descendantsResident(strconv.Itoa(pid))
}

func descendantsResident(pid string) (bytes int64) {
	lists, _ := filepath.Glob(filepath.Join(procfs.DefaultMountPoint, pid, "task/*/children"))
	for _, list := range lists {
		children, _ := os.ReadFile(list) // a thread may have ended
		for child := range strings.FieldsSeq(string(children)) {
			number, _ := strconv.Atoi(child)
			bytes += ResidentOf(number)
		}
	}
	return bytes
}

func privateResident(pid int) int64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	status, _ := process.NewStatus() // zero for a process that has just ended
	return int64(status.RssAnon + status.RssShmem)
}

// runtimeMemory is the state of Go's own memory.
type runtimeMemory struct {
	// resident is what the runtime has from the system and has not given back.
	resident int64
	// garbage is the part of that which is free or unreachable, as far as the last collection knew.
	garbage int64
	// live is what the last collection found in use.
	live int64
	// allocated counts all the bytes that were ever allocated.
	allocated uint64
}

func readRuntime() runtimeMemory {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/gc/heap/live:bytes"},
		{Name: "/gc/heap/allocs:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return runtimeMemory{
		resident:  value(0) - value(1),
		garbage:   value(2) + max(value(3)-value(4), 0),
		live:      value(4),
		allocated: samples[5].Value.Uint64(),
	}
}
