//! What is known of platforms, as a table of data. Every match against it is exact.

use std::net::IpAddr;
use std::sync::LazyLock;

use serde::Deserialize;

use super::labels::Labels;
use super::ports::{PortRange, PortSet, Protocol};
use super::selector::Selector;

/// A test reads the table, so the default is never used.
pub static PLATFORM: LazyLock<Platform> =
    LazyLock::new(|| crate::model::table::read(include_str!("platforms.yaml")).unwrap_or_default());

/// The Gateway API asks for it on the pods that are started for a Gateway.
pub const GATEWAY_NAME_LABEL: &str = "gateway.networking.k8s.io/gateway-name";

/// `platforms.yaml` says what each field means.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Platform {
    pub resolvers: Vec<KnownPods>,
    pub node_caches: Vec<KnownPods>,
    pub control_plane: Vec<KnownPods>,
    pub api_server_proxies: Vec<KnownPods>,
    pub api_server_ports: Vec<u16>,
    pub api_service_addresses: Vec<IpAddr>,
    pub host_network: Vec<KnownPods>,
    pub ingress_controllers: Vec<Controller>,
    pub gateway_labels: Vec<[String; 2]>,
    scrapers: Vec<Labels>,
    pub infrastructure_namespaces: Vec<String>,
    system_namespaces: Vec<String>,
    pub metrics_ports: Ports,
    pub member_ports: Ports,
    pub insider_ports: Ports,
    pub mesh_tunnels: Ports,
    pub identity_labels: Vec<String>,
    pub volatile_labels: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct KnownPods {
    pub namespace: String,
    /// Absent for a namespace that every cluster has, and that users label as they please.
    pub namespace_labels: Option<Labels>,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    pub services: Vec<String>,
    #[serde(default)]
    pub port: u16,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Ports {
    numbers: Vec<u16>,
    words: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default, rename_all = "camelCase")]
pub struct Controller {
    pub controllers: Vec<String>,
    pub classes: Vec<String>,
    pub pods: Vec<Labels>,
    pub starts_proxies_beside_gateways: bool,
    pub proxies_gateways_itself: bool,
    pub serves_openshift_routes: bool,
}

impl Platform {
    /// Whether such pods serve Ingresses or routes.
    pub fn is_proxy(&self, labels: &Labels) -> bool {
        let names = self.gateway_labels.iter().map(|[name, _]| &**name);
        self.ingress_controllers.iter().any(|own| own.selects(labels))
            || names.chain([GATEWAY_NAME_LABEL]).any(|key| labels.get(key).is_some())
    }

    pub fn is_system_namespace(&self, name: &str) -> bool {
        let is_it =
            |own: &String| own.strip_suffix('*').map_or(own == name, |stem| name.starts_with(stem));
        self.system_namespaces.iter().any(is_it)
    }

    pub fn is_scraper(&self, labels: &Labels) -> bool {
        self.scrapers.iter().any(|own| labels.include(own))
    }
}

impl Controller {
    pub fn selects(&self, labels: &Labels) -> bool {
        self.pods.iter().any(|own| labels.include(own))
    }
}

impl KnownPods {
    pub fn selector(&self) -> Selector {
        Selector::of_labels(self.labels.iter())
    }
}

impl Ports {
    /// A port's name is words between hyphens.
    pub fn include(&self, name: &str, number: PortRange) -> bool {
        self.numbers.iter().any(|own| PortRange::single(*own) == Some(number))
            || name.split('-').any(|word| self.words.iter().any(|own| own == word))
    }
}

pub fn tcp(numbers: impl IntoIterator<Item = u16>) -> PortSet {
    numbers.into_iter().filter_map(|port| Some((Protocol::Tcp, PortRange::single(port)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_read_and_matches_whole_words() {
        crate::model::table::read::<Platform>(include_str!("platforms.yaml")).unwrap();
        let is_members = |name| PLATFORM.member_ports.include(name, PortRange::single(1).unwrap());
        assert!(is_members("tcp-election") && is_members("cluster-bus"));
        assert!(!is_members("business") && !is_members("selector"));
    }
}
