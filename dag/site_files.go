package dag

import "context"

// CheckedPath is Path for a file that the step reads only to decide whether to refuse its config. A reload notices a
// change in it, and the cache's keys leave it out, since it shapes no answer.
func (s *Site) CheckedPath(ctx context.Context, ref string) (string, error) {
	tracker, ok := s.Files.(*fileTracker)
	if !ok {
		return s.Path(ctx, ref)
	}
	return tracker.find(ctx, ref, false)
}

// Corrected changes the step's cache keys, for a step that an earlier release answered wrongly with the same config
// and files. The text goes into the keys, so it must never change.
func (s *Site) Corrected(what string) {
	s.updateTracker(func(tracker *fileTracker) { tracker.corrections = append(tracker.corrections, what) })
}

// Arithmetic is the kind of number in which a model multiplies.
type Arithmetic struct {
	// Name is for people, such as fp32.
	Name string
	// Key, if not empty, goes into the cache's keys. It is for what the step's config does not decide by itself.
	Key string
}

// ComputesIn records the arithmetic that a step's model has turned out to have. It is called from Open.
func (s *Site) ComputesIn(arithmetic Arithmetic) {
	s.updateTracker(func(tracker *fileTracker) { tracker.arithmetic = arithmetic })
}

func (t *fileTracker) arithmeticName() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.arithmetic.Name
}

// ReopenIf keeps a reload from taking the open step over once changed reports true. It is for what a step learns only
// while it runs, such as the files that a Python model reads. It may be called from Open.
func (s *Site) ReopenIf(changed func() bool) {
	s.updateTracker(func(tracker *fileTracker) { tracker.outdated = append(tracker.outdated, changed) })
}

// Ignore keeps reloads and the cache's keys from following the step's own products, such as a log in its folder.
// The function is given absolute paths, and may learn of more while the step runs. Ignore may be called from Open.
func (s *Site) Ignore(ignored func(path string) bool) {
	s.updateTracker(func(tracker *fileTracker) { tracker.ignored = ignored })
}

// updateTracker changes the step's file tracker. A site outside a compilation has none.
func (s *Site) updateTracker(change func(*fileTracker)) {
	if tracker, ok := s.Files.(*fileTracker); ok {
		tracker.mu.Lock()
		defer tracker.mu.Unlock()
		change(tracker)
	}
}
