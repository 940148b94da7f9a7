{{- define "tender.natsConfiguration" -}}
listen: 0.0.0.0:4222
http: 0.0.0.0:8222
max_payload: 8388608
ping_interval: "20s"
resolver {
  type: full
  dir: /data/accounts
  interval: "10s"
}
jetstream {
  store_dir: /data
  sync_interval: always
}
tls {
  cert_file: /etc/tender/nats.crt
  key_file: /etc/tender/nats.key
  timeout: 10
}
include trust.conf
{{- end }}
{{- if not .Values.nats.url }}
{{- $nats := list . "nats" }}
{{- $configuration := include "tender.natsConfiguration" . }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "tender.metadata" $nats | nindent 2 }}
data:
  nats.conf: | {{- $configuration | nindent 4 }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "tender.metadata" $nats | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "tender.name" $nats | quote }}
  # With the default, a pod that never became ready would not be replaced by the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "tender.labels" $nats | nindent 6 }}
  template:
    {{- /* NATS does not watch its files, so whatever gives it a new certificate restarts it. */}}
    {{- $read := list $configuration (include "tender.hosts" .) (int .Values.certificates.renewal) | toJson | sha256sum }}
    metadata: {{- include "tender.podMetadata" (append $nats (dict "checksum/files" $read)) | nindent 6 }}
    spec: {{- include "tender.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: nats
          {{- include "tender.container" (list . .Values.nats.image .Values.nats.resources) | nindent 10 }}
          args: [--config, /etc/tender/nats.conf]
          ports:
            - {name: nats, containerPort: 4222}
            - {name: monitor, containerPort: 8222}
          # Reading a large store after a crash takes minutes.
          startupProbe:
            httpGet: {path: /healthz, port: monitor}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: "/healthz?js-server-only=true", port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - {name: files, mountPath: /etc/tender, readOnly: true}
            - {name: data, mountPath: /data}
      volumes:
        - name: files
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap: {name: {{ include "tender.name" $nats | quote }}}
              - {{ include "tender.keys" (list . (list "trust.conf" "nats.crt" "nats.key")) | indent 16 | trim }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.nats.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.nats.storage.size }}}
---
{{ include "tender.service" $nats }}
---
# The monitoring port asks for no password, and lists connections and streams. The kubelet's probes are always let in.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "tender.metadata" $nats | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "tender.labels" $nats | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 4222}]
{{- end }}
