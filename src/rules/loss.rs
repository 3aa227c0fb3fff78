//! The flows that lose replies after a write, and how much of that the write itself causes.

use super::flow::{self, Flow};
use super::policy_change::PolicyChange;
use super::reply::{Damage, Grade, Trial};
use crate::cluster::view::{OverBudget, View};
use crate::model::policy::Policy;
use crate::model::selector::Selector;

/// A flow that loses replies after the write.
pub struct Loss<'a> {
    pub(super) flow: Flow<'a>,
    pub(super) damage: Damage<'a>,
    /// The worst grade that the write brings about, if it makes anything worse.
    pub(super) caused: Option<Grade>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    PeerGroups,
    BetweenGroups,
}

/// Every loss in the written policy, and those that the write causes or alters in its siblings.
pub fn losses<'a>(change: &PolicyChange<'a>, scope: Scope) -> Result<Vec<Loss<'a>>, OverBudget> {
    let mut losses = Vec::new();
    for policy in std::iter::once(change.new).chain(siblings(change, scope)?) {
        let now = damaged(change, scope, change.after, policy)?;
        let earlier = change.before.filter(|_| !now.is_empty()).and_then(|view| {
            Some(damaged(change, scope, view, view.policy(change.namespace, &policy.name)?))
        });
        let earlier = earlier.transpose()?.unwrap_or_default();
        for (flow, damage) in now {
            change.after.spend(earlier.len() + losses.len())?;
            let before = || earlier.iter().filter(|(old, _)| flow.is_within(old)).map(|(_, d)| d);
            let is_new = |protocol, grade| !before().any(|d| d.grades.get(protocol) >= Some(grade));
            let worsened =
                damage.grades.iter().filter(|(protocol, grade)| is_new(*protocol, *grade));
            let caused = worsened.map(|(_, grade)| *grade).max();
            let altered =
                damage.grade() == Some(Grade::Partial) && before().all(|old| old.gap != damage.gap);
            let told = losses.iter().any(|loss: &Loss| {
                flow.is_within(&loss.flow)
                    && loss.flow.policy.stateless == policy.stateless
                    && loss.caused >= caused
                    && loss.damage.needs == damage.needs
                    && loss.damage.grade() >= damage.grade()
            });
            if !told && (change.is_written(policy) || caused.is_some() || altered) {
                losses.push(Loss { flow, damage, caused });
            }
        }
    }
    Ok(losses)
}

fn siblings<'a>(change: &PolicyChange<'a>, scope: Scope) -> Result<Vec<&'a Policy>, OverBudget> {
    if change.before.is_none() {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    match scope {
        Scope::BetweenGroups => found.extend(change.after.policies(change.namespace)?),
        Scope::PeerGroups => {
            for version in change.versions() {
                found.extend(change.after.overlapping(change.namespace, &version.subject)?);
            }
            found.sort_unstable_by_key(|policy| &policy.name);
            found.dedup_by_key(|policy| &policy.name);
        }
    }
    found.retain(|policy| !change.is_written(policy));
    Ok(found)
}

fn damaged<'a>(
    change: &PolicyChange<'a>,
    scope: Scope,
    view: View<'a>,
    policy: &'a Policy,
) -> Result<Vec<(Flow<'a>, Damage<'a>)>, OverBudget> {
    let PolicyChange { namespace, ephemeral, .. } = *change;
    let subjects = [Some(change.new), change.old()].map(|version| version.map(|p| &p.subject));
    let touched = |group: &Selector| {
        change.is_written(policy) || subjects.iter().flatten().any(|s| s.selects_part_of(group))
    };
    let mut flows = match scope {
        Scope::PeerGroups => flow::peer_groups(view, namespace, policy, ephemeral)?,
        Scope::BetweenGroups => {
            let all = touched(&policy.subject);
            flow::between_groups(view, namespace, policy, ephemeral, |peer| all || touched(peer))?
        }
    };
    flows.retain(|flow| touched(&flow.client.pods) || touched(&flow.server.pods));
    let mut found = Vec::new();
    for flow in flows {
        let damage = Trial { view, flow: &flow, ephemeral }.damage()?;
        if damage.grade().is_some() {
            found.push((flow, damage));
        }
    }
    Ok(found)
}
