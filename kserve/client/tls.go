package client

import (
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
	var contents [3][]byte
	for i, path := range []string{caFile, certFile, keyFile} {
		if path == "" {
			continue
		}
		var err error
		contents[i], err = textfile.Read(path, 16<<20)
		if err != nil {
			return nil, invalidf("%v", err)
		}
		if block, _ := pem.Decode(contents[i]); block == nil {
			return nil, invalidf("%s is not in PEM form, which begins with -----BEGIN", path)
		}
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile != "" {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(contents[0]) {
			return nil, invalidf("%s holds no certificate", caFile)
		}
	}
	if certFile != "" {
		pair, err := tls.X509KeyPair(contents[1], contents[2])
		if err != nil {
			return nil, invalidf("%s with %s: %v", certFile, keyFile, err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
