package redisconn

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestURLs(t *testing.T) {
	for url, want := range map[string]string{
		"redis://a":                        "[a:6379] 0 : master= cluster=false tls=false",
		"REDIS://u:p%2F%40@[::1]:7/3\r\n":  "[[::1]:7] 3 u:p/@ master= cluster=false tls=false",
		"rediss://:p@ss@[::1]/":            "[[::1]:6379] 0 :p@ss master= cluster=false tls=true",
		"redis+sentinel://:p@a,b:1/main/2": "[a:26379 b:1] 2 :p master=main cluster=false tls=false",
		"rediss+cluster://a:1":             "[a:1] 0 : master= cluster=true tls=true",
	} {
		o, err := parseURL(url, nil)
		if err != nil {
			t.Fatalf("%s: %v", url, err)
		}
		got := fmt.Sprintf("%v %d %s:%s master=%s cluster=%t tls=%t",
			o.Addrs, o.DB, o.Username, o.Password, o.MasterName, o.IsClusterMode, o.TLSConfig != nil)
		if got != want {
			t.Errorf("%s is read as %s, want %s", url, got, want)
		}
	}
}

func TestFaultsQuoteNoPassword(t *testing.T) {
	for url, want := range map[string]string{
		":hunter2@a:6379":                    "expected a URL such as",
		"redis://":                           "HOST or HOST:PORT",
		"redis://user:hunter2":               "HOST or HOST:PORT",
		"redis://hunter2@a":                  "a user and no password",
		"redis://:hunter2/x@a":               "write / as %2F",
		"redis://u:1#hunter2@a":              "write / as %2F",
		"redis://:hunter2%@a":                "write / as %2F",
		"redis://:hunter2@a,b":               "several hosts need",
		"redis://a/hunter2":                  "number of a database",
		"redis://a?password=hunter2":         "unknown option",
		"redis://:hunter2@a?ca=x":            "unknown option",
		"redis+cluster://:hunter2@a/1":       "in a cluster is 0",
		"redis+sentinel://:hunter2@a":        "master's name",
		"rediss://:hunter2@a?ca=absent.pem":  "ca: open absent.pem",
		"rediss://:hunter2@a?ca=trace.go":    "no certificate",
		"rediss://:hunter2@a?cert=trace.go&": "a certificate and its key",
	} {
		if _, err := parseURL(url, nil); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("rediss+sentinel://u:p@a:1,[::1]/main/2?sentinel_password=x&ca=y")
	f.Fuzz(func(t *testing.T, url string) {
		o, err := parseURL(url, func(string) (string, error) { return "", errEscaping })
		if err == nil && len(o.Addrs) == 0 {
			t.Fatal("a URL with no host was accepted")
		}
	})
}

func TestLogsIn(t *testing.T) {
	server := testenv.RedisTLS(t, "requirepass hunter2", "user ann on >secret ~* +@all")
	plain, _, _ := strings.Cut(server.URL, "?")
	for url, want := range map[string]string{
		server.URL: "PONG",
		"redis://ann:secret@" + server.Addr + "/2": "PONG",
		"redis://:hunter3@" + server.Addr:          "WRONGPASS",
		"redis://" + server.Addr:                   "NOAUTH",
		plain:                                      "unknown authority",
		server.URL + "&server_name=other":          "wanted to match other",
	} {
		client, err := Open(url, nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(client.Ping(t.Context()).Result()); !strings.Contains(got, want) || strings.Contains(got, "hunter") {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
		_ = client.Close()
	}
}
