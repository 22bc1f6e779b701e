# The demo's model. scripts/demo fills in the image, and makes the ConfigMap from this folder.
apiVersion: v1
kind: Service
metadata: { name: scripted-model }
spec:
  selector: { app: scripted-model }
  ports: [{ port: 8080 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: scripted-model }
spec:
  selector:
    matchLabels: { app: scripted-model }
  template:
    metadata:
      labels: { app: scripted-model }
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 0
      containers:
        - name: model
          image: IMAGE
          command: [node, /model/demo.ts]
          readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1 }
          volumeMounts: [{ name: model, mountPath: /model }]
      volumes: [{ name: model, configMap: { name: scripted-model } }]
