package repository

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/tutti-gateway/tutti/internal/fetch/s3"
)

const maxLabelBytes = 64 << 20

// readLabels fills the model's Labels. It follows no link out of the repository, since callers get to see the file's
// lines.
func (r *Repository) readLabels(ctx context.Context, m *Model) {
	linesByPath := map[string][]string{}
	for _, out := range m.Config.GetOutput() {
		name := out.GetLabelFilename()
		if name == "" || !m.checkLocal("label_filename", name) {
			continue
		}
		switch path := join(m.dir, name); {
		case linesByPath[path] != nil:
			m.Labels[out.GetName()] = linesByPath[path]
		case !m.storage.exists(path):
			m.missingFiles = append(m.missingFiles, name)
		case !s3.IsRef(path) && !isWithin(path, r.Dir) && !isWithin(path, m.dir):
			m.faultf(m.at("label_filename", name), "label_filename %q is a link that leads out of the repository", name)
		default:
			text, err := m.storage.readText(ctx, path, maxLabelBytes)
			if err != nil {
				m.faultf(m.at("label_filename", name), "label_filename: %v", err)
			}
			for line := range strings.Lines(string(text)) {
				linesByPath[path] = append(linesByPath[path], strings.TrimRight(line, "\r\n"))
			}
			m.Labels[out.GetName()] = linesByPath[path]
			r.sources = append(r.sources, path)
		}
	}
}

// isWithin reports whether a file is still in a folder once all links are followed.
func isWithin(path, dir string) bool {
	resolve := func(path string) string {
		path, _ = filepath.Abs(path) // a failure leaves it empty, which is within nothing
		path, _ = filepath.EvalSymlinks(path)
		return path
	}
	rest, err := filepath.Rel(resolve(dir), resolve(path))
	return err == nil && filepath.IsLocal(rest)
}
