apiVersion: v2
name: bayplan
description: Shows where Kubernetes workloads run, where they may run, why not elsewhere, and since when
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [scheduling, placement, dashboard]
annotations:
  artifacthub.io/license: Apache-2.0
