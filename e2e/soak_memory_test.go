//go:build soak

package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

var floodFor = flag.Duration("flood", 30*time.Second, "how long each example gets the costliest requests")

const (
	containerLimit = 2 << 30
	floodCallers   = 200
)

func TestSoakTheCostliestRequestsInTwoGiB(t *testing.T) {
	needMiniLM(t)
	t.Setenv("ENCODER_ONNX", testenv.Hub(t, minilm+"onnx/model.onnx"))
	models := filepath.Join(testenv.Root(), "backends", "triton", "testdata", "models")
	triton := testenv.Triton(t, models, testenv.Load("encoder", "intent")...)
	t.Setenv("TRITON", "grpc://"+triton.GRPC)
	t.Setenv("TRITON_A", "grpc://"+triton.GRPC)
	t.Setenv("TRITON_B", "http://"+triton.HTTP)
	useSmallStaticModel(t)

	files, _ := filepath.Glob(examples + "*.yaml")
	overlays, _ := filepath.Glob(examples + "*/tutti.yaml")
	for _, example := range append(files, overlays...) {
		t.Run(strings.TrimPrefix(example, examples), func(t *testing.T) { flood(t, example, exampleRequest(t, example)) })
	}
	t.Run("questions", func(t *testing.T) {
		config := configFor(t, "hf://distilbert/distilbert-base-cased-distilled-squad")
		flood(t, config, `{"question": "Who rests?", "context": "The fox rests."}`)
	})
}

// flood has many callers send a config its costliest requests, and one caller ordinary ones.
func flood(t *testing.T, config, ordinary string) {
	succeed(t, "", "pull", config)
	s := serveInContainer(t, config)
	eventually(t, "it answers", func() bool { return s.post(t, "/predict", ordinary).status == http.StatusOK })
	idle := s.vitals(t).megabytes
	answered := regexp.MustCompile(`tutti_request_rows_total\{[^}]*ensemble="([^"]+)"`)
	model := answered.FindStringSubmatch(s.ask(t, "GET", "/metrics", "").body)[1]
	requests := costlyRequests(t, model, ordinary)

	ctx, cancel := context.WithTimeout(t.Context(), *floodFor)
	defer cancel()
	outcomes := &tally{counts: map[string]int{}}
	var callers sync.WaitGroup
	s.sendCostly(ctx, t, &callers, requests, outcomes)
	var latencies []time.Duration
	for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		start := time.Now()
		if got := s.ask(t, "POST", "/predict", ordinary, "Cache-Control", "no-cache"); got.status != http.StatusOK {
			t.Errorf("an ordinary request got %d %.200s", got.status, got.body)
		}
		latencies = append(latencies, time.Since(start))
	}
	callers.Wait()

	ended := time.Now()
	for s.vitals(t).megabytes > 1.5*idle && time.Since(ended) < time.Minute {
		time.Sleep(time.Second)
	}
	after := s.vitals(t).megabytes
	peak := s.peakResident(t)
	slices.Sort(latencies)
	t.Logf("%.0f MB idle, %d at the peak, %.0f after %.0f s; %d ordinary requests took a median of %s and at most %s; the others got %s",
		idle, peak/1e6, after, time.Since(ended).Seconds(), len(latencies),
		latencies[len(latencies)/2].Round(time.Millisecond), slices.Max(latencies).Round(time.Millisecond), outcomes)
	if peak > containerLimit || after > 1.5*idle {
		t.Error("the server does not keep within its memory, or does not give it back")
	}
	if used := s.series(t, "tutti_memory_used_bytes"); used > 0 || outcomes.counts["500"]+outcomes.counts["Internal"] > 0 {
		t.Errorf("%.0f bytes are still charged, or the server has failed", used)
	}
}

// sendCostly starts the callers. Every fourth uses gRPC.
func (s *server) sendCostly(ctx context.Context, t *testing.T, callers *sync.WaitGroup, requests []costlyRequest, outcomes *tally) {
	conn := newRival(t, s.url, s.grpc).GRPCInferenceServiceClient
	codec := onceCodec{}
	for _, request := range requests {
		codec[request.infer], _ = proto.Marshal(request.infer)
	}
	for caller := range floodCallers {
		callers.Go(func() {
			for turn := caller / 4; ctx.Err() == nil; turn++ {
				request := requests[turn%len(requests)]
				if caller%4 == 0 {
					_, err := conn.ModelInfer(ctx, request.infer, grpc.ForceCodec(codec), grpc.MaxCallRecvMsgSize(containerLimit-1))
					outcomes.add(status.Code(err).String())
				} else {
					got, _ := s.send(ctx, "POST", "/predict", request.json) // with no reply, the status is 0
					outcomes.add(strconv.Itoa(got.status))
				}
				time.Sleep(200 * time.Millisecond) // or the refused callers would take the server's cores
			}
		})
	}
}

// onceCodec has each request encoded already, since the callers share the cores with the server.
type onceCodec map[*pb.ModelInferRequest][]byte

func (c onceCodec) Marshal(v any) ([]byte, error) { return c[v.(*pb.ModelInferRequest)], nil }
func (onceCodec) Unmarshal([]byte, any) error     { return nil }
func (onceCodec) Name() string                    { return "proto" }

type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(outcome string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[outcome]++
}

func (t *tally) String() string {
	var parts []string
	for _, outcome := range slices.Sorted(maps.Keys(t.counts)) {
		parts = append(parts, fmt.Sprintf("%s × %d", outcome, t.counts[outcome]))
	}
	return strings.Join(parts, ", ")
}

// serveInContainer starts a server in a cgroup below the test's own, whose limit the server must find by itself.
// A user who may not make one gets the flag instead, and the test then goes by the peak of resident memory.
func serveInContainer(t *testing.T, config string) *server {
	t.Helper()
	group, err := makeCgroup(t)
	if err != nil {
		t.Logf("with --max-memory, and no real limit: %v", err)
		return serve(t, config, "--max-memory", strconv.Itoa(containerLimit))
	}
	plain := binary
	defer func() { binary = plain }()
	binary = filepath.Join(t.TempDir(), "contained")
	script := fmt.Sprintf("#!/bin/sh\necho $$ > '%s/cgroup.procs' && exec '%s' \"$@\"\n", group, plain)
	if err := os.WriteFile(binary, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	s := serve(t, config)
	expectParts(t, s.log(), `limit="2.0 GiB"`)
	return s
}

func makeCgroup(t *testing.T) (string, error) {
	self, _ := procfs.Self()
	groups, err := self.Cgroups()
	if err != nil {
		return "", err
	}
	var parent, limitFile string
	for _, g := range groups {
		if slices.Contains(g.Controllers, "memory") {
			parent = filepath.Join("/sys/fs/cgroup/memory", g.Path)
			limitFile = "memory.limit_in_bytes"
		} else if g.HierarchyID == 0 && parent == "" {
			parent = filepath.Join("/sys/fs/cgroup", g.Path)
			limitFile = "memory.max"
		}
	}
	group, err := os.MkdirTemp(parent, "tutti-soak-")
	if err != nil {
		return "", err
	}
	t.Cleanup(func() { _ = os.Remove(group) })
	if _, err := os.Stat(filepath.Join(group, limitFile)); err != nil {
		return "", err
	}
	return group, os.WriteFile(filepath.Join(group, limitFile), []byte(strconv.Itoa(containerLimit)), 0o600)
}
