package s3

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestReadsReferencesAsTritonDoes(t *testing.T) {
	for ref, want := range map[string]string{
		"s3://b":                           "|b|",
		"s3://my.bucket/a//b/":             "|my.bucket|a/b",
		"s3://b/a:1/c@d":                   "|b|a:1/c@d",
		"s3://host:9000/b/a":               "http://host:9000|b|a",
		"s3://http://10.0.0.1:80/b":        "http://10.0.0.1:80|b|",
		"s3://https://s3.internal:443/b/a": "https://s3.internal:443|b|a",
		"s3://[::1]:9000/b/a/../c":         "http://[::1]:9000|b|c",
		"s3://":                            "expected s3://BUCKET",
		"s3://host:9000":                   "expected s3://BUCKET",
		"s3://https://host/b":              "expected s3://BUCKET",
		"s3://../a":                        "expected s3://BUCKET",
		"s3://b/../a":                      "the PATH",
		"s3://key:se/cret@host:9000/b":     "an s3:// reference takes no credentials",
	} {
		at, err := parse(ref)
		got := at.endpoint + "|" + at.name + "|" + at.key
		if got != want && (err == nil || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%s: got %s, %v, expected %s", ref, got, err, want)
		}
	}
}

// No request is made to these.
func TestAddressesOfAWS(t *testing.T) {
	special := &settings{fips: true, dualStack: true}
	for want, got := range map[string]string{
		"https://b.s3.eu-west-1.amazonaws.com/":                (&settings{}).address(bucketName{name: "b"}, "eu-west-1"),
		"https://s3.us-east-1.amazonaws.com/a.b/":              (&settings{}).address(bucketName{name: "a.b"}, "us-east-1"),
		"https://b.s3.cn-north-1.amazonaws.com.cn/":            (&settings{}).address(bucketName{name: "b"}, "cn-north-1"),
		"https://b.s3-fips.dualstack.us-east-2.amazonaws.com/": special.address(bucketName{name: "b"}, "us-east-2"),
	} {
		if got != want {
			t.Errorf("got %s, expected %s", got, want)
		}
	}
}

// wrongServer returns the URL of a server that must get no request.
func wrongServer(t *testing.T) string {
	wrong := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		t.Error("a request went to the wrong endpoint")
		w.WriteHeader(http.StatusBadRequest)
	}))
	t.Cleanup(wrong.Close)
	return wrong.URL
}

func withoutKeys(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
}

func useProfile(t *testing.T, lines string) {
	withoutKeys(t)
	t.Setenv("AWS_PROFILE", "models")
	t.Setenv("AWS_CONFIG_FILE", testenv.File(t, "config", "[profile models]\n"+lines+"\n"))
}

// useWebIdentity starts a stand-in for the token service, which gives the test server's keys for one token.
func useWebIdentity(t *testing.T, token string) {
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if got := req.FormValue("WebIdentityToken"); got != "good" {
			w.WriteHeader(http.StatusForbidden)
			_, _ = fmt.Fprintf(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>%s</Message></Error></ErrorResponse>", got)
			return
		}
		_, _ = fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
			<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken></SessionToken>
			<Expiration>2999-01-01T00:00:00Z</Expiration>
			</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`, testenv.S3Key, testenv.S3Secret)
	}))
	t.Cleanup(sts.Close)
	withoutKeys(t)
	t.Setenv("AWS_ENDPOINT_URL_STS", sts.URL)
	t.Setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/models")
	t.Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", testenv.File(t, "token", token))
}

func TestTakesTheStandardSettings(t *testing.T) {
	s := newSite(t, map[string]string{"file": "content"})
	keys := "aws_access_key_id = " + testenv.S3Key + "\naws_secret_access_key = " + testenv.S3Secret + "\n"
	for name, setUp := range map[string]func(t *testing.T) (prefix string){
		"a host in the reference": func(t *testing.T) string {
			t.Setenv("AWS_ENDPOINT_URL", wrongServer(t))
			return s.Address + "/"
		},
		"TLS with an authority of one's own": func(t *testing.T) string {
			secure := httptest.NewTLSServer(s)
			t.Cleanup(secure.Close)
			authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
			t.Setenv("AWS_CA_BUNDLE", testenv.File(t, "ca.pem", string(authority)))
			return secure.URL + "/"
		},
		"an endpoint for S3 alone": func(t *testing.T) string {
			t.Setenv("AWS_ENDPOINT_URL", wrongServer(t))
			t.Setenv("AWS_ENDPOINT_URL_S3", s.proxy.URL+"/")
			return ""
		},
		"a profile": func(t *testing.T) string {
			useProfile(t, keys+"endpoint_url = "+wrongServer(t))
			return ""
		},
		"web identity": func(t *testing.T) string {
			useWebIdentity(t, "good")
			return ""
		},
		"a bucket in another region": func(t *testing.T) string {
			s.inject(func(w http.ResponseWriter, req *http.Request) bool {
				if strings.Contains(req.Header.Get("Authorization"), "/eu-west-1/s3/") {
					return false
				}
				w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
				w.WriteHeader(http.StatusMovedPermanently)
				return true
			})
			t.Cleanup(func() { s.inject(nil) })
			return ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("XDG_CACHE_HOME", t.TempDir())
			ref := "s3://" + setUp(t) + s.Name + "/file"
			c := New(nil)
			defer c.Close()
			path, err := c.Fetch(t.Context(), ref)
			if err != nil {
				t.Fatal(err)
			}
			expectContent(t, path, "content")
		})
	}
}

// This only reads the settings, so that a mistake cannot send a request to AWS.
func TestTakesTheEndpointOfAProfile(t *testing.T) {
	testenv.Bucket{Address: "127.0.0.1:1"}.Setenv(t)
	for lines, want := range map[string]string{
		"endpoint_url = http://127.0.0.1:2": "http://127.0.0.1:2",
		"endpoint_url = http://127.0.0.1:2\nservices = s\n[services s]\ns3 =\n  endpoint_url = http://127.0.0.1:3": "http://127.0.0.1:3",
	} {
		t.Setenv("AWS_ENDPOINT_URL", "")
		useProfile(t, lines)
		if s, err := loadSettings(t.Context()); err != nil || s.endpoint != want {
			t.Errorf("got %+v, %v, expected %s", s, err, want)
		}
	}
}

func TestAPublicBucketNeedsNoCredentials(t *testing.T) {
	s := newSite(t, nil)
	s.Bucket = server.NamedBucket(t, testenv.S3PublicBucket)
	s.Put(t, "m/x", "x")
	withoutKeys(t)
	_, paths := s.load("m")
	expectContent(t, paths[0], "x=x")
}

func TestErrorsNameTheCauseAndNoSecret(t *testing.T) {
	s := newSite(t, map[string]string{"file": "content"})
	s.load("file") // a copy in the cache is no reason to hide a refusal
	if err := s.failure(s.Ref("other"), s.Ref("other")+": the bucket has no such key"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v is not fs.ErrNotExist", err)
	}
	if err := s.failure("s3://nowhere/file", `there is no bucket "nowhere"`); errors.Is(err, fs.ErrNotExist) {
		t.Errorf("%v passes for an absent key", err)
	}
	_ = s.failure("s3://"+testenv.S3Key+":"+testenv.S3Secret+"@"+s.Address+"/b/file", "takes no credentials")

	for want, setUp := range map[string]func(t *testing.T){
		"the secret key is wrong":                    func(t *testing.T) { t.Setenv("AWS_SECRET_ACCESS_KEY", testenv.S3Secret+"!") },
		"does not know the access key":               func(t *testing.T) { t.Setenv("AWS_ACCESS_KEY_ID", "AKIAUNKNOWN") },
		"access is denied: the credentials need s3:": func(t *testing.T) { t.Setenv("AWS_ACCESS_KEY_ID", testenv.S3Stranger) },
		"no credentials were found":                  withoutKeys,
		"reading the AWS settings":                   func(t *testing.T) { t.Setenv("AWS_PROFILE", "unknown") },
		"credential_process failed":                  func(t *testing.T) { useProfile(t, "credential_process = echo "+testenv.S3Secret) },
		"the server answered AccessDenied":           func(t *testing.T) { useWebIdentity(t, testenv.S3Secret) },
		"the endpoint of S3 must be": func(t *testing.T) {
			t.Setenv("AWS_ENDPOINT_URL", "http://user:"+testenv.S3Secret+"@"+s.Address)
		},
		"cannot write to the cache": func(t *testing.T) { t.Setenv("XDG_CACHE_HOME", testenv.File(t, "file", "")) },
	} {
		t.Run(want, func(t *testing.T) {
			setUp(t)
			err := (&site{t: t}).failure(s.Ref("file"), want)
			if errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrUnreachable) {
				t.Errorf("%v passes for an absent key or an outage", err)
			}
		})
	}
}
