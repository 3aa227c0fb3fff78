//! The ends of a connection: real pods, stand-ins for pods that are not known, and what is no pod.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::net::IpAddr;
use std::rc::Rc;

use smallvec::SmallVec;

use super::matching::Asker;
use super::view::{View, namespace_matches};
use crate::model::acl::{Acl, Direction, Entry, Order, Tier};
use crate::model::calico::DEFAULT_TIER;
use crate::model::certainty::Certainty;
use crate::model::expression::Label;
use crate::model::kind::Kind;
use crate::model::labels::{INDEX_LABEL, Labels, POD_NAME_LABEL, is_outside_identity};
use crate::model::object::{Object, Stored};
use crate::model::peer::Group;
use crate::model::platform::KnownPods;
use crate::model::selector::{Requirement, Selector};
use crate::model::workload::Workload;

/// Stands for a value that no selector lists. It is not a valid label value.
const UNLISTED: &str = "\0";
/// Of a StatefulSet's template. Selectors on a later index match nothing.
const MOST_INDEXES: u32 = 32;

#[derive(Clone)]
pub enum Endpoint<'a> {
    Pod(Rc<Pod<'a>>),
    /// With its address, where that is known.
    ApiServer(Option<IpAddr>),
    Node,
    Address(IpAddr),
    /// Some address beyond the cluster.
    Outside,
    /// Whoever gets through, if anyone does.
    Someone,
    /// A controller or a scraper whose pods are not known. It runs in another namespace, or beyond the cluster.
    Stranger,
}

#[derive(Clone)]
pub struct Pod<'a> {
    pub namespace: &'a str,
    namespace_labels: Option<&'a Labels>,
    pub labels: Cow<'a, Labels>,
    origin: Origin<'a>,
    is_on_host_network: bool,
    /// Those that select it, in the order in which they decide.
    pub(super) acls: SmallVec<[Selection<'a>; 3]>,
}

#[derive(Clone)]
enum Origin<'a> {
    Workload(Stored<'a, Workload>),
    /// Has the fewest labels that satisfy the selector.
    MemberOf(Selector, MoreLabels<'a>),
}

/// Which allowances might apply to a stand-in, since real members may have more labels.
#[derive(Clone, Copy)]
pub enum MoreLabels<'a> {
    None,
    /// Those whose selectors share a label with the group, but for those of one ACL.
    Related(Option<&'a Acl>),
    Any,
}

#[derive(Clone, Copy)]
pub(super) struct Selection<'a> {
    pub acl: Stored<'a, Acl>,
    pub strictly: Certainty,
    /// Counting labels that a stand-in might have. That only ever allows more.
    pub loosely: Certainty,
    /// The place of its tier. Equals go by name.
    pub level: (Order, &'a str),
    /// Whether its tier hands on what no entry decides.
    pub passes: bool,
}

impl<'a> View<'a> {
    /// One pod, or each of a StatefulSet's where a selector tells them apart.
    pub fn pods_of(self, workload: Stored<'a, Workload>) -> Vec<Rc<Pod<'a>>> {
        self.labelled(workload, &Selector::default())
    }

    /// The real members of a group.
    pub fn pods(self, namespace: &str, group: &Selector) -> Vec<Rc<Pod<'a>>> {
        let workloads = self.cluster.workloads_around(namespace, group).into_iter();
        let affordable = workloads.take_while(|_| self.spend(group.weight()));
        affordable.flat_map(|workload| self.labelled(workload, group)).collect()
    }

    /// A group in a headline: by its workloads where those are known and few, and otherwise by its selector.
    pub fn describe(
        self,
        reader: crate::diagnostic::Reader,
        namespace: &str,
        group: &Selector,
    ) -> String {
        let around = if group.names_pods() {
            self.cluster.workloads_around(namespace, group)
        } else {
            Vec::new()
        };
        let members = around
            .into_iter()
            .filter(|own| self.label_sets(*own).iter().any(|labels| group.selects(labels)));
        let mut names: Vec<_> = members.take(3).map(|own| own.name().in_prose()).collect();
        let is_few = matches!(names.len(), 1 | 2) && reader.may_show(group);
        names.dedup();
        if is_few { format!("the pods of {}", names.join(" and ")) } else { reader.pods(group) }
    }

    pub fn has_pods(self, namespace: &str, group: &Selector) -> bool {
        let workloads = self.cluster.workloads_around(namespace, group);
        workloads
            .into_iter()
            .any(|own| self.label_sets(own).iter().any(|labels| group.selects(labels)))
    }

    /// One stand-in for each choice among the values that `group` lists.
    pub fn stand_ins(
        self,
        namespace: &'a str,
        group: &Selector,
        more: MoreLabels<'a>,
    ) -> Vec<Rc<Pod<'a>>> {
        let required = || group.requirements().iter().filter(|term| !term.allows(None));
        let count =
            required().map(|term| term.named_values().len().max(1)).fold(1, usize::saturating_mul);
        // They are all held at once, so each costs more than it takes to make.
        if !self.spend(count.saturating_mul(64 * group.requirements().len().max(1)))
            || !group.is_satisfiable()
        {
            return Vec::new();
        }
        let stand_ins = (0..count).map(|mut choice| {
            let labels = required().map(|term| {
                let (values, count) = (term.named_values(), term.named_values().len().max(1));
                let value = values.get(choice % count).map_or(UNLISTED, |value| value);
                choice /= count;
                (term.key(), value)
            });
            self.pod(namespace, Cow::Owned(labels.collect()), Origin::MemberOf(group.clone(), more))
        });
        stand_ins.collect()
    }

    /// The real members where there are any, and otherwise stand-ins.
    pub fn members(
        self,
        namespace: &'a str,
        group: &Selector,
        more: MoreLabels<'a>,
    ) -> Vec<Rc<Pod<'a>>> {
        let real = self.pods(namespace, group);
        if real.is_empty() { self.stand_ins(namespace, group, more) } else { real }
    }

    /// Pods that a platform might have. A namespace that the cluster is known to lack has none.
    pub fn guess(self, known: &'a KnownPods, more: MoreLabels<'a>) -> Vec<Rc<Pod<'a>>> {
        let Some(usual) = &known.namespace_labels else {
            return self.stand_ins(&known.namespace, &known.selector(), more);
        };
        let is_absent = self.cluster.coverage.has(Kind::Namespace, "")
            && self.cluster.namespace_labels(&known.namespace).is_none();
        let view = self.assuming(Some(usual));
        if is_absent {
            Vec::new()
        } else {
            view.stand_ins(&known.namespace, &known.selector(), more)
        }
    }

    /// Leaves one of each set of pods that the policies of all these treat alike, so that a large
    /// group costs what a small one does.
    pub fn merge_alike(self, groups: [&mut Vec<Rc<Pod<'a>>>; 2]) {
        // Other kinds can tell pods apart by more than their selectors show.
        let has_other_kind = || {
            groups
                .iter()
                .flat_map(|own| own.iter())
                .flat_map(|pod| pod.possible_acls())
                .any(|own| own.id.kind.is_of_calico())
        };
        if groups.iter().map(|own| own.len()).product::<usize>() <= 4
            || (self.has_other_policies && has_other_kind())
        {
            return;
        }
        let (mut listed, mut read) = (HashMap::<&str, HashSet<&str>>::new(), HashSet::new());
        let acls = groups.iter().flat_map(|own| own.iter()).flat_map(|pod| pod.possible_acls());
        let distinct = acls.filter(|acl| read.insert(std::ptr::from_ref(acl.item)));
        for (key, _, values) in
            distinct.flat_map(|acl| acl.item.selectors()).flat_map(Selector::expressions)
        {
            self.spend(1 + values.len());
            listed.entry(key).or_default().extend(values.iter().map(|value| &**value));
        }
        for group in groups {
            let mut seen = HashSet::new();
            group.retain(|pod| {
                let told = pod.labels.iter().filter_map(|(key, value)| {
                    listed
                        .get_key_value(key)
                        .map(|(key, values)| (*key, values.get(value).copied()))
                });
                let own = pod.workload().map(|own| (&own.item.ports, &own.item.account));
                let acls: Vec<_> =
                    pod.possible_acls().map(|acl| std::ptr::from_ref(acl.item)).collect();
                seen.insert((told.collect::<Vec<_>>(), own, acls))
            });
        }
    }

    /// The same pod, under this state's policies.
    pub fn again(self, pod: &Pod<'a>) -> Rc<Pod<'a>> {
        self.pod(pod.namespace, pod.labels.clone(), pod.origin.clone())
    }

    pub fn with_more_labels(self, pod: &Rc<Pod<'a>>, more: MoreLabels<'a>) -> Rc<Pod<'a>> {
        let Some(group) = pod.group() else { return Rc::clone(pod) };
        self.pod(pod.namespace, pod.labels.clone(), Origin::MemberOf(group.clone(), more))
    }

    fn labelled(self, workload: Stored<'a, Workload>, wanted: &Selector) -> Vec<Rc<Pod<'a>>> {
        let sets = self.label_sets(workload).into_iter().filter(|labels| wanted.selects(labels));
        sets.map(|labels| self.pod(&workload.id.namespace, labels, Origin::Workload(workload)))
            .collect()
    }

    pub fn label_sets(self, workload: Stored<'a, Workload>) -> SmallVec<[Cow<'a, Labels>; 1]> {
        let Stored { id, item } = workload;
        if id.kind != Kind::StatefulSet || !self.cluster.reads_ordinals(&id.namespace) {
            return [Cow::Borrowed(&item.labels)].into();
        }
        let sets = (0..item.replicas.clamp(1, MOST_INDEXES)).map(|offset| {
            let index = item.first_index.saturating_add(offset).to_string();
            let name = format!("{}-{index}", id.name);
            Cow::Owned(item.labels.with([(INDEX_LABEL, &*index), (POD_NAME_LABEL, &*name)]))
        });
        sets.collect()
    }

    fn pod(self, namespace: &'a str, labels: Cow<'a, Labels>, origin: Origin<'a>) -> Rc<Pod<'a>> {
        let namespace_labels = self.namespace_labels(namespace);
        let is_on_host_network = matches!(origin, Origin::Workload(own) if own.is_on_host_network)
            && !self.selects_host_pods;
        let mut pod = Pod {
            namespace,
            namespace_labels,
            labels,
            origin,
            is_on_host_network,
            acls: SmallVec::new(),
        };
        let mut acls = SmallVec::<[Selection; 3]>::new();
        let mut consider = |acl| {
            if let Some(selection) = pod.selection(self, acl) {
                acls.push(selection);
            }
        };
        match &pod.origin {
            _ if pod.is_on_host_network() => {}
            Origin::MemberOf(group, MoreLabels::Related(_) | MoreLabels::Any) => {
                self.overlapping(namespace, group).into_iter().for_each(consider)
            }
            _ => self.policy_stores(namespace).for_each(|home| {
                let each = |policy: Stored<'a, Object>| policy.acls().for_each(&mut consider);
                self.cluster.policies_near(home, &pod.labels, each)
            }),
        }
        if self.has_other_policies {
            acls.sort_unstable_by_key(|own| {
                (own.level, own.acl.rank().1, own.acl.id, std::ptr::from_ref(own.acl.item))
            });
        } else {
            acls.sort_unstable_by_key(|own| &own.acl.id.name);
        }
        acls.dedup_by(|a, b| a.acl.is(b.acl));
        pod.acls = acls;
        Rc::new(pod)
    }
}

impl<'a> Pod<'a> {
    pub fn workload(&self) -> Option<Stored<'a, Workload>> {
        if let Origin::Workload(workload) = self.origin { Some(workload) } else { None }
    }

    /// The group that this stands in for, or `None` for a real pod.
    pub fn group(&self) -> Option<&Selector> {
        if let Origin::MemberOf(group, _) = &self.origin { Some(group) } else { None }
    }

    /// The narrowest group that it is known to be in.
    pub fn extent(&self) -> Group {
        Group::new(
            self.namespace,
            &self.group().cloned().unwrap_or_else(|| Selector::of_labels(self.labels.iter())),
        )
    }

    /// No policy applies to such a pod, and to others it is its node.
    pub fn is_on_host_network(&self) -> bool {
        self.is_on_host_network
    }

    /// The ACLs that surely select it.
    pub fn acls(&self) -> impl Iterator<Item = Stored<'a, Acl>> {
        self.acls.iter().filter(|own| own.strictly == Certainty::Yes).map(|own| own.acl)
    }

    /// The same, with those that only might.
    pub fn possible_acls(&self) -> impl Iterator<Item = Stored<'a, Acl>> {
        self.acls.iter().map(|own| own.acl)
    }

    pub fn isolating(&self, direction: Direction) -> impl Iterator<Item = Stored<'a, Acl>> {
        let sure = self
            .acls
            .iter()
            .filter(move |own| own.strictly == Certainty::Yes && own.isolates(direction));
        sure.map(|own| own.acl)
    }

    /// If so, a further NetworkPolicy for it only allows.
    pub fn is_isolated_beside_network_policy(&self, direction: Direction) -> bool {
        self.isolating(direction).any(|acl| acl.rank().0 == Tier::Namespace)
    }

    pub fn is_isolated(&self, direction: Direction) -> bool {
        self.isolating(direction).next().is_some()
    }

    /// What the policies that isolate it allow. There is nothing under a default deny alone.
    pub fn allowances(&self, direction: Direction) -> impl Iterator<Item = &'a Entry> {
        self.isolating(direction)
            .flat_map(move |acl| acl.item.allowances(direction).map(|(_, entry)| entry))
    }

    pub fn is_in(&self, namespaces: &Selector) -> Certainty {
        namespace_matches(self.namespace, self.namespace_labels, namespaces)
    }

    /// `allowing` is the ACL that asks, if it does so in order to allow.
    pub(super) fn fits(&self, selector: &Selector, allowing: Option<&Acl>) -> Certainty {
        if selector.selects(&self.labels) {
            return Certainty::Yes;
        }
        let (Origin::MemberOf(group, more), Some(acl)) = (&self.origin, allowing) else {
            return Certainty::No;
        };
        let counts = match more {
            MoreLabels::None => false,
            MoreLabels::Related(except) => {
                selector.shares_label(group) && except.is_none_or(|own| !std::ptr::eq(own, acl))
            }
            MoreLabels::Any => true,
        };
        let could_have = |wanted: &Requirement| match self.labels.get(wanted.key()) {
            Some(value) if value != UNLISTED => wanted.allows(Some(value)),
            _ => group.on(wanted.key()).unwrap_or(wanted).overlaps(wanted),
        };
        Certainty::from(counts && selector.requirements().iter().all(could_have))
            .min(Certainty::Maybe)
    }

    /// On Cilium, a label that is no part of the pod's identity may not count.
    pub(super) fn fits_on(
        &self,
        view: View,
        selector: &Selector,
        allowing: Option<&Acl>,
    ) -> Certainty {
        let terms = selector.requirements().iter();
        if view.network.blocks_hold_cluster()
            || !terms.clone().any(|own| is_outside_identity(own.key()))
        {
            return self.fits(selector, allowing);
        }
        let kept = terms.filter(|own| !is_outside_identity(own.key()));
        self.fits(&Selector::new(kept.cloned().collect()), allowing).min(Certainty::Maybe)
    }

    pub(super) fn label(&self, key: &str, may_have_more: bool) -> Label<'_> {
        match self.labels.get(key) {
            Some(UNLISTED) => Label::Unknown,
            None if may_have_more => Label::Unknown,
            other => other.into(),
        }
    }

    pub(super) fn may_have_more_labels(&self, allowing: &Acl) -> bool {
        match self.origin {
            Origin::MemberOf(_, MoreLabels::Related(except)) => {
                except.is_none_or(|own| !std::ptr::eq(own, allowing))
            }
            Origin::MemberOf(_, more) => matches!(more, MoreLabels::Any),
            Origin::Workload(_) => false,
        }
    }

    fn selection(&self, view: View<'a>, acl: Stored<'a, Acl>) -> Option<Selection<'a>> {
        (view.counts(&acl) && view.spend(acl.subject.weight())).then_some(())?;
        let selects = |allows: bool| {
            let by_labels = self.fits_on(view, &acl.subject, allows.then_some(acl.item));
            let scope = acl.placement.as_ref().filter(|_| by_labels > Certainty::No);
            let asker = Asker { view, acl, allows, direction: Direction::Ingress, is_reply: false };
            scope.map_or(by_labels, |own| asker.holds_pod(&own.scope, self).min(by_labels))
        };
        let loosely = Some(selects(true)).filter(|own| *own > Certainty::No)?;
        let strictly = if self.group().is_some() && loosely < Certainty::Yes {
            selects(false)
        } else {
            loosely
        };
        let Some(name) = acl.item.tier_name() else {
            return Some(Selection {
                acl,
                strictly,
                loosely,
                level: (acl.rank().0.order(), DEFAULT_TIER),
                passes: false,
            });
        };
        // A tier that is not known may stand anywhere, so it comes first and decides nothing for sure.
        let tier = view.cluster.find(Kind::Tier, "", name).and_then(Stored::tier);
        let [strictly, loosely] =
            [strictly, loosely].map(|own| own.min(Certainty::yes_or_maybe(tier.is_some())));
        let (order, passes) = tier.map_or((Order::FIRST, false), |own| (own.order, own.passes));
        Some(Selection { acl, strictly, loosely, level: (order, name), passes })
    }
}

impl Selection<'_> {
    pub(super) fn isolates(&self, direction: Direction) -> bool {
        !self.passes && self.acl.isolates(direction)
    }
}

impl<'a> Endpoint<'a> {
    pub fn pod(&self) -> Option<&Rc<Pod<'a>>> {
        if let Self::Pod(pod) = self { Some(pod) } else { None }
    }

    pub fn workload(&self) -> Option<Stored<'a, Workload>> {
        self.pod()?.workload()
    }
}

impl<'a> From<&Rc<Pod<'a>>> for Endpoint<'a> {
    fn from(pod: &Rc<Pod<'a>>) -> Self {
        Self::Pod(Rc::clone(pod))
    }
}

/// Its name in reports.
impl fmt::Display for Endpoint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod(pod) => match &pod.origin {
                Origin::Workload(workload) => workload.name().fmt(f),
                Origin::MemberOf(group, _) if group.is_empty() => {
                    write!(f, "{}/*[pods]", pod.namespace)
                }
                Origin::MemberOf(group, _) => write!(f, "{}/{group}[pods]", pod.namespace),
            },
            Self::ApiServer(_) => f.write_str("api-server"),
            Self::Node => f.write_str("node"),
            Self::Address(address) => address.fmt(f),
            Self::Outside => f.write_str("outside"),
            Self::Someone => f.write_str("someone"),
            Self::Stranger => f.write_str("unknown"),
        }
    }
}
