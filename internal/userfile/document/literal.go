package document

import "fmt"

// Literal returns the node that a file would have for a scalar, or for a list of strings.
func Literal(key string, value any) *Node {
	n := &Node{Kind: String, Key: key, Text: fmt.Sprint(value)}
	switch value := value.(type) {
	case int:
		n.Kind = Number
	case bool:
		n.Kind = Bool
	case []string:
		n.Kind = List
		for _, item := range value {
			n.Items = append(n.Items, Literal("", item))
		}
	}
	return n
}
