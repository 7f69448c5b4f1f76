package dag

// Directory finds plans by name and version, for a config whose plans have versions. It is called concurrently.
type Directory interface {
	// Find is Set.Find for the set that was compiled with the directory.
	Find(set *Set, name string, version int64) (Callee, error)
}

// Callee is a plan as a step with Traits.CallsAny calls it.
type Callee struct {
	Plan *Plan
	// Unsplit says that the plan takes a call's tensors as one row. Otherwise their first axis is split into rows.
	Unsplit bool
}

// Find returns a version of a plan, or an error with the code NotFound. A version below 0 is the newest.
// Without a Directory, plans have no versions, and the name alone decides.
func (s *Set) Find(name string, version int64) (Callee, error) {
	if s.directory != nil {
		return s.directory.Find(s, name, version)
	}
	plan, err := s.Plan(name)
	return Callee{Plan: plan}, err
}
