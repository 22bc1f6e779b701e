# Applies deploy/promote/, where `promote manifest` is committed.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: billing-workflow
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/billing.git
    targetRevision: main
    path: deploy/promote
  destination:
    server: https://kubernetes.default.svc
    namespace: agents
  syncPolicy:
    automated: { prune: true, selfHeal: true }
    # Client-side apply copies the resource into an annotation, which a large lockfile overflows.
    syncOptions: [ServerSideApply=true]
