package tuttifile

import (
	"encoding/json"
	"fmt"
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

func (r *reader) readStep(n *document.Node) dag.Node {
	where := "step: "
	if name := n.Get("name"); name != nil {
		where = fmt.Sprintf("step %q: ", name.Text)
	}

	// The common keys go first and by themselves, so that a fault in one does not keep the kind from being checked.
	var keys stepKeys
	fields := document.Fields(&keys)
	common, own := n.Split(fields)
	r.Decode(common, where, &keys)
	step := dag.Node{
		Name:    keys.Name,
		Kind:    keys.Kind,
		At:      r.at(n),
		Keys:    r.positions(n),
		When:    keys.When,
		Timeout: keys.Timeout,
		Pure:    keys.Pure,
		Cache:   keys.Cache,
	}
	if when := n.Get("when"); isSoundScalar(when) && strings.TrimSpace(keys.When) == "" {
		r.faultf(when, "%swhen: the condition is empty", where)
		step.When = ""
	}
	if n.Get("name") == nil {
		step.Name = fmt.Sprintf("on line %d", n.Line)
	}

	step.Wires = r.readWires(keys.Inputs, where+"inputs: ")
	r.readOnError(keys.OnError, where+"on_error: ", &step)
	if config := r.newConfig(n.Get("kind"), where); config != nil && r.DecodeBeside(own, where, config, fields) {
		step.Config = config
	}
	return step
}

// isSoundScalar reports whether a value is there, has no fault, and is neither a list nor a mapping.
func isSoundScalar(n *document.Node) bool { return n != nil && !n.Broken && n.Kind < document.List }

// newConfig returns an empty config of the named kind, or nil after a fault.
func (r *reader) newConfig(kind *document.Node, where string) dag.Config {
	if !isSoundScalar(kind) || kind.Kind == document.Null {
		return nil // reported with the common keys
	}
	known, err := dag.KindNamed(r.kinds, kind.Text)
	if err != nil {
		r.faultf(kind, "%s%v", where, err)
		return nil
	}
	return known.New()
}

func (r *reader) readOnError(n *document.Node, where string, step *dag.Node) {
	if n == nil || n.Broken || n.Text == "fail" {
		return
	}
	switch {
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
