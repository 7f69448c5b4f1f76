package worker

import (
	"slices"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/memory"
)

// What one process is taken to hold beside the model's files, until the model has been loaded and measured.
const (
	pythonBytes    = 64 << 20
	frameworkBytes = 384 << 20
)

// guessFootprint is for a model with some processes, each of which reads the model's files.
func guessFootprint(processes int, each int64) *dag.Footprint {
	return &dag.Footprint{Bytes: int64(processes) * each, PerFileByte: float64(processes), Guessed: true}
}

// residentBytes returns the memory of the pool's processes.
func (p *pool) residentBytes() (bytes int64) {
	p.mu.Lock()
	workers := slices.Clone(p.workers)
	p.mu.Unlock()
	for _, w := range workers {
		bytes += memory.ResidentOf(w.ID())
	}
	return bytes
}

// ResidentBytes implements dag.Resident.
func (s *step) ResidentBytes() int64 { return s.pool.residentBytes() }

// HoldsState implements dag.Resident.
func (s *step) HoldsState() bool {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return len(s.pool.sequences) > 0
}

// ResidentBytes implements dag.Resident.
func (s *frameworkStep) ResidentBytes() int64 { return s.workers.residentBytes() }

// HoldsState implements dag.Resident.
func (*frameworkStep) HoldsState() bool { return false }
