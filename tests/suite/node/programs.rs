//! What the node tier needs before it is sealed in.

use crate::support::process::run;
use crate::support::{assert_contains, programs};

#[test]
#[ignore = "node tier"]
fn the_programs_run() {
    for program in
        ["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy"]
    {
        assert_contains(
            &run(programs::command(program).arg("--version"), "").ok().stdout,
            &["Kubernetes v1."],
        );
    }
    for (program, flag) in [("etcd", "--version"), ("helm", "version"), ("kubectl", "help")] {
        run(programs::command(program).arg(flag), "").ok();
    }
}
