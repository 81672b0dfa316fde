apiVersion: outfit.dev/v1alpha1
kind: MirroredImage
metadata: {name: base, namespace: shop, generation: 3, finalizers: [outfit.dev/cleanup], annotations: {outfit.dev/retry: base-prepare-1}}
spec:
  upstream: registry.example/base
  digests: [{digest: "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", tag: "1"}]
  pullSecrets: [{name: login}]
  policy:
    rejectAtOrAbove: medium
    onlyFixable: true
    waivers: [{id: CVE-2020-0002, package: libdemo, path: /usr/lib/libdemo.so, until: "2999-12-31", reason: made up}]
status:
  observedGeneration: 3
  conditions: [{type: Ready, status: "True", reason: Served, message: made up, observedGeneration: 3, lastTransitionTime: "2020-01-01T00:00:00Z"}]
  message: made up
  repository: private.example/mirror/shop/base
  served: 1/1
  lastHandledRetry: base-prepare-1
  attempts: 4
  digests:
    - digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
      tag: "1"
      scan: Accepted
      findings: {critical: 1, high: 2, medium: 3, low: 4, blocking: 5, waived: 6}
      verdict: made up
      served: true
      retiring: true
      since: 2
      unavailable: made up
      message: made up
      prepare: {workflowName: base-prepare-2, phase: Succeeded, retryOf: base-prepare-1, generation: 2, tag: "1", message: made up, deferrals: 1, notBefore: "2020-01-01T00:00:00Z"}
      promotion: {workflowName: base-promotion-3, phase: Running, generation: 2}
      cleanup: {workflowName: base-cleanup-4, phase: Waiting, generation: 3}
