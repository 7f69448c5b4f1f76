package modelconfig

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"github.com/tutti-gateway/tutti/internal/suggest"
)

const maxRoutes = 16

// Router is what a Router module says. It is zero for a model that has none.
type Router struct {
	// Routes are in the file's order, and Route is the one that has been read.
	Routes []string
	Route  string
	// DefaultRoute is that of a text for which no task is named. If it is empty, the library refuses such a text.
	DefaultRoute string
}

var (
	routerKeys      = Keys{Followed: []string{"types", "structure", "parameters"}}
	routerArguments = Keys{Followed: []string{"default_route", "allow_empty_key"}, Fixed: map[string]string{"route_mappings": "{}"}}
)

type routerSettings struct {
	// Types has the class of each module by its folder, and Structure the folders of each route.
	Types      map[string]string   `json:"types"`
	Structure  map[string][]string `json:"structure"`
	Parameters struct {
		Default     string `json:"default_route"`
		AllowsEmpty *bool  `json:"allow_empty_key"`
	} `json:"parameters"`
}

// followRoute puts the modules of one route in the place of the first Router. Asym is that module's older name.
func (s *Sentence) followRoute(ctx context.Context, modules []module, route string) ([]module, error) {
	at := slices.IndexFunc(modules, func(m module) bool { return m.class() == "Router" || m.class() == "Asym" })
	if at < 0 && route != "" {
		return nil, fmt.Errorf("the model has no Router module, and so no route %.40q", route)
	}
	if at < 0 {
		return modules, nil
	}
	router := modules[at]
	settings, err := s.readRouter(ctx, router)
	if err != nil {
		return nil, fmt.Errorf("%s has the module %.100q in place %d: %w", modulesFile, router.Type, at+1, err)
	}

	s.Route = cmp.Or(route, s.DefaultRoute, s.Routes[0])
	folders, known := settings.Structure[s.Route]
	if !known {
		return nil, fmt.Errorf("the Router module: %s", suggest.Unknown("route", s.Route, s.Routes))
	}
	var routed []module
	for _, folder := range folders {
		routed = append(routed, module{Path: path.Join(router.Path, folder), Type: settings.Types[folder]})
	}
	return slices.Concat(modules[:at], routed, modules[at+1:]), nil
}

// readRouter sets the Routes, of which there is at least one, and the DefaultRoute.
func (s *Sentence) readRouter(ctx context.Context, router module) (settings routerSettings, _ error) {
	if err := router.checkPath(); err != nil {
		return settings, err
	}
	var raw struct {
		Structure  json.RawMessage `json:"structure"`
		Parameters map[string]any  `json:"parameters"`
	}
	file := path.Join(router.Path, "router_config.json")
	found, err := s.Root.readChecked(ctx, file, routerKeys, &settings, &raw)
	if err == nil && !found {
		file = router.file()
		_, err = s.Root.readChecked(ctx, file, routerKeys, &settings, &raw)
	}
	if err := cmp.Or(err, routerArguments.Check("parameters in "+file, raw.Parameters)); err != nil {
		return settings, err
	}

	s.Routes = keysInOrder(raw.Structure)
	if len(s.Routes) == 0 || len(s.Routes) > maxRoutes || slices.Contains(s.Routes, "") {
		return settings, fmt.Errorf("expected 1 to %d routes with names in %s", maxRoutes, file)
	}
	s.DefaultRoute = settings.Parameters.Default
	switch allowsEmpty := settings.Parameters.AllowsEmpty; {
	case slices.Contains(s.Routes, "text"): // the library tries the input's modality before the default
		s.DefaultRoute = "text"
	case s.DefaultRoute == "" && (allowsEmpty == nil || *allowsEmpty):
		s.DefaultRoute = s.Routes[0]
	}
	return settings, nil
}

// keysInOrder returns the keys of a JSON object that is known to be sound.
func keysInOrder(object json.RawMessage) (keys []string) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	_, err := decoder.Token()
	for err == nil && decoder.More() {
		token, _ := decoder.Token()
		key, _ := token.(string)
		keys = append(keys, key)
		err = decoder.Decode(new(json.RawMessage))
	}
	return keys
}
