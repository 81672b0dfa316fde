---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodeversions.outfit.dev
spec:
  group: outfit.dev
  names:
    categories:
    - outfit
    kind: NodeVersion
    listKind: NodeVersionList
    plural: nodeversions
    singular: nodeversion
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kubernetesClusterVersion
      name: Kubernetes
      type: string
    - jsonPath: .spec.imageVersion
      name: Image
      type: string
    - jsonPath: .status.conditions[?(@.type=="Outdated")].status
      name: Outdated
      type: string
    - jsonPath: .spec.paused
      name: Paused
      type: boolean
    - jsonPath: .status.message
      name: Message
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: NodeVersion is what every node of the cluster should run. `outfit
          cluster upgrade` validates and writes it.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: NodeVersionSpec is the target.
            properties:
              budget:
                default: 1
                description: Budget is how many workers are upgraded at once.
                minimum: 1
                type: integer
              forcedFrom:
                description: |-
                  ForcedFrom is the newest version that the cluster had when the version rule was overridden. Without it,
                  no node is taken to an older version, nor the control plane more than a minor ahead.
                maxLength: 128
                type: string
              image:
                description: Image is the reference that nodes are switched to. Without
                  it, their image is left alone.
                maxLength: 1024
                pattern: ^[^\s-]\S*$
                type: string
              imageCommand:
                description: ImageCommand switches a node to the image, which is its
                  last argument. The default is bootc switch.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              imageVersion:
                maxLength: 256
                minLength: 1
                type: string
              kubernetesClusterVersion:
                maxLength: 128
                pattern: ^v(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)([-+][0-9A-Za-z.+-]+)?$
                type: string
              kubernetesComponentsReference:
                description: KubernetesComponentsReference names a ConfigMap in kube-system.
                  Without it, kubelets are left alone.
                pattern: ^outfit-components-[0-9a-f]{32}$
                type: string
              paused:
                description: Paused lets the nodes in hand finish, and starts no other.
                type: boolean
            type: object
            x-kubernetes-validations:
            - message: components need a kubernetesClusterVersion
              rule: '!has(self.kubernetesComponentsReference) || has(self.kubernetesClusterVersion)'
            - message: an image needs an imageVersion
              rule: '!has(self.image) || has(self.imageVersion)'
          status:
            default:
              observedGeneration: -1
            description: NodeVersionStatus has each node in one of its lists.
            properties:
              activeClusterVersionUpgrade:
                description: ActiveClusterVersionUpgrade means that some node has
                  yet to reach kubernetesClusterVersion.
                type: boolean
              conditions:
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failed:
                items:
                  type: string
                type: array
              lastHandledRetry:
                description: LastHandledRetry is the value of outfit.dev/retry that
                  the lists allow for.
                type: string
              message:
                description: Message says what is happening, or what holds the rollout
                  up.
                type: string
              observedGeneration:
                format: int64
                type: integer
              outdated:
                items:
                  type: string
                type: array
              spentForce:
                description: SpentForce says which forcedFrom has been carried out,
                  so that it doesn't undo a later upgrade by hand.
                type: string
              upToDate:
                items:
                  type: string
                type: array
              upgrading:
                items:
                  type: string
                type: array
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the only NodeVersion is named cluster
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
    subresources:
      status: {}
