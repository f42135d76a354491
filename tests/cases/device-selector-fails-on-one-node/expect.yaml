about: One node's devices lack the attribute that a selector reads, which stops the pod although the other node matches.
source: https://github.com/kubernetes/dynamic-resource-allocation/blob/master/cel/compile.go
findings:
- code: unschedulable
  subject: Pod/ml/trainer
  severity: error
  mentions: [gpu-2, 'no such key: model', every node]
fits:
  Pod/ml/trainer: []
