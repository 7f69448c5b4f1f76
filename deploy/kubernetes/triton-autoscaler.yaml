# For a step that runs on your own Deployment of Triton. The kustomization leaves this out.
# tutti sends a server only a few calls at a time, so the queue for a full fleet forms in the gateways and not in Triton.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: triton
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: triton}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: External
      external:
        metric:
          name: tutti_step_queue_seconds_per_execution
          selector:
            matchLabels: {tutti_ensemble: embed, tutti_step: encoder}
        target: {type: Value, value: 100m} # 100 ms
  behavior:
    scaleUp:
      policies: [{type: Pods, value: 1, periodSeconds: 60}]
    scaleDown:
      stabilizationWindowSeconds: 600
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
