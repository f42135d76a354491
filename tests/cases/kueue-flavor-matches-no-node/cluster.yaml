apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {kubernetes.io/hostname: gpu-1, kubernetes.io/os: linux, accelerator: a100}
status:
  allocatable: {cpu: '32', memory: 256Gi, pods: '110', nvidia.com/gpu: '8'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: w1
  labels: {kubernetes.io/hostname: w1, kubernetes.io/os: linux}
status:
  allocatable: {cpu: '32', memory: 256Gi, pods: '110'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: a100}
spec:
  nodeLabels: {accelerator: A100}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: gpus}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: a100
      resources:
      - {name: nvidia.com/gpu, nominalQuota: '8'}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: research, namespace: ml}
spec: {clusterQueue: gpus}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  namespace: ml
  labels: {kueue.x-k8s.io/queue-name: research}
  creationTimestamp: '2025-03-10T09:00:00Z'
spec:
  suspend: true
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: registry.example/finetune:1
        resources:
          limits: {nvidia.com/gpu: '2'}
