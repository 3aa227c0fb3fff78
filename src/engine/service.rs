//! Judging the Services of a change set, and proving their fixes.

use std::sync::LazyLock;

use super::{Change, Context, IdChange, Ruling, Step, Verdict};
use crate::balancer::change::{ServiceChange, ServiceState};
use crate::diagnostic::{Action, Edit, Finding, Fix, Remedy};
use crate::model::kind::Kind;
use crate::model::object::{ALLOW_ANNOTATION, ObjectId};
use crate::model::service::Service;
use crate::rules::{self, Check, Rule};

type Found = (&'static Rule, Finding);

static RULES: LazyLock<Vec<&Rule>> = LazyLock::new(|| {
    let is_for_connections =
        |own: &Check| matches!(own, Check::Need(_) | Check::Policy(_) | Check::Declaration(..));
    rules::ALL.iter().copied().filter(|rule| !rule.checks.iter().all(is_for_connections)).collect()
});

pub(super) fn judge(context: Context, verdict: &mut Verdict) {
    // A review has a Service whole only for its connections, and its balancer goes to another hook.
    let is_wanted = |change: &&Change| context.set.user.is_none() || change.objects().is_none();
    for (id, step) in context
        .set
        .changes
        .iter()
        .filter(is_wanted)
        .filter_map(|change| Some((change.id, change.services()?)))
    {
        let context = context.of(id, [step.before(), step.after()].map(|own| Some(&own?.labels)));
        let found = findings(context, id, step, Some(&mut verdict.id_changes));
        let allow = step.after().or(step.before()).and_then(|one| one.annotation(ALLOW_ANNOTATION));
        let mut rulings: Vec<_> = found
            .into_iter()
            .map(|(rule, finding)| {
                let is_new = !was_found(context, id, step, rule, &finding);
                context.rule_on(id, allow, rule, finding, is_new)
            })
            .collect();
        // A write that admission refuses leaves nothing to undo.
        let is_refused = context.set.user.is_some()
            && rulings.iter().any(|ruling| ruling.action == Action::Deny);
        let is_shown = |ruling: &Ruling| {
            context.wants_fixes(ruling) && (ruling.action.blocks() || !is_refused)
        };
        let known: Vec<_> = rulings
            .iter()
            .map(|ruling| (ruling.rule.id, ruling.finding.identity.clone()))
            .collect();
        for (ruling, own) in rulings.iter_mut().zip(&known).filter(|(ruling, _)| is_shown(ruling)) {
            let is_left = |(rule, finding): &Found| {
                let is =
                    |(id, identity): &(_, String)| rule.id == *id && finding.identity == *identity;
                is(own) || (!known.iter().any(is) && context.severity(rule, finding).blocks())
            };
            for remedy in std::mem::take(&mut ruling.finding.remedies) {
                if let Remedy::Edits(mut fix) = remedy
                    && after_fix(context, id, step, &fix)
                        .is_some_and(|left| !left.iter().any(is_left))
                {
                    // Such a fix returns to a stored setting, which could make an internal balancer public again.
                    if !ruling.rule.can_repair && ruling.outcome() == Action::Warn {
                        fix.risk("It undoes a change that may be meant.");
                    }
                    ruling.fixes.push(fix);
                }
            }
            ruling.aftermath = ruling.is_refusal().then(|| {
                [
                    "While this is refused, the ",
                    id.kind.name(),
                    " stays as it is stored, with its load balancer.",
                ]
                .concat()
            });
        }
        verdict.add(rulings);
    }
}

/// Whether the stored version has the same fault. One of an update itself is always new.
fn was_found(
    context: Context,
    id: &ObjectId,
    step: Step<&Service>,
    rule: &Rule,
    finding: &Finding,
) -> bool {
    let Step::Update { old, .. } = step else { return false };
    let state = ServiceState {
        id,
        service: old,
        user: None,
        was_refused: false,
        cluster: context.after,
        clouds: &context.config.clouds,
    };
    rule.checks.iter().any(|check| {
        matches!(check, Check::Service(check) if check(&state).iter().any(|old| old.cause.eq_ignore_ascii_case(&finding.cause)))
    })
}

fn after_fix(
    context: Context,
    id: &ObjectId,
    step: Step<&Service>,
    fix: &Fix,
) -> Option<Vec<Found>> {
    let mut fixed = step.after()?.clone();
    fix.edits.iter().flat_map(Edit::operations).for_each(|one| one.apply_to_service(&mut fixed));
    let step = match step {
        Step::Keep(_) => Step::Keep(&fixed),
        _ => Step::between(step.before(), Some(&fixed))?,
    };
    Some(findings(context, id, step, None))
}

fn findings(
    context: Context,
    id: &ObjectId,
    step: Step<&Service>,
    id_changes: Option<&mut Vec<IdChange>>,
) -> Vec<Found> {
    let (clouds, user) = (&context.config.clouds, context.set.user);
    let update = match step {
        Step::Update { old, new }
            if old.is_live_load_balancer() || clouds.cleanup_finalizers(old).next().is_some() =>
        {
            Some(ServiceChange::new(id, user, [old, new], clouds))
        }
        _ => None,
    };
    if let Some((changes, update)) = id_changes.zip(update.as_ref()) {
        changes.extend(update.edits().filter(|edit| edit.key.is_id()).filter_map(|edit| {
            let (key, old, new) =
                (edit.key.name.clone(), edit.old?.into(), edit.new.map(Into::into));
            Some(IdChange { key, old, new })
        }));
    }
    let mut found = Vec::new();
    let by_controller = user.is_some_and(|user| clouds.is_controller(user));
    let state = step.after().or(step.before()).map(|service| ServiceState {
        id,
        service,
        user,
        was_refused: context.set.was_refused,
        cluster: context.after,
        clouds,
    });
    for &rule in RULES.iter().filter(|rule| context.is_on(rule)) {
        for check in rule.checks {
            let findings = match (check, step, &update, &state) {
                (Check::ServiceDeletion(check), Step::Delete(_), _, Some(state)) => check(state),
                _ if by_controller || step.after().is_none() => continue,
                (Check::ServiceUpdate(check), _, Some(update), _)
                    if update.old.is_live_load_balancer() =>
                {
                    check(update)
                }
                (Check::UpdateBeforeCleanup(check), _, Some(update), _)
                    if !update.old.is_live_load_balancer() =>
                {
                    check(update)
                }
                (Check::Service(check), _, _, Some(state))
                | (Check::StoredService(check), Step::Keep(_), _, Some(state))
                    if id.kind == Kind::Service =>
                {
                    check(state)
                }
                _ => continue,
            };
            // Admission sees neither an Ingress's class parameters nor the rest of its group.
            let is_unsure =
                update.as_ref().is_some_and(|own| id.kind == Kind::Ingress || own.old.terminating);
            for finding in findings {
                found.push((rule, if is_unsure { finding.certain_if(false) } else { finding }));
            }
        }
    }
    found
}
