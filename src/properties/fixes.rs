//! Fixes and repairs, taken from their JSON and carried out with a library.

use base64::Engine;
use fastrand::Rng;
use serde_json::{Value, json};

use super::oracle::{self, list};
use super::{
    HOME, cluster, config, id, is_denied, judge_stored, judge_write, object, policy, random_set,
};
use crate::config::Config;
use crate::engine::{self, Change, ChangeSet, Ruling, Step};
use crate::formats::review::Review;
use crate::reach::closure::closes_nothing;
use crate::reach::{Budget, View};
use crate::render::Item;
use crate::render::admission::{Hook, respond};

/// A random write onto a random set: a create, or an update of the first policy.
#[derive(Clone, serde::Serialize)]
struct World {
    stored: Vec<Value>,
    index: usize,
    written: Value,
}

impl World {
    fn random(seed: u64) -> Self {
        let mut stored = random_set(seed, true);
        let written = random_set(!seed, true).remove(0);
        stored.truncate(Rng::with_seed(seed).usize(0..6));
        let index = if seed.is_multiple_of(3) { 0 } else { stored.len() };
        Self { stored, index, written }
    }

    fn after(&self) -> Vec<Value> {
        let mut specs = self.stored.clone();
        specs.resize(specs.len().max(self.index + 1), Value::Null);
        specs[self.index] = self.written.clone();
        specs
    }

    /// Makes each edit, and checks that it is admitted and closes nothing.
    fn follow(&mut self, fix: &Value, config: &Config, seed: u64) {
        let patched = |index, spec: &Value, patch: &Value| {
            let mut whole = object(index, spec);
            json_patch::patch(
                &mut whole,
                &serde_json::from_value::<json_patch::Patch>(patch.clone()).unwrap(),
            )
            .unwrap();
            whole["spec"].take()
        };
        let is_create = self.index == self.stored.len();
        let written_name = format!("p{}", self.index);
        for edit in list(&fix["edits"]) {
            let earlier = self.clone();
            if edit["name"] == written_name {
                self.written = patched(self.index, &self.written, &edit["patch"]);
                if earlier.stored.get(self.index) == Some(&earlier.written) {
                    self.stored[self.index] = self.written.clone();
                }
            } else {
                let index = edit["name"].as_str().map_or(self.stored.len(), |name| {
                    name.trim_start_matches('p').parse().unwrap()
                });
                let spec = match self.stored.get(index) {
                    Some(old) => patched(index, old, &edit["patch"]),
                    None => edit["create"]["spec"].clone(),
                };
                assert_eq!(
                    judge_write(&self.stored, index, &spec, config).denials().count(),
                    0,
                    "seed {seed}: {edit}"
                );
                self.stored.resize(self.stored.len().max(index + 1), Value::Null);
                self.stored[index] = spec;
                self.index = if is_create { self.stored.len() } else { self.index };
            }
            assert_eq!(oracle::lost(&earlier.stored, &self.stored), [""; 0], "seed {seed}: {edit}");
            assert_eq!(
                oracle::lost(&earlier.after(), &self.after()),
                [""; 0],
                "seed {seed}: {edit}"
            );
        }
    }
}

fn fixes(ruling: &Ruling) -> Vec<Value> {
    list(&json!(Item::from(ruling.clone()))["fixes"]).to_vec()
}

#[test]
fn every_denial_has_a_fix_that_is_admitted_and_closes_nothing() {
    let (config, mut denials, mut with_other_objects) = (config(""), 0, 0);
    for seed in 0..15_000 {
        let mut world = World::random(seed);
        for round in 0.. {
            let verdict = judge_write(&world.stored, world.index, &world.written, &config);
            let Some(denial) = verdict.denials().next() else { break };
            assert!(round < 8 && !denial.fixes.is_empty(), "seed {seed}: {}", json!(world));
            let others: Vec<_> =
                verdict.denials().skip(1).map(|other| &other.finding.identity).collect();
            for fix in fixes(denial) {
                let mut fixed = world.clone();
                fixed.follow(&fix, &config, seed);
                let left = judge_write(&fixed.stored, fixed.index, &fixed.written, &config);
                assert!(
                    left.denials().all(|other| others.contains(&&other.finding.identity)),
                    "seed {seed}: {fix}"
                );
                with_other_objects += usize::from(fixed.stored != world.stored);
            }
            world.follow(&fixes(denial)[0], &config, seed);
            denials += 1;
        }
    }
    assert!(denials > 300 && with_other_objects > 40, "{denials}, {with_other_objects}");
}

#[test]
fn the_fixes_of_warnings_close_nothing_and_bring_no_denial() {
    let (config, mut followed) = (config(""), std::collections::BTreeSet::new());
    for seed in 0..3000 {
        let world = World::random(seed);
        let verdict = judge_write(&world.stored, world.index, &world.written, &config);
        for ruling in verdict.rulings.iter().filter(|_| !is_denied(&verdict)) {
            let is_home = |edit: &Value| {
                edit["namespace"] == HOME || edit["create"]["metadata"]["namespace"] == HOME
            };
            for fix in fixes(ruling).iter().filter(|fix| list(&fix["edits"]).iter().all(is_home)) {
                // A write that only draws a warning is stored.
                let mut fixed = World { stored: world.after(), ..world.clone() };
                fixed.follow(fix, &config, seed);
                assert!(
                    !is_denied(&judge_write(&fixed.stored, fixed.index, &fixed.written, &config)),
                    "seed {seed}: {fix}"
                );
                followed.insert(ruling.rule.id.0);
            }
        }
    }
    assert!(followed.len() >= 6, "{followed:?}");
}

#[test]
fn closing_nothing_agrees_with_the_oracle() {
    let (config, budget, mut harmless) = (config(""), Budget::unlimited(), 0);
    for seed in 0..2500 {
        let world = World::random(seed);
        let states = [cluster(&world.stored), cluster(&world.after())];
        let said = closes_nothing(
            states.each_ref().map(|own| View::new(own, &config, &budget)),
            &id(world.index),
        );
        let lost = oracle::lost(&world.stored, &world.after());
        // The oracle has two namespaces and no outside world, and it resolves names.
        let text = json!([world.stored, world.written]).to_string();
        let is_exact =
            ["ipBlock", "namespaceSelector", "web"].iter().all(|word| !text.contains(word));
        assert!(said == lost.is_empty() || (!said && !is_exact), "seed {seed}: {lost:?} {text}");
        harmless += usize::from(said);
    }
    assert!(harmless > 200, "{harmless}");
}

#[test]
fn an_update_that_only_adds_rules_is_never_denied() {
    let (config, mut spared) =
        (config("peer-refuses-flow: deny, dns-egress-missing: deny, rules-ignored: deny"), 0);
    for seed in 0..4000 {
        let (stored, more) = (random_set(seed, true), random_set(!seed, true).remove(0));
        let mut written = stored[0].clone();
        for direction in
            ["ingress", "egress"].into_iter().filter(|one| oracle::isolates(&stored[0], one))
        {
            written[direction] =
                [list(&stored[0][direction]), list(&more[direction])].concat().into();
        }
        let verdict = judge_write(&stored, 0, &written, &config);
        assert_eq!(verdict.denials().count(), 0, "seed {seed}");
        spared += verdict.rulings.iter().filter(|ruling| ruling.is_harmless).count();
    }
    assert!(spared > 100, "{spared}");
}

#[test]
fn a_repair_only_appends_and_a_second_one_is_empty() {
    let (config, mut repairs) = (config("return-path-missing: repair"), 0);
    let patch_for = |specs: &[Value]| {
        let kind = json!({"group": "networking.k8s.io", "kind": "NetworkPolicy"});
        let body = json!({"request": {"uid": "u", "kind": kind, "operation": "CREATE", "object": object(0, &specs[0])}}).to_string();
        let verdict = judge_stored(specs, 0, &config);
        let reply =
            respond(Hook::Mutate, &Review::parse(body.as_bytes()).unwrap(), &verdict, &config)
                .unwrap();
        let encoded = serde_json::from_slice::<Value>(&reply).unwrap()["response"]["patch"].take();
        let json = base64::prelude::BASE64_STANDARD.decode(encoded.as_str()?).unwrap();
        Some(serde_json::from_slice::<json_patch::Patch>(&json).unwrap())
    };
    for seed in 0..4000 {
        let mut specs = random_set(seed, true);
        let Some(patch) = patch_for(&specs) else { continue };
        let (before, mut repaired) = (specs[0].clone(), object(0, &specs[0]));
        json_patch::patch(&mut repaired, &patch).unwrap();
        specs[0] = repaired["spec"].take();
        for (field, value) in before.as_object().unwrap() {
            assert!(
                specs[0][field] == *value
                    || (field.ends_with("gress")
                        && list(&specs[0][field]).starts_with(list(value)))
            );
        }
        assert!(patch_for(&specs).is_none(), "seed {seed}");
        repairs += 1;
    }
    assert!(repairs > 60, "{repairs}");
}

#[test]
fn each_of_many_policies_for_the_same_pods_gets_the_fix_that_it_would_get_alone() {
    let (config, mut handed_on) = (config(""), 0);
    for seed in 0..300 {
        let (mut specs, mut rng) = (random_set(seed, true), Rng::with_seed(seed));
        let first = specs[0].clone();
        specs.extend((0..14).map(|_| {
            let mut sibling =
                if rng.u8(..5) > 0 { first.clone() } else { oracle::random_spec(&mut rng, true) };
            sibling["podSelector"] = first["podSelector"].clone();
            sibling
        }));
        let objects: Vec<_> =
            specs.iter().enumerate().map(|(at, own)| (id(at), policy(at, own))).collect();
        let (stored, today) = (cluster(&specs), jiff::civil::Date::MIN);
        let judge = |changes: &[Change]| {
            engine::judge(&ChangeSet::offline(changes, today), &stored, &config)
        };
        let changes: Vec<_> =
            objects.iter().map(|(id, own)| Change::of(id, Step::Keep(own))).collect();
        let together = judge(&changes).rulings;
        for alone in changes.chunks(1).flat_map(|own| judge(own).rulings) {
            let own = together.iter().find(|own| own.fingerprint() == alone.fingerprint()).unwrap();
            assert_eq!(fixes(own).first(), fixes(&alone).first(), "seed {seed}: {}", alone.subject);
            handed_on += usize::from(own.fixes.len() < alone.fixes.len());
        }
    }
    assert!(handed_on > 50, "{handed_on}");
}
