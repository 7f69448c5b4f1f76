package certs

import (
	"crypto/tls"
	"errors"
)

// ClientFiles are a client's PEM files: the authorities that it trusts, and its own certificate and key.
type ClientFiles struct{ CA, Cert, Key string }

// Load returns the settings of a client, or nil if there are no files.
func (f ClientFiles) Load() (*tls.Config, error) {
	if f == (ClientFiles{}) {
		return nil, nil
	}
	if (f.Cert == "") != (f.Key == "") {
		return nil, errors.New("a certificate and its key must be named together")
	}

	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if f.Cert != "" {
		pair, err := Files{Cert: f.Cert, Key: f.Key}.loadPair()
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	if f.CA != "" {
		authorities, err := loadAuthorities(f.CA)
		if err != nil {
			return nil, err
		}
		config.RootCAs = authorities
	}
	return config, nil
}
