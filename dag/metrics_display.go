package dag

import "github.com/tutti-gateway/tutti/tensor"

// Display is what a step has for an operator to look at. The console shows it.
type Display struct {
	Title string
	// Images are each uint8[H,W,C], or the bytes of an image file.
	Images []tensor.Tensor
	// Width and Height, if not 0, are the size at which each is shown.
	Width, Height int
	// Serial counts the step's displays. Show sets it.
	Serial uint64
}

// Show replaces the step's display. It only keeps the tensors, so it costs nothing while nobody looks.
func (m *Metrics) Show(d Display) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	d.Serial = m.display.Serial + 1
	m.display = d
}

// Display returns the step's latest display. Its Serial is 0 if there is none.
func (m *Metrics) Display() Display {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.display
}
