package redisconn

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

var (
	schemes     = []string{"redis", "rediss", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster"}
	errEscaping = errors.New("the URL cannot be read: in a password, write / as %2F, ? as %3F, # as %23, @ as %40 and % as %25")
)

// urlParts is a Redis URL, cut up.
type urlParts struct {
	useTLS bool
	mode   string // "sentinel", "cluster", or empty for a single server
	user   *url.Userinfo
	hosts  string // separated by commas
	path   string // without slashes at its ends
	query  url.Values
}

// takeOption returns an option and removes it from the query, so that only unknown options are left at the end.
func (u *urlParts) takeOption(name string) string {
	value := u.query.Get(name)
	u.query.Del(name)
	return value
}

// parseURL reads a URL. Its errors quote no part of the URL, since a mistyped password can turn up in any part.
func parseURL(address string, locate func(string) (string, error)) (*redis.UniversalOptions, error) {
	u, err := splitURL(address)
	if err != nil {
		return nil, err
	}
	options := &redis.UniversalOptions{Username: u.user.Username()}
	options.Password, _ = u.user.Password()
	if options.Username != "" && options.Password == "" {
		return nil, errors.New("the URL has a user and no password: write USER:PASSWORD@ or :PASSWORD@")
	}
	if err := u.setServers(options); err != nil {
		return nil, err
	}
	if u.useTLS {
		options.TLSConfig, err = tlsConfig(u.takeOption, locate)
		if err != nil {
			return nil, err
		}
	}
	if len(u.query) > 0 {
		return nil, errors.New("the URL has an unknown option: rediss takes ca, cert, key and server_name, " +
			"and Sentinel takes sentinel_username and sentinel_password")
	}
	return options, nil
}

func splitURL(address string) (*urlParts, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(address), "://")
	scheme = strings.ToLower(scheme)
	if !slices.Contains(schemes, scheme) {
		return nil, fmt.Errorf("expected a URL such as redis://HOST:6379, whose scheme is one of %s", strings.Join(schemes, ", "))
	}
	transport, mode, _ := strings.Cut(scheme, "+")

	// net/url takes only one host, so the list is cut out first.
	hostsEnd := strings.IndexAny(rest+"/", "/?#")
	hostsStart := strings.LastIndexByte(rest[:hostsEnd], '@') + 1
	parsed, err := url.Parse("redis://" + rest[:hostsStart] + "host" + rest[hostsEnd:])
	if err != nil || strings.ContainsAny(rest[hostsEnd:], "@#") {
		return nil, errEscaping
	}
	query, err := url.ParseQuery(parsed.RawQuery)
	if err != nil {
		return nil, errEscaping
	}
	return &urlParts{
		useTLS: transport == "rediss",
		mode:   mode,
		user:   parsed.User,
		hosts:  rest[hostsStart:hostsEnd],
		path:   strings.Trim(parsed.Path, "/"),
		query:  query,
	}, nil
}

// setServers fills in the options that say where the data is: the mode, the addresses and the database.
func (u *urlParts) setServers(options *redis.UniversalOptions) (err error) {
	defaultPort := "6379"
	database := u.path
	switch u.mode {
	case "sentinel":
		options.MasterName, database, _ = strings.Cut(u.path, "/")
		if options.MasterName == "" {
			return errors.New("the URL lacks the master's name: write redis+sentinel://HOST:26379/NAME")
		}
		defaultPort = "26379"
		options.SentinelUsername = u.takeOption("sentinel_username")
		options.SentinelPassword = u.takeOption("sentinel_password")
	case "cluster":
		options.IsClusterMode = true
	}

	options.Addrs, err = parseHosts(u.hosts, defaultPort)
	if err != nil {
		return err
	}
	if len(options.Addrs) > 1 && u.mode == "" {
		return errors.New("several hosts need the scheme redis+cluster or redis+sentinel")
	}

	if database == "" {
		return nil
	}
	options.DB, err = strconv.Atoi(database)
	unavailableInCluster := options.IsClusterMode && options.DB > 0
	if err != nil || options.DB < 0 || unavailableInCluster {
		return errors.New("the URL's path must end in the number of a database, which in a cluster is 0")
	}
	return nil
}

func parseHosts(list, defaultPort string) (addresses []string, _ error) {
	for item := range strings.SplitSeq(list, ",") {
		host, port, err := net.SplitHostPort(item)
		if err != nil {
			host, port, err = net.SplitHostPort(item + ":" + defaultPort)
		}
		if number, _ := strconv.Atoi(port); err != nil || host == "" || number < 1 || number > 65535 {
			return nil, errors.New("each host of the URL must be HOST or HOST:PORT")
		}
		addresses = append(addresses, net.JoinHostPort(host, port))
	}
	return addresses, nil
}

// tlsConfig returns the TLS settings that a URL's options give. The server's name stays empty unless it is given, so
// that each node is checked against its own name.
func tlsConfig(option func(string) string, locate func(string) (string, error)) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: option("server_name")}
	files := map[string][]byte{}
	for _, name := range []string{"ca", "cert", "key"} {
		path := option(name)
		if path == "" {
			continue
		}
		var err error
		if locate != nil {
			path, err = locate(path)
		}
		if err == nil {
			files[name], err = os.ReadFile(path)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	if ca, given := files["ca"]; given {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(ca) {
			return nil, errors.New("ca: the file has no certificate in PEM form")
		}
	}
	if files["cert"] != nil || files["key"] != nil {
		pair, err := tls.X509KeyPair(files["cert"], files["key"])
		if err != nil {
			return nil, fmt.Errorf("cert and key must name a certificate and its key, in PEM form: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
