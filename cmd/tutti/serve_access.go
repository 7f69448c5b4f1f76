package main

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rs/cors"

	"github.com/tutti-gateway/tutti/cmd/tutti/internal/telemetry"
	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/gateway/access"
)

// tokenVariable sets the token of a server with no access file, so that scripts can know it.
const tokenVariable = "TUTTI_TOKEN" //nolint:gosec // it is only a name

// guardService tells the service who may do what. The listener is the HTTP port's, and may be nil.
func (s *server) guardService(listener net.Listener) error {
	s.service.Trust(s.sites(listener))
	token := strings.TrimSpace(os.Getenv(tokenVariable))
	if s.access == "" {
		return s.guardWithToken(token)
	}
	if token != "" {
		slog.Warn(tokenVariable + " has no effect with --access: give the rights to a key in that file")
	}
	guard, err := access.Open(s.access)
	if err != nil {
		return err
	}
	s.guard = guard
	s.service.Guard(guard.Check)
	return nil
}

// guardWithToken gives everyone the rights of --allow, and the bearer of a token all of them.
// Given no token, it generates one.
func (s *server) guardWithToken(token string) error {
	rights, err := s.rights()
	if err != nil {
		return err
	}
	if length := utf8.RuneCountInString(token); length > 0 && length < access.MinKeyLength {
		return fmt.Errorf("%s has %d characters, expected at least %d: openssl rand -hex 24 makes one",
			tokenVariable, length, access.MinKeyLength)
	}
	if token == "" && !slices.Contains(s.allow, "none") {
		token = rand.Text()
		s.token = token
	}
	s.service.Guard(gateway.Unguarded(rights...).WithToken(token))
	return nil
}

// rights returns the rights that --allow names.
func (s *settings) rights() (rights []gateway.Right, err error) {
	for _, name := range s.allow {
		switch right := gateway.Right(name); right {
		case gateway.Admin, gateway.Debug:
			rights = append(rights, right)
		case "none": // grants nothing
		default:
			return nil, fmt.Errorf("--allow takes debug, admin or none, not %q", name)
		}
	}
	return rights, nil
}

// printConsoleLink shows the token that the server generated. It has a logger of its own, so that the token is printed at
// every --log-level, and is never exported with the other logs.
func (s *server) printConsoleLink(listener net.Listener, secure bool) {
	if s.token == "" {
		return
	}
	logger, _ := telemetry.NewLogger(os.Stderr, s.logFormat, slog.LevelInfo) // the format has been checked
	if listener == nil || s.onlyHealth {
		logger.Info("this token has the rights admin and debug", "token", s.token)
		return
	}
	address := addressOf(listener)
	link := url.URL{Scheme: "http", Host: address.String(), Path: "/", RawQuery: "token=" + s.token}
	if address.IP.IsUnspecified() {
		link.Host = net.JoinHostPort("localhost", strconv.Itoa(address.Port))
	}
	if secure {
		link.Scheme = "https"
	}
	logger.Info("open the console with this link, whose token has the rights admin and debug", "link", link.String())
}

// cors returns the policy of --cors-origin, or nil if there is none.
func (s *settings) cors() *cors.Cors {
	if len(s.origins) == 0 {
		return nil
	}
	return cors.New(cors.Options{
		AllowedOrigins: s.origins,
		AllowedHeaders: []string{"*"},
		MaxAge:         600,
		ExposedHeaders: []string{"Cache-Status", "Inference-Header-Content-Length", "Retry-After", "Server-Timing", "Tutti-Note"},
	})
}

// sites returns the hosts and origins that the HTTP port answers without a key. A server that is open to a network
// cannot know all its names, which include those that a sidecar passes on over loopback. Such a server checks the Host
// header only if --allow-host lists some.
func (s *settings) sites(listener net.Listener) gateway.Sites {
	sites := gateway.Sites{Hosts: []string{gateway.AnyHost}}
	if len(s.hosts) > 0 || onLoopback(listener) {
		sites.Hosts = append([]string{hostOf(s.http)}, s.hosts...)
	}
	if policy := s.cors(); policy != nil {
		sites.AllowsOrigin = policy.OriginAllowed
	}
	return sites
}

// metricsSites returns the hosts that the port of --metrics answers.
// Scrapers on a network know it by other names than callers do.
func (s *settings) metricsSites(listener net.Listener) gateway.Sites {
	if onLoopback(listener) {
		return gateway.Sites{Hosts: append([]string{hostOf(s.metrics)}, s.hosts...)}
	}
	return gateway.Sites{Hosts: []string{gateway.AnyHost}}
}

func onLoopback(listener net.Listener) bool {
	return listener != nil && addressOf(listener).IP.IsLoopback()
}

func addressOf(listener net.Listener) *net.TCPAddr { return listener.Addr().(*net.TCPAddr) }
