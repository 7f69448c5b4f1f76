package rest_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/vision/pixels"
)

const asForm = "multipart/form-data; boundary=edge"

// form joins names and values in turn. A name may go on into more of its part's header.
func form(fields ...string) string {
	var body strings.Builder
	for i := 0; i < len(fields); i += 2 {
		body.WriteString("--edge\r\nContent-Disposition: form-data; name=" + fields[i] + "\r\n\r\n" + fields[i+1] + "\r\n")
	}
	return body.String() + "--edge--\r\n"
}

func TestForms(t *testing.T) {
	handler := start(t)
	for _, c := range []struct {
		path   string
		fields []string
		status int
		want   string
	}{
		{"blob", []string{`data; filename="a.jpg"`, "a\xffb"}, 200, `{"data":{"b64":"Yf9i"}}`},
		{"blob", []string{"data", "\uFEFF", "data", ""}, 200, `{"data":[{"b64":"77u/"},{"b64":""}]}`},
		{"album", []string{"files", "a", `title; filename=""`, ""}, 200, `{"files":[{"b64":"YQ=="}],"title":null}`},
		{"album", []string{"files", "a", "title", "1", "files", "b"}, 200, `{"files":[{"b64":"YQ=="},{"b64":"Yg=="}],"title":"1"}`},
		{"shout", []string{"text", "\uFEFF{a", "tone", "x", "text", "\xff\xfeb\x00"}, 200, `{"loud":["{A","B"],"tone":["x","x"]}`},
		{"shout", []string{"text\r\nContent-Type: text/plain; charset=latin1", "\xe9", "_outputs", ` ["loud"]`}, 200, `{"loud":"É"}`},
		{"pair", []string{"v", " [1, 2]\n", "query", "q", "v", "[]"}, 200, `{"v":[[1,2],[]],"query":["q","q"]}`},
		{"blob", []string{"dta", "a"}, 400, `did you mean \"data\"?`},
		{"blob", nil, 400, `field \"data\" is missing`},
		{"blob", []string{"data\r\nContent-Transfer-Encoding: base64", "YQ=="}, 400, "is in base64"},
		{"blob", []string{"data", "", "data", "", "data", "", "data", "", "data", ""}, 413, "limit of 4 rows"},
		{"shout", []string{"text", "a\xff"}, 400, "not valid UTF-8"},
		{"shout", []string{"text", "a", "text", "a", "tone", "a", "tone", "a", "tone", "a"}, 400, "has 3 rows"},
		{"shout", []string{"text", "a", "_outputs", "none"}, 400, "one or more names"},
		{"shout", []string{"text", "a", "_parameters", "{}", "_parameters", "{}"}, 400, "given twice"},
		{"shout", []string{"text", "hang", "_parameters", `{"timeout_ms": 1}`}, 504, "timeout of 1ms"},
		{"words", []string{"v", "[\"caf\xe9\"]"}, 400, "not valid UTF-8 (at byte 5)"},
		{"words", []string{"v", `["\ud800"]`}, 400, "expected string[-1], written as JSON"},
		{"shout", []string{"text", "a", "_parameters", `{"timeout_ms": 1, "timeout_ms": 2}`}, 400,
			"_parameters: the JSON is not valid: a field is given twice"},
		{"pair", []string{"query", "q", "v", "[1,"}, 400, "expected fp32[-1], written as JSON"},
	} {
		got := post(t.Context(), handler, "/predict/"+c.path, asForm, form(c.fields...))
		if got.Code != c.status || !strings.Contains(got.Body.String(), c.want) {
			t.Errorf("%q: %d %s, want %d %s", c.fields, got.Code, got.Body, c.status, c.want)
		}
	}
}

func TestACutFormIsNeverTakenForFewerRows(t *testing.T) {
	handler := start(t)
	body := form("data", "a", "data", "b")
	for end := range len(body) - len("\r\n") {
		if got := post(t.Context(), handler, "/predict/blob", asForm, body[:end]); got.Code != http.StatusBadRequest {
			t.Errorf("%q: %d %s", body[:end], got.Code, got.Body)
		}
	}
}

func TestARawRequestGetsAnImageAsItIs(t *testing.T) {
	handler := start(t)
	file, _ := pixels.New(3, 2, 3).PNG()
	for _, media := range []string{"image/jpeg", "application/octet-stream", curl, ""} {
		got := post(t.Context(), handler, "/predict/blob", media, string(file))
		if got.Body.String() != string(file) || got.Header().Get("Content-Type") != "image/png" ||
			got.Header().Get("X-Content-Type-Options") != "nosniff" {
			t.Errorf("%q: %d %v", media, got.Code, got.Header())
		}
	}
	for _, text := range []string{"BMW", "<svg onload=alert(1)>"} {
		if got := post(t.Context(), handler, "/predict/blob", "image/svg+xml", text); got.Header().Get("Content-Type") != asJSON {
			t.Errorf("%s came back as %v", text, got.Header())
		}
	}
}

func FuzzForm(f *testing.F) {
	handler := start(f)
	f.Add(form("query", "q", "v", `[1, "NaN"]`, `v; filename="v"`, "null", "_outputs", `["v"]`))
	f.Fuzz(func(t *testing.T, body string) {
		got := post(t.Context(), handler, "/predict/pair", asForm, body)
		if got.Code == http.StatusInternalServerError || !json.Valid(got.Body.Bytes()) {
			t.Errorf("%d %s", got.Code, got.Body)
		}
	})
}
