//go:build unix

package testenv

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// Drain asks the server to exit once its running calls have ended, as a rollout does.
func (s *TritonServer) Drain(t testing.TB) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	// The signal is for the server alone, which is the supervisor's last child. The server ends its Python processes itself.
	list, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", s.group))
	children := strings.Fields(string(list))
	if err != nil || len(children) == 0 {
		Missing(t, "the server's process is not listed in /proc: %v", err)
	}
	pid, err := strconv.Atoi(children[len(children)-1])
	if err != nil {
		t.Fatal(err)
	}
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
}
