//! Whether the server's account may do what the server does.

use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use serde_json::json;

use super::{Doctor, Link};
use crate::apiserver::board::Board;
use crate::apiserver::ledger::LedgerStore;
use crate::apiserver::pods::Controller;
use crate::apiserver::{ApiError, Resource, Verb, discovery};
use crate::certs::secret::SecretStore;
use crate::certs::webhooks::WebhookConfiguration;
use crate::model::kind::Kind;

const REVIEWS: Resource = Resource::new("authorization.k8s.io/v1", "subjectaccessreviews");
const FOLLOW: &[&str] = &["list", "watch"];

struct Need<'a> {
    resource: Resource,
    verbs: &'a [&'a str],
    namespace: Option<&'a str>,
    name: Option<&'a str>,
}

impl Doctor<'_> {
    pub(super) async fn check_rbac(
        &mut self,
        own: &WebhookConfiguration,
        service: &ServiceReference,
    ) -> Result<(), ApiError> {
        let ServiceReference { name, namespace, .. } = service;
        let deployment: Option<Controller> =
            self.api.get(&Resource::DEPLOYMENTS.item(Some(namespace), name)).await?;
        let pod = deployment.unwrap_or_default().spec.template.spec;
        let account = pod.service_account_name.as_ref().unwrap_or(name);
        let mut arguments =
            pod.containers.iter().flatten().flat_map(|container| container.args.iter().flatten());
        let uses_files = arguments.any(|argument| argument.starts_with("--tls-cert-file"))
            || own
                .metadata
                .annotations
                .iter()
                .flatten()
                .any(|(key, _)| key.starts_with("cert-manager.io/"));

        let anywhere = |resource, verbs| Need { resource, verbs, namespace: None, name: None };
        let mut needs: Vec<_> =
            Kind::watched().map(|kind| anywhere(Resource::of(kind), FOLLOW)).collect();
        needs.extend(
            discovery::served(self.api)
                .await?
                .into_iter()
                .filter(|(kind, _)| kind.shapes_policies())
                .map(|(_, resource)| anywhere(resource, FOLLOW)),
        );
        needs.push(anywhere(Resource::EVENTS, &["create"]));
        let secret = SecretStore::secret_name(name);
        if !uses_files {
            let verbs = &["get", "create", "patch", "update"];
            needs.push(Need {
                resource: Resource::SECRETS,
                verbs,
                namespace: Some(namespace),
                name: Some(&secret),
            });
            needs.extend(Resource::WEBHOOK_CONFIGURATIONS.map(|resource| Need {
                name: Some(self.own),
                ..anywhere(resource, &["get", "list", "watch", "patch"])
            }));
        }

        let store = LedgerStore { api: self.api, namespace, name };
        let (shard, refusals) = (store.shard_name(0), Board::map_name(name));
        for (map, verb) in [
            (None, "create"),
            (Some(&*shard), "get"),
            (Some(&*shard), "update"),
            (Some(&*refusals), "patch"),
        ] {
            let need = Need {
                resource: Resource::CONFIG_MAPS,
                verbs: &[],
                namespace: Some(namespace),
                name: map,
            };
            if !self.allows(namespace, account, &need, verb).await? {
                self.diagnosis.notes.push(format!(
                    "the ledger is off, and replicas cannot share refusals: {namespace}/{account} may not {verb} its ConfigMaps; upgrade the chart"
                ));
                break;
            }
        }

        self.note_unwatched(namespace, account).await?;

        let mut lacking = Vec::new();
        for need in &needs {
            let mut verbs = Vec::new();
            for verb in need.verbs {
                if !self.allows(namespace, account, need, verb).await? {
                    verbs.push(*verb);
                }
            }
            if !verbs.is_empty() {
                lacking.push(format!("{} {}", verbs.join(","), need.resource.plural));
            }
        }
        if !lacking.is_empty() {
            let what =
                format!("service account {namespace}/{account} may not: {}", lacking.join("; "));
            self.problem(
                Link::Rbac,
                self.own,
                what,
                "restore the chart's roles and bindings with `helm upgrade`",
            );
        }
        Ok(())
    }

    /// An older chart lacks these rights, and the server goes without.
    async fn note_unwatched(&mut self, namespace: &str, account: &str) -> Result<(), ApiError> {
        for (kinds, effect) in [
            (Kind::templates().collect(), "a refusal may strand running pods"),
            (vec![Kind::Ingress], "routes and scrapes are not guarded"),
        ] {
            for kind in kinds {
                let need = Need {
                    resource: Resource::of(kind),
                    verbs: FOLLOW,
                    namespace: None,
                    name: None,
                };
                if !self.allows(namespace, account, &need, "watch").await? {
                    let plural = kind.row().plural;
                    self.diagnosis.notes.push(format!(
                        "{effect}: {namespace}/{account} may not watch {plural}; upgrade the chart"
                    ));
                    break;
                }
            }
        }
        Ok(())
    }

    async fn allows(
        &self,
        namespace: &str,
        account: &str,
        need: &Need<'_>,
        verb: &str,
    ) -> Result<bool, ApiError> {
        let question = json!({"spec": {
            "user": format!("system:serviceaccount:{namespace}:{account}"),
            "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{namespace}")],
            "resourceAttributes": {
                "verb": verb, "group": need.resource.group(), "resource": need.resource.plural,
                "namespace": need.namespace, "name": need.name,
            },
        }});
        let answer = self.api.write(Verb::Create, &REVIEWS.path(None), &question).await?;
        let review: SubjectAccessReview = serde_json::from_slice(answer.body())?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}
