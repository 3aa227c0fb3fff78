//! The replicas of a StatefulSet with a headless Service and a port for members call each other.

use super::{Basis, Need, Site, Source, Via};
use crate::diagnostic::RuleId;
use crate::model::kind::{Content, Kind};
use crate::model::platform::PLATFORM;
use crate::model::ports::PortSet;
use crate::model::routing::Routing;
use crate::model::workload::Workload;
use crate::reach::{Traffic, connect};

/// Enough to see a rule that names members by index.
const MOST_REPLICAS: usize = 5;

pub static SOURCE: Source = Source {
    name: "members",
    rules: &[RuleId("replicas-cut-off")],
    basis: Basis::Inferred,
    declarers: &[Content::Workload],
    find: |site| Vec::from_iter(find(site)),
    dependents: None,
};

fn find(Site { view, object }: Site) -> Option<Need> {
    let workload = object.workload().filter(|own| {
        own.is_replicated()
            && own.name().kind == Kind::StatefulSet.name()
            && !own.is_on_host_network
    })?;
    let service = view.cluster.service(&object.id.namespace, workload.subdomain.as_ref()?)?;
    let routing = service.item.routing.as_deref().filter(|own| own.is_headless)?;
    let ports = Some(member_ports(&workload, routing)).filter(|ports| !ports.is_empty())?;
    let mut replicas = view.pods(&object.id.namespace, &routing.selector);
    replicas.retain(|pod| pod.workload().is_some_and(|own| own.name() == workload.name()));
    replicas.truncate(MOST_REPLICAS);
    let between = |(client, server), ports: &PortSet| {
        connect(view, Into::into(client), Into::into(server), Traffic::Ports(ports.clone()))
    };
    let need = Need::new(object.id).by([between((replicas.first()?, replicas.last()?), &ports)]);
    // The table may not know the port that these members use.
    let need = need
        .or_perhaps(|| view.pairs(&replicas, &replicas).map(|pair| between(pair, &PortSet::all())));
    Some(Need { via: routing.ports.first().map(|port| Via { service, port }), ..need })
}

fn member_ports(workload: &Workload, routing: &Routing) -> PortSet {
    let of_service = routing.ports.iter().map(|port| (&*port.name, port.protocol, port.number));
    let declared = workload.ports.iter().map(|port| (&*port.name, port.protocol, port.number));
    let of_members = of_service
        .chain(declared)
        .filter(|(name, _, number)| PLATFORM.member_ports.include(name, *number));
    of_members.map(|(_, protocol, number)| (protocol, number)).collect()
}
