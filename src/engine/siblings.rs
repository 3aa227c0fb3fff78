//! Policies for the same pods add up, so a rule has the same effect in any of them. Where many share a
//! fault, the proof of one's fix holds for the others, and each need not be tried against all the rest.

use std::collections::HashMap;

use super::Context;
use super::inspect::Found;
use crate::config::Override;
use crate::diagnostic::{Edit, Fix, Grant, Operation, Remedy, RuleId};
use crate::model::acl::{Acl, Direction};
use crate::model::object::{ObjectId, Stored};
use crate::model::peer::Group;

/// The first policies get the other ways out as well, which do differ from one to the next.
const PROVED_IN_FULL: usize = 8;

#[derive(Default)]
pub struct Siblings(HashMap<Fault, Proved>);

/// A finding, and all that the proof of its fix asks of the policy that has it.
#[derive(PartialEq, Eq, Hash)]
struct Fault {
    rule: RuleId,
    identity: String,
    pods: Group,
    isolates: [bool; 2],
    under: Option<*const Override>,
    standing: Standing,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Standing {
    Kept,
    Admitted,
    Refused,
}

struct Proved {
    times: usize,
    grants: Vec<Grant>,
    fix: Fix,
}

impl Siblings {
    /// The fixes that `prove` finds, or the one that it has found for enough of the written policy's siblings.
    pub(super) fn fixes(
        &mut self,
        context: Context,
        (written, standing): (&ObjectId, Standing),
        found: &Found,
        prove: impl FnOnce() -> Vec<Fix>,
    ) -> Vec<Fix> {
        let acl = context.after.network_policy(&written.namespace, &written.name);
        let (Some(acl), [Remedy::Allow { grants, .. }]) = (
            acl.filter(|own| own.id == written && found.owner() == written && !own.stateless),
            &*found.finding.remedies,
        ) else {
            return prove();
        };
        let fault = Fault {
            rule: found.rule.id,
            identity: found.finding.identity.clone(),
            pods: Group::new(&written.namespace, &acl.subject),
            isolates: Direction::BOTH.map(|own| acl.isolates(own)),
            under: context.under.map(std::ptr::from_ref),
            standing,
        };
        let known = self.0.get(&fault).filter(|own| own.grants == *grants);
        let times = known.map_or(0, |own| own.times);
        if let Some(known) = known.filter(|_| times >= PROVED_IN_FULL) {
            return vec![moved_to(acl, &known.fix)];
        }
        let fixes = prove();
        if let Some(fix) = fixes.first().filter(|own| only_adds_rules_to(written, own)) {
            self.0.insert(
                fault,
                Proved { times: times + 1, grants: grants.clone(), fix: fix.clone() },
            );
        }
        fixes
    }
}

/// A wider fix names its policy.
fn only_adds_rules_to(policy: &ObjectId, fix: &Fix) -> bool {
    let [Edit::Patch { target, operations, .. }] = &*fix.edits else { return false };
    target == policy
        && !fix.is_wider
        && operations.iter().all(|own| matches!(own, Operation::AppendRule(..)))
}

fn moved_to(acl: Stored<Acl>, fix: &Fix) -> Fix {
    let operations = fix.edits.iter().flat_map(Edit::operations).cloned().collect();
    Fix { edits: vec![Edit::of_policy(acl, operations)], ..fix.clone() }
}
