package pixels

import (
	"context"
	"testing"
)

func TestCodecsStopForACallerWhoHasLeft(t *testing.T) {
	ctx, leave := context.WithCancel(t.Context())
	leave()
	for _, format := range []string{"png", "gif", "bmp", "webp"} {
		src, _, err := openSource(samples(t)[format])
		if err != nil {
			t.Fatal(err)
		}
		if _, err := src.decode(ctx); err == nil {
			t.Errorf("the %s was decoded", format)
		}
	}
	if _, err := noise(20, 12, 3).PNGContext(ctx); err == nil {
		t.Error("the PNG was encoded")
	}
}
