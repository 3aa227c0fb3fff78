//! The API server calls the Services that webhooks, aggregated APIs and CRDs name.

use super::{Basis, Need, Site, Source, Via};
use crate::diagnostic::RuleId;
use crate::model::control_plane::Callee;
use crate::model::kind::Content;
use crate::model::object::{ObjectId, Stored};
use crate::model::platform::PLATFORM;
use crate::model::ports::Protocol;
use crate::reach::{Endpoint, MoreLabels, View};

pub static SOURCE: Source = Source {
    name: "webhook",
    rules: &[RuleId("control-plane-cut-off")],
    basis: Basis::Inferred,
    declarers: &[Content::Service],
    find,
    dependents: None,
};

fn find(site @ Site { view, object }: Site) -> Vec<Need> {
    let mut needs = Vec::new();
    if view.cluster.callers(&object.id.namespace, &object.id.name).next().is_none() {
        return needs;
    }
    for backend in site.backends() {
        for (port, target) in backend.ports(view) {
            let Some(registration) = registration(view, backend.via(port)) else { continue };
            let from = |client| backend.connect(view, client, port, target);
            let need = Need::new(registration).by([from(Endpoint::ApiServer(None))]);
            needs.push(need.or_perhaps(|| disguises(view).map(from)).via(backend.via(port)));
        }
    }
    needs
}

/// The pods from which the API server's calls seem to come on some platform.
pub fn disguises(view: View) -> impl Iterator<Item = Endpoint> {
    let known = PLATFORM.control_plane.iter().chain(&PLATFORM.host_network);
    known.flat_map(move |own| view.guess(own, MoreLabels::Related(None))).map(Endpoint::Pod)
}

/// What makes the API server call this port.
pub fn registration<'a>(view: View<'a>, Via { service, port }: Via) -> Option<&'a ObjectId> {
    let ObjectId { namespace, name, .. } = service.id;
    let is_it = |callee: &Callee| {
        (&callee.namespace, &callee.service) == (namespace, name)
            && (port.protocol, port.number.bounds()) == (Protocol::Tcp, [callee.port; 2])
    };
    let mut callers = view.cluster.callers(namespace, name).filter_map(Stored::webhooks);
    callers.find(|callees| callees.iter().any(is_it)).map(|own| own.id)
}
