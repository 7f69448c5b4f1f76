package chattemplate

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	assignment   = regexp.MustCompile(`\{%[-+]?\s*set\s+(\w+)\s*(=\s*namespace\s*\(|[^.\w\s])`)
	loopTargets  = regexp.MustCompile(`(?s)^\s*for\s(.*?)\sin\s`)
	identifier   = regexp.MustCompile(`\.?\w+\.?`)
	newNamespace = regexp.MustCompile(`^\s*set\s+\w+\s*=\s*namespace\s*\(`)
)

// maxVariables bounds what is written for each loop.
const maxVariables = 64

// findVariables lists the names that a template sets.
func (l *lexed) findVariables(source string) error {
	for _, found := range assignment.FindAllStringSubmatch(source, -1) {
		if strings.HasSuffix(found[2], "(") {
			l.namespaces = append(l.namespaces, found[1])
		}
		if !slices.Contains(l.variables, found[1]) {
			l.variables = append(l.variables, found[1])
		}
		if len(l.variables) > maxVariables {
			return fmt.Errorf("it sets more than %d variables", maxVariables)
		}
	}
	return nil
}

// rewrite adds an expression or a statement to the source, with what makes the library run it as Jinja does.
//
// A tag that the library may get wrong is refused only if it is reached. Most templates have such tags for tools, which never are.
func (l *lexed) rewrite(t parsedTag) error {
	if strings.Contains(t.body, ownPrefix) {
		return fmt.Errorf("it has a name that starts with %s, which tutti keeps for itself", ownPrefix)
	}
	word := keyword.FindStringSubmatch(t.body)[1]
	if unknown := l.unknownPart(t.body); unknown != "" {
		refusal := fmt.Sprintf("%s(%s)", refuseVariable, l.quote(unknown))
		if t.kind == '%' && word == "elif" {
			l.write("{%% elif %s %%}", refusal)
			return nil
		}
		l.write("{{ %s }}", refusal)
	}

	switch {
	case t.kind == '{':
		l.write("{{ %s(%s) }}", printVariable, t.body)
	case word == "raw":
		return errors.New("its tag raw is not implemented")
	case word == "for":
		l.writeLoop(t.body)
	case word == "macro", word == "call", word == "set":
		l.write("{%% %s %%}{{ %s() }}", t.body, stepVariable)
	default:
		l.write("{%% %s %%}", t.body)
	}
	return nil
}

// unknownPart also finds a namespace that is used as a value, and so could be put inside itself.
func (l *lexed) unknownPart(body string) string {
	code := literal.ReplaceAllString(newNamespace.ReplaceAllString(body, ""), `""`)
	for _, name := range identifier.FindAllString(code, -1) {
		if name == "namespace" || slices.Contains(l.namespaces, name) {
			return "a namespace as a value"
		}
	}
	return unknownPart(body)
}

// writeLoop starts each round with the variables as they were before the loop. The library would keep the last round's.
func (l *lexed) writeLoop(body string) {
	var targets []string
	if found := loopTargets.FindStringSubmatch(body); found != nil {
		targets = identifier.FindAllString(found[1], -1)
	}
	kept := slices.DeleteFunc(slices.Clone(l.variables), func(name string) bool { return slices.Contains(targets, name) })
	prefix := fmt.Sprintf("%s%d_", ownPrefix, l.source.Len())
	for _, name := range kept {
		l.write("{%% set %s%s = %[2]s %%}", prefix, name)
	}
	l.write("{%% %s %%}{{ %s() }}", body, stepVariable)
	for _, name := range kept {
		l.write("{%% set %[2]s = %[1]s%[2]s %%}", prefix, name)
	}
}

// quote returns an expression for a text.
func (l *lexed) quote(text string) string {
	l.texts = append(l.texts, text)
	return fmt.Sprintf("%s[%d]", textsVariable, len(l.texts)-1)
}

func (l *lexed) write(format string, arguments ...any) { fmt.Fprintf(l.source, format, arguments...) }
