package s3

import (
	"cmp"
	"errors"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

const scheme = "s3://"

var (
	// A bucket's name has no colon, so a port tells a host from a bucket.
	refSyntax    = regexp.MustCompile(`(?s)^s3://(?:(https?://)?((?:[\w.-]+|\[[0-9a-fA-F:.]+\]):\d+)/+)?(\w[\w.-]*)(?:/(.*))?$`)
	secretSyntax = regexp.MustCompile(`^s3://(?:https?://)?[^/:@]*(?::[^@]*)?@`)
)

// IsRef reports whether s is meant as a reference to a bucket, well formed or not, and not as a path.
func IsRef(s string) bool { return strings.HasPrefix(s, scheme) }

// Check returns what is wrong with the form of a reference. It does not quote the reference, which may hold a secret.
func Check(ref string) error {
	_, err := parse(ref)
	return err
}

// Join returns the reference to something in a folder.
func Join(folder string, names ...string) string {
	return strings.TrimRight(folder, "/") + "/" + filepath.ToSlash(filepath.Join(names...))
}

// A location is a parsed reference.
type location struct {
	bucketName
	// key is empty for the whole bucket, and has no slash at either end.
	key string
}

// A bucketName is a bucket as a reference names it.
type bucketName struct {
	endpoint string // a URL, or empty for that of the settings
	name     string
}

// parse reads s3://BUCKET/PATH and s3://[http[s]://]HOST:PORT/BUCKET/PATH. As in Triton, repeated slashes count as one.
func parse(ref string) (location, error) {
	match := refSyntax.FindStringSubmatch(ref)
	switch {
	case match == nil && secretSyntax.MatchString(ref):
		return location{}, errors.New("an s3:// reference takes no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	case match == nil:
		return location{}, errors.New("expected s3://BUCKET/PATH, s3://HOST:PORT/BUCKET/PATH or s3://https://HOST:PORT/BUCKET/PATH")
	}
	at := location{bucketName: bucketName{name: match[3]}, key: path.Clean(strings.TrimLeft(match[4], "/"))}
	if match[2] != "" {
		at.endpoint = cmp.Or(match[1], "http://") + match[2]
	}
	if at.key == "." {
		at.key = ""
	} else if !isLocal(at.key) {
		return location{}, errors.New("the PATH of an s3:// reference must stay within the bucket, with / between its parts")
	}
	return at, nil
}

// isLocal reports whether a key, as a path, stays below its folder on every system.
func isLocal(key string) bool {
	_, err := filepath.Localize(key)
	isUnsafe := func(r rune) bool { return r == '\\' || unicode.IsControl(r) }
	return err == nil && key != "." && !strings.ContainsFunc(key, isUnsafe)
}

// prefixOf returns what the keys in a folder start with.
func prefixOf(folder string) string {
	if folder == "" {
		return ""
	}
	return folder + "/"
}

// withParents returns a key and the folders above it, of which the last is the whole bucket.
func withParents(key string) []string {
	keys := []string{key}
	for key != "" {
		key = key[:max(0, strings.LastIndex(key, "/"))]
		keys = append(keys, key)
	}
	return keys
}
