//! Pods look names up at the cluster's resolver, unless their settings or their rules show another.

use std::rc::Rc;

use ipnet::IpNet;

use super::calls::{self, Destination};
use super::named_flows::is_allowance;
use super::{Basis, Need, Site, Source, addresses, backends};
use crate::diagnostic::{Grant, Party, Purpose, RuleId};
use crate::model::acl::{Acl, Direction, Entry};
use crate::model::certainty::Certainty;
use crate::model::kind::Content;
use crate::model::object::{Object, ObjectId, Stored};
use crate::model::peer::{Entity, Group, Peer};
use crate::model::platform::{KnownPods, PLATFORM, tcp};
use crate::model::ports::{PortRange, PortSet, Protocol};
use crate::model::selector::Selector;
use crate::model::workload::Workload;
use crate::reach::{Endpoint, MoreLabels, Pod, Traffic, View, connect};

pub const PORT: u16 = 53;
const OVER_TLS: u16 = 853;

pub static SOURCE: Source = Source {
    name: "dns",
    rules: &[RuleId("dns-egress-missing")],
    basis: Basis::Inferred,
    declarers: &[Content::Workload, Content::Policy, Content::TierPolicy, Content::OpaquePolicy],
    find,
    dependents: Some(dependents),
};

pub enum Resolver<'a> {
    /// The pod's `dnsPolicy` sends its lookups to name servers outside.
    Outside,
    /// On the host's network, where no selector takes it in.
    NodeCache,
    Pods {
        namespace: &'a str,
        pods: Selector,
        port: u16,
    },
    /// Nothing shows it, so it is taken to be this platform's.
    Presumed(&'static KnownPods),
}

fn find(site @ Site { view, object }: Site) -> Vec<Need> {
    let is_meant = |pod: &Pod| {
        !pod.isolating(Direction::Egress).any(|acl| needs_names(view, &acl))
            && !pod.workload().is_some_and(|own| names_others(view, own))
    };
    let mut needs = Vec::new();
    for pod in &site.pods() {
        let need = of(view, object.id, pod);
        needs.extend(
            need.map(|own| own.optional_if(is_meant(pod) && pod.is_isolated(Direction::Egress))),
        );
    }
    for subject in
        site.subjects().into_iter().filter(|own| own.is_placed() && needs_names(view, &own.acl))
    {
        let (namespace, group) = (subject.namespace, &subject.acl.subject);
        let more = if group.is_empty() { MoreLabels::Any } else { MoreLabels::Related(None) };
        let stand_ins = if view.has_pods(namespace, group) {
            Vec::new()
        } else {
            view.stand_ins(namespace, group, more)
        };
        let own = stand_ins.iter().filter_map(|pod| of(view, object.id, pod));
        needs.extend(own.map(|need| Need { subject: Some(subject), ..need }));
    }
    needs
}

pub fn of<'a>(view: View<'a>, by: &'a ObjectId, pod: &Rc<Pod<'a>>) -> Option<Need<'a>> {
    let resolver = Resolver::of(view, pod);
    let to = |server, port| connect(view, pod.into(), server, Traffic::Ports(udp(port)));
    let need = Need::new(by)
        .by(resolver.endpoints(view).into_iter().map(|server| to(server, resolver.port())));
    let is_guess = matches!(resolver, Resolver::Presumed(_) | Resolver::Outside)
        && pod.is_isolated(Direction::Egress);
    let others = PLATFORM.resolvers.iter().filter(|_| is_guess).flat_map(|known| {
        view.guess(known, MoreLabels::Any)
            .into_iter()
            .map(|server| to(Endpoint::Pod(server), known.port))
    });
    // Another platform's resolver is no way past the ingress of this one's.
    let is_egress_shut =
        |need: &Need| need.paths.iter().all(|path| path.connection.egress.possible.is_empty());
    if !is_egress_shut(&need) {
        return Some(need);
    }
    (!names_another(view, pod, &resolver)).then(|| need.or_perhaps(|| others))
}

/// A policy for the resolver's pods bears on every pod.
fn dependents<'a>(view: View<'a>, group: &Group) -> Vec<Stored<'a, Object>> {
    let holds_resolver = |known: &KnownPods| {
        known.namespace == group.namespace && known.selector().overlaps(&group.pods)
    };
    if PLATFORM.resolvers.iter().any(holds_resolver) {
        view.cluster.all(|kind| kind.is_workload() || kind.is_policy()).collect()
    } else {
        Vec::new()
    }
}

/// Whether its settings show that it looks up some name that is not its own.
fn names_others<'a>(view: View<'a>, workload: Stored<'a, Workload>) -> bool {
    let is_another = |host: &'a str| match calls::resolve(view, host, &workload.id.namespace) {
        Some(Destination::Service(service, _)) => {
            service.id.namespace != workload.id.namespace
                || service
                    .routing
                    .as_ref()
                    .is_none_or(|own| !own.selector.selects(&workload.labels))
        }
        _ => host.contains('.') && host.parse::<std::net::IpAddr>().is_err(),
    };
    let settings = addresses::settings(view, workload)
        .into_iter()
        .filter(|own| !own.is_incidental || view.cluster.users_of(own.holder).nth(1).is_none());
    let required = workload.item.required().iter().flatten().map(|own| &*own.host);
    workload.replicas > 0 && settings.map(|own| own.address.host).chain(required).any(is_another)
}

/// Pods find the API server by an address in their environment, and replies go to addresses.
pub fn needs_names(view: View, acl: &Acl) -> bool {
    let is_for_api_server = |entry: &Entry| {
        entry.named_ports.is_empty()
            && (entry.ports == tcp([6443]) || entry.ports == tcp([443, 6443]))
    };
    acl.allowances(Direction::Egress)
        .any(|(_, entry)| !is_for_api_server(entry) && !is_allowance(entry, view.ephemeral))
}

impl<'a> Resolver<'a> {
    pub fn of(view: View<'a>, client: &Pod) -> Self {
        if Self::is_own(client) {
            return Self::Outside;
        }
        let is_cache = |known: &KnownPods| {
            view.cluster.knows_workloads(&known.namespace)
                && view
                    .pods(&known.namespace, &known.selector())
                    .iter()
                    .any(|pod| pod.is_on_host_network())
        };
        if PLATFORM.node_caches.iter().any(is_cache) {
            return Self::NodeCache;
        }
        // Every cluster has the first one's namespace, so it is the least telling.
        let platforms = || PLATFORM.resolvers.iter().rev();
        let by_service = || platforms().find_map(|known| Self::behind_service(view, known));
        let by_pods = || {
            let known = platforms().find(|own| view.has_pods(&own.namespace, &own.selector()))?;
            Some(Self::Pods {
                namespace: &known.namespace,
                pods: known.selector(),
                port: known.port,
            })
        };
        let is_suggested = |known: &&KnownPods| {
            let names_it = |peer: &Peer| names_namespace(peer, &known.namespace);
            known.namespace_labels.is_some()
                && (view.cluster.namespace_labels(&known.namespace).is_some()
                    || client
                        .allowances(Direction::Egress)
                        .flat_map(|entry| &entry.peers)
                        .any(names_it))
        };
        let presumed =
            || platforms().find(is_suggested).or(PLATFORM.resolvers.first()).map(Self::Presumed);
        by_service().or_else(by_pods).or_else(presumed).unwrap_or(Self::Outside)
    }

    pub fn is_own(client: &Pod) -> bool {
        client.workload().is_some_and(|own| own.has_own_resolver)
    }

    fn behind_service(view: View<'a>, known: &'static KnownPods) -> Option<Self> {
        let mut services =
            known.services.iter().filter_map(|name| view.cluster.service(&known.namespace, name));
        let (service, routing) =
            services.find_map(|own| Some((own, own.item.routing.as_deref()?)))?;
        let listed = routing
            .ports
            .iter()
            .find(|own| (own.protocol, own.number.bounds()) == (Protocol::Udp, [PORT; 2]));
        let target =
            listed.and_then(|port| backends::of(view, service).first()?.target(view, port));
        let [port, _] = target.map_or([known.port; 2], PortRange::bounds);
        Some(Self::Pods { namespace: &known.namespace, pods: routing.selector.clone(), port })
    }

    pub fn port(&self) -> u16 {
        match self {
            Self::Outside | Self::NodeCache => PORT,
            Self::Pods { port, .. } | Self::Presumed(KnownPods { port, .. }) => *port,
        }
    }

    fn endpoints(&self, view: View<'a>) -> Vec<Endpoint<'a>> {
        let pods = match self {
            Self::Outside => return vec![Endpoint::Outside],
            Self::NodeCache => return vec![Endpoint::Node],
            Self::Pods { namespace, pods, .. } => view.members(namespace, pods, MoreLabels::Any),
            Self::Presumed(known) => view.guess(known, MoreLabels::Any),
        };
        pods.into_iter().map(Endpoint::Pod).collect()
    }

    /// Long answers come over TCP. `pod` is one of the clients.
    pub fn grant(&self, view: View<'a>, pod: &Rc<Pod<'a>>, client: Party) -> Grant {
        let over_tcp = |server| connect(view, pod.into(), server, Traffic::Ports(tcp([PORT])));
        let is_elsewhere =
            || self.endpoints(view).into_iter().all(|own| over_tcp(own).egress.possible.is_empty());
        let mut named =
            pod.allowances(Direction::Egress).filter(|own| own.ports.lists(Protocol::Tcp, PORT));
        let named = named.find(|own| {
            own.peers.iter().any(|peer| peer.selectors().is_some_and(|(_, homes)| homes.is_some()))
        });
        let server = match self {
            // A rule that lacks only UDP knows better than our guess.
            Self::Presumed(known)
                if let Some(entry) = named
                    && known.port == PORT
                    && is_elsewhere() =>
            {
                Party::named(entry.peers.to_vec())
            }
            Self::Outside | Self::NodeCache => Party::everyone(),
            Self::Pods { namespace, pods, .. } => Group::new(namespace, pods).into(),
            // Its labels are a guess, so the rule does without them.
            Self::Presumed(known) => Party {
                peers: Some(vec![Group::new(&known.namespace, &Selector::default()).as_peer("")]),
                ..Group::new(&known.namespace, &known.selector()).into()
            },
        };
        Grant {
            purpose: Purpose::Lookups,
            ..Grant::new(client, server, udp(self.port()).union(&tcp([self.port()])))
        }
    }
}

fn udp(port: u16) -> PortSet {
    PortRange::single(port).map(|port| PortSet::of(Protocol::Udp, port)).unwrap_or_default()
}

/// Whether the pod's rules open lookups to something else that could answer them.
fn names_another(view: View, pod: &Pod, resolver: &Resolver) -> bool {
    let is_presumed = matches!(resolver, Resolver::Presumed(_) | Resolver::Outside);
    let could_answer = |entry: &Entry, peer: &Peer| match (peer, peer.selectors()) {
        (_, Some((pods, namespaces))) => {
            (is_presumed && is_plausible(view, pod, entry, peer))
                || has_own_service(view, pod, pods, namespaces)
        }
        (Peer::Entity(Entity::Names | Entity::Plugin | Entity::ApiServer), _) => false,
        _ if is_presumed || !view.cluster.knows_workloads(pod.namespace) => true,
        // An address may be the Service's or a node's.
        _ => {
            peer.addresses().is_none_or(|block| {
                (block.covers_pods > Certainty::No && block.cidr.prefix_len() > 0)
                    || matches!(block.cidr, IpNet::V4(range) if range.addr().is_link_local())
            }) && *peer != Peer::Entity(Entity::World)
        }
    };
    pod.possible_acls().flat_map(|acl| acl.item.allowances(Direction::Egress)).any(|(_, entry)| {
        let is_private =
            matches!(resolver, Resolver::Outside) && entry.ports.lists(Protocol::Tcp, OVER_TLS);
        is_private
            || (entry.ports.meets(&udp(PORT))
                && entry.peers.iter().any(|peer| could_answer(entry, peer)))
    })
}

/// Where the resolver is not known, only a peer that is plainly mistaken does not count.
fn is_plausible(view: View, pod: &Pod, entry: &Entry, peer: &Peer) -> bool {
    let Some((pods, namespaces)) = peer.selectors() else { return false };
    let is_listed = entry.ports.lists(Protocol::Udp, PORT);
    let Some(wanted) = namespaces else {
        let is_stock = |known: &KnownPods| {
            known.namespace != pod.namespace && known.selector().shares_label(pods)
        };
        return is_listed && !pods.is_empty() && !PLATFORM.resolvers.iter().any(is_stock);
    };
    let misses = |known: &KnownPods| {
        names_namespace(peer, &known.namespace)
            && (known.port != PORT
                || view.namespace_matches(&known.namespace, wanted) == Certainty::No)
    };
    (is_listed || !pods.names_pods()) && !PLATFORM.resolvers.iter().any(misses)
}

/// Whether it asks for one label, whose value is this namespace's name.
fn names_namespace(peer: &Peer, name: &str) -> bool {
    let labels = peer.selectors().and_then(|(_, namespaces)| namespaces?.as_labels());
    labels.is_some_and(|labels| matches!(labels[..], [(_, value)] if value == name))
}

/// Whether the peer takes in pods behind some other Service on port 53.
fn has_own_service(view: View, pod: &Pod, pods: &Selector, namespaces: Option<&Selector>) -> bool {
    let homes = namespaces
        .map_or_else(|| vec![pod.namespace], |wanted| view.cluster.namespaces_matching(wanted));
    let others = homes
        .into_iter()
        .take(16)
        .filter(|home| PLATFORM.resolvers.iter().all(|own| own.namespace != *home));
    let services = others
        .flat_map(|home| view.cluster.services_around(home, pods))
        .filter_map(Stored::service);
    let mut routings =
        services.take_while(|_| view.spend(1)).filter_map(|own| own.item.routing.as_deref());
    routings.any(|own| {
        own.ports.iter().any(|port| port.number.bounds() == [PORT; 2])
            && own.selector.overlaps(pods)
    })
}
