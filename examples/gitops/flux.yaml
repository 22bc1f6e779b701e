# Applies deploy/promote/, where `promote manifest` is committed. Flux reads the resource's
# conditions as kstatus, so `wait` holds the Kustomization until the pool is warm.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: billing-workflow
  namespace: flux-system
spec:
  sourceRef: { kind: GitRepository, name: billing }
  path: ./deploy/promote
  targetNamespace: agents
  interval: 10m
  timeout: 5m
  prune: true
  wait: true
