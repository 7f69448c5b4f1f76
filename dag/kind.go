package dag

import (
	"context"
	"errors"

	"github.com/tutti-gateway/tutti/internal/suggest"
)

// Kind describes one kind of step, once, for decoding, checking and documentation.
type Kind struct {
	Name string
	// Doc is the kind's entry in the reference, in Markdown: what it does, its inputs and its outputs.
	Doc string
	// New returns a pointer to the kind's config struct, holding the defaults. Its fields are tagged:
	//
	//	key:"max_length"      the key, with ",required" if it must be given
	//	doc:"..."             a sentence for users
	//	enum:"mean,cls"       the values that a string may have
	//	min:"1" max:"512"     the range of a number
	//	file:"true"           it names a file or a folder, whose content keys cached answers in place of the name
	//
	// A field is a string, bool, integer, float64, time.Duration, json.RawMessage (any value), or a pointer,
	// slice, Map or tagged struct of those. A slice also takes a lone item. An embedded struct adds its keys.
	New func() Config
	// Section, if not nil, gives the kind a top-level key of its own name, for what all its steps share.
	// It returns a pointer to decode that key into, as New does, or a value whose method Unwrap() any returns
	// that pointer. A config has one even if it lacks the key.
	Section func() Section
}

// Section is what the steps of one kind share in one config, such as pools of servers.
// A reload keeps one whose keys and files have not changed, so steps may be checked against it while it is in use.
type Section interface {
	// Check is called before that of any step, and reports faults as Config.Check does.
	Check(ctx context.Context, files Files) error
	// Open is called before any step is opened.
	Open(ctx context.Context) error
	// Close is called last, also if nothing was opened.
	Close() error
}

// KindNamed finds a kind in a list. Its error suggests the nearest name.
func KindNamed(kinds []Kind, name string) (Kind, error) {
	var names []string
	for _, kind := range kinds {
		if kind.Name == name {
			return kind, nil
		}
		names = append(names, kind.Name)
	}
	return Kind{}, errors.New(suggest.Unknown("kind", name, names))
}

// Config is the decoded keys of one step.
type Config interface {
	// Check says what the step takes and gives. It reads small files and the headers of large ones, and opens
	// nothing. Check reports all faults at once, through errors.Join and KeyErrorf.
	// It may be called more than once, and must then come to the same result.
	Check(ctx context.Context, site *Site) (Signature, error)
}

// Map is a mapping in a config, in the order of the file.
type Map[V any] []Entry[V]

// Entry is one key of a Map.
type Entry[V any] struct {
	Key   string
	Value V
}
