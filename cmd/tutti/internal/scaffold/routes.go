package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/tutti-gateway/tutti/internal/userfile/modelconfig"
)

// readRoutes returns the config of a model with a Router module: the ensembles of its default route, and one more for each route.
// Any other model has just its own ensembles.
func readRoutes(ctx context.Context, root modelconfig.Folder, options Options) (*Config, error) {
	sentence, err := modelconfig.ReadRoute(ctx, root, "")
	if err != nil || len(sentence.Routes) == 0 { // some layouts do not read those files, and the others meet the error again
		return readModel(ctx, root, options)
	}
	routes := sentence.Routes
	if sentence.DefaultRoute != "" {
		routes = slices.Concat([]string{""}, routes)
	}

	var notes []string
	var all mapping
	for _, options.route = range routes {
		config, err := readModel(ctx, root, options)
		if err != nil {
			return nil, fmt.Errorf("in the route %.40q of its Router module: %w", cmp.Or(options.route, sentence.DefaultRoute), err)
		}
		ensembles, _ := config.root.get("ensembles").(mapping)
		all = append(all, ensembles...)
		notes = append(notes, slices.DeleteFunc(config.Notes, func(note string) bool { return slices.Contains(notes, note) })...)
	}
	return newConfig(notes, all), nil
}
