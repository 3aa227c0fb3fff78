//! Objects found by label and by reference, without visiting them all.

use super::Cluster;
use super::index::{self, Key, Shelf, Topic};
use super::store::Record;
use crate::model::acl::Acl;
use crate::model::calico::NetworkSet;
use crate::model::kind::Kind;
use crate::model::labels::{Labels, is_ordinal};
use crate::model::object::{Object, ObjectId, Stored};
use crate::model::operator::Operated;
use crate::model::selector::{Requirement, Selector};
use crate::model::service::{EndpointSlice, Service};
use crate::model::workload::Workload;

impl Cluster {
    /// Every policy of the store whose subject selects these labels, and some that do not.
    pub fn policies_near<'a>(
        &'a self,
        namespace: &str,
        labels: &Labels,
        mut each: impl FnMut(Stored<'a, Object>),
    ) {
        let Some(store) = self.store(namespace) else { return };
        for key in index::of_labels(Topic::Subject, labels).chain([Key::bare(Topic::Subject)]) {
            store.filed(key).iter().map(Record::stored).for_each(&mut each);
        }
    }

    /// Every policy of the store whose subject overlaps `pods`, and some whose subject does not.
    pub fn policies_around(&self, namespace: &str, pods: &Selector) -> Vec<Stored<'_, Object>> {
        self.around(Topic::Subject, namespace, pods)
    }

    /// The same for Services and their selectors.
    pub fn services_around(&self, namespace: &str, pods: &Selector) -> Vec<Stored<'_, Object>> {
        self.around(Topic::Backend, namespace, pods)
    }

    fn around(&self, topic: Topic, namespace: &str, pods: &Selector) -> Vec<Stored<'_, Object>> {
        let Some(store) = self.store(namespace) else { return Vec::new() };
        let (mut found, mut named) = (Vec::new(), Vec::new());
        for term in pods.named() {
            for key in index::of_term(topic, term) {
                found.extend(store.filed(key).iter().map(Record::stored));
                named.push(key.shelf());
            }
        }
        named.sort_unstable();
        let is_open =
            |shelf: Shelf| shelf.has_topic(topic) && named.binary_search(&Some(shelf)).is_err();
        store.shelved(is_open).for_each(|records| found.extend(records.iter().map(Record::stored)));
        distinct(found)
    }

    pub fn network_policy(&self, namespace: &str, name: &str) -> Option<Stored<'_, Acl>> {
        self.find(Kind::NetworkPolicy, namespace, name)?.acls().next()
    }

    pub fn service(&self, namespace: &str, name: &str) -> Option<Stored<'_, Service<'static>>> {
        self.find(Kind::Service, namespace, name)?.service()
    }

    pub fn services_selecting(&self, namespace: &str, labels: &Labels) -> Vec<Stored<'_, Object>> {
        let filed =
            index::of_labels(Topic::Backend, labels).flat_map(|key| self.filed(namespace, key));
        let selects = |own: &Stored<Object>| {
            let routing = own.service().and_then(|service| service.item.routing.as_ref());
            routing.is_some_and(|routing| routing.selector.selects(labels))
        };
        distinct(filed.filter(selects).collect())
    }

    /// Every live LoadBalancer whose annotation means the same, and perhaps some others.
    pub fn services_annotated(
        &self,
        key: &str,
        value: &str,
    ) -> impl Iterator<Item = Stored<'_, Service<'static>>> + use<'_> {
        self.filed("", Key::annotation(key, value)).filter_map(Stored::service)
    }

    pub fn slices_of<'a>(
        &'a self,
        namespace: &str,
        service: &'a str,
    ) -> impl Iterator<Item = &'a EndpointSlice> + use<'a> {
        let slices =
            self.filed(namespace, Key::new(Topic::Slice, service, "")).filter_map(Stored::slice);
        slices.map(|slice| slice.item).filter(move |slice| slice.service == service)
    }

    pub fn has_ready_endpoint(&self, service: &ObjectId) -> bool {
        self.slices_of(&service.namespace, &service.name).any(|slice| slice.has_ready_endpoint)
    }

    /// Every object that names the Service, and perhaps some others.
    pub fn callers(
        &self,
        namespace: &str,
        service: &str,
    ) -> impl Iterator<Item = Stored<'_, Object>> + use<'_> {
        self.filed("", Key::new(Topic::Caller, namespace, service))
    }

    /// Every workload that uses the ConfigMap, and perhaps some others.
    pub fn users_of(&self, map: &ObjectId) -> impl Iterator<Item = Stored<'_, Workload>> + use<'_> {
        self.filed(&map.namespace, Key::new(Topic::User, &map.name, ""))
            .filter_map(Stored::workload)
    }

    /// The workloads that serve routes, scrape or manage others.
    pub fn infrastructure(&self) -> impl Iterator<Item = Stored<'_, Workload>> {
        self.filed("", Key::bare(Topic::Infrastructure)).filter_map(Stored::workload)
    }

    pub fn network_sets(&self) -> impl Iterator<Item = Stored<'_, NetworkSet>> {
        self.filed("", Key::bare(Topic::NetworkSet)).filter_map(Stored::network_set)
    }

    pub fn scrapers(&self) -> impl Iterator<Item = Stored<'_, Operated>> {
        self.filed("", Key::bare(Topic::Infrastructure)).filter_map(Stored::operated)
    }

    /// Every monitor that looks in the namespace, and perhaps some others.
    pub fn monitors_over(
        &self,
        namespace: &str,
    ) -> impl Iterator<Item = Stored<'_, Object>> + use<'_> {
        let [own, any] =
            [namespace, ""].map(|name| self.filed("", Key::new(Topic::Monitor, name, "")));
        own.chain(any)
    }

    /// Those whose own labels the selector takes in.
    pub fn services_labelled(
        &self,
        namespace: &str,
        wanted: &Selector,
    ) -> Vec<Stored<'_, Service<'static>>> {
        let found = self
            .labelled(Topic::ServiceLabel, namespace, wanted.named(), |kind| kind == Kind::Service);
        found
            .into_iter()
            .filter_map(Stored::service)
            .filter(|own| own.labels.satisfy(wanted))
            .collect()
    }

    /// Those on which this port leads to another.
    pub fn services_translating(
        &self,
        namespace: &str,
        port: u16,
    ) -> impl Iterator<Item = Stored<'_, Service<'static>>> + use<'_> {
        self.filed(namespace, Key::of_digests(Topic::Translated, [0, port.into()]))
            .filter_map(Stored::service)
    }

    /// Every binding of the account, and perhaps some others.
    pub fn bindings(
        &self,
        namespace: &str,
        account: &str,
    ) -> impl Iterator<Item = Stored<'_, Object>> + use<'_> {
        self.filed("", Key::new(Topic::Binding, namespace, account))
    }

    /// Every workload of which `pods` selects some pod, and some of which it does not.
    pub fn workloads_around(&self, namespace: &str, pods: &Selector) -> Vec<Stored<'_, Workload>> {
        // A StatefulSet's template lacks the labels that tell its pods apart.
        let terms = pods.named().filter(|term| !is_ordinal(term.key()));
        let found = self.labelled(Topic::PodLabel, namespace, terms, Kind::is_workload);
        found.into_iter().filter_map(Stored::workload).collect()
    }

    /// Whether some selector tells the pods of a StatefulSet apart.
    pub fn reads_ordinals(&self, namespace: &str) -> bool {
        [namespace, ""]
            .iter()
            .any(|home| self.filed(home, Key::bare(Topic::Ordinal)).next().is_some())
    }

    /// `None` where no Namespace describes it.
    pub fn namespace_labels(&self, name: &str) -> Option<&Labels> {
        Some(&self.find(Kind::Namespace, "", name)?.namespace()?.item.labels)
    }

    pub fn is_terminating(&self, name: &str) -> bool {
        self.find(Kind::Namespace, "", name)
            .and_then(Stored::namespace)
            .is_some_and(|own| own.terminating)
    }

    /// Of those that a Namespace describes.
    pub fn namespaces_matching(&self, wanted: &Selector) -> Vec<&str> {
        let found = self
            .labelled(Topic::NamespaceLabel, "", wanted.named(), |kind| kind == Kind::Namespace);
        let described = found.into_iter().filter_map(Stored::namespace);
        described.filter(|own| wanted.selects(&own.labels)).map(|own| &*own.id.name).collect()
    }

    /// Those that meet the term which fewest meet, or all where there is no term.
    fn labelled<'t>(
        &self,
        topic: Topic,
        namespace: &str,
        terms: impl Iterator<Item = &'t Requirement>,
        is_wanted: impl Fn(Kind) -> bool,
    ) -> Vec<Stored<'_, Object>> {
        let Some(store) = self.store(namespace).filter(|own| own.kinds().any(&is_wanted)) else {
            return Vec::new();
        };
        let lists = |term| index::of_term(topic, term).map(|key| store.filed(key));
        match terms.min_by_key(|term| lists(term).map(<[_]>::len).sum::<usize>()) {
            Some(rarest) => lists(rarest).flatten().map(Record::stored).collect(),
            None => store.all(is_wanted),
        }
    }
}

fn distinct(mut found: Vec<Stored<Object>>) -> Vec<Stored<Object>> {
    found.sort_unstable_by_key(|own| own.id);
    found.dedup_by(|a, b| a.is(*b));
    found
}
