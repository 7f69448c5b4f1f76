package repository

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/tutti-gateway/tutti/internal/fetch/s3"
)

const (
	onnxBackend      = "onnxruntime"
	pythonBackend    = "python"
	ensemblePlatform = "ensemble"
)

// fileFormat is the default name of a model's file, and the names that a config has for what runs that file.
type fileFormat struct{ file, backend, platform string }

var fileFormats = []fileFormat{
	{file: "model.onnx", backend: onnxBackend, platform: "onnxruntime_onnx"},
	{file: "model.py", backend: pythonBackend},
	{file: "model.plan", backend: "tensorrt", platform: "tensorrt_plan"},
	{file: "model.pt", backend: "pytorch", platform: "pytorch_libtorch"},
	{file: "model.savedmodel", backend: "tensorflow", platform: "tensorflow_savedmodel"},
	{file: "model.graphdef", backend: "tensorflow", platform: "tensorflow_graphdef"},
	{file: "model.xml", backend: "openvino"},
}

// matches reports whether a model has the format. The first that its config gives of a backend, a platform and a file
// name decides, or else the files of the version's folder.
func (f fileFormat) matches(m *Model) bool {
	c := m.Config
	switch {
	case c.GetBackend() != "":
		platformAgrees := c.GetPlatform() == f.platform || c.GetPlatform() == "" || f.platform == ""
		return c.GetBackend() == f.backend && platformAgrees
	case c.GetPlatform() != "":
		return c.GetPlatform() == f.platform
	case c.GetDefaultModelFilename() != "":
		return filepath.Ext(c.GetDefaultModelFilename()) == filepath.Ext(f.file)
	}
	return m.storage.exists(join(m.dir, m.Version, f.file))
}

// chooseBackend fills in the backend, the platform and the file from each other, or else from the files that are there.
func (m *Model) chooseBackend() {
	c := m.Config
	if m.isEnsemble() {
		c.Platform = cmp.Or(c.GetPlatform(), ensemblePlatform)
		return
	}
	at := slices.IndexFunc(fileFormats, func(f fileFormat) bool { return f.matches(m) })
	if at < 0 {
		if c.GetBackend() == onnxBackend {
			m.faultf(m.at("platform"), "platform %q does not go with the backend %s", c.GetPlatform(), onnxBackend)
		}
		return
	}
	format := fileFormats[at]
	c.Backend = format.backend
	c.Platform = cmp.Or(c.GetPlatform(), format.platform)
	c.DefaultModelFilename = cmp.Or(c.GetDefaultModelFilename(), format.file)
}

// file returns the path of the model's file, relative to the model's folder.
func (m *Model) file() string {
	file := filepath.Join(m.Version, cmp.Or(m.Config.GetDefaultModelFilename(), "model.*"))
	if m.Config.GetBackend() == onnxBackend && m.storage.isDir(join(m.dir, file)) {
		return filepath.Join(file, "model.onnx")
	}
	return file
}

func (m *Model) absoluteFile() string { return absolute(join(m.dir, m.file())) }

func (m *Model) lacksFile() bool { return !m.storage.exists(join(m.dir, m.file())) }

// absolute returns a path as an absolute one, or as it is if it is in a bucket or the working directory is not known.
func absolute(path string) string {
	resolved, err := filepath.Abs(path)
	if err != nil || s3.IsRef(path) {
		return path
	}
	return resolved
}
