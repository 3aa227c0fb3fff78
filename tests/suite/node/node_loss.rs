//! Two replicas behind a ClusterIP, one of which goes black under load.

use std::net::SocketAddr;
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::machine::{await_only_replicas, helm_upgrade, node, replicas, sealed};
use crate::support::cluster::{Cluster, policies};
use crate::support::install::harmless_policy;
use crate::support::process::free_port;
use crate::support::{fixture, http, yaml};

const UNLIMITED: &str = "--keep-alive-per-peer=1000";
const BURST: usize = 30;
/// The load runs in steps of 250 ms. The dead endpoint lingers for the first 10 s of 14.
const STEPS: u32 = 56;
const LINGERS: u32 = 40;

/// Failed writes, and all writes.
fn lose_a_replica(cluster: &Cluster, api_servers: &[SocketAddr], flags: &[&str]) -> (usize, usize) {
    let flags = [flags, &["--drain-delay=0s", "--drain-timeout=1s"]].concat();
    let values = json!({"failurePolicy": {"policies": "Fail"}, "extraArgs": flags, "podAnnotations": {"run": fastrand::u32(..).to_string()}});
    helm_upgrade(cluster, &values, "");
    await_only_replicas(cluster, 2);
    let post = |server, query: &str, policy: &Value| {
        cluster.connect(server).unwrap().post(&(policies("default") + query), policy)
    };

    // A denial waits a second for siblings, so 30 at once fill an API server's pool.
    let zookeeper = yaml(&fixture("zookeeper.yaml"));
    for server in api_servers {
        thread::scope(|scope| {
            for _ in 0..30 {
                scope.spawn(|| {
                    assert!(post(*server, "", &zookeeper).is_denied_by("return-path-missing"))
                });
            }
        });
        thread::sleep(Duration::from_secs(3));
    }

    let victim = replicas(cluster).into_iter().max_by_key(kept_connections).unwrap();
    let [name, ip] = [&victim["metadata"]["name"], &victim["status"]["podIP"]]
        .map(|text| text.as_str().unwrap());
    // The probes' port stays open, so that the endpoint lingers as a dead node's does. Only its
    // answers are dropped: a SYN dropped on its way out leaves no conntrack entry, and its
    // retransmission would get a second chance at the live replica.
    sealed(&format!(
        "nft 'add table ip loss; add chain ip loss in {{ type filter hook input priority 0; }};
              add rule ip loss in ip saddr {ip} tcp sport 8443 drop'"
    ));
    let statuses: Vec<u16> = thread::scope(|scope| {
        let mut writes = Vec::new();
        for step in 0..STEPS {
            if step == LINGERS {
                let unlabel = json!({"metadata": {"labels": {"app.kubernetes.io/name": null}}});
                cluster
                    .client()
                    .merge(&format!("/api/v1/namespaces/kube-tether/pods/{name}"), &unlabel)
                    .ok();
            }
            for (index, server) in (0..).zip(api_servers) {
                let size =
                    if step % 24 == 4 + index * 6 { BURST } else { usize::from(step % 2 == 0) };
                // Connected first and released together, or the burst would be spread by handshakes.
                let start = Arc::new(Barrier::new(size));
                for mut client in (0..size).map(|_| cluster.connect(*server).unwrap()) {
                    let start = Arc::clone(&start);
                    writes.push(scope.spawn(move || {
                        start.wait();
                        client
                            .post(&(policies("default") + "?dryRun=All"), &harmless_policy())
                            .status
                    }));
                }
            }
            thread::sleep(Duration::from_millis(250));
        }
        writes.into_iter().map(|write| write.join().unwrap()).collect()
    });
    sealed("nft delete table ip loss");
    cluster.kubectl(&format!("delete pod {name} -n kube-tether")).ok();
    (statuses.iter().filter(|status| **status != 201).count(), statuses.len())
}

fn kept_connections(pod: &Value) -> u32 {
    let admin = format!("{}:8080", pod["status"]["podIP"].as_str().unwrap());
    let metrics = http::get(admin.parse().unwrap(), "/metrics").unwrap().body;
    metrics
        .lines()
        .find_map(|line| line.strip_prefix("kube_tether_kept_connections ")?.parse().ok())
        .unwrap()
}

#[test]
#[ignore = "node tier"]
fn a_lost_replica_costs_a_third_of_what_unlimited_keep_alive_does() {
    let cluster = node();
    let extra = [(); 2].map(|()| SocketAddr::new(cluster.address.ip(), free_port()));
    let _running = extra.map(|address| cluster.start_api_server(address));
    for servers in [&[cluster.address][..], &[cluster.address, extra[0], extra[1]]] {
        let [(unlimited, writes), (default, _)] =
            [&[UNLIMITED][..], &[]].map(|flags| lose_a_replica(&cluster, servers, flags));
        println!(
            "{} API servers, {writes} writes: {unlimited} fail with unlimited keep-alive, {default} by default",
            servers.len()
        );
        assert!(unlimited > 0 && default * 3 <= unlimited);
    }
}
