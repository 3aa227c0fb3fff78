//! NetworkPolicies that keep the API server out of a webhook's pods.
//!
//! Where its calls come from differs by platform, so only a port that is closed to every likely
//! source counts.

use std::collections::BTreeSet;

use k8s_openapi::api::discovery::v1::EndpointSlice;

use super::backends::Backends;
use super::{Doctor, Link};
use crate::apiserver::live::list_policies;
use crate::apiserver::pods::Pod;
use crate::apiserver::{ApiError, Resource, discovery};
use crate::cluster::Cluster;
use crate::config::Config;
use crate::formats::objects;
use crate::model::control_plane::{API_NAMESPACE, API_SERVICE};
use crate::model::kind::Kind;
use crate::model::object::{ObjectId, Stored};
use crate::model::platform::tcp;
use crate::needs::{Need, webhooks};
use crate::reach::{Budget, Endpoint, Traffic, View, connect};

impl Doctor<'_> {
    pub(super) async fn check_isolation(
        &mut self,
        subject: &str,
        backends: &Backends<'_>,
        port: i32,
    ) -> Result<(), ApiError> {
        let namespace = backends.namespace;
        let (policies, mut culprits) = (list_policies(self.api, namespace).await?, BTreeSet::new());
        for (pod, json) in backends.pods.iter().filter(|_| policies.has_policies()) {
            let id = ObjectId::new(
                Kind::Pod,
                namespace,
                pod.metadata.name.as_deref().unwrap_or_default(),
            );
            let cluster = policies.with(&id, Some(&objects::decode_text(Kind::Pod, json)?));
            let names = closed_by(&cluster, &id, port).unwrap_or_default();
            if !names.is_empty() && !self.shares_a_node_with_the_api_server(pod).await? {
                culprits.extend(names);
            }
        }
        if culprits.is_empty() {
            return Ok(());
        }
        let what = format!(
            "NetworkPolicy {} in {namespace} isolates its pods, and no rule lets the API server reach port {port}",
            Vec::from_iter(culprits).join(", ")
        );
        // Other kinds of policy can allow what no NetworkPolicy does.
        if let Some(other) = discovery::served(self.api).await?.keys().find(|kind| kind.has_acls())
        {
            let group = other.group();
            self.note(format!("network-policy ({subject}): {what}; but a policy of {group} may"));
        } else {
            let fix =
                format!("allow ingress to those pods on TCP port {port}, in a rule without `from`");
            self.problem(Link::NetworkPolicy, subject, what, fix);
        }
        Ok(())
    }

    /// No policy applies to traffic from a pod's own node.
    async fn shares_a_node_with_the_api_server(&self, pod: &Pod) -> Result<bool, ApiError> {
        let Some(node) = &pod.status.host_ip else {
            return Ok(false);
        };
        let path = Resource::ENDPOINT_SLICES.item(Some(API_NAMESPACE), API_SERVICE);
        let api_servers: Option<EndpointSlice> = self.api.get(&path).await?;
        Ok(api_servers
            .iter()
            .flat_map(|slice| &slice.endpoints)
            .any(|server| server.addresses.contains(node)))
    }
}

/// The policies that isolate the pod, unless one of them may let the API server in.
fn closed_by(cluster: &Cluster, pod: &ObjectId, port: i32) -> Option<Vec<String>> {
    let (config, budget, ports) =
        ("".parse::<Config>().ok()?, Budget::unlimited(), tcp([port.try_into().ok()?]));
    let view = View::new(cluster, &config, &budget);
    let server = view.pods_of(cluster.get(pod).and_then(Stored::workload)?).pop()?;
    let from = |client| connect(view, client, (&server).into(), Traffic::Ports(ports.clone()));
    let need = Need::new(pod)
        .by([from(Endpoint::ApiServer(None))])
        .or_perhaps(|| webhooks::disguises(view).map(from));
    Some(need.blocked(view)?.ingress.decisions.iter().map(|own| own.acl.id.name.clone()).collect())
}
