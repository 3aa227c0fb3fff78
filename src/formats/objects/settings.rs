//! What a pod's containers are told: variables, arguments, ConfigMaps and our annotation.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;

use super::lenient::{List, Record, Scalar, Scalars};
use super::meta::Pairs;
use crate::formats::addresses::{self, Finder, expand};
use crate::model::address::{Addresses, Manner, OWN_NAMESPACE, Required, Use};
use crate::model::ports::{PortRange, Protocol};
use crate::model::routing::Target;
use crate::model::workload::SecretUse;

const MOST_USES: usize = 256;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Container<'a> {
    pub ports: Option<Vec<super::workload::ContainerPort>>,
    env: List<Variable<'a>>,
    env_from: List<Source<'a>>,
    command: Scalars<'a>,
    args: Scalars<'a>,
    volume_mounts: List<Mount<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Variable<'a> {
    name: Scalar<'a>,
    value: Scalar<'a>,
    value_from: Option<Box<Record<Source<'a>>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
#[expect(clippy::struct_field_names, reason = "Kubernetes names them")]
struct Source<'a> {
    #[serde(alias = "configMapKeyRef", alias = "configMap")]
    config_map_ref: Record<Reference<'a>>,
    field_ref: Record<Reference<'a>>,
    #[serde(alias = "secretKeyRef")]
    secret_ref: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Reference<'a> {
    name: Scalar<'a>,
    #[serde(alias = "fieldPath")]
    key: Scalar<'a>,
    items: List<Item<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Item<'a> {
    key: Scalar<'a>,
    path: Scalar<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Mount<'a> {
    name: Scalar<'a>,
    sub_path: Scalar<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Volume<'a> {
    name: Scalar<'a>,
    config_map: Record<Reference<'a>>,
    projected: Record<Projected<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Projected<'a> {
    sources: List<Source<'a>>,
}

#[derive(Deserialize)]
pub struct ConfigMapObject<'a> {
    #[serde(borrow, default)]
    data: Record<Pairs<Scalar<'a>>>,
}

impl ConfigMapObject<'_> {
    pub fn addresses(&self) -> Addresses {
        let mut finder = Finder::default();
        self.data.0.0.iter().for_each(|(key, value)| finder.entry(key, value));
        finder.finish(|_| true)
    }
}

/// `is_in_dns` is false for a host that the pod has an alias for.
pub fn addresses<'c, 'a: 'c>(
    containers: impl Iterator<Item = &'c Container<'a>>,
    is_in_dns: impl Fn(&str) -> bool,
) -> Addresses {
    let mut finder = Finder::default();
    for Container { env, command, args, .. } in containers {
        // Of two values for one name, the later counts.
        let mut values = BTreeMap::<&str, Cow<str>>::new();
        for Variable { name, value, value_from } in &env.0 {
            let field = value_from.as_ref().map(|own| &*own.0.field_ref.0.key);
            let value = match field {
                Some("metadata.namespace") => OWN_NAMESPACE.into(),
                _ => expand(value, |name| values.get(name).map(|own| &**own)),
            };
            if value.is_empty() || !addresses::is_read(name) {
                values.remove(&**name);
            } else {
                values.insert(name, value);
            }
        }
        values.iter().for_each(|(name, value)| finder.variable(name, value));
        let lines = [("command", &command.0), ("args", &args.0)];
        for (setting, words) in lines.into_iter().filter(|(_, words)| !words.is_empty()) {
            let line = words.iter().map(|own| &**own).collect::<Vec<_>>().join(" ");
            finder.command(setting, &expand(&line, |name| values.get(name).map(|own| &**own)));
        }
        finder.end_scope();
    }
    finder.finish(is_in_dns)
}

pub fn uses<'c, 'a: 'c>(
    containers: impl Iterator<Item = &'c Container<'a>>,
    volumes: &[Volume],
) -> Box<[Use]> {
    let mut uses = Vec::new();
    let mut add = |reference: &Reference, manner: &dyn Fn() -> Manner| {
        if !reference.name.is_empty() && uses.len() < MOST_USES {
            let own = Use { config_map: (*reference.name).into(), manner: manner() };
            uses.extend((!uses.contains(&own)).then_some(own));
        }
    };
    for Container { env, env_from, volume_mounts, .. } in containers {
        for Variable { name, value_from, .. } in &env.0 {
            if let Some(source) = value_from.as_ref().filter(|_| addresses::is_read(name)) {
                let reference = &source.0.config_map_ref.0;
                add(reference, &|| Manner::Variable {
                    key: (*reference.key).into(),
                    is_for_a_host: addresses::is_for_a_host(name),
                });
            }
        }
        for source in &env_from.0 {
            let except =
                || env.0.iter().map(|own| crate::model::labels::short_digest(&own.name)).collect();
            add(&source.config_map_ref.0, &|| Manner::Variables { except: except() });
        }
        for mount in volume_mounts.0.iter().take(MOST_USES) {
            let Some(volume) = volumes.iter().find(|own| *own.name == *mount.name) else {
                continue;
            };
            let projected = volume.projected.0.sources.0.iter().map(|own| &own.config_map_ref.0);
            for reference in projected.chain([&volume.config_map.0]) {
                add(reference, &|| {
                    Manner::Files(mounted_keys(&reference.items.0, &mount.sub_path))
                });
            }
        }
    }
    uses.into()
}

pub fn secret_use<'c, 'a: 'c>(containers: impl Iterator<Item = &'c Container<'a>>) -> SecretUse {
    let is_address = |Variable { name, value_from, .. }: &Variable| {
        value_from.as_ref().is_some_and(|own| own.0.secret_ref.is_some())
            && addresses::is_read(name)
            && addresses::is_for_a_host(name)
    };
    let each = containers.map(|own| match () {
        () if own.env.0.iter().any(is_address) => SecretUse::Address,
        () if own.env_from.0.iter().any(|own| own.secret_ref.is_some()) => SecretUse::Variables,
        () => SecretUse::None,
    });
    each.max().unwrap_or_default()
}

fn mounted_keys(items: &[Item], sub_path: &str) -> Option<Box<[Box<str>]>> {
    if items.is_empty() {
        return (!sub_path.is_empty()).then(|| [sub_path.into()].into());
    }
    let mounted = items.iter().filter(|own| own.path.starts_with(sub_path));
    Some(mounted.map(|own| (*own.key).into()).collect())
}

/// Each entry of `connects-to`. `None` is one that is malformed, and its text is not kept.
pub fn required(annotation: &str) -> impl Iterator<Item = Option<Required>> {
    let entries = annotation.split([',', '\n']).map(str::trim).filter(|own| !own.is_empty());
    entries.map(|entry| {
        let (address, protocol) = match entry.split_once('/') {
            Some((address, protocol)) => {
                let is_it = |own: &Protocol| own.to_string().eq_ignore_ascii_case(protocol);
                (address, Some(Protocol::ALL.into_iter().find(is_it)?))
            }
            None => (entry, None),
        };
        let (host, port) =
            address.split_once(':').map_or((address, None), |(host, port)| (host, Some(port)));
        let port = match port {
            Some(name) if name.starts_with(char::is_alphabetic) && addresses::is_host(name) => {
                Some(Target::Name(name.into()))
            }
            Some(number) => Some(Target::Number(PortRange::single(number.parse().ok()?)?)),
            None => None,
        };
        let host = host.trim_end_matches('.');
        addresses::is_host(host).then(|| Required {
            host: host.to_ascii_lowercase().into(),
            port,
            protocol,
        })
    })
}
