//! Whether a change of one NetworkPolicy closes anything, for any pods that could exist.
//!
//! `connect` answers for given endpoints, and this for all of them. What was allowed is held as
//! regions of selectors and ports. Each rule that is left cuts its share out of them, and whatever
//! remains on an isolated pod is closed. With the budget spent, every answer is the cautious one.

use std::borrow::Cow;

use super::View;
use crate::model::acl::{Acl, Direction, Entry, Tier};
use crate::model::certainty::Certainty;
use crate::model::ip_block::IpBlock;
use crate::model::labels::NAMESPACE_NAME_LABEL;
use crate::model::object::{ObjectId, Stored};
use crate::model::peer::Peer;
use crate::model::ports::{NamedPort, PortRange, PortSet};
use crate::model::selector::Selector;

/// Making a region takes about as long as this many comparisons.
const REGION_COST: usize = 32;

/// Traffic of some pods with some peers on some ports.
#[derive(Clone)]
struct Region<'a> {
    subject: Selector,
    peers: Peers<'a>,
    ports: PortSet,
    named_ports: Vec<&'a NamedPort>,
}

#[derive(Clone)]
enum Peers<'a> {
    Pods { namespaces: Selector, pods: Selector },
    Addresses(Cow<'a, IpBlock>),
}

/// Whether nothing that passed the policy's own pods is dropped there now. The two states must
/// differ only in that policy, as far as it matters here.
pub fn closes_nothing(views: [View; 2], id: &ObjectId) -> bool {
    closes_none_that(views, id, |_, _| true)
}

/// The same, but for traffic that its other end dropped anyway.
pub fn closes_no_flow(views @ [before, _]: [View; 2], id: &ObjectId) -> bool {
    closes_none_that(views, id, |region, direction| {
        may_pass_other_end(before, &id.namespace, region, direction)
    })
}

fn closes_none_that(
    [before, after]: [View; 2],
    ObjectId { namespace, name, .. }: &ObjectId,
    mattered: impl Fn(&Region, Direction) -> bool,
) -> bool {
    let [old, new] =
        [before, after].map(|view| Some(view.cluster.network_policy(namespace, name)?.item));
    if old == new {
        return true;
    }
    if old.zip(new).is_some_and(|(old, new)| new.stateless && !old.stateless) {
        return false;
    }
    let everything = Entry::new([], PortSet::all());
    let closes_any = Direction::BOTH.into_iter().any(|direction| {
        let isolated = new.iter().filter(|new| new.isolates(direction));
        let newly_isolated =
            isolated.flat_map(|new| unisolated(before, namespace, &new.subject, direction));
        let is_kept = |old: &Acl, entry| {
            new.is_some_and(|new| {
                after.spend(new.entries(direction).len())
                    && old.subject.implies(&new.subject)
                    && new.entries(direction).contains(entry)
            })
        };
        let dropped = old.into_iter().flat_map(|old| {
            let entries = old.entries(direction).iter().filter(move |entry| !is_kept(old, entry));
            entries.map(move |entry| (old.subject.clone(), entry))
        });
        newly_isolated.map(|pods| (pods, &everything)).chain(dropped).any(|(pods, entry)| {
            let acls = isolating(after, namespace, &pods, direction);
            let is_closed = |left: &Region| {
                acls.iter().any(|acl| acl.subject.overlaps(&left.subject))
                    && mattered(left, direction)
            };
            leaves_any(after, namespace, (&pods, direction, entry), &acls, is_closed)
        })
    });
    !closes_any && !after.is_spent()
}

/// Whether every pod that `pods` could select is isolated in this direction, so that a further
/// NetworkPolicy for them only allows.
pub fn is_isolated(view: View, namespace: &str, pods: &Selector, direction: Direction) -> bool {
    unisolated(view, namespace, pods, direction).is_empty() && !view.is_spent()
}

/// Whether these ACLs together allow the pods all that the entry would.
pub fn allow_all_of(
    view: View,
    namespace: &str,
    wanted: (&Selector, Direction, &Entry),
    acls: &[Stored<Acl>],
) -> bool {
    !leaves_any(view, namespace, wanted, acls, |_| true)
}

/// Those beside NetworkPolicy that isolate every pod of the namespace which their subject selects.
fn isolating<'a>(
    view: View<'a>,
    namespace: &str,
    pods: &Selector,
    direction: Direction,
) -> Vec<Stored<'a, Acl>> {
    let holds_namespace = |acl: &Stored<Acl>| match acl.placement.as_ref().map(|own| &own.scope) {
        None => true,
        Some(Peer::Pods { pods, namespaces }) if pods.is_empty() => {
            let by_label =
                namespaces.as_ref().map(|wanted| view.namespace_matches(namespace, wanted));
            by_label.is_none_or(|matches| matches == Certainty::Yes)
        }
        Some(_) => false,
    };
    let mut acls = view.overlapping(namespace, pods);
    acls.retain(|acl| {
        acl.isolates(direction) && acl.rank().0 == Tier::Namespace && holds_namespace(acl)
    });
    acls
}

fn may_pass_other_end(view: View, namespace: &str, region: &Region, direction: Direction) -> bool {
    let Peers::Pods { namespaces, pods } = &region.peers else { return true };
    let ([home], direction) = (namespaces.values_of(NAMESPACE_NAME_LABEL), direction.opposite())
    else {
        return true;
    };
    let may_admit = |peer: &Peer| match peer {
        Peer::Block(block) => block.covers_pods > Certainty::No,
        Peer::Pods { pods, namespaces } => {
            let is_there = |wanted| view.namespace_matches(namespace, wanted) > Certainty::No;
            pods.overlaps(&region.subject)
                && namespaces.as_ref().map_or(**home == *namespace, is_there)
        }
        _ => true,
    };
    let may_pass = |entry: &Entry| {
        let shares_ports = !entry.named_ports.is_empty() || entry.ports.meets(&region.ports);
        !view.spend(entry.weight())
            || shares_ports && (entry.peers.is_empty() || entry.peers.iter().any(may_admit))
    };
    !region.named_ports.is_empty()
        || !is_isolated(view, home, pods, direction)
        || view
            .overlapping(home, pods)
            .iter()
            .flat_map(|acl| acl.item.entries(direction))
            .any(may_pass)
}

fn unisolated(view: View, namespace: &str, pods: &Selector, direction: Direction) -> Vec<Selector> {
    let mut acls = isolating(view, namespace, pods, direction);
    // The widest first, since it leaves the fewest pieces.
    acls.sort_by_key(|acl| (!pods.implies(&acl.subject), acl.subject.weight()));
    acls.iter().fold(Vec::from_iter(pods.is_satisfiable().then(|| pods.clone())), |left, acl| {
        let pieces = left.into_iter().map_while(|part| {
            view.spend(part.weight() * (REGION_COST / 4 + acl.subject.weight())).then_some(())?;
            if part.overlaps(&acl.subject) {
                difference(view, &part, &acl.subject)
            } else {
                Some(vec![part])
            }
        });
        pieces.flatten().collect()
    })
}

/// `None` past the budget: each piece is a selector as long as both.
fn difference(view: View, whole: &Selector, taken: &Selector) -> Option<Vec<Selector>> {
    if whole.implies(taken) {
        return Some(Vec::new());
    }
    view.spend(4 * taken.weight() * (whole.weight() + taken.weight()))
        .then(|| whole.without(taken).collect())
}

/// Whether the ACLs leave out a part of the wanted traffic that `counts`.
fn leaves_any(
    view: View,
    namespace: &str,
    (pods, direction, entry): (&Selector, Direction, &Entry),
    acls: &[Stored<Acl>],
    counts: impl Fn(&Region) -> bool,
) -> bool {
    let mut allowed = Vec::new();
    for acl in acls.iter().filter(|acl| acl.is_network_policy()) {
        let entries = acl.entries(direction).iter();
        let affordable = entries
            .take_while(|entry| view.spend(REGION_COST + entry.weight() * acl.subject.weight()));
        allowed.extend(affordable.flat_map(|entry| regions(namespace, &acl.subject, entry)));
    }
    let mut pending: Vec<_> =
        regions(namespace, pods, entry).into_iter().map(|own| (own, 0)).collect();
    while let Some((region, from)) = pending.pop() {
        if !view.spend(REGION_COST + region.subject.weight() * (allowed.len() - from + acls.len()))
        {
            return true;
        }
        let mut rest = allowed.iter().enumerate().skip(from);
        match rest.find_map(|(at, other)| Some((at, region.without(view, other)?))) {
            Some((at, pieces)) => pending.extend(pieces.into_iter().map(|piece| (piece, at + 1))),
            None if region.subject.is_satisfiable() && counts(&region) => return true,
            None => {}
        }
    }
    view.is_spent()
}

fn regions<'a>(namespace: &str, subject: &Selector, entry: &'a Entry) -> Vec<Region<'a>> {
    let all_pods = || Peers::Pods { namespaces: Selector::default(), pods: Selector::default() };
    let mut peers = Vec::new();
    if entry.peers.is_empty() {
        peers.push(all_pods());
        peers.extend(IpBlock::everywhere().map(|block| Peers::Addresses(Cow::Owned(block))));
    }
    for peer in &entry.peers {
        match peer {
            Peer::Pods { pods, namespaces } => {
                let own = || Selector::label(NAMESPACE_NAME_LABEL, namespace);
                let namespaces = namespaces.clone().unwrap_or_else(own);
                if pods.is_satisfiable() && namespaces.is_satisfiable() {
                    peers.push(Peers::Pods { namespaces, pods: pods.clone() });
                }
            }
            Peer::Block(block) => {
                peers.push(Peers::Addresses(Cow::Borrowed(block)));
                peers.extend((block.covers_pods == Certainty::Yes).then(all_pods));
            }
            _ => {}
        }
    }
    let region = |peers| Region {
        subject: subject.clone(),
        peers,
        ports: entry.ports.clone(),
        named_ports: entry.named_ports.iter().collect(),
    };
    peers.into_iter().map(region).collect()
}

impl Region<'_> {
    /// The pieces that `other` leaves, or `None` if it takes nothing away.
    fn without(&self, view: View, other: &Region) -> Option<Vec<Self>> {
        let meets = match (&self.peers, &other.peers) {
            (Peers::Addresses(own), Peers::Addresses(theirs)) => theirs.contains(own),
            (Peers::Pods { namespaces, pods }, Peers::Pods { namespaces: homes, pods: theirs }) => {
                view.spend(theirs.weight() / 8)
                    && namespaces.overlaps(homes)
                    && pods.overlaps(theirs)
            }
            _ => false,
        };
        if !meets || !self.subject.overlaps(&other.subject) {
            return None;
        }
        let ports = self.ports.without(&other.ports);
        let mut named_ports = self.named_ports.clone();
        named_ports.retain(|port| {
            !other.named_ports.contains(port) && !other.ports.covers(port.protocol, PortRange::ALL)
        });
        if ports == self.ports && named_ports.len() == self.named_ports.len() {
            return None;
        }
        let outside = difference(view, &self.subject, &other.subject)?;
        let mut pieces: Vec<_> =
            outside.into_iter().map(|subject| Self { subject, ..self.clone() }).collect();
        let mut inside = Self { subject: self.subject.and(&other.subject), ..self.clone() };
        if let (Peers::Pods { namespaces, pods }, Peers::Pods { namespaces: homes, pods: theirs }) =
            (&self.peers, &other.peers)
        {
            let shared = namespaces.and(homes);
            let elsewhere =
                difference(view, namespaces, homes)?.into_iter().map(|own| (own, pods.clone()));
            let others =
                difference(view, pods, theirs)?.into_iter().map(|pods| (shared.clone(), pods));
            pieces.extend(elsewhere.chain(others).map(|(namespaces, pods)| Self {
                peers: Peers::Pods { namespaces, pods },
                ..inside.clone()
            }));
            inside.peers = Peers::Pods { namespaces: shared, pods: pods.and(theirs) };
        }
        if !ports.is_empty() || !named_ports.is_empty() {
            pieces.push(Self { ports, named_ports, ..inside });
        }
        Some(pieces)
    }
}
