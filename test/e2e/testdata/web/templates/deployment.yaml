apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels:
        app: web
        build: {{ .Values.build }}
    spec:
      containers:
        - name: echo
          image: {{ .Values.image }}
          args: ["--listen=:8080", "--streams=:9000", "--cluster=$(CLUSTER)", "--pod=$(POD)"]
          env:
            # The name comes from the cluster, so that every release can have the same values.
            - name: CLUSTER
              valueFrom: {configMapKeyRef: {name: cluster, key: name}}
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          ports: [{name: http, containerPort: 8080}]
          readinessProbe:
            httpGet: {port: http}
            periodSeconds: 1
            timeoutSeconds: 5
          lifecycle:
            preStop: {sleep: {seconds: 5}}
