package e2e_test

import (
	"net/http"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"
)

var processesLine = regexp.MustCompile(`processes (\d+) (\d+)`)

// awaitMatch waits until the log matches, and returns the match.
func (s *server) awaitMatch(t *testing.T, pattern *regexp.Regexp) []string {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if found := pattern.FindStringSubmatch(s.log()); found != nil {
			return found
		}
	}
	t.Fatalf("the log never matched %s:\n%s", pattern, s.log())
	return nil
}

func TestSIGTERMEndsAServerWhoseModelIsStuck(t *testing.T) {
	s := serve(t, shoutConfig(t), "--drain-timeout", "200ms")
	go func() { _, _ = s.send(t.Context(), http.MethodPost, "/predict", "hang") }()
	pids := s.awaitMatch(t, processesLine)[1:]
	if err := s.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	<-s.exited
	expectParts(t, s.log(), "since --drain-timeout has passed") // and not after the 10 s that closing the model takes
	for _, text := range pids {
		pid, _ := strconv.Atoi(text) // the pattern has only digits
		expectEnded(t, pid)
	}
}
