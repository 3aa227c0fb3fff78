//! A workload calls the Services that its variables, its arguments and its ConfigMaps name.

use std::rc::Rc;

use super::backends::Backend;
use super::calls::{self, Destination};
use super::{Basis, Declared, Need, Site, Source};
use crate::diagnostic::{FieldPath, RuleId};
use crate::model::address::{self, Address, Evidence, Manner, Port};
use crate::model::kind::{Content, Kind};
use crate::model::object::{ObjectId, Stored};
use crate::model::ports::{PortRange, Protocol};
use crate::model::routing::ServicePort;
use crate::model::workload::Workload;
use crate::reach::{Endpoint, Pod, Status, View};

/// A ConfigMap with more users says little of any of them.
const MOST_SHARERS: usize = 32;

pub static SOURCE: Source = Source {
    name: "address",
    rules: &[RuleId("connection-blocked")],
    basis: Basis::Declared,
    declarers: &[Content::Workload],
    find,
    dependents: None,
};

/// An address, and the object that holds it.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub address: Address<'a>,
    pub holder: &'a ObjectId,
    /// Whether the workload takes in the whole ConfigMap, and so may not use this part.
    pub is_incidental: bool,
}

fn find(site @ Site { view, object }: Site) -> Vec<Need> {
    let Some(workload) = object.workload().filter(|own| own.replicas > 0) else {
        return Vec::new();
    };
    let (mut needs, mut settings) = (Vec::new(), settings(view, workload));
    settings.retain(|own| !workload.has_own_resolver || address::is_qualified(own.address.host));
    let clients = if settings.is_empty() { Vec::new() } else { site.pods() };
    for (setting, client) in view.pairs(&settings, &clients) {
        let mut own = of(view, *setting, client, &[client.into()]);
        if setting.is_incidental && own.iter().any(|need| need.status(view) == Status::Blocked) {
            own = shared(view, *setting, client, own);
        }
        needs.append(&mut own);
    }
    needs
}

pub fn settings<'a>(view: View<'a>, workload: Stored<'a, Workload>) -> Vec<Setting<'a>> {
    let own = workload.item.addresses.iter().map(|address| Setting {
        address,
        holder: workload.id,
        is_incidental: false,
    });
    let taken = workload.item.config_maps.iter().filter_map(|used| {
        let map = view
            .cluster
            .find(Kind::ConfigMap, &workload.id.namespace, &used.config_map)?
            .settings()?;
        let is_incidental = !matches!(used.manner, Manner::Variable { .. });
        let addresses = map.item.iter().filter(|own| view.spend(1) && used.manner.takes(own));
        Some(addresses.map(move |address| Setting { address, holder: map.id, is_incidental }))
    });
    own.chain(taken.flatten()).collect()
}

/// Of the workloads that share a ConfigMap, it is only known that some call the address.
fn shared<'a>(
    view: View<'a>,
    setting: Setting<'a>,
    client: &Rc<Pod<'a>>,
    own: Vec<Need<'a>>,
) -> Vec<Need<'a>> {
    let Setting { address, holder, .. } = setting;
    let is_server = |pod: &Rc<Pod>| {
        own.iter()
            .filter_map(|need| {
                need.via?.service.item.routing.as_ref().filter(|_| {
                    need.via.is_some_and(|via| via.service.id.namespace == pod.namespace)
                })
            })
            .any(|routing| routing.selector.selects(&pod.labels))
    };
    let takes_it = |user: &Stored<Workload>| {
        user.replicas > 0
            && user
                .config_maps
                .iter()
                .any(|used| *used.config_map == holder.name && used.manner.takes(&address))
    };
    let users = view.cluster.users_of(holder).filter(takes_it).take(MOST_SHARERS + 1);
    let users: Vec<_> =
        users.filter_map(|user| view.pods_of(user).pop()).filter(|pod| !is_server(pod)).collect();
    let name = |pod: &Rc<Pod<'a>>| pod.workload().map(Stored::name);
    if users.iter().all(|pod| name(pod) == name(client)) {
        return own;
    }
    let together = of(view, setting, client, &users.iter().map(Into::into).collect::<Vec<_>>());
    if users.len() <= MOST_SHARERS
        && together.iter().all(|need| need.status(view) == Status::Blocked)
    {
        return together;
    }
    own.into_iter().map(|need| Need { is_tentative: true, ..need }).collect()
}

fn of<'a>(
    view: View<'a>,
    Setting { address, holder, .. }: Setting<'a>,
    own: &Rc<Pod<'a>>,
    clients: &[Endpoint<'a>],
) -> Vec<Need<'a>> {
    let declared =
        Declared { by: holder, field: FieldPath::Object, setting: Some(address.setting) };
    match calls::resolve(view, address.host, own.namespace) {
        Some(Destination::Service(service, pod)) => {
            let mut servers =
                calls::servers(view, service, pod, |backend| ports(view, backend, address));
            let is_own = |server: &calls::Server| {
                server.backend.pod.workload().map(Stored::name) == own.workload().map(Stored::name)
            };
            // A workload that names its own Service says where it is, unless it names one of its replicas.
            if servers.iter().any(is_own) {
                let names_member =
                    pod.is_some() && own.workload().is_some_and(Stored::is_replicated);
                let is_other = |server: &calls::Server| {
                    if is_own(server) { names_member } else { server.backend.routing.is_headless }
                };
                servers.retain(is_other);
            }
            servers.iter().map(|server| server.need(view, declared, clients)).collect()
        }
        Some(Destination::Unseen(reading))
            if address.evidence != Evidence::Shape && address.port != Port::Unknown =>
        {
            Vec::from_iter(calls::to_unseen(view, declared, clients, reading, address.port))
        }
        _ => Vec::new(),
    }
}

/// A headless Service translates no port, so a client may dial one that it does not list.
pub fn ports<'a>(
    view: View,
    backend: &Backend<'a>,
    address: Address,
) -> Vec<(Option<&'a ServicePort>, Protocol, PortRange)> {
    let listed = calls::ports_for(backend.routing, address.port, address.protocol);
    if !backend.routing.is_headless {
        return backend.targets(view, listed);
    }
    let protocol = address.protocol.unwrap_or_default();
    let dialled = match address.port {
        Port::Stated(number) | Port::Usual(number) if listed.is_empty() => {
            PortRange::single(number)
        }
        _ => None,
    };
    let is_port = |number: &PortRange| {
        address.evidence != Evidence::Shape
            || backend.pod.workload().is_some_and(|own| own.declares(protocol, *number))
    };
    let own = dialled.filter(is_port).map(|number| (None, protocol, number));
    let is_stated = matches!(address.port, Port::Stated(_));
    let each = listed.into_iter().map(|port| {
        (
            Some(port),
            port.protocol,
            backend.target(view, port).filter(|_| !is_stated).unwrap_or(port.number),
        )
    });
    each.chain(own).collect()
}
