//! A workload's `connects-to` annotation lists connections that must stay open.

use super::calls::{self, Destination};
use super::{Basis, Declared, Need, Site, Source, addresses};
use crate::diagnostic::{FieldPath, RuleId};
use crate::model::address::{Address, Evidence, Port, Required};
use crate::model::kind::Content;
use crate::model::routing::{Routing, Target};
use crate::model::workload::CONNECTS_TO_ANNOTATION;

pub static SOURCE: Source = Source {
    name: "connects-to",
    rules: &[RuleId("required-connection-blocked")],
    basis: Basis::Required,
    declarers: &[Content::Workload],
    find,
    dependents: None,
};

fn find(site @ Site { view, object }: Site) -> Vec<Need> {
    let Some(workload) =
        object.workload().filter(|own| own.replicas > 0 && own.annotations.is_some())
    else {
        return Vec::new();
    };
    let declared = Declared {
        by: object.id,
        field: FieldPath::Annotations,
        setting: Some(CONNECTS_TO_ANNOTATION),
    };
    let mut needs = Vec::new();
    for client in site.pods() {
        let clients = [(&client).into()];
        for entry in workload.item.required().iter().flatten() {
            match calls::resolve(view, &entry.host, client.namespace) {
                Some(Destination::Service(service, pod)) => {
                    let Some(address) =
                        service.routing.as_deref().and_then(|own| address(entry, own))
                    else {
                        continue;
                    };
                    let servers = calls::servers(view, service, pod, |backend| {
                        addresses::ports(view, backend, address)
                    });
                    // A pod always reaches itself.
                    let is_itself = |server: &&calls::Server| {
                        server.backend.pod.workload().is_some_and(|own| own.is(workload))
                            && !workload.is_replicated()
                    };
                    needs.extend(
                        servers
                            .iter()
                            .filter(|own| !is_itself(own))
                            .map(|own| own.need(view, declared, &clients)),
                    );
                }
                Some(Destination::Unseen(reading)) => {
                    let port =
                        address(entry, &Routing::default()).map_or(Port::Unknown, |own| own.port);
                    needs.extend(calls::to_unseen(view, declared, &clients, reading, port));
                }
                None => {}
            }
        }
    }
    needs
}

/// `None` where the entry names a port that the Service lacks.
pub fn address<'a>(entry: &'a Required, routing: &Routing) -> Option<Address<'a>> {
    let (number, protocol) = match &entry.port {
        Some(Target::Number(number)) => (Some(*number), entry.protocol),
        Some(Target::Name(name)) => routing
            .ports
            .iter()
            .find(|own| own.name == *name)
            .map(|own| (Some(own.number), Some(own.protocol)))?,
        None => (None, entry.protocol),
    };
    let port = number.map_or(Port::Unknown, |own| Port::Stated(own.first()));
    Some(Address {
        setting: CONNECTS_TO_ANNOTATION,
        host: &entry.host,
        port,
        protocol,
        evidence: Evidence::Stated,
    })
}
