package checkpoint

import (
	"context"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// Footprint takes the footprint of a checkpoint in fp32 to the folder's. A model takes the same memory whatever the
// type of its file, so each byte of one in 16 bits counts twice.
func (f Folder) Footprint(ctx context.Context, footprint *dag.Footprint) *dag.Footprint {
	var config struct {
		Type    any `json:"dtype"`
		OldType any `json:"torch_dtype"`
	}
	_, _ = modelconfig.Folder(f).Read(ctx, modelconfig.File, &config) // ReadConfig reports a fault
	for _, half := range []string{"float16", "bfloat16"} {
		if config.Type == half || config.OldType == half {
			footprint.PerFileByte *= 2
			footprint.WhileLoading *= 2
			break
		}
	}
	return footprint
}
