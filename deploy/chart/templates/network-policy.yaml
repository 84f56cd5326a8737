{{- if .Values.networkPolicy.enabled }}
# Only the servers reach the pods that they make.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-pods
spec:
  podSelector:
    matchLabels: { paddock.dev/instance: {{ quote .Release.Name }} }
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: paddock, app.kubernetes.io/instance: {{ quote .Release.Name }} }
        {{- range .Values.networkPolicy.workerPeers }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
