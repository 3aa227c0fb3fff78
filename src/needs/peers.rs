//! A rule that names pods says that they connect. Only those needs that may not be met are worth listing.

use super::backends::{self, Backend};
use super::named_flows::{self, Flow, NamedPeer, is_allowance};
use super::{Basis, Declared, Need, Site, Source, Subject, dns};
use crate::diagnostic::{FieldPath, RuleId};
use crate::model::acl::Direction;
use crate::model::certainty::Certainty;
use crate::model::routing::{ServicePort, Target};
use crate::reach::{MoreLabels, Traffic, View, connect};

pub static SOURCE: Source = Source {
    name: "policy",
    rules: &[RuleId("peer-refuses-flow")],
    basis: Basis::Inferred,
    declarers: super::POLICIES,
    find,
    dependents: None,
};

pub static BY_SERVICE_PORT: Source = Source {
    name: "policy",
    rules: &[RuleId("egress-to-service-port")],
    basis: Basis::Inferred,
    declarers: super::POLICIES,
    find: by_service_port,
    dependents: None,
};

fn find(site: Site) -> Vec<Need> {
    let mut needs = Vec::new();
    for subject in site.subjects().iter().filter(|own| own.is_placed()) {
        let [ingress, egress] =
            Direction::BOTH.map(|own| may_isolate(site.view, subject.namespace, own));
        for peer in named_flows::named_peers(subject.acl.item) {
            let is_far_end_isolated =
                if peer.direction == Direction::Ingress { egress } else { ingress };
            if is_far_end_isolated || peer.namespaces.is_some() {
                needs.extend(of(*subject, peer));
            }
        }
    }
    needs
}

fn may_isolate(view: View, namespace: &str, direction: Direction) -> bool {
    view.has_other_policies || view.cluster.isolates_some(namespace, direction)
}

fn of<'a>(
    subject @ Subject { view, namespace, acl }: Subject<'a>,
    peer: NamedPeer<'a>,
) -> Option<Need<'a>> {
    let far = peer.direction.opposite();
    (!is_allowance(peer.entry, view.ephemeral) && view.spend(peer.pods.weight())).then_some(())?;
    let homes = peer.homes(view, namespace)?;
    let may_refuse = |home: &&'a str| {
        may_isolate(view, home, far)
            && view
                .overlapping(home, peer.pods)
                .iter()
                .any(|acl| acl.isolates(far) || !acl.is_network_policy())
    };
    homes.iter().all(may_refuse).then_some(())?;
    let mut own = view.members(namespace, &acl.subject, MoreLabels::Any);
    let mut others =
        homes.iter().flat_map(|home| view.members(home, peer.pods, MoreLabels::Any)).collect();
    if homes.len() == 1 {
        view.merge_alike([&mut own, &mut others]);
    }
    let (clients, servers) =
        if far == Direction::Ingress { (&own, &others) } else { (&others, &own) };
    let numbers = (!peer.entry.ports.is_empty()).then(|| Traffic::Ports(peer.entry.ports.clone()));
    let traffic: Vec<_> =
        numbers.into_iter().chain(peer.entry.named_ports.iter().map(Traffic::Named)).collect();
    let pairs =
        view.pairs(clients, servers).flat_map(|pair| traffic.iter().map(move |own| (pair, own)));
    let connections = pairs
        .take_while(|_| view.spend(100))
        .map(|((client, server), own)| connect(view, client.into(), server.into(), own.clone()));
    // A name that the server does not have stands for no port.
    let need = declared(Flow::with(subject, peer, homes.first()?, Certainty::Yes))
        .by(connections.filter(|own| !own.traffic.ports().is_empty()));
    need.blocked(view).is_some().then_some(need)
}

fn by_service_port(site @ Site { view, .. }: Site) -> Vec<Need> {
    let mut needs = Vec::new();
    let is_judged = |own: &Subject| {
        own.acl.egress.isolates && own.is_placed() && view.cluster.knows_policies(own.namespace)
    };
    for subject in site.subjects().into_iter().filter(is_judged) {
        let peers = named_flows::pod_peers(subject.acl.item, Direction::Egress);
        for peer in peers.filter(|peer| !peer.entry.opens_every_port()) {
            for home in peer.homes(view, subject.namespace).unwrap_or_default() {
                let backends = if peer.pods.names_pods() || is_translated(view, home, peer) {
                    backends::among(view, home, peer.pods)
                } else {
                    Vec::new()
                };
                let ports = backends
                    .iter()
                    .flat_map(|backend| backend.ports(view).map(move |port| (backend, port)));
                for (backend, (port, target)) in ports {
                    if backend.routing.is_headless
                        || !peer.entry.ports.ranges(port.protocol).any(|own| own == port.number)
                        || peer.entry.ports.covers(port.protocol, target)
                        || is_listened_on(view, &backends, port)
                    {
                        continue;
                    }
                    let clients =
                        view.members(subject.namespace, &subject.acl.subject, MoreLabels::Any);
                    needs.extend(clients.iter().map(|client| {
                        let need = declared(Flow::with(subject, peer, home, Certainty::Yes));
                        need.by([backend.connect(view, client.into(), port, target)])
                            .via(backend.via(port))
                    }));
                }
            }
        }
    }
    needs.retain(|need| need.blocked(view).is_some());
    needs
}

/// Whether a Service of the namespace translates a port that the rule lists, and no rule for lookups.
fn is_translated(view: View, home: &str, NamedPeer { entry, .. }: NamedPeer) -> bool {
    let mut listed =
        entry.ports.iter().filter(|(_, own)| own.size() == 1 && own.first() != dns::PORT);
    listed.any(|(protocol, port)| {
        let mut routings = view.cluster.services_translating(home, port.first()).filter_map(|own| own.item.routing.as_ref());
        routings.any(|own| view.spend(1) && own.ports.iter().any(|own| {
            own.number == port && !matches!(own.target, Target::Number(target) if entry.ports.covers(protocol, target))
        }))
    })
}

fn declared(flow: Flow) -> Need {
    let (subject, NamedPeer { direction, index, .. }) = (flow.subject, flow.peer);
    let declared = Declared {
        field: FieldPath::of_entry(&subject.acl, direction, index),
        ..Declared::by(subject.acl.id)
    };
    Need {
        declared,
        subject: Some(subject),
        flow: Some(Box::new(flow)),
        ..Need::new(subject.acl.id)
    }
}

/// The rule may then be meant for that port.
fn is_listened_on<'a>(view: View<'a>, backends: &[Backend<'a>], port: &ServicePort) -> bool {
    backends.iter().any(|backend| {
        backend.pod.workload().is_some_and(|own| own.declares(port.protocol, port.number))
            || backend
                .ports(view)
                .any(|(other, target)| (other.protocol, target) == (port.protocol, port.number))
    })
}
