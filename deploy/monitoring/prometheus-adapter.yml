# Values for prometheus-adapter's Helm chart. They give the autoscalers of ../kubernetes the seconds that calls spent
# in a queue for each execution of a model. Prometheus must label tutti's series with namespace and pod.
rules:
  # For each gateway, over all its steps. One that has run no model yet has no queue series, and counts as 0.
  custom:
    - seriesQuery: tutti_batch_duration_seconds_count{namespace!="",pod!=""}
      resources:
        overrides: {namespace: {resource: namespace}, pod: {resource: pod}}
      name: {matches: ".*", as: tutti_queue_seconds_per_execution}
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(tutti_step_queue_duration_seconds_sum{<<.LabelMatchers>>}[1m]))
        / clamp_min(sum by (<<.GroupBy>>) (rate(tutti_batch_duration_seconds_count{<<.LabelMatchers>>}[1m])), 0.001)
        or 0 * sum by (<<.GroupBy>>) (up{<<.LabelMatchers>>})
  # For the steps that an autoscaler selects, over all gateways.
  external:
    - seriesQuery: tutti_batch_duration_seconds_count{namespace!=""}
      resources:
        overrides: {namespace: {resource: namespace}}
      name: {matches: ".*", as: tutti_step_queue_seconds_per_execution}
      metricsQuery: >-
        sum(rate(tutti_step_queue_duration_seconds_sum{<<.LabelMatchers>>}[1m]))
        / clamp_min(sum(rate(tutti_batch_duration_seconds_count{<<.LabelMatchers>>}[1m])), 0.001)
