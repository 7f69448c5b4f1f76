//go:build linux

package client_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tutti-gateway/tutti/internal/testenv"
	"github.com/tutti-gateway/tutti/kserve"
	"github.com/tutti-gateway/tutti/kserve/client"
)

// identity writes a certificate for loopback that is its own authority, and its key.
func identity(t *testing.T, name string) (certFile, keyFile string) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	write := func(kind string, der []byte) string {
		return testenv.File(t, name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return write("CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))),
		write("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
}

func TestTLS(t *testing.T) {
	serverCert, serverKey := identity(t, "server")
	clientCert, clientKey := identity(t, "client")
	for name, mutual := range map[string]bool{"one way": false, "mutual": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			flags := append(testenv.Load("echo"), "--grpc-use-ssl=true", "--grpc-server-cert="+serverCert,
				"--grpc-server-key="+serverKey, "--grpc-root-cert="+clientCert)
			front := must(client.LoadTLS(clientCert, serverCert, serverKey))
			if mutual {
				flags = append(flags, "--grpc-use-ssl-mutual=true")
				front.ClientAuth = tls.RequireAndVerifyClientCert
				front.ClientCAs = front.RootCAs
			}
			server := testenv.Triton(t, testenv.TritonModels(), flags...)
			// Triton has no HTTPS of its own.
			proxy := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.HTTP}))
			proxy.TLS = front
			proxy.Config.ErrorLog = log.New(io.Discard, "", 0)
			proxy.StartTLS()
			defer proxy.Close()

			for _, address := range []string{"grpcs://" + server.GRPC, proxy.URL} {
				infer := func(config *tls.Config) error {
					response, err := open(t, address, client.Options{TLS: config}).Infer(t.Context(), request("echo", "text", texts("a")))
					if err == nil {
						wantTensor(t, response.Output("echo"), texts("a"))
					}
					return err
				}
				check(infer(must(client.LoadTLS(serverCert, clientCert, clientKey))))
				wantError(t, infer(nil), kserve.Unreachable, "unknown authority")
				if err := infer(must(client.LoadTLS(serverCert, "", ""))); mutual {
					wantError(t, err, kserve.Unreachable, "")
				} else {
					check(err)
				}
			}
		})
	}
}

func TestLoadTLS(t *testing.T) {
	cert, key := identity(t, "a")
	_, otherKey := identity(t, "b")
	saved := testenv.File(t, "saved.pem", "\ufeff"+strings.ReplaceAll(strings.TrimSpace(string(must(os.ReadFile(cert)))), "\n", "\r\n"))
	wantEqual(t, must(client.LoadTLS(saved, saved, key)).RootCAs.Equal(must(client.LoadTLS(cert, "", "")).RootCAs), true)
	wantError(t, failure(client.LoadTLS("", cert, "")), kserve.Invalid, "both a certificate and its key")
	wantError(t, failure(client.LoadTLS(key, "", "")), kserve.Invalid, "holds no certificate")
	wantError(t, failure(client.LoadTLS("", cert, otherKey)), kserve.Invalid, "does not match")
	wantError(t, failure(client.LoadTLS(testenv.File(t, "ca.txt", "hello"), "", "")), kserve.Invalid, "PEM")
	wantError(t, failure(client.LoadTLS(cert+".gone", "", "")), kserve.Invalid, ".gone")
}
