package configs_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestEachReloadWarnsUntilThePortIsTheOneInUse(t *testing.T) {
	const text = "{port: %d, pipeline: {steps: []}}"
	path := testenv.File(t, "c.yaml", fmt.Sprintf(text, 1))
	config, err := configs.Load(t.Context(), path, configs.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = config.Close() }()
	for i, port := range []int{2, 2, 1} {
		if err := os.WriteFile(path, fmt.Appendf(nil, text, port), 0o600); err != nil {
			t.Fatal(err)
		}
		next, err := config.Reload(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		_ = config.Close()
		config = next
		if (len(config.Warnings) == 1) != (port != 1) {
			t.Errorf("reload %d, with the port %d: %v", i, port, config.Warnings)
		}
	}
}
