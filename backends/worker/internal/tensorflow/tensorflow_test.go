package tensorflow

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func saved(t testing.TB) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(testenv.Root(), "e2e", "frameworks", "testdata", "saved", "saved_model.pb"))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestSignaturesAreRead(t *testing.T) {
	const want = "map[serving_default:{[{first fp32 [-1 3]} {second fp32 [-1 3]}] [{values fp32 [-1 2]}]}]"
	if got, err := Signatures(saved(t)); fmt.Sprint(got) != want || err != nil {
		t.Errorf("got %v and %v", got, err)
	}
}

func TestACutFileIsRefused(t *testing.T) {
	data := saved(t)
	for size := range data {
		if _, err := Signatures(data[:size]); err == nil {
			t.Errorf("the first %d bytes were read", size)
		}
	}
}

func FuzzSignatures(f *testing.F) {
	f.Add(saved(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		if named, err := Signatures(data); (named == nil) == (err == nil) {
			t.Errorf("got %v and %v", named, err)
		}
	})
}
