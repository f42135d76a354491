# The built-in adapters. docs/reference/operands.md describes the form.

- group: confidentialcontainers.org
  kind: CcRuntime
  clusterScoped: true
  placements:
    - at: spec
      labelSelector: ccNodeSelector
      ignoresExpressions: true
      tolerations: ccTolerations
      defaultSelector: {node.kubernetes.io/worker: ""}
      perNode: []
  nodes:
    decidePhase: true
    countsTaintedNodes: true
    installersAreFixed: true
    installers:
      - {name: cc-operator-pre-install-daemon, stage: pre-install}
      - {name: cc-operator-daemon-install, stage: installing}
    idleDaemonSets: [cc-operator-daemon-uninstall, cc-operator-post-uninstall-daemon]
    stages:
      - stage: done
        node: {labelsAt: spec.config.installDoneLabel, labels: {katacontainers.io/kata-runtime: "true"}}
      - stage: uninstalling
        node: {labelsAt: spec.config.uninstallDoneLabel, labels: {katacontainers.io/kata-runtime: cleanup}}
        why: the runtime has been removed from it
      - stage: installing
        node: {labels: {confidentialcontainers.org/preinstall: done}}
        why: pre-install is done
    provides: {when: [{path: spec.runtimeName, is: [enclave-cc], not: true}], handler: kata*}
    reportedTargeted: status.totalNodesCount
    reportedDone: status.installationStatus.completed.completedNodesCount
  runtimeClasses: spec.config.runtimeClasses[*].name
  reported: [status.totalNodesCount, status.installationStatus.completed.completedNodesCount, status.runtimeClass]

- group: apps
  kind: DaemonSet
  names: [kata-deploy, kata-deploy-*, kata-as-coco-runtime, kata-as-coco-runtime-*]
  exceptNames: ["*-node-feature-discovery*", "*-nfd*", "*-cleanup"]
  nodes:
    decidePhase: true
    provides: {handler: kata*}
    stages:
      # The install's own label comes first: several installs share the other one.
      - stage: done
        node: {labels: {"kata-deploy.katacontainers.io/{suffix}": "true"}}
      - stage: installing
        node: {labels: {"kata-deploy.katacontainers.io/{suffix}": "false"}}
        why: under way, or failed halfway
      - stage: done
        node: {labels: {katacontainers.io/kata-runtime: "true"}, withoutPrefix: kata-deploy.katacontainers.io/}
      - stage: installing
        node: {labels: {katacontainers.io/kata-runtime: "false"}}
        why: under way, or failed halfway
      - stage: uninstalling
        node: {labels: {katacontainers.io/kata-runtime: cleanup}}

- group: kataconfiguration.openshift.io
  kind: KataConfig
  clusterScoped: true
  placements:
    - at: spec
      labelSelector: kataConfigPoolSelector
      perNode: []
      adds:
        # It installs through a MachineConfigPool, so taints play no part.
        - nodeSelector: {node-role.kubernetes.io/worker: ""}
          exceptNodes: {kubernetes.io/os: windows}
          tolerations: [{operator: Exists}]
        - when: [{path: spec.checkNodeEligibility, is: ["true"]}]
          nodeSelector: {feature.node.kubernetes.io/runtime.kata: "true"}
  phases:
    - {phase: failed, when: [{condition: InProgress, reason: [Failed]}]}
    - {phase: failed, when: [{condition: InProgress, is: ["True"], reason: [PodVMImageJobFailed]}]}
    - {phase: failed, when: [{path: status.kataNodes.failedToInstall}]}
    - {phase: uninstalling, when: [{condition: InProgress, reason: [Uninstalling, BlockedByExistingKataPods]}]}
    - {phase: installing, when: [{condition: InProgress, is: ["True"]}]}
    - phase: ready
      when:
        - {condition: InProgress, is: ["False"]}
        - {path: status.kataNodes.readyNodeCount, equalsPath: status.kataNodes.nodeCount}
        - {path: status.kataNodes.nodeCount, is: ["0"], not: true}
    - {phase: installing, when: [{condition: InProgress}]}
  nodes:
    stages:
      - {stage: failed, node: {listedAt: status.kataNodes.failedToInstall}, why: the operator lists it as failed to install}
      - {stage: failed, node: {listedAt: status.kataNodes.failedToUninstall}, why: the operator lists it as failed to uninstall}
      - {stage: uninstalling, node: {listedAt: status.kataNodes.uninstalling}}
      - {stage: uninstalling, node: {listedAt: status.kataNodes.waitingToUninstall}, why: waiting for its turn}
      - {stage: done, node: {listedAt: status.kataNodes.installed}}
      - {stage: installing, node: {listedAt: status.kataNodes.installing}}
      - {stage: waiting, node: {listedAt: status.kataNodes.waitingToInstall}, why: waiting for its turn}
    provides: {handler: kata*}
    reportedTargeted: status.kataNodes.nodeCount
    reportedDone: status.kataNodes.readyNodeCount
  runtimeClasses: status.runtimeClasses[*]
  reported: [status.kataNodes.nodeCount, status.kataNodes.readyNodeCount]

- group: nvidia.com
  kind: ClusterPolicy
  clusterScoped: true
  placements:
    - at: spec
      tolerations: daemonsets.tolerations
      defaultTolerations: &gpu-taint [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
      perNode: []
      adds:
        - nodeSelector: {nvidia.com/gpu.present: "true"}
          exceptNodes: {nvidia.com/gpu.deploy.operands: "false"}
  phases:
    - {phase: failed, when: [{condition: Error, is: ["True"], reason: [ReconcileFailed]}]}
    # The operator calls itself ready when it has found no GPU to install on.
    - {phase: pending, when: [{condition: Ready, reason: [NoGPUNodes, NFDLabelsMissing]}]}
    - {phase: ready, when: [{path: status.state, is: [ready]}]}
    - {phase: installing, when: [{path: status.state, is: [notReady]}]}
  nodes:
    provides:
      when: [{path: spec.devicePlugin.enabled, is: ["false"], not: true}]
      nodeSelector: {nvidia.com/gpu.deploy.device-plugin: "true"}
      resource: nvidia.com/*
  reported: [status.state]

- group: nvidia.com
  kind: NVIDIADriver
  clusterScoped: true
  placements:
    - at: spec
      nodeSelector: nodeSelector
      tolerations: tolerations
      defaultSelector: {nvidia.com/gpu.present: "true"}
      takesTheRest: [{path: spec.default, is: ["true"]}]
      perNode: []
      adds:
        - when: [{path: spec.driverType, is: [vgpu-host-manager], not: true}]
          nodeSelector: {nvidia.com/gpu.deploy.driver: "true"}
          tolerations: *gpu-taint
        - when: [{path: spec.driverType, is: [vgpu-host-manager]}]
          nodeSelector: {nvidia.com/gpu.deploy.vgpu-manager: "true"}
          tolerations: *gpu-taint
  phases:
    - {phase: failed, when: [{condition: Error, is: ["True"], reason: [ReconcileFailed, ConflictingNodeSelector]}]}
    - {phase: failed, when: [{condition: Ready, reason: [ReconcileFailed, ConflictingNodeSelector]}]}
    - {phase: ready, when: [{path: status.state, is: [ready]}]}
    - {phase: installing, when: [{path: status.state, is: [notReady]}]}
  nodes: {}
  reported: [status.state]

- group: postgresql.cnpg.io
  kind: Cluster
  placements:
    - {at: spec, nodeSelector: affinity.nodeSelector, affinity: affinity, tolerations: affinity.tolerations}
  # For any other reason, such as WaitingForHealthy, it is still running.
  idle:
    - {condition: cnpg.io/hibernation, is: ["True"]}
    - {condition: cnpg.io/hibernation, reason: [DeletingPods, WaitingPodsDeletion]}
  podLabels: {cnpg.io/cluster: "{name}", cnpg.io/podRole: instance}
  phases:
    - phase: failed
      message: status.phaseReason
      when:
        - path: status.phase
          is: [Cluster is unrecoverable*, Unable to create*, Invalid cluster definition, Cluster has incomplete*, Cluster cannot*]
    - {phase: installing, message: status.phase, when: [{path: status.phase, is: [Setting up primary, Creating a new replica]}]}
    - {phase: ready, when: [{condition: Ready, is: ["True"]}, {path: status.readyInstances, equalsPath: spec.instances}]}
    - phase: ready
      when: [{path: status.phase, is: [Cluster in healthy state]}, {path: status.readyInstances, equalsPath: spec.instances}]
    - {phase: degraded, message: status.phase, when: [{path: status.readyInstances}, {path: status.readyInstances, is: ["0"], not: true}]}
    - {phase: installing, message: status.phase, when: [{path: status.phase}]}
  reported: [status.phase, status.readyInstances, spec.instances]

- group: monitoring.coreos.com
  kind: Prometheus
  placements: &pod-fields
    - {at: spec, nodeSelector: nodeSelector, affinity: affinity, tolerations: tolerations}
  idle: &no-replicas [{path: spec.replicas, is: ["0"]}]
  phases: &prometheus-phases
    - {phase: failed, when: [{condition: Reconciled, is: ["False"]}]}
    - {phase: ready, when: [{condition: Available, is: ["True"]}]}
    - {phase: degraded, when: [{condition: Available, is: [Degraded]}]}
    - {phase: installing, when: [{condition: Available, is: ["False"]}]}
  reported: &prometheus-status [status.availableReplicas, status.replicas, status.paused]

- group: monitoring.coreos.com
  kind: Alertmanager
  placements: *pod-fields
  idle: *no-replicas
  phases: *prometheus-phases
  reported: *prometheus-status

- group: operator.knative.dev
  kind: KnativeServing
  placements:
    # A later set replaces the fields of an earlier one with the same name.
    - at: spec.deployments[*]
      name: name
      nodeSelector: nodeSelector
      affinity: affinity
      tolerations: tolerations
      unless: &another-cluster [{path: spec.clusterProfileRef}]
    - at: spec.workloads[*]
      name: name
      nodeSelector: nodeSelector
      affinity: affinity
      tolerations: tolerations
      unless: *another-cluster
  phases:
    - {phase: failed, when: [{condition: "*", is: ["False"], reason: [Error]}]}
    - {phase: ready, when: [{condition: Ready, is: ["True"]}]}
    - {phase: installing, when: [{condition: Ready}]}
  reported: [status.version]

- group: operators.coreos.com
  kind: CatalogSource
  placements:
    - at: spec
      nodeSelector: grpcPodConfig.nodeSelector
      affinity: grpcPodConfig.affinity
      tolerations: grpcPodConfig.tolerations
      defaultSelector: {kubernetes.io/os: linux}
      emptyReplacesDefault: true
      unless: [{path: spec.address, and: [{path: spec.image, not: true}]}]
  podLabels: {olm.catalogSource: "{name}"}
  phases:
    - {phase: failed, message: status.message, when: [{path: status.reason, is: [SpecInvalidError, ConfigMapError, RegistryServerError]}]}
    - {phase: ready, when: [{path: status.connectionState.lastObservedState, is: [READY]}]}
    # A connection that is not in use says nothing either way.
    - {phase: unknown, when: [{path: status.connectionState.lastObservedState, is: [IDLE]}]}
    - {phase: installing, message: status.connectionState.lastObservedState, when: [{path: status.connectionState.lastObservedState}]}
  reported: [status.connectionState.lastObservedState, status.reason]

- group: sparkoperator.k8s.io
  kind: SparkApplication
  plural: sparkapplications
  role: template
  podLabels: {sparkoperator.k8s.io/app-name: "{name}"}
  placements:
    - at: spec
      nodeSelector: nodeSelector
      affinity: driver.affinity
      tolerations: driver.tolerations
      unless: [{path: status.applicationState.state, is: [COMPLETED, FAILED]}]

- kind: ConfigMap
  names: [config-defaults]
  role: defaultTemplate
  embedded: [data.default-pod-template, data.default-affinity-assistant-pod-template]
  quotesScalars: true
  placements:
    - {at: data.default-pod-template, nodeSelector: nodeSelector, affinity: affinity, tolerations: tolerations}
    - {at: data.default-affinity-assistant-pod-template, nodeSelector: nodeSelector, tolerations: tolerations}

- kind: ConfigMap
  names: [trivy-operator]
  role: template
  embedded: ['data["scanJob.nodeSelector"]', 'data["scanJob.affinity"]', 'data["scanJob.tolerations"]']
  placements:
    - {at: data, nodeSelector: '["scanJob.nodeSelector"]', affinity: '["scanJob.affinity"]', tolerations: '["scanJob.tolerations"]'}

# Istio's gateway ConfigMaps have no fixed name.
- kind: ConfigMap
  manifestsOnly: true
  role: template
  embedded: [data.deployment]
  placements:
    - {at: data.deployment.spec.template.spec, nodeSelector: nodeSelector, affinity: affinity, tolerations: tolerations}
