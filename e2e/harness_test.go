// Package e2e_test tries the built binary from outside, as its users do.
package e2e_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

const minilm = "hf://Xenova/all-MiniLM-L6-v2/"

// embedder is the body of an ensemble that embeds with that model, up to its outputs.
const embedder = `
    inputs: {text: string}
    steps:
      - {name: tokens, kind: tokenize, tokenizer: "` + minilm + `tokenizer.json", max_length: 256}
      - {name: encoder, kind: onnx, model: "` + minilm + `onnx/model.onnx"}
      - {name: vector, kind: pool, mode: mean, normalize: true}`

// binary is the path of tutti, built from this tree.
var binary string

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "tutti-e2e")
	if err != nil {
		panic(err)
	}
	binary = filepath.Join(folder, "tutti")
	// An s3:// reference, as in the manual, must not reach AWS or an instance's metadata. A test with a bucket undoes the first.
	if err := errors.Join(os.Setenv("TUTTI_S3_OFFLINE", "1"), os.Setenv("AWS_EC2_METADATA_DISABLED", "true")); err != nil {
		panic(err)
	}
	code := 1
	if out, err := exec.Command("go", "build", "-o", binary, "../cmd/tutti").CombinedOutput(); err != nil {
		fmt.Printf("building tutti: %v\n%s", err, out)
	} else {
		code = m.Run()
	}
	_ = os.RemoveAll(folder)
	os.Exit(code)
}

// needMiniLM skips a test if the example's model cannot be had.
func needMiniLM(t *testing.T) {
	t.Helper()
	testenv.Hub(t, minilm+"tokenizer.json")
	testenv.Hub(t, minilm+"onnx/model.onnx")
}

type result struct {
	stdout, stderr string
	code           int
}

// tutti runs a command to its end. It has the test's environment, so t.Setenv reaches it.
func tutti(t *testing.T, stdin string, args ...string) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), binary, args...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// succeed returns the output of a command that must work.
func succeed(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	r := tutti(t, stdin, args...)
	if r.code != 0 {
		t.Fatalf("tutti %s: exit %d\n%s", strings.Join(args, " "), r.code, r.stderr)
	}
	return r.stdout
}

func expectParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%.2000s", part, text)
		}
	}
}

// server is a running tutti serve.
type server struct {
	// url is http://HOST:PORT, and grpc is HOST:PORT.
	url, grpc string
	// token, if not empty, is sent with each HTTP request that names no credential of its own. It has every right.
	token  string
	cmd    *exec.Cmd
	exited chan struct{}
	killed bool // on purpose

	mu     sync.Mutex
	stderr bytes.Buffer
}

func (s *server) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stderr.Write(p)
}

func (s *server) log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stderr.String()
}

var readyLine = regexp.MustCompile(`msg=ready url=(https?://[^/]+)\S* grpc=(\S+) `)

// serve starts a server on free ports and waits until it is ready. When the test ends, it must exit cleanly.
func serve(t *testing.T, args ...string) *server {
	t.Helper()
	s, found := launch(t, readyLine, append([]string{"--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0"}, args...)...)
	s.url = found[1]
	s.grpc = found[2]
	return s
}

// serverToken is that of each server whose test does not say who has which right.
const serverToken = "token-0123456789abcdef"

func setsRights(arg string) bool {
	flag, _, _ := strings.Cut(arg, "=")
	return flag == "--access" || flag == "--allow"
}

// launch is serve with no flags of its own. It waits until the log matches, and returns the match.
func launch(t *testing.T, ready *regexp.Regexp, args ...string) (*server, []string) {
	t.Helper()
	s := &server{exited: make(chan struct{})}
	s.cmd = exec.CommandContext(t.Context(), binary, append([]string{"serve"}, args...)...)
	s.cmd.Stderr = s
	s.cmd.WaitDelay = time.Minute
	if _, set := os.LookupEnv("TUTTI_TOKEN"); !set && !slices.ContainsFunc(args, setsRights) {
		s.token = serverToken
		s.cmd.Env = append(os.Environ(), "TUTTI_TOKEN="+serverToken)
	}
	s.cmd.Cancel = func() error { return s.cmd.Process.Signal(syscall.SIGTERM) }
	if err := s.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = s.cmd.Wait()
		close(s.exited)
	}()
	t.Cleanup(func() {
		<-s.exited
		if s.cmd.ProcessState.ExitCode() != 0 && !s.killed {
			t.Errorf("the server ended with %v:\n%s", s.cmd.ProcessState, s.log())
		}
	})
	for {
		if found := ready.FindStringSubmatch(s.log()); found != nil {
			return s, found
		}
		select {
		case <-s.exited:
			t.Fatal("the server did not start")
		case <-time.After(10 * time.Millisecond):
		}
	}
}

type reply struct {
	status int
	header http.Header
	body   string
}

// post sends a body as curl -d does, which the server reads as JSON if it starts with a brace.
// It may be called from any goroutine.
func (s *server) post(t *testing.T, path, body string) reply {
	t.Helper()
	r, err := s.send(t.Context(), http.MethodPost, path, body)
	if err != nil {
		t.Errorf("POST %s: %v", path, err)
	}
	return r
}

// ask is send for a request that must get some reply.
func (s *server) ask(t *testing.T, method, path, body string, headers ...string) reply {
	t.Helper()
	r, err := s.send(t.Context(), method, path, body, headers...)
	if err != nil {
		t.Errorf("%s %s: %v", method, path, err)
	}
	return r
}

// eventually waits for a condition, with room for a busy machine.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// replace changes a file in one step, as an editor does.
func replace(t *testing.T, path, content string) {
	t.Helper()
	if err := errors.Join(os.WriteFile(path+".new", []byte(content), 0o600), os.Rename(path+".new", path)); err != nil {
		t.Fatal(err)
	}
}

// send takes more headers as names and values in turn.
func (s *server) send(ctx context.Context, method, path, body string, headers ...string) (reply, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if s.token != "" {
		req.Header.Set("X-Api-Key", s.token) // Authorization would go before it
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
		if pair[0] == "Host" {
			req.Host = pair[1]
		}
	}
	req.Close = true // a connection that was opened and never used would hold up the server's exit
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer func() { _ = res.Body.Close() }()
	data, err := io.ReadAll(res.Body)
	return reply{res.StatusCode, res.Header, string(data)}, err
}

// venvPython returns the path of the interpreter that the tests have.
func venvPython(t *testing.T) string {
	t.Helper()
	return string(testenv.Python(t, nil, "-c", "import sys; sys.stdout.write(sys.executable)"))
}
