//! What the rules find at one object, in one state of the cluster.

use std::sync::LazyLock;

use super::Context;
use crate::cluster::Cluster;
use crate::diagnostic::{Finding, Reader};
use crate::model::kind::Kind;
use crate::model::object::{Object, ObjectId, Stored};
use crate::needs::{Basis, Need, SOURCES, Site, Source};
use crate::reach::{Budget, Status, View};
use crate::rules::{self, Check, Rule, Scene};

/// A part of the work that has a budget of its own, so that a costly one hides no other.
#[derive(Clone, Copy)]
pub enum Lens {
    Needs(&'static Source),
    /// What objects say, whatever is needed.
    Text(&'static Rule),
}

#[derive(Clone)]
pub struct Found {
    pub rule: &'static Rule,
    pub lens: Lens,
    /// The object that was examined.
    pub site: ObjectId,
    pub finding: Finding,
    /// The key of a declared need.
    pub need: u64,
    pub is_tentative: bool,
}

impl Lens {
    pub fn all() -> impl Iterator<Item = Self> {
        static ALL: LazyLock<Vec<Lens>> = LazyLock::new(|| {
            let reads_text = |rule: &&&Rule| {
                rule.checks
                    .iter()
                    .any(|own| matches!(own, Check::Policy(_) | Check::Declaration(..)))
            };
            let rules = rules::ALL.iter().filter(reads_text).copied().map(Lens::Text);
            SOURCES.iter().copied().map(Lens::Needs).chain(rules).collect()
        });
        ALL.iter().copied()
    }

    /// Whether it could find anything at such an object.
    pub fn reads(self, kind: Kind) -> bool {
        match self {
            Self::Needs(source) => source.reads(kind),
            Self::Text(rule) => rule.checks.iter().any(|check| match check {
                Check::Policy(_) => kind.has_acls(),
                Check::Declaration(reads, _) => reads(kind),
                _ => false,
            }),
        }
    }

    pub fn basis(self) -> Option<Basis> {
        if let Self::Needs(source) = self { Some(source.basis) } else { None }
    }

    pub fn is_declared(self) -> bool {
        self.basis().is_some_and(|own| own <= Basis::Declared)
    }

    pub fn rules(self) -> impl Iterator<Item = &'static Rule> {
        let (ids, own) = match self {
            Self::Needs(source) => (source.rules, None),
            Self::Text(rule) => ([].as_slice(), Some(rule)),
        };
        ids.iter().filter_map(|id| rules::find(id.0)).chain(own)
    }

    /// The result means nothing if the view's budget is then spent.
    pub fn inspect<'a>(
        self,
        view: View<'a>,
        object: Stored<'a, Object>,
        reader: Reader<'a>,
    ) -> Vec<Found> {
        let (site, mut found) = (Site { view, object }, Vec::new());
        match self {
            Self::Needs(source) => {
                for need in &(source.find)(site) {
                    if need.is_optional || need.status(view) == Status::Open {
                        continue;
                    }
                    if !view.spend(50) {
                        break;
                    }
                    self.speak_of(need, site, reader, &mut found);
                }
            }
            Self::Text(rule) => {
                let subjects = site.subjects();
                for check in rule.checks {
                    let mut add = |findings: Vec<Finding>| {
                        for finding in findings {
                            found.push(self.found(rule, object.id, None, finding));
                        }
                    };
                    match check {
                        Check::Policy(check) => {
                            subjects.iter().for_each(|own| add(check(*own, reader)))
                        }
                        Check::Declaration(reads, check) if reads(object.id.kind) => {
                            add(check(site))
                        }
                        _ => {}
                    }
                }
            }
        }
        found
    }

    #[cold]
    fn speak_of<'a>(
        self,
        need: &Need<'a>,
        Site { view, object }: Site<'a>,
        reader: Reader<'a>,
        found: &mut Vec<Found>,
    ) {
        for rule in self.rules() {
            for check in rule.checks {
                if let Check::Need(check) = check {
                    let findings = check(Scene { view, reader }, need).into_iter();
                    found.extend(findings.map(|own| self.found(rule, object.id, Some(need), own)));
                }
            }
        }
    }

    #[cold]
    fn found(
        self,
        rule: &'static Rule,
        site: &ObjectId,
        need: Option<&Need>,
        finding: Finding,
    ) -> Found {
        Found {
            rule,
            lens: self,
            site: site.clone(),
            finding,
            need: need.filter(|_| self.is_declared()).map_or(0, Need::key),
            is_tentative: need.is_some_and(|own| own.is_tentative),
        }
    }
}

impl Found {
    pub fn owner(&self) -> &ObjectId {
        self.finding.owner.as_ref().unwrap_or(&self.site)
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.rule.id == other.rule.id && self.finding.covers(&other.finding)
    }

    /// What is found at the same place in another state.
    pub fn again(&self, view: View, reader: Reader) -> Vec<Self> {
        view.cluster
            .get(&self.site)
            .map(|object| self.lens.inspect(view, object, reader))
            .unwrap_or_default()
    }
}

impl Context<'_> {
    /// Whether the finding is there in another state too. `None` past the budget.
    pub(super) fn finds(
        self,
        found: &Found,
        cluster: &Cluster,
        with_other_kinds: bool,
    ) -> Option<bool> {
        let budget = Budget::new(self.set.budget);
        let view = View::new(cluster, self.config, &budget);
        let again = found.again(
            if with_other_kinds { view } else { view.without_other_policies() },
            self.set.reader(),
        );
        (!budget.is_spent()).then(|| again.iter().any(|own| own.covers(found)))
    }
}
