package gateway

import (
	"regexp"
	"strings"
)

const (
	// tracebackStart matches the start of a traceback of Python, Triton's Python backend, PyTorch, Java or Go.
	// Python's frames also come with no heading, quoted in JSON, or as the tuples of extract_tb.
	tracebackStart = `\s*(?:Traceback \(most recent|Traceback of TorchScript|File \\*"[^"\n]+", line \d|[\[(]*'[^'\n]+\.py', \d+, '|` +
		`\nAt:\n|\nException raised from |\n\s+at \S+\(|\ngoroutine \d+ \[)`
	// pathStart matches the start of a path. An absolute one needs two slashes, so that /ping and </s> do not match.
	pathStart       = `(?:(?:file://)?/[^\s/'"<>]+/|(?:~|\.\.?)/|[A-Za-z]:\\)`
	pathPlaceholder = "(a path)"
)

var (
	// Python ends a traceback with the exception, which is kept: it may be all that a model says of a
	// caller's mistake.
	tracebackWithException = regexp.MustCompile(`(?s)` + tracebackStart + `.*\n((?:[\w.]*(?:Error|Exception)): [^\n]*).*`)
	traceback              = regexp.MustCompile(`(?s)` + tracebackStart + `.*`)
	raiseLocation          = regexp.MustCompile(` \([^()\n]+\.py, line \d+\)`)
	// A path in quotes may have spaces.
	quotedPath = regexp.MustCompile(`'` + pathStart + `[^'\n]*'|"` + pathStart + `[^"\n]*"`)
	barePath   = regexp.MustCompile(`(^|[\s(\[{<=,:'"` + "`" + `])` + pathStart + `[^\s'",;:)\]}>]*(?::\d+)?`)
	// Compiled libraries name their source files by relative paths.
	sourceLine = regexp.MustCompile(`[\w./-]+\.(?:py|c|cc|cpp|cu|h|go|java|rs):\d+`)
	// The server's own routes look like paths, and are no secret.
	route = regexp.MustCompile(`^\W?/(?:v1|v2|predict)/`)
)

// redact takes tracebacks, places in source files and paths out of a message.
func redact(text string) string {
	// An overloaded server makes many refusals, and most have none of these characters.
	if !strings.ContainsAny(text, "/\\.\n") {
		return text
	}
	text = tracebackWithException.ReplaceAllString(text, " $1")
	text = traceback.ReplaceAllString(text, " (a traceback)")
	text = raiseLocation.ReplaceAllString(text, "")
	text = replaceExceptRoutes(quotedPath, text, pathPlaceholder)
	text = replaceExceptRoutes(barePath, text, "${1}"+pathPlaceholder)
	return sourceLine.ReplaceAllString(text, pathPlaceholder)
}

func replaceExceptRoutes(pattern *regexp.Regexp, text, replacement string) string {
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		if route.MatchString(match) {
			return match
		}
		return pattern.ReplaceAllString(match, replacement)
	})
}
