//! Which change a finding is charged to: the edit without which it would not be there.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::compare::Charge;
use super::inspect::{Found, Lens};
use super::{Change, ChangeSet, Context, Step, focus};
use crate::model::object::{Object, ObjectId};
use crate::model::peer::Group;
use crate::reach::{Budget, View};

/// Beyond this many, a finding stays where it was seen.
const MOST_SUSPECTS: usize = 16;

pub struct Changes<'a> {
    /// In order of id.
    all: Vec<Change<'a>>,
    /// By namespace, each edit with a group of pods that it bears on.
    edits: OnceCell<BTreeMap<String, Vec<(Change<'a>, Group)>>>,
}

impl<'a> Changes<'a> {
    pub fn of(set: &ChangeSet<'a>) -> Self {
        let mut all = set.changes.to_vec();
        all.sort_unstable_by_key(|change| change.id);
        Self { all, edits: OnceCell::new() }
    }

    pub fn get(&self, id: &ObjectId) -> Option<Change<'a>> {
        self.all.get(self.all.binary_search_by_key(&id, |change| change.id).ok()?).copied()
    }

    /// `None` where the finding is nobody's business here.
    pub fn blame(
        &self,
        context: Context<'a>,
        Charge { found, is_new }: &Charge,
    ) -> Option<ObjectId> {
        let step = |id| self.get(id).and_then(|change| change.objects());
        let (owner, is_about_its_text) =
            (found.owner(), found.site == *found.owner() || found.finding.extent.is_none());
        match (step(owner), step(&found.site)) {
            // A connection that was closed already is not the writer's business.
            _ if found.lens.is_declared() && !is_new && context.set.user.is_some() => None,
            (Some(Step::Create(_)), _) | (_, Some(Step::Keep(_))) => Some(owner.clone()),
            // A writer hears only of what the write causes, and of faults in its own words.
            (Some(_), _) if !is_new => {
                (context.set.user.is_none() || is_about_its_text).then(|| owner.clone())
            }
            _ if !is_new => None,
            _ => {
                let culprit = self.culprit(context, found)?;
                let has_lost_pods =
                    culprit.id.kind.is_workload() && culprit.objects()?.after().is_none();
                (!has_lost_pods).then(|| culprit.id.clone())
            }
        }
    }

    fn culprit(&self, context: Context<'a>, found: &Found) -> Option<Change<'a>> {
        if let [only] = self.all[..] {
            return Some(only);
        }
        let suspects = self.suspects(context, found);
        let is_cause = |suspect: &&Change| {
            let reverted =
                context.after.with(suspect.id, suspect.objects().and_then(Step::<&Object>::before));
            context.finds(found, &reverted, true) == Some(false)
        };
        // Where no one edit causes it, the first that bears on it answers.
        let culprit = if suspects.len() > 1 { suspects.iter().find(is_cause) } else { None };
        culprit
            .or(suspects.first())
            .copied()
            .or_else(|| self.all.iter().copied().find(Change::is_edit))
    }

    /// The owner, then policies that bear on the ends, and then the rest.
    fn suspects(&self, context: Context<'a>, found: &Found) -> Vec<Change<'a>> {
        let budget = Budget::unlimited();
        let view = View::new(context.after, context.config, &budget);
        let edits = self.edits.get_or_init(|| {
            let mut edits = BTreeMap::<_, Vec<_>>::new();
            for change in self.all.iter().filter(|change| change.is_edit()) {
                for group in change
                    .objects()
                    .into_iter()
                    .flat_map(|step| focus::groups(view, change.id, step))
                {
                    edits.entry(group.namespace.clone()).or_default().push((*change, group));
                }
            }
            edits
        });
        let own = [found.owner(), &found.site]
            .into_iter()
            .filter_map(|id| self.get(id))
            .filter(Change::is_edit);
        let mut suspects: Vec<_> = own.collect();
        let is_plain = matches!(found.lens, Lens::Text(_))
            || suspects.first().is_some_and(|own| own.id == found.owner());
        if is_plain && let Some(first) = suspects.first() {
            let reverted =
                context.after.with(first.id, first.objects().and_then(Step::<&Object>::before));
            if context.finds(found, &reverted, true) == Some(false) {
                return vec![*first];
            }
        }
        let mut ends: Vec<_> = found
            .finding
            .extent
            .iter()
            .flat_map(|own| [&own.server, &own.client])
            .flatten()
            .cloned()
            .collect();
        let site = context
            .after
            .get(&found.site)
            .map(|own| focus::groups(view, own.id, Step::Create(own.item)));
        ends.extend(site.into_iter().flatten());
        for end in &ends {
            let near = edits
                .get(&end.namespace)
                .into_iter()
                .flatten()
                .filter(|(_, own)| own.pods.overlaps(&end.pods));
            suspects.extend(near.map(|(change, _)| *change).take(MOST_SUSPECTS));
        }
        let mut seen = std::collections::HashSet::new();
        suspects.retain(|own| seen.insert(own.id));
        suspects.sort_by_key(|own| (own.id != found.owner(), !own.id.kind.is_policy()));
        suspects
    }
}
