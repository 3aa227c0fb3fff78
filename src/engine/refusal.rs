//! A refusal is not safe by itself: the pods go without whatever the policy was meant to give them.

use super::{Context, Held, Ruling, Step, holds};
use crate::model::acl::Direction;
use crate::model::object::{Object, ObjectId, Stored};
use crate::reach::closure::{closes_no_flow, closes_nothing};
use crate::reach::reliance::{dependent, running};
use crate::reach::{Budget, MoreLabels, View};

/// Withdraws the refusals of a write that running pods are better off with, and says what the others
/// leave. `None` past the budget, where the refusals stand: their findings are still proved and new.
pub fn weigh(
    context: Context,
    id: &ObjectId,
    step: Step<&Object>,
    rulings: &mut [Ruling],
) -> Option<()> {
    let (budget, refused) =
        (Budget::new(context.set.budget), context.after.with(id, step.before()));
    let [refused, after] =
        [&refused, context.after].map(|cluster| View::new(cluster, context.config, &budget));
    // Such an update may be the repair of an outage.
    let closes_none = step.before().is_some() && closes_no_flow([refused, after], id);
    let excuse = if closes_none {
        Some("this change closes nothing")
    } else {
        for_running_pods(context, id, step, after)
    };
    let excuse = excuse.filter(|_| !budget.is_spent());
    let aftermath = excuse
        .is_none()
        .then(|| aftermath(context, id, [refused, after]))
        .filter(|_| !budget.is_spent());
    for ruling in rulings.iter_mut().filter(|ruling| ruling.is_refusal()) {
        match excuse {
            Some(excuse) => ruling.excuse(excuse),
            None => ruling.aftermath.clone_from(&aftermath),
        }
    }
    (!budget.is_spent()).then_some(())
}

/// The write is set against what is stored, since the rest of its folder may come after it.
fn for_running_pods(
    context: Context,
    id: &ObjectId,
    step: Step<&Object>,
    view: View,
) -> Option<&'static str> {
    let (stored, written) = (context.before(), context.before().with(id, step.after()));
    let [without, with] = [stored, &written].map(|cluster| view.of(cluster));
    let mut subjects = [step.before(), step.after()]
        .into_iter()
        .flatten()
        .flat_map(|item| Stored { id, item }.acls());
    subjects.any(|acl| !running(with, &id.namespace, &acl.subject).is_empty()).then_some(())?;
    if dependent(id, [without, with], None).is_none() {
        return Some("it closes nothing for the pods that are running");
    }
    // An update that takes a way back away is refused, unless it gives back what another write has just taken.
    let is_relied_on = match step.before() {
        None => dependent(id, [with, without], None).is_some(),
        Some(_) => holds::gives_back(context, id, [with, without]),
    };
    // A write that would end an outage was refused for lack of this one.
    let is_awaited = || {
        let (own, others): (Vec<&Held>, Vec<_>) =
            context.set.recent.held.iter().partition(|own| own.id == *id);
        !own.is_empty()
            && others.iter().any(|other| {
                let whole = written.with(&other.id, Some(&other.policy));
                holds::gives_back(context, &other.id, [view.of(&whole), with])
            })
    };
    let is_midway = || {
        let mut earlier = stored.clone();
        context
            .set
            .recent
            .superseded
            .iter()
            .for_each(|(other, old)| earlier.set(other, old.as_ref()));
        matches!(step, Step::Create(new) if holds::fears_lookups(id, new))
            && holds::lost_lookups(&id.namespace, [view.of(&earlier), without]).is_some()
    };
    (is_relied_on || is_midway() || is_awaited())
        .then_some("running pods would be cut off without it")
}

fn aftermath(context: Context, id: &ObjectId, [refused, after]: [View; 2]) -> String {
    let mut judged = context.set.changes.iter().filter(|change| change.id.kind.is_judged());
    let is_alone = judged.nth(1).is_none();
    let opening = if is_alone {
        "While this is refused"
    } else {
        "If this is refused and the rest is applied"
    };
    let unchanged = format!("{opening}, the stored policies stay in force.");
    let Some(new) = after.cluster.network_policy(&id.namespace, &id.name) else { return unchanged };
    let members = refused.members(&id.namespace, &new.subject, MoreLabels::None);
    let stays_open =
        |own: &Direction| new.isolates(*own) && members.iter().any(|pod| !pod.is_isolated(*own));
    let unisolated: Vec<_> =
        Direction::BOTH.into_iter().filter(stays_open).map(Direction::field).collect();
    let mut states = Vec::new();
    if !unisolated.is_empty() {
        let is_sure = after.cluster.knows_policies(&id.namespace) && !new.subject.is_empty();
        let doubt = if is_sure { "" } else { ", unless another selects them" };
        states.push(format!(
            "stay unisolated, with no policy on their {}{doubt}",
            unisolated.join(" and ")
        ));
    }
    if !closes_nothing([after, refused], id) {
        states.push("stay cut off from whatever only this policy allows".to_owned());
    }
    if states.is_empty() {
        return unchanged;
    }
    format!(
        "{opening}, {} {}.",
        after.describe(context.set.reader(), &id.namespace, &new.subject),
        states.join(", and ")
    )
}
