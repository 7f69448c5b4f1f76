package testenv

import (
	"path/filepath"
	"testing"
)

// Photo returns the path of a picture that scikit-image ships, such as chelsea.png (a cat), coffee.png, astronaut.png,
// motorcycle_left.png, camera.png (grey), logo.png (with alpha), rocket.jpg, retina.jpg or hubble_deep_field.jpg.
func Photo(t testing.TB, name string) string {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(Root(), ".venv", "lib", "*", "site-packages", "skimage", "data", name))
	if len(paths) == 0 {
		Missing(t, "scikit-image's %s is not installed: run make test", name)
	}
	return paths[0]
}
