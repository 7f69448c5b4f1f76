//go:build unix

package testenv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

var errNoTriton = errors.New("the Triton server is not installed: run make test")

// TritonServer is a real Triton on loopback, in explicit model-control mode.
type TritonServer struct {
	HTTP, GRPC string // host:port, the same after Restart

	repository string
	flags      []string
	prefix     string // of its regions in /dev/shm

	mu     sync.Mutex
	group  int // the id of its process group, or 0 while it is down
	exited chan struct{}
	log    lockedBuffer
}

// TritonModels returns the repository of test models. Each config.pbtxt says what its model does.
func TritonModels() string { return filepath.Join(Root(), "internal", "testenv", "tritonrepo") }

// Load returns the flags that load just these models. Each model is a Python process that takes a second to start.
func Load(models ...string) []string {
	flags := make([]string, len(models))
	for i, model := range models {
		flags[i] = "--load-model=" + model
	}
	return flags
}

// Triton starts a server that ends with the test. It loads every model, unless the flags name some: see Load.
func Triton(t testing.TB, repository string, flags ...string) *TritonServer {
	t.Helper()
	shared := ShareTriton(repository, flags...)
	t.Cleanup(shared.Close)
	return shared.Get(t)
}

// SharedTriton is one server for the tests of a package. Keep one in a variable, and close it in TestMain.
type SharedTriton struct {
	once   sync.Once
	server *TritonServer
	err    error
}

// ShareTriton takes the arguments of the function Triton, and returns a server that the first Get starts.
func ShareTriton(repository string, flags ...string) *SharedTriton {
	if !strings.Contains(strings.Join(flags, " "), "--load-model") {
		flags = append(Load("*"), flags...)
	}
	return &SharedTriton{server: &TritonServer{repository: repository, flags: flags}}
}

// Start returns the running server, for code that has no test at hand.
func (s *SharedTriton) Start() (*TritonServer, error) {
	s.once.Do(func() {
		for range 3 { // another process may take a port before Triton binds it
			s.err = s.server.choosePorts()
			if s.err == nil {
				s.err = s.server.start()
			}
			if !isPortTaken(s.err) {
				return
			}
		}
	})
	return s.server, s.err
}

// Get returns the running server.
func (s *SharedTriton) Get(t testing.TB) *TritonServer {
	t.Helper()
	server, err := s.Start()
	if errors.Is(err, errNoTriton) {
		Missing(t, "%v", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	return server
}

// Close ends the server, if it was started.
func (s *SharedTriton) Close() { s.server.Kill() }

// URLs returns the server's address for each protocol, under the keys "http" and "grpc".
func (s *TritonServer) URLs() map[string]string {
	return map[string]string{"http": "http://" + s.HTTP, "grpc": "grpc://" + s.GRPC}
}

// Log returns what the server has printed.
func (s *TritonServer) Log() string { return s.log.String() }

// Crashed reports whether the server has ended by itself.
func (s *TritonServer) Crashed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.exited:
		return s.group != 0
	default:
		return false
	}
}

// Freeze stops the server's processes and leaves its connections open.
func (s *TritonServer) Freeze() { awaitStopped(s.signal(syscall.SIGSTOP)) }

// Thaw undoes Freeze.
func (s *TritonServer) Thaw() { s.signal(syscall.SIGCONT) }

// Kill ends the server's processes with no warning, and removes what they leave in /dev/shm.
func (s *TritonServer) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.group == 0 {
		return
	}
	_ = syscall.Kill(-s.group, syscall.SIGKILL)
	<-s.exited
	s.group = 0
	regions, _ := filepath.Glob("/dev/shm/" + s.prefix + "*")
	for _, region := range regions {
		_ = os.Remove(region)
	}
}

// Restart kills the server if it runs, and starts it on the same ports.
func (s *TritonServer) Restart(t testing.TB) {
	t.Helper()
	s.Kill()
	if err := s.start(); err != nil {
		t.Fatal(err)
	}
}

// signal sends a signal to the server's process group, and returns the group's id, or 0 if the server is down.
func (s *TritonServer) signal(signal syscall.Signal) (group int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.group != 0 {
		_ = syscall.Kill(-s.group, signal)
	}
	return s.group
}

func (s *TritonServer) choosePorts() error {
	for _, address := range []*string{&s.HTTP, &s.GRPC} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer listener.Close() //nolint:errcheck // held only so that the two ports differ
		*address = listener.Addr().String()
	}
	s.prefix = fmt.Sprintf("tutti-test-%d-%s_", os.Getpid(), port(s.HTTP))
	return nil
}

func (s *TritonServer) start() error {
	venv := filepath.Join(Root(), ".venv-triton")
	sites, _ := filepath.Glob(filepath.Join(venv, "lib", "python3*", "site-packages"))
	if _, err := os.Stat(filepath.Join(venv, "installed")); err != nil || len(sites) == 0 {
		return errNoTriton
	}

	home := filepath.Join(sites[0], "pytriton", "tritonserver")
	cmd := exec.Command("sh", append([]string{
		"-c", supervisor, s.prefix, filepath.Join(home, "bin", "tritonserver"),
		"--model-repository=" + s.repository, "--model-control-mode=explicit",
		"--backend-directory=" + filepath.Join(home, "backends"), "--cache-directory=" + filepath.Join(home, "caches"),
		"--backend-config=python,shm-region-prefix-name=" + s.prefix,
		"--http-address=127.0.0.1", "--http-port=" + port(s.HTTP),
		"--grpc-address=127.0.0.1", "--grpc-port=" + port(s.GRPC), "--allow-metrics=false",
	}, s.flags...)...)
	cmd.Env = append(os.Environ(),
		"LD_LIBRARY_PATH="+filepath.Join(sites[0], "nvidia_pytriton.libs"),
		"PATH="+filepath.Join(venv, "bin")+":"+os.Getenv("PATH"),
		"PYTHONDONTWRITEBYTECODE=1", "OPENBLAS_NUM_THREADS=1", "ORT_DISABLE_TELEMETRY=1")

	cmd.Stdout = &s.log
	cmd.Stderr = &s.log
	exited, err := startGroup(cmd)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.group = cmd.Process.Pid
	s.exited = exited
	s.mu.Unlock()

	if awaitReady(exited, 25*time.Millisecond, s.ready) {
		return nil
	}
	s.Kill()
	return fmt.Errorf("the Triton server did not start:\n%s", s.Log())
}

// ready reports whether both protocols are served. It relies on Triton starting its HTTP service after its gRPC service.
func (s *TritonServer) ready() bool {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.HTTP+"/v2/health/live", nil)
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	_ = reply.Body.Close()
	return strings.Contains(s.Log(), "Started HTTPService at "+s.HTTP)
}

// TritonPython is like Python, but with the packages of requirements-triton.txt: tritonclient among them.
func TritonPython(t testing.TB, stdin []byte, args ...string) []byte {
	t.Helper()
	venv := filepath.Join(Root(), ".venv-triton")
	if _, err := os.Stat(filepath.Join(venv, "installed")); err != nil {
		Missing(t, "%v", errNoTriton)
	}
	return runPython(t, filepath.Join(venv, "bin", "python"), stdin, args)
}
