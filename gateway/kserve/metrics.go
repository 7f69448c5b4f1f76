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
	return counter{prometheus.NewDesc(name, help, []string{"model", "version"}, nil), read}
}

type durationOf func(*pb.InferStatistics) *pb.StatisticDuration

func (of durationOf) count(s *pb.ModelStatistics) uint64 { return of(s.GetInferenceStats()).GetCount() }

func (of durationOf) micros(s *pb.ModelStatistics) uint64 {
	return of(s.GetInferenceStats()).GetNs() / 1000
}

var counters = []counter{
	newCounter("nv_inference_request_success", "The requests that succeeded.", durationOf((*pb.InferStatistics).GetSuccess).count),
	newCounter("nv_inference_request_failure", "The requests that failed.", durationOf((*pb.InferStatistics).GetFail).count),
	newCounter("nv_inference_count", "The rows of the requests.", (*pb.ModelStatistics).GetInferenceCount),
	newCounter("nv_inference_exec_count", "The executions of the model.", (*pb.ModelStatistics).GetExecutionCount),
	newCounter("nv_inference_request_duration_us", "The microseconds that requests took.", durationOf((*pb.InferStatistics).GetSuccess).micros),
	newCounter("nv_inference_queue_duration_us", "The microseconds that requests waited in the queue.", durationOf((*pb.InferStatistics).GetQueue).micros),
	newCounter("nv_inference_compute_input_duration_us", "Always 0: it is part of compute_infer.", durationOf((*pb.InferStatistics).GetComputeInput).micros),
	newCounter("nv_inference_compute_infer_duration_us", "The microseconds that requests took outside the queue.", durationOf((*pb.InferStatistics).GetComputeInfer).micros),
	newCounter("nv_inference_compute_output_duration_us", "Always 0: it is part of compute_infer.", durationOf((*pb.InferStatistics).GetComputeOutput).micros),
	newCounter("nv_cache_num_hits_per_model", "What the model's cache had.", durationOf((*pb.InferStatistics).GetCacheHit).count),
	newCounter("nv_cache_num_misses_per_model", "What the model's cache lacked.", durationOf((*pb.InferStatistics).GetCacheMiss).count),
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
	for _, m := range (catalog{config, gateway.Grant{Ensembles: []string{gateway.AllEnsembles}}}).own() {
		if !m.counted() {
			continue
		}
		statistics := statisticsOf(c.service, m)
		for _, counter := range counters {
			// Only a folder whose name is not UTF-8 fails, and it must not spoil the scrape.
			if metric, err := prometheus.NewConstMetric(counter.Desc, prometheus.CounterValue, float64(counter.read(statistics)), m.name, m.version); err == nil {
				to <- metric
			}
		}
	}
}
