package s3

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"regexp"

	"github.com/tutti-gateway/tutti/internal/fetch/download"
)

// ErrUnreachable means that a file is not in the cache and its bucket cannot be asked for it.
var ErrUnreachable = errors.New("the bucket cannot be reached")

// unreachableError is ErrUnreachable, with its reason.
type unreachableError struct{ reason string }

func (e *unreachableError) Error() string        { return ErrUnreachable.Error() + ": " + e.reason }
func (e *unreachableError) Is(target error) bool { return target == ErrUnreachable }

// errChanged is the answer to a request for a version of an object that has been replaced or removed.
var errChanged = errors.New("the object has changed in the bucket since the config was read: reload, or try again")

// absentError is fs.ErrNotExist, in words that do not suggest a local file.
type absentError struct{}

func (absentError) Error() string        { return "the bucket has no such key" }
func (absentError) Is(target error) bool { return target == fs.ErrNotExist }

// A refusal is a server's answer that no retry would change.
type refusal struct {
	text   string
	denied bool // the caller lacks a right, and its credentials are not at fault
}

func (r *refusal) Error() string { return r.text }

func isDenial(err error) bool {
	refused, ok := errors.AsType[*refusal](err)
	return ok && refused.denied
}

// explanations has what to say of S3's error codes.
var explanations = map[string]string{
	"InvalidAccessKeyId":           "access is denied, as the server does not know the access key: check AWS_ACCESS_KEY_ID or the profile",
	"SignatureDoesNotMatch":        "access is denied, since the secret key is wrong: check AWS_SECRET_ACCESS_KEY or the profile",
	"ExpiredToken":                 "access is denied, since the credentials have expired",
	"InvalidToken":                 "access is denied, since the session token is wrong: check AWS_SESSION_TOKEN",
	"RequestTimeTooSkewed":         "this machine's clock differs too much from the server's",
	"AuthorizationHeaderMalformed": "the bucket is in another region: set AWS_REGION",
	"PermanentRedirect":            "the bucket is in another region: set AWS_REGION",
	"InvalidObjectState":           "the object is archived, and must be restored first",
}

// refusal returns the error that a response stands for, or nil if it has what was asked for.
// Of an error's body only the code is shown, since the rest may repeat the access key and the session token.
func (r *remote) refusal(resp *http.Response) error {
	wanted := resp.Request.Header.Get("If-Match")
	if resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusPartialContent {
		if got := resp.Header.Get("ETag"); wanted != "" && got != "" && unquote(got) != unquote(wanted) {
			return errChanged // the server ignores If-Match
		}
		return nil
	}
	status := download.StatusError(resp)
	if download.IsOutage(status) {
		return status
	}

	var body struct{ Code string }
	_ = xml.NewDecoder(io.LimitReader(resp.Body, 1<<16)).Decode(&body) // without a code, the status has to do
	answer := status.Error()
	if body.Code != "" {
		answer += " " + printable(body.Code)
	}
	forbidden := resp.StatusCode == http.StatusForbidden || resp.StatusCode == http.StatusUnauthorized
	switch {
	case body.Code == "NoSuchBucket":
		return &refusal{text: fmt.Sprintf("there is no bucket %q (%s)", r.name, answer)}
	case wanted != "" && (resp.StatusCode == http.StatusPreconditionFailed || resp.StatusCode == http.StatusNotFound):
		return errChanged
	case explanations[body.Code] != "":
		return &refusal{text: fmt.Sprintf("%s (%s)", explanations[body.Code], answer)}
	case forbidden && r.settings.isAnonymous():
		return &refusal{denied: true, text: fmt.Sprintf("the bucket is not public, and no credentials were found: "+
			"set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE (%s)", answer)}
	case forbidden:
		return &refusal{denied: true, text: "access is denied: the credentials need s3:GetObject and s3:ListBucket (" + answer + ")"}
	}
	return &refusal{text: answer}
}

var codeSyntax = regexp.MustCompile(`^[\w.]{1,64}$`)

// printable returns a server's error code, if it is one.
func printable(code string) string {
	if codeSyntax.MatchString(code) {
		return code
	}
	return "with an unknown code"
}
