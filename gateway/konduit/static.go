package konduit

import (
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

// staticFiles serves a config's static content.
type staticFiles struct {
	service *gateway.Service
	// root is the folder that has the files.
	root string
	// urlPrefix starts and ends with a slash.
	urlPrefix string
	indexPage string
}

func newStaticFiles(service *gateway.Service, server *konduitfile.Server) staticFiles {
	route := path.Join("/", strings.TrimSuffix(server.StaticContentURL, "*"))
	return staticFiles{
		service:   service,
		root:      server.StaticContentRoot,
		urlPrefix: strings.TrimSuffix(route, "/") + "/",
		indexPage: server.StaticContentIndexPage,
	}
}

// serve answers a request if it is for one of the files, and reports whether it was.
func (f staticFiles) serve(c *gin.Context) bool {
	name, hasPrefix := strings.CutPrefix(c.Request.URL.Path+"/", f.urlPrefix)
	isRead := c.Request.Method == http.MethodGet || c.Request.Method == http.MethodHead
	if !hasPrefix || !isRead {
		return false
	}
	file, info := f.open(path.Join(".", name))
	if file == nil {
		return false
	}
	defer file.Close() //nolint:errcheck // it was only read

	if err := f.authorize(c); err != nil {
		web.Fail(c, err)
		return true
	}
	http.ServeContent(c.Writer, c.Request, info.Name(), info.ModTime(), file)
	return true
}

// authorize refuses a caller who may not call the pipeline.
func (f staticFiles) authorize(c *gin.Context) error {
	grant, err := f.service.Identify(web.Caller(door, c))
	if err != nil {
		return err
	}
	return grant.Allows(konduitfile.Ensemble)
}

// open returns a regular file, or the index page of a folder, or nil. No path or link leads out of the root.
func (f staticFiles) open(name string) (*os.File, fs.FileInfo) {
	root, err := os.OpenRoot(f.root)
	if err != nil {
		return nil, nil
	}
	defer root.Close() //nolint:errcheck // it was only read
	info, err := root.Stat(name)
	if err == nil && info.IsDir() {
		name = path.Join(name, f.indexPage)
		info, err = root.Stat(name)
	}
	if err != nil || !info.Mode().IsRegular() {
		return nil, nil
	}
	file, _ := root.Open(name) // nil if it cannot be read
	return file, info
}
