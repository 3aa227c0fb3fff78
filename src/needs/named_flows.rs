//! The connections that a policy asks for by name.

use super::Subject;
use crate::model::acl::{Acl, Direction, Effect, Entry};
use crate::model::certainty::Certainty;
use crate::model::labels::NAMESPACE_NAME_LABEL;
use crate::model::object::Stored;
use crate::model::peer::{Group, Peer};
use crate::model::ports::{NamedPort, PortRange, PortSet, Protocol};
use crate::model::selector::{Requirement, Selector};
use crate::reach::View;

/// A peer that takes in more namespaces than this means "anywhere", not particular pods.
const MOST_NAMESPACES: usize = 16;

/// Charts add these to a peer that is otherwise the subject.
const RELEASE_LABELS: [&str; 2] = ["app.kubernetes.io/instance", "release"];

/// Clients that may reach servers on particular ports. In a peer group both are the same pods.
#[derive(Clone)]
pub struct Flow<'a> {
    pub subject: Subject<'a>,
    pub client: Members<'a>,
    pub server: Members<'a>,
    pub ports: PortSet,
    pub named_ports: Vec<&'a NamedPort>,
    /// The first peer that names it.
    pub peer: NamedPeer<'a>,
    /// `Maybe` where it rests on namespace labels that we do not have, or the peer may be a client.
    pub certainty: Certainty,
    /// Only a real workload that matches both the subject and the peer would show it.
    pub needs_workloads: bool,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Members<'a> {
    pub namespace: &'a str,
    pub pods: Selector,
}

/// A peer that selects pods, and where it stands.
#[derive(Clone, Copy)]
pub struct NamedPeer<'a> {
    pub direction: Direction,
    pub index: usize,
    pub entry: &'a Entry,
    pub peer: &'a Peer,
    pub pods: &'a Selector,
    pub namespaces: Option<&'a Selector>,
}

/// The pods that the policy names as their own peers.
pub fn peer_groups(subject @ Subject { view, namespace, acl }: Subject) -> Vec<Flow> {
    let mut flows = Vec::new();
    for peer in named_peers(acl.item)
        .take_while(|peer| view.spend(peer.pods.weight() + acl.subject.weight()))
    {
        let certainty = match peer.is_in(view, namespace) {
            Certainty::Maybe if !peer.hints_at(namespace) => continue,
            Certainty::No => continue,
            certainty => certainty,
        };
        let (pods, needs_workloads) = match narrower(&acl.subject, peer.pods) {
            Some(group) => (group.clone(), false),
            None if certainty == Certainty::Yes
                && acl.subject.names_pods()
                && acl.subject.overlaps(peer.pods)
                && view.cluster.knows_workloads(namespace) =>
            {
                (acl.subject.and(peer.pods), true)
            }
            None => continue,
        };
        let is_client = !needs_workloads && may_be_a_client(subject, &pods);
        let group = Members { namespace, pods };
        let flow = Flow::new(
            subject,
            peer,
            [group.clone(), group],
            certainty.min(Certainty::yes_or_maybe(!is_client)),
        );
        Flow { needs_workloads, ..flow }.merge_into(&mut flows);
    }
    flows
}

/// A peer with the subject's labels and more may be a Job that only calls the others.
fn may_be_a_client(Subject { view, namespace, acl }: Subject, group: &Selector) -> bool {
    let mut terms =
        group.requirements().iter().filter(|term| !RELEASE_LABELS.contains(&term.key()));
    *group != acl.subject
        && terms.any(|term| !acl.subject.implies(&Selector::new(vec![term.clone()])))
        && !view
            .pods(namespace, group)
            .iter()
            .any(|pod| pod.workload().is_some_and(Stored::is_replicated))
}

/// The flows between the policy's subject and other named pods.
pub fn between_groups(subject @ Subject { view, namespace, acl }: Subject) -> Vec<Flow> {
    let mut flows = Vec::new();
    for peer in named_peers(acl.item)
        .take_while(|peer| acl.subject.names_pods() && view.spend(peer.pods.weight()))
    {
        let is_peer_group = narrower(&acl.subject, peer.pods).is_some();
        if is_peer_group && peer.namespaces.is_none() {
            continue;
        }
        let here =
            || Vec::from_iter((peer.is_in(view, namespace) == Certainty::Yes).then_some(namespace));
        for home in peer.homes(view, namespace).unwrap_or_else(here) {
            if home != namespace || !is_peer_group {
                let is_known = home == namespace || view.cluster.knows_policies(home);
                Flow::with(subject, peer, home, Certainty::yes_or_maybe(is_known))
                    .merge_into(&mut flows);
            }
        }
    }
    flows
}

pub fn pod_peers(acl: &Acl, direction: Direction) -> PodPeers<'_> {
    PodPeers { acl, direction, then: None, index: 0, next_peer: 0 }
}

/// Those of both directions.
pub fn all_peers(acl: &Acl) -> PodPeers<'_> {
    PodPeers { then: Some(Direction::Egress), ..pod_peers(acl, Direction::Ingress) }
}

/// Those that ask for labels by value.
pub fn named_peers(acl: &Acl) -> impl Iterator<Item = NamedPeer<'_>> {
    all_peers(acl).filter(|peer| peer.pods.names_pods())
}

/// The peers of an ACL's allowances that select pods. Most rules walk them, and nested `flat_map`s
/// would give each its own large copy of this loop.
pub struct PodPeers<'a> {
    acl: &'a Acl,
    direction: Direction,
    then: Option<Direction>,
    index: usize,
    next_peer: usize,
}

impl<'a> Iterator for PodPeers<'a> {
    type Item = NamedPeer<'a>;

    #[inline(never)]
    fn next(&mut self) -> Option<NamedPeer<'a>> {
        loop {
            let (direction, index, section) =
                (self.direction, self.index, self.acl.section(self.direction));
            let Some(entry) = section.entries.get(index).filter(|_| section.isolates) else {
                (self.direction, self.index) = (self.then.take()?, 0);
                continue;
            };
            let Some(peer) =
                entry.peers.get(self.next_peer).filter(|_| entry.effect() == Effect::Allow)
            else {
                (self.index, self.next_peer) = (index + 1, 0);
                continue;
            };
            self.next_peer += 1;
            if let Some((pods, namespaces)) = peer.selectors() {
                return Some(NamedPeer { direction, index, entry, peer, pods, namespaces });
            }
        }
    }
}

fn is_for_replies(range: PortRange, ephemeral: PortRange) -> bool {
    ephemeral.is_half(range.shared_with(ephemeral).map_or(0, PortRange::size))
}

/// Whether the entry opens nothing but ranges for replies.
pub fn is_allowance(entry: &Entry, ephemeral: PortRange) -> bool {
    entry.ports.iter().all(|(_, range)| is_for_replies(range, ephemeral))
        && entry.named_ports.is_empty()
        && !Protocol::ALL.into_iter().any(|protocol| entry.ports.covers(protocol, PortRange::ALL))
}

pub fn narrower<'a>(subject: &'a Selector, peer: &'a Selector) -> Option<&'a Selector> {
    if subject == peer || subject.implies(peer) {
        Some(subject)
    } else {
        (subject.names_pods() && peer.implies(subject)).then_some(peer)
    }
}

impl<'a> NamedPeer<'a> {
    /// The namespaces that the peer names, or `None` if it names none in particular.
    pub fn homes(&self, view: View<'a>, own: &'a str) -> Option<Vec<&'a str>> {
        let Some(wanted) = self.namespaces else { return Some(vec![own]) };
        let homes = match wanted.values_of(NAMESPACE_NAME_LABEL) {
            [] => wanted.names_pods().then(|| view.cluster.namespaces_matching(wanted))?,
            names => {
                let matches = |name: &&str| self.is_in(view, name) == Certainty::Yes;
                names.iter().map(|name| &**name).filter(matches).collect()
            }
        };
        (view.spend(homes.len()) && homes.len() <= MOST_NAMESPACES).then_some(homes)
    }

    /// Without the namespace's labels, `name: kafka` probably means kafka, and `team: web` another.
    fn hints_at(&self, namespace: &str) -> bool {
        let terms = self.namespaces.iter().flat_map(|wanted| wanted.requirements());
        let mut values = terms.flat_map(Requirement::named_values).peekable();
        values.peek().is_none() || values.any(|value| **value == *namespace)
    }

    /// For the policy's own namespace, or any if the peer has a namespace selector.
    pub fn is_in(&self, view: View, namespace: &str) -> Certainty {
        self.namespaces.map_or(Certainty::Yes, |wanted| view.namespace_matches(namespace, wanted))
    }
}

impl<'a> Flow<'a> {
    /// Between the subject and the peer's pods in the namespace `home`.
    pub fn with(
        subject: Subject<'a>,
        peer: NamedPeer<'a>,
        home: &'a str,
        certainty: Certainty,
    ) -> Self {
        let own = Members { namespace: subject.namespace, pods: subject.acl.subject.clone() };
        let other = Members { namespace: home, pods: peer.pods.clone() };
        Self::new(
            subject,
            peer,
            if peer.direction == Direction::Ingress { [other, own] } else { [own, other] },
            certainty,
        )
    }

    fn new(
        subject: Subject<'a>,
        peer: NamedPeer<'a>,
        [client, server]: [Members<'a>; 2],
        certainty: Certainty,
    ) -> Self {
        let (ports, named_ports) =
            (peer.entry.ports.clone(), peer.entry.named_ports.iter().collect());
        Self {
            subject,
            client,
            server,
            ports,
            named_ports,
            peer,
            certainty,
            needs_workloads: false,
        }
    }

    pub fn is_peer_group(&self) -> bool {
        self.client == self.server
    }

    pub fn has_protocol(&self, protocol: Protocol) -> bool {
        self.ports.has(protocol) || self.named_ports.iter().any(|port| port.protocol == protocol)
    }

    /// Joins those with the same two ends, and leaves out ranges that are wide enough to be for replies.
    fn merge_into(mut self, flows: &mut Vec<Self>) {
        let view = self.subject.view;
        self.ports.retain(|range| !is_for_replies(range, view.ephemeral));
        // Every flow is held until the verdict, so it costs more than it takes to make.
        let cost = 100 + flows.len() + self.ports.iter().len() + self.named_ports.len();
        if (self.ports.is_empty() && self.named_ports.is_empty()) || !view.spend(cost) {
            return;
        }
        let is_same = |own: &&mut Self| {
            (&own.client, &own.server, own.certainty, own.needs_workloads)
                == (&self.client, &self.server, self.certainty, self.needs_workloads)
        };
        match flows.iter_mut().find(is_same) {
            Some(own) if view.spend(own.ports.iter().len()) => {
                own.ports = own.ports.union(&self.ports);
                own.named_ports.append(&mut self.named_ports);
            }
            _ => flows.push(self),
        }
    }
}

impl Members<'_> {
    pub fn group(&self) -> Group {
        Group::new(self.namespace, &self.pods)
    }
}
