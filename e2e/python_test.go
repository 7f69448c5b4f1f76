package e2e_test

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

const shoutModel = `
import ctypes, os, subprocess
import numpy as np
import triton_python_backend_utils as pb

class TritonPythonModel:
    def execute(self, requests):
        text = pb.get_input_tensor_by_name(requests[0], "text").as_numpy()[0].decode()
        print("printed by the model")
        pb.Logger.log_warn("logged by the model")
        if text == "crash":
            os._exit(9)
        if text == "throw":
            raise ValueError("private words")
        if text == "hang":
            print("processes", os.getpid(), subprocess.Popen(["sleep", "3600"]).pid)
            ctypes.PyDLL(None).sleep(3600)  # with the interpreter's lock held
        return [pb.InferenceResponse([pb.Tensor("loud", np.array([text.upper() + os.environ["SHOUT_END"]], object))])]
`

// shoutConfig writes a tutti file whose python step finds its interpreter on PATH.
func shoutConfig(t *testing.T) string {
	t.Helper()
	testenv.Python(t, nil, "-c", "")
	t.Setenv("PATH", filepath.Join(testenv.Root(), ".venv", "bin")+string(filepath.ListSeparator)+os.Getenv("PATH"))
	t.Setenv("SHOUT_END", "!")
	config := filepath.Join(filepath.Dir(testenv.File(t, "shout.py", shoutModel)), "tutti.yaml")
	err := os.WriteFile(config, []byte(`version: 1
ensembles:
  shout:
    inputs: {text: string}
    steps:
      - {name: py, kind: python, model: shout.py, input_types: {text: string}, output_types: {loud: string}}
    outputs: {loud: py.loud}
`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func TestPythonPrintsStayOutOfResults(t *testing.T) {
	r := tutti(t, "", "run", shoutConfig(t), "--text", "hé")
	if r.stdout != `{"loud":"HÉ!"}`+"\n" {
		t.Errorf("got %q\n%s", r.stdout, r.stderr)
	}
	expectParts(t, r.stderr, "printed by the model", "logged by the model")
}

func TestPythonFailuresCostOneRequest(t *testing.T) {
	s := serve(t, shoutConfig(t))
	for text, want := range map[string]string{"crash": "exit status 9", "throw": "ValueError: private words (shout.py, line 14)"} {
		if r := s.post(t, "/predict", text); r.status != http.StatusInternalServerError || !strings.Contains(r.body, want) {
			t.Errorf("%s: %d %s", text, r.status, r.body)
		}
		if r := s.post(t, "/predict", "hi"); strings.TrimSpace(r.body) != "HI!" {
			t.Errorf("after a %s: %d %s", text, r.status, r.body)
		}
	}
	deadline := time.Now().Add(time.Minute)
	for ; !strings.Contains(s.log(), "execute raised ValueError"); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the exception is not in the log:\n%s", s.log())
		}
	}
	// The log quotes the line that raised, and so has the literal. It must not have the exception's own message.
	if strings.Contains(s.log(), "ValueError: private words") {
		t.Errorf("the log has what may be a user's text:\n%s", s.log())
	}
}

func TestNoPythonWorkerOutlivesAKilledTutti(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), binary, "run", shoutConfig(t), "--text", "hang")
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var pids [2]int
	for lines := bufio.NewScanner(stderr); pids[1] == 0 && lines.Scan(); {
		_, _ = fmt.Sscanf(lines.Text(), "processes %d %d", &pids[0], &pids[1])
	}
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
	if pids[1] == 0 {
		t.Fatal("the model did not start")
	}
	for _, pid := range pids {
		expectEnded(t, pid)
	}
}

// expectEnded waits for a process that is not this one's child to end.
func expectEnded(t *testing.T, pid int) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); syscall.Kill(pid, 0) == nil; time.Sleep(10 * time.Millisecond) {
		if stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)); strings.Contains(string(stat), ") Z ") {
			return // it has ended, and nobody reaps orphans here
		}
		if time.Now().After(deadline) {
			_ = syscall.Kill(pid, syscall.SIGKILL)
			t.Fatalf("process %d is still there", pid)
		}
	}
}
