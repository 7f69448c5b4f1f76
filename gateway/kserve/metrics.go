package kserve

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/tutti-gateway/tutti/gateway"
	"github.com/tutti-gateway/tutti/kserve/pb"
)

// counter is one of Triton's metrics, which are its statistics in another form.
type counter struct {
	*prometheus.Desc
	read func(*pb.ModelStatistics) uint64
}

func newCounter(name, help string, read func(*pb.ModelStatistics) uint64) counter {
	return counter{Desc: prometheus.NewDesc(name, help, []string{"model", "version"}, nil), read: read}
}

// durationField picks one of the durations in a model's statistics.
type durationField func(*pb.InferStatistics) *pb.StatisticDuration

// countOf reads how often a duration was recorded.
func countOf(field durationField) func(*pb.ModelStatistics) uint64 {
	return func(s *pb.ModelStatistics) uint64 { return field(s.GetInferenceStats()).GetCount() }
}

// microsOf reads the sum of a duration, in microseconds.
func microsOf(field durationField) func(*pb.ModelStatistics) uint64 {
	return func(s *pb.ModelStatistics) uint64 { return field(s.GetInferenceStats()).GetNs() / 1000 }
}

var counters = []counter{
	newCounter("nv_inference_request_success", "The requests that succeeded.",
		countOf((*pb.InferStatistics).GetSuccess)),
	newCounter("nv_inference_request_failure", "The requests that failed.",
		countOf((*pb.InferStatistics).GetFail)),
	newCounter("nv_inference_count", "The rows of the requests.", (*pb.ModelStatistics).GetInferenceCount),
	newCounter("nv_inference_exec_count", "The executions of the model.", (*pb.ModelStatistics).GetExecutionCount),
	newCounter("nv_inference_request_duration_us", "The microseconds that requests took.",
		microsOf((*pb.InferStatistics).GetSuccess)),
	newCounter("nv_inference_queue_duration_us", "The microseconds that requests waited in the queue.",
		microsOf((*pb.InferStatistics).GetQueue)),
	newCounter("nv_inference_compute_input_duration_us", "Always 0: it is part of compute_infer.",
		microsOf((*pb.InferStatistics).GetComputeInput)),
	newCounter("nv_inference_compute_infer_duration_us", "The microseconds that requests took outside the queue.",
		microsOf((*pb.InferStatistics).GetComputeInfer)),
	newCounter("nv_inference_compute_output_duration_us", "Always 0: it is part of compute_infer.",
		microsOf((*pb.InferStatistics).GetComputeOutput)),
	newCounter("nv_cache_num_hits_per_model", "What the model's cache had.",
		countOf((*pb.InferStatistics).GetCacheHit)),
	newCounter("nv_cache_num_misses_per_model", "What the model's cache lacked.",
		countOf((*pb.InferStatistics).GetCacheMiss)),
}

// NewCollector returns Triton's nv_inference_* metrics for the ensembles and the repository's models, so that
// dashboards made for Triton go on working. The fleet's servers report their own.
func NewCollector(service *gateway.Service) prometheus.Collector { return collector{service} }

type collector struct{ service *gateway.Service }

func (collector) Describe(to chan<- *prometheus.Desc) {
	for _, c := range counters {
		to <- c.Desc
	}
}

func (c collector) Collect(to chan<- prometheus.Metric) {
	config := c.service.Config()
	if config == nil {
		return
	}
	everything := catalog{config: config, grant: gateway.Grant{Ensembles: []string{gateway.AllEnsembles}}}
	for _, m := range everything.localModels() {
		if !m.hasStatistics() {
			continue
		}
		statistics := statisticsOf(c.service, m)
		for _, counter := range counters {
			value := float64(counter.read(statistics))
			metric, err := prometheus.NewConstMetric(counter.Desc, prometheus.CounterValue, value, m.name, m.version)
			if err != nil { // only a folder whose name is not UTF-8 fails, and that must not spoil the scrape
				continue
			}
			to <- metric
		}
	}
}
