package e2e_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// perfAnalyzer returns a function that runs NVIDIA's perf_analyzer 2.51 and returns its report. That is in the
// tritonclient of its time, and Triton's package has the two libraries that it needs, under other names.
func perfAnalyzer(t *testing.T) func(t *testing.T, args string) string {
	t.Helper()
	venv := filepath.Join(testenv.Root(), ".venv-triton")
	home := filepath.Join(testenv.Root(), ".cache", "tritonclient-2.51.0")
	program := filepath.Join(home, "bin", "perf_analyzer")
	if _, err := os.Stat(program); err != nil {
		install := exec.CommandContext(t.Context(), filepath.Join(venv, "bin", "python"), "-m", "pip", "install", "--quiet",
			"--no-deps", "--only-binary=:all:", "--upgrade", "--target", home, "tritonclient==2.51.0")
		if out, err := install.CombinedOutput(); err != nil {
			testenv.Missing(t, "perf_analyzer cannot be installed: %v\n%s", err, out)
		}
	}
	libraries := t.TempDir()
	for name, pattern := range map[string]string{"libcudart.so.12": "libcudart-*", "libb64.so.0d": "libb64-*"} {
		found, _ := filepath.Glob(filepath.Join(venv, "lib", "python3*", "site-packages", "nvidia_pytriton.libs", pattern))
		if len(found) != 1 || os.Symlink(found[0], filepath.Join(libraries, name)) != nil {
			t.Fatalf("%s cannot be linked to %v", name, found)
		}
	}
	return func(t *testing.T, args string) string {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		cmd := exec.CommandContext(ctx, program, strings.Fields(args+" --concurrency-range 2 --string-data word")...)
		cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+libraries)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		expectParts(t, string(out), "Throughput:", "Successful request count")
		return string(out)
	}
}

// statisticsFirst returns the address of a proxy that holds inference requests until statistics have been read.
//
// perf_analyzer starts its workers, discards the replies so far, and then reads the statistics. With --request-count,
// it waits for ever if it has discarded a reply, whichever the server.
func statisticsFirst(t *testing.T, server string) string {
	t.Helper()
	target, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	read := make(chan struct{})
	release := sync.OnceFunc(func() { close(read) })
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/infer") {
			<-read
		}
		proxy.ServeHTTP(w, r)
		if strings.HasSuffix(r.URL.Path, "/stats") {
			release()
		}
	}))
	t.Cleanup(front.Close)
	t.Cleanup(release)
	return front.Listener.Addr().String()
}

// runPerfAnalyzer counts requests and not time, and takes any spread as stable, so that a busy machine cannot fail it.
func runPerfAnalyzer(t *testing.T, tutti rival) {
	measure := perfAnalyzer(t)
	t.Run("echo", func(t *testing.T) {
		out := measure(t, "-m echo -b 2 --request-count 40 -i http -u "+statisticsFirst(t, tutti.url))
		expectParts(t, out, "Successful request count: 40\n", "Inference count: 80\n")
	})
	const windows = " --measurement-mode count_windows --measurement-request-count 40 --stability-percentage 1000000"
	web := " -i http -u " + strings.TrimPrefix(tutti.url, "http://")
	grpc := " -i grpc -u " + tutti.address
	for args, says := range map[string]string{
		"-m mixed" + web:                       "scale, version: 3",
		"-m chain --shape x:3 --async" + grpc:  "double, version: 1",
		"-m spoken --async --streaming" + grpc: "echo, version: 1",
		"-m total --sequence-length 4" + grpc:  "Sequence count",
	} {
		t.Run(strings.Fields(args)[1], func(t *testing.T) { expectParts(t, measure(t, args+windows), says) })
	}
}
