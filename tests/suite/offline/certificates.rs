//! The serving certificate, with no cluster.

use std::collections::HashSet;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::cases::review;
use crate::support::eventually;
use crate::support::http::{Connection, chain, client_config};
use crate::support::pki::{Pair, TestCa};
use crate::support::process::Scratch;
use crate::support::webhook::{SERVICE_NAME, Webhook};

#[test]
fn only_http_1_1_is_spoken() {
    let webhook = Webhook::standalone("");
    let offer = |alpn| {
        Connection::open(
            webhook.address,
            SERVICE_NAME,
            client_config(&webhook.trusted_ca(), alpn, None),
        )
    };
    let both = offer(&["h2", "http/1.1"]).unwrap();
    assert_eq!(both.0.get_ref().conn.alpn_protocol(), Some(b"http/1.1".as_slice()));
    assert!(offer(&[]).is_ok());
    assert!(offer(&["h2"]).err().unwrap().to_string().contains("NoApplicationProtocol"));
}

#[test]
fn the_leaf_has_the_four_service_names() {
    let webhook =
        Webhook::standalone("--service=hook --namespace=infra --cluster-domain=example.org");
    let verifies = |name| {
        Connection::open(webhook.address, name, client_config(&webhook.trusted_ca(), &[], None))
            .is_ok()
    };
    for name in ["hook", "hook.infra", "hook.infra.svc", "hook.infra.svc.example.org"] {
        assert!(verifies(name), "{name}");
    }
    assert!(!verifies(SERVICE_NAME));
}

#[test]
fn leaf_and_ca_are_swapped_without_a_restart() {
    let webhook = Webhook::standalone("--ca-lifetime=9s --cert-lifetime=3s --ca-publish-wait=1s");
    let (first_ca, mut leaves) = (webhook.trusted_ca(), HashSet::new());
    eventually("the first CA to be retired", 60, || {
        leaves.insert(webhook.connect().certificate().to_vec());
        !webhook.trusted_ca().contains(&first_ca)
    });
    assert!(leaves.len() >= 4 && webhook.count("rotations_total{certificate=\"ca\"}") >= 1);
}

#[test]
fn the_folder_outlives_the_server_and_hides_its_key() {
    let scratch = Scratch::new();
    let start = || Webhook::standalone(&format!("--cert-dir={}", scratch.path("")));
    drop(start());
    let ca = std::fs::read_to_string(scratch.path("ca.crt")).unwrap();
    let mut second = start();
    second.ca = Some(ca);
    second.connect();
    let mode = std::fs::metadata(scratch.path("authorities.json")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[test]
fn files_are_reloaded_and_the_last_good_pair_stays() {
    let (scratch, ca) = (Scratch::new(), TestCa::new());
    // As the kubelet does it: a new folder, then one rename of a link.
    let mount = |name: &str, pair: Option<&Pair>| {
        scratch.write(&format!("{name}/other"), "");
        if let Some(pair) = pair {
            scratch.write(&format!("{name}/tls.crt"), &pair.certificate);
            scratch.write(&format!("{name}/tls.key"), &pair.key);
        }
        symlink(name, scratch.path("..new")).unwrap();
        std::fs::rename(scratch.path("..new"), scratch.path("..data")).unwrap();
    };
    let (first, second) = (ca.sign(&[SERVICE_NAME]), ca.sign(&["*.kube-tether.svc"]));
    mount("first", Some(&first));
    let data = scratch.path("..data");
    let mut webhook = Webhook::standalone(&format!(
        "--tls-cert-file={data}/tls.crt --tls-key-file={data}/tls.key"
    ));
    webhook.ca = Some(ca.pem());

    let mismatched = Pair { key: first.key.clone(), ..ca.sign(&[SERVICE_NAME, "extra"]) };
    let faults = [
        ("missing", None, "No such file"),
        ("mismatched", Some(mismatched), "has [kube-tether.kube-tether.svc, extra], but the key"),
        ("misnamed", Some(ca.sign(&["a.b.svc", "c"])), "has [a.b.svc, c]"),
        ("expired", Some(ca.sign_for(&[SERVICE_NAME], -time::Duration::HOUR)), "it expired at"),
    ];
    for (name, pair, report) in faults {
        mount(name, pair.as_ref());
        webhook.await_log(&["keeping the last good certificate", SERVICE_NAME, report]);
        assert_eq!(webhook.connect().certificate(), chain(&first.certificate)[0]);
        assert_eq!(webhook.probe("/readyz").status, 200);
    }
    mount("second", Some(&second));
    eventually("the new pair", 30, || {
        webhook.connect().certificate() == chain(&second.certificate)[0]
    });
}

#[test]
fn with_a_client_ca_only_its_clients_are_answered() {
    let (scratch, clients) = (Scratch::new(), TestCa::new());
    let webhook =
        Webhook::standalone(&format!("--client-ca-file={}", scratch.write("ca", clients.pem())));
    let call = |identity: Option<&Pair>| {
        let config = client_config(&webhook.trusted_ca(), &[], identity);
        let body = review("service-delete");
        Connection::open(webhook.address, SERVICE_NAME, config)?.send(
            "POST",
            "/validate",
            "",
            body.as_bytes(),
        )
    };
    assert_eq!(call(Some(&clients.sign(&["apiserver"]))).unwrap().status, 200);
    assert!(call(Some(&TestCa::new().sign(&["apiserver"]))).is_err());
    assert!(call(None).is_err());
}
