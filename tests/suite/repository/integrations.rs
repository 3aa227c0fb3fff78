//! SARIF, the GitHub Action and the pre-commit hook, each by its own tool.

use std::process::Command;

use serde_json::{Value, json};

use super::checkout::{Checkout, MISSING, PEERS};
use crate::support::process::run;
use crate::support::{assert_contains, programs, project, yaml};

fn path_with_ours() -> String {
    let ours = std::path::PathBuf::from(programs::ours());
    format!("{}:{}", ours.parent().unwrap().display(), std::env::var("PATH").unwrap())
}

#[test]
fn sarif_is_valid_owns_up_to_an_error_and_has_a_fix_that_works() {
    let checkout =
        Checkout::of(&[("deploy/peers.yaml", PEERS), ("torn.yaml", "kind: NetworkPolicy\n[")]);
    let ran = checkout.tether(&format!("check {} -o sarif", checkout.scratch.path(""))).exits(2);
    let mut validator = programs::command("check-jsonschema");
    validator
        .args(["--regex-variant=python", "--schemafile"])
        .arg(project("tests/fixtures/sarif/schema.json"));
    run(validator.arg(checkout.tools.write("report.json", &ran.stdout)), "").ok();
    let report = ran.json()["runs"][0].take();
    assert_eq!(report["invocations"][0]["executionSuccessful"], false);
    for rule in report["tool"]["driver"]["rules"].as_array().unwrap() {
        assert!((20..=1024).contains(&rule["fullDescription"]["text"].as_str().unwrap().len()));
    }
    let result = &report["results"][0];
    let region = json!({"startLine": 11, "startColumn": 5, "endLine": 11, "endColumn": 12});
    let place = json!({"artifactLocation": {"uri": "deploy/peers.yaml"}, "region": region});
    assert_eq!(
        (&result["ruleId"], &result["locations"][0]["physicalLocation"]),
        (&json!(MISSING), &place)
    );
    assert_contains(
        result["message"]["text"].as_str().unwrap(),
        &["{{matchLabels: {{app: ring}}}}"],
    );

    let replacement = &result["fixes"][0]["artifactChanges"][0]["replacements"][0];
    let line =
        |end| usize::try_from(replacement["deletedRegion"][end].as_u64().unwrap()).unwrap() - 1;
    let mut lines: Vec<_> = PEERS.split_inclusive('\n').collect();
    lines.splice(
        line("startLine")..line("endLine"),
        replacement["insertedContent"]["text"].as_str(),
    );
    checkout.scratch.write("deploy/peers.yaml", lines.concat());
    assert_eq!(
        checkout.tether("check deploy -o sarif").ok().json()["runs"][0]["results"],
        json!([])
    );
}

#[test]
fn the_hook_runs_under_pre_commit() {
    let hooks = std::fs::read_to_string(project(".pre-commit-hooks.yaml")).unwrap();
    let (ours, theirs) = (
        Checkout::of(&[(".pre-commit-hooks.yaml", &hooks)]),
        Checkout::of(&[("deploy/peers.yaml", PEERS)]),
    );
    for checkout in [&ours, &theirs] {
        let commit =
            "git add . && git -c user.name=test -c user.email=test@example.com commit -qm test";
        run(Command::new("sh").args(["-c", commit]).current_dir(checkout.scratch.root()), "").ok();
    }
    let try_hook = || {
        let mut command = programs::command("pre-commit");
        command.args(["try-repo", &ours.scratch.path(""), "kube-tether-system", "--all-files"]);
        command.env("PATH", path_with_ours()).env("PRE_COMMIT_HOME", ours.tools.path("cache"));
        run(command.current_dir(theirs.scratch.root()), "")
    };
    assert_contains(&try_hook().exits(1).stdout, &[MISSING, "deploy/peers.yaml"]);
    theirs.tether("check . --fix").ok();
    assert_contains(&try_hook().ok().stdout, &["Passed"]);
}

#[test]
fn the_workflow_passes_actionlint() {
    run(programs::command("actionlint").arg(project(".github/workflows/release.yml")), "").silent();
}

#[test]
fn the_action_passes_actionlint_and_its_script_checks_the_paths() {
    let action = std::fs::read_to_string(project(".github/actions/check/action.yml")).unwrap();
    let workflow = |input| {
        format!(
            "on: push\njobs:\n  a:\n    runs-on: ubuntu-latest\n    steps:\n    - uses: ./check\n      with: {{{input}: deploy}}\n"
        )
    };
    let checkout = Checkout::of(&[("check/action.yml", &action), ("my deploy/peers.yaml", PEERS)]);
    for (input, code) in [("paths", 0), ("absent", 1)] {
        checkout.scratch.write(".github/workflows/a.yml", workflow(input));
        run(programs::command("actionlint").current_dir(checkout.scratch.root()), "").exits(code);
    }
    let steps = yaml(&action)["runs"]["steps"].take();
    let script = steps.as_array().unwrap().last().map(|step: &Value| step["run"].as_str().unwrap());
    let mut bash = Command::new("bash");
    bash.args(["-eo", "pipefail", "-c", script.unwrap()])
        .current_dir(checkout.scratch.root())
        .env("PATH", path_with_ours());
    bash.envs([
        ("PATHS", "my deploy\n"),
        ("FLAGS", "-n shop\n--verbose"),
        ("SARIF_FILE", "out.sarif"),
    ]);
    assert_contains(
        &run(&mut bash, "").exits(1).stdout,
        &["::error file=my deploy/peers.yaml,line=11"],
    );
    assert_contains(&checkout.read("out.sarif"), &["shop/peers"]);
}
