//! The words for a declared connection that is blocked, which several rules share.

use super::Scene;
use crate::diagnostic::{Finding, Grant};
use crate::fix::party;
use crate::model::acl::Direction;
use crate::model::object::Stored;
use crate::model::peer::Group;
use crate::model::workload::WorkloadName;
use crate::needs::{Declared, Need};
use crate::reach::{Connection, Endpoint};
use crate::text::{plain, plain_list};

/// A warning has this much room for the client, the server, the port and the policy.
const ROOM: usize = 170;
const SHORT_NAME: usize = 30;
const LONG_NAME: usize = 253;

/// `stranger` is what to call a client whose pods are not known.
pub fn finding(Scene { view, .. }: Scene, need: &Need, stranger: &str) -> Option<Finding> {
    let connection = need.blocked(view)?;
    let side = connection.blocking().next().unwrap_or(&connection.ingress);
    let (blocker, ports) = (side.blocker()?, connection.traffic.ports());
    let Declared { by, setting, .. } = need.declared;
    let workload = connection.client.workload().map(Stored::name);
    let is_one = need
        .paths
        .iter()
        .all(|path| path.connection.client.workload().map(Stored::name) == workload);
    let server = match (need.via, need.unseen) {
        (Some(via), _) => WorkloadName {
            namespace: &via.service.id.namespace,
            name: &via.service.id.name,
            kind: "Service",
        },
        (_, Some(own)) => {
            WorkloadName { namespace: own.namespace, name: own.service, kind: "Service" }
        }
        _ => connection.server.workload()?.name(),
    };
    let ends = |most| {
        let named = |own: WorkloadName, home: &str| {
            let namespace = if own.namespace == home {
                String::new()
            } else {
                shortened(own.namespace, most / 2 + 1) + "/"
            };
            format!("{} {namespace}{}", plain(own.kind, 16), shortened(own.name, most))
        };
        let client = workload.map_or_else(
            || stranger.to_owned(),
            |own| named(own, own.namespace) + if is_one { "" } else { " and others" },
        );
        [client, named(server, workload.map_or(&by.namespace, |own| own.namespace))]
    };
    let policy =
        if blocker.acl.is_network_policy() { "policy" } else { blocker.acl.id.kind.name() };
    let opening = |most| {
        let ([client, server], ports) = (ends(most), ports.to_string());
        let [client, server] = if client == server {
            [format!("the pods of {client}"), "each other".into()]
        } else {
            [client, server]
        };
        format!(
            "{client} cannot reach {server} on {}: {policy} {}",
            plain_list(&ports, 24),
            shortened(&blocker.acl.id.name, most)
        )
    };
    let opening = Some(opening(LONG_NAME))
        .filter(|own| own.len() <= ROOM)
        .unwrap_or_else(|| opening(SHORT_NAME));
    let verb = if blocker.index.is_some() { "denies that" } else { "has no rule for that" };
    let holder = format!("{} {}", by.kind, plain(&by.name, LONG_NAME));
    let source = match setting.map(|own| plain(own, LONG_NAME)) {
        Some(setting) if by.kind.is_workload() => format!("named in {setting}"),
        Some(setting) => format!("named in {setting} of {holder}"),
        None => format!("for {holder}"),
    };
    let cause = format!("{opening} {verb} {} ({source})", side.direction.field());
    let who = workload.filter(|_| is_one).map_or_else(|| by.to_string(), |own| own.to_string());
    let whom =
        if need.unseen.is_some() { server.to_string() } else { connection.server.to_string() };
    let finding = connection.finding(blocker, format!("{who} {whom} {ports}"), cause);
    Some(match grant(view, need, connection).filter(|_| is_one) {
        Some(grant) => finding.allow("allow the connection", None, [grant]),
        None => finding.advise(advice(connection, side.direction, is_one, &ends(LONG_NAME)), []),
    })
}

/// Long names mostly differ at their ends.
fn shortened(name: &str, most: usize) -> String {
    let name = plain(name, LONG_NAME);
    if name.len() <= most {
        return name.into_owned();
    }
    let (start, _) = name.split_at(name.floor_char_boundary(most / 3));
    let (_, end) = name.split_at(name.ceil_char_boundary(name.len() + 3 + most / 3 - most));
    format!("{start}...{end}")
}

fn grant(view: crate::reach::View, need: &Need, connection: &Connection) -> Option<Grant> {
    (need.unseen.is_none() && connection.client.workload().is_some()).then_some(())?;
    let grant = party::grant(view, connection)?;
    // Pods that come later behind the same Service need the allowance too.
    let behind = need.via.and_then(|via| {
        let group = Group::new(&via.service.id.namespace, &via.service.routing.as_ref()?.selector);
        let (name, pods) = (
            connection.server.workload().map(Stored::name),
            view.pods(&group.namespace, &group.pods),
        );
        let is_stable = party::is_stable(&group.pods);
        (is_stable && pods.iter().all(|pod| pod.workload().map(Stored::name) == name))
            .then_some(group)
    });
    let numbers: std::collections::BTreeSet<_> = grant.ports.iter().map(|(_, own)| own).collect();
    let has_spare_ports =
        need.via.is_some() && (numbers.len() > 1 || numbers.iter().any(|own| own.size() > 1));
    Some(Grant { server: behind.map_or(grant.server, Into::into), has_spare_ports, ..grant })
}

fn advice(
    connection: &Connection,
    direction: Direction,
    is_one: bool,
    [client, server]: &[String; 2],
) -> String {
    let ports = connection.traffic.ports();
    let has_no_labels = connection
        .client
        .pod()
        .is_some_and(|pod| pod.workload().is_some() && party::has_no_stable_label(&pod.labels));
    match connection.client {
        Endpoint::Stranger => format!(
            "Open {ports} on the pods of {server} to {client}, with a namespaceSelector for the namespace that it runs in."
        ),
        _ if !is_one => format!(
            "None of them gets through. Allow those that make the call to reach the pods of {server} on {ports}."
        ),
        _ if has_no_labels => format!(
            "Give the pods of {client} a label, and allow that label to reach the pods of {server} on {ports}."
        ),
        _ => format!(
            "Add an {} rule that lets {client} reach the pods of {server} on their own port.",
            direction.field()
        ),
    }
}
