# The image that `make image` has published, best by digest. Required.
image: ""
# A Secret for pulling it: here, and under the same name wherever Jobs run.
imagePullSecret: ""

# The gate's registry, with any path. Nodes pull from it under this very name. Required.
registry: ""
# A kubernetes.io/dockerconfigjson Secret that may push there. Wherever Jobs or Workflows run, one of the same name
# should open only candidates/<namespace>/* and mirror/<namespace>/*.
registrySecret: ""
# These two are the blocks of outfit.yaml. Their paths name keys of files.
gate: {}
registries: {}
files: {}
# Lets an object's policy be looser than gate's, and have waivers.
allowLoosening: false

# inline, job or argo.
executor: inline
argo:
  # Each gets the three WorkflowTemplates, and an account to run them as.
  namespaces: []
# The only namespace to watch. The operator's rights then go with it, so delete its MirroredImages before you delete it.
watchNamespace: ""

webhook:
  # Namespaces opt in with the label outfit.dev/images: enforce, or warn.
  enabled: true
  # Images that pass as they are written, such as Argo's executor.
  exemptImages: []

upgrades:
  # Lets the operator drain nodes and run privileged Jobs in kube-system, which makes it root on every node.
  enabled: false

# The webhook fails closed, so one replica should always be up.
replicas: 2
extraArgs: []
env: []
# A volume for advisories and package indexes. With the default, an emptyDir, a new pod reads every image again.
cache: {}
volumes: []
volumeMounts: []
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}
nodeSelector: {}
tolerations: []
