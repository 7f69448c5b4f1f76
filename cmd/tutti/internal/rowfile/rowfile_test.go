package rowfile_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/rowfile"
	"github.com/tutti-gateway/tutti/configs"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const config = `{version: 1, ensembles: {e: {inputs: {text: string, count: {type: int64, default: 0}}, outputs: {t: text, n: count}}}}`

func run(t *testing.T, name string, in io.Reader, out io.Writer) (warnings []string, err error) {
	t.Helper()
	return runWith(t, config, name, in, out)
}

func runWith(t *testing.T, config, name string, in io.Reader, out io.Writer) (warnings []string, err error) {
	t.Helper()
	return runAs(t, config, rowfile.Options{Name: name}, in, out)
}

func runAs(t *testing.T, config string, options rowfile.Options, in io.Reader, out io.Writer) (warnings []string, err error) {
	t.Helper()
	limits := gateway.DefaultLimits()
	limits.BodyBytes = 1 << 17
	limits.TextBytes = 100
	loaded, err := configs.Load(t.Context(), testenv.File(t, "c.yaml", config), configs.Options{})
	if err != nil {
		return nil, err
	}
	service := gateway.New(limits)
	if err := service.Start(t.Context(), loaded); err != nil {
		return nil, err
	}
	defer service.Close()
	lease, _ := service.Admit(nil, "")
	defer lease.Release()
	options.Limits = limits
	options.Warn = func(m string) { warnings = append(warnings, m) }
	err = rowfile.Run(t.Context(), lease, in, out, options)
	return warnings, err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const want = `{"t":"a, b","n":0}` + "\n" + `{"t":"é","n":0}` + "\n"
	for _, c := range []struct{ name, content, warning string }{
		{"a.txt", "a, b\né", ""},
		{"a.TXT", "\uFEFFa, b\r\né\r\n\r\n", ""},
		{"a.txt", "\xff\xfea\x00,\x00 \x00b\x00\r\x00\xe9\x00", ""},
		{"stdin", "a, b\n \né\n", "(1 in all): if the file is one text, add --format document"},
		{"stdin", `{"text": "a, b"}` + "\n" + `{"text": "é", "count": null}`, ""},
		{"a.jsonl", `{"text": ["a, b", "é"], "id": 7}`, `"id" is left out`},
		{"a.csv", "text\n\"a, b\"\né\n", ""},
		{"a.csv", "\uFEFFid;Text ;count\r\n1;a, b;\r\n;;\r\n2;é;0\r\n", `"id" is left out`},
		{"a.csv", "text,output\n\"a, b\",x\né,y", `"output" is left out`},
		{"a.tsv", "text\n\"a, b\"\né", ""},
		{"a.csv", "sep=;\rtext\ra, b\ré\r", ""},
		{"a.tsv", "count\ttext\t\n0\ta, b\t\n0\té\n", ""},
	} {
		var out bytes.Buffer
		warnings, err := run(t, c.name, strings.NewReader(c.content), &out)
		if err != nil || out.String() != want || (c.warning == "") != (warnings == nil) ||
			!strings.Contains(strings.Join(warnings, "\n"), c.warning) {
			t.Errorf("%q: %v, warned %q, wrote\n%s", c.content, err, warnings, &out)
		}
	}
}

func TestABadRowGetsALineAndTheRestGoOn(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"a.txt", "a\n\xff\nb", "line 2: the text is not valid UTF-8"},
		{"a.txt", "a\n" + strings.Repeat("x", 101) + "\nb", "line 2: input \"text\" has a text of 101 bytes"},
		{"a.jsonl", `{"text": "a"}` + "\n{\"text\"\n" + `{"text": "b"}`, "line 2: the JSON is not valid"},
		{"a.jsonl", `{"text": "a"}` + "\n{\"text\": null}\n" + `{"text": "b"}`, "line 2: input \"text\" is missing or null"},
		{"a.jsonl", `{"text": "a"}` + "\n{\"text\": \"x\", \"counts\": 1}\n" + `{"text": "b"}`, `did you mean "count"?`},
		{"a.csv", "text,id\na,1\n\"a \\\"b\\\"\",2\nb,3", `line 3: a quote mark is escaped as \"`},
		{"a.csv", "text,id,note\na,,\nhello, world,1,\nb,,", "line 3: there are 4 cells, and the header has 3"},
		{"a.tsv", "text\na\nx\ty\nb", "line 3: there are 2 cells, and the header has 1"},
		{"a.json", "[\n\"a\",\n{\n\"text\": 1\n},\n\"b\"]", `line 3: input "text": expected string`},
		{"a.csv", "text;count\na;0\n\"x\ny\";1,5\nb;0", `line 3: column "count": expected int64`},
	} {
		var out bytes.Buffer
		_, err := run(t, c.name, strings.NewReader(c.content), &out)
		dagtest.ExpectError(t, err, "1 of 3 rows failed", c.want)
		lines := strings.Split(out.String(), "\n")
		if len(lines) != 4 || !strings.HasPrefix(lines[1], `{"error":"line `) || lines[2] != `{"t":"b","n":0}` {
			t.Errorf("%q gave\n%s", c.content, &out)
		}
	}
}

func TestKeptFieldsLeadEachLine(t *testing.T) {
	for _, c := range []struct{ name, keep, content, want, fault string }{
		{"a.jsonl", "id", "\uFEFF" + `{"text": "a", "id": 12345678901234567890123}`, `{"id":12345678901234567890123,"t":"a","n":0}`, ""},
		{"a.jsonl", "id text", `{"text": "a", "id": null}`, `{"id":null,"text":"a","t":"a","n":0}`, ""},
		{"a.jsonl", "id", `{"id": "x", "text": 1}`, `{"id":"x","error":`, "expected string"},
		{"a.jsonl", "id", `{"text": "a"}`, `{"error":`, `line 1: there is no field "id" to keep`},
		{"a.csv", "id", "text;ID\r\na;007\r\nb;\"\"\"\"", `{"id":"007","t":"a","n":0}` + "\n" + `{"id":"\"","t":"b","n":0}`, ""},
		{"a.tsv", "id", "text\tid\na\nb\t2", `keep"}` + "\n" + `{"id":"2","t":"b","n":0}`, `line 2: there is no cell "id"`},
		{"a.csv", "id", "text\na", "", `the header has no column "id" to keep`},
		{"a.txt", "id", "a", "", "--keep needs rows with fields"},
		{"a.jsonl", "t", "", "", `has a field "t" of its own`},
		{"a.jsonl", "id id", "", "", "named twice"},
	} {
		var out bytes.Buffer
		warnings, err := runAs(t, config, rowfile.Options{Name: c.name, Keep: strings.Fields(c.keep)}, strings.NewReader(c.content), &out)
		if (err == nil) != (c.fault == "") || !strings.Contains(fmt.Sprint(err), c.fault) ||
			!strings.Contains(out.String(), c.want) || warnings != nil {
			t.Errorf("%q gave %s, %q, %v", c.content, &out, warnings, err)
		}
	}
}

func TestQuotesAndHeaders(t *testing.T) {
	for _, c := range []struct{ name, content, want, warning string }{
		{"a.tsv", "text\na 5\" nail\n\"Great\" he said\n\"a \"\"b\"\"\"", `a 5\" nail|\"Great\" he said|a \"b\"|`, ""},
		{"a.csv", "text\na\n\"\"\n", "a||", ""},
		{"stdin", "text\na, b", "a, b|", "is read as the header"},
	} {
		var out bytes.Buffer
		warnings, err := run(t, c.name, strings.NewReader(c.content), &out)
		got := strings.NewReplacer(`{"t":"`, "", `","n":0}`+"\n", "|").Replace(out.String())
		if err != nil || got != c.want || !strings.Contains(strings.Join(warnings, ""), c.warning) {
			t.Errorf("%q gave %s, %q, %v", c.content, got, warnings, err)
		}
	}
}

func TestFilesThatCannotBeRead(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"a.csv", "My tickets\ntext\na", `line 1: the header has no column "text"`},
		{"a.csv", "Text,TEXT\na,b", "two columns"},
		{"a.csv", "text\n\"" + strings.Repeat("a\n", 1<<17), "line 2: the record is longer than the limit"},
		{"a.txt", "a\n" + strings.Repeat("a", 1<<18), "line 2 is longer than the limit"},
		{"a.txt", "a\x00b\x00\n\x00", "not UTF-8 text"},
		{"stdin", "{Ticket 7} Hello", "add --format text or --format document"},
		{"a.json", "[\n{\"text\": \"a\"},\n]", "line 3: the JSON is not valid"},
		{"a.json", "[\n{\"text\": \"a\"},\n", "line 2: the JSON is not valid: it ends too soon"},
		{"a.json", "[\"a\",\n\"" + strings.Repeat("a", 1<<19), "line 2: the record is longer than the limit"},
	} {
		_, err := run(t, c.name, strings.NewReader(c.content), io.Discard)
		dagtest.ExpectError(t, err, c.want)
	}
}

func TestRowsKeepTheirOrderAndTheirOwnOptions(t *testing.T) {
	var in, want, out bytes.Buffer
	for i := range 5000 {
		if i%97 == 0 {
			fmt.Fprintf(&in, `{"text": "x", "count": %d, "_outputs": ["n"]}`+"\n", i)
			fmt.Fprintf(&want, `{"n":%d}`+"\n", i)
		} else {
			fmt.Fprintf(&in, `{"text": "%d"}`+"\n", i)
			fmt.Fprintf(&want, `{"t":"%d","n":0}`+"\n", i)
		}
	}
	if _, err := run(t, "a.jsonl", &in, &out); err != nil || out.String() != want.String() {
		t.Errorf("%v, and wrote %d bytes of %d", err, out.Len(), want.Len())
	}
}

func TestAPipeIsAnsweredAsItComesAndReadNoFurtherThanNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, feed := io.Pipe()
		answers, out := io.Pipe()
		done := make(chan error)
		go func() {
			_, err := run(t, "stdin", in, out)
			done <- err
		}()
		_, _ = io.WriteString(feed, "first\n")
		if line, _ := bufio.NewReader(answers).ReadString('\n'); line != `{"t":"first","n":0}`+"\n" {
			t.Errorf("got %q", line)
		}
		var fed atomic.Int64
		go func() {
			for ; fed.Load() < 100_000; fed.Add(1) {
				if _, err := io.WriteString(feed, "more\n"); err != nil {
					return
				}
			}
		}()
		synctest.Wait()
		if fed.Load() > 2000 {
			t.Errorf("%d rows were read while nobody took the answers", fed.Load())
		}
		_ = answers.Close()
		if err := <-done; !errors.Is(err, io.ErrClosedPipe) {
			t.Errorf("got %v", err)
		}
		_ = in.Close()
	})
}

func FuzzFiles(f *testing.F) {
	names := []string{"stdin", "a.txt", "a.jsonl", "a.csv", "a.tsv"}
	for i, content := range []string{
		"\xff\xfea\x00", "a\r\nb", `{"text": ["a"], "id": 1}`, "sep=;\ntext;count\n\"a\"\"\";2", "text\tcount\n\"a\t1",
	} {
		f.Add(uint8(i), content)
	}
	f.Add(uint8(0), "[\n{\"text\": \"a\"},\n\"b\"]")
	f.Add(uint8(1), "id, text\n1, \"a\n2,\"b\" c\nid,text")
	f.Fuzz(func(t *testing.T, name uint8, content string) {
		var out bytes.Buffer
		_, _ = run(t, names[int(name)%len(names)], strings.NewReader(content), &out)
		for line := range bytes.Lines(out.Bytes()) {
			if !json.Valid(line) {
				t.Errorf("it wrote %q", line)
			}
		}
	})
}
