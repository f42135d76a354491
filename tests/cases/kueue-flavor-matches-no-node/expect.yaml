about: The only flavor of a queue has a node label in the wrong case, which Kueue does not notice.
findings:
- code: not-admitted
  subject: Job/ml/finetune
  severity: error
  mentions: [ResourceFlavor a100, accelerator="A100", accelerator="a100"]
