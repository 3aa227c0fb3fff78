//! Carries proved fixes into the files that the objects came from.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::kustomize::{self, Tree};
use super::part::{Builder, Part};
use super::provenance::Written;
use super::{Maker, Reader, Set, Sources, repository_root, saving, walk};
use crate::diagnostic::{Edit, FieldPath, Fix, Operation};
use crate::formats::manifest::{Inventory, Location, Source, value_of};
use crate::formats::objects;
use crate::model::acl::Entry;
use crate::model::object::{ObjectId, Stored};
use crate::model::peer::Peer;
use crate::model::ports::PortRange;
use crate::model::selector::Selector;
use crate::render::file_edit::{self, Draft, Place, Splice};
use crate::render::{Item, Replacement};

pub struct Fixer<'a> {
    reader: &'a Reader<'a>,
    /// Each set, with its findings.
    judged: Vec<(&'a Set, &'a [Item])>,
    limits: Limits,
    drafts: BTreeMap<PathBuf, Draft>,
    /// For each set, by its address.
    written: HashMap<usize, Written>,
    /// The repository's other kustomizations, found when first needed.
    unchecked: Option<Vec<Tree>>,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub takes_risks: bool,
    /// Whether the stored objects were read from a cluster.
    pub is_live: bool,
    pub ephemeral: PortRange,
}

/// One fix, as edits of files.
pub struct Plan<'a> {
    pub fix: &'a Fix,
    splices: Vec<(Arc<Source>, Splice)>,
}

/// Why a fix is left to the user.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("only --unsafe-fixes makes its fix ({0})")]
    Unsafe(String),
    #[error("it would write a value from the live cluster into a file that may serve others")]
    Live,
    #[error("it comes from a template")]
    Template,
    #[error("the object to edit is not in a file that was given")]
    NoFile,
    #[error("the file has changed since it was read")]
    Changed,
    #[error(
        "the file's aliases, merge keys, repeated keys or layout would make the edit mean something else"
    )]
    Layout,
    #[error(
        "it needs a new policy, which cannot be added to a JSON file, to a list or to a file for another namespace"
    )]
    NoRoom,
    #[error("a kustomization that uses the file would not build exactly a proved fix from it")]
    Unproved,
    #[error(
        "a kustomization that was not checked also uses the file; check a folder that holds them all"
    )]
    Shared,
}

impl<'a> Fixer<'a> {
    pub fn new(reader: &'a Reader<'a>, judged: Vec<(&'a Set, &'a [Item])>, limits: Limits) -> Self {
        Self {
            reader,
            judged,
            limits,
            drafts: BTreeMap::new(),
            written: HashMap::new(),
            unchecked: None,
        }
    }

    /// The best of the finding's fixes that can be made, or what stands in the way of the best.
    pub async fn plan(&mut self, set: &Set, item: &'a Item) -> Result<Plan<'a>, Obstacle> {
        let (Limits { takes_risks, is_live, .. }, mut obstacle) = (self.limits, None);
        for fix in item.ruling.fixes.iter().filter(|fix| fix.is_safe() || takes_risks) {
            let splices = match &set.maker {
                _ if is_live && !self.is_from_files(set, fix) => Err(Obstacle::Live),
                Maker::Files => self.splices(set, &fix.edits),
                Maker::Built(_) => self.through_builders(set, fix).await,
                Maker::Template(_) => Err(Obstacle::Template),
            };
            match splices {
                Ok(splices) => return Ok(Plan { fix, splices }),
                Err(cause) => _ = obstacle.get_or_insert(cause),
            }
        }
        let risks = item.ruling.fixes.first().map(|fix| fix.risks.join(" "));
        Err(obstacle.unwrap_or(Obstacle::Unsafe(risks.unwrap_or_default())))
    }

    /// Returns each file that could not be written, with the cause. A plan that has such a file is
    /// left out whole, as far as that can be foreseen. The plans must not overlap.
    pub fn write(&self, plans: &[&Plan]) -> BTreeMap<String, String> {
        let mut failures = BTreeMap::new();
        for (source, draft, splices) in self.by_file(plans.iter().flat_map(|plan| &plan.splices)) {
            let cause = source
                .path
                .as_ref()
                .and_then(|path| saving::open(path, &draft.file).err())
                .map(|own| own.to_string());
            let cause = cause
                .or_else(|| (!draft.reads_back(&splices)).then(|| Obstacle::Layout.to_string()));
            failures.extend(cause.map(|cause| (source.name.clone(), cause)));
        }
        let whole = plans
            .iter()
            .filter(|plan| plan.files().iter().all(|name| !failures.contains_key(*name)));
        for (source, draft, splices) in self.by_file(whole.flat_map(|plan| &plan.splices)) {
            let cause = source
                .path
                .as_ref()
                .and_then(|path| saving::save(path, &draft.file, &draft.with(splices)).err());
            failures.extend(cause.map(|cause| (source.name.clone(), cause.to_string())));
        }
        failures
    }

    fn is_from_files(&mut self, set: &Set, fix: &Fix) -> bool {
        let written = self.written.entry(std::ptr::from_ref(set).addr());
        let written =
            written.or_insert_with(|| Written::in_files(&set.inventory, self.limits.ephemeral));
        fix.edits.iter().all(|edit| written.has_all_of(edit))
    }

    pub fn replacements(&self, plan: &Plan) -> Vec<Replacement> {
        let replacements =
            plan.splices.iter().filter_map(|(source, Splice { range, text, .. })| {
                let draft = self.drafts.get(source.path.as_ref()?)?;
                let (start, end) = (draft.position(range.start), draft.position(range.end));
                Some(Replacement { source: Arc::clone(source), start, end, text: text.clone() })
            });
        replacements.collect()
    }

    fn splices(
        &mut self,
        set: &Set,
        edits: &[Edit],
    ) -> Result<Vec<(Arc<Source>, Splice)>, Obstacle> {
        let mut splices = Vec::new();
        for edit in edits {
            let (Edit::Create { beside: id, .. } | Edit::Patch { target: id, .. }) = edit;
            let (Location { source, line }, path) = place(set, id, edit)?;
            let draft = self.draft(&source)?;
            let splice = match edit {
                Edit::Patch { operations, .. } => draft
                    .edit(line, path.map_or(Place::Named(id), Place::At), operations)
                    .ok_or(Obstacle::Layout),
                Edit::Create { target, acl, .. } => {
                    draft.add(line, id, target, acl).ok_or(Obstacle::NoRoom)
                }
            };
            let splice = (source, splice?);
            if meets(&splices, &splice) {
                return Err(Obstacle::Layout);
            }
            splices.push(splice);
        }
        Ok(splices)
    }

    /// A base should not gain the labels that an overlay adds, so that is tried first.
    async fn through_builders(
        &mut self,
        set: &Set,
        fix: &Fix,
    ) -> Result<Vec<(Arc<Source>, Splice)>, Obstacle> {
        let (mut spellings, mut near) = (vec![Vec::new(), fix.edits.clone()], PathBuf::new());
        for edit in &fix.edits {
            let (Edit::Create { beside: id, .. } | Edit::Patch { target: id, .. }) = edit;
            let builder = &*set.part_of(id).ok_or(Obstacle::NoFile)?.builder;
            near.clone_from(&builder.folder().real);
            spellings.first_mut().ok_or(Obstacle::NoFile)?.push(match builder {
                Builder::Kustomization(tree) => without_labels(edit, &tree.labels),
                Builder::Files(..) => edit.clone(),
                Builder::Chart(_) => return Err(Obstacle::Template),
            });
        }
        spellings.dedup();
        for edits in spellings {
            let splices = self.splices(set, &edits)?;
            let edited = self.edited(&splices);
            if self
                .unchecked(&near)
                .iter()
                .any(|other| edited.keys().any(|file| other.files.contains(file)))
            {
                return Err(Obstacle::Shared);
            }
            if self.builds_as_proved(set, fix, &edited).await {
                return Ok(splices);
            }
        }
        Err(Obstacle::Unproved)
    }

    fn unchecked(&mut self, near: &Path) -> &[Tree] {
        self.unchecked.get_or_insert_with(|| {
            let here = std::env::current_dir().ok().filter(|here| near.starts_with(here));
            let root = repository_root(near).map(Path::to_owned).or(here);
            let found =
                walk::files(root.as_slice(), &[], &mut Inventory::default()).unwrap_or_default();
            let parts = || self.judged.iter().flat_map(|(set, _)| set.parts());
            let is_checked = |other: &Tree| parts().any(|own| uses(own, [&other.file]));
            let tops = kustomize::tops(&found, &mut HashSet::new(), &mut Inventory::default());
            tops.into_iter().map(|(_, tree)| tree).filter(|tree| !is_checked(tree)).collect()
        })
    }

    /// The kustomizations and clusters that use a file of the plan.
    pub fn reach(&self, plan: &Plan) -> Vec<&str> {
        let files = || plan.splices.iter().filter_map(|(source, _)| source.path.as_ref());
        let sets =
            self.judged.iter().filter(|(set, _)| set.parts().iter().any(|own| uses(own, files())));
        sets.filter_map(|(set, _)| set.name()).collect()
    }

    /// A base is shared, and what is proved for one overlay may grant another something else.
    async fn builds_as_proved(
        &self,
        own: &Set,
        fix: &Fix,
        edited: &BTreeMap<PathBuf, Vec<u8>>,
    ) -> bool {
        for (set, items) in &self.judged {
            let parts: Vec<_> = set.parts().iter().filter(|own| uses(own, edited.keys())).collect();
            let mut after = BTreeMap::new();
            for part in &parts {
                let built = part.inventory(self.reader, &Sources::default(), edited).await;
                if built.may_hide_a_finding() {
                    return false;
                }
                after.extend(values(&built, |_| true));
            }
            if parts.is_empty() {
                continue;
            }
            let is_of_those = |id: &ObjectId| {
                set.part_of(id).is_some_and(|part| parts.iter().any(|own| std::ptr::eq(*own, part)))
            };
            let before = values(&set.inventory, is_of_those);
            let gives = |fix: &Fix| is_carried_out(fix, [&before, &after]).is_some();
            let is_proved = if std::ptr::eq(*set, own) {
                gives(fix)
            } else {
                !before.is_empty() && before == after
                    || items.iter().flat_map(|item| &item.ruling.fixes).any(gives)
            };
            if !is_proved {
                return false;
            }
        }
        true
    }

    fn draft(&mut self, source: &Source) -> Result<&Draft, Obstacle> {
        let path = source.path.as_ref().ok_or(Obstacle::NoFile)?;
        if !self.drafts.contains_key(path) {
            let draft = fs::read(path).ok().and_then(|file| Draft::new(file, &source.text));
            self.drafts.insert(path.clone(), draft.ok_or(Obstacle::Changed)?);
        }
        self.drafts.get(path).ok_or(Obstacle::NoFile)
    }

    fn edited(&self, splices: &[(Arc<Source>, Splice)]) -> BTreeMap<PathBuf, Vec<u8>> {
        let files = self.by_file(splices).into_iter();
        files
            .filter_map(|(source, draft, splices)| {
                Some((source.path.clone()?, draft.with(splices)))
            })
            .collect()
    }

    fn by_file<'s>(
        &self,
        splices: impl IntoIterator<Item = &'s (Arc<Source>, Splice)>,
    ) -> Vec<(&'s Source, &Draft, Vec<&'s Splice>)> {
        let mut by_file = BTreeMap::new();
        for (source, splice) in splices {
            by_file.entry(&source.path).or_insert((&**source, Vec::new())).1.push(splice);
        }
        let files = by_file.into_values().filter_map(|(source, splices)| {
            Some((source, self.drafts.get(source.path.as_ref()?)?, splices))
        });
        files.collect()
    }
}

impl Plan<'_> {
    /// Two names may be one file.
    pub fn identities(&self) -> impl Iterator<Item = ([u64; 2], &str)> {
        self.splices.iter().filter_map(|(source, _)| {
            Some((saving::identity(source.path.as_ref()?)?, &*source.name))
        })
    }

    pub fn files(&self) -> BTreeSet<&str> {
        self.splices.iter().map(|(source, _)| &*source.name).collect()
    }
}

/// The plans of one round, of which no two edit one object or one place in a file.
#[derive(Default)]
pub struct Round {
    objects: HashSet<ObjectId>,
    /// Of two new policies for the same pods, the second can be a rule of the first.
    subjects: HashSet<(String, Selector)>,
    /// By file and start, where each splice ends.
    edits: BTreeMap<(Option<PathBuf>, usize), usize>,
}

impl Round {
    /// Whether there was room for it.
    pub fn take(&mut self, plan: &Plan) -> bool {
        let subjects = plan.fix.edits.iter().filter_map(|edit| match edit {
            Edit::Create { target, acl, .. } => {
                Some((target.namespace.clone(), acl.subject.clone()))
            }
            Edit::Patch { .. } => None,
        });
        // New documents can stand side by side.
        let edits = plan.splices.iter().filter(|(_, own)| !own.adds_a_document());
        let is_taken = |(source, Splice { range, .. }): &(Arc<Source>, Splice)| {
            let nearest = self
                .edits
                .range((source.path.clone(), 0)..=(source.path.clone(), range.end))
                .next_back();
            nearest.is_some_and(|(_, end)| *end >= range.start)
        };
        let has_room = !plan.fix.edits.iter().any(|edit| self.objects.contains(edit.target()))
            && !subjects.clone().any(|own| self.subjects.contains(&own))
            && !edits.clone().any(is_taken);
        if has_room {
            self.objects.extend(plan.fix.edits.iter().map(|edit| edit.target().clone()));
            self.subjects.extend(subjects);
            self.edits.extend(
                edits.map(|(source, own)| ((source.path.clone(), own.range.start), own.range.end)),
            );
        }
        has_room
    }
}

fn uses<'p>(part: &Part, files: impl IntoIterator<Item = &'p PathBuf>) -> bool {
    part.builder
        .editable_files()
        .is_some_and(|own| files.into_iter().any(|file| own.contains(file)))
}

fn meets(others: &[(Arc<Source>, Splice)], (source, own): &(Arc<Source>, Splice)) -> bool {
    others.iter().any(|(theirs, splice)| own.touches(splice) && theirs.path == source.path)
}

/// The file that holds the field that the edit changes, which for kustomize may be a patch. For an
/// object that was read from that file, also its path in its document.
fn place<'s>(
    set: &'s Set,
    id: &ObjectId,
    edit: &Edit,
) -> Result<(Location, Option<&'s [String]>), Obstacle> {
    let lines = set
        .inventory
        .objects
        .get(id)
        .and_then(|entry| entry.lines.as_ref())
        .ok_or(Obstacle::NoFile)?;
    let at = lines.of(FieldPath::Object);
    let field = edit.operations().iter().find_map(|operation| match operation {
        Operation::AppendRule(direction, _) => Some(["spec", direction.field()]),
        _ => None,
    });
    match at.source.origin_of(&field.unwrap_or(["metadata", "name"])) {
        None => Ok((at, Some(&lines.path))),
        Some(_) if matches!(set.maker, Maker::Files) => Err(Obstacle::Template),
        Some(origin) => Ok((origin, None)),
    }
}

fn without_labels(edit: &Edit, keys: &BTreeSet<String>) -> Edit {
    let strip = |pods: &mut Selector| {
        *pods = Selector::new(
            pods.requirements().iter().filter(|term| !keys.contains(term.key())).cloned().collect(),
        )
    };
    let strip_peers = |entry: &mut Entry| {
        entry.peers.iter_mut().for_each(|peer| {
            if let Peer::Pods { pods, .. } = peer {
                strip(pods)
            }
        })
    };
    let mut edit = edit.clone();
    match &mut edit {
        Edit::Patch { operations, .. } => operations.iter_mut().for_each(|own| {
            if let Operation::AppendRule(_, entry) = own {
                strip_peers(entry)
            }
        }),
        Edit::Create { acl, .. } => {
            strip(&mut acl.subject);
            acl.ingress.entries.iter_mut().chain(&mut acl.egress.entries).for_each(strip_peers);
        }
    }
    edit
}

/// The objects that kustomize printed, of the kinds that a fix can edit.
fn values(
    inventory: &Inventory,
    is_wanted: impl Fn(&ObjectId) -> bool,
) -> BTreeMap<ObjectId, Value> {
    let judged = inventory.objects.iter().filter(|(id, _)| id.kind.is_judged() && is_wanted(id));
    let parsed = judged.filter_map(|(id, entry)| {
        Some((id.clone(), value_of(&entry.lines.as_ref()?.of(FieldPath::Object).source.text)?))
    });
    parsed.collect()
}

/// Whether the objects differ by exactly this fix. Kustomize may add to a new policy's name and labels.
fn is_carried_out(fix: &Fix, [before, after]: [&BTreeMap<ObjectId, Value>; 2]) -> Option<()> {
    let mut expected = before.clone();
    for edit in &fix.edits {
        if let Edit::Create { target, acl, .. } = edit {
            let is_it = |(id, value): &(&ObjectId, &Value)| {
                !expected.contains_key(id)
                    && id.namespace == target.namespace
                    && objects::decode_text(id.kind, &value.to_string()).is_ok_and(|item| {
                        Stored { id, item: &item }.acls().any(|own| own.item == acl)
                    })
            };
            let (id, value) = after.iter().find(is_it)?;
            expected.insert(id.clone(), value.clone());
        } else {
            file_edit::carry_out(expected.get_mut(edit.target())?, edit.operations())?;
        }
    }
    (expected == *after).then_some(())
}
