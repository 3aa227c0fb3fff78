//! What the server answers, with no cluster.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::cases::{edited_review, review};
use crate::support::cloud::{FINALIZER, ID, OPERATOR, ZONE};
use crate::support::http::request;
use crate::support::install::decoded;
use crate::support::process::Scratch;
use crate::support::webhook::Webhook;
use crate::support::{assert_contains, project};

const ZOOKEEPER: &str = "networkpolicy-create-zookeeper";
const DROP: &str = "service-update-strimzi-like-replace-drops-id";

fn configured(config: &str) -> Webhook {
    let scratch = Scratch::new();
    Webhook::standalone(&format!("--config {}", scratch.write("config.yaml", config)))
}

fn denial(response: &Value) -> &str {
    assert_eq!(response["allowed"], false, "{response}");
    assert_eq!(response["status"]["code"], 403);
    assert_eq!(response["status"]["reason"], "Forbidden");
    response["status"]["message"].as_str().unwrap()
}

#[test]
fn every_captured_review_gets_its_uid_and_its_verdict() {
    let denied = BTreeMap::from([
        (ZOOKEEPER, "return-path-missing"),
        ("networkpolicy-create-zookeeper-dry-run", "return-path-missing"),
        ("service-status-update-drops-id", "lb-id-dropped"),
        ("service-update-server-side-apply-drops-id", "lb-id-dropped"),
        (DROP, "lb-id-dropped"),
        ("service-update-to-clusterip-drops-id", "lb-id-dropped"),
    ]);
    let webhook = Webhook::standalone("");
    let files: Vec<_> = project("tests/fixtures/reviews").read_dir().unwrap().flatten().collect();
    assert_eq!(files.len(), 17);
    for file in files {
        let name = file.path().file_stem().unwrap().to_str().unwrap().to_owned();
        let body = review(&name);
        let uid = serde_json::from_str::<Value>(&body).unwrap()["request"]["uid"].take();
        let reply = webhook.connect().send("POST", "/validate?timeout=5s", "", body.as_bytes());
        let reply = reply.unwrap().ok().json();
        assert_eq!(
            [&reply["apiVersion"], &reply["kind"]],
            ["admission.k8s.io/v1", "AdmissionReview"]
        );
        let admitted = json!({"uid": uid, "allowed": true});
        assert_eq!(webhook.review("/mutate", &body), admitted, "{name}");
        match denied.get(&*name) {
            Some(rule) => assert!(denial(&reply["response"]).starts_with(rule), "{name}"),
            None if name == "service-delete" => assert_contains(
                reply["response"]["warnings"][0].as_str().unwrap(),
                &["lb-deleted: "],
            ),
            None if name == "service-update-terminating-removes-finalizer" => assert_contains(
                reply["response"]["warnings"][0].as_str().unwrap(),
                &["lb-finalizer-dropped: "],
            ),
            None => assert_eq!(reply["response"], admitted, "{name}"),
        }
        assert_eq!(reply["response"]["uid"], uid);
    }
    assert_eq!(webhook.count("verdicts_total{rule=\"lb-id-dropped\",action=\"deny\"}"), 4);
    assert_eq!(webhook.count("review_duration_seconds_count"), 34);
}

#[test]
fn a_bad_body_is_refused_with_its_cause_and_the_server_goes_on() {
    let webhook = Webhook::standalone("");
    let whole = review(ZOOKEEPER);
    let deep = format!("{{\"request\":{{\"uid\":\"1\",\"object\":{}", "[".repeat(100_000));
    let cases: [(&[u8], &str); 8] = [
        (b"", "empty"),
        (&whole.as_bytes()[..900], "cut off"),
        (&whole.as_bytes()[..2400], "column 2400"),
        (b"<html>", "not JSON"),
        (b"\xff\xfe{}", "not JSON"),
        (b"{}", "not an AdmissionReview"),
        (br#"{"request": {"operation": "CREATE"}}"#, "uid"),
        (deep.as_bytes(), "nested too deeply"),
    ];
    for (body, cause) in cases {
        let reply = webhook.connect().send("POST", "/validate", "", body).unwrap();
        assert_eq!(reply.status, 400);
        assert_contains(&reply.body, &[cause]);
    }
    let mut abandoned = webhook.connect();
    abandoned.write(&request("POST", "/validate", "", whole.as_bytes())[..900]).unwrap();
    abandoned.0.get_mut().conn.send_close_notify();
    let reply = abandoned.exchange(b"").unwrap();
    assert!(reply.status == 400 && reply.body.contains("cut off"), "{reply:?}");
    assert!(denial(&webhook.review("/validate", &whole)).starts_with("return-path-missing"));
}

#[test]
fn only_the_hooks_and_the_pages_are_served() {
    let webhook = Webhook::standalone("");
    let send = |method, path| webhook.connect().send(method, path, "", b"").unwrap();
    for path in ["/", "/validate/", "//validate", "/Validate", "/metrics"] {
        assert_eq!(send("POST", path).status, 404, "{path}");
    }
    let refused = send("GET", "/mutate");
    assert_eq!((refused.status, refused.header("allow")), (405, Some("POST")));
    let with_timeout = webhook.review("/validate?timeout=5s", &review(ZOOKEEPER));
    assert!(denial(&with_timeout).starts_with("return-path-missing"));
    assert_eq!(["/healthz", "/validate"].map(|path| webhook.probe(path).status), [200, 404]);
}

#[test]
fn what_cannot_be_judged_is_admitted_with_its_uid() {
    let webhook = Webhook::standalone("");
    for kind in [
        json!({"group": "", "kind": "Pod"}),
        json!({"group": "crd.antrea.io", "kind": "NetworkPolicy"}),
    ] {
        let body = edited_review(ZOOKEEPER, |request| {
            (request["uid"], request["kind"]) = (json!("u"), kind);
            request["object"]["spec"]["ingress"] = json!("anything");
        });
        assert_eq!(webhook.review("/validate", &body), json!({"uid": "u", "allowed": true}));
    }
    for broken in ["/object/spec/ingress", "/object", "/dryRun"] {
        let body =
            edited_review(ZOOKEEPER, |request| *request.pointer_mut(broken).unwrap() = json!(7));
        let response = webhook.review("/validate", &body);
        assert_eq!(response["uid"], "d1e03478-7308-494c-8b44-545d83369537");
        assert_eq!(response["allowed"], true);
        assert_contains(
            response["warnings"][0].as_str().unwrap(),
            &["return-path-missing: not judged"],
        );
    }
    let calico = edited_review(ZOOKEEPER, |request| {
        request["kind"]["group"] = json!("crd.projectcalico.org");
        request["object"]["spec"] = json!({"ingress": [{"action": "allow"}]});
    });
    let response = webhook.review("/validate", &calico);
    assert_contains(response["warnings"][0].as_str().unwrap(), &["connection-blocked: not judged"]);
}

#[test]
fn the_order_of_a_requests_fields_does_not_matter() {
    let mut kind = Value::Null;
    let body = edited_review(DROP, |request| {
        kind = request.as_object_mut().unwrap().remove("kind").unwrap()
    });
    let body = format!("{},\"kind\":{kind}}}}}", body.strip_suffix("}}").unwrap());
    assert!(
        denial(&Webhook::standalone("").review("/validate", &body)).starts_with("lb-id-dropped")
    );
}

#[test]
fn each_of_the_five_actions_does_what_it_says() {
    let actions = ["deny", "repair", "warn", "record", "off"];
    let overrides =
        actions.map(|a| format!("- {{namespaces: [{a}], rules: {{return-path-missing: {a}}}}}\n"));
    let webhook = configured(&format!("overrides:\n{}", overrides.concat()));
    for action in actions {
        let body = edited_review(ZOOKEEPER, |request| request["namespace"] = json!(action));
        let response = webhook.review("/validate", &body);
        let seen = [
            response["allowed"] == false,
            webhook.review("/mutate", &body)["patch"].is_string(),
            response["warnings"].is_array(),
            response["auditAnnotations"]["return-path-missing"].is_string(),
        ];
        let expected = [
            matches!(action, "deny" | "repair"),
            action == "repair",
            action == "warn",
            action == "record",
        ];
        assert_eq!(seen, expected, "{action}");
    }
    webhook.await_log(&[r#""action":"record""#, r#""namespace":"record""#]);
    assert_eq!(webhook.count("verdicts_total{rule=\"return-path-missing\",action=\"record\"}"), 1);
}

#[test]
fn the_allow_annotation_can_be_switched_off() {
    let body = edited_review(ZOOKEEPER, |request| {
        request["object"]["metadata"]["annotations"]["kube-tether.io/allow"] =
            json!("return-path-missing");
    });
    assert_eq!(Webhook::standalone("").review("/validate", &body)["allowed"], true);
    let response = configured("allowAnnotation: false").review("/validate", &body);
    assert_contains(denial(&response), &["return-path-missing: ", "kube-tether's configuration"]);
}

#[test]
fn a_repair_adds_what_was_lost_and_touches_nothing_else() {
    let webhook = configured("rules: {lb-id-dropped: repair}");
    let mut body: Value = serde_json::from_str(&review(DROP)).unwrap();
    let old = body["request"]["oldObject"]["metadata"].clone();
    let object = &mut body["request"]["object"];
    object["metadata"].as_object_mut().unwrap().remove("annotations");
    object["spec"]["fieldOfTheFuture"] = json!({"kept": true});
    let mut expected = object.clone();
    expected["metadata"]["annotations"] = json!({ID: old["annotations"][ID], ZONE: "fr-par-2"});
    expected["metadata"]["finalizers"] = json!([FINALIZER]);

    let response = webhook.review("/mutate", &body.to_string());
    assert_eq!(response["patchType"], "JSONPatch");
    assert_contains(response["warnings"][0].as_str().unwrap(), &["lb-id-dropped: repaired", ID]);
    let patch: json_patch::Patch = serde_json::from_str(&decoded(&response["patch"])).unwrap();
    json_patch::patch(&mut body["request"]["object"], &patch).unwrap();
    assert_eq!(body["request"]["object"], expected);
    let silent = json!({"uid": body["request"]["uid"], "allowed": true});
    for hook in ["/mutate", "/validate"] {
        assert_eq!(webhook.review(hook, &body.to_string()), silent);
    }
}

#[test]
fn hostile_text_stays_text() {
    let webhook = Webhook::standalone("");
    let hostile = format!("field is immutable\n\u{1b}[2J'; rm -rf ~ #{}", "é".repeat(5000));
    let body = edited_review(DROP, |request| {
        request["name"] = json!("immutable");
        request["userInfo"]["username"] = json!(format!("{OPERATOR}\nis IMMUTABLE"));
        request["oldObject"]["metadata"]["annotations"][ID] = json!(hostile);
    });
    let response = webhook.review("/validate", &body);
    let message = denial(&response);
    assert_contains(
        message,
        &["lb-id-dropped: ", "lb-id-dropped: repair", "loadBalancers.controllers"],
    );
    assert!(
        !message.to_lowercase().contains("immutable") && !message.contains('\u{1b}'),
        "{message}"
    );
    assert!(message.len() < 3000);
    webhook.await_log(&["lb-id-dropped"]);
    assert_eq!(webhook.log().len(), webhook.process.log().lines().count());
}

#[test]
fn a_command_in_a_warning_is_whole_or_absent() {
    let (webhook, mut shapes) = (Webhook::standalone(""), std::collections::BTreeSet::new());
    for length in (10..300).step_by(7) {
        let id = "x".repeat(length) + "-end";
        let body = edited_review("service-update-ordinary", |request| {
            request["oldObject"]["metadata"]["annotations"][ID] = json!(id);
        });
        let warnings = webhook.review("/validate", &body)["warnings"].take();
        let warnings: Vec<_> =
            warnings.as_array().unwrap().iter().filter_map(Value::as_str).collect();
        assert!(warnings.iter().all(|line| line.starts_with("lb-replaced: ") && line.len() < 256));
        let command = warnings.iter().find(|line| line.contains("kubectl"));
        match command {
            Some(line) => assert!(line.ends_with(&format!("{ID}={id}")), "{line}"),
            None => webhook.await_log(&["\"undo\":\"kubectl annotate", &id]),
        }
        shapes.insert((warnings.len(), command.is_some()));
    }
    assert_eq!(shapes, [(1, true), (2, true), (2, false)].into());
}

#[test]
fn a_policy_with_thousands_of_ports_is_still_judged() {
    let rules = (0..24).map(|rule| {
        let ports: Vec<_> = (0..100).map(|at| json!({"port": 1 + 200 * rule + 2 * at})).collect();
        json!({"from": [{"podSelector": {"matchLabels": {"app": "w"}}}], "ports": ports})
    });
    let spec =
        json!({"podSelector": {"matchLabels": {"app": "w"}}, "ingress": rules.collect::<Vec<_>>()});
    let mut body: Value = serde_json::from_str(&review(ZOOKEEPER)).unwrap();
    body["request"]["object"]["spec"] = spec;
    let response = Webhook::standalone("").review("/validate", &body.to_string());
    assert!(denial(&response).starts_with("return-path-missing"));
}

#[test]
fn a_flood_of_findings_makes_a_bounded_reply() {
    let webhook = Webhook::standalone("");
    let with_peers = |count: u32, protocol: &str| {
        let rules = (0..count).map(|n| {
            let labels = json!({"app.kubernetes.io/instance": "zookeepertest", "release": format!("{n:063}")});
            json!({"from": [{"podSelector": {"matchLabels": labels}}], "ports": [{"port": 1, "protocol": protocol}]})
        });
        let body = edited_review(ZOOKEEPER, |r| r["object"]["spec"]["ingress"] = rules.collect());
        webhook.review("/validate", &body)
    };
    assert_contains(denial(&with_peers(50, "TCP")), &["And 40 more under return-path-missing"]);
    let warnings = with_peers(50, "UDP")["warnings"].take();
    let lengths =
        warnings.as_array().unwrap().iter().map(|warning| warning.as_str().unwrap().len());
    assert!(lengths.clone().all(|length| length < 256) && lengths.sum::<usize>() < 4096);

    let response = with_peers(5000, "TCP");
    assert_eq!(response["allowed"], true);
    assert_contains(
        response["warnings"][0].as_str().unwrap(),
        &["return-path-missing: ", "work budget"],
    );
}
