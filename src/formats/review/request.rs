//! The fields of a request. The objects are most of it, so they are read once, as what `kind` says.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::formats::objects::meta::Text;
use crate::formats::objects::policy::PolicyObject;
use crate::formats::objects::service::ServiceObject;
use crate::model::kind::Kind;
use crate::model::object::Object;
use crate::model::service::Holder;

#[derive(Deserialize)]
pub struct Envelope<R> {
    pub request: R,
}

#[derive(Default)]
pub struct Request<'a> {
    pub uid: Cow<'a, str>,
    pub kind: Option<Kind>,
    pub operation: Operation,
    pub is_status: bool,
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub user: Cow<'a, str>,
    pub dry_run: bool,
    pub objects: Objects<'a>,
}

/// With `ROUTING`, a Service is read for where it leads, and not for its load balancer.
pub struct Reading<'a, const ROUTING: bool>(pub Request<'a>);

/// The object, and then the old one. The large ones are boxed, because a request is moved a dozen times.
#[derive(Default)]
pub enum Objects<'a> {
    #[default]
    Unjudged,
    Policies(Box<[Option<PolicyObject<'a>>; 2]>),
    Services(Box<[Option<ServiceObject<'a>>; 2]>),
    Others(Kind, [Option<Object>; 2]),
}

/// What is still known of a request that cannot be read whole.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header<'a> {
    #[serde(borrow)]
    pub uid: Text<'a>,
    kind: Option<&'a RawValue>,
    operation: Option<&'a RawValue>,
    namespace: Option<&'a RawValue>,
    name: Option<&'a RawValue>,
    user_info: Option<&'a RawValue>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
#[serde(field_identifier, rename_all = "camelCase")]
enum Field {
    Uid,
    Kind,
    Operation,
    SubResource,
    Namespace,
    Name,
    UserInfo,
    DryRun,
    Object,
    OldObject,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct GroupKind<'a> {
    #[serde(borrow, default)]
    group: Text<'a>,
    #[serde(borrow)]
    kind: Text<'a>,
}

#[derive(Default, Deserialize)]
struct UserInfo<'a> {
    #[serde(borrow, default)]
    username: Text<'a>,
}

impl Operation {
    pub fn is_judged_on(self, kind: Kind) -> bool {
        match self {
            Self::Create => kind.is_policy() || kind == Kind::Service || kind.is_template(),
            Self::Update => {
                Self::Delete.is_judged_on(kind) || kind == Kind::Namespace || kind.is_template()
            }
            Self::Delete => kind.is_policy() || Holder::of(kind).is_some(),
            Self::Other => false,
        }
    }
}

impl Header<'_> {
    pub fn kind(&self) -> Option<Kind> {
        leniently(self.kind).and_then(|named: GroupKind| Kind::find(&named.group, &named.kind))
    }

    /// `None` where even that cannot be told.
    pub fn is_judged(&self) -> Option<bool> {
        let (_, operation): (GroupKind, Operation) =
            (leniently(self.kind)?, leniently(self.operation)?);
        Some(self.kind().is_some_and(|kind| operation.is_judged_on(kind)))
    }

    pub fn namespace(&self) -> String {
        leniently(self.namespace).unwrap_or_default()
    }

    pub fn name(&self) -> String {
        leniently(self.name).unwrap_or_default()
    }

    pub fn user(&self) -> String {
        leniently::<UserInfo>(self.user_info).unwrap_or_default().username.0.into_owned()
    }
}

fn leniently<'a, T: Deserialize<'a>>(raw: Option<&'a RawValue>) -> Option<T> {
    serde_json::from_str(raw?.get()).ok()
}

/// Reads one of the two objects into its place.
struct Slot<'s, 'a>(&'s mut Objects<'a>, Version);

#[derive(Clone, Copy)]
enum Version {
    New,
    Old,
}

impl Version {
    fn of<T>(self, [new, old]: &mut [T; 2]) -> &mut T {
        match self {
            Self::New => new,
            Self::Old => old,
        }
    }
}

impl<'a> serde::de::DeserializeSeed<'a> for Slot<'_, 'a> {
    type Value = ();

    fn deserialize<D: Deserializer<'a>>(self, json: D) -> Result<(), D::Error> {
        let Self(objects, version) = self;
        match objects {
            Objects::Policies(own) => *version.of(own) = Option::deserialize(json)?,
            Objects::Services(own) => *version.of(own) = Option::deserialize(json)?,
            Objects::Others(kind, own) => {
                *version.of(own) = json.deserialize_option(OfKind(*kind))?
            }
            Objects::Unjudged => _ = IgnoredAny::deserialize(json)?,
        }
        Ok(())
    }
}

struct OfKind(Kind);

impl<'a> Visitor<'a> for OfKind {
    type Value = Option<Object>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_none<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'a>>(self, json: D) -> Result<Self::Value, D::Error> {
        crate::formats::objects::decode(self.0, json).map(Some)
    }
}

impl<'a, const ROUTING: bool> Deserialize<'a> for Reading<'a, ROUTING> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RequestVisitor { reads_routing: ROUTING }).map(Self)
    }
}

struct RequestVisitor {
    reads_routing: bool,
}

impl<'a> Visitor<'a> for RequestVisitor {
    type Value = Request<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an admission request")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Request<'a>, A::Error> {
        let text = |map: &mut A| Ok(map.next_value::<Option<Text>>()?.unwrap_or_default().0);
        let (mut request, mut uid, mut has_kind) = (Request::default(), None, false);
        // The API server sends the kind first, but JSON promises no order.
        let mut early = Vec::<(Version, &RawValue)>::new();
        while let Some(field) = map.next_key()? {
            match field {
                Field::Uid => uid = Some(map.next_value::<Text>()?.0),
                Field::Kind => {
                    let GroupKind { group, kind } = map.next_value()?;
                    (request.kind, has_kind) = (Kind::find(&group, &kind), true);
                    request.objects = match request.kind {
                        Some(Kind::NetworkPolicy) => Objects::Policies(Box::default()),
                        Some(kind) if Holder::of(kind).is_some() && !self.reads_routing => {
                            Objects::Services(Box::default())
                        }
                        Some(kind) if Operation::Update.is_judged_on(kind) => {
                            Objects::Others(kind, [None, None])
                        }
                        _ => Objects::Unjudged,
                    };
                }
                Field::Operation => request.operation = map.next_value()?,
                Field::SubResource => request.is_status = text(&mut map)? == "status",
                Field::Namespace => request.namespace = text(&mut map)?,
                Field::Name => request.name = text(&mut map)?,
                Field::UserInfo => {
                    request.user =
                        map.next_value::<Option<UserInfo>>()?.unwrap_or_default().username.0
                }
                Field::DryRun => {
                    request.dry_run = map.next_value::<Option<bool>>()?.unwrap_or_default()
                }
                Field::Object | Field::OldObject => {
                    let version =
                        if matches!(field, Field::Object) { Version::New } else { Version::Old };
                    if has_kind {
                        map.next_value_seed(Slot(&mut request.objects, version))?;
                    } else {
                        early.push((version, map.next_value()?));
                    }
                }
                Field::Other => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        for (version, raw) in early {
            serde::de::DeserializeSeed::deserialize(Slot(&mut request.objects, version), raw)
                .map_err(Error::custom)?;
        }
        request.uid = uid.ok_or_else(|| Error::missing_field("uid"))?;
        if has_kind { Ok(request) } else { Err(Error::missing_field("kind")) }
    }
}
