package tfexample_test

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tutti-gateway/tutti/dag/dagtest"
)

func BenchmarkDecode(b *testing.B) {
	field := func(tag byte, body string) string { return string(protowire.AppendString([]byte{tag}, body)) }
	table := func(tag byte, value string) string {
		return field(tag, field(0x0a, field(0x0a, "a")+field(0x12, value)))
	}
	integers := func(count int) string { return field(0x1a, field(0x0a, strings.Repeat("\x07", count))) }

	for name, c := range map[string]struct{ keys, example string }{
		"small":    {`features: {a: "int64[-1]"}`, table(0x0a, integers(4))},
		"large":    {`features: {a: "int64[-1]"}`, table(0x0a, integers(100_000))},
		"sequence": {"feature_lists: {a: int64}", table(0x12, strings.Repeat(field(0x0a, integers(1)), 1000))},
	} {
		b.Run(name, func(b *testing.B) {
			step := decode(c.keys, "a:int64[-1]")
			plan := dagtest.Open(b, step.Config(), step.Kind)
			req := requestOf(c.example)
			for b.Loop() {
				if _, err := plan.Run(b.Context(), req); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
