package repository

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const maxLabelBytes = 64 << 20

// folder is what the versions of a model share.
type folder struct {
	source
	name, dir string
	written   *pb.ModelConfig // nil after a fault of syntax
	found     []int64         // the version folders, in rising order
	binding   *binding
	faults    dag.Faults
	models    []*Model // in rising order
	visiting  bool
}

func (f *folder) faultf(at dag.Position, format string, args ...any) {
	f.faults.Addf(at, format, args...)
}

func (f *folder) warnf(at dag.Position, format string, args ...any) {
	f.faults = append(f.faults, dag.Fault{At: at, Message: fmt.Sprintf(format, args...), Warning: true})
}

// subfolders follows links, and leaves out what is hidden.
func subfolders(dir string) (names []string, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil && info.IsDir() && entry.Name()[0] != '.' {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// readText refuses what is not a plain file, since a pipe would never end.
func readText(path string, limit int64) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file", path)
	}
	return textfile.Read(path, limit)
}

// readFolder returns nil for a folder that has neither a config nor a version.
func readFolder(dir, name string) *folder {
	f := &folder{name: name, dir: filepath.Join(dir, name)}
	f.path = filepath.Join(f.dir, configFile)
	names, err := subfolders(f.dir)
	for _, name := range names {
		if version, err := strconv.ParseInt(name, 10, 64); err == nil && version >= 0 && strconv.FormatInt(version, 10) == name {
			f.found = append(f.found, version)
		}
	}
	slices.Sort(f.found)
	var text []byte
	if err == nil {
		text, err = readText(f.path, maxConfigBytes)
	}
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && f.found == nil:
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

// versions returns those that the policy serves. Git keeps no empty folder, so where there is none, one is assumed.
func (f *folder) versions() []int64 {
	policy := f.written.GetVersionPolicy()
	named := slices.Compact(slices.Sorted(slices.Values(policy.GetSpecific().GetVersions())))
	switch {
	case policy.GetSpecific() != nil:
		served := slices.DeleteFunc(slices.Clone(named), func(v int64) bool {
			_, there := slices.BinarySearch(f.found, v)
			return v < 0 || !there && f.found != nil
		})
		if len(served) == 0 {
			f.faultf(f.at("version_policy"), "version_policy names the versions %v, and the folder has %v", named, f.found)
		} else if len(served) < len(named) {
			f.warnf(f.at("version_policy"), "version_policy names the versions %v, and the folder has only %v of them", named, served)
		}
		return served
	case policy.GetLatest() != nil && policy.GetLatest().GetNumVersions() == 0:
		f.faultf(f.at("version_policy"), "version_policy serves no version: give latest a num_versions")
	case f.found == nil:
		return []int64{1}
	case policy.GetAll() != nil:
		return f.found
	}
	return f.found[max(0, len(f.found)-max(1, int(policy.GetLatest().GetNumVersions()))):]
}

// local checks that a name in the config stays within the model's folder.
func (f *folder) local(key, name string) bool {
	if !filepath.IsLocal(name) {
		f.faultf(f.at(key, name), "%s %q leads out of the model's folder", key, name)
	}
	return filepath.IsLocal(name)
}

// within reports whether a file is still in a folder once all links are followed.
func within(path, dir string) bool {
	resolve := func(path string) string {
		path, _ = filepath.Abs(path) // a failure leaves it empty, which is within nothing
		path, _ = filepath.EvalSymlinks(path)
		return path
	}
	rest, err := filepath.Rel(resolve(dir), resolve(path))
	return err == nil && filepath.IsLocal(rest)
}

// readLabels follows no link out of the repository, since callers get to see the file's lines.
func (r *Repository) readLabels(m *Model) {
	read := map[string][]string{}
	for _, out := range m.Config.GetOutput() {
		name := out.GetLabelFilename()
		if name == "" || !m.local("label_filename", name) {
			continue
		}
		switch path := filepath.Join(m.dir, name); {
		case read[path] != nil:
			m.Labels[out.GetName()] = read[path]
		case !exists(path):
			m.missing = append(m.missing, name)
		case !within(path, r.Dir) && !within(path, m.dir):
			m.faultf(m.at("label_filename", name), "label_filename %q is a link that leads out of the repository", name)
		default:
			text, err := readText(path, maxLabelBytes)
			if err != nil {
				m.faultf(m.at("label_filename", name), "label_filename: %v", err)
			}
			for line := range strings.Lines(string(text)) {
				read[path] = append(read[path], strings.TrimRight(line, "\r\n"))
			}
			m.Labels[out.GetName()] = read[path]
			r.sources = append(r.sources, path)
		}
	}
}
