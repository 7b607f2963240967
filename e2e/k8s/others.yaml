# What must stay untouched, with an object of most kinds that Kubernetes does not make by itself.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: widgets.example.com }
spec:
  group: example.com
  scope: Namespaced
  names: { plural: widgets, singular: widget, kind: Widget, shortNames: [wd] }
  versions:
    - name: v1
      served: true
      storage: true
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
      additionalPrinterColumns: [{ name: Ratio, type: number, jsonPath: .spec.ratio }]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: gadgets.example.com }
spec:
  group: example.com
  scope: Cluster
  names: { plural: gadgets, kind: Gadget }
  conversion:
    strategy: Webhook
    webhook: { conversionReviewVersions: [v1], clientConfig: { service: { namespace: none, name: none } } }
  versions:
    - &version
      name: v1
      served: true
      storage: true
      schema: { openAPIV3Schema: { type: object, properties: { colour: { type: string } } } }
      subresources: { status: {} }
      selectableFields: [{ jsonPath: .colour }]
    - <<: *version
      name: v1beta1
      storage: false
      additionalPrinterColumns: [{ name: Colour, type: string, jsonPath: .colour }]
---
apiVersion: v1
kind: Namespace
metadata: { name: shop-test }
---
apiVersion: v1
kind: List
items:
  - {
      apiVersion: v1,
      kind: ConfigMap,
      metadata: { name: settings, namespace: shop-test },
      data: { count: '0' },
    }
  - { apiVersion: v1, kind: ConfigMap, metadata: { name: obsolete, namespace: shop-test } }
  - { apiVersion: v1, kind: Secret, metadata: { name: plain, namespace: shop-test }, stringData: { a: '' } }
  - { apiVersion: v1, kind: Secret, metadata: { name: sealed, namespace: shop-test }, stringData: { a: b } }
  - { apiVersion: v1, kind: Node, metadata: { name: worker }, spec: { unschedulable: true } }
  - apiVersion: v1
    kind: LimitRange
    metadata: { name: limits, namespace: shop-test }
    spec: { limits: [{ type: Container, default: { cpu: '1.5' } }] }
  - apiVersion: v1
    kind: ResourceQuota
    metadata: { name: quota, namespace: default }
    spec: { hard: { pods: '10' } }
  - apiVersion: v1
    kind: ReplicationController
    metadata: { name: old, namespace: shop-test }
    spec:
      replicas: 0
      template: &template
        metadata: { labels: { app: other } }
        spec: { containers: [{ name: main, image: 'other:1' }] }
  - { apiVersion: v1, kind: PodTemplate, metadata: { name: form, namespace: shop-test }, template: *template }
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: { name: agent, namespace: shop-test }
    spec: { selector: { matchLabels: { app: other } }, template: *template }
  - apiVersion: batch/v1
    kind: Job
    metadata: { name: once, namespace: shop-test }
    spec: &job
      suspend: true
      template: { spec: { restartPolicy: Never, containers: [{ name: main, image: 'job:1' }] } }
  - apiVersion: batch/v1
    kind: CronJob
    metadata: { name: yearly, namespace: shop-test }
    spec: { schedule: '@yearly', suspend: true, jobTemplate: { spec: *job } }
  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: { name: old, namespace: shop-test }
    spec: { maxReplicas: 2, scaleTargetRef: { apiVersion: v1, kind: ReplicationController, name: old } }
  - apiVersion: policy/v1
    kind: PodDisruptionBudget
    metadata: { name: budget, namespace: shop-test }
    spec: { maxUnavailable: 0, selector: {} }
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: { name: door, namespace: shop-test }
    spec:
      rules:
        - http:
            {
              paths: [{ path: /, pathType: Prefix, backend: { service: { name: a, port: { number: 80 } } } }],
            }
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: { name: open, namespace: shop-test }
    spec: { podSelector: {}, ingress: [{}] }
  - {
      apiVersion: networking.k8s.io/v1,
      kind: IngressClass,
      metadata: { name: a },
      spec: { controller: a.test/a },
    }
  - { apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: { name: a }, handler: a }
  - { apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: { name: a }, provisioner: a.test/a }
  - { apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: { name: a.test }, spec: {} }
  - { apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: { name: worker }, spec: { drivers: [] } }
  - { apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: { name: a }, spec: {} }
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: { name: a }
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingAdmissionPolicy
    metadata: { name: a }
    spec:
      matchConstraints:
        resourceRules: [{ apiGroups: [a.test], apiVersions: [v1], operations: [CREATE], resources: [a] }]
      validations: [{ expression: 'true' }]
