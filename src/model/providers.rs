//! What each cloud's controller keeps on a Service. The chart reads the same table.

use serde::Deserialize;

use super::service::Service;

const TABLE: &str = include_str!("../../manifests/chart/providers.yaml");

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    pub name: String,
    #[expect(dead_code, reason = "required of every row, but only the providers page shows it")]
    pub evidence: Evidence,
    #[serde(default)]
    pub controllers: Vec<String>,
    #[serde(default)]
    pub finalizers: Vec<String>,
    /// What the controller does without its id.
    #[serde(default, rename = "whenLost")]
    pub when_lost: String,
    /// A new `spec.loadBalancerIP` replaces the balancer.
    #[serde(default, rename = "replacedByLoadBalancerIP")]
    pub replaced_by_load_balancer_ip: bool,
    #[serde(default)]
    pub keys: Vec<Key>,
}

/// Where a row's facts were read.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(dead_code, reason = "required of every row, but only the providers page shows it")]
pub enum Evidence {
    Source(String),
    Guide(String),
}

/// An annotation that matters to a controller.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Key {
    #[serde(rename = "key")]
    pub name: String,
    pub role: Role,
    /// An older spelling that the controller still reads.
    pub alias: Option<String>,
    #[serde(default)]
    pub trigger: Trigger,
    /// Values in one list mean the same, and so do all that are in none.
    #[serde(default)]
    pub classes: Vec<Vec<String>>,
    /// What the controller does when the value changes.
    pub effect: Option<String>,
    /// Cleanup reads it too, so changing it together with the type may leak.
    #[serde(default)]
    pub guides_cleanup: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// The controller writes it and finds the balancer by it, or losing it always makes a new one.
    Id,
    /// Names a balancer that is probably found without it.
    WeakId,
    /// Used to search once the id is gone.
    Lookup,
    /// A change leaves the old balancer behind.
    Leak,
    /// The same, inferred from the code and not seen.
    SuspectedLeak,
    /// A change replaces the balancer or its address.
    Replace,
}

/// Which edits of a key have its effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Trigger {
    #[default]
    Any,
    /// Only a new value: dropping the key keeps things as they are.
    Set,
    Drop,
}

impl Provider {
    pub fn built_in() -> Result<Vec<Self>, serde_saphyr::Error> {
        #[derive(Deserialize)]
        struct Table {
            providers: Vec<Provider>,
        }
        serde_saphyr::from_str(TABLE).map(|table: Table| table.providers)
    }

    /// A key from `loadBalancers.idAnnotations`.
    pub fn custom(key: String) -> Self {
        Self {
            name: "your cloud".into(),
            evidence: Evidence::Guide("the configuration".into()),
            controllers: Vec::new(),
            finalizers: Vec::new(),
            when_lost: "may make a new load balancer and leave this one behind".into(),
            replaced_by_load_balancer_ip: false,
            keys: vec![Key {
                name: key,
                role: Role::Id,
                alias: None,
                trigger: Trigger::Any,
                classes: Vec::new(),
                effect: None,
                guides_cleanup: false,
            }],
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = &Key> {
        self.keys.iter().filter(|key| key.is_id())
    }
}

impl Key {
    pub fn is_id(&self) -> bool {
        matches!(self.role, Role::Id | Role::WeakId)
    }

    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.name.as_str()).chain(self.alias.as_deref())
    }

    pub fn value<'a>(&self, service: &'a Service) -> Option<&'a str> {
        self.spellings().find_map(|name| service.annotation(name))
    }

    /// Whether going from `old` to `new` means something else to the controller.
    pub fn is_triggered(&self, old: Option<&str>, new: Option<&str>) -> bool {
        let (old, new) = (old.map(str::trim), new.map(str::trim));
        let class = |value: Option<&str>| {
            let value = value?;
            self.classes.iter().position(|same| same.iter().any(|v| v.eq_ignore_ascii_case(value)))
        };
        let differs = if self.classes.is_empty() { old != new } else { class(old) != class(new) };
        differs
            && match self.trigger {
                Trigger::Any => true,
                Trigger::Set => new.is_some(),
                Trigger::Drop => new.is_none(),
            }
    }
}
