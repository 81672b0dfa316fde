---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: mirroredimages.outfit.dev
spec:
  group: outfit.dev
  names:
    categories:
    - outfit
    kind: MirroredImage
    listKind: MirroredImageList
    plural: mirroredimages
    shortNames:
    - mi
    singular: mirroredimage
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.upstream
      name: Upstream
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.served
      name: Served
      type: string
    - jsonPath: .status.conditions[?(@.type=="Vulnerable")].status
      name: Vulnerable
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.message
      name: Message
      type: string
    - jsonPath: .status.repository
      name: Repository
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: MirroredImage takes digests of one upstream repository through
          the gate, into mirror/<namespace>/<name>.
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
            description: MirroredImageSpec is what should be served.
            properties:
              digests:
                description: Digests are mirrored each by itself. One that is taken
                  out is removed from the registry once no pod uses it.
                items:
                  description: Digest is one image.
                  properties:
                    digest:
                      description: Digest is that of a manifest or an index.
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      type: string
                    tag:
                      description: Tag is what the mirror lists it under, and what
                        pods may name it by.
                      maxLength: 128
                      pattern: ^[A-Za-z0-9_][A-Za-z0-9._-]*$
                      type: string
                  required:
                  - digest
                  type: object
                  x-kubernetes-validations:
                  - message: a tag keep-<hex> or sha256-<hex> can name only the digest
                      with that hex
                    rule: '!has(self.tag) || !self.tag.matches(''^(keep|sha256)-[0-9a-f]+$'')
                      || self.tag.split(''-'')[1] == self.digest.split('':'')[1]'
                  - message: that tag is where cosign keeps an attachment
                    rule: '!has(self.tag) || !self.tag.matches(''^sha256-[0-9a-f]{64}[.](sig|att|sbom)$'')'
                maxItems: 100
                type: array
                x-kubernetes-list-map-keys:
                - digest
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: a tag can name only one digest
                  rule: self.all(a, !has(a.tag) || self.exists_one(b, has(b.tag) &&
                    b.tag == a.tag))
              policy:
                description: Policy tightens the operator's. It loosens it only if
                  the operator allows that.
                properties:
                  onlyFixable:
                    description: OnlyFixable lets a flaw pass that has no fix.
                    type: boolean
                  rejectAtOrAbove:
                    description: RejectAtOrAbove is low, medium, high or critical,
                      in any letter case.
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: the severity is one of low, medium, high and critical
                      rule: self.lowerAscii() in ['low', 'medium', 'high', 'critical']
                  waivers:
                    items:
                      description: Waiver admits findings for a time. Whichever of
                        id, package and path are set must all match.
                      properties:
                        id:
                          description: ID is a flaw or one of its aliases, "unassessed"
                            or "end-of-life".
                          maxLength: 128
                          minLength: 1
                          type: string
                        package:
                          maxLength: 512
                          minLength: 1
                          type: string
                        path:
                          maxLength: 4096
                          pattern: ^/
                          type: string
                        reason:
                          maxLength: 1024
                          pattern: \S
                          type: string
                        until:
                          description: Until is the last day on which it holds, in
                            UTC.
                          format: date
                          type: string
                      required:
                      - reason
                      - until
                      type: object
                      x-kubernetes-validations:
                      - message: a waiver needs an id or a package
                        rule: has(self.id) || has(self.__package__)
                      - message: an unassessed waiver is for the whole image, and
                          takes no package or path
                        rule: '!has(self.id) || self.id.lowerAscii() != ''unassessed''
                          || !has(self.__package__) && !has(self.path)'
                      - message: an end-of-life waiver is for the whole image, and
                          takes no package or path
                        rule: '!has(self.id) || self.id.lowerAscii() != ''end-of-life''
                          || !has(self.__package__) && !has(self.path)'
                    maxItems: 200
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              pullSecrets:
                description: PullSecrets hold logins for the upstream registry.
                items:
                  description: PullSecret is a Secret of the type kubernetes.io/dockerconfigjson
                    in the same namespace.
                  properties:
                    name:
                      maxLength: 253
                      pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 16
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              upstream:
                description: Upstream is a repository, with no tag or digest. Docker's
                  defaults apply.
                maxLength: 255
                minLength: 1
                type: string
                x-kubernetes-validations:
                - message: upstream can't be changed; make another MirroredImage
                  rule: self == oldSelf
                - message: upstream is a repository such as docker.io/library/nginx,
                    with no scheme, tag or digest
                  rule: self.matches('^(([a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?|[[][a-fA-F0-9:]+[]])(:[0-9]+)?/)?[a-z0-9]+(([._/]|__|-+)[a-z0-9]+)*$')
            required:
            - upstream
            type: object
          status:
            default:
              observedGeneration: -1
            description: MirroredImageStatus is what the operator has done and found.
            properties:
              attempts:
                description: Attempts counts those ever recorded, so that no two have
                  one name.
                format: int64
                type: integer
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
              digests:
                items:
                  description: DigestStatus is how far one digest is.
                  properties:
                    cleanup:
                      description: Attempt is one try at one stage.
                      properties:
                        deferrals:
                          description: Deferrals counts the attempts before it that
                            met an outage.
                          type: integer
                        generation:
                          description: Generation is the object's when the attempt
                            was recorded.
                          format: int64
                          type: integer
                        message:
                          description: Message says why it failed, or why the one
                            before it did.
                          type: string
                        notBefore:
                          description: NotBefore is the end of its back-off.
                          format: date-time
                          type: string
                        phase:
                          description: Phase is how far an attempt is.
                          enum:
                          - Waiting
                          - Pending
                          - Running
                          - Succeeded
                          - Failed
                          type: string
                        retryOf:
                          description: RetryOf is the attempt that it succeeds.
                          type: string
                        tag:
                          description: Tag is the one that it is given.
                          type: string
                        workflowName:
                          description: WorkflowName is its name, and that of its Job
                            or Workflow.
                          type: string
                      required:
                      - generation
                      - phase
                      - workflowName
                      type: object
                    digest:
                      type: string
                    findings:
                      description: Findings are counted over all platforms.
                      properties:
                        blocking:
                          type: integer
                        critical:
                          type: integer
                        high:
                          type: integer
                        low:
                          type: integer
                        medium:
                          type: integer
                        notAffected:
                          description: NotAffected are those that don't apply to the
                            image. They are in no other count.
                          type: integer
                        unrated:
                          description: Unrated are those that no advisory rates, whatever
                            the policy counts them as.
                          type: integer
                        waived:
                          type: integer
                      required:
                      - blocking
                      - critical
                      - high
                      - low
                      - medium
                      - waived
                      type: object
                    message:
                      description: Message says what it waits for.
                      type: string
                    prepare:
                      description: Attempt is one try at one stage.
                      properties:
                        deferrals:
                          description: Deferrals counts the attempts before it that
                            met an outage.
                          type: integer
                        generation:
                          description: Generation is the object's when the attempt
                            was recorded.
                          format: int64
                          type: integer
                        message:
                          description: Message says why it failed, or why the one
                            before it did.
                          type: string
                        notBefore:
                          description: NotBefore is the end of its back-off.
                          format: date-time
                          type: string
                        phase:
                          description: Phase is how far an attempt is.
                          enum:
                          - Waiting
                          - Pending
                          - Running
                          - Succeeded
                          - Failed
                          type: string
                        retryOf:
                          description: RetryOf is the attempt that it succeeds.
                          type: string
                        tag:
                          description: Tag is the one that it is given.
                          type: string
                        workflowName:
                          description: WorkflowName is its name, and that of its Job
                            or Workflow.
                          type: string
                      required:
                      - generation
                      - phase
                      - workflowName
                      type: object
                    promotion:
                      description: Attempt is one try at one stage.
                      properties:
                        deferrals:
                          description: Deferrals counts the attempts before it that
                            met an outage.
                          type: integer
                        generation:
                          description: Generation is the object's when the attempt
                            was recorded.
                          format: int64
                          type: integer
                        message:
                          description: Message says why it failed, or why the one
                            before it did.
                          type: string
                        notBefore:
                          description: NotBefore is the end of its back-off.
                          format: date-time
                          type: string
                        phase:
                          description: Phase is how far an attempt is.
                          enum:
                          - Waiting
                          - Pending
                          - Running
                          - Succeeded
                          - Failed
                          type: string
                        retryOf:
                          description: RetryOf is the attempt that it succeeds.
                          type: string
                        tag:
                          description: Tag is the one that it is given.
                          type: string
                        workflowName:
                          description: WorkflowName is its name, and that of its Job
                            or Workflow.
                          type: string
                      required:
                      - generation
                      - phase
                      - workflowName
                      type: object
                    retiring:
                      description: Retiring means that it has left the spec.
                      type: boolean
                    scan:
                      description: Scan is a digest's verdict. An image that can't
                        be assessed is Rejected.
                      enum:
                      - Pending
                      - Accepted
                      - Rejected
                      type: string
                    served:
                      description: Served means that it is confirmed in the mirror,
                        and that the webhook admits it.
                      type: boolean
                    since:
                      description: Since is the generation in which it last joined
                        or left the spec.
                      format: int64
                      type: integer
                    tag:
                      description: Tag is the one that it is served under, or else
                        the one that it will be.
                      type: string
                    unavailable:
                      description: Unavailable says why the registry or the scanner
                        last gave no answer about it.
                      type: string
                    verdict:
                      description: Verdict is the reason for the last scan's.
                      type: string
                    waitsForRegistry:
                      description: |-
                        WaitsForRegistry means that it is retiring, and that the registry last said that
                        it is part of another image or awaits garbage collection.
                      type: boolean
                  required:
                  - digest
                  - scan
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - digest
                x-kubernetes-list-type: map
              lastHandledRetry:
                description: LastHandledRetry is the value of outfit.dev/retry that
                  was last acted on.
                type: string
              message:
                type: string
              observedGeneration:
                format: int64
                type: integer
              repository:
                description: Repository is the one in the mirror.
                type: string
              served:
                description: Served counts the spec's digests that are, as in 2/3.
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name is used as a label, and so can't be longer than 63 characters
          rule: size(self.metadata.name) <= 63
    served: true
    storage: true
    subresources:
      status: {}
