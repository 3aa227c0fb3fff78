//! Label selectors in a canonical form, so that implication and overlap are decided key by key.

use std::fmt;
use std::sync::Arc;

use super::labels::Labels;

/// A conjunction of requirements, sorted, with at most one for each key.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector(Arc<[Requirement]>);

/// What one label may be. Each of the four operators is a case, and so is any mix of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requirement {
    key: Box<str>,
    may_be_absent: bool,
    listing: Listing,
    values: smallvec::SmallVec<[Box<str>; 1]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Listing {
    Only,
    Except,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize, strum::Display,
)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl Selector {
    pub fn new(mut requirements: Vec<Requirement>) -> Self {
        requirements.sort_unstable_by(|a, b| a.key.cmp(&b.key));
        requirements.dedup_by(|later, kept| {
            let same_key = later.key == kept.key;
            if same_key {
                *kept = kept.and(later);
            }
            same_key
        });
        if requirements.is_empty() { Self::default() } else { Self(requirements.into()) }
    }

    /// Whether it has a clone, which takes no more memory.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub fn label(key: &str, value: &str) -> Self {
        Requirement::new(key.into(), Operator::In, [value.into()]).into()
    }

    pub fn of_labels<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let term =
            |(key, value): (&str, &str)| Requirement::new(key.into(), Operator::In, [value.into()]);
        Self::new(labels.into_iter().map(term).collect())
    }

    /// Its terms as labels, in order of key, if each asks for one value.
    pub fn as_labels(&self) -> Option<Vec<(&str, &str)>> {
        let labels = self.requirements().iter().map(|term| match term.named_values() {
            [value] => Some((term.key(), &**value)),
            _ => None,
        });
        labels.collect()
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    pub fn on(&self, key: &str) -> Option<&Requirement> {
        let at = self.0.binary_search_by(|requirement| requirement.key().cmp(key)).ok()?;
        self.0.get(at)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it asks for a label by value, and so means particular pods.
    pub fn names_pods(&self) -> bool {
        self.named().next().is_some()
    }

    /// The terms that ask for a label by value.
    pub fn named(&self) -> impl Iterator<Item = &Requirement> {
        self.0.iter().filter(|requirement| !requirement.named_values().is_empty())
    }

    /// Empty unless it asks for this label by value.
    pub fn values_of(&self, key: &str) -> &[Box<str>] {
        self.on(key).map_or(&[], Requirement::named_values)
    }

    /// The same selector in the API's operators, as (key, operator, values).
    pub fn expressions(&self) -> impl Iterator<Item = (&str, Operator, &[Box<str>])> {
        self.0
            .iter()
            .flat_map(|term| term.expressions().map(|(op, values)| (term.key(), op, values)))
    }

    /// What comparing it costs, in steps of the work budget.
    pub fn weight(&self) -> usize {
        1 + self.0.iter().map(|requirement| 1 + requirement.values.len() / 4).sum::<usize>()
    }

    pub fn is_satisfiable(&self) -> bool {
        self.0.iter().all(|requirement| requirement.overlaps(requirement))
    }

    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|requirement| requirement.allows(label(&requirement.key)))
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        self.matches(|key| labels.get(key))
    }

    /// Whether everything that this selects, `wider` selects too.
    pub fn implies(&self, wider: &Self) -> bool {
        wider.0.iter().all(|wanted| self.on(&wanted.key).is_some_and(|own| own.implies(wanted)))
            || !self.is_satisfiable()
    }

    /// Whether some label set matches both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.is_satisfiable()
            && other.0.iter().all(|theirs| self.on(&theirs.key).unwrap_or(theirs).overlaps(theirs))
    }

    /// Whether it selects a member of `group` that has no label but those that `group` asks for.
    pub fn selects_part_of(&self, group: &Self) -> bool {
        self.0.iter().all(|own| match group.on(&own.key) {
            Some(theirs) if !theirs.may_be_absent => own.overlaps(theirs),
            _ => own.may_be_absent,
        })
    }

    /// Whether both ask for the same value of the same label.
    pub fn shares_label(&self, other: &Self) -> bool {
        self.0.iter().any(|own| {
            other.on(&own.key).is_some_and(|theirs| {
                own.named_values().iter().any(|value| theirs.named_values().contains(value))
            })
        })
    }

    pub fn and(&self, other: &Self) -> Self {
        Self::new(self.0.iter().chain(other.0.iter()).cloned().collect())
    }

    /// Disjoint selectors for what this selects and `other` does not. They are for reasoning only:
    /// the API's operators cannot spell them all.
    pub fn without(&self, other: &Self) -> impl Iterator<Item = Self> {
        let parts = other.0.iter().enumerate().map(|(index, failed)| {
            let met = self.0.iter().chain(other.0.iter().take(index)).cloned();
            Self::new(met.chain([failed.negated()]).collect())
        });
        parts.filter(Self::is_satisfiable)
    }
}

impl From<Requirement> for Selector {
    fn from(only: Requirement) -> Self {
        Self(Arc::new([only]))
    }
}

impl Requirement {
    pub fn new(
        key: Box<str>,
        operator: Operator,
        values: impl IntoIterator<Item = Box<str>>,
    ) -> Self {
        let (may_be_absent, listing) = match operator {
            Operator::In => (false, Listing::Only),
            Operator::NotIn => (true, Listing::Except),
            Operator::Exists => (false, Listing::Except),
            Operator::DoesNotExist => (true, Listing::Only),
        };
        let mut requirement =
            Self { key, may_be_absent, listing, values: values.into_iter().collect() };
        requirement.values.sort_unstable();
        requirement.values.dedup();
        requirement
    }

    pub fn key(&self) -> &str {
        &self.key
    }

    pub fn renamed(&self, key: &str) -> Self {
        Self { key: key.into(), ..self.clone() }
    }

    /// The values of which the label must have one; empty unless that is what is required.
    pub fn named_values(&self) -> &[Box<str>] {
        if self.listing == Listing::Only { &self.values } else { &[] }
    }

    /// Those that it asks for, or that it rules out.
    pub fn listed_values(&self) -> &[Box<str>] {
        &self.values
    }

    pub fn allows(&self, value: Option<&str>) -> bool {
        value.map_or(self.may_be_absent, |value| {
            let listed = self.values.binary_search_by(|known| (**known).cmp(value)).is_ok();
            listed == (self.listing == Listing::Only)
        })
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        (self.may_be_absent && other.may_be_absent)
            || match (self.listing, other.listing) {
                (Listing::Except, Listing::Except) => true,
                (Listing::Only, _) => self.values.iter().any(|value| other.allows(Some(value))),
                (Listing::Except, Listing::Only) => other.overlaps(self),
            }
    }

    fn expressions(&self) -> impl Iterator<Item = (Operator, &[Box<str>])> {
        let (presence, listing) = match (self.listing, self.may_be_absent) {
            (Listing::Only, true) => (Some(Operator::DoesNotExist), Operator::In),
            (Listing::Only, false) => (None, Operator::In),
            (Listing::Except, true) => (None, Operator::NotIn),
            (Listing::Except, false) => (Some(Operator::Exists), Operator::NotIn),
        };
        let listed = (!self.values.is_empty()).then_some((listing, &*self.values));
        presence.map(|operator| (operator, [].as_slice())).into_iter().chain(listed)
    }

    fn negated(&self) -> Self {
        let listing = if self.listing == Listing::Only { Listing::Except } else { Listing::Only };
        Self { may_be_absent: !self.may_be_absent, listing, ..self.clone() }
    }

    fn implies(&self, wider: &Self) -> bool {
        (!self.may_be_absent || wider.may_be_absent)
            && match (self.listing, wider.listing) {
                (Listing::Only, _) => self.values.iter().all(|value| wider.allows(Some(value))),
                (Listing::Except, Listing::Except) => {
                    wider.values.iter().all(|value| !self.allows(Some(value)))
                }
                (Listing::Except, Listing::Only) => false,
            }
    }

    fn and(&self, other: &Self) -> Self {
        let mut both = match (self.listing, other.listing) {
            (Listing::Except, Listing::Except) => {
                let excluded = self.values.iter().chain(&other.values).cloned();
                Self::new(self.key.clone(), Operator::NotIn, excluded)
            }
            (Listing::Only, _) => {
                let kept = self.values.iter().filter(|value| other.allows(Some(value))).cloned();
                Self::new(self.key.clone(), Operator::In, kept)
            }
            (Listing::Except, Listing::Only) => return other.and(self),
        };
        both.may_be_absent = self.may_be_absent && other.may_be_absent;
        both
    }
}

/// The syntax of `kubectl --selector`.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        for (key, operator, values) in self.expressions() {
            f.write_str(std::mem::replace(&mut separator, ","))?;
            match (operator, values) {
                (Operator::In, [value]) => write!(f, "{key}={value}")?,
                (Operator::In, values) => write!(f, "{key} in ({})", values.join(","))?,
                (Operator::NotIn, values) => write!(f, "{key} notin ({})", values.join(","))?,
                (Operator::Exists, _) => write!(f, "{key}")?,
                (Operator::DoesNotExist, _) => write!(f, "!{key}")?,
            }
        }
        Ok(())
    }
}
