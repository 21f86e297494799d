{{- /*
Helm never upgrades what is under crds/, so this is a template. Each of these objects has the
annotation that keeps it at an uninstall: for as long as state stays, the policies must guard
it, and the roles must reach it.
*/ -}}
{{- if include "appstate.clusterWide" . }}
{{-   range $path, $_ := .Files.Glob "files/crd/*.yaml" }}
{{-     range $object := include "appstate.objects" (list $ $path) | fromJsonArray }}
---
{{ toYaml $object }}
{{-     end }}
{{-   end }}
{{- end }}
