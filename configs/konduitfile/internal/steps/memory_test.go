package steps_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// A record of a few bytes can ask for hundreds of megabytes, so the limit for one record does not bound the process.
func TestStepsWaitForRoomAmongAllImages(t *testing.T) {
	small := record.Image{Pixels: pixels.New(2, 2, 3).Tensor()}
	large := record.Image{Pixels: pixels.New(2500, 2000, 3).Tensor()}
	cases := map[string]record.Image{
		`IMAGE_TO_NDARRAY, config: {width: 2500, height: 2000, dataType: UINT8}`:    small,
		`IMAGE_TO_NDARRAY, config: {width: 8, height: 8, aspectRatioHandling: PAD}`: {Pixels: pixels.New(2500, 1, 3).Tensor()},
		`EXTRACT_BOUNDING_BOX, resizeW: 2500, resizeH: 2000`:                        small,
		`DRAW_BOUNDING_BOX, scale: AT_LEAST, resizeW: 2500`:                         small,
		`CROP_FIXED_GRID, gridX: 1, gridY: 1, ` + wholeImage:                        large,
		`DRAW_FIXED_GRID, gridX: 1, gridY: 1, ` + wholeImage:                        large,
		`DRAW_SEGMENTATION, segmentArray: a, image: i`:                              large,
	}
	try := func() ([]byte, error) {
		for step, image := range cases {
			p := open(t, "{t: "+step+"}")
			in := record.Of("i", image).With("b", record.Box{Coords: [4]float64{0, 0, 1, 1}}).With("a", tensor.Zeros(tensor.Int64, 1, 4, 5))
			ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			if _, errs := p.each(ctx, in); !errors.Is(errs[0], context.DeadlineExceeded) {
				t.Errorf("%s: got %v", step, errs[0])
			}
			cancel()
		}
		// What only shrinks an image needs no room, and so it can give some back.
		toArray := open(t, `{t: IMAGE_TO_NDARRAY, config: {width: 80, height: 65}}`)
		if _, errs := toArray.each(t.Context(), record.Of("i", large)); errs[0] != nil {
			t.Error(errs[0])
		}
		return nil, nil
	}
	must(t, pixels.Hold(t.Context(), pixels.MaxMemory*3/8, func() ([]byte, error) {
		return nil, pixels.Hold(t.Context(), pixels.MaxMemory*3/8-12<<20, try)
	}))
}
