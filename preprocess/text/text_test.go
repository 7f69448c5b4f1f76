package text_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv/steptest"
	"github.com/tutti-gateway/tutti/preprocess/text"
)

func row(s string) string {
	quoted, _ := json.Marshal(s)
	return `{"text": ` + string(quoted) + `}`
}

func onText(kind dag.Kind, keys, outputs string) steptest.Step {
	return steptest.Of(kind, "text: string", keys, outputs)
}

func ask(t *testing.T, step steptest.Step, request string) (string, error) {
	t.Helper()
	return dagtest.Ask(t, dagtest.Open(t, step.Config(), step.Kind), request)
}

func TestTemplate(t *testing.T) {
	steptest.Of(text.TemplateKind, `q: string, docs: "string[-1]", n: "fp32[-1]", tone: {type: string, optional: true}`,
		`template: "{{tone}}: {{ q }}\n{{docs}} ({{n}}) {{q}}", join: "|", defaults: {tone: plain}`, "text:string").Run(t,
		`{"q": "why", "docs": ["a","b"], "n": [0.1,2,"NaN"], "tone": "dry"}`, row("dry: why\na|b (0.1|2|NaN) why"),
		`{"q": "{{tone}} ${HOME} %s", "docs": [], "n": []}`, row("plain: {{tone}} ${HOME} %s\n () {{tone}} ${HOME} %s"))
	steptest.Of(text.TemplateKind, `été: bool, one: "int64[1]"`, `template: '\{{x}} {"a": {"b": {{one}}}} {{{été}}}'`, "text:string").Run(t,
		`{"été": true, "one": [3]}`, row(`{{x}} {"a": {"b": 3}} {true}`))
}

func TestTemplateWiresStepOutputs(t *testing.T) {
	plan := dagtest.Open(t, `
version: 1
ensembles:
  e:
    inputs: {text: string}
    steps:
      - {name: loud, kind: clean, case: upper}
      - {name: quiet, kind: clean, case: lower}
      - {name: both, kind: template, template: "{{loud.text}} {{text}}"}
    outputs: {text: both.text}`, text.CleanKind, text.TemplateKind)
	dagtest.Expect(t, plan, row("Hi"), row("HI hi"))
}

func TestTemplateRefusals(t *testing.T) {
	for keys, want := range map[string]string{
		`template: "{{ text | upper }}"`:              "is not a placeholder",
		`template: "a {{text"`:                        "is not a placeholder",
		`template: "{{txet}}"`:                        `did you mean "text"`,
		`template: "{{list}}"`:                        "say what goes between its items",
		`template: "{{raw}}"`:                         "cast it to string",
		`template: "{{grid}}", join: ""`:              "reshape it first",
		`template: "{{text}}", defaults: {txt: none}`: `unknown placeholder "txt"`,
		`template: "{{txt}}", defaults: {txt: none}`:  `"txt" is not wired`,
	} {
		steptest.Refused(t, text.TemplateKind, `text: string, list: "string[-1]", raw: bytes, grid: "fp32[2,2]"`, keys, want)
	}
}

func TestClean(t *testing.T) {
	for _, c := range [][3]string{
		{"trim: true", "\u00a0 a  b\n", "a  b"},
		{"trim: false, collapse_whitespace: true", " a \t\r\n b\u3000", " a b "},
		{"case: lower", "ΟΔΟΣ İ", "οδος i\u0307"},
		{"case: upper", "straße", "STRASSE"},
		{"case: fold", "Straße", "strasse"},
		{"normalize: nfc", "e\u0301", "é"},
		{"normalize: nfd", "é", "e\u0301"},
		{"normalize: nfkc", "ﬁ１ｶﾞ", "fi1ガ"},
		{"normalize: nfkd, case: lower", "ℌé", "he\u0301"},
		{"strip_accents: true", "Crème brûlée, 한글, ø", "Creme brulee, 한글, ø"},
		{"strip_control: true", "\ufeffa\x00b\u200b\u202e\tc\nd 👩\u200d🚀", "ab\tc\nd 👩\u200d🚀"},
		{"unify_line_ends: true", "a\r\nb\rc\u2028d", "a\nb\nc\nd"},
		{"strip_html: true", `<p title="a>b">x &amp;amp; <b>y</b>z</p><p>caf&eacute;<br/>1 < 2</p>`, "x &amp; yz\ncafé\n1 < 2"},
		{"strip_html: true", `a<script>if (a<b) "</p>"</script><!-- no --><STYLE>p{}</STYLE><script/>b<td>c`, "ab\nc"},
		{"max_chars: 3", "é🙂a", "é🙂a"},
	} {
		onText(text.CleanKind, c[0], "text:string").Run(t, row(c[1]), row(c[2]), row(""), row(""))
	}
	steptest.Of(text.CleanKind, `text: "string[-1]"`, "case: upper", "text:string[-1]").Run(t,
		`{"text": [" a", "b"]}`, `{"text": ["A", "B"]}`, `{"text": []}`, `{"text": []}`)
}

func TestCleanSaysWhenItCuts(t *testing.T) {
	reply, err := ask(t, onText(text.CleanKind, "max_chars: 2", "text"), row(" é🙂a"))
	for _, part := range []string{`"é🙂"`, `"_rows"`, "truncated", "cut to 2 characters"} {
		if !strings.Contains(reply, part) {
			t.Errorf("the reply lacks %s: %s %v", part, reply, err)
		}
	}
}

// Each of these would take hours if its cost were quadratic.
func TestCleanOnPiledUpText(t *testing.T) {
	step := onText(text.CleanKind, "strip_html: true, normalize: nfkc, strip_accents: true, case: lower", "text")
	for _, pile := range []string{"\u0301\u0323", "<div>", "<a b ", "<!--"} {
		if reply, err := ask(t, step, row("A"+strings.Repeat(pile, 500_000))); reply != `{"text":"a"}` {
			t.Errorf("%q: %.40s %v", pile, reply, err)
		}
	}
}

func TestRegex(t *testing.T) {
	onText(text.RegexKind, `pattern: '(?i)refund', mode: match`, "matched:bool").Run(t,
		row("a REFUND"), `{"matched": true}`, row(""), `{"matched": false}`)
	onText(text.RegexKind, `pattern: '\d+'`, "match:string matched:bool").Run(t,
		row("é 12 34"), `{"match": "12", "matched": true}`, row("none"), `{"match": null, "matched": false}`)
	onText(text.RegexKind, `pattern: '#(?P<id>\d+)(?:/(?<part>\w*))?'`, "match:string id:string part:string").Run(t,
		row("#12/a"), `{"match": "12", "id": "12", "part": "a"}`, row("#12/"), `{"match": "12", "id": "12", "part": ""}`,
		row("#12"), `{"match": "12", "id": "12", "part": null}`)
	onText(text.RegexKind, `pattern: '(\pL+)=(?P<v>\d)?', mode: find_all`, "matches:string[-1] v:string[-1]").Run(t,
		row("é=1 b="), `{"matches": ["é","b"], "v": ["1",""]}`, row(""), `{"matches": [], "v": []}`)
	onText(text.RegexKind, `pattern: '(\d+) (?P<unit>\S+)', mode: replace, with: '$unit:$$$1st'`, "text:string").Run(t,
		row("a 1 $1, 2 b"), row("a $1,:$1st b:$2st"), row("none"), row("none"))
	onText(text.RegexKind, `pattern: '\s*,\s*', mode: split`, "parts:string[-1]").Run(t,
		row("a , b,"), `{"parts": ["a","b",""]}`, row(""), `{"parts": [""]}`)
}

func TestRegexRefusals(t *testing.T) {
	for keys, want := range map[string]string{
		`pattern: 'a(?=b)'`:                        "no look-around",
		`pattern: a, mode: replace`:                "go together",
		`pattern: a, with: b`:                      "go together",
		`pattern: (a), mode: replace, with: $2`:    "no group $2",
		`pattern: (a), mode: replace, with: $name`: "no group $name",
		`pattern: (a), mode: replace, with: '\1'`:  "not with a backslash",
		`pattern: '(?P<matched>a)'`:                `already has an output "matched"`,
		`pattern: '(?P<a>a)|(?P<a>b)', mode: find`: `already has an output "a"`,
	} {
		steptest.Refused(t, text.RegexKind, "text: string", keys, want)
	}
}

func TestLimits(t *testing.T) {
	long := strings.Repeat("x", 1000)
	for _, c := range []struct {
		step       steptest.Step
		text, want string
	}{
		{onText(text.TemplateKind, `template: "`+strings.Repeat("{{text}}", 200)+`"`, "text"), strings.Repeat(long, 100),
			"limit of 16 MiB"},
		{onText(text.RegexKind, "pattern: x, mode: replace, with: "+long, "text"), strings.Repeat(long, 20), "limit of 16 MiB"},
		{onText(text.RegexKind, `pattern: '<[^>]*>|\s', mode: split`, "parts"), strings.Repeat("< ", 20_000), "limit of 16 times over"},
		{onText(text.RegexKind, `pattern: '', mode: split`, "parts"), strings.Repeat(long, 1050), "more matches than the limit"},
	} {
		_, err := ask(t, c.step, row(c.text))
		dagtest.ExpectError(t, err, c.want)
		if dag.CodeOf(err) != dag.TooLarge {
			t.Errorf("not marked as too large: %v", err)
		}
	}
}
