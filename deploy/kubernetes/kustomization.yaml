apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gateway.yaml
  - autoscaler.yaml
  - redis.yaml
configMapGenerator:
  - name: tutti
    files: [tutti.yaml]
    # With a steady name, a changed config reaches the running pods, which reload it.
    options: {disableNameSuffixHash: true}
images:
  - name: tutti
    newName: example.invalid/tutti # where you pushed the image of ../Dockerfile
    newTag: dev
