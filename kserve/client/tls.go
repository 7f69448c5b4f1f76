package client

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"

	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

// LoadTLS returns settings from PEM files: the authorities to trust in place of the system's, and the client's
// certificate chain and key for mutual TLS. Any may be "".
func LoadTLS(caFile, certFile, keyFile string) (*tls.Config, error) {
	if (certFile == "") != (keyFile == "") {
		return nil, invalidf("mutual TLS needs both a certificate and its key")
	}
	ca, caErr := readPEM(caFile)
	cert, certErr := readPEM(certFile)
	key, keyErr := readPEM(keyFile)
	if err := cmp.Or(caErr, certErr, keyErr); err != nil {
		return nil, err
	}

	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, invalidf("%s holds no certificate", caFile)
		}
	}
	if certFile != "" {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return nil, invalidf("%s with %s: %v", certFile, keyFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// readPEM returns the content of a PEM file, or nil for an empty path.
func readPEM(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	content, err := textfile.Read(path, 16<<20)
	if err != nil {
		return nil, invalidf("%v", err)
	}
	if block, _ := pem.Decode(content); block == nil {
		return nil, invalidf("%s is not in PEM form, which begins with -----BEGIN", path)
	}
	return content, nil
}
