package rest

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// maxTimings keeps the header within what proxies accept.
const maxTimings = 64

// timings collects how long each step of a request took, over all its slices, for the Server-Timing header.
type timings struct {
	mu    sync.Mutex
	steps []timing
	text  []byte
}

type timing struct {
	step string
	took time.Duration
}

func (t *timings) reset() { t.steps = t.steps[:0] }

func (t *timings) add(step string, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.IndexFunc(t.steps, func(old timing) bool { return old.step == step }); i >= 0 {
		t.steps[i].took += took
	} else if len(t.steps) < maxTimings {
		t.steps = append(t.steps, timing{step, took})
	}
}

func (t *timings) header() string {
	t.text = t.text[:0]
	for i, s := range t.steps {
		if i > 0 {
			t.text = append(t.text, ", "...)
		}
		t.text = append(append(t.text, strings.Map(tokenRune, s.step)...), ";dur="...)
		t.text = strconv.AppendFloat(t.text, float64(s.took.Microseconds())/1000, 'f', -1, 64)
	}
	return string(t.text)
}

// tokenRune replaces what may not stand in an HTTP token.
func tokenRune(r rune) rune {
	if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '.' || r == '-' {
		return r
	}
	return '_'
}
