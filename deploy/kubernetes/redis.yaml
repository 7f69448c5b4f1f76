# One Redis with no storage is enough for a cache: while it is away, the gateways compute.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tutti-redis
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tutti-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tutti-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:7.4-alpine
          args: [redis-server, --save, "", --maxmemory, 768mb, --maxmemory-policy, allkeys-lru, --protected-mode, "no"]
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            exec: {command: [redis-cli, ping]}
          livenessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: tutti-redis
spec:
  selector: {app.kubernetes.io/name: tutti-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
# Whoever can write to the cache can change answers, so only the gateways reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tutti-redis
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tutti-redis}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tutti}
      ports: [{port: redis}]
