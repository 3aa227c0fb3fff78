//! What `doctor` can be shown without pods.

use std::net::TcpListener;

use serde_json::json;

use crate::support::cluster::{Cluster, policies};
use crate::support::http::server_config;
use crate::support::install::{HOOKS, encoded, guarded};
use crate::support::pki::TestCa;
use crate::support::process::run;
use crate::support::webhook::binary;
use crate::support::{assert_contains, yaml};

/// Someone else's webhook, which only shakes hands.
fn register_other(cluster: &Cluster, name: &str, alpn: &[&str]) {
    let (ca, listener) = (TestCa::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (config, address) =
        (server_config(&ca.sign(&["127.0.0.1"]), alpn), listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten().take(4) {
            _ = rustls::ServerConnection::new(config.clone()).unwrap().complete_io(&mut socket);
        }
    });
    let hook = json!({
        "name": format!("{name}.example.com"), "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": format!("https://{address}/"), "caBundle": encoded(&ca.pem())},
    });
    let configuration = json!({"metadata": {"name": name}, "webhooks": [hook]});
    cluster.client().post(HOOKS.trim_end_matches("/kube-tether"), &configuration).ok();
}

#[test]
fn a_healthy_install_is_silent_and_others_are_checked_on_request() {
    let (cluster, _webhook) = guarded(
        "config: {rules: {lb-id-dropped: repair}, loadBalancers: {controllers: ['a:*'], idAnnotations: [a/b]}}",
    );
    register_other(&cluster, "plain", &["http/1.1"]);
    register_other(&cluster, "both", &["h2", "http/1.1"]);
    register_other(&cluster, "only", &["h2"]);
    let everything = || {
        cluster
            .kubectl(
                "get networkpolicies,secrets,events,validatingwebhookconfigurations -A -o json",
            )
            .json()["items"]
            .take()
    };
    let before = everything();
    assert_eq!(cluster.tether("doctor").silent().stdout, "");
    let report = cluster.tether("doctor --all").exits(1).stdout;
    assert_contains(
        &report,
        &["both.example.com): it offers h2", "only.example.com): it offers only h2"],
    );
    assert_eq!(report.lines().count(), 4, "{report}");
    assert_eq!(everything(), before);

    // An open namespace cannot deny the probe, and that is no fault.
    cluster
        .client()
        .post(
            &policies("default"),
            &yaml("{metadata: {name: open}, spec: {podSelector: {}, ingress: [{}]}}"),
        )
        .ok();
    assert_eq!(cluster.tether("doctor").silent().stdout, "");
}

#[test]
fn drift_and_a_dead_server_are_named() {
    let (cluster, mut webhook) = guarded("");
    let set = |text: &str| {
        let path = "/api/v1/namespaces/kube-tether/configmaps/kube-tether";
        cluster.client().merge(path, &json!({"data": {"config.yaml": text}})).ok();
        cluster.tether("doctor").exits(1).stdout
    };
    for (config, report) in [
        (
            "loadBalancers: {idAnnotations: [a/b], controllers: [ccm]}",
            "the match conditions omit a/b, ccm",
        ),
        ("rules: {lb-id-dropped: repair}", "no mutating hook is called for services"),
        ("rules: {lb-id-dropped: warn}", "has failurePolicy Fail"),
        ("allowAnnotation: false", "allowAnnotation is false"),
        ("rule: {}", "line 1: unknown key `rule`"),
    ] {
        assert_contains(&set(config), &[report]);
    }
    webhook.process.kill();
    assert_contains(&set(""), &["nothing speaks TLS", "admitted in default without a word"]);
    cluster.client().delete(HOOKS).ok();
    assert_contains(&set(""), &["no ValidatingWebhookConfiguration"]);
}

#[test]
fn no_cluster_or_no_permission_exits_2() {
    assert_contains(&run(binary().arg("doctor"), "").exits(2).stderr, &["cannot find a cluster"]);
    let cluster = Cluster::start();
    cluster.kubectl("create serviceaccount nobody").ok();
    let nobody = cluster.service_account_kubeconfig("default", "nobody", cluster.address);
    assert_contains(
        &cluster.tether(&format!("doctor --kubeconfig {nobody}")).exits(2).stderr,
        &["forbidden", "validatingwebhookconfigurations"],
    );
    let closed = cluster.write_kubeconfig(
        "closed",
        "",
        ([127, 0, 0, 1], crate::support::process::free_port()).into(),
    );
    assert_contains(
        &cluster.tether(&format!("doctor --kubeconfig {closed}")).exits(2).stderr,
        &["cannot reach the API server"],
    );
}
