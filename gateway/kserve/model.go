package kserve

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const (
	// onlyVersion is the version of every ensemble.
	onlyVersion = "1"

	stateReady       = "READY"
	stateUnavailable = "UNAVAILABLE"
)

// model is what a name stands for: an ensemble, a model of a Triton repository, or a model of the fleet.
type model struct {
	name, version string // for the fleet, the version is the one that was asked for
	plan          *dag.Plan
	stored        *repository.Model
	fleet         remote.Fleet
}

func ofEnsemble(plan *dag.Plan) model {
	return model{name: plan.Name(), version: onlyVersion, plan: plan}
}

func ofRepository(m *repository.Model) model {
	return model{name: m.Name, version: m.Version, plan: m.Plan, stored: m}
}

// ready returns why the model cannot answer now, or nil.
func (m model) ready() error {
	switch {
	case m.stored != nil:
		return m.stored.Ready()
	case m.plan != nil:
		return m.plan.Pending()
	case !m.fleet.Ready(m.name, m.version):
		return dag.Errorf(dag.Unavailable, "no server has model %.80q ready", m.name)
	}
	return nil
}

// takesWhole reports whether the model's plan takes a request's tensors as one row.
func (m model) takesWhole() bool { return m.stored != nil && m.stored.Whole() }

// decoupled reports whether Triton would refuse to answer a request with just one response.
func (m model) decoupled() bool {
	if m.fleet != nil {
		return m.fleet.Decoupled(m.name, m.version)
	}
	return m.stored != nil && m.plan.Decoupled()
}

// streams reports whether a request on a stream may get any number of responses.
func (m model) streams() bool {
	return m.decoupled() || m.stored == nil && m.plan != nil && m.plan.Streams()
}

// catalog is the models of a config, as far as one caller may know of them.
type catalog struct {
	config *configs.Config
	grant  gateway.Grant
}

func catalogOf(lease gateway.Lease) catalog { return catalog{lease.Config, lease.Grant()} }

// find looks a model up. A name of the config's own hides the fleet's model of that name, in every version.
func (c catalog) find(name, version string) (model, error) {
	if err := c.grant.Allows(name); err != nil {
		return model{}, err
	}
	if version != "" {
		if number, err := strconv.ParseUint(version, 10, 63); err == nil { // 01 is 1
			version = strconv.FormatUint(number, 10)
		}
	}
	switch stored := c.config.Model(name, version); {
	case stored != nil && errors.Is(stored.Ready(), repository.ErrUnloaded):
		return model{}, unknownModel("%q is not loaded", name)
	case stored != nil:
		return ofRepository(stored), nil
	case len(c.config.Versions(name)) > 0:
		return model{}, unknownModel("%q does not serve version %.20q", name, version)
	}
	if plan := c.ensemble(name); plan != nil {
		if err := c.config.EndpointOf(plan).Refusals.Tensors; err != nil {
			return model{}, unknownModel("%w", err)
		}
		if version != "" && version != onlyVersion {
			return model{}, unknownModel("%q has no version %.20q: an ensemble has only version %s", name, version, onlyVersion)
		}
		return ofEnsemble(plan), nil
	}
	if fleet := remote.FleetOf(c.config.Set); fleet != nil && fleet.Has(name) {
		return model{name: name, version: version, fleet: fleet}, nil
	}
	var names []string
	for _, entry := range c.index() {
		names = append(names, entry.GetName())
	}
	return model{}, unknownModel("%.80q is not found: %s", name, suggest.Hint(name, slices.Compact(names)))
}

// usable finds a model that can take a request. The fleet says for itself what it lacks.
func (c catalog) usable(name, version string) (model, error) {
	m, err := c.find(name, version)
	if err == nil && m.fleet == nil {
		err = c.grant.Explain(m.ready())
	}
	return m, err
}

// unknownModel begins as Triton's message does, since callers match on that.
func unknownModel(format string, args ...any) error {
	return dag.Errorf(dag.NotFound, "Request for unknown model: "+format, args...)
}

// ensemble spares the fleet's requests the suggestion that Set.Plan works out for an unknown name.
func (c catalog) ensemble(name string) *dag.Plan {
	for _, plan := range c.config.Plans() {
		if plan.Name() == name && !c.config.EndpointOf(plan).Versioned() {
			return plan
		}
	}
	return nil
}

// showsRemote reports whether the caller can reach the fleet's model of a name.
func (c catalog) showsRemote(name string) bool {
	return c.grant.Allows(name) == nil && c.ensemble(name) == nil && len(c.config.Versions(name)) == 0
}

// own lists the ensembles that take tensors, and each version of the repository's models.
func (c catalog) own() (models []model) {
	for _, e := range c.config.Endpoints() {
		if !e.Versioned() && e.Refusals.Tensors == nil {
			models = append(models, ofEnsemble(e.Plan))
		}
	}
	for _, stored := range c.config.Models() {
		models = append(models, ofRepository(stored))
	}
	return slices.DeleteFunc(models, func(m model) bool { return c.grant.Allows(m.name) != nil })
}

// index lists all models, by name.
func (c catalog) index() (index []*pb.RepositoryIndexResponse_ModelIndex) {
	for _, m := range c.own() {
		entry := &pb.RepositoryIndexResponse_ModelIndex{Name: m.name, Version: m.version}
		switch err := m.ready(); {
		case err == nil:
			entry.State = stateReady
		case m.version != "" || !errors.Is(err, repository.ErrUnloaded): // one that was never loaded has only a name
			entry.State = stateUnavailable
			entry.Reason = word(c.grant.Explain(err)).message
		}
		index = append(index, entry)
	}
	if fleet := remote.FleetOf(c.config.Set); fleet != nil {
		for _, entry := range fleet.Index() {
			if c.showsRemote(entry.GetName()) {
				index = append(index, entry)
			}
		}
	}
	return byName(index)
}

func byName[T interface{ GetName() string }](list []T) []T {
	slices.SortStableFunc(list, func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return list
}
