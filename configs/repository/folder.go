package repository

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// folder is what the versions of a model share.
type folder struct {
	source
	storage     storage
	name, dir   string
	written     *pb.ModelConfig // the config as its file has it, or nil after a fault of syntax
	versionDirs []int64         // the version folders, in rising order
	binding     *binding
	faults      dag.Faults
	models      []*Model // in rising order
	loading     bool     // Repository.load is at work on the folder, so an ensemble that has it as a step forms a cycle
}

// memberNames returns the model of each step, if the folder is that of an ensemble.
func (f *folder) memberNames() (names []string) {
	for _, step := range f.written.GetEnsembleScheduling().GetStep() {
		names = append(names, step.GetModelName())
	}
	return names
}

func (f *folder) faultf(at dag.Position, format string, args ...any) {
	f.faults.Addf(at, format, args...)
}

func (f *folder) warnf(at dag.Position, format string, args ...any) {
	f.faults = append(f.faults, dag.Fault{At: at, Message: fmt.Sprintf(format, args...), Warning: true})
}

// readFolder reads a model's folder. It returns nil for one that has neither a config nor a version.
func readFolder(ctx context.Context, store storage, dir, name string) *folder {
	f := &folder{storage: store, name: name, dir: join(dir, name)}
	f.path = join(f.dir, configFile)
	names, err := store.subfolders(f.dir)
	for _, name := range names {
		version, err := strconv.ParseInt(name, 10, 64)
		if err == nil && version >= 0 && strconv.FormatInt(version, 10) == name {
			f.versionDirs = append(f.versionDirs, version)
		}
	}
	slices.Sort(f.versionDirs)
	var text []byte
	if err == nil {
		text, err = store.readText(ctx, f.path, maxConfigBytes)
	}
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && f.versionDirs == nil:
		return nil
	case absent:
		f.written = &pb.ModelConfig{}
		f.path = f.dir
	case err != nil:
		f.faultf(f.at(), "%v", err)
	default:
		f.written, f.source, f.faults = parse(f.path, text)
	}
	return f
}

// servedVersions returns the versions that the version_policy serves. Git keeps no empty folder, so where there is no
// version folder, one is assumed.
func (f *folder) servedVersions() []int64 {
	policy := f.written.GetVersionPolicy()
	switch {
	case policy.GetSpecific() != nil:
		return f.specificVersions(policy.GetSpecific().GetVersions())
	case policy.GetLatest() != nil && policy.GetLatest().GetNumVersions() == 0:
		f.faultf(f.at("version_policy"), "version_policy serves no version: give latest a num_versions")
		return nil
	case f.versionDirs == nil:
		return []int64{1}
	case policy.GetAll() != nil:
		return f.versionDirs
	}
	count := max(1, int(policy.GetLatest().GetNumVersions()))
	return f.versionDirs[max(0, len(f.versionDirs)-count):]
}

// specificVersions returns those of the named versions that the folder has, in rising order.
func (f *folder) specificVersions(named []int64) (served []int64) {
	named = slices.Compact(slices.Sorted(slices.Values(named)))
	for _, version := range named {
		_, hasFolder := slices.BinarySearch(f.versionDirs, version)
		isAssumed := f.versionDirs == nil && version >= 0
		if hasFolder || isAssumed {
			served = append(served, version)
		}
	}
	at := f.at("version_policy")
	if len(served) == 0 {
		f.faultf(at, "version_policy names the versions %v, and the folder has %v", named, f.versionDirs)
	} else if len(served) < len(named) {
		f.warnf(at, "version_policy names the versions %v, and the folder has only %v of them", named, served)
	}
	return served
}

// checkLocal reports whether a file name in the config stays within the model's folder, and adds a fault if not.
func (f *folder) checkLocal(key, name string) bool {
	if !filepath.IsLocal(name) {
		f.faultf(f.at(key, name), "%s %q leads out of the model's folder", key, name)
	}
	return filepath.IsLocal(name)
}
