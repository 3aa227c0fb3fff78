//! Reads what a cluster shows of its network: the plugin's DaemonSet, and the nodes.

use hyper::StatusCode;
use serde::Deserialize;

use super::pods::Controller;
use super::{ApiError, ApiServer, Resource};
use crate::model::ip_block::parse_cidr;
use crate::model::kind::Kind;
use crate::model::network::Network;
use crate::model::plugin::{self, Agent, Node, Plugin};

pub const NODES: Resource = Resource::core("nodes");

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeObject {
    metadata: NodeMetadata,
    spec: NodeSpec,
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeMetadata {
    annotations: NodeAnnotations,
}

#[derive(Default, Deserialize)]
struct NodeAnnotations {
    /// A list in JSON.
    #[serde(default, rename = "k3s.io/node-args")]
    k3s_arguments: String,
}

#[derive(Default, Deserialize)]
struct NodeSpec {
    #[serde(default, rename = "podCIDRs")]
    pod_cidrs: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeStatus {
    node_info: NodeInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeInfo {
    kubelet_version: String,
}

pub struct Reading {
    pub network: Network,
    /// The lists that we may not make. What they would have shown stays unknown.
    pub forbidden: Vec<&'static str>,
}

/// Fills in what `configured` leaves open, and makes no list that it does not need.
pub async fn read(api: &ApiServer, configured: &Network) -> Result<Reading, ApiError> {
    let mut forbidden = Vec::new();
    let (mut plugins, mut nodes) = (None, None);
    if configured.profile.is_none() {
        plugins = unless_forbidden(list_plugins(api).await)?;
        forbidden.extend(plugins.is_none().then_some(Kind::DaemonSet.row().plural));
    }
    if configured.needs_nodes() {
        nodes = list_nodes(api).await?;
        forbidden.extend(nodes.is_none().then_some(NODES.plural));
    }
    let nodes = nodes.unwrap_or_default();
    let plugins = plugins.map(|found| plugin::or_built_in(found, &nodes)).unwrap_or_default();
    Ok(Reading { network: plugin::complete(configured, &plugins, &nodes), forbidden })
}

async fn list_plugins(api: &ApiServer) -> Result<Vec<Plugin>, ApiError> {
    let mut plugins = Vec::new();
    let each = |json: &str| plugins.extend(plugin_of(json).ok().flatten());
    api.list(&Resource::of(Kind::DaemonSet).path(None), each).await?;
    Ok(plugins)
}

/// `None` where we may not.
pub async fn list_nodes(api: &ApiServer) -> Result<Option<Vec<Node>>, ApiError> {
    let node = |NodeObject { metadata, spec, status }| Node {
        k3s_arguments: serde_json::from_str(&metadata.annotations.k3s_arguments)
            .unwrap_or_default(),
        pod_ranges: spec.pod_cidrs.iter().filter_map(|range| parse_cidr(range)).collect(),
        kubelet_version: status.node_info.kubelet_version,
    };
    let listed = unless_forbidden(api.list_as(&NODES.path(None)).await)?;
    Ok(listed.map(|objects| objects.into_iter().map(node).collect()))
}

pub fn plugin_of(daemon_set: &str) -> serde_json::Result<Option<Plugin>> {
    let Controller { metadata, spec, status } = serde_json::from_str(daemon_set)?;
    // The count is also zero until the controller has seen the DaemonSet.
    if status.observed_generation.is_some() && status.desired_number_scheduled == 0 {
        return Ok(None);
    }
    let name = metadata.name.unwrap_or_default();
    let agents = spec.template.spec.containers.into_iter().flatten().map(|container| {
        let variables = container.env.into_iter().flatten();
        let env = variables.map(|one| format!("{}={}", one.name, one.value.unwrap_or_default()));
        let words = [container.command, container.args].into_iter().flatten().flatten();
        Agent {
            daemon_set: name.clone(),
            container: container.name,
            image: container.image.unwrap_or_default(),
            settings: words.chain(env).collect(),
        }
    });
    let plugins = agents.filter_map(|agent| plugin::recognise(&agent));
    Ok(plugins.max_by_key(|plugin| plugin.known_to_lose_state))
}

fn unless_forbidden<T>(outcome: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match outcome {
        // A virtual cluster may not serve these kinds at all.
        Err(cause) if cause.is(StatusCode::FORBIDDEN) || cause.is(StatusCode::NOT_FOUND) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}
