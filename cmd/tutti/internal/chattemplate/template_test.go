package chattemplate_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/chattemplate"
	"github.com/tutti-gateway/tutti/dag/dagtest"
	"github.com/tutti-gateway/tutti/internal/testenv"
)

func frameOf(source string, chat chattemplate.Chat) (chattemplate.Frame, error) {
	template, err := chattemplate.Parse(source)
	if err != nil {
		return chattemplate.Frame{}, err
	}
	return template.Frame(chat)
}

// e2e/references/chat_templates.py records the cases.
func TestAFrameIsFilledAsTransformersRendersItsTemplate(t *testing.T) {
	for line := range bytes.Lines(testenv.Read(t, "testdata/rendered.jsonl")) {
		var c struct {
			Template, System, Want string
			Roles, Texts           []string
		}
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		variables := map[string]any{"bos_token": "<s>", "eos_token": "</s>"}
		frame, err := frameOf(c.Template, chattemplate.Chat{System: c.System, Roles: c.Roles, Variables: variables})
		if err != nil {
			t.Errorf("%q: %v", c.Template, err)
		} else if got := frame.Fill(c.Texts...); got != c.Want {
			t.Errorf("%q\n got %q\nwant %q", c.Template, got, c.Want)
		}
	}
}

func TestATemplateThatIsMoreThanFixedTextIsRefused(t *testing.T) {
	const (
		start   = "{% set text = messages[0].content %}"
		depends = "depends on the text of the user message"
	)
	for source, want := range map[string]string{
		"{{ text | upper }}":                                    depends,
		"{{ text[:2000] }}":                                     depends,
		"{{ text | tojson }}":                                   depends,
		"{{ text.lstrip() }}":                                   depends,
		"{{ text or 'nothing' }}":                               depends,
		"{{ text }}{{ text | length }}":                         depends,
		"{{ text | replace('/think', '') }}":                    `such as "/think"`,
		"{% if '<image>' in text %}Look. {% endif %}{{ text }}": `such as "<image>"`,
		"{{ messages }}":                                        "prints a whole message",
		"{{ strftime_now('%Y') }}{{ text }}":                    "strftime_now",
		"{{ text | unheard_of }}":                               "unheard_of",
		"{% include 'other' %}":                                 "include",
		"{% raw %}{% endraw %}{{ text }}":                       "raw",
		`{{ '\u00e9' + text }}`:                                 "escape sequence",
		"{{ text }} {{ 'a }}":                                   "never closed",
		"{% if text %}{{ text }}":                               "cannot be read",
		"{{ 'a' - [] + f() }}{{ text }}":                        "cannot be run",
		"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}":       "more than 2000 steps",
		"{% for i in range(1000000000000) %}{% endfor %}":       "more than 2000 steps",
		strings.Repeat("{% for c in [1, 2] %}", 40) + "{{ text }}" + strings.Repeat("{% endfor %}", 40): "more than 2000 steps",
		strings.Repeat(" ", 1<<20): "the limit is",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := frameOf(start+source, chattemplate.Chat{Roles: []string{"user"}})
			dagtest.ExpectError(t, err, want)
			if errors.Is(err, chattemplate.ErrRoles) {
				t.Errorf("%v is taken for a lack of roles", err)
			}
		})
	}
}

func TestWhatTheLibraryWouldGetWrongIsRefusedWhereItIsReached(t *testing.T) {
	const text = "{{ messages[0].content }}"
	for source, want := range map[string]string{
		"{{ 'Task: %s' % 'rank' }}":                                    "operator",
		"{{ 'a' * 99999999999 }}":                                      "operator",
		"{{ ['a'] | map('upper') | join }}":                            "map with a filter",
		"{{ 'a,b,c'.split(',', 1)[1] }}":                               "split with a count",
		"{{ 'abc'.startswith(('x', 'a')) }}":                           "several prefixes",
		"{{ 'a-b'.title() }}":                                          "the method title",
		"{{ -1 | abs }}":                                               "the filter abs",
		"{{ 'a' is sequence }}":                                        "the test sequence",
		"{% if false %}{% elif 1 < 2 < 2 %}{% endif %}":                "chain of comparisons",
		"{% if messages | selectattr('role', 'eq', 'x') %}{% endif %}": "no first, list or join",
		"{{ 'a' ~ tools }}":                                            "made of none",
		"{% set n = namespace(s=1) %}{% set n.s = n %}{{ n.s }}":       "namespace as a value",
		"{% set n = namespace(s='ab') %}{% for i in range(60) %}{% set n.s = n.s + n.s %}{% endfor %}": "MiB of memory",
	} {
		chat := chattemplate.Chat{Roles: []string{"user"}}
		_, err := frameOf(source+text, chat)
		dagtest.ExpectError(t, err, want)
		if _, err := frameOf("{% if tools %}"+source+"{% endif %}"+text, chat); err != nil {
			t.Errorf("%s is refused where it is not reached: %v", source, err)
		}
	}
	_, err := frameOf("{% set tutti_step = dict %}"+text, chattemplate.Chat{Roles: []string{"user"}})
	dagtest.ExpectError(t, err, "keeps for itself")
}

func TestATemplateForTalkHasNoPlaceForAPair(t *testing.T) {
	for source, want := range map[string]string{
		"{% for m in messages if m.role == 'query' %}{{ m.content }}{% endfor %}":            "leaves out that of the role document",
		"{% if messages[0].role != 'user' %}{{ raise_exception('Users first') }}{% endif %}": "Users first",
	} {
		_, err := frameOf(source, chattemplate.Chat{Roles: []string{"query", "document"}})
		dagtest.ExpectError(t, err, want)
		if !errors.Is(err, chattemplate.ErrRoles) {
			t.Errorf("%v is not ErrRoles", err)
		}
	}
}
