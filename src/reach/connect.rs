//! The evaluator. At each end the tiers decide in order, and what none decides is allowed.
//!
//! An entry that only may match does not stop the walk, so every outcome that could happen is
//! collected. A port is surely open if none of them drops it, and possibly open if one allows it.

use std::cmp::Reverse;
use std::fmt;
use std::rc::Rc;

use smallvec::SmallVec;

use super::endpoint::{Endpoint, Pod, Selection};
use super::matching::Asker;
use super::view::View;
use crate::model::acl::{Acl, Conditions, Direction, Effect, Entry, Order, Tier};
use crate::model::calico::DEFAULT_TIER;
use crate::model::certainty::Certainty;
use crate::model::object::Stored;
use crate::model::peer::Peer;
use crate::model::platform::tcp;
use crate::model::ports::{NamedPort, PortRange, PortSet, Protocol};
use crate::text::plain;

const MANAGED_API_PORT: u16 = 443;

#[derive(Clone)]
pub enum Traffic<'a> {
    /// New connections. Any one of the ports will do.
    Ports(PortSet),
    /// A port of the server's whose number may not be known.
    Named(&'a NamedPort),
    /// Replies, once the network plugin has forgotten their connection. All of the ports are needed.
    Replies(PortSet),
}

/// A packet must pass the client's egress and the server's ingress.
pub struct Connection<'a> {
    pub client: Endpoint<'a>,
    pub server: Endpoint<'a>,
    pub traffic: Traffic<'a>,
    pub egress: Side<'a>,
    pub ingress: Side<'a>,
}

pub struct Side<'a> {
    pub direction: Direction,
    /// `None` where that end is no pod, and so has no policy.
    pub pod: Option<Rc<Pod<'a>>>,
    pub sure: PortSet,
    pub possible: PortSet,
    /// In order. Ports that no policy decides have none.
    pub decisions: Vec<Decision<'a>>,
}

#[derive(Clone)]
pub struct Decision<'a> {
    pub direction: Direction,
    pub acl: Stored<'a, Acl>,
    /// `None` where the ACL isolates the pod, and no entry allows the ports.
    pub index: Option<usize>,
    pub effect: Effect,
    pub is_sure: bool,
    /// Whether it is made before any NetworkPolicy is asked.
    pub is_early: bool,
    pub ports: PortSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Open,
    Unknown,
    Blocked,
}

pub fn connect<'a>(
    view: View<'a>,
    client: Endpoint<'a>,
    server: Endpoint<'a>,
    traffic: Traffic<'a>,
) -> Connection<'a> {
    let traffic = match (traffic, server.workload()) {
        (Traffic::Named(port), Some(own)) => {
            Traffic::Ports(own.resolve(port).map(|n| (port.protocol, n)).collect())
        }
        (traffic, _) => traffic,
    };
    let side = |direction, own: &Endpoint<'a>, other| {
        Walk {
            view,
            direction,
            own,
            other,
            server: &server,
            traffic: &traffic,
            decisions: Vec::new(),
        }
        .at(own.pod())
    };
    let (egress, mut ingress) =
        (side(Direction::Egress, &client, &server), side(Direction::Ingress, &server, &client));
    // A pod always admits its own node, and an operator's own policy may admit anyone.
    if server.workload().is_some_and(|own| own.has_unseen_policy)
        || matches!(client, Endpoint::Node)
        || client.pod().is_some_and(|pod| pod.is_on_host_network())
    {
        ingress.possible = traffic.ports();
        ingress.decisions.iter_mut().for_each(|own| own.is_sure &= own.effect != Effect::Deny);
    }
    Connection { client, server, traffic, egress, ingress }
}

struct Walk<'w, 'a> {
    view: View<'a>,
    direction: Direction,
    own: &'w Endpoint<'a>,
    other: &'w Endpoint<'a>,
    server: &'w Endpoint<'a>,
    traffic: &'w Traffic<'a>,
    decisions: Vec<Decision<'a>>,
}

impl<'a> Walk<'_, 'a> {
    fn at(mut self, pod: Option<&Rc<Pod<'a>>>) -> Side<'a> {
        let (wanted, acls) = (self.traffic.ports(), pod.map_or([].as_slice(), |pod| &pod.acls));
        let are_plain = |a: &Acl, b: &Acl| a.is_network_policy() && b.is_network_policy();
        let tiers = acls.chunk_by(|a, b| are_plain(&a.acl, &b.acl) || a.level == b.level);
        let mut possible = tiers.fold(wanted.clone(), |live, tier| self.tier(tier, live));
        let mut sure = wanted;
        for Decision { effect, ports, .. } in &self.decisions {
            match effect {
                Effect::Allow => possible = possible.union(ports),
                Effect::Deny if !sure.is_empty() => sure = sure.without(ports),
                Effect::Deny | Effect::Pass => {}
            }
        }
        Side {
            direction: self.direction,
            pod: pod.cloned(),
            sure,
            possible,
            decisions: self.decisions,
        }
    }

    /// Takes the ports that may reach the tier, and returns those that may leave it undecided.
    fn tier(&mut self, acls: &[Selection<'a>], mut live: PortSet) -> PortSet {
        let (first, mut isolating) = (self.decisions.len(), SmallVec::<[_; 3]>::new());
        for equals in acls.chunk_by(|a, b| a.acl.rank() == b.acl.rank()) {
            let (reaching, start) = (live.clone(), self.decisions.len());
            for own in equals {
                let left = self.bears_on(&own.acl, &reaching).then(|| self.acl(*own, &reaching));
                if let Some(left) = left.as_ref().filter(|_| own.strictly == Certainty::Yes) {
                    live = live.intersection(left);
                }
                if own.strictly > Certainty::No && own.isolates(self.direction) {
                    isolating.push((own, left));
                }
            }
            self.doubt_ties(start);
        }
        for (own, left) in isolating.iter().filter(|_| !live.is_empty()) {
            let ports = left.as_ref().map_or_else(|| live.clone(), |left| live.intersection(left));
            self.decide(own.acl, None, Effect::Deny, own.strictly == Certainty::Yes, ports);
        }
        if isolating.iter().any(|(own, _)| own.strictly == Certainty::Yes) {
            live = PortSet::default();
        }
        let usual = (Tier::Namespace.order(), DEFAULT_TIER);
        let place = acls.first().map_or(usual, |own| own.level).cmp(&usual);
        for own in self.decisions.iter_mut().skip(first) {
            own.is_early = place.is_lt()
                || (place.is_eq()
                    && own.index.is_some()
                    && own.acl.rank().1 < Order::NETWORK_POLICY);
        }
        let passes = self.decisions.iter().skip(first).filter(|own| own.effect == Effect::Pass);
        passes.fold(live, |live, own| live.union(&own.ports))
    }

    /// Whether some entry could be about these ports. Most of a pod's policies are about others.
    fn bears_on(&self, acl: &Acl, ports: &PortSet) -> bool {
        let entries = acl.entries(self.direction);
        let bears =
            !self.view.is_spent() && entries.iter().any(|entry| self.may_list(entry, ports));
        // Otherwise the walk through the entries pays for this look.
        if !bears && !self.view.is_spent() {
            self.view.spend(entries.iter().map(|entry| entry.ports.iter().len().max(1)).sum());
        }
        bears
    }

    fn may_list(&self, entry: &Entry, ports: &PortSet) -> bool {
        matches!(self.traffic, Traffic::Named(_))
            || !entry.named_ports.is_empty()
            || entry.ports.meets(ports)
    }

    /// Returns the ports that no entry surely decides, if the ACL does select the pod.
    fn acl(
        &mut self,
        Selection { acl, strictly, loosely, .. }: Selection<'a>,
        reaching: &PortSet,
    ) -> PortSet {
        let (mut left, is_reply) = (reaching.clone(), matches!(self.traffic, Traffic::Replies(_)));
        let is_unordered = acl.placement.as_ref().is_some_and(|own| own.is_unordered);
        for (index, entry) in acl.item.entries(self.direction).iter().enumerate() {
            let (effect, allows) = (entry.effect(), entry.effect() != Effect::Deny);
            let from = if is_unordered { reaching } else { &left };
            if from.is_empty() || !self.view.spend(entry.weight()) {
                break;
            }
            if !self.may_list(entry, from) {
                continue;
            }
            let asker = Asker { view: self.view, acl, allows, direction: self.direction, is_reply };
            let [mut ports, mut doubtful] = self.ports_of(entry, from);
            if let Some(conditions) = entry.conditions() {
                [ports, doubtful] = self.narrowed(asker, entry, conditions, [ports, doubtful]);
            }
            if self.is_to_api_server_by_address(entry) {
                ports = ports.intersection(&tcp([MANAGED_API_PORT]));
            }
            if (if allows { loosely } else { strictly }) == Certainty::No
                || (ports.is_empty() && doubtful.is_empty())
            {
                continue;
            }
            let subject = entry.conditions().and_then(|own| own.subject.as_ref());
            let admitted = asker
                .admits(entry, self.other)
                .min(subject.map_or(Certainty::Yes, |own| asker.holds(own, self.own)));
            if admitted == Certainty::Yes {
                left = left.without(&ports);
            }
            if admitted > Certainty::No {
                self.decide(
                    acl,
                    Some(index),
                    effect,
                    admitted.min(strictly) == Certainty::Yes,
                    ports,
                );
                self.decide(acl, Some(index), effect, false, doubtful);
            }
        }
        left
    }

    /// The sure ports and the doubtful ones that also meet what a Calico rule asks of ports.
    #[cold]
    fn narrowed(
        &self,
        asker: Asker<'a>,
        entry: &Entry,
        conditions: &Conditions,
        [mut sure, mut doubtful]: [PortSet; 2],
    ) -> [PortSet; 2] {
        let mut keep = |surely: &PortSet, possibly: &PortSet| {
            doubtful = sure.union(&doubtful).intersection(possibly);
            sure = sure.intersection(surely);
            doubtful = doubtful.without(&sure);
        };
        let whole = |is_kept: &dyn Fn(Protocol) -> bool| -> PortSet {
            Protocol::ALL
                .into_iter()
                .filter(|own| is_kept(*own))
                .map(|own| (own, PortRange::ALL))
                .collect()
        };
        let (none, all, server) = (PortSet::default(), PortSet::all(), self.server.workload());
        let names = conditions.unwanted_names.iter();
        let named = names.flat_map(|port| {
            server
                .into_iter()
                .flat_map(move |own| own.item.resolve(port).map(|n| (port.protocol, n)))
        });
        let wanted = all.without(&conditions.unwanted_ports).without(&named.collect());
        let is_unknown = !conditions.unwanted_names.is_empty()
            && self.server.pod().is_some()
            && server.is_none();
        keep(if is_unknown { &none } else { &wanted }, &wanted);
        match &conditions.client_ports {
            // A reply comes from the port that the server listens on.
            Some(_) if asker.is_reply => keep(&none, &all),
            Some(own) => keep(
                &whole(&|of| own.covers(of, self.view.ephemeral)),
                &whole(&|of| own.count_in(of, self.view.ephemeral) > 0),
            ),
            None => {}
        }
        if let Some(peer) = entry.peers.first().filter(|_| conditions.is_for_target_ports) {
            let targets = asker.target_ports(peer, self.server);
            keep(targets.as_ref().unwrap_or(&none), targets.as_ref().unwrap_or(&all));
        }
        [sure, doubtful]
    }

    /// On Cilium a block holds no node, and an API server runs on nodes unless a cloud manages it.
    fn is_to_api_server_by_address(&self, entry: &Entry) -> bool {
        matches!(self.server, Endpoint::ApiServer(_))
            && !self.view.network.blocks_hold_cluster()
            && !entry.peers.is_empty()
            && entry.peers.iter().all(|peer| matches!(peer, Peer::Block(_) | Peer::Pods { .. }))
    }

    /// Those of `among` that the entry surely lists, and those that a name might stand for.
    fn ports_of(&self, entry: &Entry, among: &PortSet) -> [PortSet; 2] {
        let none = PortSet::default();
        if let Traffic::Named(port) = self.traffic {
            let is_listed = entry.named_ports.contains(port)
                || entry.ports.covers(port.protocol, PortRange::ALL);
            return match (is_listed, entry.has_protocol(port.protocol)) {
                (true, _) => [among.clone(), none],
                (false, true) => [none, among.clone()],
                (false, false) => [none.clone(), none],
            };
        }
        let (names, listed) = (entry.named_ports.iter(), entry.ports.intersection(among));
        match self.server.pod().filter(|_| names.len() > 0).map(|pod| pod.workload()) {
            Some(Some(own)) => {
                let named =
                    names.flat_map(|port| own.item.resolve(port).map(|n| (port.protocol, n)));
                [listed.union(&named.collect::<PortSet>().intersection(among)), none]
            }
            // One port is no way back for a range.
            Some(None) if !matches!(self.traffic, Traffic::Replies(_)) => {
                let any: PortSet = names.map(|port| (port.protocol, PortRange::ALL)).collect();
                let doubtful = any.intersection(among).without(&listed);
                [listed, doubtful]
            }
            _ => [listed, none],
        }
    }

    /// Where entries that may come in either order disagree, neither is sure.
    fn doubt_ties(&mut self, start: usize) {
        let equals = self.decisions.get(start..).unwrap_or_default();
        if equals.iter().all(|own| Some(own.effect) == equals.first().map(|first| first.effect))
            || !self.view.spend(equals.len().pow(2))
        {
            return;
        }
        let equals = self.decisions.split_off(start);
        for own @ Decision { acl, index, effect, is_sure, ports, .. } in &equals {
            let is_unordered = acl.placement.as_ref().is_some_and(|own| own.is_unordered);
            let rivals = equals
                .iter()
                .filter(|other| other.effect != *effect && (is_unordered || !other.acl.is(*acl)));
            let alone = rivals.fold(own.ports.clone(), |ports, other| ports.without(&other.ports));
            let contested = ports.without(&alone);
            self.decide(*acl, *index, *effect, *is_sure, alone);
            self.decide(*acl, *index, *effect, false, contested);
        }
    }

    fn decide(
        &mut self,
        acl: Stored<'a, Acl>,
        index: Option<usize>,
        effect: Effect,
        is_sure: bool,
        ports: PortSet,
    ) {
        if !ports.is_empty() {
            self.decisions.push(Decision {
                direction: self.direction,
                acl,
                index,
                effect,
                is_sure,
                is_early: false,
                ports,
            });
        }
    }
}

impl Traffic<'_> {
    /// A name with no number stands for its whole protocol.
    pub fn ports(&self) -> PortSet {
        match self {
            Self::Ports(ports) | Self::Replies(ports) => ports.clone(),
            Self::Named(port) => PortSet::of(port.protocol, PortRange::ALL),
        }
    }

    pub fn status(&self, sure: &PortSet, possible: &PortSet) -> Status {
        let is_most = |ports: &PortSet, wanted: &PortSet| {
            wanted.iter().all(|(protocol, range)| range.is_half(ports.count_in(protocol, range)))
        };
        match self {
            Self::Replies(wanted) if sure == wanted => Status::Open,
            Self::Replies(wanted) if is_most(possible, wanted) => Status::Unknown,
            Self::Replies(_) => Status::Blocked,
            _ if !sure.is_empty() => Status::Open,
            _ if possible.is_empty() => Status::Blocked,
            _ => Status::Unknown,
        }
    }
}

impl<'a> Connection<'a> {
    pub fn sides(&self) -> [&Side<'a>; 2] {
        [&self.egress, &self.ingress]
    }

    pub fn side(&self, direction: Direction) -> &Side<'a> {
        if direction == Direction::Egress { &self.egress } else { &self.ingress }
    }

    pub fn is_within_a_workload(&self) -> bool {
        self.client
            .workload()
            .zip(self.server.workload())
            .is_some_and(|(a, b)| a.name() == b.name())
    }

    pub fn sure(&self) -> PortSet {
        self.egress.sure.intersection(&self.ingress.sure)
    }

    pub fn possible(&self) -> PortSet {
        self.egress.possible.intersection(&self.ingress.possible)
    }

    pub fn status(&self) -> Status {
        self.traffic.status(&self.sure(), &self.possible())
    }

    pub fn status_at(&self, side: &Side) -> Status {
        self.traffic.status(&side.sure, &side.possible)
    }

    /// The sides that block it by themselves, the server's first.
    pub fn blocking(&self) -> impl Iterator<Item = &Side<'a>> {
        [&self.ingress, &self.egress]
            .into_iter()
            .filter(|side| self.status_at(side) == Status::Blocked)
    }
}

impl<'a> Side<'a> {
    /// An entry that surely drops some of the ports, as against a lack of any that allows them.
    pub fn denial(&self) -> Option<&Decision<'a>> {
        self.decisions
            .iter()
            .find(|own| own.effect == Effect::Deny && own.is_sure && own.index.is_some())
    }

    /// The policy in which a reader would look for the cause: one that denies, or else the
    /// narrowest of those that isolate and have rules.
    pub fn blocker(&self) -> Option<&Decision<'a>> {
        let isolating = self.decisions.iter().filter(|own| own.effect == Effect::Deny);
        self.denial().or_else(|| {
            isolating.min_by_key(|Decision { acl, is_sure, .. }| {
                let is_bare = acl.entries(self.direction).is_empty();
                (
                    !is_sure,
                    !acl.is_network_policy(),
                    is_bare,
                    Reverse(acl.subject.weight()),
                    &acl.id.name,
                )
            })
        })
    }
}

impl<'a> Decision<'a> {
    pub fn entry(&self) -> Option<&'a Entry> {
        self.acl.item.entries(self.direction).get(self.index?)
    }

    /// The entry's path in its object.
    pub fn rule(&self) -> Option<String> {
        let (entry, index) = self.entry().zip(self.index).filter(|_| !self.acl.is_opaque())?;
        let label = entry.detail.as_ref().map(|detail| detail.label.to_string());
        Some(label.unwrap_or_else(|| format!("{}[{index}]", self.direction.field())))
    }
}

/// The policy and its rule, for a one-line message.
impl fmt::Display for Decision<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.acl.id.kind.full_name(), plain(&self.acl.id.name, 63))?;
        self.rule().iter().try_for_each(|rule| write!(f, " {}", plain(rule, 40)))
    }
}
