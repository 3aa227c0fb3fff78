//! Who can reach whom among real workloads, and whether the reply survives a loss of state.

mod neighbours;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use self::neighbours::Neighbours;
use super::{Connection, Decision, Pod, Side, Traffic, View, connect};
use crate::model::acl::Effect;
use crate::model::kind::Kind;
use crate::model::ports::{PortRange, PortSet, Protocol};
use crate::model::workload::WorkloadName;

pub struct Flow<'a> {
    pub from: WorkloadName<'a>,
    pub to: WorkloadName<'a>,
    pub ports: PortSet,
    /// Further ports that a policy of another kind may or may not let through.
    pub maybe: PortSet,
    pub reply: Reply,
    /// Whether its replies need a rule of their own. Other flows may rely on connection state.
    pub needs_way_back: bool,
    pub reasons: Option<Box<Reasons<'a>>>,
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Reply {
    Allowed,
    Partial,
    Blocked,
}

/// The policies responsible: a NetworkPolicy as `namespace/name`, and any other after its kind.
#[derive(Default)]
#[expect(clippy::struct_field_names, reason = "they are the keys in JSON")]
pub struct Reasons<'a> {
    pub allowed_by: BTreeSet<String>,
    /// Those that isolate an end at which the connection itself is stopped.
    pub blocked_by: BTreeSet<String>,
    pub reply_blocked_by: BTreeSet<String>,
    /// For the connection itself, at the client and then at the server.
    pub decided_by: Vec<Decision<'a>>,
}

pub struct Query<'a> {
    /// Both in order of name.
    pub from: Vec<Rc<Pod<'a>>>,
    pub to: Vec<Rc<Pod<'a>>>,
    /// Also name the policies, and keep the pairs that cannot connect.
    pub explain: bool,
}

/// What a change does to one pair.
pub struct Difference<'a> {
    pub from: WorkloadName<'a>,
    pub to: WorkloadName<'a>,
    pub opened: PortSet,
    pub closed: PortSet,
    /// From closed to in doubt, or from in doubt to open.
    pub maybe_opened: PortSet,
    pub maybe_closed: PortSet,
    /// Before and after. `None` where the pair cannot connect.
    pub reply: [Option<Reply>; 2],
    pub needs_way_back: bool,
}

/// In order of client and then server, one client's at a time. Where a workload's pods differ, a
/// flow has every port that some pair may use, and the worst reply. The view's budget must be unlimited.
pub fn flows<'a>(view: View<'a>, query: &Query<'a>) -> impl Iterator<Item = Flow<'a>> {
    let neighbours = Neighbours::new(view, [&query.from, &query.to], query.explain);
    let mut first = 0;
    query.from.chunk_by(|a, b| name(a) == name(b)).flat_map(move |clients| {
        let mut flows = BTreeMap::new();
        for (index, client) in (first..).zip(clients) {
            for server in
                neighbours.of(index, client).into_iter().filter_map(|index| query.to.get(index))
            {
                add(view, [client, server], query.explain, &mut flows);
            }
        }
        first += clients.len();
        flows.into_values()
    })
}

pub fn name<'a>(pod: &Pod<'a>) -> Option<WorkloadName<'a>> {
    pod.workload().map(crate::model::object::Stored::name)
}

/// Both sides must be in order.
pub fn differences<'a>(
    before: impl Iterator<Item = Flow<'a>>,
    after: impl Iterator<Item = Flow<'a>>,
) -> impl Iterator<Item = Difference<'a>> {
    let (mut before, mut after) = (before.peekable(), after.peekable());
    let pairs = std::iter::from_fn(move || {
        let (from, to) = [before.peek(), after.peek()]
            .into_iter()
            .flatten()
            .map(|flow| (flow.from, flow.to))
            .min()?;
        let is_it = |flow: &Flow| (flow.from, flow.to) == (from, to);
        let flows = [before.next_if(is_it), after.next_if(is_it)];
        let reply = flows
            .each_ref()
            .map(|flow| flow.as_ref().filter(|flow| !flow.ports.is_empty()).map(|flow| flow.reply));
        let needs_way_back = flows.iter().flatten().any(|flow| flow.needs_way_back);
        let [(old, old_maybe), (new, new_maybe)] =
            flows.map(|flow| flow.map(|flow| (flow.ports, flow.maybe)).unwrap_or_default());
        let [(opened, maybe_opened), (closed, maybe_closed)] = [
            gained([&old, &old_maybe], [&new, &new_maybe]),
            gained([&new, &new_maybe], [&old, &old_maybe]),
        ];
        Some(Difference {
            from,
            to,
            opened,
            closed,
            maybe_opened,
            maybe_closed,
            reply,
            needs_way_back,
        })
    });
    pairs.filter(
        |Difference { opened, closed, maybe_opened, maybe_closed, reply: [old, new], .. }| {
            [opened, closed, maybe_opened, maybe_closed].iter().any(|ports| !ports.is_empty())
                || old != new
        },
    )
}

/// The ports that are surely gained, and those that may be. Each state is its open ports and those in doubt.
fn gained([old, old_maybe]: [&PortSet; 2], [new, new_maybe]: [&PortSet; 2]) -> (PortSet, PortSet) {
    let was_possible = old.union(old_maybe);
    (
        new.without(&was_possible),
        new.intersection(old_maybe).union(&new_maybe.without(&was_possible)),
    )
}

fn add<'a>(
    view: View<'a>,
    [client, server]: [&Rc<Pod<'a>>; 2],
    explain: bool,
    flows: &mut BTreeMap<WorkloadName<'a>, Flow<'a>>,
) -> Option<()> {
    let forward = connect(view, client.into(), server.into(), Traffic::Ports(PortSet::all()));
    let ports = forward.sure();
    let [egress, ingress] = forward.sides().map(in_reach);
    let maybe = egress.intersection(&ingress).without(&ports);
    (explain || !ports.is_empty() || !maybe.is_empty()).then_some(())?;
    let (from, to) = (name(client)?, name(server)?);
    let flow = flows.entry(to).or_insert_with(|| {
        let (ports, maybe) = Default::default();
        Flow {
            from,
            to,
            ports,
            maybe,
            reply: Reply::Allowed,
            needs_way_back: false,
            reasons: explain.then(Box::default),
        }
    });
    let replies =
        Protocol::ALL.into_iter().filter(|own| ports.has(*own)).map(|own| (own, view.ephemeral));
    let back = connect(view, server.into(), client.into(), Traffic::Replies(replies.collect()));
    flow.reply = flow.reply.max(reply(&ports, &back.sure(), view.ephemeral));
    flow.needs_way_back |= needs_way_back([client, server], &forward, &back);
    flow.ports = flow.ports.union(&ports);
    flow.maybe = flow.maybe.union(&maybe).without(&flow.ports);
    let reasons = flow.reasons.as_mut()?;
    reasons.add(&forward, &back);
    if !maybe.is_empty() {
        reasons.blocked_by.clear();
    }
    Some(())
}

/// As for the rules: among the pods of one policy that name each other, and under a stateless policy.
fn needs_way_back<'a>(
    ends: [&Rc<Pod>; 2],
    forward: &Connection<'a>,
    back: &Connection<'a>,
) -> bool {
    let is_among_peers = |own: &Decision| {
        let mut peers = own.entry().into_iter().flat_map(|entry| &entry.peers);
        ends.iter().all(|pod| {
            pod.namespace == own.acl.id.namespace && own.acl.subject.selects(&pod.labels)
        }) && peers.any(|peer| {
            peer.pod_selector().is_some_and(|pods| {
                pods.names_pods() && ends.iter().all(|pod| pods.selects(&pod.labels))
            })
        })
    };
    let mut sides = forward.sides().into_iter().chain(back.sides());
    forward.sides().into_iter().flat_map(|side| &side.decisions).any(is_among_peers)
        || sides.any(|side| side.decisions.iter().any(|own| own.acl.stateless))
}

/// The ports that are open or in doubt. An `ipBlock` and a policy that we cannot read are left out, or
/// nearly every pair would be in doubt.
fn in_reach(side: &Side) -> PortSet {
    let is_vague = |own: &Decision| {
        let has_block =
            own.entry().is_some_and(|entry| entry.peers.iter().any(|peer| peer.block().is_some()));
        own.acl.is_opaque() || (own.acl.is_network_policy() && has_block)
    };
    let doubted = side.decisions.iter().filter(|own| !own.is_sure && !is_vague(own));
    doubted
        .fold(side.sure.clone(), |ports, own| ports.union(&own.ports.intersection(&side.possible)))
}

/// Over the protocols that the connection may use.
fn reply(ports: &PortSet, back: &PortSet, ephemeral: PortRange) -> Reply {
    let used = || Protocol::ALL.into_iter().filter(|protocol| ports.has(*protocol));
    if used().all(|protocol| back.covers(protocol, ephemeral)) {
        Reply::Allowed
    } else if used().any(|protocol| ephemeral.is_half(back.count_in(protocol, ephemeral))) {
        Reply::Partial
    } else {
        Reply::Blocked
    }
}

impl<'a> Reasons<'a> {
    fn add(&mut self, forward: &Connection<'a>, back: &Connection) {
        let name = |Decision { acl, .. }: &Decision| match acl.id.kind {
            Kind::NetworkPolicy => format!("{}/{}", acl.id.namespace, acl.id.name),
            _ => acl.id.to_string(),
        };
        let (ports, shut) = (forward.sure(), forward.sides().map(|side| side.sure.is_empty()));
        for (side, is_shut) in forward.sides().into_iter().zip(shut) {
            for decision in &side.decisions {
                match decision.effect {
                    Effect::Allow if decision.is_sure && decision.ports.meets(&ports) => {
                        _ = self.allowed_by.insert(name(decision))
                    }
                    Effect::Deny if ports.is_empty() && (is_shut || shut == [false; 2]) => {
                        _ = self.blocked_by.insert(name(decision))
                    }
                    _ => {}
                }
                let key = |own: &Decision<'a>| {
                    (own.direction, own.acl.id, own.rule(), own.is_sure, own.ports.clone())
                };
                if !self.decided_by.iter().any(|own| key(own) == key(decision)) {
                    self.decided_by.push(decision.clone());
                }
            }
        }
        let denials = back.sides().into_iter().flat_map(|side| &side.decisions);
        self.reply_blocked_by.extend(denials.filter(|own| own.effect == Effect::Deny).map(name));
    }
}
