//! The reviews that are replayed.

use crate::load::Load;
use crate::peers::{Peers, Server};
use crate::support::fixture;

pub const CONNECTIONS: usize = 8;

#[derive(Clone, Copy)]
pub struct Body {
    pub name: &'static str,
    file: &'static str,
    pub hook: &'static str,
    pub is_allowed: bool,
    /// Over OPA's.
    pub least_rate: f64,
    pub most_instructions: Option<f64>,
}

pub const BODIES: [Body; 3] = [
    Body {
        name: "admitted policy",
        file: "networkpolicy-create-zookeeper-fixed",
        hook: "/validate",
        is_allowed: true,
        least_rate: 22.0,
        most_instructions: Some(85_000.0),
    },
    Body {
        name: "denied Service",
        file: "service-update-strimzi-like-replace-drops-id",
        hook: "/validate",
        is_allowed: false,
        least_rate: 16.0,
        most_instructions: Some(120_000.0),
    },
    Body {
        name: "admitted Deployment",
        file: "deployment-update",
        hook: "/connections",
        is_allowed: true,
        least_rate: 16.0,
        most_instructions: None,
    },
];

impl Body {
    pub fn ours(self, peers: &Peers) -> Server {
        Server { path: self.hook, ..peers.tether(CONNECTIONS) }
    }

    pub fn load(self, peers: &Peers, server: &Server) -> Load {
        Load {
            address: server.address,
            ca: peers.ca.clone(),
            path: server.path,
            body: fixture(&format!("reviews/{}.json", self.file)),
            allowed: self.is_allowed || !server.judges,
            connections: CONNECTIONS,
            new_handshakes: false,
        }
    }
}
