//! A Service's port is there for someone, and an exposed one for someone outside.

use super::backends::Backend;
use super::{Basis, Need, Site, Source, webhooks};
use crate::diagnostic::RuleId;
use crate::model::acl::{Acl, Direction, Entry};
use crate::model::kind::Content;
use crate::model::object::Stored;
use crate::model::platform::PLATFORM;
use crate::model::ports::{PortRange, Protocol};
use crate::model::routing::{Routing, ServicePort, Target};
use crate::reach::{Endpoint, MoreLabels, Pod, Status, View};

pub static SOURCE: Source = Source {
    name: "service-port",
    rules: &[RuleId("service-port-closed")],
    basis: Basis::Inferred,
    declarers: &[Content::Service],
    find,
    dependents: None,
};

pub static FROM_OUTSIDE: Source = Source {
    name: "outside",
    rules: &[RuleId("outside-traffic-refused")],
    basis: Basis::Inferred,
    declarers: &[Content::Service],
    find: from_outside,
    dependents: None,
};

fn find(site @ Site { view, object }: Site) -> Vec<Need> {
    let mut needs = Vec::new();
    for backend in &site.backends() {
        // A default deny over a Service with no known client may be meant, unless the Service is exposed.
        let has_no_rule = backend.pod.allowances(Direction::Ingress).next().is_none();
        let is_idle = backend.pod.workload().map_or(has_no_rule, |own| {
            own.replicas == 0
                || own.runs_to_an_end()
                || (has_no_rule && !backend.service.kind.is_exposed())
        });
        for (port, target) in backend.ports(view) {
            let connection = backend.connect(view, Endpoint::Someone, port, target);
            let is_meant = connection.status() == Status::Blocked
                && (is_idle
                    || connection.ingress.denial().is_some()
                    || is_left_shut(view, backend, port, target));
            if webhooks::registration(view, backend.via(port)).is_none() {
                needs.push(
                    Need::new(object.id)
                        .by([connection])
                        .via(backend.via(port))
                        .optional_if(is_meant),
                );
            }
        }
    }
    needs
}

fn from_outside(site @ Site { view, object }: Site) -> Vec<Need> {
    let mut needs = Vec::new();
    for backend in
        object.service().filter(|own| own.kind.is_exposed()).iter().flat_map(|_| site.backends())
    {
        for (port, target) in backend.ports(view) {
            let from = |client| backend.connect(view, client, port, target);
            let routers =
                PLATFORM.host_network.iter().flat_map(|own| view.guess(own, MoreLabels::None));
            if from(Endpoint::Someone).status() != Status::Blocked {
                let need = Need::new(object.id).by([from(Endpoint::Outside)]);
                let guesses = || routers.map(Endpoint::Pod).map(from);
                needs.push(need.or_perhaps(guesses).via(backend.via(port)));
            }
        }
    }
    needs
}

/// Whether the port is likely closed on purpose, or not in use.
fn is_left_shut<'a>(
    view: View<'a>,
    backend: &Backend<'a>,
    port: &ServicePort,
    target: PortRange,
) -> bool {
    let is_open = |port, number| {
        backend.connect(view, Endpoint::Someone, port, number).status() != Status::Blocked
    };
    let is_forgotten = misspellings(&backend.pod, backend.routing, port, target).next().is_none();
    if backend.routing.is_headless {
        return is_forgotten || is_open(port, port.number);
    }
    let is_for_insiders = || {
        PLATFORM.insider_ports.include(&port.name, port.number)
            && backend.ports(view).any(|(other, to)| is_open(other, to))
    };
    let opens_tunnel = |entry: &Entry| {
        entry.ports.ranges(Protocol::Tcp).any(|own| PLATFORM.mesh_tunnels.include("", own))
    };
    is_forgotten
        && (is_for_insiders() || backend.pod.allowances(Direction::Ingress).any(opens_tunnel))
}

/// The entries that spell this port in a way that does not work, each with its ACL and its index.
pub fn misspellings<'a>(
    pod: &Pod<'a>,
    routing: &Routing,
    port: &ServicePort,
    target: PortRange,
) -> impl Iterator<Item = (Stored<'a, Acl>, usize, &'a Entry)> {
    let is_container_port =
        pod.workload().is_some_and(|own| own.declares(port.protocol, port.number));
    let is_another_target = routing.ports.iter().any(|other| {
        other.protocol == port.protocol && other.target == Target::Number(port.number)
    });
    let entries = pod.possible_acls().flat_map(|acl| {
        acl.item.allowances(Direction::Ingress).map(move |(index, entry)| (acl, index, entry))
    });
    entries.filter(move |(.., entry)| {
        let lists = |protocol, number| entry.ports.ranges(protocol).any(|own| own == number);
        (lists(port.protocol, port.number) && !is_container_port && !is_another_target)
            || (port.protocol != Protocol::Tcp && lists(Protocol::Tcp, target))
            || entry.named_ports.iter().any(|own| own.name == port.name)
    })
}
