//! The way back for the flows that a policy names.
//!
//! Once the network plugin has lost its state, a reply is judged as a new connection to the client's
//! ephemeral port. So it must pass the server's egress and the client's ingress.

use std::rc::Rc;

use super::named_flows::{self, Flow, Members};
use super::{Basis, Declared, Demand, Need, Path, Site, Source, Subject};
use crate::diagnostic::{FieldPath, RuleId};
use crate::model::acl::Effect;
use crate::model::certainty::Certainty;
use crate::model::ports::{PortSet, Protocol};
use crate::reach::{Connection, MoreLabels, Pod, Status, Traffic, connect};

pub static IN_PEER_GROUPS: Source = Source {
    name: "replies",
    rules: &[RuleId("return-path-missing"), RuleId("return-path-partial")],
    basis: Basis::Replies,
    declarers: super::POLICIES,
    find: |site| find(site, named_flows::peer_groups),
    dependents: None,
};

pub static BETWEEN_GROUPS: Source = Source {
    name: "replies",
    rules: &[RuleId("return-path-cross-workload")],
    basis: Basis::Replies,
    declarers: super::POLICIES,
    find: |site| {
        find(
            site,
            |own| if own.is_placed() { named_flows::between_groups(own) } else { Vec::new() },
        )
    },
    dependents: None,
};

fn find<'a>(site: Site<'a>, flows: fn(Subject<'a>) -> Vec<Flow<'a>>) -> Vec<Need<'a>> {
    let mut needs = Vec::new();
    for subject in &site.subjects() {
        for flow in flows(*subject) {
            needs.extend(of(flow));
        }
    }
    needs
}

/// Between the real pods where there are any, and otherwise between stand-ins.
pub fn of(flow: Flow) -> Option<Need> {
    let view = flow.subject.view;
    among(flow, |flow, Members { namespace, pods }| match view.pods(namespace, pods) {
        real if real.is_empty() && !flow.needs_workloads => {
            view.stand_ins(namespace, pods, MoreLabels::None)
        }
        real => real.into_iter().filter(|pod| !pod.is_on_host_network()).collect(),
    })
}

/// As it is judged before its workloads exist.
pub fn by_selectors(flow: Flow) -> Option<Need> {
    let view = flow.subject.view;
    among(flow, |_, Members { namespace, pods }| view.stand_ins(namespace, pods, MoreLabels::None))
}

/// The need's flow keeps only the ports on which connections that lose replies are made.
fn among<'a>(
    flow: Flow<'a>,
    pods: impl Fn(&Flow, &Members<'a>) -> Vec<Rc<Pod<'a>>>,
) -> Option<Need<'a>> {
    let (subject, view) = (flow.subject, flow.subject.view);
    let mut clients = pods(&flow, &flow.client);
    let mut servers =
        if flow.is_peer_group() { clients.clone() } else { pods(&flow, &flow.server) };
    view.merge_alike([&mut clients, &mut servers]);
    let (mut paths, mut ports, mut named_ports) = (Vec::new(), PortSet::default(), Vec::new());
    for (client, server) in view.pairs(&clients, &servers) {
        for protocol in Protocol::ALL.into_iter().filter(|own| flow.has_protocol(*own)) {
            let back = |from: &Rc<Pod<'a>>, to: &Rc<Pod<'a>>| {
                connect(
                    view,
                    from.into(),
                    to.into(),
                    Traffic::Replies(PortSet::of(protocol, view.ephemeral)),
                )
            };
            let connection = back(server, client);
            // Every path is held until the verdict.
            view.spend(100);
            if connection.status() == Status::Open {
                paths.push(Path { connection, certainty: Certainty::Yes });
                continue;
            }
            let requests = requests(&flow, protocol)
                .map(|own| connect(view, client.into(), server.into(), own));
            let requests: Vec<_> = requests.filter(|own| own.status() != Status::Blocked).collect();
            if requests.is_empty()
                || is_only_doubted(&connection)
                || is_left_to_marked(&flow, &requests)
            {
                continue;
            }
            for Connection { traffic, .. } in &requests {
                match traffic {
                    Traffic::Named(port) => named_ports.push(*port),
                    other => ports = ports.union(&other.ports()),
                }
            }
            // Gossip over UDP often answers to a fixed port.
            let is_sure = requests.iter().any(|own| own.status() == Status::Open)
                && (protocol != Protocol::Udp || subject.acl.stateless);
            // Only a related policy counts, or any sibling at all would excuse the group.
            let related =
                |pod| view.with_more_labels(pod, MoreLabels::Related(Some(subject.acl.item)));
            let connection = if connection.status() == Status::Blocked {
                back(&related(server), &related(client))
            } else {
                connection
            };
            paths.push(Path {
                connection,
                certainty: flow.certainty.min(Certainty::yes_or_maybe(is_sure)),
            });
        }
    }
    named_ports.sort_unstable();
    named_ports.dedup();
    let field = FieldPath::of_entry(&subject.acl, flow.peer.direction, flow.peer.index);
    (!paths.is_empty()).then(|| Need {
        paths,
        demand: Demand::EveryPath,
        declared: Declared { field, ..Declared::by(subject.acl.id) },
        subject: Some(subject),
        flow: Some(Box::new(Flow { ports, named_ports, ..flow })),
        ..Need::new(subject.acl.id)
    })
}

fn requests<'a>(flow: &Flow<'a>, protocol: Protocol) -> impl Iterator<Item = Traffic<'a>> {
    let numbers =
        flow.ports.ranges(protocol).map(move |range| Traffic::Ports(PortSet::of(protocol, range)));
    let names = flow.named_ports.iter().filter(move |port| port.protocol == protocol);
    numbers
        .chain(names.map(|port| Traffic::Named(port)))
        .take_while(|_| flow.subject.view.spend(100))
}

/// Whether nothing but a policy of another kind that may not apply stands in the replies' way.
fn is_only_doubted(back: &Connection) -> bool {
    let mut decisions = back.sides().into_iter().flat_map(|side| &side.decisions);
    back.possible() == back.traffic.ports()
        && !decisions.any(|own| own.effect == Effect::Deny && own.acl.is_network_policy())
}

/// Whether another policy makes the connections stateless. Their replies are then that policy's matter.
fn is_left_to_marked(flow: &Flow, requests: &[Connection]) -> bool {
    let is_marked = |request: &Connection| {
        let mut decisions = request.sides().into_iter().flat_map(|side| &side.decisions);
        decisions.any(|own| own.acl.stateless && own.effect == Effect::Allow && own.is_sure)
    };
    !flow.subject.acl.stateless && requests.iter().all(is_marked)
}

impl Path<'_> {
    /// For replies, whether more than half of them are lost. `None` where none are.
    pub fn loses_most(&self) -> Option<Certainty> {
        let (status, sure) = (self.connection.status(), self.connection.sure());
        let is_partial =
            self.connection.traffic.status(&PortSet::default(), &sure) != Status::Blocked;
        match status {
            Status::Open => None,
            _ if is_partial => Some(Certainty::No),
            _ => Some(self.certainty.min(Certainty::yes_or_maybe(status == Status::Blocked))),
        }
    }
}

impl Need<'_> {
    /// The worst of its paths.
    pub fn loses_most(&self) -> Option<Certainty> {
        self.paths.iter().filter_map(Path::loses_most).max()
    }
}
