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
	fileVersion = 1
	maxFileSize = 8 << 20
)

// MinKeyLength is the fewest characters of a key. It rules out a key that could be guessed, and a variable that is
// set but empty.
const MinKeyLength = 16

func tooShort(key string) bool { return utf8.RuneCountInString(key) < MinKeyLength }

// accessFile is the content of an access file.
type accessFile struct {
	Version   int        `key:"version,required"`
	Keys      []apiKey   `key:"keys"`
	JWT       *jwtConfig `key:"jwt"`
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

// burst defaults to the requests of one second.
func (a allowance) burst() int {
	if a.Burst > 0 {
		return a.Burst
	}
	return int(math.Ceil(a.Rate))
}

// reportFunc takes a fault in the file.
type reportFunc = func(line int, message string)

func (a allowance) check(node *document.Node, report reportFunc) {
	if a.Burst > 0 && a.Rate == 0 {
		report(node.Line, "burst limits nothing without a rate")
	}
}

// apiKey is one entry of keys. It gives the key itself, or its digest.
type apiKey struct {
	Name   string `key:"name,required"`
	Key    string `key:"key"`
	SHA256 string `key:"sha256"`
	allowance

	digest [sha256.Size]byte
}

// jwtConfig says which tokens are accepted, and the most that they may do.
type jwtConfig struct {
	Issuer   string `key:"issuer,required"`
	Audience string `key:"audience,required"`
	KeySet   string `key:"key_set,required"`
	allowance
	EnsemblesClaim string `key:"ensembles_claim"`
	RightsClaim    string `key:"rights_claim"`
}

// keyLike matches a word that is as long as a key. A typo such as key:SECRET could put a key into a fault's message.
var keyLike = regexp.MustCompile(`[^\s"',:]{16,}`)

// readFile returns an access file, or all its faults. No fault quotes a key.
func readFile(path string) (*accessFile, error) {
	data, err := textfile.Read(path, maxFileSize)
	if err != nil {
		return nil, err
	}

	var faults dag.Faults
	report := func(line int, message string) {
		if !strings.HasPrefix(message, "environment variable") { // such a message has only the variable's name
			message = keyLike.ReplaceAllString(message, "...")
		}
		faults.Addf(dag.Position{File: path, Line: line}, "%s", message)
	}
	reader := document.Reader{Report: report}
	isJSON := strings.EqualFold(filepath.Ext(path), ".json")

	file := new(accessFile)
	if root := reader.Parse(data, isJSON); root != nil && reader.Decode(root, "", file) {
		file.check(root, report)
	}
	return file, faults.Err()
}

func (f *accessFile) check(root *document.Node, report reportFunc) {
	if f.Version != fileVersion {
		report(root.Get("version").Line, "this tutti reads version 1")
	}
	if len(f.Keys) == 0 && f.JWT == nil && f.Anonymous == nil {
		report(root.Line, "nobody has access: add keys, jwt or anonymous")
	}
	if f.JWT != nil {
		if f.JWT.Issuer == "" || f.JWT.Audience == "" {
			report(root.Get("jwt").Line, "jwt: the issuer and the audience must not be empty")
		}
		f.JWT.check(root.Get("jwt"), report)
	}
	if f.Anonymous != nil {
		f.Anonymous.check(root.Get("anonymous"), report)
	}
	f.checkKeys(root.Get("keys"), report)
}

// checkKeys also sets the digest of each key.
func (f *accessFile) checkKeys(keys *document.Node, report reportFunc) {
	seen := map[[sha256.Size]byte]bool{}
	for i := range f.Keys {
		key := &f.Keys[i]
		node := keys // a lone entry may stand for a list of one
		if keys.Kind == document.List {
			node = keys.Items[i]
		}

		key.check(node, report)
		if fault := key.setDigest(); fault != "" {
			report(node.Line, "keys: "+key.Name+": "+fault)
		} else if seen[key.digest] {
			report(node.Line, "keys: "+key.Name+": an earlier entry has the same key")
		}
		seen[key.digest] = true
	}
}

// setDigest sets the digest from Key or SHA256, or returns what is wrong with them.
func (k *apiKey) setDigest() (fault string) {
	secret := strings.TrimSpace(k.Key) // a secret that is made with echo ends in a line break
	if k.SHA256 == "" {
		if tooShort(secret) {
			return "give a key of at least 16 characters, or its sha256"
		}
		k.digest = sha256.Sum256([]byte(secret))
		return ""
	}

	if secret != "" {
		return "give key or sha256, not both"
	}
	digest, err := hex.DecodeString(strings.TrimSpace(k.SHA256))
	if err != nil || len(digest) != sha256.Size {
		return "sha256: expected 64 hexadecimal digits"
	}
	k.digest = [sha256.Size]byte(digest)
	return ""
}

// resolvePath makes a path in the access file relative to that file's folder.
func resolvePath(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
