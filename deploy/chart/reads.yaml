# What Bayplan lists and watches without any settings. The ClusterRole is made from this, and a test holds that equal
# to what the code asks for. `warn` marks what the webhook is asked about.
- {group: "", resources: [limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, events]}
- {group: "", resources: [pods, replicationcontrollers], warn: true}
- {group: "", resources: [configmaps], names: [config-defaults, trivy-operator], warn: true}
- {group: apps, resources: [daemonsets, deployments, replicasets, statefulsets], warn: true}
- {group: batch, resources: [cronjobs, jobs], warn: true}
- {group: node.k8s.io, resources: [runtimeclasses]}
- {group: storage.k8s.io, resources: [storageclasses]}
- {group: karpenter.sh, resources: [nodepools]}
- {group: confidentialcontainers.org, resources: [ccruntimes], warn: true}
- {group: kataconfiguration.openshift.io, resources: [kataconfigs], warn: true}
- {group: monitoring.coreos.com, resources: [alertmanagers, prometheuses], warn: true}
- {group: nvidia.com, resources: [clusterpolicies, nvidiadrivers], warn: true}
- {group: operator.knative.dev, resources: [knativeservings], warn: true}
- {group: operators.coreos.com, resources: [catalogsources], warn: true}
- {group: postgresql.cnpg.io, resources: [clusters], warn: true}
