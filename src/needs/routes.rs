//! The controller of an Ingress or a route calls its backends.

use super::calls::{self, Server};
use super::{Basis, Declared, Need, Site, Source};
use crate::diagnostic::RuleId;
use crate::model::address::{Port, Reading};
use crate::model::kind::{Content, Kind};
use crate::model::object::{Object, Stored};
use crate::model::peer::Group;
use crate::model::platform::{Controller, GATEWAY_NAME_LABEL, PLATFORM};
use crate::model::ports::Protocol;
use crate::model::route::{BackendPort, Parents, Reference, RouteBackend};
use crate::model::routing::{ServicePort, Target};
use crate::model::selector::Selector;
use crate::reach::{Endpoint, MoreLabels, View};

pub static SOURCE: Source = Source {
    name: "route",
    rules: &[RuleId("route-blocked")],
    basis: Basis::Declared,
    declarers: &[Content::Route, Content::Ingress],
    find,
    dependents: Some(dependents),
};

fn find(Site { view, object }: Site) -> Vec<Need> {
    let Some(route) = object.route().filter(|own| !own.backends.is_empty()) else {
        return Vec::new();
    };
    let (own, declared) = (&*object.id.namespace, Declared::by(object.id));
    let controllers = match &route.item.parents {
        Parents::IngressClass(class) => vec![of_class(view, class.as_deref())],
        Parents::Gateways(all) => {
            all.iter().map(|gateway| of_gateway(view, own, gateway)).collect()
        }
        Parents::OpenShift => vec![pods_of(view, |own| own.serves_openshift_routes)],
    };
    let mut needs = Vec::new();
    for (backend, clients) in route
        .item
        .backends
        .iter()
        .flat_map(|own| controllers.iter().map(move |clients| (own, clients)))
        .take_while(|_| view.spend(8))
    {
        let (namespace, name) = (backend.service.namespace_or(own), &*backend.service.name);
        match view.cluster.service(namespace, name) {
            Some(service) => {
                let servers = calls::servers(view, service, None, |own| {
                    own.targets(
                        view,
                        own.routing
                            .ports
                            .iter()
                            .filter(|port| is_meant(backend, port, own.target(view, port))),
                    )
                });
                // A controller may route to its own dashboard.
                let is_other = |server: &&Server| {
                    !clients.iter().any(|own| {
                        own.workload()
                            .zip(server.backend.pod.workload())
                            .is_some_and(|(a, b)| a.is(b))
                    })
                };
                needs.extend(
                    servers
                        .iter()
                        .filter(is_other)
                        .map(|server| server.need(view, declared, clients)),
                );
            }
            None if view.cluster.coverage.is_of_files() => {
                let port = match &backend.port {
                    BackendPort::Service(Target::Number(own)) | BackendPort::Pod(own) => {
                        Port::Stated(own.first())
                    }
                    _ => Port::Unknown,
                };
                needs.extend(calls::to_unseen(
                    view,
                    declared,
                    clients,
                    Reading { pod: None, service: name, namespace },
                    port,
                ));
            }
            None => {}
        }
    }
    needs
}

fn is_meant(
    backend: &RouteBackend,
    port: &ServicePort,
    target: Option<crate::model::ports::PortRange>,
) -> bool {
    port.protocol == Protocol::Tcp
        && match &backend.port {
            BackendPort::Service(Target::Number(number)) => port.number == *number,
            BackendPort::Service(Target::Name(name)) => port.name == *name,
            BackendPort::Pod(number) => target == Some(*number),
            BackendPort::Any => true,
        }
}

fn of_class<'a>(view: View<'a>, name: Option<&'a str>) -> Vec<Endpoint<'a>> {
    let classes = view
        .cluster
        .within("", |kind| kind == Kind::IngressClass)
        .into_iter()
        .filter_map(Stored::class);
    let mut classes = classes.filter(|own| name.map_or(own.is_default, |name| own.id.name == name));
    match (classes.next(), name) {
        (Some(class), _) => {
            pods_of(view, |own| own.controllers.iter().any(|known| **known == *class.parent))
        }
        (None, Some(name)) => pods_of(view, |own| own.classes.iter().any(|known| known == name)),
        // A controller that we do not know may take those with no class.
        (None, None) => pods_of(view, |own| !own.pods.is_empty() && !own.classes.is_empty()),
    }
}

fn of_gateway<'a>(view: View<'a>, own: &'a str, reference: &'a Reference) -> Vec<Endpoint<'a>> {
    let (namespace, name) = (reference.namespace_or(own), &*reference.name);
    let is_its_own = |pod: &crate::model::workload::Workload, home: &str| {
        let label = |key| pod.labels.get(key);
        (home == namespace && label(GATEWAY_NAME_LABEL) == Some(name))
            || PLATFORM.gateway_labels.iter().any(|[of_name, of_namespace]| {
                (label(of_name), label(of_namespace)) == (Some(name), Some(namespace))
            })
    };
    let proxies = view.cluster.infrastructure().filter(|own| is_its_own(own, &own.id.namespace));
    let proxies: Vec<_> = proxies.flat_map(|own| view.pods_of(own)).map(Endpoint::Pod).collect();
    if !proxies.is_empty() {
        return proxies;
    }
    let parent =
        |kind, home, name| Some(&*view.cluster.find(kind, home, name)?.class()?.item.parent);
    let class = parent(Kind::Gateway, namespace, name);
    let controller = class.and_then(|class| parent(Kind::GatewayClass, "", class));
    let is_it = |own: &Controller| {
        controller.map_or_else(
            || own.classes.iter().any(|known| Some(&**known) == class),
            |name| own.controllers.iter().any(|known| known == name),
        )
    };
    let known = PLATFORM.ingress_controllers.iter().find(|own| is_it(own));
    if known.is_some_and(|own| !own.starts_proxies_beside_gateways) {
        return pods_of(view, |own| is_it(own) && own.proxies_gateways_itself);
    }
    // With no such pods in sight, they may yet be started in the Gateway's namespace.
    let beside = view.stand_ins(
        namespace,
        &Selector::label(GATEWAY_NAME_LABEL, name),
        MoreLabels::Related(None),
    );
    [Endpoint::Stranger]
        .into_iter()
        .chain(beside.into_iter().map(Endpoint::Pod).filter(|_| namespace == own))
        .collect()
}

/// Those of the controllers that are wanted. Where none is known, anything might be one.
fn pods_of(view: View<'_>, is_wanted: impl Fn(&Controller) -> bool) -> Vec<Endpoint<'_>> {
    let wanted: Vec<_> = PLATFORM.ingress_controllers.iter().filter(|own| is_wanted(own)).collect();
    let proxies = view.cluster.infrastructure().filter(|pod| {
        view.spend(1) && pod.replicas > 0 && wanted.iter().any(|own| own.selects(&pod.labels))
    });
    let found: Vec<_> = proxies.flat_map(|own| view.pods_of(own)).map(Endpoint::Pod).collect();
    if found.is_empty() { vec![Endpoint::Stranger] } else { found }
}

/// A policy for a controller's pods bears on every route.
fn dependents<'a>(view: View<'a>, group: &Group) -> Vec<Stored<'a, Object>> {
    let mut proxies = view.cluster.infrastructure().filter(|own| PLATFORM.is_proxy(&own.labels));
    let is_touched =
        proxies.any(|own| own.id.namespace == group.namespace && group.pods.selects(&own.labels));
    let is_route = move |kind: Kind| {
        is_touched && matches!(kind.row().content, Content::Ingress | Content::Route)
    };
    if is_touched { view.cluster.all(is_route).collect() } else { Vec::new() }
}
