# A patch for the ConfigMap argocd-cm. docs/guides/gitops.md says how to use it.
data:
  resource.customizations.health.appstate.dev_AppState: |
    local conditions = {}
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, stalled = conditions.Ready, conditions.Stalled
    if ready == nil then
      return {status = "Progressing", message = "waiting for appstate-controller"}
    end

    -- An app's every write raises the generation, so the status of a busy object is always behind.
    -- That is no matter if the library's writes account for all generations since.
    local writes = (obj.ledger and obj.ledger.sequence or 0) + (obj.leader and obj.leader.patches or 0)
    local behind = obj.metadata.generation - (ready.observedGeneration or 0)
    if behind ~= 0 and behind ~= writes - (obj.status.observedWrites or 0) then
      return {status = "Progressing", message = "waiting for appstate-controller to project the latest spec"}
    end

    if stalled ~= nil and stalled.status == "True" then
      return {status = "Degraded", message = stalled.message}
    end
    if ready.status == "True" then
      return {status = "Healthy", message = ready.message}
    end
    return {status = "Progressing", message = ready.message}
  # Without this, each write by an app has Argo CD reconcile the whole application. A change of
  # health still does.
  resource.customizations.ignoreResourceUpdates.appstate.dev_AppState: |
    jsonPointers:
    - /data
    - /binaryData
    - /leader
    - /ledger
    - /extensions
    - /status
    - /metadata/annotations/appstate.dev~1committer
    - /metadata/annotations/appstate.dev~1knows-folders
    - /metadata/annotations/appstate.dev~1labelled
    - /metadata/annotations/appstate.dev~1retained
    - /metadata/annotations/appstate.dev~1turns
    - /metadata/annotations/appstate.dev~1waited
    - /metadata/annotations/appstate.dev~1write-balance
    - /metadata/annotations/appstate.dev~1writer
