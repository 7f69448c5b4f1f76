package hub

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const scheme = "hf://"

var (
	// A branch under refs/ keeps its slashes; in any other revision they are written %2F.
	refSyntax  = regexp.MustCompile(`^([^/@]+)/([^/@]+)(?:@(refs/(?:pr|convert)/[^/]+|[^/]+))?/(.+)$`)
	nameSyntax = regexp.MustCompile(`^\w(?:[\w.-]{0,94}\w)?$`)
	// A commit, and a small file's git object id, are both SHA-1.
	sha1Syntax   = regexp.MustCompile(`^[0-9a-f]{40}$`)
	sha256Syntax = regexp.MustCompile(`^[0-9a-f]{64}$`)
	otherTypes   = []string{"datasets", "spaces", "kernels", "buckets"}
)

// IsRef reports whether s is meant as a reference to the hub, well formed or not, and not as a path.
func IsRef(s string) bool { return strings.HasPrefix(s, scheme) }

// A file is a parsed reference. Each field is safe to join to a folder of the cache.
type file struct {
	repo     string // OWNER/NAME
	revision string
	path     string
}

// A revisionKey names one revision of one repository.
type revisionKey struct{ repo, revision string }

func (f file) revisionKey() revisionKey { return revisionKey{repo: f.repo, revision: f.revision} }

// parse reads hf://OWNER/NAME[@REVISION]/PATH.
func parse(ref string) (file, error) {
	// The hub reserves these first words for the type of a repository, so none is an owner's name.
	rest := strings.TrimPrefix(strings.TrimPrefix(ref, scheme), "models/")
	if first, _, _ := strings.Cut(rest, "/"); slices.Contains(otherTypes, first) {
		return file{}, fmt.Errorf("only models are read from the hub, not %s: download the file, and give its path", first)
	}

	match := refSyntax.FindStringSubmatch(rest)
	if match == nil || !IsRef(ref) {
		return file{}, errors.New("expected hf://OWNER/NAME[@REVISION]/PATH")
	}
	owner := match[1]
	model := match[2]
	revision := match[3]

	for _, name := range []string{owner, model} {
		if !nameSyntax.MatchString(name) || strings.Contains(name, "--") || strings.Contains(name, "..") {
			return file{}, errors.New("OWNER and NAME are up to 96 letters, digits and _, with single - or . between them")
		}
	}
	f := file{repo: owner + "/" + model, revision: "main", path: match[4]}
	if revision != "" {
		var err error
		f.revision, err = url.PathUnescape(revision)
		if err != nil || !isLocal(f.revision) {
			return file{}, errors.New("REVISION must be a branch, a tag or a commit")
		}
	}
	if !isLocal(f.path) {
		return file{}, errors.New(`PATH must name a file inside the repository, with / between its parts and no part empty, "." or ".."`)
	}
	return f, nil
}

// isLocal reports whether a slash-separated path stays below its folder on every system.
func isLocal(path string) bool {
	_, err := filepath.Localize(path)
	isUnsafe := func(r rune) bool { return r == '\\' || unicode.IsControl(r) }
	return err == nil && path != "." && !strings.ContainsFunc(path, isUnsafe)
}

func (f file) String() string { return scheme + f.repo + "/" + f.path }
