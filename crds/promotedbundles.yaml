# Generated from core/resource/schema.ts by `npm run generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: promotedbundles.promote.dev
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: promote.dev
  scope: Namespaced
  names:
    kind: PromotedBundle
    plural: promotedbundles
    singular: promotedbundle
    shortNames:
      - pb
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Warm
          type: string
          jsonPath: .status.pods.summary
        - name: Digest
          type: string
          jsonPath: .status.shortDigest
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              properties:
                digest:
                  type: string
                  maxLength: 71
                  pattern: ^sha256:[0-9a-f]{64}$
                  description: "The bundle to serve: sha256 of its uncompressed tar."
                lockfile:
                  type: object
                  properties:
                    lockfileVersion:
                      type: integer
                      minimum: 1
                      description: The version of the lockfile's format.
                    digest:
                      type: string
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      description: The bundle that this lockfile describes.
                    options:
                      type: object
                      properties:
                        name:
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          description: The name of the PromotedBundle.
                        entry:
                          description: The command or skill that a leaf runs by default.
                          type: string
                        pool:
                          description: The pool that the bundle is pushed to.
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        oci:
                          description: Becomes spec.source.oci.repository.
                          type: string
                        pullSecret:
                          description: Becomes spec.source.oci.pullSecret.
                          type: string
                        scope:
                          description: all, or project for the repository alone.
                          type: string
                        mode:
                          description: unattended, or attended if someone answers questions.
                          type: string
                        runtime:
                          description: pi or claude, if the build may not choose.
                          type: string
                        requireBinary:
                          type: array
                          items:
                            type: string
                          description: Programs that the pool must have, besides those that are found.
                        deny:
                          type: array
                          items:
                            type: string
                          description: Patterns for what stays behind, besides those in promote.deny.
                        checkThreshold:
                          description: Becomes spec.checks.threshold.
                          type: number
                          minimum: 0
                          maximum: 1
                        checkRuns:
                          description: Becomes spec.checks.runs.
                          type: integer
                          minimum: 1
                          maximum: 50
                        checkCost:
                          description: Becomes spec.checks.maxCostUsd.
                          type: number
                          minimum: 0.01
                        memory:
                          description: False if memory stays behind.
                          type: boolean
                        memoryDir:
                          description: The project's folder that memory is read from.
                          type: string
                        systemPrompt:
                          description: The file that replaces the system prompt.
                          type: string
                        appendSystemPrompt:
                          type: array
                          items:
                            type: string
                          description: The files that are appended to the system prompt.
                        dropInteractive:
                          description: Whether skills that ask questions stay behind.
                          type: boolean
                        strict:
                          description: Whether warnings block.
                          type: boolean
                        inventory:
                          description: The file that lists a custom image's programs.
                          type: string
                        acceptSecret:
                          type: array
                          items:
                            type: string
                          description: Fingerprints of secret-scan hits that were reviewed as false.
                      required:
                        - name
                      description: The options of the build, which the next build reuses.
                    builtWith:
                      type: object
                      properties:
                        harness:
                          type: string
                          description: The version of promote and its harness.
                        pi:
                          type: string
                          description: The version of the Pi runtime.
                      required:
                        - harness
                        - pi
                      description: What the bundle was built against. For information only.
                    runtime:
                      description: Absent for a bundle that runs on Pi.
                      type: object
                      properties:
                        name:
                          type: string
                          description: The runtime of the bundle's leaves.
                        neededBy:
                          type: array
                          items:
                            type: string
                          description: What Pi could not honour. Empty if the option runtime chose.
                      required:
                        - name
                        - neededBy
                    sandboxImage:
                      type: string
                      description: The sandbox image that the bundle expects.
                    binaries:
                      type: array
                      items:
                        type: string
                      description: The programs that the bundle was seen to run.
                    skills:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            description: The name that invokes it.
                          source:
                            type: string
                            description: user, project or plugin.
                          hash:
                            type: string
                            maxLength: 71
                            pattern: ^sha256:[0-9a-f]{64}$
                            description: The hash of the part that holds its folder.
                        required:
                          - name
                          - source
                          - hash
                      description: The skills that travel.
                    commands:
                      type: array
                      items:
                        type: string
                      description: The slash commands that travel.
                    agents:
                      type: array
                      items:
                        type: string
                      description: The subagents that travel.
                    context:
                      type: array
                      items:
                        type: string
                      description: The instruction files that travel, in the order in which they load.
                    memory:
                      type: array
                      items:
                        type: string
                      description: The memory files that travel.
                    agentMemory:
                      type: array
                      items:
                        type: string
                      description: The notes of agents that travel.
                    namedFiles:
                      type: array
                      items:
                        type: string
                      description: The files under a .claude that travel because something names them.
                    env:
                      type: array
                      items:
                        type: string
                      description: The variables of the setting env that a leaf has. Never their values.
                    effortHash:
                      description: The hash of the setting effortLevel, if it travels.
                      type: string
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                    restrictions:
                      type: array
                      items:
                        type: string
                      description: What the settings forbid a leaf, besides their rules.
                    evals:
                      type: array
                      items:
                        type: string
                      description: The eval cases that a revision must pass.
                    components:
                      description: The hooks, servers, plugins, workflows and settings that travel for Claude Code.
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            description: The name that --deny takes.
                          hash:
                            type: string
                            maxLength: 71
                            pattern: ^sha256:[0-9a-f]{64}$
                            description: The hash of its definition and its files.
                        required:
                          - name
                          - hash
                    plugins:
                      description: The plugins that the project scope takes from git.
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            description: NAME@MARKETPLACE, as the setting enabledPlugins has it.
                          marketplace:
                            description: Its marketplace, unless the project holds that.
                            type: object
                            properties:
                              source:
                                type: string
                                description: The repository's URL, without any login.
                              ref:
                                description: The branch or tag that an update follows.
                                type: string
                              path:
                                description: The catalog or folder, if it is not in the usual place.
                                type: string
                              commit:
                                type: string
                                pattern: ^[0-9a-f]{40}$
                                description: The pinned commit.
                            required:
                              - source
                              - commit
                          repository:
                            description: Its own repository, if it has one.
                            type: object
                            properties:
                              source:
                                type: string
                                description: The repository's URL, without any login.
                              ref:
                                description: The branch or tag that an update follows.
                                type: string
                              path:
                                description: The catalog or folder, if it is not in the usual place.
                                type: string
                              commit:
                                type: string
                                pattern: ^[0-9a-f]{40}$
                                description: The pinned commit.
                            required:
                              - source
                              - commit
                          hash:
                            type: string
                            maxLength: 71
                            pattern: ^sha256:[0-9a-f]{64}$
                            description: The hash of its files and of its entry in the marketplace.
                        required:
                          - name
                          - hash
                    requiredPrograms:
                      type: array
                      items:
                        type: string
                      description: The programs that the pool must have.
                    parts:
                      description: The parts that hold no skill, so that drift in one can be named.
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            description: Its folder in the bundle.
                          hash:
                            type: string
                            maxLength: 71
                            pattern: ^sha256:[0-9a-f]{64}$
                            description: The hash of the part.
                        required:
                          - name
                          - hash
                    personalFiles:
                      description: How many files come from the builder's own configuration, not the repository.
                      type: integer
                    deniedPrivately:
                      description: How many things the builder's own promote.deny keeps back. They are not named.
                      type: integer
                    dropped:
                      type: array
                      items:
                        type: object
                        properties:
                          name:
                            type: string
                            description: What stays behind.
                          reason:
                            type: string
                            description: The reason code.
                        required:
                          - name
                          - reason
                      description: What Claude Code has on the laptop, and the bundle does not.
                  required:
                    - lockfileVersion
                    - digest
                    - options
                    - builtWith
                    - sandboxImage
                    - binaries
                    - skills
                    - commands
                    - agents
                    - context
                    - memory
                    - dropped
                  description: What the bundle holds, as `promote build` wrote it. The operator checks it against the
                    blob.
                  x-kubernetes-map-type: atomic
                source:
                  description: Where the operator fetches the bundle whenever Redis lacks it.
                  type: object
                  properties:
                    oci:
                      type: object
                      properties:
                        repository:
                          type: string
                          maxLength: 255
                          pattern: ^([a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*|\[[0-9a-f:]+\])(:[0-9]{1,5})?(\/[a-z0-9]+((\.|_|__|-+)[a-z0-9]+)*)+$
                          description: HOST/PATH, without a tag. The bundle is there under the tag bundle-HEX.
                        pullSecret:
                          description: One of the chart's oci.pullSecrets. Without it, the first that has a login.
                          type: string
                          maxLength: 253
                      required:
                        - repository
                      description: A repository of an OCI registry that the installation allows.
                  required:
                    - oci
                pool:
                  default: default
                  description: "The pool to warm: the pods of this namespace whose pool label has this value."
                  type: string
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                minReady:
                  default: 1
                  description: "Warm pods needed to admit a revision: a count, or a percentage of the ready pods."
                  x-kubernetes-int-or-string: true
                  maxLength: 4
                  x-kubernetes-validations:
                    - rule: "type(self) == int ? self >= 1 : self.matches('^(100|[1-9][0-9]?)%$')"
                      message: must be a count of at least 1, or a percentage from 1% to 100%
                checks:
                  type: object
                  properties:
                    threshold:
                      description: The score that every case must reach. Defaults to 1.
                      type: number
                      minimum: 0
                      maximum: 1
                    runs:
                      description: How often each case runs. Defaults to the case's own number.
                      type: integer
                      minimum: 1
                      maximum: 50
                    maxCostUsd:
                      description: What the cases of one revision may cost, in dollars. Defaults to 10.
                      type: number
                      minimum: 0.01
                  description: How a revision's eval cases are judged.
                candidate:
                  description: Holds digest back once it is warm and starts. Leaves may name it, and the revision
                    before stays current.
                  type: boolean
                revisionHistoryLimit:
                  default: 3
                  description: Earlier revisions that stay admitted. Older ones retire an hour after their last leaf,
                    or within minutes if they had none.
                  type: integer
                  minimum: 0
                  maximum: 50
                interval:
                  default: 5m
                  description: How often to verify the store and the pods again, such as 30s, 5m or 1h.
                  type: string
                  maxLength: 32
                  pattern: ^([0-9]+(s|m|h))+$
                  x-kubernetes-validations:
                    - rule: duration(self) >= duration('1s') && duration(self) <= duration('24h')
                      message: must be from 1s to 24h
                suspend:
                  default: false
                  description: Stops verifying, warming and retiring. Admitted revisions stay admitted.
                  type: boolean
              required:
                - digest
                - lockfile
              description: The bundle that should be ready, and where.
              x-kubernetes-validations:
                - rule: self.digest == self.lockfile.digest
                  message: digest must equal lockfile.digest
            status:
              default:
                observedGeneration: -1
              type: object
              properties:
                observedGeneration:
                  default: -1
                  description: The generation that this status is about.
                  type: integer
                conditions:
                  description: The state of the current revision, following kstatus.
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                        description: Ready, Verified, Checked, Restorable, Isolated, CacheFull, Reconciling or Stalled.
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                        description: Whether the condition holds.
                      reason:
                        type: string
                        description: A code for the cause.
                      message:
                        type: string
                        description: The cause, for people.
                      observedGeneration:
                        type: integer
                        description: The generation that this condition is about.
                      lastTransitionTime:
                        type: string
                        format: date-time
                        description: When the condition's status last changed.
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - observedGeneration
                      - lastTransitionTime
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                digest:
                  description: The current admitted revision.
                  type: string
                  maxLength: 71
                  pattern: ^sha256:[0-9a-f]{64}$
                shortDigest:
                  description: The first 12 hex digits of digest.
                  type: string
                path:
                  description: Where the current revision is in each pod.
                  type: string
                pods:
                  description: The pool's progress.
                  type: object
                  properties:
                    warm:
                      type: integer
                      description: Ready pods that hold the wanted digest.
                    total:
                      type: integer
                      description: Ready pods in the pool.
                    summary:
                      type: string
                      description: warm/total.
                    failures:
                      type: array
                      items:
                        type: object
                        properties:
                          pod:
                            type: string
                            description: The pod's name.
                          reason:
                            type: string
                            description: A code for the cause.
                          message:
                            type: string
                            description: The cause, for people.
                        required:
                          - pod
                          - reason
                          - message
                      description: Why pods are not warm. At most 20 are listed.
                  required:
                    - warm
                    - total
                    - summary
                    - failures
                revisions:
                  description: What a leaf may reference, newest first.
                  type: array
                  items:
                    type: object
                    properties:
                      digest:
                        type: string
                        maxLength: 71
                        pattern: ^sha256:[0-9a-f]{64}$
                        description: What a leaf gives as its configRef.
                      manifestDigest:
                        type: string
                        maxLength: 71
                        pattern: ^sha256:[0-9a-f]{64}$
                        description: The hash of the manifest, which names every other part.
                      cacheDigest:
                        type: string
                        maxLength: 71
                        pattern: ^sha256:[0-9a-f]{64}$
                        description: The fingerprint of an intact copy in a pod's cache.
                      pool:
                        type: string
                        description: The pool that is warm with it.
                      repository:
                        description: Where it is fetched if Redis loses it.
                        type: string
                      readyAt:
                        type: string
                        format: date-time
                        description: When it was admitted, or else when it was warm.
                      signer:
                        type: object
                        properties:
                          key:
                            type: string
                            maxLength: 71
                            pattern: ^sha256:[0-9a-f]{64}$
                            description: The hash of the public key, in DER.
                          name:
                            description: Its name in the chart's verify.publicKeys.
                            type: string
                        required:
                          - key
                        description: The trusted key whose signature covers it.
                    required:
                      - digest
                      - manifestDigest
                      - cacheDigest
                      - pool
                      - readyAt
                pending:
                  description: The wanted revision, while it is warm and not admitted. Checks may run it.
                  type: object
                  properties:
                    digest:
                      type: string
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      description: What a leaf gives as its configRef.
                    manifestDigest:
                      type: string
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      description: The hash of the manifest, which names every other part.
                    cacheDigest:
                      type: string
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      description: The fingerprint of an intact copy in a pod's cache.
                    pool:
                      type: string
                      description: The pool that is warm with it.
                    repository:
                      description: Where it is fetched if Redis loses it.
                      type: string
                    readyAt:
                      type: string
                      format: date-time
                      description: When it was admitted, or else when it was warm.
                    signer:
                      type: object
                      properties:
                        key:
                          type: string
                          maxLength: 71
                          pattern: ^sha256:[0-9a-f]{64}$
                          description: The hash of the public key, in DER.
                        name:
                          description: Its name in the chart's verify.publicKeys.
                          type: string
                      required:
                        - key
                      description: The trusted key whose signature covers it.
                  required:
                    - digest
                    - manifestDigest
                    - cacheDigest
                    - pool
                    - readyAt
                candidates:
                  description: Revisions that are not admitted, and that a leaf may reference all the same.
                  type: array
                  items:
                    type: object
                    properties:
                      digest:
                        type: string
                        maxLength: 71
                        pattern: ^sha256:[0-9a-f]{64}$
                        description: What a leaf gives as its configRef.
                      manifestDigest:
                        type: string
                        maxLength: 71
                        pattern: ^sha256:[0-9a-f]{64}$
                        description: The hash of the manifest, which names every other part.
                      cacheDigest:
                        type: string
                        maxLength: 71
                        pattern: ^sha256:[0-9a-f]{64}$
                        description: The fingerprint of an intact copy in a pod's cache.
                      pool:
                        type: string
                        description: The pool that is warm with it.
                      repository:
                        description: Where it is fetched if Redis loses it.
                        type: string
                      readyAt:
                        type: string
                        format: date-time
                        description: When it was admitted, or else when it was warm.
                      signer:
                        type: object
                        properties:
                          key:
                            type: string
                            maxLength: 71
                            pattern: ^sha256:[0-9a-f]{64}$
                            description: The hash of the public key, in DER.
                          name:
                            description: Its name in the chart's verify.publicKeys.
                            type: string
                        required:
                          - key
                        description: The trusted key whose signature covers it.
                    required:
                      - digest
                      - manifestDigest
                      - cacheDigest
                      - pool
                      - readyAt
                withheld:
                  description: Revisions that may not run, because no trusted key is known to have signed them.
                  type: array
                  items:
                    type: object
                    properties:
                      digest:
                        type: string
                        maxLength: 71
                        pattern: ^sha256:[0-9a-f]{64}$
                        description: The revision.
                      reason:
                        type: string
                        description: A code for the cause.
                      message:
                        type: string
                        description: The cause, for people.
                    required:
                      - digest
                      - reason
                      - message
                checks:
                  type: object
                  properties:
                    digest:
                      type: string
                      maxLength: 71
                      pattern: ^sha256:[0-9a-f]{64}$
                      description: The revision that was checked last.
                    start:
                      type: object
                      properties:
                        id:
                          type: string
                          description: The hash of what was asked. The verdict stands until that changes.
                        leaves:
                          type: string
                          description: What the sessionIds of its leaves start with.
                        state:
                          type: string
                          enum:
                            - pending
                            - passed
                            - failed
                          description: The verdict, once there is one.
                        message:
                          description: Why it failed.
                          type: string
                        key:
                          type: string
                          description: The hash of what it depends on. A pass holds for any such revision.
                        environment:
                          type: string
                          description: The hash of the pool's images and variables.
                      required:
                        - id
                        - leaves
                        - state
                        - key
                        - environment
                      description: The start check.
                    evals:
                      type: object
                      properties:
                        id:
                          type: string
                          description: The hash of what was asked. The verdict stands until that changes.
                        leaves:
                          type: string
                          description: What the sessionIds of its leaves start with.
                        state:
                          type: string
                          enum:
                            - pending
                            - passed
                            - failed
                          description: The verdict, once there is one.
                        message:
                          description: Why it failed.
                          type: string
                        total:
                          type: integer
                          description: How many cases there are.
                        cases:
                          type: array
                          items:
                            type: object
                            properties:
                              name:
                                type: string
                                description: The case's name.
                              score:
                                type: number
                                description: The mean score of its runs, from 0 to 1.
                              passed:
                                type: boolean
                                description: Whether that meets the threshold.
                              cause:
                                description: The grader that failed in its worst run.
                                type: string
                              sessionId:
                                description: The leaf of that run.
                                type: string
                            required:
                              - name
                              - score
                              - passed
                          description: Those that have finished, in that order.
                        costUsd:
                          description: What they cost, if every model's price is known.
                          type: number
                      required:
                        - id
                        - leaves
                        - state
                        - total
                        - cases
                      description: The eval cases.
                    activeAt:
                      description: "While checks run: when one of their leaves was last seen at work."
                      type: string
                      format: date-time
                    lastHandledRetryAt:
                      description: The retry-checks-at annotation last seen.
                      type: string
                  required:
                    - digest
                  description: The checks' progress and verdicts.
                lastHandledPushAt:
                  description: The pushed-at annotation last acted on.
                  type: string
                lastHandledReconcileAt:
                  description: The reconcile-requested-at annotation last acted on.
                  type: string
              description: What the operator has verified and warmed.
          required:
            - spec
          description: A Claude Code workflow, verified and pre-warmed across a pool of sandbox pods.
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63
              message: name must be at most 63 characters
