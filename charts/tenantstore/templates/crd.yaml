{{- /* A template, because Helm never upgrades what is in crds/. Its annotations keep it through an uninstall. */ -}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/crd.yaml" }}
{{- end }}
