# The namespace that is deleted, with the volume that it uses.
apiVersion: v1
kind: Namespace
metadata: { name: shop, labels: { team: retail } }
---
apiVersion: v1
kind: PersistentVolume
metadata: { name: shop-disk }
spec:
  capacity: { storage: 1Gi }
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Retain
  hostPath: { path: /srv/shop }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: default, namespace: shop }
imagePullSecrets: [{ name: registry }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: web, namespace: shop, labels: { app: web } }
spec:
  replicas: 2
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 0
      containers:
        - name: web
          image: web:1
          ports: [{ name: http, containerPort: 8080 }]
          envFrom: [{ configMapRef: { name: settings } }]
          resources: { requests: { cpu: 100m, memory: 64Mi } }
          readinessProbe: { httpGet: { path: /ready, port: http } }
          livenessProbe: { tcpSocket: { port: 8080 } }
      volumes:
        [{ name: scratch, emptyDir: {} }, { name: keys, secret: { secretName: plain, optional: false } }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: db, namespace: shop }
spec:
  serviceName: db
  selector: { matchLabels: { app: db } }
  template:
    metadata: { labels: { app: db } }
    spec: { containers: [{ name: db, image: 'db:1' }] }
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
---
apiVersion: v1
kind: Service
metadata: { name: web, namespace: shop }
spec:
  type: NodePort
  selector: { app: web }
  ports: [{ port: 80, targetPort: http, nodePort: 30080 }]
---
apiVersion: v1
kind: ConfigMap
metadata: { name: settings, namespace: shop }
data: { colour: red }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: awkward, namespace: shop }
data:
  __proto__: kept
  'yes': 'no'
  octal: '0o17'
  upper: '0X1F'
  grouped: '1_000'
  power: '1e3'
  date: '2026-03-01'
  merge: '<<'
  tabbed: "a:\n\tb\n"
  indented: "  a\nb\n\n"
  steering: "\e[2J\u202e\x7f\u0085\ufeff"
  empty: ''
binaryData: { bytes: AP8= }
---
apiVersion: v1
kind: Secret
metadata: { name: plain, namespace: shop, labels: { app: web } }
stringData: { password: first-password }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: reader, namespace: shop }
rules: [{ apiGroups: [''], resources: [configmaps], verbs: [get] }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: reader, namespace: shop }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: reader }
subjects: [{ kind: ServiceAccount, name: default, namespace: shop }]
---
apiVersion: example.com/v1
kind: Widget
metadata: { name: blue, namespace: shop }
spec: { serial: 9007199254740993, ratio: 0.5 }
---
apiVersion: v1
kind: Secret
metadata: { name: sealed, namespace: shop }
stringData: { password: sealed-password }
