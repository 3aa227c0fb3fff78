//! Sets of ports over TCP, UDP and SCTP.

use std::fmt;

use smallvec::SmallVec;

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    serde::Deserialize,
    serde::Serialize,
    strum::Display,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Tcp, Self::Udp, Self::Sctp];
}

/// An inclusive range that is never empty and never holds port 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortRange {
    first: u16,
    last: u16,
}

impl PortRange {
    pub const ALL: Self = Self { first: 1, last: u16::MAX };
    pub const LINUX_EPHEMERAL: Self = Self { first: 32768, last: 60999 };

    pub fn new(first: u16, last: u16) -> Option<Self> {
        (first > 0 && first <= last).then_some(Self { first, last })
    }

    pub fn single(port: u16) -> Option<Self> {
        Self::new(port, port)
    }

    pub fn first(self) -> u16 {
        let [first, _] = self.bounds();
        first
    }

    pub fn bounds(self) -> [u16; 2] {
        [self.first, self.last]
    }

    pub fn size(self) -> u32 {
        u32::from(self.last - self.first) + 1
    }

    /// Whether `count` ports are at least half of this range.
    pub fn is_half(self, count: u32) -> bool {
        count * 2 >= self.size()
    }

    pub fn shared_with(self, other: Self) -> Option<Self> {
        Self::new(self.first.max(other.first), self.last.min(other.last))
    }
}

impl fmt::Display for PortRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.bounds() {
            [first, last] if first == last => write!(f, "{first}"),
            [first, last] => write!(f, "{first}-{last}"),
        }
    }
}

/// A port that the destination pod resolves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NamedPort {
    pub protocol: Protocol,
    pub name: Box<str>,
}

/// Sorted ranges that neither overlap nor touch.
///
/// They are inline because every cached rule holds a set, nearly always of a few ranges.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct PortSet(SmallVec<[(Protocol, PortRange); 5]>);

/// The derived one copies range by range.
impl Clone for PortSet {
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl PortSet {
    pub fn all() -> Self {
        Self(SmallVec::from_slice(&Protocol::ALL.map(|protocol| (protocol, PortRange::ALL))))
    }

    pub fn of(protocol: Protocol, range: PortRange) -> Self {
        Self(smallvec::smallvec![(protocol, range)])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Protocol, PortRange)> {
        self.0.iter().copied()
    }

    pub fn ranges(&self, protocol: Protocol) -> impl Iterator<Item = PortRange> {
        self.iter().filter(move |(own, _)| *own == protocol).map(|(_, range)| range)
    }

    pub fn has(&self, protocol: Protocol) -> bool {
        self.ranges(protocol).next().is_some()
    }

    /// How many ports of `range` the set holds.
    pub fn count_in(&self, protocol: Protocol, range: PortRange) -> u32 {
        self.ranges(protocol).filter_map(|own| own.shared_with(range)).map(PortRange::size).sum()
    }

    pub fn covers(&self, protocol: Protocol, range: PortRange) -> bool {
        self.count_in(protocol, range) == range.size()
    }

    /// Whether it lists exactly this port, and not as part of a range.
    pub fn lists(&self, protocol: Protocol, port: u16) -> bool {
        self.ranges(protocol).any(|own| own.bounds() == [port; 2])
    }

    pub fn retain(&mut self, is_kept: impl Fn(PortRange) -> bool) {
        self.0.retain(|(_, range)| is_kept(*range));
    }

    /// Whether they share a port.
    pub fn meets(&self, other: &Self) -> bool {
        self.shared_with(other).next().is_some()
    }

    pub fn union(&self, other: &Self) -> Self {
        match (self.is_empty(), other.is_empty()) {
            (true, _) => other.clone(),
            (_, true) => self.clone(),
            _ => self.iter().chain(other.iter()).collect(),
        }
    }

    pub fn intersection(&self, other: &Self) -> Self {
        let mut shared = SmallVec::new();
        for range in self.shared_with(other) {
            shared.push(range);
        }
        Self(shared)
    }

    fn shared_with(&self, other: &Self) -> impl Iterator<Item = (Protocol, PortRange)> {
        let (mut ours, mut theirs) = (self.0.as_slice(), other.0.as_slice());
        std::iter::from_fn(move || {
            while let ([(p, a), our_rest @ ..], [(q, b), their_rest @ ..]) = (ours, theirs) {
                if (*p, a.last) < (*q, b.last) {
                    ours = our_rest;
                } else {
                    theirs = their_rest;
                }
                if let Some(range) = a.shared_with(*b).filter(|_| p == q) {
                    return Some((*p, range));
                }
            }
            None
        })
    }

    pub fn without(&self, other: &Self) -> Self {
        let (mut left, mut theirs) = (SmallVec::new(), other.0.as_slice());
        for (protocol, range) in self.iter() {
            let passed =
                theirs.partition_point(|(p, own)| (*p, own.last) < (protocol, range.first));
            theirs = theirs.get(passed..).unwrap_or_default();
            let mut next = Some(range.first);
            let mut keep = |first: Option<u16>, last| {
                if let Some(range) = first.and_then(|first| PortRange::new(first, last)) {
                    left.push((protocol, range));
                }
            };
            for (_, held) in
                theirs.iter().take_while(|(p, own)| *p == protocol && own.first <= range.last)
            {
                keep(next, held.first - 1);
                next = held.last.checked_add(1);
            }
            keep(next, range.last);
        }
        Self(left)
    }
}

impl FromIterator<(Protocol, PortRange)> for PortSet {
    fn from_iter<I: IntoIterator<Item = (Protocol, PortRange)>>(ranges: I) -> Self {
        let mut set = Self(ranges.into_iter().collect());
        set.0.sort_unstable();
        set.0.dedup_by(|(q, later), (p, kept)| {
            let joins = p == q && later.first <= kept.last.saturating_add(1);
            if joins {
                kept.last = kept.last.max(later.last);
            }
            joins
        });
        set
    }
}

impl fmt::Display for PortSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::all() {
            return f.write_str("all ports");
        }
        let mut previous = None;
        for (protocol, range) in self.iter() {
            match previous.replace(protocol) {
                None => write!(f, "{protocol} {range}")?,
                Some(same) if same == protocol => write!(f, ",{range}")?,
                Some(_) => write!(f, " {protocol} {range}")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Both ends of the port space, where the arithmetic could overflow.
    const PORTS: [u16; 8] = [1, 2, 3, 4, 65532, 65533, 65534, 65535];

    fn random(rng: &mut fastrand::Rng) -> Vec<(Protocol, PortRange)> {
        (0..rng.usize(0..5))
            .map(|_| {
                let (a, b) = (rng.choice(PORTS).unwrap(), rng.choice(PORTS).unwrap());
                (rng.choice(Protocol::ALL).unwrap(), PortRange::new(a.min(b), a.max(b)).unwrap())
            })
            .collect()
    }

    #[test]
    fn set_algebra_agrees_with_port_by_port_membership() {
        let mut rng = fastrand::Rng::with_seed(1);
        let window = PortRange::new(2, 65535).unwrap();
        for _ in 0..2000 {
            let (a, b) = (random(&mut rng), random(&mut rng));
            let [left, right]: [PortSet; 2] = [&a, &b].map(|list| list.iter().copied().collect());
            assert_eq!(left.meets(&right), left.without(&right) != left);
            for (protocol, port) in Protocol::ALL.into_iter().flat_map(|p| PORTS.map(|n| (p, n))) {
                let [in_a, in_b] = [&a, &b].map(|list| {
                    list.iter().any(|(p, r)| *p == protocol && (r.first..=r.last).contains(&port))
                });
                let holds =
                    |set: PortSet| set.covers(protocol, PortRange::new(port, port).unwrap());
                assert_eq!(holds(left.union(&right)), in_a || in_b);
                assert_eq!(holds(left.intersection(&right)), in_a && in_b);
                assert_eq!(holds(left.without(&right)), in_a && !in_b);
                assert_eq!(holds(PortSet::of(protocol, window).without(&left)), !in_a && port > 1);
            }
        }
    }
}
