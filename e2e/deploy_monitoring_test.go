package e2e_test

import (
	"fmt"
	"math"
	"net"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

// promServer is a real Prometheus.
type promServer struct{ *server }

func startPrometheus(t *testing.T, config string) promServer {
	t.Helper()
	if _, err := exec.LookPath("prometheus"); err != nil {
		testenv.Missing(t, "prometheus is not installed")
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := free.Addr().String()
	_ = free.Close()
	p := promServer{&server{url: "http://" + address}}
	p.cmd = exec.CommandContext(t.Context(), "prometheus", "--config.file="+testenv.File(t, "prometheus.yml", config),
		"--storage.tsdb.path="+t.TempDir(), "--web.listen-address="+address)
	p.cmd.Stderr = p.server
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = p.cmd.Wait() })
	awaitDeploy(t, func() string {
		if r, _ := p.send(t.Context(), http.MethodGet, "/-/ready", ""); r.status != http.StatusOK {
			return "Prometheus did not start:\n" + p.log()
		}
		return ""
	})
	return p
}

// await keeps traffic going until a query gives a number above 0, in a series that has the label, if one is named.
func (p promServer) await(t *testing.T, query, label string, traffic func()) {
	t.Helper()
	type answer struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]any
			}
		}
	}
	awaitDeploy(t, func() string {
		r := p.post(t, "/api/v1/query", url.Values{"query": {query}}.Encode())
		if r.status != http.StatusOK {
			t.Fatalf("%s: %s", query, r.body)
		}
		for _, series := range fromJSON[answer](t, r.body).Data.Result {
			value, _ := strconv.ParseFloat(series.Value[1].(string), 64)
			if value > 0 && !math.IsInf(value, 0) && (label == "" || series.Metric[label] != "") {
				return ""
			}
		}
		traffic()
		return fmt.Sprintf("%s gives nothing above 0 by %q: %s", query, label, r.body)
	})
}

// newTexts returns traffic of texts that differ in length, and that are new the first time and cached the second.
func newTexts(t *testing.T, s *server) func() {
	n := 0
	return func() {
		n++
		for range 2 {
			s.post(t, "/predict",
				fmt.Sprintf(`{"text": ["order %d", "an order %[1]d", "my last order %[1]d", "where is my order %[1]d"]}`, n))
		}
	}
}

func checkDashboard(t *testing.T, d demo) {
	local := standIns{
		"tutti-a:8000", d.a.url[len("http://"):],
		"tutti-b:8000", d.b.url[len("http://"):],
		"scrape_interval: 5s", "scrape_interval: 500ms",
	}
	p := startPrometheus(t, local.in(t, deployFile(t, "deploy/monitoring/prometheus.yml"))[0])
	type target struct{ Expr, LegendFormat string }
	type dashboard struct{ Panels []struct{ Targets []target } }
	texts := newTexts(t, d.a)
	check := func(q target) {
		label := regexp.MustCompile(`{{(\w+)}}`).FindStringSubmatch(q.LegendFormat)[1]
		p.await(t, strings.ReplaceAll(q.Expr, "$__rate_interval", "1m"), label, func() {
			texts()
			d.a.post(t, "/predict/nothing", "a")
		})
	}
	var ofFailures []target
	for _, panel := range fromJSON[dashboard](t, deployFile(t, "deploy/monitoring/dashboard.json")).Panels {
		for _, q := range panel.Targets {
			if strings.Contains(q.Expr, `error_type!=""`) {
				ofFailures = append(ofFailures, q)
			} else {
				check(q)
			}
		}
	}
	if len(ofFailures) == 0 {
		t.Error("the dashboard shows no failures")
	}
	d.tritonB.Kill()
	for _, q := range ofFailures {
		check(q)
	}
}
