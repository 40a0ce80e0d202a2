# Printed by `tfleet-kube crds`. `make crds` writes it again.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providerconfigs.fleet.m.tfleet.io
spec:
  group: fleet.m.tfleet.io
  names:
    categories:
    - crossplane
    - provider
    - tfleet
    kind: ProviderConfig
    plural: providerconfigs
    singular: providerconfig
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .status.atProvider.team
      name: Team
      type: string
    - jsonPath: .status.atProvider.role
      name: Role
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=='Synced')].message
      name: Error
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A tfleet server, and the token to call it with.
        properties:
          spec:
            properties:
              credentials:
                properties:
                  secretRef:
                    description: >-
                      The Secret key that holds the token. Workspaces need the applier role; other
                      kinds, admin.
                    properties:
                      key:
                        type: string
                      name:
                        description: The name of an object in the same namespace.
                        type: string
                      namespace:
                        description: Required in a ClusterProviderConfig. A ProviderConfig can name only its own.
                        nullable: true
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  source:
                    default: Secret
                    enum:
                    - Secret
                    type: string
                required:
                - secretRef
                type: object
              url:
                description: The tfleet server's URL, as in TFLEET_URL.
                type: string
            required:
            - credentials
            - url
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              atProvider:
                description: The state that the tfleet server reports.
                nullable: true
                properties:
                  role:
                    type: string
                  team:
                    type: string
                  user:
                    type: string
                required:
                - role
                - team
                - user
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      nullable: true
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              managedName:
                description: >-
                  The name on the tfleet server, set once the controller has created or adopted
                  the object.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that the conditions are about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: ProviderConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterproviderconfigs.fleet.m.tfleet.io
spec:
  group: fleet.m.tfleet.io
  names:
    categories:
    - crossplane
    - provider
    - tfleet
    kind: ClusterProviderConfig
    plural: clusterproviderconfigs
    singular: clusterproviderconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.url
      name: URL
      type: string
    - jsonPath: .status.atProvider.team
      name: Team
      type: string
    - jsonPath: .status.atProvider.role
      name: Role
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=='Synced')].message
      name: Error
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A tfleet server and a token, for several namespaces.
        properties:
          spec:
            properties:
              credentials:
                properties:
                  secretRef:
                    description: >-
                      The Secret key that holds the token. Workspaces need the applier role; other
                      kinds, admin.
                    properties:
                      key:
                        type: string
                      name:
                        description: The name of an object in the same namespace.
                        type: string
                      namespace:
                        description: Required in a ClusterProviderConfig. A ProviderConfig can name only its own.
                        nullable: true
                        type: string
                    required:
                    - key
                    - name
                    type: object
                  source:
                    default: Secret
                    enum:
                    - Secret
                    type: string
                required:
                - secretRef
                type: object
              namespaces:
                description: The namespaces that may use it. Defaults to all.
                items:
                  type: string
                nullable: true
                type: array
              url:
                description: The tfleet server's URL, as in TFLEET_URL.
                type: string
            required:
            - credentials
            - url
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              atProvider:
                description: The state that the tfleet server reports.
                nullable: true
                properties:
                  role:
                    type: string
                  team:
                    type: string
                  user:
                    type: string
                required:
                - role
                - team
                - user
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      nullable: true
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              managedName:
                description: >-
                  The name on the tfleet server, set once the controller has created or adopted
                  the object.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that the conditions are about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: ClusterProviderConfig
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workspaces.fleet.m.tfleet.io
spec:
  group: fleet.m.tfleet.io
  names:
    categories:
    - crossplane
    - managed
    - tfleet
    kind: Workspace
    plural: workspaces
    singular: workspace
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.atProvider.phase
      name: Phase
      type: string
    - jsonPath: .status.atProvider.drift.status
      name: Drift
      type: string
    - jsonPath: .status.atProvider.pendingPlan.job
      name: Plan
      type: string
    - jsonPath: .status.atProvider.job
      name: Job
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.annotations.crossplane\.io/external-name
      name: External-Name
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].message
      name: Error
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A Terraform or OpenTofu root with its state. Each run is a job on the fleet.
        properties:
          spec:
            properties:
              forProvider:
                default: {}
                properties:
                  approval:
                    description: With Manual, applies and destroys wait for `approvePlan`. Defaults to Automatic.
                    enum:
                    - Automatic
                    - Manual
                    - null
                    nullable: true
                    type: string
                  approvePlan:
                    description: Approves a plan. Set it to the job in `status.atProvider.pendingPlan`.
                    nullable: true
                    type: string
                  backendConfig:
                    description: >-
                      Backend settings, as with `-backend-config`, for a root that has its own
                      backend.
                    items:
                      properties:
                        name:
                          type: string
                        value:
                          description: Any value. A string is read as `-var` reads it.
                          x-kubernetes-preserve-unknown-fields: true
                        valueFrom:
                          description: Where the value comes from. Set exactly one field.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  description: The name of an object in the same namespace.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            outputRef:
                              nullable: true
                              properties:
                                output:
                                  type: string
                                workspace:
                                  description: >-
                                    A Workspace in the same namespace. A sensitive output is read from its
                                    connection Secret.
                                  type: string
                              required:
                              - output
                              - workspace
                              type: object
                            secretKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  description: The name of an object in the same namespace.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  cliWorkspace:
                    description: The Terraform CLI workspace, as in `terraform workspace select`.
                    nullable: true
                    type: string
                  drift:
                    description: Drift checks. When absent, the server's config decides.
                    nullable: true
                    properties:
                      correct:
                        default: false
                        description: >-
                          Correct drift with an apply, unless that would destroy something or approval is
                          Manual.
                        type: boolean
                      every:
                        description: How often to check, such as `6h`. When absent, there are no checks.
                        nullable: true
                        type: string
                      follow:
                        default: false
                        description: >-
                          Check against the latest commit of the git ref. With `correct`, new commits are
                          applied.
                        type: boolean
                    type: object
                  engine:
                    enum:
                    - terraform
                    - tofu
                    - null
                    nullable: true
                    type: string
                  revision:
                    description: Any text. Change it to run the workspace again.
                    nullable: true
                    type: string
                  source:
                    description: The root's files, or a template. Required unless the workspace is only observed.
                    nullable: true
                    properties:
                      git:
                        nullable: true
                        properties:
                          commit:
                            nullable: true
                            type: string
                          dir:
                            description: The root's directory in the repository.
                            nullable: true
                            type: string
                          ref:
                            description: >-
                              A branch or tag. It is resolved when this resource changes, not when the ref
                              moves.
                            nullable: true
                            type: string
                          url:
                            description: The repository's URL. The runner fetches it with the team's keys and tokens.
                            type: string
                        required:
                        - url
                        type: object
                      inline:
                        additionalProperties:
                          type: string
                        description: Each file's text, by its path.
                        nullable: true
                        type: object
                      template:
                        nullable: true
                        properties:
                          name:
                            description: The template's name on the server.
                            type: string
                          preset:
                            nullable: true
                            type: string
                          version:
                            description: When absent, the workspace follows the active version.
                            format: uint32
                            maximum: 4294967295.0
                            minimum: 0.0
                            nullable: true
                            type: integer
                          versionRef:
                            description: The TemplateVersion to stay on.
                            nullable: true
                            properties:
                              name:
                                description: The name of an object in the same namespace.
                                type: string
                            required:
                            - name
                            type: object
                        required:
                        - name
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: give exactly one of git, inline and template
                      rule: "[has(self.git), has(self.inline), has(self.template)].exists_one(given, given)"
                  tags:
                    additionalProperties:
                      type: string
                    description: Tags that select the pool that runs the jobs.
                    type: object
                  varFiles:
                    description: >-
                      Variable files, relative to the top of the source. `variables` overrides their
                      values.
                    items:
                      type: string
                    type: array
                  variables:
                    description: >-
                      The root's variables, or a template's parameters. If a name repeats, the last
                      entry wins.
                    items:
                      properties:
                        name:
                          type: string
                        value:
                          description: Any value. A string is read as `-var` reads it.
                          x-kubernetes-preserve-unknown-fields: true
                        valueFrom:
                          description: Where the value comes from. Set exactly one field.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  description: The name of an object in the same namespace.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            outputRef:
                              nullable: true
                              properties:
                                output:
                                  type: string
                                workspace:
                                  description: >-
                                    A Workspace in the same namespace. A sensitive output is read from its
                                    connection Secret.
                                  type: string
                              required:
                              - output
                              - workspace
                              type: object
                            secretKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  description: The name of an object in the same namespace.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                type: object
              managementPolicies:
                default:
                - "*"
                description: |-
                  What the controller may do. Without Delete, deleting this resource orphans what it made.
                  An empty list pauses it.
                items:
                  enum:
                  - "*"
                  - Observe
                  - Create
                  - Update
                  - Delete
                  - LateInitialize
                  type: string
                type: array
              providerConfigRef:
                default:
                  kind: ProviderConfig
                  name: default
                description: The server and the token to use.
                properties:
                  kind:
                    default: ProviderConfig
                    enum:
                    - ProviderConfig
                    - ClusterProviderConfig
                    type: string
                  name:
                    description: A ProviderConfig must be in the same namespace.
                    type: string
                required:
                - name
                type: object
              writeConnectionSecretToRef:
                description: The Secret to create, with a key for each output.
                nullable: true
                properties:
                  name:
                    description: The name of an object in the same namespace.
                    type: string
                required:
                - name
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              atProvider:
                description: The state that the tfleet server reports.
                nullable: true
                properties:
                  drift:
                    nullable: true
                    properties:
                      checkedAt:
                        nullable: true
                        type: string
                      reason:
                        description: Why the check failed, or the drift was not corrected.
                        nullable: true
                        type: string
                      resources:
                        description: The actions that would undo the drift, such as `create aws_s3_bucket.logs`.
                        items:
                          type: string
                        type: array
                      status:
                        description: Unchecked, InSync, Drifted, Corrected or Failed.
                        type: string
                    required:
                    - status
                    type: object
                  hiddenOutputs:
                    description: The names of the outputs that only the connection Secret has.
                    items:
                      type: string
                    type: array
                  job:
                    description: The current or last job. `tfleet job logs` shows its log.
                    nullable: true
                    type: string
                  outputs:
                    description: The outputs that are not sensitive.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  outputsStamp:
                    description: Changes whenever the outputs or their Secret may have changed.
                    nullable: true
                    type: string
                  pendingPlan:
                    description: >-
                      The plan that awaits approval. `tfleet job plan` shows it, and `approvePlan`
                      applies it.
                    nullable: true
                    properties:
                      job:
                        type: string
                      summary:
                        type: string
                    required:
                    - job
                    - summary
                    type: object
                  phase:
                    description: Running, AwaitingApproval, Applied, Failed, Canceled, Destroying or Observed.
                    nullable: true
                    type: string
                  retryAt:
                    nullable: true
                    type: string
                  templateVersion:
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  version:
                    description: Rises with each change of source, variables or settings.
                    format: uint64
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      nullable: true
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              managedName:
                description: >-
                  The name on the tfleet server, set once the controller has created or adopted
                  the object.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that the conditions are about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Workspace
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: templates.fleet.m.tfleet.io
spec:
  group: fleet.m.tfleet.io
  names:
    categories:
    - crossplane
    - managed
    - tfleet
    kind: Template
    plural: templates
    singular: template
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.atProvider.version
      name: Version
      type: integer
    - jsonPath: .status.atProvider.activeVersion
      name: Active
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.annotations.crossplane\.io/external-name
      name: External-Name
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].message
      name: Error
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A root that workspaces are made from. Each change makes a version.
        properties:
          spec:
            properties:
              forProvider:
                default: {}
                properties:
                  access:
                    description: Who may create workspaces from it, besides admins. By default, every developer.
                    nullable: true
                    properties:
                      groups:
                        items:
                          type: string
                        type: array
                      users:
                        items:
                          type: string
                        type: array
                    type: object
                  activeVersion:
                    description: >-
                      The version to keep active. By default, each version from `source` becomes
                      active.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  activeVersionRef:
                    description: The TemplateVersion to keep active.
                    nullable: true
                    properties:
                      name:
                        description: The name of an object in the same namespace.
                        type: string
                    required:
                    - name
                    type: object
                  engine:
                    enum:
                    - terraform
                    - tofu
                    - null
                    nullable: true
                    type: string
                  revision:
                    description: Any text. Change it to create a new version.
                    nullable: true
                    type: string
                  source:
                    description: The template's files. Leave them out if its versions are TemplateVersions.
                    nullable: true
                    properties:
                      git:
                        nullable: true
                        properties:
                          commit:
                            nullable: true
                            type: string
                          dir:
                            description: The root's directory in the repository.
                            nullable: true
                            type: string
                          ref:
                            description: >-
                              A branch or tag. It is resolved when this resource changes, not when the ref
                              moves.
                            nullable: true
                            type: string
                          url:
                            description: The repository's URL. The runner fetches it with the team's keys and tokens.
                            type: string
                        required:
                        - url
                        type: object
                      inline:
                        additionalProperties:
                          type: string
                        description: Each file's text, by its path.
                        nullable: true
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: give exactly one of git and inline
                      rule: has(self.git) != has(self.inline)
                  tags:
                    additionalProperties:
                      type: string
                    description: Tags that select the pool that runs the jobs.
                    type: object
                  variables:
                    description: Values for all of the template's workspaces. The server stores them encrypted.
                    items:
                      properties:
                        name:
                          type: string
                        value:
                          description: Any value. A string is read as `-var` reads it.
                          x-kubernetes-preserve-unknown-fields: true
                        valueFrom:
                          description: Where the value comes from. Set exactly one field.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  description: The name of an object in the same namespace.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            outputRef:
                              nullable: true
                              properties:
                                output:
                                  type: string
                                workspace:
                                  description: >-
                                    A Workspace in the same namespace. A sensitive output is read from its
                                    connection Secret.
                                  type: string
                              required:
                              - output
                              - workspace
                              type: object
                            secretKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  description: The name of an object in the same namespace.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                type: object
              managementPolicies:
                default:
                - "*"
                description: |-
                  What the controller may do. Without Delete, deleting this resource orphans what it made.
                  An empty list pauses it.
                items:
                  enum:
                  - "*"
                  - Observe
                  - Create
                  - Update
                  - Delete
                  - LateInitialize
                  type: string
                type: array
              providerConfigRef:
                default:
                  kind: ProviderConfig
                  name: default
                description: The server and the token to use.
                properties:
                  kind:
                    default: ProviderConfig
                    enum:
                    - ProviderConfig
                    - ClusterProviderConfig
                    type: string
                  name:
                    description: A ProviderConfig must be in the same namespace.
                    type: string
                required:
                - name
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              atProvider:
                description: The state that the tfleet server reports.
                nullable: true
                properties:
                  activeVersion:
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  job:
                    description: The version's import job. `tfleet job logs` shows its log.
                    nullable: true
                    type: string
                  restricted:
                    description: This resource has set `access`.
                    type: boolean
                  version:
                    description: The version that this resource last created.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      nullable: true
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              managedName:
                description: >-
                  The name on the tfleet server, set once the controller has created or adopted
                  the object.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that the conditions are about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Template
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: templateversions.fleet.m.tfleet.io
spec:
  group: fleet.m.tfleet.io
  names:
    categories:
    - crossplane
    - managed
    - tfleet
    kind: TemplateVersion
    plural: templateversions
    singular: templateversion
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.forProvider.template
      name: Template
      type: string
    - jsonPath: .status.atProvider.version
      name: Version
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.annotations.crossplane\.io/external-name
      name: External-Name
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].message
      name: Error
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One version of a template, which never changes.
        properties:
          spec:
            properties:
              forProvider:
                properties:
                  engine:
                    enum:
                    - terraform
                    - tofu
                    - null
                    nullable: true
                    type: string
                  source:
                    properties:
                      git:
                        nullable: true
                        properties:
                          commit:
                            nullable: true
                            type: string
                          dir:
                            description: The root's directory in the repository.
                            nullable: true
                            type: string
                          ref:
                            description: >-
                              A branch or tag. It is resolved when this resource changes, not when the ref
                              moves.
                            nullable: true
                            type: string
                          url:
                            description: The repository's URL. The runner fetches it with the team's keys and tokens.
                            type: string
                        required:
                        - url
                        type: object
                      inline:
                        additionalProperties:
                          type: string
                        description: Each file's text, by its path.
                        nullable: true
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: give exactly one of git and inline
                      rule: has(self.git) != has(self.inline)
                  tags:
                    additionalProperties:
                      type: string
                    description: Tags that select the pool that runs the jobs.
                    type: object
                  template:
                    description: The template's name on the server.
                    type: string
                  variables:
                    description: Values for the version's workspaces. They are read once.
                    items:
                      properties:
                        name:
                          type: string
                        value:
                          description: Any value. A string is read as `-var` reads it.
                          x-kubernetes-preserve-unknown-fields: true
                        valueFrom:
                          description: Where the value comes from. Set exactly one field.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  description: The name of an object in the same namespace.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            outputRef:
                              nullable: true
                              properties:
                                output:
                                  type: string
                                workspace:
                                  description: >-
                                    A Workspace in the same namespace. A sensitive output is read from its
                                    connection Secret.
                                  type: string
                              required:
                              - output
                              - workspace
                              type: object
                            secretKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  description: The name of an object in the same namespace.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                required:
                - source
                - template
                type: object
                x-kubernetes-validations:
                - message: a version never changes; make another TemplateVersion
                  rule: self == oldSelf
              managementPolicies:
                default:
                - "*"
                description: |-
                  What the controller may do. Without Delete, deleting this resource orphans what it made.
                  An empty list pauses it.
                items:
                  enum:
                  - "*"
                  - Observe
                  - Create
                  - Update
                  - Delete
                  - LateInitialize
                  type: string
                type: array
              providerConfigRef:
                default:
                  kind: ProviderConfig
                  name: default
                description: The server and the token to use.
                properties:
                  kind:
                    default: ProviderConfig
                    enum:
                    - ProviderConfig
                    - ClusterProviderConfig
                    type: string
                  name:
                    description: A ProviderConfig must be in the same namespace.
                    type: string
                required:
                - name
                type: object
            required:
            - forProvider
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              atProvider:
                description: The state that the tfleet server reports.
                nullable: true
                properties:
                  job:
                    description: The import job.
                    nullable: true
                    type: string
                  version:
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      nullable: true
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              managedName:
                description: >-
                  The name on the tfleet server, set once the controller has created or adopted
                  the object.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that the conditions are about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: TemplateVersion
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teams.fleet.m.tfleet.io
spec:
  group: fleet.m.tfleet.io
  names:
    categories:
    - crossplane
    - managed
    - tfleet
    kind: Team
    plural: teams
    singular: team
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.atProvider.members
      name: Members
      type: integer
    - jsonPath: .status.atProvider.budget
      name: Budget
      type: integer
    - jsonPath: .status.atProvider.spent
      name: Spent
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.annotations.crossplane\.io/external-name
      name: External-Name
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].message
      name: Error
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A team, with its members and its budget.
        properties:
          spec:
            properties:
              forProvider:
                default:
                  budget: {}
                properties:
                  budget:
                    default: {}
                    description: Daily cost limits for template workspaces. An absent field means no limit.
                    properties:
                      eachOwner:
                        format: uint64
                        minimum: 0.0
                        nullable: true
                        type: integer
                      team:
                        format: uint64
                        minimum: 0.0
                        nullable: true
                        type: integer
                    type: object
                  members:
                    description: The complete list of members. A member who is removed loses their tokens.
                    items:
                      properties:
                        name:
                          type: string
                        role:
                          description: The highest role that the member's tokens may have.
                          enum:
                          - viewer
                          - developer
                          - planner
                          - applier
                          - admin
                          type: string
                      required:
                      - name
                      - role
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              managementPolicies:
                default:
                - "*"
                description: |-
                  What the controller may do. Without Delete, deleting this resource orphans what it made.
                  An empty list pauses it.
                items:
                  enum:
                  - "*"
                  - Observe
                  - Create
                  - Update
                  - Delete
                  - LateInitialize
                  type: string
                type: array
              providerConfigRef:
                default:
                  kind: ProviderConfig
                  name: default
                description: The server and the token to use.
                properties:
                  kind:
                    default: ProviderConfig
                    enum:
                    - ProviderConfig
                    - ClusterProviderConfig
                    type: string
                  name:
                    description: A ProviderConfig must be in the same namespace.
                    type: string
                required:
                - name
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              atProvider:
                description: The state that the tfleet server reports.
                nullable: true
                properties:
                  budget:
                    format: uint64
                    minimum: 0.0
                    nullable: true
                    type: integer
                  members:
                    format: uint64
                    minimum: 0.0
                    type: integer
                  spent:
                    format: uint64
                    minimum: 0.0
                    type: integer
                required:
                - members
                - spent
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      nullable: true
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              managedName:
                description: >-
                  The name on the tfleet server, set once the controller has created or adopted
                  the object.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that the conditions are about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Team
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: users.fleet.m.tfleet.io
spec:
  group: fleet.m.tfleet.io
  names:
    categories:
    - crossplane
    - managed
    - tfleet
    kind: User
    plural: users
    singular: user
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.atProvider.team
      name: Team
      type: string
    - jsonPath: .status.atProvider.role
      name: Role
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.annotations.crossplane\.io/external-name
      name: External-Name
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].message
      name: Error
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: One member of a team. Its external name is the user's name.
        properties:
          spec:
            properties:
              forProvider:
                properties:
                  role:
                    description: The highest role that the member's tokens may have.
                    enum:
                    - viewer
                    - developer
                    - planner
                    - applier
                    - admin
                    type: string
                  team:
                    description: Defaults to the team of the ProviderConfig's token.
                    nullable: true
                    type: string
                required:
                - role
                type: object
              managementPolicies:
                default:
                - "*"
                description: |-
                  What the controller may do. Without Delete, deleting this resource orphans what it made.
                  An empty list pauses it.
                items:
                  enum:
                  - "*"
                  - Observe
                  - Create
                  - Update
                  - Delete
                  - LateInitialize
                  type: string
                type: array
              providerConfigRef:
                default:
                  kind: ProviderConfig
                  name: default
                description: The server and the token to use.
                properties:
                  kind:
                    default: ProviderConfig
                    enum:
                    - ProviderConfig
                    - ClusterProviderConfig
                    type: string
                  name:
                    description: A ProviderConfig must be in the same namespace.
                    type: string
                required:
                - name
                type: object
            required:
            - forProvider
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              atProvider:
                description: The state that the tfleet server reports.
                nullable: true
                properties:
                  role:
                    type: string
                  team:
                    description: The team that it was made in.
                    type: string
                required:
                - role
                - team
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      nullable: true
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              managedName:
                description: >-
                  The name on the tfleet server, set once the controller has created or adopted
                  the object.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that the conditions are about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: User
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: groups.fleet.m.tfleet.io
spec:
  group: fleet.m.tfleet.io
  names:
    categories:
    - crossplane
    - managed
    - tfleet
    kind: Group
    plural: groups
    singular: group
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.atProvider.team
      name: Team
      type: string
    - jsonPath: .status.atProvider.members
      name: Members
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.annotations.crossplane\.io/external-name
      name: External-Name
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].message
      name: Error
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Users whom a Template's access can name together.
        properties:
          spec:
            properties:
              forProvider:
                properties:
                  members:
                    default: []
                    description: The complete list of the users' names on the server.
                    items:
                      type: string
                    type: array
                  team:
                    description: Defaults to the team of the ProviderConfig's token.
                    nullable: true
                    type: string
                type: object
              managementPolicies:
                default:
                - "*"
                description: |-
                  What the controller may do. Without Delete, deleting this resource orphans what it made.
                  An empty list pauses it.
                items:
                  enum:
                  - "*"
                  - Observe
                  - Create
                  - Update
                  - Delete
                  - LateInitialize
                  type: string
                type: array
              providerConfigRef:
                default:
                  kind: ProviderConfig
                  name: default
                description: The server and the token to use.
                properties:
                  kind:
                    default: ProviderConfig
                    enum:
                    - ProviderConfig
                    - ClusterProviderConfig
                    type: string
                  name:
                    description: A ProviderConfig must be in the same namespace.
                    type: string
                required:
                - name
                type: object
            required:
            - forProvider
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              atProvider:
                description: The state that the tfleet server reports.
                nullable: true
                properties:
                  members:
                    format: uint64
                    minimum: 0.0
                    type: integer
                  team:
                    description: The team that it was made in.
                    type: string
                required:
                - members
                - team
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      nullable: true
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              managedName:
                description: >-
                  The name on the tfleet server, set once the controller has created or adopted
                  the object.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that the conditions are about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Group
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tokens.fleet.m.tfleet.io
spec:
  group: fleet.m.tfleet.io
  names:
    categories:
    - crossplane
    - managed
    - tfleet
    kind: Token
    plural: tokens
    singular: token
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.forProvider.user
      name: User
      type: string
    - jsonPath: .status.atProvider.issued.team
      name: Team
      type: string
    - jsonPath: .status.atProvider.issued.expiresAt
      name: Expires
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.annotations.crossplane\.io/external-name
      name: External-Name
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].message
      name: Error
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A team member's token, kept in a Secret and renewed before it expires.
        properties:
          spec:
            properties:
              forProvider:
                properties:
                  expiresIn:
                    description: >-
                      The token's lifetime, such as `7d`; 90 days by default. It is renewed after two
                      thirds.
                    nullable: true
                    type: string
                  role:
                    description: Defaults to the member's role.
                    enum:
                    - viewer
                    - developer
                    - planner
                    - applier
                    - admin
                    - null
                    nullable: true
                    type: string
                  team:
                    description: Defaults to the team of the ProviderConfig's token.
                    nullable: true
                    type: string
                  user:
                    description: The token's user, who must be a member of the team.
                    type: string
                required:
                - user
                type: object
              managementPolicies:
                default:
                - "*"
                description: |-
                  What the controller may do. Without Delete, deleting this resource orphans what it made.
                  An empty list pauses it.
                items:
                  enum:
                  - "*"
                  - Observe
                  - Create
                  - Update
                  - Delete
                  - LateInitialize
                  type: string
                type: array
              providerConfigRef:
                default:
                  kind: ProviderConfig
                  name: default
                description: The server and the token to use.
                properties:
                  kind:
                    default: ProviderConfig
                    enum:
                    - ProviderConfig
                    - ClusterProviderConfig
                    type: string
                  name:
                    description: A ProviderConfig must be in the same namespace.
                    type: string
                required:
                - name
                type: object
              writeConnectionSecretToRef:
                description: The Secret to create, with the keys `token` and `url`.
                properties:
                  name:
                    description: The name of an object in the same namespace.
                    type: string
                required:
                - name
                type: object
            required:
            - forProvider
            - writeConnectionSecretToRef
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              atProvider:
                description: The state that the tfleet server reports.
                nullable: true
                properties:
                  issued:
                    nullable: true
                    properties:
                      expiresAt:
                        type: string
                      id:
                        type: string
                      lifeMs:
                        format: uint64
                        minimum: 0.0
                        type: integer
                      previousId:
                        description: The token that this one replaced, which works until it expires.
                        nullable: true
                        type: string
                      role:
                        type: string
                      team:
                        type: string
                      user:
                        type: string
                    required:
                    - expiresAt
                    - id
                    - lifeMs
                    - role
                    - team
                    - user
                    type: object
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      nullable: true
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              managedName:
                description: >-
                  The name on the tfleet server, set once the controller has created or adopted
                  the object.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that the conditions are about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Token
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runnerkeys.fleet.m.tfleet.io
spec:
  group: fleet.m.tfleet.io
  names:
    categories:
    - crossplane
    - managed
    - tfleet
    kind: RunnerKey
    plural: runnerkeys
    singular: runnerkey
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .spec.forProvider.pool
      name: Pool
      type: string
    - jsonPath: .status.atProvider.id
      name: Key
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.annotations.crossplane\.io/external-name
      name: External-Name
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].message
      name: Error
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A key with which external runners join a pool, kept in a Secret.
        properties:
          spec:
            properties:
              forProvider:
                properties:
                  pool:
                    description: A pool with `provider = "external"`.
                    type: string
                  team:
                    description: Defaults to the team of the ProviderConfig's token.
                    nullable: true
                    type: string
                required:
                - pool
                type: object
              managementPolicies:
                default:
                - "*"
                description: |-
                  What the controller may do. Without Delete, deleting this resource orphans what it made.
                  An empty list pauses it.
                items:
                  enum:
                  - "*"
                  - Observe
                  - Create
                  - Update
                  - Delete
                  - LateInitialize
                  type: string
                type: array
              providerConfigRef:
                default:
                  kind: ProviderConfig
                  name: default
                description: The server and the token to use.
                properties:
                  kind:
                    default: ProviderConfig
                    enum:
                    - ProviderConfig
                    - ClusterProviderConfig
                    type: string
                  name:
                    description: A ProviderConfig must be in the same namespace.
                    type: string
                required:
                - name
                type: object
              writeConnectionSecretToRef:
                description: The Secret to create, with the keys `key` and `url`.
                properties:
                  name:
                    description: The name of an object in the same namespace.
                    type: string
                required:
                - name
                type: object
            required:
            - forProvider
            - writeConnectionSecretToRef
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              atProvider:
                description: The state that the tfleet server reports.
                nullable: true
                properties:
                  id:
                    type: string
                  team:
                    description: The team that it was made in.
                    type: string
                required:
                - id
                - team
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      nullable: true
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              managedName:
                description: >-
                  The name on the tfleet server, set once the controller has created or adopted
                  the object.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that the conditions are about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: RunnerKey
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: variablesets.fleet.m.tfleet.io
spec:
  group: fleet.m.tfleet.io
  names:
    categories:
    - crossplane
    - managed
    - tfleet
    kind: VariableSet
    plural: variablesets
    singular: variableset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: Synced
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.atProvider.team
      name: Team
      type: string
    - jsonPath: .status.atProvider.variables
      name: Variables
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .metadata.annotations.crossplane\.io/external-name
      name: External-Name
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Synced')].message
      name: Error
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Variables and secrets for the workspaces that it selects.
        properties:
          spec:
            properties:
              forProvider:
                properties:
                  paths:
                    description: Select only workspaces that are bound to one of these directories.
                    items:
                      type: string
                    type: array
                  repository:
                    description: Select only workspaces that are bound to this repository.
                    nullable: true
                    type: string
                  team:
                    description: Defaults to the team of the ProviderConfig's token.
                    nullable: true
                    type: string
                  variables:
                    description: >-
                      The complete list. A value from a Secret or a sensitive output is stored as a
                      secret.
                    items:
                      properties:
                        kind:
                          default: terraform
                          enum:
                          - terraform
                          - env
                          - ssh-key
                          - git-token
                          - registry-token
                          type: string
                        knownHosts:
                          description: For a deploy key, the host's public keys.
                          nullable: true
                          type: string
                        name:
                          type: string
                        only:
                          description: Give it only to plans, or only to applies.
                          enum:
                          - plan
                          - apply
                          - null
                          nullable: true
                          type: string
                        user:
                          description: For a deploy key or a git token, the user name to log in with.
                          nullable: true
                          type: string
                        value:
                          description: Text, as `tfleet var set` takes it.
                          nullable: true
                          type: string
                        valueFrom:
                          description: Where the value comes from. Set exactly one field.
                          nullable: true
                          properties:
                            configMapKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  description: The name of an object in the same namespace.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                            outputRef:
                              nullable: true
                              properties:
                                output:
                                  type: string
                                workspace:
                                  description: >-
                                    A Workspace in the same namespace. A sensitive output is read from its
                                    connection Secret.
                                  type: string
                              required:
                              - output
                              - workspace
                              type: object
                            secretKeyRef:
                              nullable: true
                              properties:
                                key:
                                  type: string
                                name:
                                  description: The name of an object in the same namespace.
                                  type: string
                              required:
                              - key
                              - name
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  workspaces:
                    description: Globs of workspace names. `*` selects all of the team's.
                    items:
                      type: string
                    minItems: 1
                    type: array
                required:
                - workspaces
                type: object
              managementPolicies:
                default:
                - "*"
                description: |-
                  What the controller may do. Without Delete, deleting this resource orphans what it made.
                  An empty list pauses it.
                items:
                  enum:
                  - "*"
                  - Observe
                  - Create
                  - Update
                  - Delete
                  - LateInitialize
                  type: string
                type: array
              providerConfigRef:
                default:
                  kind: ProviderConfig
                  name: default
                description: The server and the token to use.
                properties:
                  kind:
                    default: ProviderConfig
                    enum:
                    - ProviderConfig
                    - ClusterProviderConfig
                    type: string
                  name:
                    description: A ProviderConfig must be in the same namespace.
                    type: string
                required:
                - name
                type: object
            required:
            - forProvider
            type: object
          status:
            default:
              observedGeneration: -1
            nullable: true
            properties:
              atProvider:
                description: The state that the tfleet server reports.
                nullable: true
                properties:
                  team:
                    description: The team that it was made in.
                    type: string
                  variables:
                    format: uint64
                    minimum: 0.0
                    type: integer
                required:
                - team
                - variables
                type: object
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      nullable: true
                      type: string
                    observedGeneration:
                      format: int64
                      nullable: true
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
              managedName:
                description: >-
                  The name on the tfleet server, set once the controller has created or adopted
                  the object.
                nullable: true
                type: string
              observedGeneration:
                description: The generation that the conditions are about.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: VariableSet
        type: object
    served: true
    storage: true
    subresources:
      status: {}
