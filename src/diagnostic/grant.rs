//! A connection that a rule proposes to open.

use crate::model::peer::{Group, Peer};
use crate::model::ports::{NamedPort, PortSet};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    pub client: Party,
    pub server: Party,
    pub ports: PortSet,
    pub named_ports: Box<[NamedPort]>,
    pub purpose: Purpose,
    /// Whether only one of the ports is needed, and nothing says which.
    pub has_spare_ports: bool,
}

/// One end of a grant.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Party {
    /// The pods whose own policies must let it through too.
    pub pods: Option<Group>,
    /// How the other end's rule names it, where that is not by `pods`. An empty list is everyone.
    pub peers: Option<Vec<Peer>>,
    /// Whether `pods` takes in workloads that have no need of it, for want of a label that tells them apart.
    pub is_wider: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Connection,
    Replies,
    Lookups,
}

impl Grant {
    pub fn new(client: impl Into<Party>, server: impl Into<Party>, ports: PortSet) -> Self {
        let (client, server) = (client.into(), server.into());
        Self {
            client,
            server,
            ports,
            named_ports: Box::default(),
            purpose: Purpose::Connection,
            has_spare_ports: false,
        }
    }

    /// In either direction.
    pub fn is_between_ends_of(&self, other: &Self) -> bool {
        let is_within = |own: &Party, theirs: &Party| {
            own.pods
                .as_ref()
                .zip(theirs.pods.as_ref())
                .is_some_and(|(own, theirs)| own.is_within(theirs))
        };
        let ways = [[&other.client, &other.server], [&other.server, &other.client]];
        ways.iter().any(|[client, server]| {
            is_within(&self.client, client) && is_within(&self.server, server)
        })
    }
}

impl Party {
    pub fn everyone() -> Self {
        Self::named([])
    }

    pub fn named(peers: impl IntoIterator<Item = Peer>) -> Self {
        Self { peers: Some(peers.into_iter().collect()), ..Self::default() }
    }

    /// As a policy in the namespace `own` names it.
    pub fn as_peers(&self, own: &str) -> Vec<Peer> {
        self.peers
            .clone()
            .unwrap_or_else(|| self.pods.iter().map(|group| group.as_peer(own)).collect())
    }
}

impl From<Group> for Party {
    fn from(group: Group) -> Self {
        Self { pods: Some(group), ..Self::default() }
    }
}
