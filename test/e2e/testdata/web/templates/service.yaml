apiVersion: v1
kind: Service
metadata:
  name: web
  labels:
    build: {{ .Values.build }}
spec:
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: http}
    - {name: stream, port: 9000}
    - {name: datagrams, port: 9000, protocol: UDP}
