
# An entry to append to resource.exclusions in argocd-cm. Apps write these kinds many times a minute.
- apiGroups: [appstate.dev]
  kinds: [AppStateHeartbeat, AppStateProposal, AppStateSegment]
