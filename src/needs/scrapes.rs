//! A Prometheus calls the targets of the monitors that it picks up.

use std::rc::Rc;

use super::calls;
use super::{Basis, Declared, Need, Site, Source};
use crate::diagnostic::RuleId;
use crate::model::certainty::Certainty;
use crate::model::kind::{Content, Kind};
use crate::model::monitor::{Monitor, MonitorSelection, Namespaces, ScrapePort};
use crate::model::object::{Object, Stored};
use crate::model::peer::Group;
use crate::model::platform::PLATFORM;
use crate::model::ports::{NamedPort, PortRange, PortSet, Protocol};
use crate::model::routing::Target;
use crate::reach::{Endpoint, Pod, View};

pub static SOURCE: Source = Source {
    name: "scrape",
    rules: &[RuleId("scrape-blocked")],
    basis: Basis::Declared,
    declarers: &[Content::Monitor],
    find,
    dependents: Some(dependents),
};

/// The pods of one Prometheus, and whether it keeps to the monitor's own namespace.
type Scraper<'a> = (Vec<Endpoint<'a>>, bool);

fn find(Site { view, object }: Site) -> Vec<Need> {
    let Some(monitor) = object.monitor() else { return Vec::new() };
    let (own, mut needs) = (&*object.id.namespace, Vec::new());
    for (clients, stays_home) in scrapers(view, monitor) {
        let homes = match &monitor.item.namespaces {
            Namespaces::Named(names) if !stays_home => names.iter().map(|name| &**name).collect(),
            Namespaces::Any if !stays_home => {
                view.cluster.namespaces_with(|kind| kind == Kind::Service || kind.is_workload())
            }
            _ => vec![own],
        };
        for (home, endpoint) in view.pairs(&homes, &monitor.item.endpoints) {
            let found = targets(view, monitor, home, &endpoint.port, &clients).into_iter();
            // A pod always reaches itself.
            let others = found.filter(|need| {
                !need.paths.iter().any(|path| path.connection.is_within_a_workload())
            });
            needs.extend(others.map(|need| Need { is_tentative: endpoint.is_filtered, ..need }));
        }
    }
    needs
}

fn targets<'a>(
    view: View<'a>,
    monitor: Stored<'a, Monitor>,
    home: &'a str,
    port: &ScrapePort,
    clients: &[Endpoint<'a>],
) -> Vec<Need<'a>> {
    let (declared, selector) = (Declared::by(monitor.id), &monitor.item.selector);
    if let (true, ScrapePort::Pod(port)) = (monitor.selects_pods, port) {
        let running = view
            .pods(home, selector)
            .into_iter()
            .filter(|pod| pod.workload().is_some_and(|own| own.replicas > 0));
        let each = running.filter_map(|pod| {
            let ports = PortSet::of(Protocol::Tcp, declared_port(&pod, port)?);
            Some(calls::to_pod(view, declared, clients, &pod, &ports))
        });
        return each.collect();
    }
    let services =
        view.cluster.services_labelled(home, selector).into_iter().take_while(|_| view.spend(8));
    let servers = services.flat_map(|service| {
        calls::servers(view, service, None, |own| match port {
            ScrapePort::Service(name) => {
                own.targets(view, own.routing.ports.iter().filter(|port| port.name == *name))
            }
            ScrapePort::Pod(port) => Vec::from_iter(
                declared_port(&own.pod, port).map(|number| (None, Protocol::Tcp, number)),
            ),
        })
    });
    servers.map(|server| server.need(view, declared, clients)).collect()
}

/// Prometheus finds only the ports that a container declares.
fn declared_port(pod: &Rc<Pod>, port: &Target) -> Option<PortRange> {
    let workload = pod.workload()?;
    match port {
        Target::Number(number) => workload.declares(Protocol::Tcp, *number).then_some(*number),
        Target::Name(name) => {
            workload.resolve(&NamedPort { protocol: Protocol::Tcp, name: name.clone() }).next()
        }
    }
}

fn scrapers<'a>(view: View<'a>, monitor: Stored<'a, Monitor>) -> Vec<Scraper<'a>> {
    let is_twin = matches!(monitor.id.kind, Kind::VMServiceScrape | Kind::VMPodScrape);
    let resources: Vec<_> = view.cluster.scrapers().filter(|_| !is_twin).collect();
    let picks_it_up = |home: &str, MonitorSelection { monitors, namespaces }: &MonitorSelection| {
        let own = &*monitor.id.namespace;
        monitor.labels.satisfy(monitors)
            && namespaces
                .as_ref()
                .map_or(home == own, |wanted| view.namespace_matches(own, wanted) == Certainty::Yes)
    };
    let selecting = resources.iter().filter_map(|Stored { id, item }| {
        let scraper = item.scraper.as_ref()?;
        let selection =
            if monitor.selects_pods { &scraper.pod_monitors } else { &scraper.service_monitors };
        picks_it_up(&id.namespace, selection.as_ref()?).then_some(())?;
        let pods = view.pods(&id.namespace, &item.pods).into_iter().take(1).map(Endpoint::Pod);
        Some((pods.collect::<Vec<_>>(), scraper.ignores_namespaces))
            .filter(|(pods, _)| !pods.is_empty())
    });
    let selecting: Vec<_> = selecting.collect();
    if !selecting.is_empty() {
        return selecting;
    }
    // Nothing says which of these reads the monitor, so any one will do.
    let agents = view.cluster.infrastructure().filter(|own| PLATFORM.is_scraper(&own.labels));
    let mut clients: Vec<_> =
        agents.filter_map(|own| view.pods_of(own).pop()).map(Endpoint::Pod).collect();
    if clients.is_empty() || !resources.is_empty() {
        clients.insert(0, Endpoint::Stranger);
    }
    vec![(clients, false)]
}

/// The monitors that may have a target among the pods, or all where the pods are a Prometheus.
fn dependents<'a>(view: View<'a>, Group { namespace, pods }: &Group) -> Vec<Stored<'a, Object>> {
    let mut agents = view.cluster.infrastructure().filter(|own| PLATFORM.is_scraper(&own.labels));
    if agents.any(|own| own.id.namespace == *namespace && pods.selects(&own.labels)) {
        return view.cluster.all(|kind| kind.row().content == Content::Monitor).collect();
    }
    let mut monitors: Vec<_> = view.cluster.monitors_over(namespace).collect();
    if monitors.is_empty() || pods.is_empty() {
        return monitors;
    }
    let members = view.pods(namespace, pods);
    let is_behind = |own: &Stored<Object>| {
        let routing = own.service().and_then(|own| own.item.routing.as_ref());
        routing.is_some_and(|own| {
            pods.selects_part_of(&own.selector)
                || members.iter().any(|pod| own.selector.selects(&pod.labels))
        })
    };
    let services: Vec<_> =
        view.cluster.services_around(namespace, pods).into_iter().filter(is_behind).collect();
    monitors.retain(|own| {
        own.monitor().is_some_and(|own| {
            if own.selects_pods {
                members.iter().any(|pod| own.selector.selects(&pod.labels))
            } else {
                services
                    .iter()
                    .filter_map(|service| service.labels())
                    .any(|labels| labels.satisfy(&own.selector))
            }
        })
    });
    monitors
}
