package access

import (
	"crypto/sha256"
	"encoding/hex"
	"math"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/tutti-gateway/tutti/dag"
	"github.com/tutti-gateway/tutti/internal/userfile/document"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

const (
	version     = 1
	maxFileSize = 8 << 20
)

// MinKeyLength is the fewest characters of a key. It refuses one that could be guessed, and a variable that is set but empty.
const MinKeyLength = 16

func tooShort(key string) bool { return utf8.RuneCountInString(key) < MinKeyLength }

type file struct {
	Version   int        `key:"version,required"`
	Keys      []key      `key:"keys"`
	JWT       *tokens    `key:"jwt"`
	Anonymous *allowance `key:"anonymous"`
	Redis     string     `key:"redis"`
	// CallersShare lets all callers have the same cache entries and sequences.
	CallersShare bool `key:"callers_share"`
}

// allowance is what one kind of caller may do. Ensembles is required, so that no slip opens them all.
type allowance struct {
	Ensembles []string `key:"ensembles,required"`
	Rights    []string `key:"rights" enum:"admin,debug"`
	Priority  string   `key:"priority" enum:"low,normal,high"`
	Rate      float64  `key:"rate" min:"0.001" max:"1000000"`
	Burst     int      `key:"burst" min:"1" max:"1000000"`
}

func (a allowance) burst() int {
	if a.Burst > 0 {
		return a.Burst
	}
	return int(math.Ceil(a.Rate))
}

func (a allowance) check(at *document.Node, report func(line int, message string)) {
	if a.Burst > 0 && a.Rate == 0 {
		report(at.Line, "burst limits nothing without a rate")
	}
}

type key struct {
	Name   string `key:"name,required"`
	Key    string `key:"key"`
	SHA256 string `key:"sha256"`
	allowance

	digest [sha256.Size]byte
}

type tokens struct {
	Issuer   string `key:"issuer,required"`
	Audience string `key:"audience,required"`
	KeySet   string `key:"key_set,required"`
	allowance
	EnsemblesClaim string `key:"ensembles_claim"`
	RightsClaim    string `key:"rights_claim"`
}

// keyLike matches a word that is as long as a key. A slip such as key:SECRET puts one into any message.
var keyLike = regexp.MustCompile(`[^\s"',:]{16,}`)

// read returns a file, or all its faults. None of them quotes a key.
func read(path string) (*file, error) {
	data, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}
	var faults dag.Faults
	r := document.Reader{Report: func(line int, message string) {
		if !strings.HasPrefix(message, "environment variable") {
			message = keyLike.ReplaceAllString(message, "...")
		}
		faults.Addf(dag.Position{File: path, Line: line}, "%s", message)
	}}
	f := new(file)
	if root := r.Parse(data, strings.EqualFold(filepath.Ext(path), ".json")); root != nil && r.Decode(root, "", f) {
		f.check(root, r.Report)
	}
	return f, faults.Err()
}

func (f *file) check(root *document.Node, report func(line int, message string)) {
	if f.Version != version {
		report(root.Get("version").Line, "this tutti reads version 1")
	}
	if len(f.Keys) == 0 && f.JWT == nil && f.Anonymous == nil {
		report(root.Line, "nobody has access: add keys, jwt or anonymous")
	}
	if f.JWT != nil && (f.JWT.Issuer == "" || f.JWT.Audience == "") {
		report(root.Get("jwt").Line, "jwt: the issuer and the audience must not be empty")
	}
	if f.JWT != nil {
		f.JWT.check(root.Get("jwt"), report)
	}
	if f.Anonymous != nil {
		f.Anonymous.check(root.Get("anonymous"), report)
	}
	seen := map[[sha256.Size]byte]bool{}
	for i := range f.Keys {
		k := &f.Keys[i]
		at := root.Get("keys")
		if at.Kind == document.List {
			at = at.Items[i]
		}
		k.check(at, report)
		if fault := k.hash(); fault != "" {
			report(at.Line, "keys: "+k.Name+": "+fault)
		} else if seen[k.digest] {
			report(at.Line, "keys: "+k.Name+": an earlier entry has the same key")
		}
		seen[k.digest] = true
	}
}

func (k *key) hash() (fault string) {
	secret := strings.TrimSpace(k.Key) // a secret that is made with echo ends in a line break
	digest, err := hex.DecodeString(strings.TrimSpace(k.SHA256))
	switch {
	case secret != "" && k.SHA256 != "":
		return "give key or sha256, not both"
	case k.SHA256 != "" && (err != nil || len(digest) != sha256.Size):
		return "sha256: expected 64 hexadecimal digits"
	case k.SHA256 != "":
		k.digest = [sha256.Size]byte(digest)
	case tooShort(secret):
		return "give a key of at least 16 characters, or its sha256"
	default:
		k.digest = sha256.Sum256([]byte(secret))
	}
	return ""
}
