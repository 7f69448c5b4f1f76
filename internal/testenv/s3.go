//go:build unix

package testenv

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"
)

// The credentials that the S3 server knows. S3Key may do anything, and S3Stranger nothing. Both have S3Secret.
const (
	S3Key      = "AKIATUTTITEST"
	S3Stranger = "AKIATUTTISTRANGER"
	S3Secret   = "secret-of-the-tests"
)

// S3PublicBucket is the one bucket that may be read with no credentials, once a test has made it.
const S3PublicBucket = "public"

var s3Identities = fmt.Sprintf(`{"identities": [
	{"name": "owner", "credentials": [{"accessKey": %q, "secretKey": %q}], "actions": ["Admin", "Read", "List", "Write"]},
	{"name": "stranger", "credentials": [{"accessKey": %q, "secretKey": %[2]q}], "actions": ["Read:elsewhere"]},
	{"name": "anonymous", "actions": ["Read:%[4]s", "List:%[4]s"]}
]}`, S3Key, S3Secret, S3Stranger, S3PublicBucket)

// An S3Server is a real S3 server on loopback, SeaweedFS, which checks each request's signature.
// It starts at the first call of Bucket, and must be closed. Tests share one, since it takes 15 s to store its first object.
type S3Server struct {
	once    sync.Once
	err     error
	address string
	dir     string
	sockets []string // which the server makes outside its folder
	daemon  daemon
}

// A Bucket is an empty bucket of an S3Server.
type Bucket struct {
	// Address is the server's HOST:PORT.
	Address, Name string
}

// Bucket makes a bucket of a test's own.
func (s *S3Server) Bucket(t testing.TB) Bucket {
	t.Helper()
	return s.NamedBucket(t, "b-"+strings.ToLower(rand.Text()[:10]))
}

// NamedBucket makes a bucket, which is removed when the test ends.
func (s *S3Server) NamedBucket(t testing.TB, name string) Bucket {
	t.Helper()
	program, err := exec.LookPath(filepath.Join(Root(), ".cache", "seaweedfs", "bin", "weed"))
	if err != nil {
		program, err = exec.LookPath("weed")
	}
	if err != nil {
		Missing(t, "SeaweedFS is not installed: run make test-setup")
	}
	s.once.Do(func() { s.err = s.start(t, program) })
	b := Bucket{Address: s.address, Name: name}
	if s.err != nil {
		t.Fatal(s.err)
	}
	// The server says that it is ready a moment before it listens.
	if !awaitReady(s.daemon.exited, 10*time.Millisecond, func() bool { return b.send(http.MethodPut, "", nil) == nil }) {
		b.Put(t, "", "") // for its error
	}
	t.Cleanup(func() { _ = b.send(http.MethodDelete, "", nil) }) // the server's folder goes anyway
	return b
}

// Close ends the server, if it has started.
func (s *S3Server) Close() {
	s.daemon.Kill()
	for _, path := range append(s.sockets, s.dir) {
		_ = os.RemoveAll(path)
	}
}

func (s *S3Server) start(t testing.TB, program string) (err error) {
	s.dir, err = os.MkdirTemp("", "tutti-s3-")
	if err != nil {
		return err
	}
	identities := filepath.Join(s.dir, "identities.json")
	if err := os.WriteFile(identities, []byte(s3Identities), 0o600); err != nil {
		return err
	}
	for range 3 {
		s.address = freeAddress(t)
		command := []string{
			program, "-logtostderr", "server", "-dir=" + s.dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
			"-master.peers=none", "-master.volumeSizeLimitMB=256", "-volume.max=1000", "-volume.minFreeSpace=0",
			"-filer", "-filer.localSocket=" + filepath.Join(s.dir, "filer.sock"),
			"-s3", "-s3.config=" + identities, "-s3.localSocket=" + filepath.Join(s.dir, "s3.sock"),
			"-s3.port=" + port(s.address), "-s3.port.iceberg=0",
			"-master.port=" + port(freeAddress(t)), "-volume.port=" + port(freeAddress(t)), "-filer.port=" + port(freeAddress(t)),
		}
		for _, part := range []string{"master", "volume", "filer", "s3"} {
			grpc := port(freeAddress(t))
			command = append(command, "-"+part+".port.grpc="+grpc)
			s.sockets = append(s.sockets, "/tmp/seaweedfs-"+part+"-grpc-"+grpc+".sock")
		}
		s.daemon = daemon{command: command, ready: "Start Seaweed S3 API Server"}
		err = s.daemon.start()
		if !isPortTaken(err) {
			break
		}
	}
	return err
}

// Ref returns the reference to a key, for the server that Env names.
func (b Bucket) Ref(key string) string { return "s3://" + b.Name + "/" + key }

// Env returns, as NAME=VALUE, the settings that give a program the bucket. They keep it from the user's own settings,
// from AWS and from the address of an instance's metadata.
func (b Bucket) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=http://" + b.Address, "AWS_ENDPOINT_URL_S3=", "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS=false",
		"AWS_ENDPOINT_URL_STS=http://" + b.Address, // AWS's library asks for credentials before it reads AWS_ENDPOINT_URL
		"AWS_ACCESS_KEY_ID=" + S3Key, "AWS_SECRET_ACCESS_KEY=" + S3Secret, "AWS_SESSION_TOKEN=", "AWS_REGION=us-east-1",
		"AWS_PROFILE=", "AWS_DEFAULT_PROFILE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_CA_BUNDLE=",
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=", "TUTTI_S3_OFFLINE=0",
	}
}

// Setenv applies Env to the test's own process.
func (b Bucket) Setenv(t testing.TB) {
	for _, setting := range b.Env() {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

// Put writes an object.
func (b Bucket) Put(t testing.TB, key, content string) {
	t.Helper()
	if err := b.send(http.MethodPut, key, []byte(content)); err != nil {
		t.Fatal(err)
	}
}

// Delete removes objects.
func (b Bucket) Delete(t testing.TB, keys ...string) {
	t.Helper()
	for _, key := range keys {
		if err := b.send(http.MethodDelete, key, nil); err != nil {
			t.Fatal(err)
		}
	}
}

func (b Bucket) send(method, key string, body []byte) error {
	address := "http://" + b.Address + "/" + b.Name
	if key != "" {
		address += "/" + httpbinding.EscapePath(key, false)
	}
	req, err := http.NewRequest(method, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	sum := fmt.Sprintf("%x", sha256.Sum256(body))
	req.Header.Set("X-Amz-Content-Sha256", sum)
	signer := v4.NewSigner(func(options *v4.SignerOptions) { options.DisableURIPathEscaping = true })
	credentials := aws.Credentials{AccessKeyID: S3Key, SecretAccessKey: S3Secret}
	if err := signer.SignHTTP(req.Context(), credentials, req, sum, "s3", "us-east-1", time.Now()); err != nil {
		return err
	}
	resp, err := (&http.Client{Timeout: 2 * time.Minute}).Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close() //nolint:errcheck // it is only read
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", method, address, resp.Status, answer)
	}
	return err
}
