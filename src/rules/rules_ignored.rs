use super::policy_change::PolicyChange;
use super::{Doc, Finding, Place};
use crate::config::RuleId;
use crate::model::policy::{Direction, Policy};

pub const DOC: Doc = Doc {
    title: "A policy has rules for a direction that `policyTypes` omits",
    body: "\
The API server stores such rules and every network plugin ignores them: they neither allow nor
restrict anything. It often happens when egress rules are added to a policy whose `policyTypes` was
filled in earlier.

Add the direction to `policyTypes`, or remove the rules.",
};

pub fn check(change: &PolicyChange) -> Vec<Finding> {
    let ignores = |policy: &Policy, direction| {
        !policy.section(direction).listed && !policy.section(direction).rules.is_empty()
    };
    let idle = Direction::BOTH.into_iter().filter(|direction| ignores(change.new, *direction));
    idle.map(|direction| {
        let field = direction.field();
        let summary = format!("spec.{field} has no effect, because policyTypes omits {direction}");
        let advice = format!("Fix: add {direction} to spec.policyTypes, or remove spec.{field}.\n");
        Finding::new(RuleId::RulesIgnored, Place::Section(direction), summary, advice)
            .proved_if(!change.old().is_some_and(|old| ignores(old, direction)))
    })
    .collect()
}
