package rowfile_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/rowfile"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

const shop = `{version: 1, ensembles: {e: {inputs: {text: string, max_price: {type: fp64, default: 100}, count: {type: int64, default: 0}},
	outputs: {t: text, p: max_price}}}}`

type answer struct {
	T     string
	P     float64
	Error string
}

// answers reads a file at once and byte by byte, since the result must not depend on how a pipe delivers it.
func answers(t *testing.T, options rowfile.Options, content string) (rows []answer, err error) {
	t.Helper()
	var whole, dripped bytes.Buffer
	_, err = runAs(t, shop, options, strings.NewReader(content), &whole)
	_, drippedErr := runAs(t, shop, options, iotest.OneByteReader(strings.NewReader(content)), &dripped)
	if (err == nil) != (drippedErr == nil) || err == nil && whole.String() != dripped.String() {
		t.Errorf("%q gave %s%v at once, and %s%v byte by byte", content, &whole, err, &dripped, drippedErr)
	}
	for line := range bytes.Lines(whole.Bytes()) {
		var row answer
		if err := json.Unmarshal(line, &row); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		rows = append(rows, row)
	}
	return rows, err
}

func texts(list ...string) (rows []answer) {
	for _, text := range list {
		rows = append(rows, answer{T: text, P: 100})
	}
	return rows
}

func TestTablesAndJSONUnderAnyName(t *testing.T) {
	priced := []answer{{T: "a, b", P: 5}}
	for _, c := range []struct {
		content, extension string
		want               []answer
	}{
		{"id, text\n1, a\n2, \"a, b\" \n3, \" c \"", ".csv", texts("a", "a, b", " c ")},
		{"Ticket ID, Text\n1, a", ".csv", texts("a")},
		{"Text,Max Price\n\"a, b\",5", ".csv", priced},
		{"Price, net;Text;maxPrice\n1;a, b;5", ".csv", priced},
		{"ID\tText\r\n1\t\"one\ntwo\"\r\n2\tb\r\n", ".tsv", texts("one\ntwo", "b")},
		{"text\r\n\"one\n\ntwo\"\r\nb\r\n", ".tsv", texts("one\n\ntwo", "b")},
		{"text\nHallo, ich warte\na;b", ".csv", texts("Hallo, ich warte", "a;b")},
		{"id,text\n1,my 5\" screen\n2,\"Hi\n3,\"Great\" he said\n4,\"a, b\"\n5,\"\n6,c", ".csv",
			texts(`my 5" screen`, `"Hi`, `"Great" he said`, "a, b", `"`, "c")},
		{"\uFEFFid,text\r\n1,a\r\n\uFEFFid,text\r\n2,b\r\n", ".csv", texts("a", "b")},
		{"text\na\ntext\n\"text\"", ".csv", texts("a", "text")},
		{"id,text\n", ".csv", nil},
		{"sep=;\ntext;id\na, b;1", ".csv", texts("a, b")},
		{`[{"text": "a"}, {"text": "b", "id": 1}]`, ".json", texts("a", "b")},
		{"[\r\n  \"a\",\r\n  \"b\"\r\n]\r\n\uFEFF[\"c\"]", ".json", texts("a", "b", "c")},
		{"\n{\n  \"text\": \"a\"\n}\n{\n  \"text\": [\"b\", \"c\"]\n}\n", ".json", texts("a", "b", "c")},
		{`{"Text": "a, b", "Max Price": 5}`, ".jsonl", priced},
		{"[]", ".json", nil},
		{"id,text\n1,a\nID,Text\n2,b", ".csv", texts("a", "b")},
		{"| id | text |\n|---|:--|\n| 1 | a |", ".csv", texts("a")},
		{"\"\",\"text\",\"max_price\"\n\"1\",\"NA\",NA", ".csv", texts("NA")},
	} {
		for _, name := range []string{"a" + c.extension, "a.txt", "stdin"} {
			if got, err := answers(t, rowfile.Options{Name: name}, c.content); err != nil || !reflect.DeepEqual(got, c.want) {
				t.Errorf("%s with %q gave %+v, %v", name, c.content, got, err)
			}
		}
	}
}

func TestProseIsATextALine(t *testing.T) {
	for _, content := range []string{
		"Hello, world\nGoodbye, moon",
		"Please call, text, or email me\nThanks a lot",
		"I paid 1,000 dollars\nand got $2,500 back",
		"Es kostet 1,50 Euro\nEs kostet 2,50 Euro",
		"Dear Ann,\nDear Bo,",
		"\tIndented\n\ttwice",
		"\"Hello\", she said\n\"Bye\", he said",
		"你好,世界\n再见,朋友",
		"[URGENT] Help\n[1] A note",
		"BMW for sale\nMZ for sale",
		"Subject: a refund\nSubject: a parcel",
		`{"a":1,"b":2}` + "\n" + `{"a":3,"b":4}`,
		"text",
		"2024-01-02 10:00:00,123 INFO started\n2024-01-02 10:00:01,456 WARN slow",
		"hi,my parcel is late\nhello,i forgot my password\nwhere is my refund",
		"Received: the wrong item\nPlease help",
	} {
		got, err := answers(t, rowfile.Options{Name: "a.txt"}, content)
		if err != nil || !reflect.DeepEqual(got, texts(strings.Split(content, "\n")...)) {
			t.Errorf("%q gave %+v, %v", content, got, err)
		}
	}
	got, err := answers(t, rowfile.Options{Name: "a.txt", Format: "text"}, "id,text\n1,a")
	if err != nil || !reflect.DeepEqual(got, texts("id,text", "1,a")) {
		t.Errorf("with --format text: %+v, %v", got, err)
	}
}

func TestWhatIsNoTextIsNotAnsweredAsText(t *testing.T) {
	const mail = "From: a@example.com\nMIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=x\n\n--x\n\nHello\n--x--\n"
	for _, c := range []struct{ format, content, want string }{
		{"", "id,body\n1,hello\n", "looks like a table"},
		{"", "id, body\n1, hello\n", "looks like a table"},
		{"", "1\thello, you\n2\tbye\n", "looks like a table"},
		{"", "a fine film,good\nso dull,bad\n", "looks like a table"},
		{"", "body,id\n\"one\ntwo\",1\n", "looks like a table"},
		{"", "ticket number, text\nT-1, hello\n", "looks like a table"},
		{"", "My tickets\n\nid,text\n1,hello\n", "other lines above its header"},
		{"", "My tickets\nid, text\n1, hello\n", "other lines above its header"},
		{"", "id,text\ntext,id\n", "columns in another order"},
		{"", "text,max_prize\na,5\n", `did you mean "max_price"?`},
		{"", "text,Max Price (EUR)\na,5\n", `did you mean "max_price"?`},
		{"", "id\ttext\n1\t\"Hi\n2\tsize 5\"\n", "line 2: a cell opens a quote that may be closed on line 3"},
		{"", strings.Repeat("my parcel is late, 0.5\n", 12), "looks like a table"},
		{"", "\"text\"\n\"1\",\"a\"\n", "row.names = FALSE"},
		{"", "\"text\"\t\"n\"\n\"1\"\t\"a\"\t3\n", "row.names = FALSE"},
		{"", "PAR1\x15\x04\x15\x10\x00", "parquet"},
		{"csv", "\x1f\x8b\x08\x00\x00\x00", "application/gzip"},
		{"text", "\x08\x0a\x12\x07pytorch\n", "binary file"},
		{"", "%PDF-1.4\n1 0 obj\n", "application/pdf"},
		{"", mail, "this is a mail"},
		{"document", mail, "MIME mail in several parts"},
		{"document", "%PDF-1.4\n1 0 obj\n", "application/pdf"},
	} {
		rows, err := answers(t, rowfile.Options{Name: "stdin", Format: c.format}, c.content)
		dagtest.ExpectError(t, err, c.want)
		if len(rows) > 0 && rows[0].Error == "" {
			t.Errorf("%q was answered with %+v", c.content, rows)
		}
	}
}

func TestNumbers(t *testing.T) {
	for _, c := range []struct {
		decimal, content string
		last             float64
		fault            string
	}{
		{"", "text,max_price\na,1.234", 1.234, ""},
		{"", "text\tmax_price\na\t1.234", 1.234, ""},
		{"", "text,max_price\na,\"1,234.5\"", 1234.5, ""},
		{"", "text,max_price\na,0.5\nb,\"1,234\"", 1234, ""},
		{"", "text;max_price\na;-12,5", -12.5, ""},
		{"", "text;max_price\na;1.234.567", 1234567, ""},
		{"", "text;max_price\na;1\u00a0234,5", 1234.5, ""},
		{"", "text;max_price\na;1,5E+03", 1500, ""},
		{"", "text;max_price\na;0,5\nb;1.234", 1234, ""},
		{"", "text;max_price\na;0.125\nb;1.234", 1.234, ""},
		{".", "text;max_price\na;1.234", 1.234, ""},
		{",", "text;max_price\na;1.234", 1234, ""},
		{"", "text;max_price\na;1.234", 0, `line 2: column "max_price": the decimal mark is not clear, as "1.234" may be 1.234 or 1234`},
		{"", "text,max_price\na,\"1,234\"", 0, "may be 1234 or 1.234"},
		{"", "text\tcount\na\t1.000", 0, "may be 1.000 or 1000"},
		{"", "text\tmax_price\na\t1.234\nb\t0,5", 0, `line 3: column "max_price": the decimal mark is not clear`},
		{"", "text;max_price\na;1,2,3", 0, `but got "1,2,3"`},
	} {
		got, err := answers(t, rowfile.Options{Name: "a.csv", Decimal: c.decimal}, c.content)
		if c.fault != "" {
			dagtest.ExpectError(t, err, c.fault)
		} else if err != nil || got[len(got)-1].P != c.last {
			t.Errorf("%q gave %+v, %v", c.content, got, err)
		}
	}
}

func TestAListMayBeLongerThanALine(t *testing.T) {
	var out bytes.Buffer
	list := "[" + strings.Repeat(`{"text": "a"}, `, 20_000) + `"b"]`
	if _, err := run(t, "stdin", strings.NewReader(list), &out); err != nil || bytes.Count(out.Bytes(), []byte("\n")) != 20_001 {
		t.Errorf("%v, and wrote %d bytes", err, out.Len())
	}
}

func TestEveryFormatIsAnsweredBeforeItsEnd(t *testing.T) {
	for _, start := range []string{
		"a\n", "a\r\n", "id,text\r1,\"a\"\r", `{"text": "a"}` + "\n",
		"{\n\"text\": \"a\"\n}\n", "[\n{\"text\": \"a\"},\n",
	} {
		synctest.Test(t, func(t *testing.T) {
			in, feed := io.Pipe()
			answers, out := io.Pipe()
			go func() { _, _ = run(t, "stdin", in, out) }()
			_, _ = io.WriteString(feed, start)
			if line, _ := bufio.NewReader(answers).ReadString('\n'); line != `{"t":"a","n":0}`+"\n" {
				t.Errorf("%q gave %q", start, line)
			}
			_ = feed.Close()
			synctest.Wait()
		})
	}
}

// writeFiles has Python's csv and json modules save random rows. A CSV cell is quoted if it has spaces at an end, which are
// otherwise dropped. A tab and a line break in one TSV file would make it ambiguous.
const writeFiles = `
import base64, csv, io, json, random
rng = random.Random(6)
files = []
for _ in range(300):
    separator, extension = rng.choice([(",", ".csv"), (";", ".csv"), ("|", ".csv"), ("\t", ".tsv"), (None, ".json")])
    pieces = ["a", "text", "é", "猫", " ", ",", ", ", ";", "|", '"', '""', "'", "\\", "\n", "1", "{", "["] + ["\t"] * (separator != "\t")
    cell = lambda: rng.choice(pieces[:4]) + "".join(rng.choices(pieces, k=rng.randrange(6)))
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
    text = lambda: "x" + (cell().strip() if quoting == csv.QUOTE_MINIMAL else cell())
    names = rng.sample(["id", "max_price", "note"], rng.randrange(4)) + ["text"]
    rng.shuffle(names)
    makers = {"id": lambda: rng.randrange(99), "max_price": lambda: round(rng.uniform(-1e4, 1e4), 2), "note": cell, "text": text}
    rows = [{name: makers[name]() for name in names} for _ in range(rng.randrange(1, 5))]
    out = io.StringIO(newline="")
    if separator:
        writer = csv.DictWriter(out, names, delimiter=separator, quoting=quoting)
        writer.writeheader()
        writer.writerows(rows)
    else:
        indent = rng.choice([None, 2])
        for value in rng.choice([[rows], rows]):
            print(json.dumps(value, indent=indent, ensure_ascii=rng.random() < 0.5), file=out)
    content = out.getvalue().replace("\r\n", rng.choice(["\r\n", "\n", "\r"])).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    want = [{"t": row["text"], "p": row.get("max_price", 100)} for row in rows]
    files.append({"name": rng.choice(["a" + extension, "a.txt", "stdin"]), "content": base64.b64encode(content).decode(), "want": want})
print(json.dumps(files))
`

func TestFilesThatPythonWrites(t *testing.T) {
	var files []struct {
		Name    string
		Content []byte
		Want    []answer
	}
	if err := json.Unmarshal(testenv.Python(t, nil, "-c", writeFiles), &files); err != nil || len(files) == 0 {
		t.Fatal(err)
	}
	for _, file := range files {
		got, err := answers(t, rowfile.Options{Name: file.Name}, string(file.Content))
		if err != nil || !reflect.DeepEqual(got, file.Want) {
			t.Errorf("%s with %q gave %+v, %v, and Python wrote %+v", file.Name, file.Content, got, err, file.Want)
		}
	}
}
