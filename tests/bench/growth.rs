//! Inputs whose cost could grow faster than they do. Each is run at one size, and at ten times that.

use serde_json::Value;

use crate::files::median_seconds;
use crate::support::fixture;
use crate::support::process::{self, Scratch};
use crate::support::webhook::{Webhook, binary};
use crate::{at_most, table};

/// The old file and the new one.
type Files = fn(usize) -> [String; 2];

const REVIEW: &str = "labels in the selectors of a review";
const SHAPES: [(&str, &str, usize, Files); 8] = [
    ("--fix on one List", "check new.yaml --fix", 10, list),
    ("-o sarif on one List", "check new.yaml -o sarif", 10, list),
    ("--old on changed policies for the same pods", "check new.yaml --old old.yaml", 30, same_pods),
    (
        "--old on changed policies in one namespace",
        "check new.yaml --old old.yaml",
        400,
        one_namespace,
    ),
    ("--fix --old on dropped ids", "check new.yaml --old old.yaml --fix", 600, dropped_ids),
    ("labels in one policy's selectors", "check new.yaml", 200, many_labels),
    ("peers in one policy", "check new.yaml", 200, many_peers),
    ("flows, with peers chosen by Exists", "flows new.yaml", 200, by_presence),
];

pub fn run() {
    table("Growth", "Shape | Size | Seconds | At ten times the size");
    let ratios = SHAPES.map(|(name, command, size, files)| {
        let [small, large] = [size, size * 10].map(|size| seconds(command, &files(size), &[0, 1]));
        println!("| {name} | {size} | {small:.3} | {large:.3} |");
        (name, large / small)
    });
    let webhook = Webhook::standalone("");
    let [small, large] = [200, 2000].map(|size| review_seconds(&webhook, size));
    println!("| {REVIEW} | 200 | {small:.4} | {large:.4} |\n");
    for (name, ratio) in ratios.into_iter().chain([(REVIEW, large / small)]) {
        at_most(name, ratio, 15.0);
    }
    let chain = each(60, "", |at| format!("  a{0}: &a{0} {{<<: [*a{at}, *a{at}]}}\n", at + 1));
    let text = policy("p", "a", "app: w", "", 1) + "x:\n  a0: &a0 {k: v}\n" + &chain;
    at_most(
        "seconds to refuse 60 chained merge keys",
        seconds("check new.yaml", &[String::new(), text], &[2]),
        1.0,
    );
}

fn seconds(command: &str, [old, new]: &[String; 2], codes: &[i32]) -> f64 {
    let scratch = Scratch::new();
    scratch.write("old.yaml", old);
    median_seconds(|| {
        scratch.write("new.yaml", new);
        let ran = process::run(binary().current_dir(scratch.root()).args(command.split(' ')), "");
        assert!(ran.code.is_some_and(|own| codes.contains(&own)), "{command}: {}", ran.stderr);
    })
}

fn review_seconds(webhook: &Webhook, labels: usize) -> f64 {
    let [_, policy] = many_labels(labels);
    let mut review: Value =
        serde_json::from_str(&fixture("reviews/networkpolicy-create-zookeeper.json")).unwrap();
    review["request"]["object"] = serde_saphyr::from_str(&policy).unwrap();
    let body = review.to_string();
    median_seconds(|| {
        assert!(webhook.review("/validate", &body).to_string().contains("return-path-missing: "))
    })
}

fn each(size: usize, separator: &str, one: impl Fn(usize) -> String) -> String {
    (0..size).map(one).collect::<Vec<_>>().join(separator)
}

fn policy(name: &str, namespace: &str, labels: &str, peers: &str, port: usize) -> String {
    format!(
        "apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {{name: {name}, namespace: {namespace}}}\n\
         spec:\n  podSelector: {{matchLabels: {{{labels}}}}}\n  ingress:\n  - from: [{peers}]\n    ports: [{{port: {port}}}]\n"
    )
}

fn peer(labels: &str) -> String {
    format!("{{podSelector: {{matchLabels: {{{labels}}}}}}}")
}

fn peer_group(name: &str, app: usize, port: usize) -> String {
    let labels = format!("app: w{app}");
    policy(name, "a", &labels, &peer(&labels), port)
}

fn workload(app: usize, namespace: &str, labels: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: w{app}, namespace: {namespace}}}\n\
         spec: {{replicas: 3, template: {{metadata: {{labels: {{app: w{app}, {labels}}}}}, spec: {{containers: [{{name: c}}]}}}}}}\n"
    )
}

fn list(size: usize) -> [String; 2] {
    let item = |text: String| format!("- {}\n", text.trim_end().replace('\n', "\n  "));
    let items = each(size, "", |at| {
        item(workload(at, "a", "")) + &item(peer_group(&format!("p{at}"), at, 7000))
    });
    [String::new(), format!("apiVersion: v1\nkind: List\nitems:\n{items}")]
}

fn same_pods(size: usize) -> [String; 2] {
    [1000, 1001].map(|port| {
        workload(0, "a", "")
            + "---\n"
            + &each(size, "---\n", |at| peer_group(&format!("p{at}"), 0, port + 2 * at))
    })
}

fn one_namespace(size: usize) -> [String; 2] {
    [1000, 1001].map(|port| each(size, "---\n", |at| peer_group(&format!("p{at}"), at, port)))
}

fn dropped_ids(size: usize) -> [String; 2] {
    ["kubernetes.digitalocean.com/load-balancer-id", "team"].map(|key| {
        each(size, "---\n", |at| {
            format!("apiVersion: v1\nkind: Service\nmetadata:\n  name: s{at}\n  annotations:\n    {key}: i{at}\nspec: {{type: LoadBalancer}}\n")
        })
    })
}

fn many_labels(size: usize) -> [String; 2] {
    let labels = each(size, ", ", |at| format!("k{at}: v"));
    [String::new(), policy("p", "a", &labels, &peer(&labels), 7000)]
}

fn many_peers(size: usize) -> [String; 2] {
    [
        String::new(),
        policy("p", "a", "app: w", &each(size, ", ", |at| peer(&format!("app: c{at}"))), 7000),
    ]
}

fn by_presence(size: usize) -> [String; 2] {
    let namespaces = each(size, "---\n", |at| {
        let peer = format!(
            "{{namespaceSelector: {{}}, podSelector: {{matchExpressions: [{{key: c{at}, operator: Exists}}]}}}}"
        );
        let home = format!("n{at}");
        workload(0, &home, &format!("c{}: x", at + 1))
            + "---\n"
            + &policy("p", &home, "app: w0", &peer, 7000)
    });
    [String::new(), namespaces]
}
