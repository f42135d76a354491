# The least that the API server must audit for Bayplan to name who made each change. docs/reference/audit.md has the set-up.
# Only RequestResponse has the resource version that a write made. To add these rules to a policy of your own, put the
# last one before any that would take the same requests at a lower level.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  # What a controller makes from a workload is not a change of its own.
  - level: None
    userGroups: ["system:serviceaccounts:kube-system", "system:nodes"]
    resources:
      - {group: "", resources: [pods]}
      - {group: apps, resources: [replicasets]}
      - {group: batch, resources: [jobs]}
  - level: RequestResponse
    verbs: [create, update, patch, delete, deletecollection]
    # Add the resources of your own adapters.
    resources:
      - {group: "", resources: [nodes, namespaces, pods, pods/eviction, replicationcontrollers]}
      - {group: "", resources: [configmaps], resourceNames: [config-defaults, trivy-operator]}
      - {group: apps, resources: [deployments, replicasets, statefulsets, daemonsets]}
      - {group: batch, resources: [jobs, cronjobs]}
      - {group: node.k8s.io, resources: [runtimeclasses]}
      - {group: confidentialcontainers.org, resources: [ccruntimes]}
      - {group: kataconfiguration.openshift.io, resources: [kataconfigs]}
      - {group: nvidia.com, resources: [clusterpolicies, nvidiadrivers]}
      - {group: postgresql.cnpg.io, resources: [clusters]}
      - {group: monitoring.coreos.com, resources: [prometheuses, alertmanagers]}
      - {group: operator.knative.dev, resources: [knativeservings]}
      - {group: operators.coreos.com, resources: [catalogsources]}
      - {group: sparkoperator.k8s.io, resources: [sparkapplications]}
