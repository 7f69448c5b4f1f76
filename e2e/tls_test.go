package e2e_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// identity is a certificate that signs itself.
type identity struct{ cert, key string }

func newIdentity(t *testing.T) identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = rand.Text()
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	secret, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		t.Fatal(err)
	}
	return identity{string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}))}
}

// reaches says over which protocols a caller gets an answer.
func reaches(t *testing.T, s *server, trusted identity, own ...identity) (protocols string) {
	t.Helper()
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM([]byte(trusted.cert))
	for _, id := range own {
		pair, _ := tls.X509KeyPair([]byte(id.cert), []byte(id.key))
		config.Certificates = append(config.Certificates, pair)
	}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config.Clone(), ForceAttemptHTTP2: true}}
	defer client.CloseIdleConnections()
	if got, err := client.Post(s.url+"/predict", "text/plain", strings.NewReader("a")); err == nil {
		protocols = got.Proto + " " + got.Status
		_ = got.Body.Close()
	}
	overGRPC := dialGRPC(t, s.grpc, grpc.WithTransportCredentials(credentials.NewTLS(config)))
	if _, err := overGRPC.ModelInfer(t.Context(), inferText("ours", "a")); err == nil {
		protocols += ", gRPC"
	}
	return protocols
}

func TestMutualTLSFollowsItsFiles(t *testing.T) {
	const both = "HTTP/2.0 200 OK, gRPC"
	first := newIdentity(t)
	second := newIdentity(t)
	caller := newIdentity(t)
	cert := filepath.Join(t.TempDir(), "tls.crt")
	key := filepath.Join(t.TempDir(), "tls.key")
	replace(t, cert, "\ufeff"+strings.ReplaceAll(first.cert, "\n", "\r\n"))
	replace(t, key, first.key)
	s := serve(t, testenv.File(t, "c.yaml", guardedConfig), "--tls-cert", cert, "--tls-key", key,
		"--tls-client-ca", testenv.File(t, "ca.crt", caller.cert), "--metrics", "127.0.0.1:0")
	known := reaches(t, s, first, caller)
	stranger := reaches(t, s, first, second)
	nobody := reaches(t, s, first)
	if known != both || stranger+nobody != "" {
		t.Errorf("a known caller got %q, a stranger %q, and one with no certificate %q", known, stranger, nobody)
	}
	succeed(t, "", "probe", regexp.MustCompile(`metrics=(\S+)`).FindStringSubmatch(s.log())[1])

	replace(t, cert, second.cert)
	eventually(t, "half a pair is refused", func() bool { return strings.Contains(s.log(), "the new certificate was refused") })
	if got := reaches(t, s, first, caller); got != both {
		t.Errorf("with half a new pair: %q", got)
	}
	replace(t, key, second.key)
	eventually(t, "the new pair is used", func() bool { return reaches(t, s, second, caller) == both })

	expectParts(t, tutti(t, "", "serve", "--tls-cert", cert).stderr, "--tls-key")
}
