package testenv

import (
	"errors"
	"testing"

	"github.com/tutti-gateway/tutti/internal/fetch/hub"
)

// Hub returns the local path of a real file, hf://OWNER/NAME/PATH, which it downloads once into the user's cache.
func Hub(t testing.TB, ref string) string {
	t.Helper()
	path, err := hub.New(nil).Fetch(t.Context(), ref)
	if errors.Is(err, hub.ErrUnreachable) {
		Missing(t, "%v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}
