package triton_test

import (
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/configs/tuttifile"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/tensor"
)

// closedPort returns the address of a server that has just stopped.
func closedPort(t *testing.T) string {
	t.Helper()
	gone := httptest.NewServer(nil)
	gone.Close()
	return gone.URL
}

func TestFleet(t *testing.T) {
	a := first.Get(t)
	b := second.Get(t)
	fleetOn := func(pool, expose string) remote.Fleet {
		file := fmt.Sprintf("version: 1\ntriton:\n  p: {%s, expose: %s}", pool, expose)
		set, _, faults := tuttifile.Compile(t.Context(), "test.yaml", []byte(file), kinds, dag.Options{})
		if err := faults.Err(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = set.Close() })
		if err := set.Open(t.Context()); err != nil {
			t.Fatal(err)
		}
		return remote.FleetOf(set)
	}
	fleetOf := func(expose string) remote.Fleet { return fleetOn(on("grpc://"+a.GRPC, "http://"+b.HTTP), expose) }
	if fleetOf("false") != nil {
		t.Error("a fleet, with nothing exposed")
	}
	var index []string
	some := fleetOf("[version, echo, queue]")
	for _, entry := range some.Index() {
		index = append(index, entry.GetName()+"/"+entry.GetVersion()+" "+entry.GetState())
	}
	if want := []string{"echo/1 READY", "queue/ UNAVAILABLE", "version/1 READY", "version/2 READY"}; !slices.Equal(index, want) {
		t.Errorf("the index is %q, want %q", index, want)
	}
	fleet := fleetOf("true")
	texts := []kserve.Tensor{{Name: "text", Value: tensor.New([]string{"a"}, 1, 1)}}
	for _, c := range []struct {
		fleet   remote.Fleet
		request kserve.Request
		code    dag.Code
		part    string
	}{
		{some, kserve.Request{Model: "double"}, dag.NotFound, "unknown model"},
		{fleet, kserve.Request{Model: "version", Version: "3"}, dag.NotFound, "one of 1, 2"},
		{fleet, kserve.Request{Model: "queue"}, dag.Unavailable, `"queue"`},
		{fleet, kserve.Request{Model: "count"}, dag.Invalid, "decoupled"},
		{fleet, kserve.Request{Model: "echo", Inputs: texts, Outputs: []kserve.Output{{Name: "echo", Classes: 1}}}, dag.Invalid,
			"needs numbers"},
		{fleetOn(`servers: "`+closedPort(t)+`"`, "true"), kserve.Request{Model: "echo"}, dag.Unavailable, `"echo"`},
		{fleet, kserve.Request{Model: "double", Inputs: texts}, dag.Invalid, "text"},
		{fleet, kserve.Request{Model: "echo", Outputs: []kserve.Output{{Name: "echo", Shared: &kserve.Shared{}}}}, dag.Invalid,
			"shared memory"},
	} {
		_, err := c.fleet.Infer(t.Context(), &c.request)
		expectCode(t, err, c.code, c.part)
	}
	for i := range int32(40) {
		response, err := fleet.Infer(t.Context(), &kserve.Request{
			Model: "total", Inputs: []kserve.Tensor{{Name: "x", Value: tensor.New([]int32{1}, 1, 1)}},
			Parameters: kserve.Parameters{kserve.SequenceID: int64(100 + i/4), kserve.SequenceStart: i%4 == 0,
				kserve.SequenceEnd: i%4 == 3},
		})
		if err != nil || response.Output("total").Int64s()[0] != int64(i%4+1) || response.Outputs[0].Binary {
			t.Fatalf("call %d: %+v, %v", i, response, err)
		}
	}
	eventually(t, "the statistics are the sum of the servers'", func() bool {
		sums, err := fleet.Statistics(t.Context(), "total", "")
		one, _ := counts(t, direct(t, a), "total")
		other, _ := counts(t, direct(t, b), "total")
		return err == nil && len(sums) == 1 && sums[0].GetInferenceCount() == one+other
	})
}
