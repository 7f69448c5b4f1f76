package tuttifile

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
)

// stepKeys are the keys of every step.
type stepKeys struct {
	Name    string         `key:"name,required"`
	Kind    string         `key:"kind,required"`
	Inputs  *document.Node `key:"inputs"`
	When    string         `key:"when"`
	Timeout time.Duration  `key:"timeout"`
	Pure    *bool          `key:"pure"`
	Cache   bool           `key:"cache"`
	OnError *document.Node `key:"on_error"`
}

func (r *reader) step(n *document.Node) dag.Node {
	where := "step: "
	if name := n.Get("name"); name != nil {
		where = fmt.Sprintf("step %q: ", name.Text)
	}
	step := dag.Node{At: r.at(n), Keys: r.positions(n)}
	// The common keys go first and by themselves, so that a fault in one does not keep the kind from being checked.
	var keys stepKeys
	fields := document.Fields(&keys)
	common := *n
	own := *n
	common.Items = slices.DeleteFunc(slices.Clone(n.Items), func(item *document.Node) bool { return !hasKey(fields, item.Key) })
	own.Items = slices.DeleteFunc(slices.Clone(n.Items), func(item *document.Node) bool { return hasKey(fields, item.Key) })
	r.Decode(&common, where, &keys)
	step.Name = keys.Name
	step.Kind = keys.Kind
	step.When = keys.When
	step.Timeout = keys.Timeout
	step.Pure = keys.Pure
	step.Cache = keys.Cache
	if when := n.Get("when"); when != nil && !when.Broken && when.Kind < document.List && strings.TrimSpace(keys.When) == "" {
		r.faultf(when, "%swhen: the condition is empty", where)
		step.When = ""
	}
	if n.Get("name") == nil {
		step.Name = fmt.Sprintf("on line %d", n.Line)
	}
	step.Wires = r.wires(keys.Inputs, where+"inputs: ")
	r.onError(keys.OnError, where+"on_error: ", &step)
	if config := r.config(n.Get("kind"), where); config != nil && r.DecodeBeside(&own, where, config, fields) {
		step.Config = config
	}
	return step
}

func hasKey(fields []document.Field, key string) bool {
	return slices.ContainsFunc(fields, func(field document.Field) bool { return field.Key == key })
}

func (r *reader) config(kind *document.Node, where string) dag.Config {
	if kind == nil || kind.Broken || kind.Kind == document.Null || kind.Kind >= document.List {
		return nil // reported with the common keys
	}
	known, err := dag.KindNamed(r.kinds, kind.Text)
	if err != nil {
		r.faultf(kind, "%s%v", where, err)
		return nil
	}
	return known.New()
}

func (r *reader) onError(n *document.Node, where string, step *dag.Node) {
	switch {
	case n == nil || n.Broken || n.Text == "fail":
	case n.Text == "skip":
		step.ContinueOnError = true
	case n.Kind == document.Mapping:
		var keys struct {
			Fallback dag.Map[json.RawMessage] `key:"fallback,required"`
		}
		if r.Decode(n, where, &keys) {
			step.ContinueOnError = true
			step.Fallback = keys.Fallback
		}
	default:
		r.faultf(n, "%sexpected fail, skip or {fallback: {OUTPUT: VALUE}}", where)
	}
}
