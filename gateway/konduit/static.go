package konduit

import (
	"cmp"
	"io/fs"
	"net/http"
	"os"
	"path"
	"strings"

	"github.com/gin-gonic/gin"

	"github.com/tutti-gateway/tutti/configs/konduitfile"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/internal/web"
)

// folder is a config's static content.
type folder struct {
	service *gateway.Service
	// prefix starts and ends with a slash.
	root, prefix, index string
}

func newFolder(service *gateway.Service, server *konduitfile.Server) folder {
	prefix := strings.TrimSuffix(path.Join("/", strings.TrimSuffix(server.StaticContentURL, "*")), "/") + "/"
	return folder{service, server.StaticContentRoot, prefix, server.StaticContentIndexPage}
}

// serve reports whether the request was for one of the files. No path or link leads out of the folder.
func (f folder) serve(c *gin.Context) bool {
	name, inside := strings.CutPrefix(c.Request.URL.Path+"/", f.prefix)
	if !inside || c.Request.Method != http.MethodGet && c.Request.Method != http.MethodHead {
		return false
	}
	file, info := f.open(path.Join(".", name))
	if file == nil {
		return false
	}
	defer file.Close() //nolint:errcheck // it was only read
	grant, err := f.service.Identify(web.Caller(door, c))
	err = cmp.Or(err, grant.Allows(konduitfile.Ensemble))
	if err != nil {
		web.Fail(c, err)
	} else {
		http.ServeContent(c.Writer, c.Request, info.Name(), info.ModTime(), file)
	}
	return true
}

// open returns a regular file, or the index page of a folder, or nil.
func (f folder) open(name string) (*os.File, fs.FileInfo) {
	root, err := os.OpenRoot(f.root)
	if err != nil {
		return nil, nil
	}
	defer root.Close() //nolint:errcheck // it was only read
	info, err := root.Stat(name)
	if err == nil && info.IsDir() {
		name = path.Join(name, f.index)
		info, err = root.Stat(name)
	}
	if err != nil || !info.Mode().IsRegular() {
		return nil, nil
	}
	file, _ := root.Open(name) // nil if it cannot be read
	return file, info
}
