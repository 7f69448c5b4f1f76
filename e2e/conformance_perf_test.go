package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// perfAnalyzer returns a command that runs NVIDIA's perf_analyzer 2.51. That is in the tritonclient of its time, and
// Triton's package has the two libraries that it needs, under other names.
func perfAnalyzer(t *testing.T) func(args ...string) *exec.Cmd {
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
	return func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Env = append(os.Environ(), "LD_LIBRARY_PATH="+libraries)
		return cmd
	}
}

// runPerfAnalyzer counts requests and not time, so that a busy machine cannot fail it.
func runPerfAnalyzer(t *testing.T, tutti rival) {
	command := perfAnalyzer(t)
	measure := func(t *testing.T, args string) string {
		t.Helper()
		out, err := command(strings.Fields(args + " --concurrency-range 2 --request-count 40 --string-data word")...).CombinedOutput()
		expectParts(t, string(out), "Throughput:", "Successful request count")
		if err != nil {
			t.Errorf("%v\n%s", err, out)
		}
		return string(out)
	}
	web := " -i http -u " + strings.TrimPrefix(tutti.url, "http://")
	grpc := " -i grpc -u " + tutti.address
	t.Run("echo", func(t *testing.T) {
		rows := func() uint64 {
			all, err := tutti.ModelStatistics(t.Context(), &pb.ModelStatisticsRequest{Name: "echo"})
			if err != nil {
				t.Fatal(err)
			}
			return all.GetModelStats()[0].GetInferenceCount()
		}
		before := rows()
		out := measure(t, "-m echo -b 2"+web)
		if got := rows() - before; got != 80 {
			t.Errorf("40 requests of 2 rows count as %d rows", got)
		}
		// It may first read the statistics after its first requests, and then reports fewer.
		requests, _ := strconv.Atoi(regexp.MustCompile(`Successful request count: (\d+)|$`).FindStringSubmatch(out)[1])
		expectParts(t, out, fmt.Sprintf("Inference count: %d\n", 2*requests))
		if requests == 0 {
			t.Errorf("it counts no request:\n%s", out)
		}
	})
	for args, says := range map[string]string{
		"-m mixed" + web:                       "scale, version: 3",
		"-m chain --shape x:3 --async" + grpc:  "double, version: 1",
		"-m spoken --async --streaming" + grpc: "echo, version: 1",
		"-m total --sequence-length 4" + grpc:  "Sequence count",
	} {
		t.Run(strings.Fields(args)[1], func(t *testing.T) { expectParts(t, measure(t, args), says) })
	}
}
