//! What each object is filed under. A key is a digest, so whoever looks one up checks what it finds.

use crate::model::address;
use crate::model::control_plane::Rbac;
use crate::model::kind::Kind;
use crate::model::labels::{Labels, is_ordinal, short_digest};
use crate::model::monitor::Namespaces;
use crate::model::object::{Object, Stored};
use crate::model::operator::Operator;
use crate::model::platform::PLATFORM;
use crate::model::routing::Target;
use crate::model::selector::{Requirement, Selector};

/// No id of a load balancer is longer, and other values may be vast.
const LONGEST_ID: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// A policy, under one label that its subject asks for.
    Subject,
    /// A Service, under one label of its selector.
    Backend,
    /// A workload, under each label of its pods.
    PodLabel,
    NamespaceLabel,
    /// An EndpointSlice, under its Service's name.
    Slice,
    /// Whatever names a Service, under that one's namespace and name.
    Caller,
    /// A binding, under each account's namespace and name.
    Binding,
    /// A live LoadBalancer, under each annotation.
    Annotation,
    /// Whatever tells a StatefulSet's pods apart.
    Ordinal,
    Unreadable,
    /// A Service, under each of its own labels.
    ServiceLabel,
    /// A Service, under each of its ports that leads to another.
    Translated,
    /// A workload, under each ConfigMap that it uses.
    User,
    /// A monitor, under each namespace that it looks in.
    Monitor,
    /// Workloads that serve routes, scrape or manage others, and the resources of scrapers.
    Infrastructure,
    NetworkSet,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key(u32, u32);

/// What the keys of all selectors that ask for one label share, whatever the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shelf(u32);

/// A key, and whether it belongs to the whole cluster's store and not to that of the object's namespace.
pub type Filing = (Key, bool);

impl Key {
    pub fn new(topic: Topic, first: &str, second: &str) -> Self {
        Self::of_digests(topic, [first, second].map(short_digest))
    }

    pub fn of_digests(topic: Topic, [first, second]: [u32; 2]) -> Self {
        Self(Self::bare(topic).0 | first >> 4, second)
    }

    /// A selector that names no label is filed here.
    pub fn bare(topic: Topic) -> Self {
        Self((topic as u32) << 28, 0)
    }

    pub fn annotation(key: &str, value: &str) -> Self {
        // What every spelling of an id shares.
        let tail = value.trim().rsplit('/').next().unwrap_or_default();
        Self::new(Topic::Annotation, key, &tail.to_ascii_lowercase())
    }

    /// `None` unless it is of a selector.
    pub fn shelf(self) -> Option<Shelf> {
        Some(Shelf(self.0))
            .filter(|own| own.has_topic(Topic::Subject) || own.has_topic(Topic::Backend))
    }
}

impl Shelf {
    pub fn has_topic(self, topic: Topic) -> bool {
        self.0 >> 28 == topic as u32
    }
}

pub fn of_term(topic: Topic, term: &Requirement) -> impl Iterator<Item = Key> {
    term.named_values().iter().map(move |value| Key::new(topic, term.key(), value))
}

pub fn of_labels(topic: Topic, labels: &Labels) -> impl Iterator<Item = Key> {
    labels.iter().map(move |(key, value)| Key::new(topic, key, value))
}

/// With `crowding`, a selector goes under the label that fewest others use, so that one common to a
/// whole chart does not put everything in one list. Without it, this gives every place it may be.
pub fn filings(object: Stored<Object>, crowding: Option<&dyn Fn(Key) -> usize>) -> Vec<Filing> {
    let mut filings = Vec::new();
    let mut file_selector = |topic, selector: &Selector| {
        let rarest = crowding.and_then(|count| {
            selector.named().nth(1)?;
            selector.named().min_by_key(|term| of_term(topic, term).map(count).sum::<usize>())
        });
        let terms =
            selector.named().filter(|term| rarest.is_none_or(|own| own.key() == term.key()));
        terms.for_each(|term| filings.extend(of_term(topic, term).map(|key| (key, false))));
        filings.extend((!selector.names_pods()).then(|| (Key::bare(topic), false)));
    };
    let has_ordinal = |own: &Selector| own.requirements().iter().any(|term| is_ordinal(term.key()));
    let ordinal = Key::bare(Topic::Ordinal);
    match object.item {
        Object::Policy(policy) => {
            policy.acls.iter().for_each(|acl| file_selector(Topic::Subject, &acl.subject));
            let tells_apart = policy.acls.iter().any(|acl| acl.selectors().any(has_ordinal));
            filings.extend(tells_apart.then_some((ordinal, true)));
        }
        Object::Service(service) if object.id.kind == Kind::Service => {
            if let Some(routing) = &service.routing {
                file_selector(Topic::Backend, &routing.selector);
                filings.extend(has_ordinal(&routing.selector).then_some((ordinal, false)));
                let translated =
                    routing.ports.iter().filter(|own| own.target != Target::Number(own.number));
                filings.extend(translated.map(|own| {
                    (Key::of_digests(Topic::Translated, [0, own.number.first().into()]), false)
                }));
                filings.extend(
                    service
                        .labels
                        .digests()
                        .iter()
                        .map(|own| (Key::of_digests(Topic::ServiceLabel, *own), false)),
                );
            }
            let annotations = service
                .annotations
                .iter()
                .filter(|(_, value)| service.is_live_load_balancer() && value.len() <= LONGEST_ID);
            filings.extend(annotations.map(|(key, value)| (Key::annotation(key, value), true)));
        }
        Object::Workload(workload) => {
            filings.extend(of_labels(Topic::PodLabel, &workload.labels).map(|key| (key, false)));
            filings.extend(
                workload
                    .config_maps
                    .iter()
                    .map(|own| (Key::new(Topic::User, &own.config_map, ""), false)),
            );
            let labels = &workload.labels;
            let serves_others = PLATFORM.is_proxy(labels)
                || PLATFORM.is_scraper(labels)
                || Operator::managers().any(|own| labels.include(&own.labels));
            filings.extend(serves_others.then_some((Key::bare(Topic::Infrastructure), true)));
        }
        Object::Operated(own) => {
            filings.extend(own.scraper.as_ref().map(|_| (Key::bare(Topic::Infrastructure), true)))
        }
        Object::Monitor(monitor) => {
            let over = |name: &str| (Key::new(Topic::Monitor, name, ""), true);
            filings.push(over(&object.id.namespace));
            match &monitor.namespaces {
                Namespaces::Own => {}
                Namespaces::Named(names) => filings.extend(names.iter().map(|name| over(name))),
                Namespaces::Any => filings.push(over("")),
            }
        }
        Object::Namespace(namespace) => {
            filings
                .extend(of_labels(Topic::NamespaceLabel, &namespace.labels).map(|key| (key, true)));
        }
        Object::EndpointSlice(slice) => {
            filings.push((Key::new(Topic::Slice, &slice.service, ""), false))
        }
        Object::Rbac(rbac) if let Rbac::Binding { accounts, .. } = &**rbac => {
            filings.extend(accounts.iter().map(|own| {
                let namespace = own.namespace.as_ref().unwrap_or(&object.id.namespace);
                (Key::new(Topic::Binding, namespace, &own.name), true)
            }));
        }
        Object::NetworkSet(_) => filings.push((Key::bare(Topic::NetworkSet), true)),
        Object::Unreadable if object.id.kind == Kind::NetworkPolicy => {
            filings.push((Key::bare(Topic::Unreadable), false));
        }
        _ => {}
    }
    filings.extend(
        named_services(object)
            .into_iter()
            .map(|[namespace, name]| (Key::new(Topic::Caller, namespace, name), true)),
    );
    filings
}

/// Each as its namespace and name.
fn named_services(object: Stored<'_, Object>) -> Vec<[&str; 2]> {
    let own = &*object.id.namespace;
    let of_host = |host| address::readings(host, own).map(|own| [own.namespace, own.service]);
    match (object.item, object.route()) {
        (Object::Webhooks(callees), _) => {
            callees.iter().map(|own| [&*own.namespace, &*own.service]).collect()
        }
        (Object::Workload(workload), _) => workload.hosts().flat_map(of_host).collect(),
        (Object::Settings(addresses), _) => {
            addresses.iter().flat_map(|own| of_host(own.host)).collect()
        }
        (_, Some(route)) => route
            .item
            .backends
            .iter()
            .map(|backend| [backend.service.namespace_or(own), &*backend.service.name])
            .collect(),
        _ => Vec::new(),
    }
}
