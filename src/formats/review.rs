//! The request. A bad object never costs the uid: the envelope can be read without it.

mod bookkeeping;
mod request;
mod shape;

use std::borrow::Cow;
use std::sync::Arc;

pub use self::bookkeeping::without_bookkeeping;
use self::request::{Envelope, Header, Objects, Operation, Reading, Request};
use self::shape::Shape;
use super::objects::policy::PolicyObject;
use super::objects::service::ServiceObject;
use crate::engine::{Change, Step, Versions};
use crate::model::kind::Kind;
use crate::model::object::{Object, ObjectId};
use crate::model::service::Service;

pub struct Review<'a> {
    pub uid: Cow<'a, str>,
    pub dry_run: bool,
    pub user: Cow<'a, str>,
    pub write: Write<'a>,
    /// The kind means nothing where the write is unjudged.
    pub id: ObjectId,
}

pub enum Write<'a> {
    Object {
        new: Option<Object>,
        old: Option<Object>,
    },
    Service {
        new: Option<Box<Service<'a>>>,
        old: Option<Box<Service<'a>>>,
    },
    /// Another kind, or an operation that no rule minds.
    Unjudged,
    /// Admitted with a warning that gives this cause.
    Unreadable(String),
}

/// A body from which no uid can be had.
#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("the body is empty")]
    Empty,
    #[error("the body is cut off: {0}")]
    CutOff(serde_json::Error),
    #[error("the body is not JSON: {0}")]
    NotJson(String),
    #[error("the body is nested too deeply")]
    TooDeep,
    #[error("the body is not an AdmissionReview with a request and its uid: {0}")]
    NotAReview(serde_json::Error),
}

impl<'a> Review<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Malformed> {
        Self::read::<false>(body)
    }

    /// The same, but a Service is read for where it leads, and not for its load balancer.
    pub fn parse_for_connections(body: &'a [u8]) -> Result<Self, Malformed> {
        Self::read::<true>(body)
    }

    fn read<const ROUTING: bool>(body: &'a [u8]) -> Result<Self, Malformed> {
        if body.trim_ascii().is_empty() {
            return Err(Malformed::Empty);
        }
        let shape = shape::measure(body);
        if shape == Shape::TooDeep {
            return Err(Malformed::TooDeep);
        }
        let json = simdutf8::compat::from_utf8(body)
            .map_err(|cause| Malformed::NotJson(cause.to_string()))?;
        let cause = if shape == Shape::TooMany {
            "the object is past the work budget".to_owned()
        } else {
            match serde_json::from_str::<Envelope<Reading<ROUTING>>>(json) {
                Ok(Envelope { request: Reading(request) }) => return Ok(request.into()),
                Err(cause) => cause.to_string(),
            }
        };
        let header = serde_json::from_str::<Envelope<Header>>(json)?.request;
        let write = if header.is_judged() == Some(false) {
            Write::Unjudged
        } else {
            Write::Unreadable(cause)
        };
        let id = ObjectId::new(
            header.kind().unwrap_or(Kind::NetworkPolicy),
            &header.namespace(),
            &header.name(),
        );
        Ok(Self { user: header.user().into(), uid: header.uid.0, dry_run: true, write, id })
    }

    pub fn is_deletion(&self) -> bool {
        matches!(self.write, Write::Service { new: None, .. })
    }

    pub fn change(&self) -> Option<Change<'_>> {
        let versions = match &self.write {
            Write::Object { new, old } => {
                Versions::Objects(Step::between(old.as_ref(), new.as_ref())?)
            }
            Write::Service { new, old } => {
                Versions::Balancer(Step::between(old.as_deref(), new.as_deref())?)
            }
            Write::Unjudged | Write::Unreadable(_) => return None,
        };
        Some(Change { id: &self.id, versions })
    }
}

impl<'a> From<Request<'a>> for Review<'a> {
    fn from(request: Request<'a>) -> Self {
        let Request { uid, kind, operation, is_status, namespace, name, user, dry_run, objects } =
            request;
        let kind = kind.filter(|kind| operation.is_judged_on(*kind));
        // The request has no name with `generateName`, or where a whole collection is deleted.
        let (mut name, mut write) = (name, Write::Unjudged);
        match objects {
            Objects::Policies(versions) if kind.is_some() => {
                let [mut new, mut old] = *versions;
                name = new.as_mut().or(old.as_mut()).map_or(name, |own| own.take_name().0);
                let model = |own: PolicyObject| Object::Policy(Arc::new(own.into()));
                write = Write::object(operation, new.map(model), old.map(model));
            }
            Objects::Services(versions) if let Some(kind) = kind => {
                let [mut new, mut old] = *versions;
                if name.is_empty() {
                    let own =
                        new.as_mut().or(old.as_mut()).and_then(|one| one.metadata.name.take());
                    name = own.unwrap_or_default().0;
                }
                let model = |own: ServiceObject<'a>| Box::new(own.into_model(kind));
                write = Write::service(operation, is_status, new.map(model), old.map(model));
            }
            Objects::Others(own, versions) if kind.is_some() => {
                let is_there = versions.each_ref().map(Option::is_some);
                let [new, old] = versions.map(|object| super::objects::as_template(own, object?));
                // A Job that a CronJob stands for, or that has ended, is left out.
                if is_there == [new.is_some(), old.is_some()] {
                    write = Write::object(operation, new, old);
                }
            }
            _ if kind.is_some() => write = Write::Unreadable("the object is missing".to_owned()),
            _ => {}
        }
        let id = ObjectId::new(kind.unwrap_or(Kind::NetworkPolicy), &namespace, &name);
        Self { uid, dry_run, user, write, id }
    }
}

impl<'a> Write<'a> {
    fn object(operation: Operation, new: Option<Object>, old: Option<Object>) -> Self {
        match (operation, new, old) {
            (Operation::Delete, _, old @ Some(_)) => Self::Object { new: None, old },
            (Operation::Create | Operation::Update, new @ Some(_), old) => {
                Self::Object { new, old }
            }
            _ => Self::Unreadable("the object is missing".to_owned()),
        }
    }

    fn service(
        operation: Operation,
        is_status: bool,
        mut new: Option<Box<Service<'a>>>,
        mut old: Option<Box<Service<'a>>>,
    ) -> Self {
        if new.is_some() == (operation == Operation::Delete)
            || old.is_some() == (operation == Operation::Create)
        {
            return Self::Unreadable("the objects do not fit the operation".to_owned());
        }
        if let Some(old) = &mut old {
            old.is_stored = true;
            // A mutating hook sees the caller's spec, which the API server then discards.
            if let Some(new) = new.as_mut().filter(|_| is_status) {
                (new.kind, new.written.through_status) = (old.kind, true);
                new.source_ranges.clone_from(&old.source_ranges);
                new.class.clone_from(&old.class);
                new.load_balancer_ip.clone_from(&old.load_balancer_ip);
            }
        }
        Self::Service { new, old }
    }
}

impl From<serde_json::Error> for Malformed {
    fn from(cause: serde_json::Error) -> Self {
        if cause.is_eof() {
            Self::CutOff(cause)
        } else if cause.is_data() {
            Self::NotAReview(cause)
        } else {
            Self::NotJson(cause.to_string())
        }
    }
}
