# Run with: promtool test rules rules_test.yaml
# Each alert is silent on a healthy machine, and fires on a sick one once it has waited.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: OstlerAbsent when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_build_info{job="ostler",instance="a"}', values: 1+0x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: OstlerAbsent}
  - name: OstlerAbsent when sick
    interval: 1m
    input_series:
      - {series: 'ostler_build_info{job="ostler",instance="a"}', values: _x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: OstlerAbsent}
      - eval_time: 10m
        alertname: OstlerAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No ostler controller is being scraped."
              runbook: "Jobs start without advice and agents keep their routes. Start a controller, or mend the scrape configuration."
  - name: OstlerNoLeader when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_leader{job="ostler",instance="a"}', values: 1+0x6}
      - {series: 'ostler_leader{job="ostler",instance="b"}', values: 0+0x6}
    alert_rule_test:
      - {eval_time: 6m, alertname: OstlerNoLeader}
  - name: OstlerNoLeader when sick
    interval: 1m
    input_series:
      - {series: 'ostler_leader{job="ostler",instance="a"}', values: 0+0x6}
      - {series: 'ostler_leader{job="ostler",instance="b"}', values: 0+0x6}
    alert_rule_test:
      - {eval_time: 0m, alertname: OstlerNoLeader}
      - eval_time: 6m
        alertname: OstlerNoLeader
        exp_alerts:
          - exp_labels: {severity: critical, job: ostler}
            exp_annotations:
              summary: "No controller replica leads."
              runbook: "Jobs start without advice and agents keep their routes. Read the replicas' logs, and check etcd's quorum."
  - name: OstlerReplicaCutOff when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_has_leader{job="ostler",instance="a"}', values: 1+0x7}
      - {series: 'ostler_leader{job="ostler",instance="b"}', values: 1+0x7}
    alert_rule_test:
      - {eval_time: 7m, alertname: OstlerReplicaCutOff}
  - name: OstlerReplicaCutOff when sick
    interval: 1m
    input_series:
      - {series: 'ostler_has_leader{job="ostler",instance="a"}', values: 0+0x7}
      - {series: 'ostler_leader{job="ostler",instance="b"}', values: 1+0x7}
    alert_rule_test:
      - {eval_time: 1m, alertname: OstlerReplicaCutOff}
      - eval_time: 7m
        alertname: OstlerReplicaCutOff
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler, instance: a}
            exp_annotations:
              summary: "Replica a cannot reach the leader."
              runbook: "Its agents move to other replicas. Check that it can dial the leader's advertised address, and its certificate."
  - name: OstlerEtcdUnreachable when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_etcd_up{job="ostler",instance="a"}', values: 1+0x6}
    alert_rule_test:
      - {eval_time: 6m, alertname: OstlerEtcdUnreachable}
  - name: OstlerEtcdUnreachable when sick
    interval: 1m
    input_series:
      - {series: 'ostler_etcd_up{job="ostler",instance="a"}', values: 0+0x6}
    alert_rule_test:
      - {eval_time: 0m, alertname: OstlerEtcdUnreachable}
      - eval_time: 6m
        alertname: OstlerEtcdUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, job: ostler, instance: a}
            exp_annotations:
              summary: "Replica a cannot reach a quorum of etcd."
              runbook: "Bring back etcd's members or the network to them. ostler then recovers by itself."
  - name: OstlerEtcdFull when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_etcd_full{job="ostler",instance="a"}', values: 0+0x5}
    alert_rule_test:
      - {eval_time: 5m, alertname: OstlerEtcdFull}
  - name: OstlerEtcdFull when sick
    interval: 1m
    input_series:
      - {series: 'ostler_etcd_full{job="ostler",instance="a"}', values: 1+0x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: OstlerEtcdFull
        exp_alerts:
          - exp_labels: {severity: critical, job: ostler}
            exp_annotations:
              summary: "etcd is full, or was in the last ten minutes."
              runbook: "The controller compacts and defragments it. If that frees too little, raise etcd's quota."
  - name: OstlerEtcdNearlyFull when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_etcd_size_bytes{job="ostler",instance="a"}', values: 70+0x20}
      - {series: 'ostler_etcd_quota_bytes{job="ostler",instance="a"}', values: 100+0x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: OstlerEtcdNearlyFull}
  - name: OstlerEtcdNearlyFull when sick
    interval: 1m
    input_series:
      - {series: 'ostler_etcd_size_bytes{job="ostler",instance="a"}', values: 90+0x20}
      - {series: 'ostler_etcd_quota_bytes{job="ostler",instance="a"}', values: 100+0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: OstlerEtcdNearlyFull}
      - eval_time: 20m
        alertname: OstlerEtcdNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "etcd has used over 80% of its quota."
              runbook: "Compare ostler_etcd_used_bytes with ostler_etcd_size_bytes. If it is far lower, defragment etcd; else raise the quota."
  - name: OstlerCallsFailing when healthy
    interval: 1m
    input_series:
      - {series: 'grpc_server_handled_total{job="ostler",instance="a",grpc_service="ostler.v1.JobService",grpc_code="Internal"}', values: 0+0x15}
    alert_rule_test:
      - {eval_time: 15m, alertname: OstlerCallsFailing}
  - name: OstlerCallsFailing when sick
    interval: 1m
    input_series:
      - {series: 'grpc_server_handled_total{job="ostler",instance="a",grpc_service="ostler.v1.JobService",grpc_code="Internal"}', values: 0+10x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: OstlerCallsFailing}
      - eval_time: 15m
        alertname: OstlerCallsFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "Calls to the controller fail with internal errors."
              runbook: "Find the method on the fleet dashboard, and its error in the leader's log."
  - name: OstlerRouterDown when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_routers{job="ostler",instance="a",state="down"}', values: 0+0x7}
    alert_rule_test:
      - {eval_time: 7m, alertname: OstlerRouterDown}
  - name: OstlerRouterDown when sick
    interval: 1m
    input_series:
      - {series: 'ostler_routers{job="ostler",instance="a",state="down"}', values: 2+0x7}
    alert_rule_test:
      - {eval_time: 1m, alertname: OstlerRouterDown}
      - eval_time: 7m
        alertname: OstlerRouterDown
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "LNet routers down: 2."
              runbook: "Run `ostler routers list` for the reason. Mend the router, or drain it until it is mended."
  - name: OstlerNetWithoutRouters when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_net_routers_up{job="ostler",instance="a",net="o2ib1"}', values: 1+0x6}
    alert_rule_test:
      - {eval_time: 6m, alertname: OstlerNetWithoutRouters}
  - name: OstlerNetWithoutRouters when sick
    interval: 1m
    input_series:
      - {series: 'ostler_net_routers_up{job="ostler",instance="a",net="o2ib1"}', values: 0+0x6}
    alert_rule_test:
      - {eval_time: 0m, alertname: OstlerNetWithoutRouters}
      - eval_time: 6m
        alertname: OstlerNetWithoutRouters
        exp_alerts:
          - exp_labels: {severity: critical, job: ostler, net: o2ib1}
            exp_annotations:
              summary: "Net o2ib1 has no router in service."
              runbook: "Agents never remove a last route, so data may still flow. Run `ostler routers list`, and bring one of its routers back."
  - name: OstlerRoutersSilent when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_router_mass_silence{job="ostler",instance="a"}', values: 0+0x6}
    alert_rule_test:
      - {eval_time: 6m, alertname: OstlerRoutersSilent}
  - name: OstlerRoutersSilent when sick
    interval: 1m
    input_series:
      - {series: 'ostler_router_mass_silence{job="ostler",instance="a"}', values: 1+0x6}
    alert_rule_test:
      - {eval_time: 0m, alertname: OstlerRoutersSilent}
      - eval_time: 6m
        alertname: OstlerRoutersSilent
        exp_alerts:
          - exp_labels: {severity: critical, job: ostler}
            exp_annotations:
              summary: "So many routers are silent that none is judged by its silence."
              runbook: "Check the management network between the routers and the controllers. LNet's own failover still works."
  - name: OstlerFailoverSlow when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_router_failover_seconds_count{job="ostler",instance="a"}', values: 0+1x5}
      - {series: 'ostler_router_failover_seconds_bucket{job="ostler",instance="a",le="10"}', values: 0+1x5}
    alert_rule_test:
      - {eval_time: 5m, alertname: OstlerFailoverSlow}
  - name: OstlerFailoverSlow when sick
    interval: 1m
    input_series:
      - {series: 'ostler_router_failover_seconds_count{job="ostler",instance="a"}', values: 0+1x5}
      - {series: 'ostler_router_failover_seconds_bucket{job="ostler",instance="a",le="10"}', values: 0+0x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: OstlerFailoverSlow
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "Leaving a failed router took over 10 s."
              runbook: "Run `ostler routes status` to find the nodes that were slow to apply their routes."
  - name: OstlerRolloutStuck when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_route_rollout_lag_seconds{job="ostler",instance="a"}', values: 3+0x10}
      - {series: 'ostler_routes_frozen{job="ostler",instance="a"}', values: 0+0x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: OstlerRolloutStuck}
  - name: OstlerRolloutStuck when sick
    interval: 1m
    input_series:
      - {series: 'ostler_route_rollout_lag_seconds{job="ostler",instance="a"}', values: 400+0x10}
      - {series: 'ostler_routes_frozen{job="ostler",instance="a"}', values: 0+0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: OstlerRolloutStuck}
      - eval_time: 10m
        alertname: OstlerRolloutStuck
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "Nodes have not applied their newest routes for minutes."
              runbook: "Run `ostler routes status`, which names the nodes and what lnetctl said."
  - name: OstlerRoutesFrozen when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_routes_frozen{job="ostler",instance="a"}', values: 0+0x65}
    alert_rule_test:
      - {eval_time: 65m, alertname: OstlerRoutesFrozen}
  - name: OstlerRoutesFrozen when sick
    interval: 1m
    input_series:
      - {series: 'ostler_routes_frozen{job="ostler",instance="a"}', values: 1+0x65}
    alert_rule_test:
      - {eval_time: 59m, alertname: OstlerRoutesFrozen}
      - eval_time: 65m
        alertname: OstlerRoutesFrozen
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "Routes have been frozen for an hour."
              runbook: "ostler leaves no dead router while they are. Lift the freeze when the work that needed it is over."
  - name: OstlerAgentsAway when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_agents{job="ostler",instance="a",role="router",state="away"}', values: 0+0x15}
      - {series: 'ostler_agents{job="ostler",instance="a",role="compute",state="away"}', values: 50+0x15}
    alert_rule_test:
      - {eval_time: 15m, alertname: OstlerAgentsAway}
  - name: OstlerAgentsAway when sick
    interval: 1m
    input_series:
      - {series: 'ostler_agents{job="ostler",instance="a",role="router",state="away"}', values: 3+0x15}
      - {series: 'ostler_agents{job="ostler",instance="a",role="compute",state="away"}', values: 50+0x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: OstlerAgentsAway}
      - eval_time: 15m
        alertname: OstlerAgentsAway
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler, role: router}
            exp_annotations:
              summary: "Agents away on router nodes: 3."
              runbook: "Run `ostler agents --troubled`, and restart ostler-agent on those nodes."
  - name: OstlerCollectorsFailing when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_collectors{job="ostler",instance="a",state="failed"}', values: 0+0x20}
      - {series: 'ostler_collectors{job="ostler",instance="a",state="absent"}', values: 9+0x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: OstlerCollectorsFailing}
  - name: OstlerCollectorsFailing when sick
    interval: 1m
    input_series:
      - {series: 'ostler_collectors{job="ostler",instance="a",state="failed"}', values: 4+0x20}
      - {series: 'ostler_collectors{job="ostler",instance="a",state="absent"}', values: 9+0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: OstlerCollectorsFailing}
      - eval_time: 20m
        alertname: OstlerCollectorsFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "Collectors that cannot read their counters: 4."
              runbook: "Run `ostler agents --troubled`, then `ostler-agent probe` on one of those nodes."
  - name: OstlerSiteMismatch when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_agents_mismatched{job="ostler",instance="a"}', values: 0+0x35}
    alert_rule_test:
      - {eval_time: 35m, alertname: OstlerSiteMismatch}
  - name: OstlerSiteMismatch when sick
    interval: 1m
    input_series:
      - {series: 'ostler_agents_mismatched{job="ostler",instance="a"}', values: 1+0x35}
    alert_rule_test:
      - {eval_time: 29m, alertname: OstlerSiteMismatch}
      - eval_time: 35m
        alertname: OstlerSiteMismatch
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "Agents that disagree with the site file: 1."
              runbook: "Run `ostler agents --troubled`, correct the site file, and run `ostler site apply`."
  - name: OstlerOSTsUnusable when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_osts{job="ostler",instance="a",filesystem="scratch",state="degraded"}', values: 0+0x20}
      - {series: 'ostler_osts{job="ostler",instance="a",filesystem="scratch",state="active"}', values: 16+0x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: OstlerOSTsUnusable}
  - name: OstlerOSTsUnusable when sick
    interval: 1m
    input_series:
      - {series: 'ostler_osts{job="ostler",instance="a",filesystem="scratch",state="degraded"}', values: 1+0x20}
      - {series: 'ostler_osts{job="ostler",instance="a",filesystem="scratch",state="active"}', values: 15+0x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: OstlerOSTsUnusable}
      - eval_time: 20m
        alertname: OstlerOSTsUnusable
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler, filesystem: scratch, state: degraded}
            exp_annotations:
              summary: "OSTs of scratch that are degraded: 1."
              runbook: "Advice already avoids them. `ostler status` names them; see `lfs df -v` on a client."
  - name: OstlerOSTNearlyFull when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_ost_used_ratio{job="ostler",instance="a",filesystem="scratch",ost="3"}', values: 0.85+0x35}
    alert_rule_test:
      - {eval_time: 35m, alertname: OstlerOSTNearlyFull}
  - name: OstlerOSTNearlyFull when sick
    interval: 1m
    input_series:
      - {series: 'ostler_ost_used_ratio{job="ostler",instance="a",filesystem="scratch",ost="3"}', values: 0.95+0x35}
    alert_rule_test:
      - {eval_time: 29m, alertname: OstlerOSTNearlyFull}
      - eval_time: 35m
        alertname: OstlerOSTNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler, filesystem: scratch}
            exp_annotations:
              summary: "An OST of scratch is over 90% full."
              runbook: "Purge files, or move some off it. `ostler osts list --sort used` names it, and gives the command."
  - name: OstlerOSTFillingUp when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_ost_until_full_seconds{job="ostler",instance="a",filesystem="scratch",ost="3"}', values: 864000+0x65}
    alert_rule_test:
      - {eval_time: 65m, alertname: OstlerOSTFillingUp}
  - name: OstlerOSTFillingUp when sick
    interval: 1m
    input_series:
      - {series: 'ostler_ost_until_full_seconds{job="ostler",instance="a",filesystem="scratch",ost="3"}', values: 86400+0x65}
    alert_rule_test:
      - {eval_time: 59m, alertname: OstlerOSTFillingUp}
      - eval_time: 65m
        alertname: OstlerOSTFillingUp
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler, filesystem: scratch}
            exp_annotations:
              summary: "An OST of scratch will be full within three days."
              runbook: "`ostler osts list` names it, and `ostler top --by ost` the jobs that write to it."
  - name: OstlerOSTSaturated when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_ost_utilization_ratio{job="ostler",instance="a",filesystem="scratch",ost="3"}', values: 0.5+0x65}
    alert_rule_test:
      - {eval_time: 65m, alertname: OstlerOSTSaturated}
  - name: OstlerOSTSaturated when sick
    interval: 1m
    input_series:
      - {series: 'ostler_ost_utilization_ratio{job="ostler",instance="a",filesystem="scratch",ost="3"}', values: 0.99+0x65}
    alert_rule_test:
      - {eval_time: 59m, alertname: OstlerOSTSaturated}
      - eval_time: 65m
        alertname: OstlerOSTSaturated
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler, filesystem: scratch}
            exp_annotations:
              summary: "For an hour, scratch has always had an OST at full load."
              runbook: "`ostler top --by ost` names it and its jobs, and `ostler why` says what each could change."
  - name: OstlerOSTSlow when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_ost_findings{job="ostler",instance="a",kind="slow-ost"}', values: 0+0x35}
    alert_rule_test:
      - {eval_time: 35m, alertname: OstlerOSTSlow}
  - name: OstlerOSTSlow when sick
    interval: 1m
    input_series:
      - {series: 'ostler_ost_findings{job="ostler",instance="a",kind="slow-ost"}', values: 1+0x35}
    alert_rule_test:
      - {eval_time: 29m, alertname: OstlerOSTSlow}
      - eval_time: 35m
        alertname: OstlerOSTSlow
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler, kind: slow-ost}
            exp_annotations:
              summary: "OSTs with the finding slow-ost: 1."
              runbook: "`ostler status` names them. Look for a rebuilding array, or for sync_journal set to 1."
  - name: OstlerOSTMarked
    interval: 1m
    input_series:
      - {series: 'ostler_ost_flags{job="ostler",instance="a",filesystem="scratch",why="marked"}', values: 0+0x5 1+0x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: OstlerOSTMarked}
      - eval_time: 8m
        alertname: OstlerOSTMarked
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler, filesystem: scratch}
            exp_annotations:
              summary: "OSTs of scratch that ostler has marked degraded: 1."
              runbook: "Lustre gives them no new files. `ostler osts list --problems` says why. Mend them, and the marks are lifted."
  - name: OstlerOSTFlagPending
    interval: 1m
    input_series:
      - {series: 'ostler_ost_flags_pending{job="ostler",instance="a"}', values: 0+0x5 2+0x10}
    alert_rule_test:
      - {eval_time: 8m, alertname: OstlerOSTFlagPending}
      - eval_time: 14m
        alertname: OstlerOSTFlagPending
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "OSTs whose mark or drain is not as ostler wants it: 2."
              runbook: "`ostler osts list --problems` says why, such as an agent that is away or runs without --apply."
  - name: OstlerServerDoubledUp
    interval: 1m
    input_series:
      - {series: 'ostler_ost_findings{job="ostler",instance="a",kind="failover"}', values: 1+0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: OstlerServerDoubledUp}
      - eval_time: 18m
        alertname: OstlerServerDoubledUp
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "Servers that have taken over another's OSTs: 1."
              runbook: "Its OSTs share one server. `ostler status` names it. Fail back, or correct the site file."
  - name: OstlerOSTsUnusable leaves out ostler's own marks
    interval: 1m
    input_series:
      - {series: 'ostler_osts{job="ostler",instance="a",filesystem="scratch",state="degraded"}', values: 1+0x20}
      - {series: 'ostler_ost_flags{job="ostler",instance="a",filesystem="scratch",why="marked"}', values: 1+0x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: OstlerOSTsUnusable}
  - name: OstlerAdviceFailing when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_advice_requests_total{job="ostler",instance="a",outcome="failed"}', values: 0+1x15}
      - {series: 'ostler_advice_requests_total{job="ostler",instance="a",outcome="planned"}', values: 0+100x15}
    alert_rule_test:
      - {eval_time: 15m, alertname: OstlerAdviceFailing}
  - name: OstlerAdviceFailing when sick
    interval: 1m
    input_series:
      - {series: 'ostler_advice_requests_total{job="ostler",instance="a",outcome="failed"}', values: 0+30x15}
      - {series: 'ostler_advice_requests_total{job="ostler",instance="a",outcome="planned"}', values: 0+100x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: OstlerAdviceFailing}
      - eval_time: 15m
        alertname: OstlerAdviceFailing
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "Over a tenth of requests for advice fail."
              runbook: "Those jobs run on Lustre's default. `ostler status` shows whether OSTs or routes are lacking; else read the leader's log."
  - name: OstlerAdviceSlow when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_advice_duration_seconds_bucket{job="ostler",instance="a",le="2"}', values: 0+10x20}
      - {series: 'ostler_advice_duration_seconds_bucket{job="ostler",instance="a",le="5"}', values: 0+10x20}
      - {series: 'ostler_advice_duration_seconds_bucket{job="ostler",instance="a",le="+Inf"}', values: 0+10x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: OstlerAdviceSlow}
  - name: OstlerAdviceSlow when sick
    interval: 1m
    input_series:
      - {series: 'ostler_advice_duration_seconds_bucket{job="ostler",instance="a",le="2"}', values: 0+1x20}
      - {series: 'ostler_advice_duration_seconds_bucket{job="ostler",instance="a",le="5"}', values: 0+10x20}
      - {series: 'ostler_advice_duration_seconds_bucket{job="ostler",instance="a",le="+Inf"}', values: 0+10x20}
    alert_rule_test:
      - {eval_time: 14m, alertname: OstlerAdviceSlow}
      - eval_time: 20m
        alertname: OstlerAdviceSlow
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "A tenth of advice takes over 2 s."
              runbook: "Check the leader's CPU and etcd's write time on the fleet dashboard."
  - name: OstlerLayoutsDeviating when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_files_total{job="ostler",instance="a",layout="deviating"}', values: 0+1x35}
      - {series: 'ostler_files_total{job="ostler",instance="a",layout="as_planned"}', values: 0+100x35}
    alert_rule_test:
      - {eval_time: 35m, alertname: OstlerLayoutsDeviating}
  - name: OstlerLayoutsDeviating when sick
    interval: 1m
    input_series:
      - {series: 'ostler_files_total{job="ostler",instance="a",layout="deviating"}', values: 0+30x35}
      - {series: 'ostler_files_total{job="ostler",instance="a",layout="as_planned"}', values: 0+100x35}
    alert_rule_test:
      - {eval_time: 29m, alertname: OstlerLayoutsDeviating}
      - eval_time: 35m
        alertname: OstlerLayoutsDeviating
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "Over a tenth of files are not laid out as planned."
              runbook: "Find the jobs with `ostler jobs --all`. Look for OSTs that refuse new files, and pools that differ from the site file."
  - name: OstlerModelTooHopeful when healthy
    interval: 1m
    input_series:
      - {series: 'ostler_job_measured_to_predicted_ratio_bucket{job="ostler",instance="a",applied="true",le="0.5"}', values: 0+1x65}
      - {series: 'ostler_job_measured_to_predicted_ratio_bucket{job="ostler",instance="a",applied="true",le="1.1"}', values: 0+10x65}
      - {series: 'ostler_job_measured_to_predicted_ratio_bucket{job="ostler",instance="a",applied="true",le="+Inf"}', values: 0+10x65}
      - {series: 'ostler_job_measured_to_predicted_ratio_count{job="ostler",instance="a",applied="true"}', values: 0+10x65}
    alert_rule_test:
      - {eval_time: 65m, alertname: OstlerModelTooHopeful}
  - name: OstlerModelTooHopeful when sick
    interval: 1m
    input_series:
      - {series: 'ostler_job_measured_to_predicted_ratio_bucket{job="ostler",instance="a",applied="true",le="0.5"}', values: 0+8x65}
      - {series: 'ostler_job_measured_to_predicted_ratio_bucket{job="ostler",instance="a",applied="true",le="1.1"}', values: 0+10x65}
      - {series: 'ostler_job_measured_to_predicted_ratio_bucket{job="ostler",instance="a",applied="true",le="+Inf"}', values: 0+10x65}
      - {series: 'ostler_job_measured_to_predicted_ratio_count{job="ostler",instance="a",applied="true"}', values: 0+10x65}
    alert_rule_test:
      - {eval_time: 59m, alertname: OstlerModelTooHopeful}
      - eval_time: 65m
        alertname: OstlerModelTooHopeful
        exp_alerts:
          - exp_labels: {severity: info, job: ostler}
            exp_annotations:
              summary: "Most advised jobs get under half of the predicted bandwidth."
              runbook: "See their bottlenecks in `ostler jobs --all`, and correct those bandwidths in the site file."
  - name: etcd was full between two scrapes
    interval: 1m
    input_series:
      - {series: 'ostler_etcd_full{job="ostler",instance="a"}', values: 0+0x5}
      - {series: 'ostler_etcd_reclaims_total{job="ostler",instance="a"}', values: 0 0 0 1 1 1}
    alert_rule_test:
      - {eval_time: 2m, alertname: OstlerEtcdFull}
      - eval_time: 5m
        alertname: OstlerEtcdFull
        exp_alerts:
          - exp_labels: {severity: critical, job: ostler}
            exp_annotations:
              summary: "etcd is full, or was in the last ten minutes."
              runbook: "The controller compacts and defragments it. If that frees too little, raise etcd's quota."
  - name: etcd does not tell its quota
    interval: 1m
    input_series:
      - {series: 'ostler_etcd_size_bytes{job="ostler",instance="a"}', values: 90+0x20}
      - {series: 'ostler_etcd_quota_bytes{job="ostler",instance="a"}', values: 0+0x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: OstlerEtcdNearlyFull}
  - name: a freeze holds the roll-out on purpose
    interval: 1m
    input_series:
      - {series: 'ostler_route_rollout_lag_seconds{job="ostler",instance="a"}', values: 400+0x10}
      - {series: 'ostler_routes_frozen{job="ostler",instance="a"}', values: 1+0x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: OstlerRolloutStuck}
  - name: a new leader does not start the wait afresh
    interval: 1m
    input_series:
      - {series: 'ostler_routers{job="ostler",instance="a",state="down"}', values: 2 2 stale}
      - {series: 'ostler_routers{job="ostler",instance="b",state="down"}', values: _ _ 2}
    alert_rule_test:
      - eval_time: 2m
        alertname: OstlerRouterDown
        exp_alerts:
          - exp_labels: {severity: warning, job: ostler}
            exp_annotations:
              summary: "LNet routers down: 2."
              runbook: "Run `ostler routers list` for the reason. Mend the router, or drain it until it is mended."
