//! The parts of a Service that tie it to a cloud load balancer.

use std::borrow::Cow;

#[derive(Clone, Debug, Default)]
pub struct Service<'a> {
    pub kind: ServiceType,
    pub terminating: bool,
    /// `None` where the object has no such map, which a patch must then create.
    pub annotations: Option<Vec<(Cow<'a, str>, Cow<'a, str>)>>,
    pub finalizers: Option<Vec<Cow<'a, str>>>,
    pub load_balancer_ip: Option<Cow<'a, str>>,
    /// With `loadBalancerClass` set, the cloud controller manager ignores the Service.
    pub has_class: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, strum::Display)]
pub enum ServiceType {
    #[default]
    #[serde(alias = "")]
    ClusterIP,
    NodePort,
    LoadBalancer,
    ExternalName,
}

impl Service<'_> {
    /// The annotation exactly as stored, unless it is missing or blank.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        let (_, value) = self.annotations.iter().flatten().find(|(own, _)| own == key)?;
        (!value.trim().is_empty()).then_some(value)
    }

    pub fn into_owned(self) -> Service<'static> {
        let own = |text: Cow<str>| Cow::Owned(text.into_owned());
        Service {
            kind: self.kind,
            terminating: self.terminating,
            annotations: self
                .annotations
                .map(|all| all.into_iter().map(|(k, v)| (own(k), own(v))).collect()),
            finalizers: self.finalizers.map(|all| all.into_iter().map(own).collect()),
            load_balancer_ip: self.load_balancer_ip.map(own),
            has_class: self.has_class,
        }
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().flatten().any(|own| own == name)
    }

    /// False once cleanup has begun, or where there never was a balancer.
    pub fn is_live_load_balancer(&self) -> bool {
        self.kind == ServiceType::LoadBalancer && !self.terminating
    }
}

impl ServiceType {
    pub fn is_exposed(self) -> bool {
        matches!(self, Self::LoadBalancer | Self::NodePort)
    }
}
