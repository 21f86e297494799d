apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- appstate.dev_appstateheartbeats.yaml
- appstate.dev_appstates.yaml
- appstate.dev_appstatesegments.yaml
- appstate.dev_appstateproposals.yaml
- parts_policy.yaml
- spec_policy.yaml
- state_policy.yaml
- types_policy.yaml
- protection_policy.yaml
- user_roles.yaml
