//! Some pod of a chart that is not rendered calls the Services that the chart's values name.

use super::calls::{self, Destination};
use super::{Basis, Declared, Need, Site, Source, addresses};
use crate::diagnostic::RuleId;
use crate::model::address::{Evidence, Port};
use crate::model::kind::{Content, Kind};
use crate::model::selector::Selector;
use crate::reach::{Endpoint, MoreLabels};

pub static SOURCE: Source = Source {
    name: "values",
    rules: &[RuleId("connection-blocked")],
    basis: Basis::Declared,
    declarers: &[Content::Settings],
    find,
    dependents: Some(|view, group| {
        view.cluster.within(&group.namespace, |kind| kind == Kind::Release)
    }),
};

fn find(Site { view, object }: Site) -> Vec<Need> {
    let own = &*object.id.namespace;
    let Some(values) = object.settings().filter(|_| object.id.kind == Kind::Release) else {
        return Vec::new();
    };
    let any_pod = view.stand_ins(own, &Selector::default(), MoreLabels::Any);
    let (clients, mut needs): (Vec<_>, _) =
        (any_pod.into_iter().map(Endpoint::Pod).collect(), Vec::new());
    for address in values.item.iter().filter(|own| own.evidence > Evidence::Word) {
        let declared = Declared::by(object.id);
        match calls::resolve(view, address.host, own) {
            Some(Destination::Service(service, pod)) => {
                let servers =
                    calls::servers(view, service, pod, |own| addresses::ports(view, own, address));
                needs.extend(servers.iter().map(|server| server.need(view, declared, &clients)));
            }
            // In its own namespace, that may be the chart's own Service, with its own policy.
            Some(Destination::Unseen(reading))
                if reading.namespace != own && address.port != Port::Unknown =>
            {
                needs.extend(calls::to_unseen(view, declared, &clients, reading, address.port));
            }
            _ => {}
        }
    }
    needs
}
