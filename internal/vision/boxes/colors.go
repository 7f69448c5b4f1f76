package boxes

import (
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/image/colornames"

	"github.com/tutti-gateway/tutti/dag"
)

// Color is red, green and blue.
type Color [3]uint8

// Lime is the default colour.
var Lime = Color{0, 255, 0}

var rgbSyntax = regexp.MustCompile(`^rgb\( *(\d+) *, *(\d+) *, *(\d+) *\)$`)

// ParseColor reads #RRGGBB, rgb(R,G,B) or one of HTML's names, in any case.
func ParseColor(text string) (Color, error) {
	name := strings.ToLower(strings.TrimSpace(text))
	if named, ok := colornames.Map[name]; ok {
		return Color{named.R, named.G, named.B}, nil
	}
	var parts []uint8
	if digits, ok := strings.CutPrefix(name, "#"); ok && len(digits) == 6 {
		parts, _ = hex.DecodeString(digits) // a bad digit leaves too few
	} else if match := rgbSyntax.FindStringSubmatch(name); match != nil {
		for _, digits := range match[1:] {
			if part, err := strconv.ParseUint(digits, 10, 8); err == nil {
				parts = append(parts, uint8(part))
			}
		}
	}
	if len(parts) != 3 {
		return Color{}, fmt.Errorf(`%q is no colour: write a name such as red, "#RRGGBB", or "rgb(R,G,B)" with numbers up to 255`, text)
	}
	return Color(parts), nil
}

// MaxClasses bounds the classes of a mask.
const MaxClasses = 1 << 16

// Palette returns the colours of the first count classes: those that are listed, and then arbitrary ones that are always
// the same. They are Konduit's: class i has draws 3i to 3i+2 of nextInt(255) from a java.util.Random(12345).
func Palette(listed []Color, count int) []Color {
	const (
		multiplier = 0x5DEECE66D
		mask       = 1<<48 - 1
	)
	state := uint64(12345 ^ multiplier)
	colors := make([]Color, count)
	for i := range 3 * count {
		state = (state*multiplier + 11) & mask
		colors[i/3][i%3] = uint8(state >> 17 % 255)
	}
	copy(colors, listed)
	return colors
}

// ColorOf reads the colour that a key of a step's config has.
func ColorOf(key, text string) (Color, error) {
	color, err := ParseColor(text)
	if err != nil {
		return color, dag.KeyErrorf(key, "%w", err)
	}
	return color, nil
}
