//! The connections that must work, and who says so. A source of them is one file and one line here.

pub mod backends;
pub mod calls;
pub mod named_flows;
mod need;
mod site;
pub mod stateless;

pub use self::need::{Declared, Demand, Need, Path, Via};
pub use self::site::{Site, Subject};
use crate::diagnostic::RuleId;
use crate::model::kind::{Content, Kind};
use crate::model::object::{Object, Stored};
use crate::model::peer::Group;
use crate::reach::View;

pub struct Source {
    /// Its word in `connections`.
    pub name: &'static str,
    /// Those that speak when one of its needs is not met.
    pub rules: &'static [RuleId],
    pub basis: Basis,
    /// Other objects declare none of its needs, and need not be asked.
    pub declarers: &'static [Content],
    /// The needs that this object declares. Each need has one such object.
    pub find: for<'a> fn(Site<'a>) -> Vec<Need<'a>>,
    /// The objects, if any, that may declare a need of these pods and neither select nor name them.
    pub dependents: Option<Dependents>,
}

impl Source {
    pub fn reads(&self, kind: Kind) -> bool {
        self.declarers.contains(&kind.row().content)
    }
}

/// How it is known that a connection is needed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    /// Someone has said that it must stay open.
    Required,
    /// An object names its server.
    Declared,
    Inferred,
    /// It is the way back of another.
    Replies,
}

const POLICIES: &[Content] = &[Content::Policy, Content::TierPolicy, Content::OpaquePolicy];

pub type Dependents = for<'a> fn(View<'a>, &Group) -> Vec<Stored<'a, Object>>;

macro_rules! registry {
    ($($file:ident: $($source:ident),+;)*) => {
        $(pub mod $file;)*

        /// The most specific first.
        pub static SOURCES: &[&Source] = &[$($(&$file::$source),+),*];
    };
}

registry! {
    required: SOURCE;
    webhooks: SOURCE;
    api_server: SOURCE;
    members: SOURCE;
    routes: SOURCE;
    scrapes: SOURCE;
    operators: SOURCE;
    addresses: SOURCE;
    releases: SOURCE;
    dns: SOURCE;
    replies: IN_PEER_GROUPS, BETWEEN_GROUPS;
    service_ports: SOURCE, FROM_OUTSIDE;
    peers: SOURCE, BY_SERVICE_PORT;
}
