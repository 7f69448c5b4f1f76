package repository

import (
	"bytes"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/suggest"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

const (
	configFile     = "config.pbtxt"
	maxConfigBytes = 1 << 20
)

// source knows where the words of a config.pbtxt are, which prototext forgets.
type source struct {
	path  string
	lines []int            // the line of each word of the file, in order
	words map[string][]int // for each word, its indexes in lines
}

var (
	// wordPattern matches a comment, a quoted text, a word or the end of a line.
	wordPattern = regexp.MustCompile(`#.*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\w+|\n`)
	// errorPrefix matches the start of prototext's errors, and captures the line.
	errorPrefix = regexp.MustCompile(`^proto:[\s\pZ]*(?:syntax error )?(?:\(line (\d+):\d+\): )?`)
	// placeholder matches what a template leaves to be filled in.
	placeholder = regexp.MustCompile(`\$\{?\w+\}?|\{\{.*\}\}`)
)

// parse reads a config.pbtxt. The config is nil after a fault.
func parse(path string, text []byte) (*pb.ModelConfig, source, dag.Faults) {
	s := source{path: path, words: map[string][]int{}}
	config := &pb.ModelConfig{}
	if err := prototext.Unmarshal(text, config); err != nil {
		return nil, s, dag.Faults{syntaxFault(path, text, err)}
	}
	line := 1
	for _, found := range wordPattern.FindAll(text, -1) {
		if found[0] == '\n' {
			line++
		} else if found[0] != '#' {
			key := strings.Trim(string(found), `"'`)
			s.words[key] = append(s.words[key], len(s.lines))
			s.lines = append(s.lines, line)
		}
	}
	return config, s, nil
}

// syntaxFault turns prototext's error into a fault with a line, and with a hint for the usual mistakes.
func syntaxFault(path string, text []byte, err error) dag.Fault {
	lines := bytes.Split(bytes.TrimRight(text, " \t\r\n"), []byte("\n"))
	fault := dag.Fault{At: dag.Position{File: path, Line: len(lines)}, Message: err.Error()}
	if found := errorPrefix.FindStringSubmatch(fault.Message); found != nil {
		fault.Message = fault.Message[len(found[0]):]
		if line, err := strconv.Atoi(found[1]); err == nil {
			fault.At.Line = min(line, len(lines))
		}
	}
	const longest = 200
	if len(fault.Message) > longest {
		fault.Message = fault.Message[:longest] + "..."
	}
	fault.Message = strings.ToValidUTF8(fault.Message, "?")

	code, _, _ := bytes.Cut(lines[fault.At.Line-1], []byte("#"))
	name, unknown := strings.CutPrefix(fault.Message, "unknown field: ")
	hasBarePlaceholder := placeholder.Match(code) && !bytes.ContainsAny(code, `"'`)
	switch {
	case unknown && suggest.Nearest(name, fieldNames()) != "" && !slices.Contains(fieldNames(), name):
		fault.Message = suggest.Unknown("field", name, fieldNames())
	case strings.Contains(fault.Message, "unexpected EOF"):
		fault.Message = "the file ends before a { or [ is closed"
	case strings.Contains(fault.Message, "TYPE_BYTES"):
		fault.Message += ": a config spells it TYPE_STRING"
	case hasBarePlaceholder || strings.Contains(fault.Message, "$"):
		fault.Message += ": this is a template, so fill it in first"
	case bytes.Contains(code, []byte("//")) && strings.Contains(fault.Message, "/"):
		fault.Message += ": a comment starts with #"
	}
	return fault
}

// fieldNames returns the names of the fields of a config and of its usual parts.
func fieldNames() (names []string) {
	messages := pb.File_kserve_pb_config_proto.Messages()
	for i := range messages.Len() {
		fields := messages.Get(i).Fields()
		for j := range fields.Len() {
			names = append(names, string(fields.Get(j).Name()))
		}
	}
	return append(names, "model_name", "model_version", "input_map", "output_map", "key", "value")
}

// at finds some words, each after the one before, and returns the line of the last that is there.
func (s source) at(words ...string) dag.Position { return s.after(-1, words...) }

// atStep is at for the words within one step of an ensemble.
func (s source) atStep(step int, words ...string) dag.Position {
	if names := s.words["model_name"]; step < len(names) {
		return s.after(names[step], words...)
	}
	return s.at("ensemble_scheduling")
}

// after is at for the words that come after the one with the index last.
func (s source) after(last int, words ...string) dag.Position {
	for _, word := range words {
		if next, _ := slices.BinarySearch(s.words[word], last+1); next < len(s.words[word]) {
			last = s.words[word][next]
		}
	}
	if last < 0 {
		return dag.Position{File: s.path, Line: min(1, len(s.lines))}
	}
	return dag.Position{File: s.path, Line: s.lines[last]}
}
