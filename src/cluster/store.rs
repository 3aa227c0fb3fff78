//! The objects of one namespace, in maps that are cheap to clone and then to change.

use std::borrow::Borrow;
use std::sync::Arc;

use immutable_chunkmap::map::Map;
use immutable_chunkmap::set::Set;
use smallvec::SmallVec;

use super::index::{Key, Shelf};
use crate::model::acl::Direction;
use crate::model::kind::Kind;
use crate::model::object::{Object, ObjectId, Stored};

/// Small, because a change copies the chunks that it touches.
pub const CHUNK: usize = 16;

/// Each list is in order of id.
type Index = Map<Key, Arc<SmallVec<[Record; 2]>>, CHUNK>;

/// Ordered by name.
#[derive(Clone, Debug)]
pub struct Record(Arc<(ObjectId, Object)>);

#[derive(Clone, Debug, Default)]
pub struct Store {
    by_kind: SmallVec<[(Kind, Set<Record, CHUNK>); 1]>,
    /// Selectors, apart for each label that they ask for, because `Map::range` takes linear time to
    /// find its start. In order of shelf.
    shelves: SmallVec<[(Shelf, Index); 1]>,
    /// Everything else. It may hold objects of other namespaces.
    index: Index,
    /// How many of its NetworkPolicies isolate ingress, and egress.
    isolating: [u32; 2],
    /// The cluster's revision when a NetworkPolicy here last changed.
    pub policy_revision: u64,
}

impl Record {
    pub fn new(id: ObjectId, object: Object) -> Self {
        Self(Arc::new((id, object)))
    }

    pub fn stored(&self) -> Stored<'_, Object> {
        Stored { id: &self.0.0, item: &self.0.1 }
    }
}

impl Store {
    pub fn is_empty(&self) -> bool {
        self.by_kind.is_empty() && self.index.len() == 0
    }

    pub fn kinds(&self) -> impl Iterator<Item = Kind> {
        self.by_kind.iter().map(|(kind, _)| *kind)
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.by_kind.iter().find(|(own, _)| *own == kind).map_or(0, |(_, records)| records.len())
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<&Record> {
        self.by_kind.iter().find(|(own, _)| *own == kind)?.1.get(name)
    }

    /// In order of kind and name.
    pub fn all(&self, is_wanted: impl Fn(Kind) -> bool) -> Vec<Stored<'_, Object>> {
        let mut found = Vec::new();
        for (_, records) in self.by_kind.iter().filter(|(kind, _)| is_wanted(*kind)) {
            found.reserve(records.len());
            found.extend(records.into_iter().map(Record::stored));
        }
        found
    }

    pub fn insert(&mut self, record: Record) {
        let kind = record.stored().id.kind;
        self.count_isolating(&record, u32::saturating_add);
        let at = self.by_kind.partition_point(|(own, _)| *own < kind);
        if self.by_kind.get(at).is_none_or(|(own, _)| *own != kind) {
            self.by_kind.insert(at, (kind, Set::new()));
        }
        self.by_kind.get_mut(at).map(|(_, records)| records.insert_cow(record));
    }

    pub fn isolates_some(&self, direction: Direction) -> bool {
        self.isolating.get(direction as usize) != Some(&0)
    }

    fn count_isolating(&mut self, record: &Record, change: fn(u32, u32) -> u32) {
        for acl in record.stored().acls().filter(|acl| acl.is_network_policy()) {
            for (count, direction) in self.isolating.iter_mut().zip(Direction::BOTH) {
                *count = change(*count, acl.isolates(direction).into());
            }
        }
    }

    pub fn remove(&mut self, record: &Record) {
        self.count_isolating(record, u32::saturating_sub);
        self.by_kind.retain(|(kind, records)| {
            *kind != record.stored().id.kind || !records.remove_cow(record) || records.len() > 0
        });
    }

    pub fn filed(&self, key: Key) -> &[Record] {
        let index = match key.shelf() {
            Some(shelf) => self.place(shelf).ok().and_then(|at| Some(&self.shelves.get(at)?.1)),
            None => Some(&self.index),
        };
        index.and_then(|own| own.get(&key)).map_or(&[], |records| records)
    }

    pub fn shelved(&self, is_wanted: impl Fn(Shelf) -> bool) -> impl Iterator<Item = &[Record]> {
        let wanted = self.shelves.iter().filter(move |(shelf, _)| is_wanted(*shelf));
        wanted.flat_map(|(_, index)| index).map(|(_, records)| records.as_slice())
    }

    pub fn file(&mut self, key: Key, record: &Record) {
        self.edit_index(key, |index| {
            let records = Arc::make_mut(index.get_or_default_cow(key));
            if let Err(at) =
                records.binary_search_by_key(&record.stored().id, |own| own.stored().id)
            {
                records.insert(at, record.clone());
            }
        });
    }

    pub fn unfile(&mut self, key: Key, id: &ObjectId) {
        let filed = self.filed(key);
        let Ok(at) = filed.binary_search_by_key(&id, |own| own.stored().id) else { return };
        let is_last = filed.len() == 1;
        self.edit_index(key, |index| {
            if is_last {
                index.remove_cow(&key);
            } else if let Some(records) = index.get_mut_cow(&key) {
                Arc::make_mut(records).remove(at);
            }
        });
    }

    fn edit_index(&mut self, key: Key, edit: impl FnOnce(&mut Index)) {
        let Some(shelf) = key.shelf() else { return edit(&mut self.index) };
        let at = self.place(shelf).unwrap_or_else(|at| {
            self.shelves.insert(at, (shelf, Index::new()));
            at
        });
        let Some((_, index)) = self.shelves.get_mut(at) else { return };
        edit(index);
        if index.len() == 0 {
            self.shelves.remove(at);
        }
    }

    fn place(&self, shelf: Shelf) -> Result<usize, usize> {
        self.shelves.binary_search_by_key(&shelf, |(own, _)| *own)
    }
}

impl Borrow<str> for Record {
    fn borrow(&self) -> &str {
        &self.0.0.name
    }
}

impl Ord for Record {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.0.name.cmp(&other.0.0.name)
    }
}

impl PartialOrd for Record {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Record {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Record {}
