//! Whatever stops the server from starting is one line and a non-zero exit.

use std::net::TcpListener;

use crate::support::assert_contains;
use crate::support::pki::TestCa;
use crate::support::process::{Scratch, run};
use crate::support::webhook::binary;

#[track_caller]
fn refuses(flags: &str, parts: &[&str]) {
    let scratch = Scratch::new();
    let mut serve = binary();
    serve
        .current_dir(scratch.root())
        .args(["serve", "--admin-listen=127.0.0.1:0"])
        .args(flags.split(' '));
    if !flags.contains("--listen") {
        serve.arg("--listen=127.0.0.1:0");
    }
    let said = run(&mut serve, "").exits(2).stderr;
    assert_eq!(said.lines().count(), 1, "{said}");
    assert_contains(&said, parts);
}

#[test]
fn a_port_in_use() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    refuses(&format!("--standalone --listen={port}"), &[&format!("127.0.0.1:{port}"), "in use"]);
}

#[test]
fn an_unwritable_folder() {
    // Permissions would not stop root.
    let scratch = Scratch::new();
    let below_a_file = scratch.write("file", "") + "/certs";
    refuses(&format!("--standalone --cert-dir={below_a_file}"), &["cannot write", &below_a_file]);
}

#[test]
fn a_folder_from_a_newer_release() {
    let scratch = Scratch::new();
    let file = scratch.write("authorities.json", r#"{"version": 99}"#);
    refuses(&format!("--standalone --cert-dir={}", scratch.path("")), &["format version 99"]);
    assert_eq!(std::fs::read_to_string(file).unwrap(), r#"{"version": 99}"#);
}

#[test]
fn a_wrong_configuration() {
    let scratch = Scratch::new();
    let file = scratch.write("config.yaml", "rules:\n  lb-id-droped: warn\n");
    refuses(
        &format!("--standalone --config={file}"),
        &[&file, "line 2", "lb-id-droped", "`lb-id-dropped`"],
    );
    refuses("--standalone --config=absent.yaml", &["absent.yaml", "No such file"]);
}

#[test]
fn a_publish_wait_of_a_third_of_the_ca_lifetime() {
    refuses(
        "--standalone --ca-lifetime=90s --ca-publish-wait=30s",
        &["--ca-publish-wait", "a third"],
    );
}

#[test]
fn a_certificate_for_another_name() {
    let (scratch, pair) = (Scratch::new(), TestCa::new().sign(&["webhook.default.svc"]));
    let (certificate, key) =
        (scratch.write("crt", pair.certificate), scratch.write("key", pair.key));
    refuses(
        &format!("--standalone --tls-cert-file={certificate} --tls-key-file={key}"),
        &["has [webhook.default.svc]", "needs kube-tether.kube-tether.svc"],
    );
}

#[test]
fn no_cluster() {
    refuses("--log-format=text", &["cannot find a cluster", "--standalone"]);
}
