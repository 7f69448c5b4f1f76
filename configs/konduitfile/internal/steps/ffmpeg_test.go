package steps

import (
	"bufio"
	"bytes"
	"testing"
)

func FuzzReadFrame(f *testing.F) {
	for _, seed := range []string{"P6\n1 1\n255\n\n \t", "P6\n2 1\n255\nabc", "P6\n99999 99999\n255\n", "P6\n-1 1\n255\n", "P5\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		frame, err := readFrame(bufio.NewReader(bytes.NewReader(data)))
		if err == nil && (len(frame.Pix) != 3*frame.Width*frame.Height || !bytes.Contains(data, frame.Pix)) {
			t.Errorf("a frame of %dx%d has the pixels %q", frame.Width, frame.Height, frame.Pix)
		}
	})
}
