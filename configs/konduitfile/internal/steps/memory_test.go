package steps_test

import (
	"errors"
	"testing"

	"github.com/tutti-gateway/tutti/dag/memory"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// A record of a few bytes can ask for hundreds of megabytes.
func TestStepsChargeForTheImagesThatTheyMake(t *testing.T) {
	small := record.Image{Pixels: pixels.New(2, 2, 3).Tensor()}
	large := record.Image{Pixels: pixels.New(2500, 2000, 3).Tensor()}
	budget := memory.NewBudget(32 << 20) // of which a request may hold 11 MB
	for step, image := range map[string]record.Image{
		`IMAGE_TO_NDARRAY, config: {width: 2500, height: 2000, dataType: UINT8}`:    small,
		`IMAGE_TO_NDARRAY, config: {width: 8, height: 8, aspectRatioHandling: PAD}`: {Pixels: pixels.New(2500, 1, 3).Tensor()},
		`EXTRACT_BOUNDING_BOX, resizeW: 2500, resizeH: 2000`:                        small,
		`DRAW_BOUNDING_BOX, scale: AT_LEAST, resizeW: 2500`:                         small,
		`CROP_FIXED_GRID, gridX: 1, gridY: 1, ` + wholeImage:                        large,
		`DRAW_FIXED_GRID, gridX: 1, gridY: 1, ` + wholeImage:                        large,
		`DRAW_SEGMENTATION, segmentArray: a, image: i`:                              large,
	} {
		in := record.Of("i", image).With("b", record.Box{Coords: [4]float64{0, 0, 1, 1}}).With("a", tensor.Zeros(tensor.Int64, 1, 4, 5))
		account := budget.NewAccount(t.Context())
		if _, errs := open(t, "{t: "+step+"}").each(account, in); !errors.Is(errs[0], memory.ErrTooLarge) {
			t.Errorf("%s: got %v", step, errs[0])
		}
		account.Close()
	}
}
