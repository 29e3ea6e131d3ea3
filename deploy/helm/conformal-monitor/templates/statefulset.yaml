{{- $name := include "monitor.name" $ }}
{{- if gt (int .Values.replicas) 1 }}
{{- if not (hasKey (fromToml .Values.settings) "failover") }}
{{- fail "replicas above 1 need a [failover] table in `settings`: without it each replica would count every record" }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "monitor.metadata" (dict "root" $) | nindent 2 }}
spec:
  serviceName: {{ $name }}-pods
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "monitor.selector" $ | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "monitor.selector" $ | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        checksum/settings: {{ include (print .Template.BasePath "/settings.yaml") $ | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{ $key }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: monitor
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --config=/etc/conformal-monitor/settings/monitor.toml
            - --listen=0.0.0.0:9655
            - --state=/var/lib/conformal-monitor/state
          {{- if or .Values.secrets.env .Values.secrets.envFrom }}
          envFrom:
            {{- if .Values.secrets.env }}
            - secretRef:
                name: {{ $name }}
            {{- end }}
            {{- with .Values.secrets.envFrom }}
            - secretRef:
                name: {{ . | quote }}
            {{- end }}
          {{- end }}
          ports:
            - name: http
              containerPort: 9655
          # Ten minutes, which is ample even if the first start compiles on part of a core.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /var/lib/conformal-monitor
            - name: tmp
              mountPath: /tmp
            - name: settings
              mountPath: /etc/conformal-monitor/settings
              readOnly: true
            {{- if .Values.secrets.filesFrom }}
            - name: secrets
              mountPath: /etc/conformal-monitor/secrets
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: settings
          configMap:
            name: {{ $name }}
        {{- with .Values.secrets.filesFrom }}
        - name: secrets
          secret:
            secretName: {{ . | quote }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.persistence.size | quote }}
