package dag

import "github.com/tutti-gateway/tutti/tensor"

// Display is the latest that a step has for an operator to look at. The console shows it.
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
func (l *Metrics) Show(d Display) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	d.Serial = l.display.Serial + 1
	l.display = d
}

// Display returns the latest one. Its Serial is 0 if there is none.
func (l *Metrics) Display() Display {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.display
}
