//! Kubernetes objects as JSON, and their conversion to the model with the API server's defaulting.
//!
//! These types keep only what is judged and borrow what they can. The generated API types would
//! build every managed field of every review.

mod admin_policy;
pub mod calico;
mod cilium;
pub mod endpoints;
mod lenient;
pub mod meta;
mod monitors;
mod opaque;
mod operated;
pub mod policy;
mod rbac;
pub mod release;
mod routes;
pub mod service;
mod settings;
pub mod workload;

use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use self::endpoints::SliceObject;
use self::policy::PolicyObject;
use self::rbac::{RbacObject, WebhooksObject};
use self::service::ServiceObject;
use self::workload::WorkloadObject;
use crate::model::acl::Policy;
use crate::model::kind::{Content, Kind};
use crate::model::object::{Namespace, Object, ObjectId};
use crate::model::service::Service;

/// A value that the API server would refuse.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

pub fn decode<'de, D: Deserializer<'de>>(kind: Kind, json: D) -> Result<Object, D::Error> {
    Ok(match kind.row().content {
        Content::Policy => Object::Policy(Arc::new(PolicyObject::deserialize(json)?.into())),
        Content::Service | Content::Ingress => {
            let object = ServiceObject::<Value>::deserialize(json)?;
            let (routing, route) =
                (object.routing(), (kind == Kind::Ingress).then(|| object.route()));
            Object::Service(Arc::new(Service {
                routing,
                external_name: object.external_name(),
                route,
                ..object.into_model(kind).into_owned()
            }))
        }
        Content::Route => Object::Route(Arc::new(routes::route(kind, &Value::deserialize(json)?))),
        Content::Class => Object::Class(Arc::new(routes::class(kind, &Value::deserialize(json)?))),
        Content::Monitor => {
            Object::Monitor(Arc::new(monitors::monitor(kind, &Value::deserialize(json)?)))
        }
        Content::Operated => operated::operated(kind, &Value::deserialize(json)?)
            .map_or(Object::Unreadable, |own| Object::Operated(Arc::new(own))),
        Content::Settings => {
            Object::Settings(Arc::new(settings::ConfigMapObject::deserialize(json)?.addresses()))
        }
        Content::TierPolicy => Object::Policy(Arc::new(tier_policy(kind, json)?)),
        Content::OpaquePolicy => {
            Object::Policy(Arc::new(opaque::policy(&Value::deserialize(json)?)))
        }
        Content::Tier => Object::Tier(calico::tier(&Value::deserialize(json)?)),
        Content::NetworkSet => {
            Object::NetworkSet(Arc::new(calico::network_set(&Value::deserialize(json)?)))
        }
        Content::Rbac => Object::Rbac(Arc::new(RbacObject::deserialize(json)?.into_model(kind))),
        Content::Webhooks => {
            Object::Webhooks(Arc::new(WebhooksObject::deserialize(json)?.callees()))
        }
        Content::EndpointSlice => {
            Object::EndpointSlice(Arc::new(SliceObject::deserialize(json)?.into()))
        }
        Content::Namespace => {
            let object = WorkloadObject::deserialize(json)?;
            Object::Namespace(Arc::new(Namespace {
                labels: object.own_labels(),
                terminating: object.is_terminating(),
            }))
        }
        Content::Workload => {
            Object::Workload(Arc::new(WorkloadObject::deserialize(json)?.to_model(kind)))
        }
    })
}

pub fn tier_policy<'de, D: Deserializer<'de>>(kind: Kind, json: D) -> Result<Policy, D::Error> {
    match kind {
        Kind::CiliumNetworkPolicy | Kind::CiliumClusterwideNetworkPolicy => {
            Ok(cilium::CiliumObject::deserialize(json)?.into_model(kind.is_namespaced()))
        }
        Kind::CalicoPolicy | Kind::GlobalNetworkPolicy => calico::CalicoObject::deserialize(json)?
            .into_model(kind.is_namespaced())
            .map_err(serde::de::Error::custom),
        _ => admin_policy::AdminObject::deserialize(json)?
            .into_model(kind)
            .map_err(serde::de::Error::custom),
    }
}

/// A live controller as the name of its own pods. `None` for a Job that has ended, or that a CronJob stands for.
/// What an operator has made is there by itself.
pub fn as_template(kind: Kind, object: Object) -> Option<Object> {
    let mut workload = match object {
        Object::Workload(workload) => workload,
        Object::Operated(own) => return Some(Object::Operated(Arc::new(own.without_made()))),
        other => return Some(other),
    };
    let owner = Arc::make_mut(&mut workload).owner.take();
    let is_run = owner.is_some_and(|own| own.kind == Kind::CronJob.name());
    (kind != Kind::Job || !(is_run || workload.is_spent)).then(|| {
        Arc::make_mut(&mut workload).is_spent = false;
        Object::Workload(workload)
    })
}

/// Calico can keep a copy of each NetworkPolicy, which says nothing new.
pub fn is_mirror(id: &ObjectId) -> bool {
    id.kind.is_of_calico() && id.name.starts_with("knp.default.")
}

pub fn decode_text(kind: Kind, json: &str) -> serde_json::Result<Object> {
    decode(kind, &mut serde_json::Deserializer::from_str(json))
}
