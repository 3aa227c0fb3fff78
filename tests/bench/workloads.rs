//! `flows`, `check` and `audit` on many workloads.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::files::median_seconds;
use crate::support::cluster::Cluster;
use crate::support::process::Scratch;
use crate::support::webhook::binary;
use crate::{at_most, table};

const PER_NAMESPACE: usize = 50;
const COMMANDS: [&[&str]; 3] = [&["flows"], &["check"], &["generate", "--egress"]];

fn labels(number: usize) -> Value {
    json!({"app.kubernetes.io/name": format!("app-{number}"), "app.kubernetes.io/part-of": "shop"})
}

fn pod_spec() -> Value {
    json!({"containers": [{"name": "main", "image": "example", "ports": [{"name": "http", "containerPort": 8080}]}]})
}

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// With no Services and no policies.
    Open,
    Teams,
    OneNamespace,
    /// A namespace each, and peers are chosen by their namespace's label.
    Tenants,
    /// A namespace each, and peers are chosen by their own labels in any namespace.
    Anywhere,
}

/// Each calls the one before it, in the namespace that `home` gives.
fn caller(number: usize, home: &str) -> Value {
    let mut spec = pod_spec();
    spec["containers"][0]["env"] = json!([{"name": "BACKEND", "value": format!("http://app-{}.{home}", number.wrapping_sub(1))}]);
    json!({"selector": {"matchLabels": labels(number)}, "template": {"metadata": {"labels": labels(number)}, "spec": spec}})
}

/// A Deployment, a Service and a policy, as `chain` makes them in one namespace.
pub fn link(number: usize, home: &str) -> [Value; 3] {
    let rule = json!({"from": [{"podSelector": {"matchLabels": labels(number + 1)}}], "ports": [{"port": 8080}]});
    [
        caller(number, home),
        json!({"clusterIP": "None", "selector": labels(number), "ports": [{"port": 8080}]}),
        json!({"podSelector": {"matchLabels": labels(number)}, "ingress": [rule]}),
    ]
    .map(|spec| json!({"metadata": {"name": format!("app-{number}")}, "spec": spec}))
}

/// Each workload has a Service, and admits only the next one, which calls it.
fn chain(scratch: &Scratch, size: usize, layout: Layout) -> String {
    let objects = (0..size).flat_map(|number| {
        let pods = json!({"matchLabels": labels(number + 1)});
        let (home, peer) = match layout {
            Layout::Open | Layout::Teams => (number / PER_NAMESPACE, json!({"podSelector": pods})),
            Layout::OneNamespace => (0, json!({"podSelector": pods})),
            Layout::Tenants => (number, json!({"namespaceSelector": {"matchLabels": {"team": format!("n{}", number + 1)}}})),
            Layout::Anywhere => (number, json!({"namespaceSelector": {}, "podSelector": pods})),
        };
        let called = format!("n{}", if home == number { home.wrapping_sub(1) } else { home });
        let home = format!("n{home}");
        let metadata = json!({"name": format!("app-{number}"), "namespace": home});
        let object = |version, kind, spec| json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec});
        let rule = json!({"from": [peer], "ports": [{"port": 8080}]});
        let all = [
            object("apps/v1", "Deployment", caller(number, &called)),
            object("v1", "Service", json!({"selector": labels(number), "ports": [{"port": 80, "targetPort": "http"}]})),
            object("networking.k8s.io/v1", "NetworkPolicy", json!({"podSelector": {"matchLabels": labels(number)}, "ingress": [rule]})),
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home, "labels": {"team": home}}}),
        ];
        all.into_iter().take(match layout {
            Layout::Open => 1,
            Layout::Teams | Layout::OneNamespace => 3,
            Layout::Tenants | Layout::Anywhere => 4,
        })
    });
    let documents: Vec<_> =
        objects.map(|object| serde_saphyr::to_string(&object).unwrap()).collect();
    scratch.write(&format!("{size}.yaml"), documents.join("---\n"))
}

fn seconds(program: impl Fn() -> Command, arguments: &[&str]) -> f64 {
    median_seconds(|| {
        assert!(
            program()
                .args(arguments)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()
                .unwrap()
                .success()
        )
    })
}

/// Seconds, and MiB at the peak.
fn watch(command: &mut Command) -> [f64; 2] {
    let (began, mut child, mut peak) =
        (Instant::now(), command.stdout(Stdio::null()).spawn().unwrap(), 0.0);
    while child.try_wait().unwrap().is_none() {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
        peak = kib.unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(child.wait().unwrap().success());
    [began.elapsed().as_secs_f64(), peak / 1024.0]
}

pub fn in_files() {
    let scratch = Scratch::new();
    table(
        "Workloads, each with a Service and a policy that admits one other",
        "Layout | flows on 500, s | on 5,000, s | check on 500, s | on 5,000, s | generate on 500, s | on 5,000, s",
    );
    let layouts = [
        (Layout::Teams, "50 to a namespace"),
        (Layout::OneNamespace, "all in one namespace"),
        (Layout::Tenants, "a namespace each, peers by namespace label"),
        (Layout::Anywhere, "a namespace each, peers by pod label"),
    ];
    let times = layouts.map(|(layout, name)| {
        let files = [500, 5000].map(|size| chain(&scratch, size, layout));
        let row = COMMANDS.map(|command| {
            files.each_ref().map(|file| seconds(binary, &[command, &[file]].concat()))
        });
        let cells: Vec<_> = row.as_flattened().iter().map(|own| format!("{own:.2}")).collect();
        println!("| {name} | {} |", cells.join(" | "));
        row
    });
    println!();
    for (index, command) in COMMANDS.map(|own| own[0]).into_iter().enumerate() {
        let growth = times.iter().map(|layout| layout[index][1] / layout[index][0]);
        at_most(
            &format!("{command}, 5,000 over 500, in the worst layout"),
            growth.fold(0.0, f64::max),
            12.0,
        );
    }
    match std::env::var("KUBE_TETHER_RELEASED") {
        Ok(folder) => {
            let arguments = ["check", &chain(&scratch, 5000, Layout::Teams)];
            let released = seconds(|| Command::new(format!("{folder}/kube-tether")), &arguments);
            at_most(
                "check, 5,000 workloads, over the last release",
                seconds(binary, &arguments) / released,
                1.5,
            );
        }
        Err(_) => println!(
            "- SKIPPED: check beside the last release, because KUBE_TETHER_RELEASED is not set"
        ),
    }
    let [took, peak] =
        watch(binary().args(["flows", "-o", "json", &chain(&scratch, 3000, Layout::Open)]));
    at_most(&format!("flows, 3,000 open workloads in {took:.1} s, MiB"), peak, 200.0);
}

/// Each owner has 20 pods.
pub fn in_a_cluster() {
    let cluster = Cluster::start();
    // Through the API server, filling the cluster would take far longer than reading it.
    let store = |number: usize| {
        let (owner, name) = (number / 20, format!("pod-{number}"));
        let namespace = format!("n{}", owner / PER_NAMESPACE);
        let owners = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("app-{owner}"), "uid": "0", "controller": true}]);
        let metadata = json!({"name": name, "namespace": namespace, "labels": labels(owner), "ownerReferences": owners});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec()});
        cluster.put_in_etcd(&format!("/registry/pods/{namespace}/{name}"), &pod.to_string());
    };
    std::thread::scope(|scope| {
        for lane in 0..4 {
            scope.spawn(move || (lane..60_000).step_by(4).for_each(store));
        }
    });
    let page = cluster.client().get("/api/v1/pods?limit=1").json();
    assert_eq!(page["metadata"]["remainingItemCount"], 59_999);
    let [took, peak] = watch(cluster.command(crate::support::programs::ours()).arg("audit"));
    at_most(&format!("audit, 60,000 pods in {took:.1} s, MiB"), peak, 150.0);
}
