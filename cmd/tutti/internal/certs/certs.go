// Package certs gives a server its TLS settings, from files that may be replaced while it runs.
package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/watch"
	"github.com/tutti-gateway/tutti/internal/userfile/textfile"
)

const (
	pollInterval = time.Second
	maxSize      = 4 << 20
)

// Files are PEM files. With a ClientCA, each caller must show a certificate that this authority has signed.
type Files struct {
	Cert, Key, ClientCA string
	// SelfSigned, if not empty, is a host for which a pair is made up, in place of Cert and Key.
	SelfSigned string
}

// Watch returns settings that follow the files until ctx ends, or nil if there are none. A pair that does not load
// leaves the one before in use.
func Watch(ctx context.Context, files Files) (*tls.Config, error) {
	if files == (Files{}) {
		return nil, nil
	}
	hasPair := files.Cert != "" && files.Key != ""
	if !hasPair && files.SelfSigned == "" {
		return nil, errors.New("TLS needs both --tls-cert and --tls-key")
	}

	paths := slices.DeleteFunc([]string{files.Cert, files.Key, files.ClientCA}, func(path string) bool { return path == "" })
	var watched watch.Files
	watched.Accept(paths...)
	first, err := files.load()
	if err != nil {
		return nil, err
	}
	var current atomic.Pointer[tls.Config]
	current.Store(first)
	go files.reloadOnChange(ctx, func() bool { return watched.Changed(paths...) }, &current)

	outer := first.Clone()
	outer.GetConfigForClient = func(*tls.ClientHelloInfo) (*tls.Config, error) { return current.Load(), nil }
	return outer, nil
}

// reloadOnChange polls changed until ctx ends, and stores the settings in current each time that the files change.
func (f Files) reloadOnChange(ctx context.Context, changed func() bool, current *atomic.Pointer[tls.Config]) {
	ticks := time.Tick(pollInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if !changed() {
			continue
		}
		next, err := f.load()
		if err != nil {
			slog.Error("the new certificate was refused, and the one before is still in use", "cause", err)
			continue
		}
		current.Store(next)
		slog.Info("a new certificate is in use")
	}
}

func (f Files) loadPair() (pair tls.Certificate, err error) {
	if f.SelfSigned != "" {
		return selfSigned(f.SelfSigned)
	}
	cert, certErr := textfile.Read(f.Cert, maxSize)
	key, keyErr := textfile.Read(f.Key, maxSize)
	if err := errors.Join(certErr, keyErr); err != nil {
		return pair, err
	}
	pair, err = tls.X509KeyPair(cert, key)
	if err != nil {
		return pair, fmt.Errorf("%s and %s: %w", f.Cert, f.Key, err)
	}
	return pair, nil
}

func (f Files) load() (*tls.Config, error) {
	pair, err := f.loadPair()
	if err != nil {
		return nil, err
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{pair},
		MinVersion:   tls.VersionTLS12,
		NextProtos:   []string{"h2", "http/1.1", "mqtt"},
	}
	if f.ClientCA == "" {
		return config, nil
	}
	config.ClientAuth = tls.RequireAndVerifyClientCert
	config.ClientCAs, err = loadAuthorities(f.ClientCA)
	return config, err
}

func loadAuthorities(path string) (*x509.CertPool, error) {
	text, err := textfile.Read(path, maxSize)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s has no certificate in PEM form", path)
	}
	return pool, nil
}
