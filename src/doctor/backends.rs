//! The pods that a Service selects, and why there may be none.

use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use k8s_openapi::api::core::v1::ServiceSpec;

use super::{Doctor, Link};
use crate::apiserver::pods::{Controller, Pod};
use crate::apiserver::{ApiError, ApiServer, Resource, with_query};
use crate::model::kind::Kind;

/// As the generated API types hold them.
pub type Labels = std::collections::BTreeMap<String, String>;

pub struct Backends<'a> {
    pub namespace: &'a str,
    selector: String,
    /// Each with its JSON, and without those that have finished or are on their way out.
    pub pods: Vec<(Pod, String)>,
    /// Where there is no pod, the name and pod labels of a Deployment that would make one.
    maker: Option<(String, Labels)>,
}

impl<'a> Backends<'a> {
    /// `None` for a Service without a selector.
    pub async fn find(
        api: &ApiServer,
        namespace: &'a str,
        spec: &ServiceSpec,
    ) -> Result<Option<Self>, ApiError> {
        let Some(wanted) = spec.selector.as_ref().filter(|wanted| !wanted.is_empty()) else {
            return Ok(None);
        };
        let terms: Vec<_> = wanted.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let selector = terms.join(",");
        let path = Resource::of(Kind::Pod).path(Some(namespace));
        let mut pods = Vec::<(Pod, _)>::new();
        let each =
            |json: &str| pods.extend(serde_json::from_str(json).map(|pod| (pod, json.to_owned())));
        api.list(&with_query(&path, &[("labelSelector", &selector)]), each).await?;
        pods.retain(|(pod, _)| {
            let phase = pod.status.phase.as_deref();
            pod.metadata.deletion_timestamp.is_none()
                && !matches!(phase, Some("Succeeded" | "Failed"))
        });
        let mut maker = None;
        if pods.is_empty() {
            let deployments: Vec<Controller> =
                api.list_as(&Resource::DEPLOYMENTS.path(Some(namespace))).await?;
            maker = deployments
                .into_iter()
                .filter_map(|found| {
                    Some((found.metadata.name?, found.spec.template.metadata.labels?))
                })
                .find(|(_, labels)| {
                    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
                });
        }
        Ok(Some(Self { namespace, selector, pods, maker }))
    }

    /// The labels of each pod, or those that the next pod would have.
    pub fn labels(&self) -> impl Iterator<Item = &Labels> {
        let present = self.pods.iter().filter_map(|(pod, _)| pod.metadata.labels.as_ref());
        present.chain(self.maker.iter().map(|(_, labels)| labels))
    }
}

impl Doctor<'_> {
    pub(super) fn explain_no_endpoint(
        &mut self,
        subject: &str,
        service: &ServiceReference,
        backends: Option<&Backends>,
    ) {
        let ServiceReference { name, namespace, .. } = service;
        let (cause, fix) = match backends.filter(|backends| backends.pods.is_empty()) {
            Some(Backends { maker: Some((maker, _)), .. }) => (
                format!(": Deployment {maker} has no pod"),
                format!(
                    "scale it up, or see what stops its pods: kubectl get events -n {namespace}"
                ),
            ),
            Some(Backends { selector, .. }) => (
                format!(": its selector {selector} matches no pod"),
                format!(
                    "make the selector and the pods' labels agree: kubectl get pods -n {namespace} --show-labels"
                ),
            ),
            None => (
                String::new(),
                format!(
                    "check its selector, and why its pods are not ready: kubectl get pods -n {namespace}"
                ),
            ),
        };
        let what = format!("Service {namespace}/{name} has no ready endpoint{cause}");
        self.problem(Link::Endpoints, subject, what, fix);
    }
}
