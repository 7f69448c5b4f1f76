package rowfile

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tutti-gateway/tutti/internal/codec/rowjson"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/userfile/datafile"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

var imageExtensions = []string{".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp"}

func namesImage(name string) bool {
	return slices.Contains(imageExtensions, strings.ToLower(filepath.Ext(name)))
}

// modeOf returns the type of the file that in reads, which is irregular if there is none.
func modeOf(in io.Reader) os.FileMode {
	file, ok := in.(*os.File)
	if !ok {
		return os.ModeIrregular
	}
	info, err := file.Stat()
	if err != nil {
		return os.ModeIrregular
	}
	return info.Mode()
}

// startsAsImage reports whether the input begins as an image does.
// It looks only at what one read gives, so that a line down a pipe does not wait for more.
func startsAsImage(in *bufio.Reader) bool {
	_, _ = in.Peek(1) // a later read meets the error again
	start, _ := in.Peek(in.Buffered())
	return pixels.Format(start) != "" && rowjson.CheckText("", start) != nil
}

// readFiles yields a whole file, an image or a document, as one row. Of a folder, it yields each file in order of name.
func (r *reader) readFiles(in io.Reader, folder bool) error {
	documents := r.Format == "document"
	switch {
	case len(r.Keep) > 0:
		return errNoFields
	case documents && !r.endpoint.TakesText():
		return fmt.Errorf("%w Lines or CSV", r.endpoint.Refusals.Text)
	case !documents && !r.endpoint.TakesBytes():
		return fmt.Errorf("an image, or a folder of them, needs an ensemble whose one required input is bytes, and %q is none: "+
			"for texts, add --format document", r.endpoint.Plan.Name())
	}
	if !folder {
		r.emitWhole(in)
		return nil
	}
	files, err := r.listFolder(documents)
	if err != nil {
		return err
	}
	for _, entry := range files {
		r.file = entry.Name()
		r.kept = appendField(nil, "_file", tensorjson.AppendString(nil, entry.Name()))
		if !r.emitFile(filepath.Join(r.Name, r.file)) {
			break
		}
	}
	return nil
}

// listFolder returns the folder's documents, or else its images, and warns of what it leaves out.
func (r *reader) listFolder(documents bool) ([]os.DirEntry, error) {
	entries, err := os.ReadDir(r.Name)
	if err != nil {
		return nil, err
	}
	var files []os.DirEntry
	others := 0
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue // such as what macOS keeps beside a photo
		}
		wanted := documents || namesImage(entry.Name())
		if wanted && !entry.IsDir() {
			files = append(files, entry)
		} else {
			others++
		}
	}

	endings := strings.Join(imageExtensions, ", ")
	switch {
	case len(files) == 0 && documents:
		return nil, errors.New("this folder has no files")
	case len(files) == 0:
		return nil, fmt.Errorf("no name in this folder ends in %s", endings)
	case others > 0 && documents:
		r.Warn(fmt.Sprintf("the folders in this one are left out (%d in all)", others))
	case others > 0:
		r.Warn(fmt.Sprintf("%d folders and files are left out, as only files that end in %s are read", others, endings))
	}
	return files, nil
}

func (r *reader) emitFile(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return r.emit(0, 0, nil, err)
	}
	defer func() { _ = file.Close() }() // it was only read
	return r.emitWhole(file)
}

func (r *reader) emitWhole(in io.Reader) bool {
	data, err := r.readWhole(in)
	if err != nil {
		return r.emit(0, 0, nil, err)
	}
	query, err := r.endpoint.DecodeText(data)
	return r.emit(0, len(data), query, err)
}

// readWhole returns a file's content. It decodes a document that is to be a text, and refuses one that is not plain.
func (r *reader) readWhole(in io.Reader) ([]byte, error) {
	isText := r.Format == "document" && !r.endpoint.TakesBytes()
	if isText {
		in = textfile.Reader(in)
	}
	data, err := io.ReadAll(io.LimitReader(in, int64(r.Limits.BodyBytes)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > r.Limits.BodyBytes {
		return nil, fmt.Errorf("the file is larger than the limit of %d bytes", r.Limits.BodyBytes)
	}
	if isText {
		return data, cmp.Or(datafile.CheckFormat(data), datafile.CheckMail(data))
	}
	return data, nil
}
