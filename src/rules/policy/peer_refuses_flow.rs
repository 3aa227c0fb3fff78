use crate::diagnostic::{Action, Extent, Finding, Grant, RuleId};
use crate::model::acl::Direction;
use crate::model::peer::Group;
use crate::model::ports::PortSet;
use crate::model::routing::Target;
use crate::needs::Need;
use crate::needs::named_flows::Flow;
use crate::reach::{Status, View};
use crate::rules::{Check, Rule, Scene};

pub static RULE: Rule = Rule {
    id: RuleId("peer-refuses-flow"),
    default: Action::Warn,
    can_repair: false,
    checks: &[Check::Need(|scene, need| Vec::from_iter(check(scene, need)))],
    title: "A rule names a peer whose own policies refuse that flow",
    page: "\
A connection needs the client's egress and the server's ingress. This rule opens one of them, and the
peer's policies keep the other shut on every port that the rule lists, so it has no effect.

The rule is silent if any policy could open the other side given more labels, and for ranges that are
allowances for replies. While a set is applied one policy at a time, it can fire for a peer whose own
policy comes later.

Add the matching rule on the peer's side, or remove this one.",
};

fn check(Scene { view, reader }: Scene, need: &Need) -> Option<Finding> {
    let Flow { subject, peer, client, server, ports, .. } = &**need.flow.as_ref()?;
    let (direction, far) = (peer.direction, peer.direction.opposite());
    let mut connections = need.paths.iter().map(|path| &path.connection);
    connections.all(|own| own.status_at(own.side(far)) == Status::Blocked).then_some(())?;
    let cause = format!(
        "{}[{}] allows traffic {} {}, but no {} rule of theirs does",
        direction.field(),
        peer.index,
        direction.peer_field(),
        view.describe(
            reader,
            if direction == Direction::Egress { server.namespace } else { client.namespace },
            peer.pods
        ),
        far.field(),
    );
    let homes = peer.homes(view, subject.namespace)?;
    let grants = homes.iter().map(|home| {
        let (own, other) = (subject.group(), Group::new(home, peer.pods));
        let [client, server] =
            if direction == Direction::Egress { [own, other] } else { [other, own] };
        let has_range = ports.iter().any(|(_, range)| range.size() > 1);
        let declared = declared_ports(view, &server).map(|own| own.intersection(ports));
        let declared = declared.filter(|own| has_range && !own.is_empty());
        Grant {
            named_ports: peer.entry.named_ports.clone(),
            ..Grant::new(client, server, declared.unwrap_or_else(|| ports.clone()))
        }
    });
    let extent =
        Extent { client: Some(client.group()), server: Some(server.group()), ports: ports.clone() };
    let identity = format!("{direction} {}/{} {ports}", homes.join(","), peer.pods);
    let finding = Finding {
        extent: Some(extent.into()),
        ..Finding::new(identity, need.declared.field, cause)
    }
    .because("The connection needs both sides, so it is dropped.");
    if is_only_a_service_port(view, &server.group(), ports) {
        let advice = "That is a Service's port, and these pods listen on another. Write the Service's targetPort here.";
        return Some(finding.advise(advice, []));
    }
    let finding = finding.allow("open the peer's side too", None, grants);
    Some(finding.advise("If the flow is not wanted, remove this peer.", []))
}

/// What the servers listen on, if each of them says.
fn declared_ports(view: View, Group { namespace, pods }: &Group) -> Option<PortSet> {
    let servers: Vec<_> =
        view.pods(namespace, pods).iter().filter_map(|pod| pod.workload()).collect();
    let ports =
        servers.iter().flat_map(|own| &own.item.ports).map(|port| (port.protocol, port.number));
    (!servers.is_empty() && servers.iter().all(|own| !own.ports.is_empty()))
        .then(|| ports.collect())
}

/// Opening the other side to such a port would connect nothing.
fn is_only_a_service_port(view: View, server: &Group, ports: &PortSet) -> bool {
    let services = view.cluster.services_around(&server.namespace, &server.pods);
    let routings = services.into_iter().filter_map(|own| own.service()?.item.routing.as_deref());
    let mut listed =
        routings.filter(|own| own.selector.overlaps(&server.pods)).flat_map(|own| &own.ports);
    declared_ports(view, server).is_some_and(|own| !own.meets(ports))
        && listed.any(|own| {
            own.target != Target::Number(own.number)
                && *ports == PortSet::of(own.protocol, own.number)
        })
}
