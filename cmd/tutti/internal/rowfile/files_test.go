package rowfile_test

import (
	"bytes"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/rowfile"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

const echo = `{version: 1, ensembles: {e: {inputs: {image: bytes}, outputs: {b: image}}}}`

func echoed(data string) string {
	return `"b":{"b64":"` + base64.StdEncoding.EncodeToString([]byte(data)) + "\"}}\n"
}

func openFolder(t *testing.T, files map[string]string) (dir string, folder *os.File) {
	t.Helper()
	dir = t.TempDir()
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	folder, err := os.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = folder.Close() })
	return dir, folder
}

func TestAnImageIsOneRow(t *testing.T) {
	file, _ := pixels.New(3, 2, 3).PNG()
	for _, c := range []struct{ name, content, want string }{
		{"stdin", string(file), "{" + echoed(string(file))},
		{"a.JPG", "a\nb", "{" + echoed("a\nb")},
		{"stdin", "BMW\nGIF89a", "{" + echoed("BMW") + "{" + echoed("GIF89a")},
	} {
		var out bytes.Buffer
		if _, err := runWith(t, echo, c.name, strings.NewReader(c.content), &out); err != nil || out.String() != c.want {
			t.Errorf("%q: %s, %v", c.content, &out, err)
		}
	}
	_, err := run(t, "a.png", bytes.NewReader(file), new(bytes.Buffer))
	dagtest.ExpectError(t, err, "one required input is bytes")
}

func TestADocumentIsOneRow(t *testing.T) {
	var out bytes.Buffer
	_, err := runAs(t, config, rowfile.Options{Name: "a.txt", Format: "document"}, strings.NewReader("\uFEFF{a}\r\n\r\nb"), &out)
	if err != nil || out.String() != `{"t":"{a}\r\n\r\nb","n":0}`+"\n" {
		t.Errorf("got %s, %v", &out, err)
	}
	dir, folder := openFolder(t, map[string]string{"b": "\xff\xfe\xe9\x00", "a.eml": "a\nb", "c.txt": "\xe9", ".hidden": ""})
	out.Reset()
	_, err = run(t, dir, folder, &out)
	dagtest.ExpectError(t, err, "add --format document")
	_, err = runAs(t, config, rowfile.Options{Name: dir, Format: "document"}, folder, &out)
	dagtest.ExpectError(t, err, `1 of 3 rows failed, first "c.txt": the text is not valid UTF-8`)
	if want := `{"_file":"a.eml","t":"a\nb","n":0}` + "\n" + `{"_file":"b","t":"é","n":0}` + "\n"; !strings.HasPrefix(out.String(), want) {
		t.Errorf("got %s", &out)
	}
}

func TestAFolderOfImages(t *testing.T) {
	dir, folder := openFolder(t, map[string]string{
		"c.png": "c", `a "1".jpeg`: "a", "b.gif": strings.Repeat("b", 1<<17+1), "notes.txt": "", "._c.png": "",
	})
	var out bytes.Buffer
	warnings, err := runWith(t, echo, dir, folder, &out)
	dagtest.ExpectError(t, err, `1 of 3 rows failed, first "b.gif"`)
	want := `{"_file":"a \"1\".jpeg",` + echoed("a") +
		`{"_file":"b.gif","error":"\"b.gif\": the file is larger than the limit of 131072 bytes"}` + "\n" +
		`{"_file":"c.png",` + echoed("c")
	if out.String() != want || len(warnings) != 1 || !strings.HasPrefix(warnings[0], "1 folders and files are left out") {
		t.Errorf("got %s%q", &out, warnings)
	}
}
