# Teaches Argo CD when a PromotedBundle is healthy:
#   kubectl -n argocd patch configmap argocd-cm --patch-file examples/gitops/argocd-health.yaml
data:
  resource.customizations.health.promote.dev_PromotedBundle: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return { status = "Progressing", message = "Waiting for the operator" }
    end
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready = conditions.Ready or { message = "Waiting for the operator" }
    local health = "Progressing"
    local checked = conditions.Checked or {}
    local restorable = conditions.Restorable or {}
    if obj.spec.suspend or ready.reason == "Candidate" then
      health = "Suspended"
    elseif checked.status == "False" then
      -- Also a current revision that no longer starts in its pool, which stays Ready.
      health = "Degraded"
    elseif ready.status == "True" and restorable.status == "False" then
      -- It runs, and would not come back if Redis were lost.
      return { status = "Degraded", message = restorable.message }
    elseif ready.status == "True" then
      health = "Healthy"
    elseif conditions.Stalled ~= nil or ready.reason == "BlobCorrupt" then
      health = "Degraded"
    end
    return { status = health, message = ready.message }
