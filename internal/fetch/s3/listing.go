package s3

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// An object is one version of a key's content. A key that ends in a slash only marks a folder.
type object struct {
	Key  string
	ETag string // without its quotes
	Size int64
}

func (o object) marksFolder() bool { return strings.HasSuffix(o.Key, "/") }

func compareKey(o object, key string) int { return strings.Compare(o.Key, key) }

// A listing is what a bucket had at a key: one object, all the objects below a folder, or nothing.
type listing struct {
	Key     string
	Objects []object // in the order of their keys
	Asked   time.Time
}

// isFile reports whether the key is that of an object.
func (l listing) isFile() bool { return len(l.Objects) == 1 && l.Objects[0].Key == l.Key }

// exists reports whether there is anything at the key. A whole bucket exists even if it is empty.
func (l listing) exists() bool { return len(l.Objects) > 0 || l.Key == "" }

// narrow returns the part of the listing that is at a key, which is its own or one below it.
// Where an object has the name of a folder, as some programs mark one, the folder counts.
func (l listing) narrow(key string) listing {
	part := listing{Key: key, Asked: l.Asked}
	prefix := prefixOf(key)
	start, _ := slices.BinarySearchFunc(l.Objects, prefix, compareKey)
	end := start
	for end < len(l.Objects) && strings.HasPrefix(l.Objects[end].Key, prefix) {
		end++
	}
	if at, found := slices.BinarySearchFunc(l.Objects, key, compareKey); found && start == end {
		start = at
		end = at + 1
	}
	part.Objects = l.Objects[start:end:end]
	return part
}

// subfolders returns the names of the folders that are directly in this one, sorted.
func (l listing) subfolders() (names []string) {
	for _, o := range l.Objects {
		if name, _, found := strings.Cut(strings.TrimPrefix(o.Key, prefixOf(l.Key)), "/"); found && !l.isFile() {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// digest returns a name for some values that is fit for a file.
func digest(values ...any) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(values) // they are texts, numbers and objects
	return hex.EncodeToString(sum.Sum(nil)[:16])
}
