//! A fix is shown only once it has been carried out on the model: what it grants is open at both
//! ends, no step closes a flow, the finding is gone, and nothing new is denied.

use std::cell::OnceCell;

use super::compare::Charge;
use super::inspect::{Found, Lens};
use super::siblings::{Siblings, Standing};
use super::{ChangeSet, Context, Ruling, Step, disclosure};
use crate::cluster::Cluster;
use crate::config::Config;
use crate::diagnostic::{Advice, Edit, Fix, Grant, Remedy};
use crate::fix::{self, Situation};
use crate::model::acl::{Direction, Entry};
use crate::model::kind::Kind;
use crate::model::object::{Object, ObjectId, Stored};
use crate::model::peer::{Group, Peer};
use crate::reach::{Budget, View};

/// Proving the fixes of one object may take as long as this many rules.
const BUDGETS: usize = 4;
/// A fix may bring a denial whose own fix it then takes in, this many times.
const MOST_ADDITIONS: usize = 4;

#[derive(Clone, Copy)]
struct Proof<'a> {
    context: Context<'a>,
    situation: Situation<'a>,
    precedes_write: bool,
    /// The finding to mend, and its place among the write's others.
    found: Option<(usize, &'a Found)>,
}

/// Gives each ruling the fixes that hold. `None` if the budget ran out before all were tried.
pub fn prove(
    context: Context,
    written: &ObjectId,
    step: Step<&Object>,
    charges: &[Charge],
    rulings: &mut [Ruling],
    siblings: &mut Siblings,
) -> Option<()> {
    let (Context { set, config, .. }, is_kept) = (context, matches!(step, Step::Keep(_)));
    let is_refused = !is_kept && rulings.iter().any(Ruling::is_refusal);
    let refused = is_refused.then(|| context.after.with(written, step.before()));
    let standing = match (is_kept, is_refused) {
        (true, _) => Standing::Kept,
        (_, true) => Standing::Refused,
        _ => Standing::Admitted,
    };
    // A waiting writer gets as many fixes as one budget proves.
    let (shared, mut is_finished) = (Budget::new(set.budget.saturating_mul(BUDGETS)), true);
    for (serial, (Charge { found, .. }, ruling)) in charges.iter().zip(rulings).enumerate() {
        let own = Budget::new(set.budget.saturating_mul(BUDGETS));
        let after =
            View::new(context.after, config, if set.user.is_some() { &shared } else { &own });
        let before = (!is_kept).then(|| after.of(context.before()));
        let stored = refused.as_ref().map_or(after, |cluster| after.of(cluster));
        let situation = Situation { after, stored, before, written, reader: set.reader() };
        if let Some(text) = found.finding.grants().find_map(|grant| fix::obstacle(after, grant)) {
            ruling.finding.advice = vec![Advice { text: text.into(), commands: Vec::new() }];
        } else if context.wants_fixes(ruling) {
            let proof = Proof {
                context,
                situation,
                precedes_write: is_refused,
                found: Some((serial, found)),
            };
            let prove = || found.finding.remedies.iter().flat_map(|own| proof.fixes(own)).collect();
            ruling.fixes = siblings.fixes(context, (written, standing), found, prove);
            ruling
                .fixes
                .iter_mut()
                .for_each(|fix| disclosure::limit(situation, found.owner(), fix));
            is_finished &= !after.is_spent();
        }
        if ruling.fixes.is_empty()
            && !found.owner().kind.eq(&Kind::NetworkPolicy)
            && ruling.finding.advice.is_empty()
        {
            ruling.finding.advice.extend(
                in_words(situation, found)
                    .map(|text| Advice { text: text.into(), commands: Vec::new() }),
            );
        }
    }
    is_finished.then_some(())
}

/// The fixes that open these grants in a cluster as it stands.
pub fn prove_grants(
    cluster: &Cluster,
    config: &Config,
    today: jiff::civil::Date,
    near: &ObjectId,
    remedy: &Remedy,
) -> Vec<Fix> {
    let (set, before) = (&ChangeSet::offline(&[], today), &OnceCell::new());
    let context = Context::new(set, config, cluster, before, cluster);
    let budget = Budget::new(set.budget.saturating_mul(BUDGETS));
    let after = View::new(cluster, config, &budget);
    let situation =
        Situation { after, stored: after, before: None, written: near, reader: set.reader() };
    Proof { context, situation, precedes_write: false, found: None }.fixes(remedy)
}

impl<'a> Proof<'a> {
    fn fixes(self, remedy: &'a Remedy) -> Vec<Fix> {
        let candidates = fix::candidates(self.situation, remedy, self.serial()).into_iter();
        let mut fixes: Vec<_> = candidates.filter_map(|fix| self.complete(fix, remedy)).collect();
        // A policy of its own is for whoever cannot edit the written one.
        let edits_written =
            |fix: &Fix| fix.edits.iter().any(|edit| edit.target() == self.situation.written);
        fixes.dedup_by(|later, _| edits_written(later));
        fixes.sort_by_key(|fix| !fix.is_safe());
        fixes
    }

    fn serial(self) -> usize {
        self.found.map_or(0, |(serial, _)| serial)
    }

    fn complete(self, mut fix: Fix, remedy: &Remedy) -> Option<Fix> {
        let Situation { after, written, .. } = self.situation;
        let is_new = |edit: &Edit| matches!(edit, Edit::Create { .. });
        fix.precedes_write = self.precedes_write;
        for _ in 0..=MOST_ADDITIONS {
            // A patch that closes nothing is never denied. A new policy may be, so it comes when the others are there.
            fix.edits.sort_by_key(|edit| match remedy {
                Remedy::Allow { .. } if !self.precedes_write => (false, is_new(edit)),
                Remedy::Allow { .. } => (edit.target() == written, is_new(edit)),
                Remedy::Edits(_) => (edit.target() == written, false),
            });
            let steps = fix::carry_out(self.situation, &fix)?;
            let [stored, fixed] = steps.last()?;
            let situation = Situation {
                after: after.of(fixed),
                stored: after.of(stored),
                before: None,
                ..self.situation
            };
            let grants: &[Grant] =
                if let Remedy::Allow { grants, .. } = remedy { grants } else { &[] };
            grants.iter().all(|grant| fix::opens(situation.after, after, grant)).then_some(())?;
            let left = self.found.and_then(|(_, found)| {
                let mut again = found.again(situation.after, situation.reader).into_iter();
                let is_it = |own: &Found| {
                    own.rule.id == found.rule.id && own.finding.identity == found.finding.identity
                };
                again.find(|own| is_it(own) && own.finding.ceiling >= found.finding.ceiling)
            });
            let Some(rest) =
                left.or_else(|| self.brought([after, situation.after], fix.edits.iter()))
            else {
                let is_refused = fix.edits.iter().zip(&steps).any(|(edit, [stored, _])| {
                    is_new(edit)
                        && self
                            .brought([self.situation.stored, after.of(stored)], [edit].into_iter())
                            .is_some()
                });
                return (!is_refused && !after.is_spent()).then_some(fix);
            };
            let more = fix::candidates(situation, rest.finding.remedies.first()?, self.serial())
                .into_iter()
                .next()?;
            if !rest
                .finding
                .grants()
                .all(|more| grants.iter().any(|own| more.is_between_ends_of(own)))
            {
                fix.risk("It opens the range for replies among further pods too.");
            }
            if !more.title.starts_with(&*fix.title) && !fix.title.starts_with(&*more.title) {
                fix.note(format!("It must also {}, or the result would be denied.", more.title));
            }
            more.notes.into_iter().for_each(|note| fix.note(note));
            more.edits.into_iter().for_each(|edit| fix.push(edit));
            fix.is_automatic &= more.is_automatic;
            more.risks.into_iter().for_each(|risk| fix.risk(risk));
            fix.is_wider |= more.is_wider;
        }
        None
    }

    /// A finding that would be denied, and that is there only with these edits. They only ever open,
    /// so it can only be in a policy for the same pods.
    fn brought<'e>(
        self,
        [from, to]: [View; 2],
        edits: impl Iterator<Item = &'e Edit>,
    ) -> Option<Found> {
        let edited = edits.filter_map(|edit| Some((to.cluster.get(edit.target())?, edit)));
        let edited =
            edited.flat_map(|(object, edit)| object.acls().map(move |acl| (acl, edit.entries())));
        // Another policy's flow is opened only where the edit supplies its other end.
        let is_completed = |own: &Stored<Object>, added: &[(Direction, &Entry)]| {
            let shares_ports = |one: &Entry, other: &Entry| {
                !one.named_ports.is_empty()
                    || !other.named_ports.is_empty()
                    || one.ports.meets(&other.ports)
            };
            added.is_empty()
                || added.iter().any(|(direction, entry)| {
                    own.acls().any(|acl| {
                        acl.stateless
                            || acl
                                .entries(direction.opposite())
                                .iter()
                                .any(|other| shares_ports(entry, other))
                    })
                })
        };
        let is_near = |own: &Stored<Object>, acl: Stored<crate::model::acl::Acl>| {
            own.acls().any(|other| {
                other.selectors().any(|pods| {
                    acl.subject.selects_part_of(pods) || pods.selects_part_of(&acl.subject)
                })
            })
        };
        let near = edited.flat_map(|(acl, added)| {
            let policies = to.cluster.policies_around(&acl.id.namespace, &acl.subject).into_iter();
            policies.filter(move |own| {
                own.id.kind == Kind::NetworkPolicy
                    && (own.id == acl.id || is_completed(own, &added))
                    && is_near(own, acl)
            })
        });
        let mut near: Vec<_> = near.collect();
        near.sort_unstable_by_key(|own| own.id);
        near.dedup_by_key(|own| own.id);
        near.into_iter().find_map(|object| {
            let context = self.context.of(object.id, [None, object.labels()]);
            // The stateless mark raises the action of a rule that otherwise only records.
            let is_marked = object.acls().any(|acl| acl.stateless);
            let lenses = Lens::all()
                .filter(|lens| is_marked || lens.rules().any(|rule| context.may_block(rule)));
            let mut found = lenses.flat_map(|lens| lens.inspect(to, object, self.situation.reader));
            found.find(|own| {
                context.is_on(own.rule)
                    && context.severity(own.rule, &own.finding).blocks()
                    && !own.again(from, self.situation.reader).iter().any(|old| old.covers(own))
            })
        })
    }
}

/// For pods that only policies of other kinds select, where no NetworkPolicy is proved to work.
fn in_words(Situation { reader, .. }: Situation, found: &Found) -> Option<String> {
    let name = |party: &crate::diagnostic::Party| match (
        &party.pods,
        party.peers.as_deref().and_then(<[Peer]>::first),
    ) {
        (Some(Group { namespace, pods }), _) => {
            format!("{} in {}", reader.pods(pods), crate::text::plain(namespace, 63))
        }
        (None, Some(_)) => "the same peers".to_owned(),
        (None, None) => "everyone".to_owned(),
    };
    let sentences = found.finding.grants().map(|grant| {
        format!(
            "In {}, allow {} to reach {} on {}.",
            crate::text::plain(&found.owner().to_string(), 200),
            name(&grant.client),
            name(&grant.server),
            grant.ports
        )
    });
    Some(sentences.collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}
