package kserve

import (
	"context"
	"log/slog"
	"slices"

	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const unloadDependents = "unload_dependents"

var (
	errRepositoryName = unsupportedf("there is one repository: leave repository_name out")
	errModelControl   = unsupportedf("tutti loads and unloads only the models of a Triton repository, and this config has none")
	errLoadOverride   = unsupportedf("tutti loads a model only as the repository has it: put its config and files there")
)

// index lists the models, or only those that are ready if the request says so.
func (p controlPlane) index(r *pb.RepositoryIndexRequest) (*pb.RepositoryIndexResponse, error) {
	if r.GetRepositoryName() != "" {
		return nil, errRepositoryName
	}
	models, err := p.catalog()
	if err != nil {
		return nil, err
	}
	index := models.index()
	if r.GetReady() {
		index = slices.DeleteFunc(index, func(entry *indexEntry) bool { return entry.GetState() != stateReady })
	}
	return &pb.RepositoryIndexResponse{Models: index}, nil
}

// checkModelControl refuses a load or an unload that the caller may not ask for, or that the config cannot do.
func (p controlPlane) checkModelControl(repositoryName, modelName string) error {
	if err := p.grant.Has(gateway.Admin); err != nil {
		return err
	}
	if err := p.grant.Allows(modelName); err != nil {
		return err
	}
	models, err := p.catalog()
	switch {
	case err != nil:
		return err
	case !models.config.IsRepository() && models.config.OnDemand() == nil:
		return errModelControl
	case repositoryName != "":
		return errRepositoryName
	}
	return nil
}

// configChange makes the next config from the one that is being served.
type configChange = func(context.Context, *configs.Config) (*configs.Config, error)

// changeConfig loads or unloads a model. It goes on if the caller leaves, as Triton does, since a client's timeout is
// often shorter than a load.
func (p controlPlane) changeConfig(ctx context.Context, modelName string, change configChange) error {
	err := p.service.Change(context.WithoutCancel(ctx), change)
	if err == nil {
		return nil
	}
	if dag.CodeOf(err) == dag.Unavailable { // the server is not ready, or does not load models on request
		return p.grant.Explain(err)
	}
	slog.ErrorContext(ctx, "a model was not loaded or unloaded", "model", modelName, "cause", dag.Reveal(err))
	return p.grant.Explain(dag.Conceal(err, "model %.80q was not loaded or unloaded: the server's log has the cause", modelName))
}

func (p controlPlane) load(ctx context.Context, r *pb.RepositoryModelLoadRequest) error {
	if err := p.checkModelControl(r.GetRepositoryName(), r.GetModelName()); err != nil {
		return err
	}
	if len(r.GetParameters()) > 0 {
		return errLoadOverride
	}
	if p.isOnDemand() {
		return p.warm(ctx, r.GetModelName())
	}
	return p.changeConfig(ctx, r.GetModelName(), func(ctx context.Context, c *configs.Config) (*configs.Config, error) {
		return c.LoadModel(ctx, r.GetModelName())
	})
}

func (p controlPlane) unload(ctx context.Context, r *pb.RepositoryModelUnloadRequest) error {
	if err := p.checkModelControl(r.GetRepositoryName(), r.GetModelName()); err != nil {
		return err
	}
	for key, value := range r.GetParameters() {
		_, isBool := value.GetParameterChoice().(*pb.ModelRepositoryParameter_BoolParam)
		if key != unloadDependents || !isBool {
			return invalidf("parameter %.80q: expected only %s, which is true or false", key, unloadDependents)
		}
	}
	dependents := r.GetParameters()[unloadDependents].GetBoolParam()
	if p.isOnDemand() {
		return p.cool(ctx, r.GetModelName(), dependents)
	}
	return p.changeConfig(ctx, r.GetModelName(), func(ctx context.Context, c *configs.Config) (*configs.Config, error) {
		return c.UnloadModel(ctx, r.GetModelName(), dependents)
	})
}
