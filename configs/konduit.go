package configs

import (
	"reflect"

	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/dag"
)

// KonduitServer is all of a config of Konduit Serving but its pipeline: where it listens, its static content and its
// custom endpoints. It has a field for each of Konduit's keys.
type KonduitServer = konduitfile.Server

func (c *Config) needsRestart(next *KonduitServer) dag.Faults {
	if c.started == nil || reflect.DeepEqual(c.started, next) {
		return nil
	}
	return dag.Faults{{At: dag.Position{File: c.name}, Message: "only the pipeline is reloaded: the other keys need a restart", Warning: true}}
}
