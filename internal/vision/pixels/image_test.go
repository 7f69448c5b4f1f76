package pixels

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/color"
	"image/png"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/dag"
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

func TestMemoryCountsWhileItIsInUse(t *testing.T) {
	l := &memoryBudget{limit: 4 * Small}
	hold := func(ctx context.Context, size int) (memory []byte, err error) {
		err = l.hold(ctx, size, laterQuarters, func() ([]byte, error) { memory = make([]byte, size); return memory, nil })
		return memory, err
	}
	for range 10 { // what nobody keeps makes room
		if _, err := hold(t.Context(), Small); err != nil {
			t.Fatal(err)
		}
	}
	first, err := hold(t.Context(), 3*Small)
	if err != nil {
		t.Fatalf("one that is larger than its share: %v", err)
	}
	if _, err := hold(t.Context(), Small); dag.CodeOf(err) != dag.Overloaded {
		t.Errorf("with no room: %v", err)
	}
	if _, err := hold(t.Context(), Small-1); err != nil {
		t.Errorf("a small one: %v", err)
	}
	l.maxWait = time.Minute
	left, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := hold(left, Small); !errors.Is(err, context.Canceled) {
		t.Errorf("after the caller left: %v", err)
	}
	waiting := make(chan error)
	go func() { _, err := hold(t.Context(), Small); waiting <- err }()
	runtime.KeepAlive(first)
	if err := <-waiting; err != nil {
		t.Errorf("once the first is dropped: %v", err)
	}
}

func TestDecodedImagesLeaveRoomToWorkOnThem(t *testing.T) {
	l := &memoryBudget{limit: 4 * Small}
	decoded := make([]byte, 2*Small)
	nothing := func() ([]byte, error) { return nil, nil }
	if err := l.hold(t.Context(), len(decoded), decodedQuarters, func() ([]byte, error) { return decoded, nil }); err != nil {
		t.Fatal(err)
	}
	if err := l.hold(t.Context(), Small, decodedQuarters, nothing); dag.CodeOf(err) != dag.Overloaded {
		t.Errorf("another is decoded: %v", err)
	}
	if err := l.hold(t.Context(), Small, laterQuarters, nothing); err != nil {
		t.Errorf("a copy of the first: %v", err)
	}
	runtime.KeepAlive(decoded)
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}
