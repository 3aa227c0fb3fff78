//! The pods that an operator starts call each other, and the operator calls them.

use super::{Basis, Declared, Need, Site, Source, calls};
use crate::diagnostic::RuleId;
use crate::model::kind::{Content, Kind};
use crate::model::object::Stored;
use crate::model::operator::Operator;
use crate::model::platform::tcp;
use crate::model::selector::Selector;
use crate::reach::Endpoint;

pub static SOURCE: Source = Source {
    name: "operator",
    rules: &[RuleId("connection-blocked")],
    basis: Basis::Declared,
    declarers: &[Content::Operated],
    find: |site| find(site).unwrap_or_default(),
    dependents: Some(|view, group| {
        view.cluster.within(&group.namespace, |kind: Kind| kind.row().content == Content::Operated)
    }),
};

fn find(Site { view, object }: Site) -> Option<Vec<Need>> {
    let (resource, operator) = (object.operated()?, Operator::of(object.id.kind)?);
    let pod = view.pods(&object.id.namespace, &resource.pods).pop()?;
    let to_pods =
        |clients: &[_], ports| calls::to_pod(view, Declared::by(object.id), clients, &pod, &ports);
    let member_ports = || {
        let declared = pod.workload().into_iter().flat_map(|own| &own.item.ports);
        declared
            .filter(|own| operator.member_ports.contains(&own.number.first()))
            .map(|own| (own.protocol, own.number))
            .collect()
    };
    let has_members =
        pod.workload().is_some_and(Stored::is_replicated) && !operator.member_ports.is_empty();
    let members = has_members.then(|| to_pods(&[(&pod).into()], member_ports()));
    let managed = operator.manager.as_ref().map(|manager| {
        let selector = Selector::of_labels(manager.labels.iter());
        let own = view.cluster.infrastructure().filter(|own| selector.selects(&own.labels));
        let clients: Vec<_> = own.flat_map(|own| view.pods_of(own)).map(Endpoint::Pod).collect();
        to_pods(
            if clients.is_empty() { &[Endpoint::Stranger] } else { &clients },
            tcp([manager.port]),
        )
    });
    Some(members.into_iter().chain(managed).collect())
}
