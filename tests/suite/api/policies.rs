//! NetworkPolicies through a real API server.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::cases::{Case, corpus_sets, policy};
use crate::support::advice::follow;
use crate::support::cluster::{Cluster, policies};
use crate::support::fixes::{apply, findings, offered};
use crate::support::install::{Install, guarded};
use crate::support::process::{Ran, Scratch};
use crate::support::{assert_contains, documents, eventually, fixture, yaml};

const MISSING: &str = "return-path-missing";

fn rules_in(text: &str, prefix: &str) -> BTreeSet<String> {
    let starts =
        text.lines().filter_map(|line| Some(line.strip_prefix(prefix)?.split_once(": ")?.0));
    starts.filter(|word| word.contains('-') && !word.contains(' ')).map(str::to_owned).collect()
}

fn verdict(ran: &Ran) -> [BTreeSet<String>; 2] {
    let denial = ran.stderr.split_once("denied the request: ").unwrap_or_default().1;
    assert_eq!(ran.code == Some(0), denial.is_empty(), "{ran:?}");
    [rules_in(denial, ""), rules_in(&ran.stderr, "Warning: ")]
}

#[test]
fn every_case_gets_its_verdict_and_every_printed_fix_works() {
    let (cluster, cases) = (Cluster::start(), Case::all());
    let mut client = cluster.client();
    for case in &cases {
        let namespace = json!({"metadata": {"name": case.name, "labels": {"team": "data"}}});
        client.post("/api/v1/namespaces", &namespace).ok();
        for stored in case.stored() {
            client.post(&policies(&case.name), &stored).ok();
        }
    }
    let _webhook = Install::new(&cluster, "").serve(&cluster, "");
    for case in &cases {
        let mut written = case.written();
        let path =
            format!("{}/{}", policies(&case.name), written["metadata"]["name"].as_str().unwrap());
        let verb = if client.get(&path).status == 200 { "replace" } else { "create" };
        let write = |written: &Value| {
            cluster.kubectl_with(&format!("{verb} -n {} -f -", case.name), &written.to_string())
        };
        let ran = write(&written);
        assert_eq!(
            verdict(&ran),
            [case.denies.clone(), case.warns.clone()],
            "{}: {}",
            case.name,
            ran.stderr
        );
        if let Some(rule) = case.denies.first() {
            follow(&cluster, &ran.denied(rule), &mut written);
            write(&written).silent();
        }
    }
}

#[test]
fn the_zookeeper_incident() {
    let (cluster, _webhook) = guarded("");
    let (zookeeper, partial) =
        (fixture("zookeeper.yaml"), fixture("zookeeper-partial-allowance.yaml"));

    let message = cluster.apply(cluster.namespace("alone"), &zookeeper).denied(MISSING);
    assert_contains(
        &message,
        &[
            "2181,2888,3888",
            "hang",
            "real grant",
            "stay unisolated",
            "return-path-missing: repair",
            "kube-tether.io/allow",
        ],
    );
    let rule = message.split("\n\n").nth(1).unwrap();
    cluster.apply("alone", &format!("{zookeeper}{rule}\n")).silent();

    cluster.apply(cluster.namespace("partial"), &partial).silent();
    assert_contains(
        &cluster.apply("partial", &zookeeper).warned("return-path-partial"),
        &["32768-39999"],
    );

    let full = partial.replace("40000, endPort: 65000", "32768, endPort: 60999");
    cluster.apply(cluster.namespace("full"), &format!("{full}---\n{zookeeper}")).silent();

    // Deleting is not refused, and what it leaves behind can still be labelled.
    cluster.kubectl("delete networkpolicy zookeeper-replies -n full").warned(MISSING);
    cluster.kubectl("label networkpolicy zookeeper -n full team=data").ok();
    cluster.apply("kube-system", &zookeeper).silent();
    cluster.apply(cluster.namespace("openshift-etcd"), &zookeeper).warned(MISSING);
}

#[test]
fn a_stored_violation_never_holds_up_its_own_deletion() {
    let cluster = Cluster::start();
    let mut stored = yaml(&fixture("zookeeper.yaml"));
    stored["metadata"]["finalizers"] = json!(["example.com/hold"]);
    cluster.client().post(&policies("default"), &stored).ok();
    let _webhook = Install::new(&cluster, "failurePolicy: {policies: Fail}").serve(&cluster, "");
    let (mut client, path) = (cluster.client(), policies("default") + "/zookeeper");
    client.delete(&path).ok();
    client.merge(&path, &json!({"metadata": {"finalizers": null}})).ok();
    assert_eq!(client.get(&path).status, 404);
}

#[test]
fn repair_appends_one_rule_or_denies() {
    let (cluster, _webhook) = guarded("config: {rules: {return-path-missing: repair}}");
    let warning = cluster.apply("default", &fixture("zookeeper.yaml")).warned(MISSING);
    assert_contains(&warning, &["repaired by adding an ingress rule", "TCP 32768-60999"]);
    let stored = || cluster.client().get(&(policies("default") + "/zookeeper")).json();
    let repaired = stored();
    assert_eq!(repaired["spec"], yaml(&fixture("zookeeper-fixed.yaml"))["spec"]);
    cluster.kubectl_with("replace -f -", &fixture("zookeeper.yaml")).warned(MISSING);
    assert_eq!(stored()["spec"], repaired["spec"]);

    let narrower_peer =
        Case::all().into_iter().find(|case| case.name == "peer-adds-the-release").unwrap();
    let message = cluster.apply("default", &narrower_peer.written().to_string()).denied(MISSING);
    assert!(message.contains("the grant is wider") && !message.contains(": repair"), "{message}");
}

#[test]
fn helm_installs_a_policy_and_its_allowance_in_either_order() {
    let (cluster, _webhook) = guarded("failurePolicy: {policies: Fail}");
    let zookeeper = fixture("zookeeper.yaml");
    let allowance = fixture("zookeeper-partial-allowance.yaml")
        .replace("40000, endPort: 65000", "32768, endPort: 60999");
    for (order, [first, second]) in
        [[&zookeeper, &allowance], [&allowance, &zookeeper]].into_iter().enumerate()
    {
        let chart = Scratch::new();
        chart.write("Chart.yaml", "{apiVersion: v2, name: pair, version: 1.0.0}");
        chart.write("templates/a.yaml", first);
        chart.write("templates/b.yaml", second);
        for round in 0..20 {
            cluster
                .helm(&format!(
                    "install pair {} -n n{order}-{round} --create-namespace",
                    chart.path("")
                ))
                .ok();
        }
    }
}

#[test]
fn a_thousand_rules_among_a_thousand_policies_are_answered_in_time() {
    let cluster = Cluster::start();
    let mut client = cluster.client();
    let group = |shard: u32| json!({"matchLabels": {"app": "zk", "release": shard.to_string()}});
    let rule = |shard: u32| json!({"from": [{"podSelector": group(shard)}], "ports": [{"port": 1000 + shard}]});
    let subject = json!({"matchLabels": {"app": "zk"}});
    for shard in 0..1000 {
        let spec =
            json!({"podSelector": subject, "ingress": [{"ports": [{"port": 3000 + shard}]}]});
        client.post(&policies("default"), &policy(&format!("p{shard}"), &spec)).ok();
    }
    // With Fail, a timeout would be a 500.
    let _webhook = Install::new(&cluster, "failurePolicy: {policies: Fail}").serve(&cluster, "");
    let spec = json!({"podSelector": subject, "ingress": (0..1000).map(rule).collect::<Value>()});
    let reply = client.post(&(policies("default") + "?dryRun=All"), &policy("large", &spec));
    assert_eq!(reply.status, 201, "{reply:?}");
    assert_contains(&reply.head, &["return-path-missing: not judged"]);
    // With few enough rules to finish, the same policy is denied.
    let spec = json!({"podSelector": subject, "ingress": (0..5).map(rule).collect::<Value>()});
    assert!(client.post(&policies("default"), &policy("small", &spec)).is_denied_by(MISSING));
}

#[test]
#[ignore = "needs KUBE_TETHER_CORPUS"]
fn corpus_denials_are_exactly_the_labelled_ones() {
    let (cluster, webhook) = guarded("config: {overrides: []}");
    let mut client = cluster.client();
    for set in corpus_sets() {
        let files = set.folder.read_dir().unwrap().map(|file| file.unwrap().path());
        let mut objects: Vec<_> =
            files.flat_map(|file| documents(&std::fs::read_to_string(file).unwrap())).collect();
        objects.retain(|object| object["kind"] == "NetworkPolicy");
        let mut paths = Vec::new();
        // Stored first under the annotation, so that each is then judged beside all the others.
        for object in &mut objects {
            let namespace =
                object["metadata"]["namespace"].as_str().unwrap_or(&set.namespace).to_owned();
            client.post("/api/v1/namespaces", &json!({"metadata": {"name": namespace}}));
            object.as_object_mut().unwrap().remove("status");
            let name = object["metadata"]["name"].as_str().unwrap_or("set-at-run-time");
            object["metadata"] = json!({"name": name, "annotations": {}});
            let mut exempt = object.clone();
            exempt["metadata"]["annotations"]["kube-tether.io/allow"] = json!(MISSING);
            let status = client.post(&policies(&namespace), &exempt).status;
            assert!([201, 409].contains(&status), "{}: {status}", set.folder.display());
            paths.push(policies(&namespace));
        }
        let stored = client.get("/apis/networking.k8s.io/v1/networkpolicies").json()["items"]
            .as_array()
            .unwrap()
            .len();
        eventually("the cache", 30, || webhook.count("cached_policies") == stored);
        let mut denied = BTreeSet::new();
        for (object, path) in objects.iter().zip(&paths) {
            // Admission comes before the check for a duplicate name.
            let reply = client.post(&format!("{path}?dryRun=All"), object);
            assert!(reply.status == 409 || reply.is_denied_by(MISSING), "{reply:?}");
            denied.extend(
                (reply.status == 403)
                    .then(|| object["metadata"]["name"].as_str().unwrap().to_owned()),
            );
        }
        assert_eq!(denied, set.denied, "{}", set.folder.display());
        for path in paths {
            client.delete(&path).ok();
        }
    }
}

#[test]
fn the_fix_that_a_late_sibling_is_handed_works_by_itself() {
    let pods = json!({"matchLabels": {"app": "zk"}});
    let template = json!({"metadata": {"labels": {"app": "zk"}}, "spec": {"containers": [{"name": "zk", "image": "zk"}]}});
    let quorum = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "zk"},
        "spec": {"replicas": 3, "selector": pods, "template": template},
    });
    let folder = |first_port: u16| -> Vec<Value> {
        let siblings = (0..12).map(|at| {
            let rule =
                json!({"from": [{"podSelector": pods}], "ports": [{"port": first_port + at}]});
            policy(&format!("p{at:02}"), &json!({"podSelector": pods, "ingress": [rule]}))
        });
        std::iter::once(quorum.clone()).chain(siblings).collect()
    };
    let list = |objects: &[Value]| {
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
    };
    let cluster = Cluster::start();
    let homes = [("created", vec![quorum.clone()], "deny"), ("updated", folder(2000), "warn")];
    for (namespace, stored, _) in &homes {
        cluster.apply(cluster.namespace(namespace), &list(stored)).ok();
    }
    let _webhook = Install::new(&cluster, "").serve(&cluster, "");
    for (namespace, stored, action) in &homes {
        let why = |port: u16| cluster.tether(&format!("why zk zk:{port} --cluster -n {namespace}"));
        let mut written = folder(3000);
        let found = findings(&written, stored, namespace);
        let last = found.iter().find(|own| own["name"] == "p11").unwrap();
        assert_eq!([&last["rule"], &last["action"]], [MISSING, action]);
        let [fix] = offered(last) else { panic!("it was proved afresh: {last}") };
        apply(&mut written, fix);
        assert_ne!(written.last(), folder(3000).last());

        cluster.apply(namespace, &written.pop().unwrap().to_string()).silent();
        for port in [3011, 32768, 60999] {
            why(port).ok();
        }
        cluster.apply(namespace, &list(&written)).ok();
        for port in [3000, 3011, 32768, 60999] {
            why(port).ok();
        }
        why(32767).exits(1);
    }
}
