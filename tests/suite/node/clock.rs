//! A wall clock that jumps under a running server. Freezing the process would not show it.

use std::process::Command;

use super::machine::sealed;
use crate::support::cluster::{Cluster, policies};
use crate::support::eventually;
use crate::support::http::chain;
use crate::support::install::{Install, SECRET, harmless_policy};
use crate::support::process::Scratch;
use crate::support::webhook::{Webhook, binary};

fn with_clock(offset_file: &str) -> Command {
    let mut command = binary();
    command.env("LD_PRELOAD", sealed("ls /usr/lib/*/faketime/libfaketimeMT.so.1").stdout.trim());
    command.env("FAKETIME_TIMESTAMP_FILE", offset_file).env("FAKETIME_NO_CACHE", "1");
    command.env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    command
}

#[test]
#[ignore = "node tier"]
fn after_a_long_suspend_everything_is_renewed() {
    let scratch = Scratch::new();
    let webhook =
        Webhook::spawn(with_clock(&scratch.write("offset", "+0")), 0, "--standalone").ready();
    let (old_ca, old_expiry) = (webhook.trusted_ca(), webhook.metric("certificate_expiry"));
    scratch.write("offset", "+2y");
    eventually("a leaf for the new time", 20, || {
        webhook.metric("certificate_expiry") > old_expiry + 700.0 * 86400.0
    });
    assert!(chain(&webhook.trusted_ca()).len() == 1 && webhook.trusted_ca() != old_ca);
    webhook.ready();
}

#[test]
#[ignore = "node tier"]
fn one_replicas_wrong_clock_harms_no_one() {
    let cluster = Cluster::start();
    let install = Install::new(&cluster, "failurePolicy: {policies: Fail}");
    let mut command = with_clock(&cluster.scratch.write("offset", "+0"));
    command.env("KUBECONFIG", &install.kubeconfig);
    let flags = "--ca-lifetime=6h --cert-lifetime=6s --keep-alive-per-peer=0";
    let webhook = Webhook::spawn(command, install.port, flags).ready();
    let secret = cluster.client().get(SECRET).json();
    let write = || {
        cluster.client().post(&format!("{}?dryRun=All", policies("default")), &harmless_policy())
    };
    eventually("the first call", 10, || write().status == 201);
    for offset in ["+20d", "-20d", "+3h"] {
        cluster.scratch.write("offset", offset);
        let leaves = webhook.count("rotations_total");
        eventually("two more leaves", 30, || {
            write().ok().status == 201 && webhook.count("rotations_total") > leaves + 1
        });
    }
    webhook.await_log(&["our clock is off"]);
    assert_eq!(cluster.client().get(SECRET).json(), secret);
}
