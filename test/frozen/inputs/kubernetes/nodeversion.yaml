apiVersion: outfit.dev/v1alpha1
kind: NodeVersion
metadata: {name: cluster, generation: 2}
spec:
  image: registry.example/os:2.3.0
  imageVersion: v2.3.0
  imageCommand: [bootc, switch]
  kubernetesComponentsReference: outfit-components-0123456789abcdef0123456789abcdef
  kubernetesClusterVersion: v1.34.3
  forcedFrom: v1.35.0
  budget: 2
  paused: true
status:
  observedGeneration: 2
  conditions: [{type: Outdated, status: "True", reason: Upgrading, message: made up, observedGeneration: 2, lastTransitionTime: "2020-01-01T00:00:00Z"}]
  message: made up
  upToDate: [one]
  outdated: [two]
  upgrading: [three]
  failed: [four]
  activeClusterVersionUpgrade: true
  spentForce: v1.35.0
  lastHandledRetry: four
