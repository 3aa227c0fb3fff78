//! What is known of a cluster, and how completely.

mod coverage;
mod index;
pub mod owners;
mod queries;
pub mod selector_pool;
mod store;

use std::sync::Arc;

use immutable_chunkmap::map::Map;

pub use self::coverage::Coverage;
use self::index::{Key, Topic};
use self::store::{CHUNK, Record, Store};
use crate::model::acl::{Direction, Policy};
use crate::model::kind::{Content, Kind};
use crate::model::labels::NAMESPACE_NAME_LABEL;
use crate::model::network::Network;
use crate::model::object::{Namespace, Object, ObjectId, Stored};

/// Cheap to clone and then to change, so the states before and after a write are two values.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub coverage: Coverage,
    /// Rises whenever a verdict on connections may have changed.
    pub revision: u64,
    /// Once set, it includes what is configured.
    pub network: Option<Arc<Network>>,
    /// By namespace, which is empty for the objects of the whole cluster.
    stores: Map<Arc<str>, Arc<Store>, CHUNK>,
    /// How many policies there are of other kinds than NetworkPolicy, and of that kind.
    policies: [usize; 2],
    objects: usize,
}

impl Cluster {
    pub fn of<'a>(
        objects: impl IntoIterator<Item = (&'a ObjectId, &'a Object)>,
        coverage: Coverage,
    ) -> Self {
        let mut cluster = Self { coverage, ..Self::default() };
        objects.into_iter().for_each(|(id, object)| cluster.set(id, Some(object)));
        cluster
    }

    pub fn with(&self, id: &ObjectId, object: Option<&Object>) -> Self {
        let mut changed = self.clone();
        changed.set(id, object);
        changed
    }

    /// `None` takes the object away.
    pub fn set(&mut self, id: &ObjectId, object: Option<&Object>) {
        let new = object.and_then(|object| as_stored(id, object));
        let old = self.store(&id.namespace).and_then(|store| store.get(id.kind, &id.name)).cloned();
        if old.as_ref().map(|old| old.stored().item) == new.as_ref() {
            return;
        }
        self.revision += u64::from(id.kind != Kind::EndpointSlice);
        if id.kind.row().content == Content::Operated {
            self.set_made(id, [old.as_ref().map(|own| own.stored().item), new.as_ref()]);
        }
        self.objects = self.objects + usize::from(new.is_some()) - usize::from(old.is_some());
        let [others, plain] = &mut self.policies;
        if id.kind.has_acls() {
            let count = if id.kind == Kind::NetworkPolicy { plain } else { others };
            let counts = |own: Option<&Object>| usize::from(matches!(own, Some(Object::Policy(_))));
            *count =
                *count + counts(new.as_ref()) - counts(old.as_ref().map(|own| own.stored().item));
        }
        if let Some(old) = old {
            self.edit(&old, &index::filings(old.stored(), None), Store::remove, |store, key| {
                store.unfile(key, id)
            });
        }
        if let Some(new) = new.map(|new| Record::new(id.clone(), new)) {
            let crowding =
                |key| self.store(&id.namespace).map_or(0, |store| store.filed(key).len());
            let filings = index::filings(new.stored(), Some(&crowding));
            self.edit(
                &new,
                &filings,
                |store, new| store.insert(new.clone()),
                |store, key| store.file(key, &new),
            );
        }
    }

    /// What an operator would make comes and goes with its resource, unless there is a real one.
    fn set_made(&mut self, id: &ObjectId, versions: [Option<&Object>; 2]) {
        let [old, new] = versions.map(|own| own.and_then(|item| Stored { id, item }.operated()));
        for (id, object) in old.iter().flat_map(|own| own.made_in(&id.namespace)) {
            if self.get(&id).is_some_and(|own| own.item == object) {
                self.set(&id, None);
            }
        }
        for (id, object) in new.iter().flat_map(|own| own.made_in(&id.namespace)) {
            if self.get(&id).is_none() {
                self.set(&id, Some(object));
            }
        }
    }

    fn edit(
        &mut self,
        record: &Record,
        filings: &[index::Filing],
        edit_objects: fn(&mut Store, &Record),
        edit_index: impl Fn(&mut Store, Key),
    ) {
        let ObjectId { kind, namespace, .. } = record.stored().id;
        for (home, is_global) in [(&**namespace, false), ("", true)] {
            let mut keys = filings.iter().filter(|(_, own)| *own == is_global).peekable();
            if is_global && keys.peek().is_none() {
                continue;
            }
            let home = self.stores.get_key(home).cloned().unwrap_or_else(|| home.into());
            let store = Arc::make_mut(self.stores.get_or_default_cow(Arc::clone(&home)));
            keys.for_each(|(key, _)| edit_index(store, *key));
            if !is_global {
                edit_objects(store, record);
            }
            if *kind == Kind::NetworkPolicy {
                store.policy_revision = self.revision;
            }
            if store.is_empty() {
                self.stores.remove_cow(&home);
            }
        }
    }

    /// Makes these all the NetworkPolicies of the namespace.
    pub fn replace_policies(&mut self, namespace: &str, listed: &Self) {
        let stored = self.clone();
        for cluster in [&stored, listed] {
            for Stored { id, .. } in cluster.within(namespace, |kind| kind == Kind::NetworkPolicy) {
                self.set(id, listed.get(id).map(|own| own.item));
            }
        }
        self.coverage.mark_read(Kind::NetworkPolicy, Some(namespace));
    }

    pub fn get(&self, id: &ObjectId) -> Option<Stored<'_, Object>> {
        self.find(id.kind, &id.namespace, &id.name)
    }

    pub fn find(&self, kind: Kind, namespace: &str, name: &str) -> Option<Stored<'_, Object>> {
        let store = self.store(if kind.is_namespaced() { namespace } else { "" })?;
        store.get(kind, name).map(Record::stored)
    }

    /// In order of kind and name. The empty namespace holds the objects of the whole cluster.
    pub fn within(
        &self,
        namespace: &str,
        is_wanted: impl Fn(Kind) -> bool,
    ) -> Vec<Stored<'_, Object>> {
        self.store(namespace).map(|store| store.all(is_wanted)).unwrap_or_default()
    }

    /// In order of namespace, kind and name.
    pub fn all(
        &self,
        is_wanted: impl Fn(Kind) -> bool + Copy,
    ) -> impl Iterator<Item = Stored<'_, Object>> {
        self.stores.into_iter().flat_map(move |(_, store)| store.all(is_wanted))
    }

    /// Those that hold an object of a wanted kind, whether or not a Namespace describes them.
    pub fn namespaces_with(&self, is_wanted: impl Fn(Kind) -> bool) -> Vec<&str> {
        let holding = self.stores.into_iter().filter(|(_, store)| store.kinds().any(&is_wanted));
        holding.map(|(name, _)| &**name).collect()
    }

    /// Whether it holds no object.
    pub fn is_empty(&self, namespace: &str) -> bool {
        self.store(namespace).is_none()
    }

    pub fn count(&self, kind: Kind, namespace: &str) -> usize {
        self.store(namespace).map_or(0, |store| store.count(kind))
    }

    pub fn object_count(&self) -> usize {
        self.objects
    }

    /// Whether a NetworkPolicy of the namespace isolates any pods in this direction.
    pub fn isolates_some(&self, namespace: &str, direction: Direction) -> bool {
        self.store(namespace).is_some_and(|store| store.isolates_some(direction))
    }

    pub fn policy_count(&self) -> usize {
        let [_, plain] = self.policies;
        plain
    }

    pub fn has_policies(&self) -> bool {
        self.policies != [0; 2]
    }

    /// Whether there is a policy of another kind than NetworkPolicy.
    pub fn has_other_policies(&self) -> bool {
        let [others, _] = self.policies;
        others > 0
    }

    /// Differs whenever the namespace's NetworkPolicies do.
    pub fn policy_revision(&self, namespace: &str) -> u64 {
        self.store(namespace).map_or(0, |store| store.policy_revision)
    }

    /// Whether every NetworkPolicy of the namespace is here.
    pub fn knows_policies(&self, namespace: &str) -> bool {
        self.coverage.has(Kind::NetworkPolicy, namespace) && !self.failed_to_read(namespace)
    }

    /// Whether we tried to read a policy of the namespace, and could not.
    pub fn failed_to_read(&self, namespace: &str) -> bool {
        self.filed(namespace, Key::bare(Topic::Unreadable)).next().is_some()
            || self.coverage.was_refused(Kind::NetworkPolicy, namespace)
    }

    /// Whether pods that no workload here describes can be taken not to exist. In a namespace with
    /// no workload at all, they are more likely kept elsewhere or still to come.
    pub fn knows_workloads(&self, namespace: &str) -> bool {
        self.store(namespace).is_some_and(|own| own.kinds().any(Kind::is_workload))
            && !self.coverage.was_refused(Kind::Pod, namespace)
            && !self.coverage.has_unseen_pods(namespace)
    }

    fn store(&self, namespace: &str) -> Option<&Store> {
        self.stores.get(namespace).map(Arc::as_ref)
    }

    fn filed(
        &self,
        namespace: &str,
        key: Key,
    ) -> impl Iterator<Item = Stored<'_, Object>> + use<'_> {
        self.store(namespace)
            .map_or([].as_slice(), |store| store.filed(key))
            .iter()
            .map(Record::stored)
    }
}

fn as_stored(id: &ObjectId, object: &Object) -> Option<Object> {
    Some(match object {
        Object::Namespace(own) => {
            let labels = own.labels.with([(NAMESPACE_NAME_LABEL, &*id.name)]);
            Object::Namespace(Arc::new(Namespace { labels, ..**own }))
        }
        Object::Webhooks(callees) if callees.is_empty() => return None,
        Object::Settings(addresses) if addresses.is_empty() => return None,
        // A policy that cannot be read might be the allowance, so its place is kept.
        Object::Unreadable => match id.kind.row().content {
            Content::Policy => Object::Unreadable,
            Content::TierPolicy | Content::OpaquePolicy => {
                Object::Policy(Arc::new(Policy::opaque()))
            }
            _ => return None,
        },
        other => other.clone(),
    })
}
