package protosize_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/tutti-gateway/tutti/internal/codec/protosize"
)

// list has a repeated message as field 1, whose field 3 is a string.
var list = new(structpb.ListValue).ProtoReflect().Descriptor()

const (
	emptyItem    = "\x0a\x00"
	mistypedItem = "\x08\x01"
	group        = "\x7b\x7c"
)

func TestWalkVisitsDeclaredFieldsInOrder(t *testing.T) {
	var got []string
	err := protosize.Walk([]byte("\x0a\x03\x1a\x01a\x78\x01"+emptyItem), list, func(field protosize.Field) error {
		got = append(got, strings.Repeat(">", field.Depth)+string(field.Descriptor.Name()))
		return nil
	})
	if err != nil || strings.Join(got, " ") != "values >string_value values" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestWalkRefusesWhatIsNotTheMessage(t *testing.T) {
	for _, data := range []string{"\x0a", "\x0a\x05a", "\x0a\x01\x1a", mistypedItem, group} {
		err := protosize.Walk([]byte(data), list, func(protosize.Field) error { return nil })
		if !errors.Is(err, protosize.ErrMalformed) {
			t.Errorf("%q: got %v", data, err)
		}
	}
}

func TestEstimateCountsPastWhatAParserSkips(t *testing.T) {
	data := []byte(mistypedItem + group + strings.Repeat(emptyItem, 1000))
	if got := protosize.Estimate(data, list, math.MaxInt); got < 100_000 {
		t.Errorf("a thousand messages are put at %d bytes", got)
	}
	if got := protosize.Estimate(data, list, 1000); got <= 1000 || got > 2000 {
		t.Errorf("with a limit of 1000, counting stopped at %d", got)
	}
}

func TestNumbersInManyPackedRunsAreRefused(t *testing.T) {
	// Field 1 is a repeated message, whose field 1 is repeated numbers.
	schema := new(descriptorpb.SourceCodeInfo).ProtoReflect().Descriptor()
	const run = "\x0a\x01\x07"
	for data, refused := range map[string]bool{
		strings.Repeat("\x0a\x03"+run, 100):  false, // a run in each of many messages
		"\x0a\x78" + strings.Repeat(run, 40): true,
	} {
		err := protosize.Walk([]byte(data), schema, func(protosize.Field) error { return nil })
		size := protosize.Estimate([]byte(data), schema, 1<<20)
		if errors.Is(err, protosize.ErrMalformed) != refused || (size > 1<<20) != refused {
			t.Errorf("%.12q: got %v, and a size of %d", data, err, size)
		}
	}
}
