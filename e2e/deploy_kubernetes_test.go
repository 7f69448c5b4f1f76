package e2e_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/tutti-gateway/tutti/internal/testenv"
)

func TestTheManifestsFitTheirSchemas(t *testing.T) {
	const program = `import pathlib, sys, kubernetes_validate, yaml
folder = pathlib.Path(sys.argv[1])
for name in yaml.safe_load((folder / "kustomization.yaml").read_text())["resources"] + ["triton-autoscaler.yaml"]:
    for resource in yaml.safe_load_all((folder / name).read_text()):
        kubernetes_validate.validate(resource, "1.37", strict=True)
        print(f"{resource['kind']}/{resource['metadata']['name']}".lower())`
	expectParts(t, string(testenv.Python(t, nil, "-c", program, testenv.Root()+"/deploy/kubernetes")),
		"deployment/tutti\n", "poddisruptionbudget/tutti\n", "horizontalpodautoscaler/tutti\n", "horizontalpodautoscaler/triton\n")
}

type (
	podProbe struct {
		HTTPGet struct{ Path string } `yaml:"httpGet"`
	}
	container struct {
		Args      []string
		Startup   podProbe `yaml:"startupProbe"`
		Readiness podProbe `yaml:"readinessProbe"`
		Liveness  podProbe `yaml:"livenessProbe"`
	}
	deployment struct {
		Spec struct {
			Template struct {
				Spec struct{ Containers []container }
			}
		}
	}
	scalingMetric struct {
		Metric struct {
			Name     string
			Selector struct {
				MatchLabels map[string]string `yaml:"matchLabels"`
			}
		}
	}
	autoscaler struct {
		Spec struct {
			Metrics []struct{ Pods, External scalingMetric }
		}
	}
	adapterRule struct {
		Series string `yaml:"seriesQuery"`
		Query  string `yaml:"metricsQuery"`
		Name   struct{ As string }
	}
)

func TestThePodAsAProcessAnswersItsProbesAndFeedsItsAutoscalers(t *testing.T) {
	needMiniLM(t)
	manifest, _, _ := strings.Cut(deployFile(t, "deploy/kubernetes/gateway.yaml"), "\n---\n")
	pod := deployYAML[deployment](t, manifest).Spec.Template.Spec.Containers[0]
	config := standIns{"tutti-redis:6379", testenv.Redis(t).Addr}.in(t, deployFile(t, "deploy/kubernetes/tutti.yaml"))[0]
	local := standIns{
		"/etc/tutti/tutti.yaml", testenv.File(t, "tutti.yaml", config),
		"=:8000", "=127.0.0.1:0", "=:8001", "=127.0.0.1:0", "=:9464", "=127.0.0.1:0",
	}
	s := serve(t, append(local.in(t, pod.Args[1:]...), "--log-format=text", "--drain-delay=0s")...)
	for _, probe := range []podProbe{pod.Startup, pod.Readiness, pod.Liveness} {
		if r, err := s.send(t.Context(), http.MethodGet, probe.HTTPGet.Path, ""); r.status != http.StatusOK || probe.HTTPGet.Path == "" {
			t.Errorf("the probe %q got %d, %v", probe.HTTPGet.Path, r.status, err)
		}
	}

	metrics := regexp.MustCompile(`metrics=\S*?(127\.0\.0\.1:\d+)`).FindStringSubmatch(s.log())
	if metrics == nil {
		t.Fatalf("no address for metrics in:\n%s", s.log())
	}
	p := startPrometheus(t, fmt.Sprintf(`scrape_configs:
  - {job_name: pods, scrape_interval: 500ms, static_configs: [{targets: [%q], labels: {namespace: ml, pod: tutti-0}}]}`, metrics[1]))
	rules := deployYAML[struct{ Rules map[string][]adapterRule }](t, deployFile(t, "deploy/monitoring/prometheus-adapter.yml")).Rules
	traffic := newTexts(t, s)
	// It fills in a rule as the adapter does.
	check := func(rule adapterRule, wanted scalingMetric, by string) {
		if rule.Name.As != wanted.Metric.Name {
			t.Errorf("the autoscaler asks for %q, and the adapter has %q", wanted.Metric.Name, rule.Name.As)
		}
		matchers := `namespace="ml"`
		for label, value := range wanted.Metric.Selector.MatchLabels {
			matchers += fmt.Sprintf(",%s=%q", label, value)
		}
		p.await(t, rule.Series, "namespace", traffic)
		p.await(t, strings.NewReplacer("<<.LabelMatchers>>", matchers, "<<.GroupBy>>", by).Replace(rule.Query), by, traffic)
	}
	check(rules["custom"][0], deployYAML[autoscaler](t, deployFile(t, "deploy/kubernetes/autoscaler.yaml")).Spec.Metrics[0].Pods, "pod")
	check(rules["external"][0],
		deployYAML[autoscaler](t, deployFile(t, "deploy/kubernetes/triton-autoscaler.yaml")).Spec.Metrics[0].External, "")
}
