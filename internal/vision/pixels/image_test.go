package pixels

import (
	"bytes"
	"errors"
	"image"
	"image/color"
	"image/png"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag/memory"
)

func TestCropAndPad(t *testing.T) {
	m := Image{3, 2, 1, []byte{1, 2, 3, 4, 5, 6}}
	if got, err := m.Crop(image.Rect(1, -5, 9, 9)); err != nil || distance(got, Image{2, 2, 1, []byte{2, 3, 5, 6}}) > 0 {
		t.Errorf("got %v, %v", got, err)
	}
	grey := color.RGBA{R: 9, G: 9, B: 9}
	if got, err := m.Pad(image.Rect(-1, 1, 2, 3), grey); err != nil || distance(got, Image{3, 2, 1, []byte{9, 4, 5, 9, 9, 9}}) > 0 {
		t.Errorf("got %v, %v", got, err)
	}
	_, err := m.Crop(image.Rect(3, 0, 4, 1))
	expectError(t, err, "has no pixel of the 3x2 image")
	_, err = m.Pad(image.Rect(0, 0, 9000, 9000), grey)
	expectError(t, err, "9000x9000, and the limit is 64000000 pixels")
	_, err = m.Resize(0, 4, PillowBox)
	expectError(t, err, "empty")
	_, err = New(MaxSide+1, 1, 1).Resize(4, 4, PillowBox)
	expectError(t, err, "65535 pixels a side")
}

func TestPNGKeepsEveryChannel(t *testing.T) {
	for _, channels := range []int{1, 3, 4} {
		m := noise(7, 5, channels)
		file, err := m.PNG()
		if err != nil {
			t.Fatal(err)
		}
		decoded, err := png.Decode(bytes.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		got, err := fromStandard(decoded)
		if channels == 3 {
			got = got.RGB()
		}
		if err != nil || distance(got, m) > 0 {
			t.Errorf("%d channels: off by %d: %v", channels, distance(got, m), err)
		}
	}
}

func TestQuickMixingEqualsPortable(t *testing.T) {
	for from := 1; from < 50; from += 2 {
		for _, to := range []int{1, 2, 11, 64} {
			m := noise(from, 9, 3)
			taps := newTaps(from, to, pillowKernels[PillowLanczos])
			got := New(to, 9, 3)
			want := New(to, 9, 3)
			for y := range mixColumnsVector(got, m, taps) {
				mixColumns(want.Row(y), m.Row(y), 3, taps)
			}
			if distance(got, want) > 0 {
				t.Errorf("from %d to %d columns: off by %d", from, to, distance(got, want))
			}
			src := noise(from+to, from, 1).Pix
			weights := taps.weights[:taps.spans[0].count]
			size := from + to
			quick := make([]byte, size)
			portable := make([]byte, size)
			mixRows(portable, src, weights, make([]int32, size))
			if mixRowsVector(quick, src, weights) && !bytes.Equal(quick, portable) {
				t.Errorf("rows of %d: got %v, want %v", size, quick, portable)
			}
		}
	}
}

func TestAnImageIsChargedBeforeItIsDecoded(t *testing.T) {
	file, err := New(2000, 2000, 1).PNG()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Decode(memory.NewBudget(32<<20).NewAccount(t.Context()), file, Options{}); !errors.Is(err, memory.ErrTooLarge) {
		t.Errorf("with too little memory: %v", err)
	}
	account := memory.NewBudget(1 << 30).NewAccount(t.Context())
	if m, err := Decode(account, file, Options{}); err != nil || account.Held() != len(m.Pix) {
		t.Errorf("%d bytes stay charged for %d of pixels: %v", account.Held(), len(m.Pix), err)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
