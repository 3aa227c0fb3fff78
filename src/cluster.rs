//! What is known of a cluster. "Unknown" is not "empty": see [`Cluster::knows`].

mod label_index;
mod policy_set;
pub mod view;

use std::collections::HashMap;
use std::sync::Arc;

use self::label_index::LabelIndex;
pub use self::policy_set::PolicySet;
use crate::model::pod::{Namespace, Workload};
use crate::model::selector::{Labels, Selector};

/// Cheap to clone: a change copies only the namespace that it touches.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    /// Whether a namespace that is missing from `policies` is known to have none.
    complete: bool,
    policies: HashMap<Box<str>, Arc<PolicySet>>,
    namespaces: Arc<LabelIndex<String, ()>>,
    workloads: Arc<HashMap<String, LabelIndex<usize, Workload>>>,
}

impl Cluster {
    /// A cluster of which every policy will be put here.
    pub fn complete() -> Self {
        Self { complete: true, ..Self::default() }
    }

    /// Whether every policy of the namespace is here.
    pub fn knows(&self, namespace: &str) -> bool {
        self.policies(namespace).map_or(self.complete, PolicySet::is_whole)
    }

    pub fn policies(&self, namespace: &str) -> Option<&PolicySet> {
        self.policies.get(namespace).map(Arc::as_ref)
    }

    pub fn policy_sets(&self) -> impl Iterator<Item = (&str, &PolicySet)> {
        self.policies.iter().map(|(namespace, set)| (&**namespace, &**set))
    }

    pub fn edit_policies(&mut self, namespace: &str, edit: impl FnOnce(&mut PolicySet)) {
        let set = Arc::make_mut(self.policies.entry(namespace.into()).or_default());
        edit(set);
        if self.complete && set.is_empty() {
            self.policies.remove(namespace);
        }
    }

    pub fn replace_policies(&mut self, namespace: &str, set: Arc<PolicySet>) {
        self.policies.insert(namespace.into(), set);
    }

    /// The same namespaces and workloads, under the other cluster's policies.
    pub fn with_policies_of(&self, other: &Self) -> Self {
        Self { policies: other.policies.clone(), ..self.clone() }
    }

    pub fn namespace<'a>(&'a self, name: &'a str) -> Namespace<'a> {
        Namespace { name, labels: self.namespaces.labels(name) }
    }

    pub fn namespace_names(&self) -> impl Iterator<Item = &str> {
        self.namespaces.keys().map(String::as_str)
    }

    pub fn namespaces_matching<'a>(
        &'a self,
        wanted: &'a Selector,
    ) -> impl Iterator<Item = &'a str> {
        self.namespaces.matching(wanted).map(|(name, ())| name.as_str())
    }

    pub fn put_namespace(&mut self, name: &str, labels: Labels) {
        if self.namespaces.labels(name) != Some(&labels) {
            Arc::make_mut(&mut self.namespaces).put(name.to_owned(), labels, ());
        }
    }

    pub fn remove_namespace(&mut self, name: &str) {
        Arc::make_mut(&mut self.namespaces).remove(name);
    }

    pub fn add_workload(&mut self, workload: Workload) {
        let all = Arc::make_mut(&mut self.workloads);
        let index = all.entry(workload.id.namespace.clone()).or_default();
        let id = index.keys().len();
        index.put(id, workload.labels.clone(), workload);
    }

    pub fn workloads_matching<'a>(
        &'a self,
        namespace: &str,
        wanted: &'a Selector,
    ) -> impl Iterator<Item = &'a Workload> + use<'a> {
        let index = self.workloads.get(namespace);
        index.into_iter().flat_map(|index| index.matching(wanted)).map(|(_, workload)| workload)
    }

    pub fn has_workloads(&self) -> bool {
        !self.workloads.is_empty()
    }
}
