//! Verdict time, memory and time to ready, as the cache grows.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::load::Load;
use crate::peers::on_server_core;
use crate::support::cluster::{Cluster, policies, services};
use crate::support::install::{HOOKS, Install, SECRET, decoded};
use crate::support::webhook::Webhook;
use crate::support::{eventually, fixture, yaml};
use crate::workloads::link;
use crate::{at_most, quantile, table};

const PER_NAMESPACE: usize = 20;

/// The fixed ZooKeeper policy, for an ensemble of its own.
pub fn numbered_policy(number: usize) -> String {
    fixture("zookeeper-fixed.yaml").replace(": zookeeper", &format!(": zookeeper-{number}"))
}

fn unguarded() -> (Cluster, Install) {
    let cluster = Cluster::start();
    let install = Install::new(&cluster, "");
    // Filling the cluster is not what is measured.
    cluster.client().delete(HOOKS).ok();
    (cluster, install)
}

pub fn run() {
    let ((mut cluster, install), shapes) = (unguarded(), shapes());
    table(
        &format!("Cache: policies spread over namespaces of {PER_NAMESPACE}"),
        "Policies | Verdict µs | Ready after s | Peak MiB, with a scan and a relist",
    );
    let (mut stored, mut rows) = (0, Vec::new());
    for size in [100, 1000, 10_000, 100_000] {
        let fill = |index| store_shapes(&cluster, index, &shapes);
        let namespaces = stored / PER_NAMESPACE..size / PER_NAMESPACE;
        std::thread::scope(|scope| {
            for lane in 0..4 {
                let share = namespaces.clone().skip(lane).step_by(4);
                scope.spawn(move || share.for_each(fill));
            }
        });
        stored = size;
        let began = Instant::now();
        let webhook = start(&install);
        let ready = began.elapsed().as_secs_f64();
        assert_eq!(webhook.count("cached_policies"), size);
        eventually("the first scan", 120, || {
            webhook.probe("/metrics").body.contains("kube_tether_findings{")
        });
        let verdict = verdict_time(&cluster, &webhook, "n0", &yaml(&numbered_policy(0)));

        // After a restart the API server no longer has the watch's version, so everything is listed again.
        cluster.namespace(&format!("newer-{size}"));
        cluster.restart_api_server();
        eventually("a relist", 300, || {
            webhook
                .log()
                .iter()
                .filter(|line| line["message"] == "listed" && line["objects"] == size)
                .count()
                > 1
        });
        let peak = f64::from(webhook.process.memory("VmHWM"));
        println!("| {size} | {verdict:.1} | {ready:.2} | {:.1} |", peak / 1024.0);
        rows.push((verdict, peak));
    }
    println!();
    at_most("verdict time with 100,000 over that with 100", rows[3].0 / rows[0].0, 1.5);
    at_most("KiB for each cached policy", (rows[3].1 - rows[0].1) / 99_900.0, 2.5);
}

pub fn templates() {
    let (cluster, install) = unguarded();
    table(
        &format!("Cache: Deployments spread over namespaces of {PER_NAMESPACE}"),
        "Deployments | Peak MiB, with a scan",
    );
    let mut stored = 0;
    let peaks = [2000, 10_000, 30_000].map(|size| {
        let mut client = cluster.client();
        for number in std::mem::replace(&mut stored, size)..size {
            let namespace = format!("n{}", number / PER_NAMESPACE);
            if number % PER_NAMESPACE == 0 {
                cluster.namespace(&namespace);
            }
            let deployment = yaml(
                &fixture("deployment.yaml").replace("checkout", &format!("checkout-{number}")),
            );
            client
                .post(&format!("/apis/apps/v1/namespaces/{namespace}/deployments"), &deployment)
                .ok();
        }
        let webhook = start(&install);
        eventually("the first scan", 120, || {
            webhook.probe("/metrics").body.contains("kube_tether_findings{")
        });
        let peak = f64::from(webhook.process.memory("VmHWM"));
        println!("| {size} | {:.1} |", peak / 1024.0);
        peak
    });
    println!();
    at_most("KiB for each cached workload", (peaks[2] - peaks[0]) / 28_000.0, 1.0);
    at_most("MiB with 10,000, against the chart's limit", peaks[1] / 1024.0, 256.0);
}

pub fn within_one_namespace() {
    let (cluster, install) = &unguarded();
    table(
        "Cache: policies, and as many Services, in the written namespace",
        "Policies | One group's policy, µs | A default-deny, which touches all, µs",
    );
    let default_deny = json!({"metadata": {"name": "deny"}, "spec": {"podSelector": {}}});
    let times = [10, 100, 1000].map(|size| {
        let namespace = format!("one-{size}");
        store(cluster, &namespace, size);
        store_services(cluster, &namespace, size);
        let webhook = start(install);
        let times = [yaml(&numbered_policy(0)), default_deny.clone()]
            .map(|policy| verdict_time(cluster, &webhook, &namespace, &policy));
        println!("| {size} | {:.1} | {:.1} |", times[0], times[1]);
        cluster.client().delete(&policies(&namespace)).ok();
        times
    });
    println!();
    at_most(
        "slowest verdict with 1,000 in the namespace, ms",
        times[2][0].max(times[2][1]) / 1000.0,
        5.0,
    );
}

pub fn among_workloads() {
    let (cluster, install) = &unguarded();
    table(
        "Cache: workloads in the written namespace, each with a Service and a caller",
        "Workloads | A default-deny that cuts every call, µs | With their policies: one policy, µs | A Deployment, µs | A default-deny, µs",
    );
    let default_deny = json!({"metadata": {"name": "deny"}, "spec": {"podSelector": {}}});
    let slowest = [100, 1000].map(|size| {
        let (mut client, namespace) = (cluster.client(), format!("calls-{size}"));
        let links: Vec<_> = (0..size).map(|number| link(number, &namespace)).collect();
        cluster.namespace(&namespace);
        for [deployment, service, _] in &links {
            client
                .post(&format!("/apis/apps/v1/namespaces/{namespace}/deployments"), deployment)
                .ok();
            client.post(&services(&namespace), service).ok();
        }
        let cutting = verdict_time(cluster, &start(install), &namespace, &default_deny);
        links.iter().for_each(|[.., policy]| _ = client.post(&policies(&namespace), policy).ok());
        let ([mut deployment, _, policy], webhook) = (link(size / 2, &namespace), start(install));
        deployment["kind"] = json!("Deployment");
        let times = [&policy, &deployment, &default_deny]
            .map(|own| verdict_time(cluster, &webhook, &namespace, own));
        println!("| {size} | {cutting:.0} | {:.0} | {:.0} | {:.0} |", times[0], times[1], times[2]);
        times.into_iter().fold(cutting, f64::max) / 1000.0
    });
    println!();
    at_most("slowest verdict among 100 workloads, ms", slowest[0], 1.0);
    at_most("slowest verdict among 1,000 workloads, ms", slowest[1], 20.0);
}

/// The policies that public projects ship, if the corpus is at hand.
fn shapes() -> Vec<Value> {
    let Ok(corpus) = std::env::var("KUBE_TETHER_CORPUS") else {
        println!("KUBE_TETHER_CORPUS is not set, so every policy has one small shape.");
        return vec![yaml(&numbered_policy(0))];
    };
    let files = walkdir::WalkDir::new(format!("{corpus}/policies"))
        .sort_by_file_name()
        .into_iter()
        .flatten();
    let texts = files.filter_map(|file| std::fs::read_to_string(file.path()).ok());
    let objects =
        texts.filter_map(|text| serde_saphyr::from_multiple::<Value>(&text).ok()).flatten();
    objects
        .filter(|object| {
            object["kind"] == "NetworkPolicy" && object["apiVersion"] == "networking.k8s.io/v1"
        })
        .collect()
}

/// Each namespace has label values of its own, so that no two share a selector for their pods.
fn store_shapes(cluster: &Cluster, index: usize, shapes: &[Value]) {
    fn personalise(value: &mut Value, index: usize, is_own: bool) {
        match value {
            Value::String(text) if is_own => {
                *text = format!("{}{index}", &text[..text.len().min(50)])
            }
            Value::Array(items) => {
                for item in items {
                    personalise(item, index, false);
                }
            }
            Value::Object(map) => {
                for (key, inner) in map.iter_mut().filter(|(key, _)| *key != "namespaceSelector") {
                    personalise(inner, index, is_own || key == "matchLabels");
                }
            }
            _ => {}
        }
    }
    let (mut client, path) = (cluster.client(), policies(cluster.namespace(&format!("n{index}"))));
    let mut next =
        shapes.iter().cycle().skip(index * PER_NAMESPACE % shapes.len()).take(10 * PER_NAMESPACE);
    for number in 0..PER_NAMESPACE {
        // A few public policies are templates that the API server refuses.
        assert!(next.any(|shape| {
            let metadata =
                json!({"name": format!("policy-{number}"), "labels": shape["metadata"]["labels"]});
            let mut policy = json!({"metadata": metadata, "spec": shape["spec"]});
            personalise(&mut policy["spec"], index, false);
            client.post(&path, &policy).status == 201
        }));
    }
}

fn store(cluster: &Cluster, namespace: &str, count: usize) {
    let (mut client, path) = (cluster.client(), policies(cluster.namespace(namespace)));
    for number in 0..count {
        client.post(&path, &yaml(&numbered_policy(number))).ok();
    }
}

/// Headless, so that the cluster's range of addresses does not run out.
fn store_services(cluster: &Cluster, namespace: &str, count: usize) {
    let mut client = cluster.client();
    for number in 0..count {
        let selector = &yaml(&numbered_policy(number))["spec"]["podSelector"]["matchLabels"];
        let spec = json!({"clusterIP": "None", "selector": selector, "ports": [{"port": 2181}]});
        let service = json!({"metadata": {"name": format!("zk-{number}")}, "spec": spec});
        client.post(&services(namespace), &service).ok();
    }
}

fn start(install: &Install) -> Webhook {
    let mut command = on_server_core(crate::support::programs::ours());
    command.env("KUBECONFIG", &install.kubeconfig);
    Webhook::spawn(command, 0, "--scan-interval=1s").ready()
}

/// Microseconds, by the server's own histogram: the median of several means.
fn verdict_time(cluster: &Cluster, webhook: &Webhook, namespace: &str, policy: &Value) -> f64 {
    let mut review: Value =
        serde_json::from_str(&fixture("reviews/networkpolicy-create-zookeeper-fixed.json"))
            .unwrap();
    (review["request"]["namespace"], review["request"]["object"]) =
        (json!(namespace), policy.clone());
    if policy["kind"] == "Deployment" {
        review["request"]["kind"] = json!({"group": "apps", "kind": "Deployment"});
        review["request"]["name"] = policy["metadata"]["name"].clone();
    }
    let load = Load {
        address: webhook.address,
        ca: decoded(&cluster.client().get(SECRET).json()["data"]["ca.crt"]),
        path: "/validate",
        body: review.to_string(),
        allowed: true,
        connections: 1,
        new_handshakes: false,
    };
    let read =
        || ["sum", "count"].map(|part| webhook.metric(&format!("verdict_duration_seconds_{part}")));
    let mean = |_| {
        let before = read();
        load.run(Duration::from_millis(300));
        let after = read();
        (after[0] - before[0]) / (after[1] - before[1]) * 1e6
    };
    quantile((0..7).map(mean), 50)
}
