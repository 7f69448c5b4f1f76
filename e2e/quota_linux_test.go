package e2e_test

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// inContainer shows one process the files of a container with a quota of a core and a half. It runs in a mount
// namespace of its own, so nothing changes for any other.
const inContainer = `set -e
mount -t tmpfs none /sys/fs/cgroup
cd /sys/fs/cgroup
echo '150000 100000' > cpu.max
echo '0::/' > cgroup
echo '1 0 0:1 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw' > mountinfo
mount --bind cgroup /proc/$$/cgroup
mount --bind mountinfo /proc/$$/mountinfo
exec "$@"`

func TestThreadsFollowAContainersQuota(t *testing.T) {
	private := "-Urm"
	if os.Geteuid() == 0 {
		private = "-m"
	}
	if out, err := exec.CommandContext(t.Context(), "unshare", private, "sh", "-c",
		inContainer, "sh", "true").CombinedOutput(); err != nil || runtime.NumCPU() < 2 {
		testenv.Missing(t, "this needs two cores, and unshare with the right to mount: %v %s", err, out)
	}
	t.Setenv("GOMAXPROCS", "")
	if err := os.Unsetenv("GOMAXPROCS"); err != nil {
		t.Fatal(err)
	}
	config := testenv.File(t, "c.yaml", adding(1))
	out, err := exec.CommandContext(t.Context(), "unshare", private, "sh",
		"-c", inContainer, "sh", binary, "doctor", config).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	expectParts(t, string(out), "on 1 of ") // the number that sizes the models' pool too
}
