//! The rules for connections that are known to be needed.

use std::rc::Rc;

use super::Other;
use super::drafts::{Drafts, End, Warrant};
use crate::diagnostic::Party;
use crate::model::acl::Direction;
use crate::model::control_plane::{API_NAMESPACE, API_SERVICE};
use crate::model::object::{ObjectId, Stored};
use crate::model::peer::Group;
use crate::model::ports::{PortRange, PortSet, Protocol};
use crate::needs::api_server::{self, ApiServer};
use crate::needs::dns::{self, Resolver};
use crate::needs::named_flows::{self, Flow};
use crate::needs::{Basis, Need, SOURCES, Site, Source, members, webhooks};
use crate::reach::{Connection, Endpoint, MoreLabels, Pod, Traffic, connect};
use crate::text::plain;

pub fn declared(drafts: &mut Drafts) {
    let view = drafts.shut;
    for site in view.cluster.all(|_| true).map(|object| Site { view, object }) {
        site.pods().iter().for_each(|pod| drafts.adopt(pod, None));
        for source in SOURCES {
            let is = |other: &Source| std::ptr::eq(*source, other);
            if is(&dns::SOURCE) {
                site.pods().iter().for_each(|pod| lookups(drafts, pod));
            } else if source.reads(site.object.id.kind)
                && (source.basis <= Basis::Declared
                    || [&webhooks::SOURCE, &api_server::SOURCE, &members::SOURCE]
                        .into_iter()
                        .any(is))
            {
                (source.find)(site).iter().for_each(|need| meet(drafts, source, need));
            }
        }
    }
}

fn meet<'a>(drafts: &mut Drafts<'a>, source: &Source, need: &Need<'a>) {
    for connection in need.paths.iter().map(|path| &path.connection) {
        let Connection { client, server, traffic, .. } = connection;
        let is_api_service = need
            .unseen
            .is_some_and(|own| (own.namespace, own.service) == (API_NAMESPACE, API_SERVICE));
        if matches!(server, Endpoint::ApiServer(_)) || is_api_service {
            client.pod().into_iter().for_each(|pod| to_api_server(drafts, pod, &place(need)));
            continue;
        }
        let ends = [client, server].map(|own| drafts.end(own));
        let reason = reason(source, need, ends.each_ref().map(|own| &own.endpoint));
        if let Some(unseen) = need.unseen {
            drafts.unseen.insert(
                unseen.namespace,
                format!("{} names Service {}", place(need), plain(unseen.service, 63)),
            );
            let reason = format!(
                "{reason} That Service is not in the input, so its pods and their port are not known."
            );
            let any_port = PortSet::of(Protocol::Tcp, PortRange::ALL);
            drafts.allow_at(
                Direction::Egress,
                ends.each_ref(),
                &any_port,
                Warrant::Needed,
                &reason,
            );
            continue;
        }
        drafts.serve(ends.each_ref(), &traffic.ports(), &reason);
    }
}

fn reason(source: &Source, need: &Need, [client, server]: [&Endpoint; 2]) -> String {
    let home = server.pod().map_or("", |own| own.namespace);
    let callee = match (need.via, need.unseen) {
        (Some(via), _) => format!("Service {}", plain(&via.service.id.name, 63)),
        (_, Some(own)) => {
            format!("Service {}/{}", plain(own.namespace, 63), plain(own.service, 63))
        }
        _ => in_prose(server, home),
    };
    let place = place(need);
    match client {
        _ if std::ptr::eq(source, &raw const members::SOURCE) => {
            format!("The replicas of {} call each other through {callee}.", in_prose(client, home))
        }
        Endpoint::Pod(pod) if pod.is_on_host_network() => format!(
            "{} calls {callee} ({place}). It is on the host's network, which no selector can name.",
            in_prose(client, home)
        ),
        Endpoint::Pod(_) => format!("{} calls {callee} ({place}).", in_prose(client, home)),
        Endpoint::ApiServer(_) => {
            format!("The API server calls {callee} ({place}). No selector can name it.")
        }
        _ => format!(
            "Whatever serves {place} calls {callee}. Its pods are not in the input, so anyone may."
        ),
    }
}

fn place(need: &Need) -> String {
    let ObjectId { kind, name, .. } = need.declared.by;
    let setting = need.declared.setting.map(|own| format!("{} in ", plain(own, 80)));
    format!("{}{} {}", setting.unwrap_or_default(), kind.name(), plain(name, 80))
}

pub fn in_prose(endpoint: &Endpoint, home: &str) -> String {
    match endpoint.workload().map(Stored::name) {
        Some(name) if name.namespace == home => name.in_prose(),
        Some(name) => format!("{} in {}", name.in_prose(), plain(name.namespace, 63)),
        None => plain(&endpoint.to_string(), 200).into_owned(),
    }
}

pub fn to_api_server<'a>(drafts: &mut Drafts<'a>, pod: &Rc<Pod<'a>>, place: &str) {
    let (ApiServer { mut addresses, ports }, client) =
        (ApiServer::of(drafts.real), drafts.end(&pod.into()));
    addresses.sort_unstable();
    addresses.dedup();
    let endpoint = Endpoint::ApiServer(addresses.first().copied());
    let is_open = || {
        let own = connect(
            drafts.real,
            client.endpoint.clone(),
            endpoint.clone(),
            Traffic::Ports(ports.clone()),
        );
        client
            .endpoint
            .pod()
            .is_some_and(|pod| pod.is_isolated_beside_network_policy(Direction::Egress))
            && !own.possible().is_empty()
    };
    if is_open() {
        return;
    }
    let (other, doubt) = match () {
        () if addresses.is_empty() => (
            Other::Anyone,
            " Its address is not in the input, so its usual ports are open to anywhere.",
        ),
        () if !drafts.real.network.blocks_hold_cluster() => (
            Other::Anyone,
            " On this plugin no ipBlock holds a node, so its port is open to anywhere.",
        ),
        () => (Other::Addresses(addresses), ""),
    };
    let reason =
        format!("{} calls the API server ({place}).{doubt}", in_prose(&pod.into(), pod.namespace));
    drafts.allow_at(
        Direction::Egress,
        [&client, &End { endpoint, other }],
        &ports,
        Warrant::Needed,
        &reason,
    );
}

fn lookups<'a>(drafts: &mut Drafts<'a>, pod: &Rc<Pod<'a>>) {
    let (view, client) = (drafts.real, drafts.end(&pod.into()));
    let Some(pod) = client.endpoint.pod() else { return };
    let is_new = !pod.is_isolated_beside_network_policy(Direction::Egress)
        && drafts.isolates(pod.namespace, Direction::Egress);
    let is_met = |need: Need| need.blocked(view).is_none();
    if !is_new && pod.workload().is_none_or(|own| dns::of(view, own.id, pod).is_none_or(is_met)) {
        return;
    }
    let resolver = Resolver::of(view, pod);
    let grant = resolver.grant(view, pod, Party::default());
    let (server, reason) = match (&resolver, grant.server.pods) {
        (Resolver::Pods { namespace, pods, .. }, _) => (
            view.members(namespace, pods, MoreLabels::None)
                .pop()
                .map(|own| (own, Group::new(namespace, pods))),
            "DNS, at the cluster's resolver.",
        ),
        (Resolver::Presumed(known), Some(group)) => {
            drafts.notes.insert(format!(
                "The input does not show the resolver, so it is taken to be pods {} in {}. If a cache on each node answers instead, use --cluster.",
                group.pods, group.namespace
            ));
            (
                view.guess(known, MoreLabels::None).pop().map(|own| (own, group)),
                "DNS, at the platform's usual resolver.",
            )
        }
        _ => (None, "DNS, at name servers that are no pods, which no selector can name."),
    };
    let server =
        server.map_or(End { endpoint: Endpoint::Outside, other: Other::Anyone }, |(pod, group)| {
            End { endpoint: Endpoint::Pod(pod), other: Other::Pods(group) }
        });
    drafts.allow([&client, &server], &grant.ports, Warrant::Needed, reason);
}

/// What the policies that are there open by name stays open when the other end becomes isolated.
pub fn named_by_policies(drafts: &mut Drafts) {
    let view = drafts.real;
    for object in view.cluster.all(crate::model::kind::Kind::is_policy) {
        for subject in (Site { view, object }).subjects().into_iter().filter(|own| own.is_placed())
        {
            let flows = named_flows::peer_groups(subject).into_iter();
            flows
                .chain(named_flows::between_groups(subject))
                .for_each(|flow| keep_open(drafts, &flow));
        }
    }
}

fn keep_open<'a>(drafts: &mut Drafts<'a>, flow: &Flow<'a>) {
    let (view, policy) = (drafts.real, flow.subject.acl.id);
    let [clients, servers] =
        [&flow.client, &flow.server].map(|own| view.pods(own.namespace, &own.pods));
    for (client, server) in view.pairs(&clients, &servers) {
        let named = flow.named_ports.iter().map(|port| Traffic::Named(port));
        let each = named.chain([Traffic::Ports(flow.ports.clone())]);
        let open = each.map(|own| connect(view, client.into(), server.into(), own).sure());
        let ports = open.fold(PortSet::default(), |all, own| all.union(&own));
        if ports.is_empty() {
            continue;
        }
        let ends = [client, server].map(|own| drafts.end(&own.into()));
        let [from, to] = [client, server].map(|own| in_prose(&own.into(), server.namespace));
        let reason =
            format!("{} {} lets {from} call {to}.", policy.kind.name(), plain(&policy.name, 80));
        drafts.allow(ends.each_ref(), &ports, Warrant::Needed, &reason);
        if flow.is_peer_group() {
            drafts.allow_replies(ends.each_ref(), &ports, Warrant::Needed);
        }
    }
}
