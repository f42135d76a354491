about: A claim template asks for the model H100, and the driver publishes h100.
source: https://github.com/kubernetes/dynamic-resource-allocation/blob/master/cel/compile.go
findings:
- code: unschedulable
  subject: Deployment/ml/trainer
  severity: error
  mentions: [one-gpu, change "H100" to "h100"]
