# Adds gateways when calls wait for their models. The metric is defined in ../monitoring/prometheus-adapter.yml.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tutti
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: tutti}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Pods
      pods:
        metric: {name: tutti_queue_seconds_per_execution}
        target: {type: AverageValue, averageValue: 100m} # 100 ms
  # A queue grows much faster than its load, so its length says when to scale and not by how much.
  behavior:
    scaleUp:
      policies: [{type: Percent, value: 50, periodSeconds: 60}]
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
