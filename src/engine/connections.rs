//! Judging what a change set does to connections: find, compare with before, blame, and act.

use std::collections::BTreeMap;

use super::blame::Changes;
use super::compare::{Charge, compare};
use super::siblings::Siblings;
use super::{Change, Context, Held, Ruling, Step, Verdict, fixes, overlap, refusal};
use crate::diagnostic::{Action, Certainty, FieldPath};
use crate::model::kind::Kind;
use crate::model::object::{Object, ObjectId};
use crate::needs::Basis;
use crate::rules;
use crate::text::plain;

pub(super) fn judge(context: Context, verdict: &mut Verdict) {
    let declares = |change: &Change| matches!(change.objects().and_then(Step::after), Some(Object::Workload(own)) if own.annotations.is_some());
    if !(context.after.has_policies() || context.set.changes.iter().any(declares))
        || context.set.changes.iter().all(|change| change.objects().is_none())
    {
        return;
    }
    let changes = Changes::of(context.set);
    let charges = compare(context, &changes, verdict);
    if !charges.is_empty() {
        blame_and_act(context, &changes, charges, verdict);
    }
}

#[cold]
fn blame_and_act<'a>(
    context: Context<'a>,
    changes: &Changes<'a>,
    all: Vec<Charge>,
    verdict: &mut Verdict,
) {
    let mut charges = BTreeMap::<ObjectId, Vec<Charge>>::new();
    let blamed = all.into_iter().filter_map(|charge| {
        let subject = changes.blame(context, &charge)?;
        let is_service_edit = || {
            let step = changes.get(&subject).and_then(|own| own.objects());
            charge.is_new
                && subject.kind == Kind::Service
                && step.is_some_and(|own| own.before().is_some())
        };
        (!charge.found.finding.needs_a_service_edit || is_service_edit()).then_some(())?;
        let own = context
            .of(&subject, [None, context.after.get(&subject).and_then(|own| own.item.labels())]);
        let action = own.severity(charge.found.rule, &charge.found.finding);
        Some((subject, charge, action))
    });
    for (subject, charge, _) in overlap::most_specific(blamed.collect()) {
        charges.entry(subject).or_default().push(charge);
    }
    let mut siblings = Siblings::default();
    for (subject, charges) in charges {
        let rulings =
            act(context, &subject, changes.get(&subject), charges, &mut siblings, verdict);
        verdict.add(rulings);
    }
}

fn act(
    context: Context,
    subject: &ObjectId,
    change: Option<Change>,
    charges: Vec<Charge>,
    siblings: &mut Siblings,
    verdict: &mut Verdict,
) -> Vec<Ruling> {
    let step = change
        .and_then(|own| own.objects())
        .or_else(|| Some(Step::Keep(context.after.get(subject)?.item)));
    let Some(step) = step else { return Vec::new() };
    let context = context.of_change(&Change::of(subject, step));
    let charges = distinct(context, subject, charges);
    let mut rulings: Vec<_> =
        charges.iter().map(|charge| rule_on(context, subject, step, charge)).collect();
    if subject.kind == Kind::NetworkPolicy
        && !matches!(step, Step::Keep(_))
        && rulings.iter().any(Ruling::is_refusal)
    {
        verdict.lacks_proofs |= refusal::weigh(context, subject, step, &mut rulings).is_none();
    }
    verdict.lacks_proofs |=
        fixes::prove(context, subject, step, &charges, &mut rulings, siblings).is_none();
    rulings
}

/// In the order of the rules. Several objects may show the same fault, and the subject's own words come first.
fn distinct(context: Context, subject: &ObjectId, mut charges: Vec<Charge>) -> Vec<Charge> {
    charges.retain(|own| context.is_on(own.found.rule));
    charges.sort_by_cached_key(|Charge { found, is_new }| {
        (rules::position(found.rule.id), found.owner() != subject, !is_new)
    });
    let mut kept = Vec::<Charge>::new();
    let mut identities = std::collections::HashSet::new();
    for charge in charges {
        let Charge { found, is_new } = &charge;
        let is_told = || {
            let mut recent = kept.iter().rev().take(MOST_COMPARED);
            found.site.kind.is_policy()
                && recent.any(|own| own.is_new >= *is_new && own.found.covers(found))
        };
        if identities.insert((
            found.rule.id,
            found.finding.identity.clone(),
            found.finding.certainty as u8,
            *is_new,
        )) && !is_told()
        {
            kept.push(charge);
        }
    }
    kept
}

/// A finding within a wider one is left out if it is this near to it.
const MOST_COMPARED: usize = 64;

fn rule_on(
    context: Context,
    subject: &ObjectId,
    step: Step<&Object>,
    Charge { found, is_new }: &Charge,
) -> Ruling {
    let (mut finding, owner) = (found.finding.clone(), found.owner());
    if owner != subject {
        finding.field = FieldPath::Object;
    }
    if found.lens.is_declared() {
        if owner != subject && subject.kind.is_policy() {
            let state = if step.after().is_some() { "with this" } else { "without" };
            finding.cause = format!("{state} {}, {}", plain(&subject.name, 32), finding.cause);
        }
    } else if owner != subject {
        let home = if owner.namespace == subject.namespace {
            String::new()
        } else {
            format!("{}/", plain(&owner.namespace, 63))
        };
        finding.cause = format!(
            "for {} {}{}, {}",
            if owner.kind.is_policy() { "policy" } else { owner.kind.name() },
            home.trim_start_matches('/'),
            plain(&owner.name, 63),
            finding.cause
        );
    }
    // Policies must be deletable in any order, and those of other kinds are never denied.
    let is_deniable = if found.lens.basis() == Some(Basis::Required) {
        subject.kind == Kind::NetworkPolicy || !subject.kind.has_acls()
    } else {
        subject.kind == Kind::NetworkPolicy
            && (step.after().is_some() || context.set.user.is_none())
    };
    if !is_deniable {
        finding.ceiling = finding.ceiling.min(Action::Warn);
    }
    if !is_new
        && finding.certainty == Certainty::Yes
        && context.severity(found.rule, &finding).blocks()
    {
        finding.cause += " (as before this write)";
    }
    // Two policies may each be refused for lack of the other.
    let is_awaited = |held: &Held| {
        context.finds(found, &context.after.with(&held.id, Some(&held.policy)), true) == Some(false)
    };
    if !found.rule.can_repair
        && context.set.recent.held.iter().any(|held| held.id != *subject && is_awaited(held))
    {
        finding.ceiling = finding.ceiling.min(Action::Warn);
        finding.cause += " (not denied: a policy that was just refused would mend this)";
    }
    let allow = step.after().or(step.before()).and_then(Object::allow);
    let declarer = context.after.get(&found.site).filter(|own| !own.id.kind.is_policy());
    let allow = [allow, declarer.and_then(|own| own.item.allow())]
        .into_iter()
        .flatten()
        .find(|own| own.contains(found.rule.id.0));
    let mut ruling = context.rule_on(subject, allow, found.rule, finding, *is_new);
    ruling.is_about_a_connection =
        found.lens.basis().is_some_and(|own| own != Basis::Replies) && !found.site.kind.is_policy();
    if context.after.failed_to_read(&subject.namespace) {
        ruling.soften("a policy in this namespace cannot be read");
    }
    // Policies of other kinds may soften a denial, and never create one.
    if ruling.action.blocks()
        && [context.after, context.before()].iter().any(|own| own.has_other_policies())
    {
        let finds = |cluster| context.finds(found, cluster, false);
        if finds(context.after) != Some(true)
            || (!matches!(step, Step::Keep(_)) && finds(context.before()) != Some(false))
        {
            ruling.soften("it rests on a policy of another kind");
        }
    }
    ruling
}
