//! The provider table, with the configuration's additions.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Pattern;
use crate::model::annotation::{Key, Role};
use crate::model::providers::Provider;
use crate::model::service::{Holder, Service};

#[derive(Debug)]
pub struct Clouds {
    providers: Vec<Provider>,
    controllers: Vec<Pattern>,
    finalizers: Vec<Pattern>,
    providers_of_key: FxHashMap<String, Vec<usize>>,
    /// The providers that choose their objects, and so may own one that has none of their keys.
    choosers: Vec<usize>,
    source_lists: Vec<String>,
}

impl Clouds {
    pub fn new(providers: Vec<Provider>, mut controllers: Vec<Pattern>) -> Self {
        let (mut finalizers, mut choosers) = (Vec::new(), Vec::new());
        let mut providers_of_key = FxHashMap::<_, Vec<_>>::default();
        for (index, provider) in providers.iter().enumerate() {
            controllers.extend(provider.controllers.iter().cloned().map(Pattern::Exact));
            finalizers.extend(provider.finalizers.iter().map(
                |name| match name.strip_suffix('*') {
                    Some(start) => Pattern::Prefix(start.to_owned()),
                    None => Pattern::Exact(name.clone()),
                },
            ));
            for key in provider.keys.iter().flat_map(Key::spellings) {
                providers_of_key.entry(key.to_owned()).or_default().push(index);
            }
            choosers.extend(provider.chooses().then_some(index));
        }
        let keys = providers.iter().flat_map(|provider| &provider.keys);
        let source_lists =
            keys.filter(|key| key.role == Role::Sources).map(|key| key.name.clone()).collect();
        Self { providers, controllers, finalizers, providers_of_key, choosers, source_lists }
    }

    pub fn providers(&self) -> &[Provider] {
        &self.providers
    }

    /// The providers that read an annotation of one of these Services, in the table's order.
    pub fn reading(&self, services: &[&Service]) -> impl Iterator<Item = &Provider> + use<'_> {
        let mut indices = SmallVec::<[usize; 8]>::new();
        for service in services {
            service.annotations.iter().for_each(|(key, _)| indices.extend(self.readers(key)));
        }
        indices.sort_unstable();
        indices.dedup();
        let holder = services.first().map(|service| service.holder);
        let providers = indices.into_iter().filter_map(|index| self.providers.get(index));
        providers.filter(move |provider| Some(provider.watches) == holder)
    }

    /// Kubernetes' own service controller, which every cloud's controller manager runs.
    pub fn generic(&self) -> Option<&Provider> {
        self.providers.first()
    }

    pub fn named(&self, name: &str) -> Option<&Provider> {
        self.providers.iter().find(|provider| provider.name == name)
    }

    /// The controller that has chosen the object, if one has.
    pub fn owner(&self, service: &Service) -> Option<&Provider> {
        self.choosers(service.holder).find(|provider| provider.owns(service))
    }

    pub fn by_host(&self, service: &Service) -> Option<&Provider> {
        service
            .addresses
            .iter()
            .any(|own| own.parse::<std::net::IpAddr>().is_err())
            .then_some(())?;
        self.providers.iter().find(|provider| {
            let end = provider.host_suffix.as_deref();
            end.is_some_and(|end| service.addresses.iter().any(|host| host.contains(end)))
        })
    }

    /// Among those that take every Service, but for the generic one.
    pub fn by_finalizer(&self, service: &Service) -> Option<&Provider> {
        let mut clouds = self.providers.iter().skip(1).filter(|provider| !provider.chooses());
        clouds.find(|own| service.finalizers.iter().any(|name| own.is_own_finalizer(name)))
    }

    pub fn key(&self, name: &str) -> Option<(&Provider, &Key)> {
        self.readers(name).find_map(|index| {
            let provider = self.providers.get(index)?;
            Some((provider, provider.key(name)?))
        })
    }

    /// Whether two values of an annotation mean the same to its controller.
    pub fn is_same(&self, key: &str, a: &str, b: &str) -> bool {
        self.key(key).map_or(a == b, |(_, key)| key.is_same(a, b))
    }

    pub fn choosers(&self, watches: Holder) -> impl Iterator<Item = &Provider> {
        let choosers = self.choosers.iter().filter_map(|index| self.providers.get(*index));
        choosers.filter(move |provider| provider.watches == watches)
    }

    pub fn is_source_list(&self, key: &str) -> bool {
        self.source_lists.iter().any(|own| own == key)
    }

    /// Whether a rule could read this annotation.
    pub fn is_read(&self, key: &str) -> bool {
        key.starts_with("kube-tether.io/") || self.readers(key).next().is_some()
    }

    fn readers(&self, key: &str) -> impl Iterator<Item = usize> {
        self.providers_of_key.get(key).map_or([].as_slice(), Vec::as_slice).iter().copied()
    }

    /// Those of the Service's finalizers that hold it until its balancer is deleted.
    pub fn cleanup_finalizers<'a>(&self, service: &'a Service) -> impl Iterator<Item = &'a str> {
        let names = service.finalizers.iter().map(|name| &**name);
        names.filter(|name| self.finalizers.iter().any(|known| known.matches(name)))
    }

    pub fn is_controller(&self, user: &str) -> bool {
        self.controllers.iter().any(|pattern| pattern.matches(user))
    }

    /// Each known controller's username or, for a pattern, its fixed part.
    pub fn controller_names(&self) -> impl Iterator<Item = &str> {
        self.controllers.iter().map(|(Pattern::Exact(text) | Pattern::Prefix(text))| text.as_str())
    }
}
