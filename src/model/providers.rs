//! What each cloud's controller keeps on a Service. The chart reads the same table.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::annotation::{Key, Role};
use super::service::{Holder, Service};

const TABLE: &str = include_str!("../../manifests/chart/providers.yaml");

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent columns of the table")]
pub struct Provider {
    pub name: String,
    /// Where the row's facts were read. Only the providers page shows it.
    #[serde(rename = "evidence")]
    _evidence: BTreeMap<String, String>,
    pub watches: Holder,
    pub controllers: Vec<String>,
    /// Each may end in `*`.
    pub finalizers: Vec<String>,
    /// Its controller cleans up without any finalizer.
    pub needs_no_finalizer: bool,
    /// Its controller takes the id off the Service while it cleans up.
    pub removes_id_in_cleanup: bool,
    /// The end of the host names that it gives out, before any country code.
    pub host_suffix: Option<String>,
    /// Any one of these makes the controller take the object, whatever its type. Once it has, its
    /// finalizer shows it, and no other controller's keys count.
    pub serves: Vec<Condition>,
    /// What the controller does without its id.
    pub when_lost: String,
    #[serde(rename = "loadBalancerIP")]
    pub load_balancer_ip: Option<LoadBalancerIp>,
    /// Present where two Services cannot simply share a balancer.
    pub claim: Option<Claim>,
    /// Without the id, it finds the same balancer again by its name in the cloud.
    pub finds_by_name: bool,
    /// A balancer with no id is known by its host name or address.
    pub named_by_host: bool,
    /// Or by the first of these annotations that is there. Otherwise its name comes from the uid.
    pub named_by: Vec<String>,
    /// Nothing on a plain Service shows that this is its cloud.
    pub leaves_no_mark: bool,
    /// Why its balancer must not simply be deleted.
    pub shared: Option<String>,
    /// The first that fits shows a balancer in the cloud.
    pub find: Vec<Lookup>,
    pub keys: Vec<Key>,
}

/// A read-only command of the cloud's own tool, with placeholders in braces.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", default)]
pub struct Lookup {
    pub host_has: String,
    pub run: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Condition {
    /// Without this, the object must have no class.
    pub class: Option<String>,
    pub annotations: BTreeMap<String, Vec<String>>,
}

/// How the controller reads `spec.loadBalancerIP`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct LoadBalancerIp {
    /// It is asked for beside the annotation's addresses, and not only in their absence.
    #[serde(default)]
    pub is_added: bool,
    pub ignored_with: Option<String>,
    pub effect: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Claim {
    pub key: String,
    /// A Service with no id takes the balancer that has the name under this key.
    pub name: Option<String>,
    /// Sharing works if every Service has this key, and has it true where it is a flag.
    pub shared_with: Option<String>,
    /// A Service with this flag leaves the balancer alone.
    pub given_up_with: Option<String>,
}

impl Provider {
    pub fn built_in() -> Result<Vec<Self>, serde_saphyr::Error> {
        #[derive(Deserialize)]
        struct Table {
            providers: Vec<Provider>,
        }
        super::table::read(TABLE).map(|table: Table| table.providers)
    }

    /// A key from `loadBalancers.idAnnotations`.
    pub fn custom(key: String) -> Self {
        Self {
            name: "your cloud".into(),
            when_lost: "may make a new load balancer and leave this one behind".into(),
            needs_no_finalizer: true,
            keys: vec![Key { name: key, ..Key::default() }],
            ..Self::default()
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = &Key> {
        self.keys.iter().filter(|key| key.is_id())
    }

    pub fn key(&self, name: &str) -> Option<&Key> {
        self.keys.iter().find(|key| key.name == name)
    }

    pub fn is_own_finalizer(&self, name: &str) -> bool {
        self.finalizers
            .iter()
            .any(|own| own.strip_suffix('*').map_or(own == name, |start| name.starts_with(start)))
    }

    pub fn would_serve(&self, service: &Service) -> bool {
        self.serves.iter().any(|Condition { class, annotations }| {
            let has = |(key, values): (&String, &Vec<String>)| {
                service.annotation(key).is_some_and(|own| values.iter().any(|value| value == own))
            };
            class.as_deref() == service.class.as_deref() && annotations.iter().all(has)
        })
    }

    /// Whether its controller picks its objects, and marks them with its finalizer.
    pub fn chooses(&self) -> bool {
        !self.serves.is_empty() || self.watches != Holder::Service
    }

    /// For a controller that chooses its objects, whether it has taken this one.
    pub fn owns(&self, service: &Service) -> bool {
        self.chooses()
            && (service.finalizers.iter().any(|name| self.is_own_finalizer(name))
                || (!service.is_stored && self.would_serve(service)))
    }

    /// Whether a flag says that the balancer outlives the Service.
    pub fn keeps_balancer(&self, service: &Service) -> bool {
        self.keys
            .iter()
            .any(|key| matches!(key.role, Role::Ownership | Role::Preserve) && key.is_true(service))
    }
}
