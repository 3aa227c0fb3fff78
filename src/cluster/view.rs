//! The cluster as it is before or after a write, read under a work budget.

use std::cell::Cell;

use smallvec::SmallVec;

use super::{Cluster, PolicySet};
use crate::model::pod::Pod;
use crate::model::policy::{Direction, Policy, Rule};
use crate::model::reach::{Gate, Passage};
use crate::model::selector::Selector;

/// Steps of analysis, each about one selector or port range looked at.
#[derive(Debug)]
pub struct Budget(Cell<usize>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OverBudget;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub cluster: &'a Cluster,
    budget: &'a Budget,
    replaced: Option<Replaced<'a>>,
}

#[derive(Clone, Copy)]
struct Replaced<'a> {
    namespace: &'a str,
    name: &'a str,
    with: Option<&'a Policy>,
}

pub type Policies<'a> = SmallVec<[&'a Policy; 8]>;

impl Budget {
    pub fn new(steps: usize) -> Self {
        Self(Cell::new(steps))
    }

    pub fn refill(&self, steps: usize) {
        self.0.set(steps);
    }

    fn spend(&self, steps: usize) -> Result<(), OverBudget> {
        let left = self.0.get().checked_sub(steps);
        self.0.set(left.unwrap_or(0));
        left.map(drop).ok_or(OverBudget)
    }
}

impl<'a> View<'a> {
    pub fn new(cluster: &'a Cluster, budget: &'a Budget) -> Self {
        Self { cluster, budget, replaced: None }
    }

    /// The same view with one policy replaced, added or (given `None`) taken away.
    pub fn replacing(self, namespace: &'a str, name: &'a str, with: Option<&'a Policy>) -> Self {
        Self { replaced: Some(Replaced { namespace, name, with }), ..self }
    }

    pub fn spend(&self, steps: usize) -> Result<(), OverBudget> {
        self.budget.spend(steps)
    }

    pub fn policy(&self, namespace: &str, name: &str) -> Option<&'a Policy> {
        match self.replaced {
            Some(one) if one.namespace == namespace && one.name == name => one.with,
            _ => self.cluster.policies(namespace)?.get(name),
        }
    }

    pub fn policies(&self, namespace: &str) -> Result<Policies<'a>, OverBudget> {
        self.gather(namespace, PolicySet::iter)
    }

    /// The policies whose subject overlaps `pods`, each once.
    pub fn overlapping(
        &self,
        namespace: &str,
        pods: &Selector,
    ) -> Result<Policies<'a>, OverBudget> {
        let mut found = self.gather(namespace, |set| set.around(pods))?;
        found.retain(|policy| policy.subject.overlaps(pods));
        found.sort_unstable_by_key(|policy| &policy.name);
        found.dedup_by_key(|policy| &policy.name);
        Ok(found)
    }

    /// False only if no member of the group is isolated in this direction.
    pub fn may_isolate(
        &self,
        namespace: &str,
        pods: &Selector,
        direction: Direction,
    ) -> Result<bool, OverBudget> {
        let found = self.gather(namespace, |set| set.around(pods))?;
        Ok(found.iter().any(|policy| policy.section(direction).listed))
    }

    /// The policies that isolate the gate's pod in its direction.
    pub fn isolating(&self, gate: Gate) -> Result<Policies<'a>, OverBudget> {
        let mut found = self.gather(gate.pod.namespace.name, |set| set.near(gate.pod))?;
        found.retain(|policy| gate.is_isolated_by(policy));
        Ok(found)
    }

    pub fn passage(&self, gate: Gate) -> Result<Passage<'a>, OverBudget> {
        let policies = self.isolating(gate)?;
        self.spend_on_rules(&policies, gate.direction)?;
        Ok(gate.passage(policies))
    }

    /// See [`Gate::passage_with_more_labels`]. The policy named `except` is left out.
    pub fn passage_with_more_labels(
        &self,
        gate: Gate,
        except: Option<&Policy>,
        counts: impl Fn(&Selector, &Selector) -> bool,
    ) -> Result<Passage<'a>, OverBudget> {
        let mut policies = match gate.pod.group() {
            Some(group) => self.overlapping(gate.pod.namespace.name, group)?,
            None => self.isolating(gate)?,
        };
        policies.retain(|policy| except.is_none_or(|own| !std::ptr::eq(own, *policy)));
        self.spend_on_rules(&policies, gate.direction)?;
        Ok(gate.passage_with_more_labels(policies, counts))
    }

    /// Stand-ins for the members of a group.
    pub fn stand_ins(
        &self,
        namespace: &'a str,
        group: &'a Selector,
    ) -> Result<Vec<Pod<'a>>, OverBudget> {
        // They are all held at once, so each costs more than it takes to make.
        let each = 64 * group.requirements().len().max(1);
        self.spend(Pod::member_count(group).saturating_mul(each))?;
        Ok(Pod::members(group, self.cluster.namespace(namespace)))
    }

    /// The real members of a group. Admission knows of none.
    pub fn workloads(
        &self,
        namespace: &'a str,
        group: &'a Selector,
    ) -> Result<Vec<Pod<'a>>, OverBudget> {
        let home = self.cluster.namespace(namespace);
        let found = self.cluster.workloads_matching(namespace, group);
        let pods: Vec<_> = found.map(|workload| Pod::of(workload, home)).collect();
        self.spend(pods.len())?;
        Ok(pods)
    }

    /// The real members where there are any, and otherwise stand-ins.
    pub fn members(
        &self,
        namespace: &'a str,
        group: &'a Selector,
    ) -> Result<Vec<Pod<'a>>, OverBudget> {
        let real = self.workloads(namespace, group)?;
        if real.is_empty() { self.stand_ins(namespace, group) } else { Ok(real) }
    }

    fn gather<I: Iterator<Item = &'a Policy>>(
        &self,
        namespace: &str,
        query: impl FnOnce(&'a PolicySet) -> I,
    ) -> Result<Policies<'a>, OverBudget> {
        let mut found = Policies::new();
        if let Some(set) = self.cluster.policies(namespace) {
            found.extend(query(set));
        }
        if let Some(one) = self.replaced.filter(|one| one.namespace == namespace) {
            found.retain(|policy| *policy.name != *one.name);
            found.extend(one.with);
        }
        self.spend(4 + found.iter().map(|policy| policy.subject.weight()).sum::<usize>())?;
        Ok(found)
    }

    fn spend_on_rules(&self, policies: &[&Policy], direction: Direction) -> Result<(), OverBudget> {
        let rules = policies.iter().flat_map(|policy| policy.rules(direction));
        self.spend(rules.map(Rule::weight).sum())
    }
}
