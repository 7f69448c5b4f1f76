package certs

import (
	"crypto/tls"
	"errors"
)

// ClientFiles are the PEM files of one who calls a server: whom it trusts, and what it shows.
type ClientFiles struct{ CA, Cert, Key string }

// Load returns the settings of a client, or nil if there are no files.
func (f ClientFiles) Load() (config *tls.Config, err error) {
	if f == (ClientFiles{}) {
		return nil, nil
	}
	config = &tls.Config{MinVersion: tls.VersionTLS12}
	switch {
	case (f.Cert == "") != (f.Key == ""):
		err = errors.New("a certificate and its key must be named together")
	case f.Cert != "":
		config.Certificates = make([]tls.Certificate, 1)
		config.Certificates[0], err = Files{Cert: f.Cert, Key: f.Key}.pair()
	}
	if err == nil && f.CA != "" {
		config.RootCAs, err = loadAuthorities(f.CA)
	}
	return config, err
}
