package watch_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/watch"
)

func TestARemoteChangeIsReportedOnceItHasSettled(t *testing.T) {
	// Each letter is a poll's state, and a dot is the state of the files in use.
	for polls, want := range map[string][]int{
		"....":                  nil,
		"abcd.":                 nil,
		".abb..cc":              {3, 7},
		"aaabb":                 {1, 4},
		strings.Repeat("a", 30): {1, 9, 25},
	} {
		var (
			remote watch.Remote
			got    []int
		)
		for i, state := range polls {
			if remote.Changed(strings.Trim(string(state), ".")) {
				got = append(got, i)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: reported at %v, expected %v", polls, got, want)
		}
	}
}
