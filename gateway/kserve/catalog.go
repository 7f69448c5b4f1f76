package kserve

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/backends/triton/remote"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/configs/endpoint"
	"github.com/tutti-gateway/tutti/configs/repository"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// The states of a model in the repository's index.
const (
	stateReady       = "READY"
	stateUnavailable = "UNAVAILABLE"
)

type indexEntry = pb.RepositoryIndexResponse_ModelIndex

// catalog is the models of a config, as far as one caller may know of them.
type catalog struct {
	config *configs.Config
	grant  gateway.Grant
}

func catalogOf(lease gateway.Lease) catalog {
	return catalog{config: lease.Config, grant: lease.Grant()}
}

// find looks a model up. A local model hides the fleet's model of the same name, in every version.
func (c catalog) find(name, version string) (model, error) {
	if err := c.grant.Allows(name); err != nil {
		return model{}, err
	}
	version = canonicalVersion(version)

	if m := c.config.Model(name, version); m != nil {
		if errors.Is(m.Ready(), repository.ErrUnloaded) {
			return model{}, unknownModel("%q is not loaded", name)
		}
		return newRepositoryModel(m), nil
	}
	if len(c.config.Versions(name)) > 0 {
		return model{}, unknownModel("%q does not serve version %.20q", name, version)
	}

	if e := c.ensemble(name); e != nil {
		if err := e.Refusals.Tensors; err != nil {
			return model{}, unknownModel("%w", err)
		}
		if version != "" && version != ensembleVersion {
			return model{}, unknownModel("%q has no version %.20q: an ensemble has only version %s", name, version, ensembleVersion)
		}
		return newEnsembleModel(e), nil
	}

	if fleet := remote.FleetOf(c.config.Set); fleet != nil && fleet.Has(name) {
		return model{name: name, version: version, fleet: fleet}, nil
	}
	return model{}, unknownModel("%.80q is not found: %s", name, suggest.Hint(name, c.names()))
}

// findReady finds a model that can take a request. A remote model is not checked, since its server says what it lacks.
func (c catalog) findReady(name, version string) (model, error) {
	m, err := c.find(name, version)
	if err != nil || m.isRemote() {
		return m, err
	}
	return m, c.grant.Explain(m.ready())
}

// canonicalVersion drops the leading zeros of a version that is a number.
func canonicalVersion(version string) string {
	if version == "" { // the usual case, for which ParseUint would allocate an error
		return ""
	}
	number, err := strconv.ParseUint(version, 10, 63)
	if err != nil {
		return version
	}
	return strconv.FormatUint(number, 10)
}

// unknownModel returns an error that begins as Triton's does, since callers match on that text.
func unknownModel(format string, args ...any) error {
	return dag.Errorf(dag.NotFound, "Request for unknown model: "+format, args...)
}

// ensemble returns the endpoint that has a name and no version, or nil. It avoids Set.Plan, which would work out a
// suggestion for the unknown name in every request to the fleet.
func (c catalog) ensemble(name string) *endpoint.Endpoint {
	for _, plan := range c.config.Plans() {
		if plan.Name() != name {
			continue
		}
		if e := c.config.EndpointOf(plan); !e.Versioned() {
			return e
		}
	}
	return nil
}

// showsRemote reports whether the caller can reach the fleet's model of a name.
func (c catalog) showsRemote(name string) bool {
	return c.grant.Allows(name) == nil && c.ensemble(name) == nil && len(c.config.Versions(name)) == 0
}

// localModels lists the ensembles that take tensors, and each version of the repository's models.
func (c catalog) localModels() []model {
	var models []model
	for _, e := range c.config.Endpoints() {
		if !e.Versioned() && e.Refusals.Tensors == nil {
			models = append(models, newEnsembleModel(e))
		}
	}
	for _, m := range c.config.Models() {
		models = append(models, newRepositoryModel(m))
	}
	return slices.DeleteFunc(models, func(m model) bool { return c.grant.Allows(m.name) != nil })
}

// index lists the local and the remote models, sorted by name.
func (c catalog) index() []*indexEntry {
	var index []*indexEntry
	for _, m := range c.localModels() {
		index = append(index, c.indexEntry(m))
	}
	if fleet := remote.FleetOf(c.config.Set); fleet != nil {
		for _, entry := range fleet.Index() {
			if c.showsRemote(entry.GetName()) {
				index = append(index, entry)
			}
		}
	}
	sortByName(index)
	return index
}

// indexEntry describes a local model. A model that was never loaded has only a name.
func (c catalog) indexEntry(m model) *indexEntry {
	entry := &indexEntry{Name: m.name, Version: m.version}
	err := m.readyToLoad()
	neverLoaded := m.version == "" && errors.Is(err, repository.ErrUnloaded)
	if err == nil {
		entry.State = stateReady
		if !m.isLoaded() {
			entry.Reason = reasonNotLoaded
		}
	} else if !neverLoaded {
		entry.State = stateUnavailable
		entry.Reason = errorMessage(c.grant.Explain(err))
	}
	return entry
}

// names returns each name in the index once.
func (c catalog) names() []string {
	var names []string
	for _, entry := range c.index() {
		names = append(names, entry.GetName())
	}
	return slices.Compact(names)
}

// sortByName keeps the order of a name's versions.
func sortByName[T interface{ GetName() string }](list []T) {
	slices.SortStableFunc(list, func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
}
