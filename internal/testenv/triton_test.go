//go:build unix

package testenv_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestTritonFreezesDiesAndReturns(t *testing.T) {
	server := testenv.Triton(t, testenv.TritonModels(), testenv.Load("echo")...)
	expect := func(when string, want bool, patience time.Duration) {
		t.Helper()
		reply, err := (&http.Client{Timeout: patience}).Get("http://" + server.HTTP + "/v2/models/echo/ready")
		if err == nil {
			_ = reply.Body.Close()
		}
		if got := err == nil && reply.StatusCode == http.StatusOK; got != want {
			t.Fatalf("%s: ready is %v (%v)", when, got, err)
		}
	}
	regions := func() int {
		found, _ := filepath.Glob("/dev/shm/tutti-test-" + strconv.Itoa(os.Getpid()) + "-*")
		return len(found)
	}
	expect("at the start", true, time.Minute)
	server.Freeze()
	expect("frozen", false, 300*time.Millisecond)
	server.Thaw()
	expect("thawed", true, time.Minute)
	before := regions()
	server.Kill()
	expect("killed", false, time.Minute)
	if after := regions(); before == 0 || after != 0 {
		t.Errorf("%d regions before the kill and %d after it", before, after)
	}
	server.Restart(t)
	expect("restarted", true, time.Minute)
}
