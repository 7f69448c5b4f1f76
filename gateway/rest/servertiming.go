package rest

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// maxTimedSteps keeps the header within what proxies accept.
const maxTimedSteps = 64

// serverTiming collects how long each step of a request took, for the Server-Timing header.
type serverTiming struct {
	mu    sync.Mutex // steps end concurrently
	steps []stepTime
	text  []byte // reused to build the header
}

type stepTime struct {
	name string
	took time.Duration
}

func (t *serverTiming) reset() { t.steps = t.steps[:0] }

// add counts one call of a step. A large request runs in slices, so a step may be called several times.
func (t *serverTiming) add(name string, took time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := slices.IndexFunc(t.steps, func(step stepTime) bool { return step.name == name }); i >= 0 {
		t.steps[i].took += took
	} else if len(t.steps) < maxTimedSteps {
		t.steps = append(t.steps, stepTime{name: name, took: took})
	}
}

// setHeader sets Server-Timing to "STEP;dur=MILLISECONDS, ...", if any step ran. The request must have ended.
func (t *serverTiming) setHeader(header http.Header) {
	if len(t.steps) == 0 {
		return
	}
	t.text = t.text[:0]
	for i, step := range t.steps {
		if i > 0 {
			t.text = append(t.text, ", "...)
		}
		t.text = append(t.text, strings.Map(toTokenRune, step.name)...)
		t.text = append(t.text, ";dur="...)
		t.text = strconv.AppendFloat(t.text, float64(step.took.Microseconds())/1000, 'f', -1, 64)
	}
	header["Server-Timing"] = []string{string(t.text)}
}

// toTokenRune replaces a character that may not stand in an HTTP token with an underscore.
func toTokenRune(r rune) rune {
	switch {
	case 'a' <= r && r <= 'z', 'A' <= r && r <= 'Z', '0' <= r && r <= '9', r == '.', r == '-':
		return r
	default:
		return '_'
	}
}
