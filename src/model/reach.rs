//! What the union of policies lets through at one end of a connection.

use smallvec::SmallVec;

use super::pod::Pod;
use super::policy::{Direction, Peer, Policy, Rule};
use super::ports::{NamedPort, PortRange, PortSet, Protocol};
use super::selector::Selector;

/// The answer to a question that may rest on facts we lack. `min` is AND and `max` is OR.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Match {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}

/// One pod's ingress from, or egress to, one other pod.
#[derive(Clone, Copy)]
pub struct Gate<'a> {
    pub pod: &'a Pod<'a>,
    pub direction: Direction,
    pub other: &'a Pod<'a>,
}

/// The destination ports that pass a gate.
#[derive(Clone, Debug, Default)]
pub struct Passage<'a> {
    pub sure: PortSet,
    /// `sure`, and what passes if an address block or an unknown namespace label matches.
    pub possible: PortSet,
    /// Names that no real pod was there to resolve.
    unresolved: Vec<(&'a NamedPort, Match)>,
}

type Ranges = SmallVec<[(Protocol, PortRange); 16]>;

impl<'a> Gate<'a> {
    /// The client's egress and the server's ingress: a packet must pass both.
    pub fn between(client: &'a Pod<'a>, server: &'a Pod<'a>) -> [Self; 2] {
        [
            Self { pod: client, direction: Direction::Egress, other: server },
            Self { pod: server, direction: Direction::Ingress, other: client },
        ]
    }

    pub fn is_isolated_by(&self, policy: &Policy) -> bool {
        policy.section(self.direction).listed && self.pod.matches(&policy.subject)
    }

    /// `policies` must hold every policy of the pod's namespace that selects it.
    pub fn passage<'p>(&self, policies: impl IntoIterator<Item = &'p Policy>) -> Passage<'p> {
        let mut isolating = policies.into_iter().filter(|p| self.is_isolated_by(p)).peekable();
        if isolating.peek().is_none() {
            return Passage { sure: PortSet::all(), possible: PortSet::all(), unresolved: vec![] };
        }
        let rules = isolating.flat_map(|policy| policy.rules(self.direction));
        self.collect(rules.map(|rule| (rule, self.admits(rule, |pods| self.other.matches(pods)))))
    }

    /// What could pass if the stand-ins had more labels, counting only selectors that `counts`
    /// accepts for the group concerned.
    pub fn passage_with_more_labels<'p>(
        &self,
        policies: impl IntoIterator<Item = &'p Policy>,
        counts: impl Fn(&Selector, &Selector) -> bool,
    ) -> Passage<'p> {
        let fits = |pod: &Pod, selector: &Selector| {
            pod.matches(selector)
                || (pod.could_match(selector)
                    && pod.group().is_some_and(|group| counts(selector, group)))
        };
        let fitting = policies.into_iter().filter(|policy| fits(self.pod, &policy.subject));
        self.collect(
            fitting.flat_map(|policy| policy.rules(self.direction)).map(|rule| {
                (rule, self.admits(rule, |pods| fits(self.other, pods)).min(Match::Maybe))
            }),
        )
    }

    fn admits(&self, rule: &Rule, selects: impl Fn(&Selector) -> bool) -> Match {
        let peers = rule.peers.iter().map(|peer| match peer {
            Peer::Block(covers_pods) => *covers_pods,
            Peer::Pods { pods, .. } if !selects(pods) => Match::No,
            Peer::Pods { namespaces: Some(wanted), .. } => self.other.namespace.matches(wanted),
            Peer::Pods { namespaces: None, .. } => {
                (self.other.namespace.name == self.pod.namespace.name).into()
            }
        });
        peers.max().unwrap_or(Match::Yes)
    }

    fn collect<'p>(&self, rules: impl Iterator<Item = (&'p Rule, Match)>) -> Passage<'p> {
        let destination = match self.direction {
            Direction::Ingress => self.pod.workload(),
            Direction::Egress => self.other.workload(),
        };
        let (mut sure, mut doubtful, mut unresolved) = (Ranges::new(), Ranges::new(), Vec::new());
        for (rule, admitted) in rules {
            let ranges = match admitted {
                Match::Yes => &mut sure,
                Match::Maybe => &mut doubtful,
                Match::No => continue,
            };
            ranges.extend(rule.ports.iter());
            for port in &rule.named_ports {
                match destination {
                    Some(pods) => ranges.extend(pods.resolve(port).map(|n| (port.protocol, n))),
                    None => unresolved.push((port, admitted)),
                }
            }
        }
        let sure: PortSet = sure.into_iter().collect();
        let possible =
            if doubtful.is_empty() { sure.clone() } else { sure.iter().chain(doubtful).collect() };
        Passage { sure, possible, unresolved }
    }
}

impl Passage<'_> {
    /// Whether a range passes at least in part. An unresolved name might stand for any number.
    pub fn passes(&self, protocol: Protocol, range: PortRange) -> Match {
        if self.sure.count_in(protocol, range) > 0 {
            Match::Yes
        } else if self.possible.count_in(protocol, range) > 0
            || self.unresolved.iter().any(|(port, _)| port.protocol == protocol)
        {
            Match::Maybe
        } else {
            Match::No
        }
    }

    /// Whether some port of the range might pass both this and `other`.
    pub fn may_share(&self, other: &Passage, protocol: Protocol, range: PortRange) -> bool {
        let [ours, theirs] = [self, other].map(|passage| {
            let has_name = passage.unresolved.iter().any(|(port, _)| port.protocol == protocol);
            if has_name { PortSet::all() } else { passage.possible.clone() }
        });
        ours.intersection(&theirs).count_in(protocol, range) > 0
    }

    /// Whether a port passes whatever number its name stands for.
    pub fn passes_name(&self, port: &NamedPort) -> Match {
        if self.sure.covers(port.protocol, PortRange::ALL)
            || self.unresolved.contains(&(port, Match::Yes))
        {
            Match::Yes
        } else {
            self.passes(port.protocol, PortRange::ALL).min(Match::Maybe)
        }
    }
}
