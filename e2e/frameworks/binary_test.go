//go:build frameworks && linux

package frameworks

import (
	"bufio"
	"io"
	"net/http"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

// serve starts the binary on a config, and returns its URL. It must end well with the test.
func serve(t *testing.T, config string) string {
	t.Helper()
	cmd := exec.Command(installed(t, "bin/tutti", "test-frameworks"), "serve",
		testenv.File(t, "config.yaml", config), "--http=127.0.0.1:0", "--grpc=127.0.0.1:0")
	log := bufio.NewReader(must(cmd.StderrPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		rest, _ := io.ReadAll(log)
		if err := cmd.Wait(); err != nil {
			t.Errorf("the server ended with %v:\n%s", err, rest)
		}
	})
	for ready := regexp.MustCompile(`msg=ready url=(http://[^/ ]+)`); ; {
		line, err := log.ReadString('\n')
		if err != nil {
			t.Fatal("the server did not start")
		}
		if found := ready.FindStringSubmatch(line); found != nil {
			return found[1]
		}
		t.Log(line)
	}
}

func TestTheBinaryServesTheFrameworksAnswers(t *testing.T) {
	for name, c := range map[string][2]string{
		"pair":  {`ids: "int32[-1]", extra: "fp32[2]"`, "kind: tensorflow, " + onPython(t, "model", "pair.keras")},
		"graph": {`left: "fp32[2]", right: "fp32[2]"`, "kind: jvm, " + onJVM(t, "model", "graph.zip")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := answersOf(name)
			url := serve(t, ensemble(c[0], c[1], a.wires()))
			for _, example := range a.examples() {
				reply, err := http.Post(url+"/predict", "application/json", strings.NewReader(example.In))
				if err != nil {
					t.Fatal(err)
				}
				got := string(must(io.ReadAll(reply.Body)))
				_ = reply.Body.Close()
				if reply.StatusCode != http.StatusOK || !dagtest.Similar(got, example.Out, 1e-5) {
					t.Errorf("got %d %s, want %s", reply.StatusCode, got, example.Out)
				}
			}
		})
	}
}
