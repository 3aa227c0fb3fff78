//! A workload whose account is bound to a role calls the API server.

use std::net::IpAddr;
use std::rc::Rc;

use super::{Basis, Need, Site, Source};
use crate::diagnostic::RuleId;
use crate::model::control_plane::{API_NAMESPACE, API_SERVICE, Rbac, RoleRef};
use crate::model::kind::{Content, Kind};
use crate::model::object::{ObjectId, Stored};
use crate::model::platform::{PLATFORM, tcp};
use crate::model::ports::{PortSet, Protocol};
use crate::model::selector::Selector;
use crate::model::workload::Workload;
use crate::reach::{Connection, Endpoint, MoreLabels, Pod, Status, Traffic, View, connect};

/// Every cluster has these, so files do not.
const BUILT_IN_ROLES: [&str; 5] =
    ["view", "edit", "admin", "cluster-admin", "system:auth-delegator"];

/// An account with more users says little of any of them.
const MOST_SHARERS: usize = 32;

pub static SOURCE: Source = Source {
    name: "api-server",
    rules: &[RuleId("api-server-egress-missing")],
    basis: Basis::Inferred,
    declarers: &[Content::Workload],
    find,
    dependents: None,
};

/// Where the API server listens.
pub struct ApiServer {
    /// Empty where its EndpointSlice is not known.
    pub addresses: Vec<IpAddr>,
    pub ports: PortSet,
}

fn find<'a>(site @ Site { view, object }: Site<'a>) -> Vec<Need<'a>> {
    let Some((workload, binding)) =
        object.workload().and_then(|own| Some((own, binding_of(view, own)?)))
    else {
        return Vec::new();
    };
    let api = ApiServer::of(view);
    let needs = site.pods().into_iter().filter(|_| workload.replicas > 0).map(|pod| {
        let to = |pod: &Rc<Pod<'a>>, server| {
            connect(view, pod.into(), server, Traffic::Ports(api.ports.clone()))
        };
        let proxies = || PLATFORM.api_server_proxies.iter().chain(&PLATFORM.host_network);
        let of = |pod: &Rc<Pod<'a>>| {
            let guesses = || {
                proxies()
                    .flat_map(|own| view.guess(own, MoreLabels::Related(None)))
                    .map(|own| to(pod, Endpoint::Pod(own)))
                    .filter(is_by_selector)
            };
            Need::new(binding).by(api.endpoints().map(|own| to(pod, own))).or_perhaps(guesses)
        };
        let need = of(&pod);
        // Of an account's users, it is only known that some call.
        let may_be_another = || {
            let others = sharers(view, workload);
            others.len() > MOST_SHARERS
                || others
                    .iter()
                    .flat_map(|own| view.pods_of(*own))
                    .any(|own| of(&own).blocked(view).is_none())
        };
        let is_optional = need.blocked(view).is_some() && may_be_another();
        need.optional_if(is_optional)
    });
    needs.collect()
}

/// A block that might hold such a pod's address is tried on the API server's own.
fn is_by_selector(connection: &Connection) -> bool {
    let entries = connection.egress.decisions.iter().filter_map(crate::reach::Decision::entry);
    entries.flat_map(|own| &own.peers).any(|peer| peer.block().is_none())
}

/// The other workloads that have a token of the same account.
pub fn sharers<'a>(view: View<'a>, workload: Stored<'a, Workload>) -> Vec<Stored<'a, Workload>> {
    let all =
        view.cluster.workloads_around(&workload.id.namespace, &Selector::default()).into_iter();
    let others = all.filter(|own| {
        own.name() != workload.name()
            && own.account() == workload.account()
            && own.replicas > 0
            && own.mounts_token != Some(false)
    });
    others.take(MOST_SHARERS + 1).collect()
}

impl ApiServer {
    pub fn of(view: View) -> Self {
        let slices = || view.cluster.slices_of(API_NAMESPACE, API_SERVICE);
        let served =
            slices().flat_map(|slice| &slice.ports).map(|(_, port)| (Protocol::Tcp, *port));
        let ports = Some(served.collect::<PortSet>()).filter(|ports| !ports.is_empty());
        Self {
            addresses: slices().flat_map(|slice| slice.addresses.iter().copied()).collect(),
            ports: ports.unwrap_or_else(|| tcp(PLATFORM.api_server_ports.iter().copied())),
        }
    }

    pub fn endpoints<'a>(&self) -> impl Iterator<Item = Endpoint<'a>> {
        let known = self.addresses.iter().copied().map(Some);
        known.chain(self.addresses.is_empty().then_some(None)).map(Endpoint::ApiServer)
    }
}

/// A binding, in the workload's namespace or the cluster, that lets it make calls with a token that it has.
fn binding_of<'a>(view: View<'a>, workload: Stored<Workload>) -> Option<&'a ObjectId> {
    let (namespace, account) = (&*workload.id.namespace, workload.account());
    let get = |kind, name| Some(view.cluster.find(kind, namespace, name)?.rbac()?.item);
    let grants_calls = |role: &'a RoleRef| match role {
        RoleRef::ClusterRole(name) if BUILT_IN_ROLES.contains(&&**name) => true,
        RoleRef::ClusterRole(name) => {
            get(Kind::ClusterRole, name) == Some(&Rbac::Role { grants_calls: true })
        }
        RoleRef::Role(name) => get(Kind::Role, name) == Some(&Rbac::Role { grants_calls: true }),
    };
    let mut bindings = view.cluster.bindings(namespace, account).filter_map(Stored::rbac);
    let binding = bindings.find(|Stored { id, item }| {
        let Rbac::Binding { role, accounts } = item else { return false };
        let is_ours = |own: &crate::model::control_plane::Account| {
            own.name == account && own.namespace.as_ref().unwrap_or(&id.namespace) == namespace
        };
        [namespace, ""].contains(&&*id.namespace)
            && accounts.iter().any(is_ours)
            && grants_calls(role)
    })?;
    // An account that we may not see may mount no token.
    let by_account = || {
        view.cluster.coverage.has(Kind::ServiceAccount, namespace)
            && !matches!(
                get(Kind::ServiceAccount, account),
                Some(Rbac::Account { mounts_token: false, .. })
            )
    };
    workload.mounts_token.unwrap_or_else(by_account).then_some(binding.id)
}

/// Where the port is a guess, one open port among the likely ones proves nothing.
pub fn status(connection: &Connection) -> Status {
    let is_guess = matches!(connection.server, Endpoint::ApiServer(_))
        && connection.traffic.ports().iter().len() > 1;
    let lacks_one = || !tcp([443, 6443]).without(&connection.sure()).is_empty();
    connection.status().max(if is_guess && lacks_one() { Status::Unknown } else { Status::Open })
}
