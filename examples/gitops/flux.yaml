# Applies deploy/promote/, where `promote manifest` is committed. Flux reads the resource's
# conditions as kstatus, so `wait` holds the Kustomization until the revision is warm and has passed
# its checks. `timeout` must leave room for the eval cases.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: billing-workflow
  namespace: flux-system
spec:
  sourceRef: { kind: GitRepository, name: billing }
  path: ./deploy/promote
  targetNamespace: agents
  interval: 30m
  timeout: 20m
  prune: true
  wait: true
