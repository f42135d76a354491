apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {kubernetes.io/hostname: gpu-1, kubernetes.io/os: linux}
status:
  allocatable: {cpu: '32', memory: 256Gi, pods: '110'}
  conditions:
  - {type: Ready, status: 'True'}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-2
  labels: {kubernetes.io/hostname: gpu-2, kubernetes.io/os: linux}
status:
  allocatable: {cpu: '32', memory: 256Gi, pods: '110'}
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
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.example.com}
spec:
  selectors:
  - cel: {expression: device.driver == "gpu.example.com"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-1}
spec:
  driver: gpu.example.com
  nodeName: gpu-1
  pool: {name: gpu-1, generation: 1, resourceSliceCount: 1}
  devices:
  - name: gpu-0
    attributes:
      model: {string: h100}
  - name: gpu-1
    attributes:
      model: {string: h100}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu-2}
spec:
  driver: gpu.example.com
  nodeName: gpu-2
  pool: {name: gpu-2, generation: 1, resourceSliceCount: 1}
  devices:
  - name: gpu-0
    attributes:
      model: {string: h100}
  - name: gpu-1
    attributes:
      model: {string: h100}
