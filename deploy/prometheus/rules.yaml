# Alerts for ostler's controllers. Only the leader exports the machine's metrics, so those rules drop the
# instance label, and a change of leader does not start an alert afresh. docs/runbook.md lists them.
groups:
  - name: ostler-controller
    rules:
      - alert: OstlerAbsent
        expr: absent(ostler_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No ostler controller is being scraped."
          runbook: "Jobs start without advice and agents keep their routes. Start a controller, or mend the scrape configuration."
      - alert: OstlerNoLeader
        expr: max by (job, namespace) (ostler_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No controller replica leads."
          runbook: "Jobs start without advice and agents keep their routes. Read the replicas' logs, and check etcd's quorum."
      - alert: OstlerReplicaCutOff
        expr: ostler_has_leader == 0 and on (job, namespace) max by (job, namespace) (ostler_leader) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Replica {{ $labels.instance }} cannot reach the leader."
          runbook: "Its agents move to other replicas. Check that it can dial the leader's advertised address, and its certificate."
      - alert: OstlerEtcdUnreachable
        expr: ostler_etcd_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Replica {{ $labels.instance }} cannot reach a quorum of etcd."
          runbook: "Bring back etcd's members or the network to them. ostler then recovers by itself."
      - alert: OstlerEtcdFull
        expr: max by (job, namespace) (ostler_etcd_full == 1 or increase(ostler_etcd_reclaims_total[10m]) > 0)
        labels: {severity: critical}
        annotations:
          summary: "etcd is full, or was in the last ten minutes."
          runbook: "The controller compacts and defragments it. If that frees too little, raise etcd's quota."
      - alert: OstlerEtcdNearlyFull
        expr: max by (job, namespace) (ostler_etcd_size_bytes / (ostler_etcd_quota_bytes > 0)) > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "etcd has used over 80% of its quota."
          runbook: "Compare ostler_etcd_used_bytes with ostler_etcd_size_bytes. If it is far lower, defragment etcd; else raise the quota."
      - alert: OstlerCallsFailing
        expr: >-
          sum by (job, namespace) (rate(grpc_server_handled_total{grpc_service=~"ostler[.].*", grpc_code=~"Internal|Unknown|DataLoss"}[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls to the controller fail with internal errors."
          runbook: "Find the method on the fleet dashboard, and its error in the leader's log."
  - name: ostler-machine
    rules:
      - alert: OstlerRouterDown
        expr: max by (job, namespace) (ostler_routers{state="down"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "LNet routers down: {{ $value }}."
          runbook: "Run `ostler routers list` for the reason. Mend the router, or drain it until it is mended."
      - alert: OstlerNetWithoutRouters
        expr: max by (job, namespace, net) (ostler_net_routers_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Net {{ $labels.net }} has no router in service."
          runbook: "Agents never remove a last route, so data may still flow. Run `ostler routers list`, and bring one of its routers back."
      - alert: OstlerRoutersSilent
        expr: max by (job, namespace) (ostler_router_mass_silence) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "So many routers are silent that none is judged by its silence."
          runbook: "Check the management network between the routers and the controllers. LNet's own failover still works."
      - alert: OstlerFailoverSlow
        expr: >-
          sum by (job, namespace) (increase(ostler_router_failover_seconds_count[15m])
          - ignoring (le) increase(ostler_router_failover_seconds_bucket{le=~"10([.]0)?"}[15m])) > 0.5
        labels: {severity: warning}
        annotations:
          summary: "Leaving a failed router took over 10 s."
          runbook: "Run `ostler routes status` to find the nodes that were slow to apply their routes."
      - alert: OstlerRolloutStuck
        expr: max by (job, namespace) (ostler_route_rollout_lag_seconds > 120 unless ostler_routes_frozen == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nodes have not applied their newest routes for minutes."
          runbook: "Run `ostler routes status`, which names the nodes and what lnetctl said."
      - alert: OstlerRoutesFrozen
        expr: max by (job, namespace) (ostler_routes_frozen) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Routes have been frozen for an hour."
          runbook: "ostler leaves no dead router while they are. Lift the freeze when the work that needed it is over."
      - alert: OstlerAgentsAway
        expr: max by (job, namespace, role) (ostler_agents{role=~"router|server", state="away"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Agents away on {{ $labels.role }} nodes: {{ $value }}."
          runbook: "Run `ostler agents --troubled`, and restart ostler-agent on those nodes."
      - alert: OstlerCollectorsFailing
        expr: >-
          sum by (job, namespace) (max by (job, namespace, state) (ostler_collectors{state=~"forbidden|failed|timed_out"})) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Collectors that cannot read their counters: {{ $value }}."
          runbook: "Run `ostler agents --troubled`, then `ostler-agent probe` on one of those nodes."
      - alert: OstlerSiteMismatch
        expr: max by (job, namespace) (ostler_agents_mismatched) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Agents that disagree with the site file: {{ $value }}."
          runbook: "Run `ostler agents --troubled`, correct the site file, and run `ostler site apply`."
      - alert: OstlerOSTsUnusable
        # OSTs that ostler has marked, or that an administrator has had it avoid, are left out.
        expr: >-
          max by (job, namespace, filesystem, state) (ostler_osts{state!~"active|closed|degraded"}
          or (ostler_osts{state="degraded"} - ignoring (state) group_left sum without (why) (ostler_ost_flags{why!="drained"}))
          or ostler_osts{state="degraded"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "OSTs of {{ $labels.filesystem }} that are {{ $labels.state }}: {{ $value }}."
          runbook: "Advice already avoids them. `ostler status` names them; see `lfs df -v` on a client."
      - alert: OstlerOSTNearlyFull
        expr: max by (job, namespace, filesystem) (ostler_ost_used_ratio) > 0.9
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "An OST of {{ $labels.filesystem }} is over 90% full."
          runbook: "Purge files, or move some off it. `ostler osts list --sort used` names it, and gives the command."
      - alert: OstlerOSTFillingUp
        expr: min by (job, namespace, filesystem) (ostler_ost_until_full_seconds) < 3 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "An OST of {{ $labels.filesystem }} will be full within three days."
          runbook: "`ostler osts list` names it, and `ostler top --by ost` the jobs that write to it."
      - alert: OstlerOSTSaturated
        expr: max by (job, namespace, filesystem) (ostler_ost_utilization_ratio) > 0.95
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "For an hour, {{ $labels.filesystem }} has always had an OST at full load."
          runbook: "`ostler top --by ost` names it and its jobs, and `ostler why` says what each could change."
      - alert: OstlerOSTSlow
        expr: max by (job, namespace, kind) (ostler_ost_findings{kind!="failover"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "OSTs with the finding {{ $labels.kind }}: {{ $value }}."
          runbook: "`ostler status` names them. Look for a rebuilding array, or for sync_journal set to 1."
      - alert: OstlerOSTMarked
        expr: max by (job, namespace, filesystem) (ostler_ost_flags{why="marked"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "OSTs of {{ $labels.filesystem }} that ostler has marked degraded: {{ $value }}."
          runbook: "Lustre gives them no new files. `ostler osts list --problems` says why. Mend them, and the marks are lifted."
      - alert: OstlerOSTFlagPending
        expr: max by (job, namespace) (ostler_ost_flags_pending) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "OSTs whose mark or drain is not as ostler wants it: {{ $value }}."
          runbook: "`ostler osts list --problems` says why, such as an agent that is away or runs without --apply."
      - alert: OstlerServerDoubledUp
        expr: max by (job, namespace) (ostler_ost_findings{kind="failover"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Servers that have taken over another's OSTs: {{ $value }}."
          runbook: "Its OSTs share one server. `ostler status` names it. Fail back, or correct the site file."
  - name: ostler-advice
    rules:
      - alert: OstlerAdviceFailing
        expr: >-
          sum by (job, namespace) (rate(ostler_advice_requests_total{outcome="failed"}[15m]))
          / sum by (job, namespace) (rate(ostler_advice_requests_total{outcome!="repeated"}[15m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of requests for advice fail."
          runbook: "Those jobs run on Lustre's default. `ostler status` shows whether OSTs or routes are lacking; else read the leader's log."
      - alert: OstlerAdviceSlow
        expr: histogram_quantile(0.9, sum by (job, namespace, le) (rate(ostler_advice_duration_seconds_bucket[15m]))) > 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A tenth of advice takes over 2 s."
          runbook: "Check the leader's CPU and etcd's write time on the fleet dashboard."
      - alert: OstlerLayoutsDeviating
        expr: >-
          sum by (job, namespace) (rate(ostler_files_total{layout="deviating"}[1h]))
          / sum by (job, namespace) (rate(ostler_files_total[1h])) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of files are not laid out as planned."
          runbook: "Find the jobs with `ostler jobs --all`. Look for OSTs that refuse new files, and pools that differ from the site file."
      - alert: OstlerModelTooHopeful
        expr: >-
          histogram_quantile(0.5, sum by (job, namespace, le) (rate(ostler_job_measured_to_predicted_ratio_bucket{applied="true"}[6h]))) < 0.5
          and sum by (job, namespace) (increase(ostler_job_measured_to_predicted_ratio_count{applied="true"}[6h])) >= 20
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Most advised jobs get under half of the predicted bandwidth."
          runbook: "See their bottlenecks in `ostler jobs --all`, and correct those bandwidths in the site file."
