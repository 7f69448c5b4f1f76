package steps_test

import (
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/configs/konduitfile/internal/steps"
)

func TestTemplatesAreSoundButForTheirPlaceholders(t *testing.T) {
	all := steps.Table(nil)
	if len(all) != 21 {
		t.Fatalf("there are %d steps", len(all))
	}
	for _, step := range all {
		if found, _ := steps.Named(all, strings.ToUpper(step.Name)); found.Type != step.Type {
			t.Errorf("%s is found as %q", step.Name, found.Type)
		}
		switch written := `{"@type": "` + step.Type + `", ` + step.Template[1:]; {
		case strings.Contains(step.Template, `"<`):
			refused(t, written, "is a placeholder")
		case step.Type == "FRAME_CAPTURE":
			ffmpeg(t)
			open(t, written)
		case step.Template != "{}":
			open(t, written)
		}
	}
	if found, _ := steps.Named(all, "crop_fixed_grip"); found.Type != "CROP_FIXED_GRID" {
		t.Errorf("the guide's spelling finds %q", found.Type)
	}
}
