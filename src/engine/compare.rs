//! The findings after the changes, each set beside those at the same place before them.

use std::cell::OnceCell;

use smallvec::SmallVec;

use super::blame::Changes;
use super::inspect::{Found, Lens};
use super::{Context, Step, Unfinished, Verdict, focus, precedent};
use crate::cluster::Cluster;
use crate::diagnostic::{Action, Reader};
use crate::model::object::{Object, ObjectId, Stored};
use crate::needs::Basis;
use crate::reach::{Budget, View};

/// A finding, and whether the changes bring it about.
pub struct Charge {
    pub found: Found,
    pub is_new: bool,
}

struct Comparison<'a> {
    context: Context<'a>,
    reader: Reader<'a>,
    earlier_policies: OnceCell<Cluster>,
    charges: Vec<Charge>,
}

pub(super) fn compare(context: Context, changes: &Changes, verdict: &mut Verdict) -> Vec<Charge> {
    let (Context { set, config, after, .. }, unlimited) = (context, Budget::unlimited());
    let mut written = SmallVec::<[_; 1]>::new();
    for change in set.changes {
        if let Some(object) = after.get(change.id) {
            let is_kept = matches!(change.objects(), Some(Step::Keep(_)));
            written.push((object, context.of_change(change), is_kept));
        }
    }
    let mut bystanders = Vec::new();
    if after.object_count() > written.len() {
        bystanders = focus::bystanders(View::new(after, config, &unlimited), set.changes);
        bystanders.retain(|own| changes.get(own.id).is_none());
    }
    let mut comparison = Comparison {
        context,
        reader: set.reader(),
        earlier_policies: OnceCell::new(),
        charges: Vec::new(),
    };
    let is_all_on = config.rules.values().all(|action| *action != Action::Off);
    for lens in Lens::all()
        .filter(|lens| is_all_on || lens.rules().any(|rule| context.is_on_somewhere(rule)))
    {
        for (object, own, is_kept) in written.iter().filter(|(own, ..)| lens.reads(own.id.kind)) {
            let is_off = own.under.is_some()
                && object.id.kind.is_policy()
                && !lens.rules().any(|rule| own.is_on(rule));
            if !(is_off || comparison.inspect(lens, *object, &Budget::new(set.budget), *is_kept)) {
                note_unfinished(verdict, lens, object.id, own);
            }
        }
        if bystanders.is_empty() {
            continue;
        }
        // However many bystanders there are, they may take as long as the changes themselves.
        let shared = Budget::new(set.budget.saturating_mul(set.changes.len()));
        let mut read = bystanders.iter().filter(|own| lens.reads(own.id.kind));
        if !read.all(|object| comparison.inspect(lens, *object, &shared, false))
            && let Some(change) = set.changes.first()
        {
            note_unfinished(verdict, lens, change.id, &context.of_change(change));
        }
    }
    comparison.charges
}

impl Comparison<'_> {
    /// Returns whether the budget was enough.
    fn inspect(
        &mut self,
        lens: Lens,
        object: Stored<Object>,
        budget: &Budget,
        is_kept: bool,
    ) -> bool {
        let view = View::new(self.context.after, self.context.config, budget);
        let now = lens.inspect(view, object, self.reader);
        if now.is_empty() { !budget.is_spent() } else { self.charge(now, view, is_kept) }
    }

    #[cold]
    fn charge(&mut self, now: Vec<Found>, view: View, is_kept: bool) -> bool {
        let context = self.context;
        let earlier = now.first().filter(|_| !is_kept);
        let earlier = earlier
            .map(|own| own.again(view.of(context.before()), self.reader))
            .unwrap_or_default();
        if !view.spend(now.len() * earlier.len()) {
            return false;
        }
        for mut found in now {
            let is_new = !earlier.iter().any(|old| old.covers(&found));
            if found.is_tentative && (is_kept || !precedent::was_named(context, &found)) {
                continue;
            }
            if found.lens.is_declared() && !is_new {
                found.finding.ceiling = Action::Record;
            } else if found.lens.basis() == Some(Basis::Required)
                && !is_kept
                && !precedent::was_open(context, &found, &self.earlier_policies)
            {
                found.finding.ceiling = Action::Warn;
            }
            self.charges.push(Charge { found, is_new });
        }
        true
    }
}

#[cold]
fn note_unfinished(verdict: &mut Verdict, lens: Lens, id: &ObjectId, context: &Context) {
    for rule in lens.rules().filter(|rule| context.is_on(rule)) {
        if !verdict.unfinished.iter().any(|told| told.rule == rule.id && told.subject == *id) {
            verdict.unfinished.push(Unfinished { rule: rule.id, subject: id.clone() });
        }
    }
}
