// Package kserve is the pair of doors that speak the KServe v2 protocol as Triton does, over HTTP and over gRPC.
//
// Both call one core, which shows each ensemble as a model that batches, and beside them the models of exposed pools.
package kserve

import (
	"log/slog"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tutti-gateway/tutti/backends/triton"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/suggest"
	wire "github.com/tutti-gateway/tutti/kserve"
)

// onlyVersion is the version of every ensemble.
const onlyVersion = "1"

// core answers the protocol's calls, whatever carries them.
type core struct{ service *gateway.Service }

// model is what a name stands for: an ensemble or, if plan is nil, a model of the fleet.
type model struct {
	plan  *dag.Plan
	fleet *triton.Fleet
}

// find looks a model up. An ensemble hides the fleet's model of its name, in every version.
func find(config *configs.Config, name, version string) (model, error) {
	if plan := ensembleNamed(config, name); plan != nil {
		if version != "" && version != onlyVersion {
			return model{}, unknownModel("%q has no version %.20q: an ensemble has only version %s", name, version, onlyVersion)
		}
		return model{plan: plan}, nil
	}
	if fleet := triton.FleetOf(config.Set); fleet != nil && fleet.Has(name) {
		return model{fleet: fleet}, nil
	}
	var names []string
	for _, entry := range indexOf(config) {
		if len(names) == 0 || names[len(names)-1] != entry.GetName() {
			names = append(names, entry.GetName())
		}
	}
	return model{}, unknownModel("%.80q is not found: %s", name, suggest.Hint(name, names))
}

// ensembleNamed spares the fleet's requests the suggestion that Set.Plan works out for an unknown name.
func ensembleNamed(config *configs.Config, name string) *dag.Plan {
	for _, plan := range config.Plans() {
		if plan.Name() == name {
			return plan
		}
	}
	return nil
}

// unknownModel begins as Triton's message does, since callers match on that.
func unknownModel(format string, args ...any) error {
	return dag.Errorf(dag.NotFound, "Request for unknown model: "+format, args...)
}

func invalidf(format string, args ...any) error { return dag.Errorf(dag.Invalid, format, args...) }

// What Triton offers and tutti does not.
var (
	errSharedMemory = wire.Errorf(wire.Unsupported, "tutti does not offer shared memory: send the data in the message")
	errModelControl = wire.Errorf(wire.Unsupported, "tutti does not load or unload models on request: it serves what its config names")
	errSettings     = wire.Errorf(wire.Unsupported, "tutti has no trace or log settings to read or change while it runs")
	errGenerate     = wire.Errorf(wire.Unsupported, "tutti does not offer the generate routes: POST to /predict/ENSEMBLE")
)

// maxMessageBytes keeps an error, once escaped, within the 8 KiB of trailers that gRPC clients accept.
const maxMessageBytes = 2000

// refusal is an error as callers get it.
type refusal struct {
	http    int
	grpc    codes.Code
	message string
}

// refuse words an error of the wire format or of the service, and logs it if it is the server's fault.
func refuse(err error) refusal {
	r := refusal{gateway.HTTPStatus(err), gateway.GRPCCode(err), err.Error()}
	if own, ok := err.(*wire.Error); ok { //nolint:errorlint // where a step has wrapped one, the step's code and words hold
		r = refusal{own.Code.HTTP(), own.Code.GRPC(), own.Message} // without the cause, which may name an address
	}
	if r.http == http.StatusInternalServerError {
		// A model's own words may quote its input, so only the caller gets them.
		slog.Error("a request failed", "route", "v2", "step", dag.StepOf(err))
	}
	if len(r.message) > maxMessageBytes {
		r.message = r.message[:maxMessageBytes] + "..."
	}
	r.message = strings.ToValidUTF8(r.message, "?")
	return r
}

func (r refusal) status() error { return status.Error(r.grpc, r.message) }
