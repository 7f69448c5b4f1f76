package steps

import (
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"strings"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/codec/record"
	"github.com/tutti-gateway/tutti/internal/codec/tensorjson"
	"github.com/tutti-gateway/tutti/internal/vision/pixels"
	"github.com/tutti-gateway/tutti/tensor"
)

// How much of a record is logged.
const (
	maxLoggedKeys     = 64
	maxLoggedBytes    = 256 // of each key and each value
	maxLoggedElements = 16
)

// logging is the step LOGGING.
type logging struct {
	Level  string `key:"logLevel" enum:"ERROR,WARN,INFO,DEBUG,TRACE" doc:"The level of the message. TRACE counts as DEBUG."`
	Log    string `key:"log" enum:"KEYS,KEYS_AND_VALUES" doc:"What the message holds."`
	Filter string `key:"keyFilterRegex" doc:"Only the keys that match it in full are logged."`
}

func newLogging() dag.Config { return &logging{Level: "INFO", Log: "KEYS"} }

var logLevels = map[string]slog.Level{
	"ERROR": slog.LevelError,
	"WARN":  slog.LevelWarn,
	"INFO":  slog.LevelInfo,
	"DEBUG": slog.LevelDebug,
	"TRACE": slog.LevelDebug,
}

func (c *logging) Check(_ context.Context, site *dag.Site) (dag.Signature, error) {
	filter, err := regexp.Compile(c.Filter)
	if err != nil {
		return dag.Signature{}, dag.KeyErrorf("keyFilterRegex", "%w", err)
	}
	filter.Longest()
	level := logLevels[c.Level]
	step := slog.String("step", site.Name)
	return perRecord(func(ctx context.Context, _ *dag.Request, in record.Record) (record.Record, error) {
		if slog.Default().Enabled(ctx, level) {
			slog.LogAttrs(ctx, level, "record", append([]slog.Attr{step}, c.describe(in, filter)...)...)
		}
		return in, nil
	}).impureSignature(), nil
}

// describe returns the log's attributes for a record. The log's handler escapes the keys and values.
func (c *logging) describe(in record.Record, filter *regexp.Regexp) (attrs []slog.Attr) {
	keys := []string{}
	values := []slog.Attr{}
	more := 0
	for _, field := range in.Fields() {
		if c.Filter != "" && !matchesInFull(filter, field.Key) {
			continue
		}
		switch {
		case len(keys)+len(values) == maxLoggedKeys:
			more++
		case c.Log == "KEYS":
			keys = append(keys, shortened(field.Key))
		default:
			values = append(values, slog.String(shortened(field.Key), shortened(string(appendValue(nil, field.Value)))))
		}
	}

	attrs = []slog.Attr{slog.GroupAttrs("values", values...)}
	if c.Log == "KEYS" {
		attrs[0] = slog.Any("keys", keys)
	}
	if more > 0 {
		attrs = append(attrs, slog.Int("more_keys", more))
	}
	return attrs
}

// matchesInFull needs a pattern that prefers the longest match.
func matchesInFull(pattern *regexp.Regexp, text string) bool {
	return pattern.FindString(text) == text && pattern.MatchString(text)
}

func shortened(text string) string {
	if len(text) <= maxLoggedBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxLoggedBytes], "") + "..."
}

// appendValue writes a value for a person to read, and stops soon after maxLoggedBytes.
func appendValue(text []byte, value any) []byte {
	switch v := value.(type) {
	case string:
		return append(text, shortened(v)...)
	case record.Bytes:
		return fmt.Appendf(text, "%d bytes", len(v))
	case tensor.Tensor:
		return appendArray(text, v)
	case record.Image:
		if !v.Pixels.Absent() {
			return fmt.Appendf(text, "image %dx%d", v.Pixels.Dim(1), v.Pixels.Dim(0))
		}
		header, _ := pixels.Inspect([]byte(v.File)) // a step that needs the pixels says what is wrong
		return fmt.Appendf(text, "image %dx%d", header.Width, header.Height)
	case record.Box:
		x1, y1, x2, y2 := v.Corners()
		return appendLabel(fmt.Appendf(text, "box (%.4g %.4g) to (%.4g %.4g)", x1, y1, x2, y2), v.Label, v.Probability)
	case record.Point:
		coords := v.Coords[:min(len(v.Coords), maxLoggedElements)]
		return appendLabel(fmt.Appendf(text, "point %.4g", coords), v.Label, v.Probability)
	case record.List:
		return appendItems(text, "[]", v.Len(), func(text []byte, i int) []byte { return appendValue(text, v.At(i)) })
	case record.Record:
		return appendItems(text, "{}", v.Len(), func(text []byte, i int) []byte {
			return appendValue(append(text, shortened(v.Fields()[i].Key)+": "...), v.Fields()[i].Value)
		})
	}
	return fmt.Append(text, value)
}

func appendArray(text []byte, array tensor.Tensor) []byte {
	text = append(text, array.String()...)
	flat, err := array.Reshape(array.Len())
	if err != nil || array.DType().IsText() {
		return text
	}
	text = tensorjson.Append(append(text, ' '), flat.Slice(0, 0, min(flat.Len(), maxLoggedElements)))
	if flat.Len() > maxLoggedElements {
		text = append(text, "..."...)
	}
	return text
}

func appendLabel(text []byte, label string, probability *float64) []byte {
	if label != "" {
		text = append(text, " "+shortened(label)...)
	}
	if probability != nil {
		text = strconv.AppendFloat(append(text, ' '), *probability, 'g', 4, 64)
	}
	return text
}

func appendItems(text []byte, brackets string, count int, item func(text []byte, i int) []byte) []byte {
	text = append(text, brackets[0])
	for i := 0; i < count && len(text) <= maxLoggedBytes; i++ {
		if i > 0 {
			text = append(text, ", "...)
		}
		text = item(text, i)
	}
	return append(text, brackets[1])
}
