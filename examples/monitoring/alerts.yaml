# Prometheus rules. They assume that the scrape adds a `namespace` label.
groups:
  - name: promote
    rules:
      - alert: PromoteHasNoLeader
        expr: sum by (namespace) (promote_operator_leader) < 1 or absent(promote_operator_leader)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No operator leads, so no bundle is admitted and no new pod is warmed.
      - alert: PromoteStoreDown
        expr: max by (namespace) (promote_store_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The operator cannot reach Redis.
      - alert: PromoteBundleNotReady
        expr: promote_bundle_ready + promote_bundle_held == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Not Ready. Run: promote status {{ $labels.bundle }} -n {{ $labels.namespace }}"
      - alert: PromoteChecksFailed
        expr: promote_bundle_checks_failed == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A check failed. Run: promote status {{ $labels.bundle }} -n {{ $labels.namespace }}"
      - alert: PromoteChecksWaiting
        expr: promote_bundle_checks_waiting == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The checks of {{ $labels.bundle }} wait for the harness, the model or a free pod."
      - alert: PromotePodsNotWarm
        expr: promote_bundle_warm_pods < 0.8 * promote_bundle_pods
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over a fifth of the pool lacks {{ $labels.bundle }}."
      - alert: PromotePoolStartsNoPod
        expr: promote_pool_needed_pods > 0 and promote_pool_ready_pods == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Work waits for a pod. Run: promote doctor --pool {{ $labels.pool }} -n {{ $labels.namespace }}"
      - alert: PromoteCacheDamaged
        expr: increase(promote_pod_damaged_total[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: Something changed a bundle's files in a pod. The operator's log names the pod.
      - alert: PromoteStoreEvicts
        expr: promote_store_evicts == 1
        labels: { severity: warning }
        annotations:
          summary: Redis drops keys when it is full. Set maxmemory-policy to noeviction.
      - alert: PromoteStoreRefusesWrites
        expr: promote_store_refuses_writes == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Redis is full or read-only, so pushes and leaves fail.
      - alert: PromoteBundlesNearBudget
        expr: promote_store_needed_bytes{share="bundles"} > 0.8 * promote_store_limit_bytes{share="bundles"}
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Pushes will soon be refused. Run: promote doctor -n {{ $labels.namespace }}"
      - alert: PromoteResultsNearBudget
        expr: promote_store_needed_bytes{share="results"} > 0.6 * promote_store_limit_bytes{share="results"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Results take over 60% of their share of Redis. New leaves are refused from 75% on.
      - alert: PromoteDailyLimitNear
        expr: max by (namespace) (promote_spent_today_usd) > 0.8 * min by (namespace) (promote_daily_limit_usd)
        labels: { severity: warning }
        annotations:
          summary: Leaves have spent 80% of spending.dayUsd. At all of it, they stop until midnight UTC.
      - alert: PromoteHistoryGrows
        expr: promote_bundle_surplus_revisions > 50
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.bundle }} keeps many revisions, and each is checked at every interval."
      - alert: PromoteCacheNearLimit
        expr: promote_pool_cache_fill_ratio > 0.8
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "A cache in the pool {{ $labels.pool }} is nearly full. Raise sandbox.cacheSize."
      - alert: PromoteCacheFull
        expr: promote_bundle_cache_full == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A pod has no room. Run: promote status {{ $labels.bundle }} -n {{ $labels.namespace }}"
