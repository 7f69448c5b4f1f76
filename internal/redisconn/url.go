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

// parse reads a URL. Its errors quote no part of it, since a mistyped password can turn up in any.
func parse(address string, locate func(string) (string, error)) (*redis.UniversalOptions, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(address), "://")
	scheme = strings.ToLower(scheme)
	if !slices.Contains(schemes, scheme) {
		return nil, fmt.Errorf("expected a URL such as redis://HOST:6379, whose scheme is one of %s", strings.Join(schemes, ", "))
	}
	// net/url takes only one host, so the list is cut out first.
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndexByte(rest[:end], '@') + 1
	u, err := url.Parse("redis://" + rest[:start] + "host" + rest[end:])
	if err != nil || strings.ContainsAny(rest[end:], "@#") {
		return nil, errEscaping
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, errEscaping
	}
	take := func(name string) string {
		defer query.Del(name)
		return query.Get(name)
	}
	options := &redis.UniversalOptions{Username: u.User.Username()}
	options.Password, _ = u.User.Password()
	if options.Username != "" && options.Password == "" {
		return nil, errors.New("the URL has a user and no password: write USER:PASSWORD@ or :PASSWORD@")
	}
	transport, mode, _ := strings.Cut(scheme, "+")
	port := "6379"
	database := strings.Trim(u.Path, "/")
	switch mode {
	case "sentinel":
		options.MasterName, database, _ = strings.Cut(database, "/")
		if options.MasterName == "" {
			return nil, errors.New("the URL lacks the master's name: write redis+sentinel://HOST:26379/NAME")
		}
		port, options.SentinelUsername, options.SentinelPassword = "26379", take("sentinel_username"), take("sentinel_password")
	case "cluster":
		options.IsClusterMode = true
	}
	options.Addrs, err = hosts(rest[start:end], port)
	if err != nil {
		return nil, err
	}
	if len(options.Addrs) > 1 && mode == "" {
		return nil, errors.New("several hosts need the scheme redis+cluster or redis+sentinel")
	}
	if database != "" {
		options.DB, err = strconv.Atoi(database)
		if err != nil || options.DB < 0 || options.DB > 0 && options.IsClusterMode {
			return nil, errors.New("the URL's path must end in the number of a database, which in a cluster is 0")
		}
	}
	if transport == "rediss" {
		options.TLSConfig, err = secure(take, locate)
		if err != nil {
			return nil, err
		}
	}
	if len(query) > 0 {
		return nil, errors.New("the URL has an unknown option: rediss takes ca, cert, key and server_name, " +
			"and Sentinel takes sentinel_username and sentinel_password")
	}
	return options, nil
}

func hosts(list, usualPort string) (addresses []string, _ error) {
	for item := range strings.SplitSeq(list, ",") {
		host, port, err := net.SplitHostPort(item)
		if err != nil {
			host, port, err = net.SplitHostPort(item + ":" + usualPort)
		}
		if number, _ := strconv.Atoi(port); err != nil || host == "" || number < 1 || number > 65535 {
			return nil, errors.New("each host of the URL must be HOST or HOST:PORT")
		}
		addresses = append(addresses, net.JoinHostPort(host, port))
	}
	return addresses, nil
}

// secure leaves the server's name empty unless it is given, so that each node is checked against its own.
func secure(option func(string) string, locate func(string) (string, error)) (*tls.Config, error) {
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
