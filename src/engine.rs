//! (write, cluster, configuration) to verdict. The webhook, `check`, `audit` and the scan all come here.

pub mod flows;
#[cfg(test)]
mod oracle;
#[cfg(test)]
mod properties;
mod verdict;

pub use self::verdict::{IdChange, Ruling, Verdict};
use crate::cluster::Cluster;
use crate::cluster::view::{Budget, OverBudget, View};
use crate::config::{ALLOW_ANNOTATION, Config, Origin, RuleId};
use crate::model::policy::Policy;
use crate::model::service::{Service, ServiceType};
use crate::rules::loss::{self, Scope};
pub use crate::rules::policy_change::Audience;
use crate::rules::policy_change::PolicyChange;
use crate::rules::service_change::ServiceChange;
use crate::rules::{self, Finding};

/// Steps for each analysis of one policy: about a tenth of a second.
pub const FULL_BUDGET: usize = 4_000_000;

pub struct PolicyWrite<'a> {
    pub origin: Origin<'a>,
    pub new: &'a Policy,
    pub prior: Prior<'a>,
    pub audience: Audience,
    pub budget: usize,
}

/// What the policy is compared with, to tell what the write makes worse.
#[derive(Clone, Copy)]
pub enum Prior<'a> {
    /// Nothing: the policy is judged as it stands, and its siblings are not.
    None,
    /// The same cluster, with this version of the policy or with none.
    Version(Option<&'a Policy>),
    /// Another cluster.
    Cluster(&'a Cluster),
}

pub struct ServiceWrite<'a> {
    pub origin: Origin<'a>,
    pub name: &'a str,
    pub old: &'a Service<'a>,
    pub new: &'a Service<'a>,
}

type Analysis = fn(&PolicyChange) -> Result<Vec<Finding>, OverBudget>;

/// Each has a budget of its own, so that a costly hint cannot starve a proof.
const ANALYSES: [(RuleId, Analysis); 5] = [
    (RuleId::ReturnPathMissing, |change| {
        let losses = loss::losses(change, Scope::PeerGroups)?;
        let checks = [rules::return_path_missing::check, rules::return_path_partial::check];
        Ok(losses
            .iter()
            .flat_map(|loss| checks.map(|check| check(change, loss)))
            .flatten()
            .collect())
    }),
    (RuleId::ReturnPathCrossWorkload, |change| {
        let losses = loss::losses(change, Scope::BetweenGroups)?;
        let check = rules::return_path_cross_workload::check;
        Ok(losses.iter().filter_map(|loss| check(change, loss)).collect())
    }),
    (RuleId::PeerRefusesFlow, rules::peer_refuses_flow::check),
    (RuleId::DnsEgressMissing, |change| {
        Ok(rules::dns_egress_missing::check(change)?.into_iter().collect())
    }),
    (RuleId::RulesIgnored, |change| Ok(rules::rules_ignored::check(change))),
];

impl<'a> PolicyWrite<'a> {
    /// A policy that nobody is writing, for a reader who could list it anyway.
    pub fn stored(namespace: &'a str, policy: &'a Policy) -> Self {
        let origin = Origin { namespace, user: None };
        let (prior, audience) = (Prior::None, Audience::Trusted);
        Self { origin, new: policy, prior, audience, budget: FULL_BUDGET }
    }
}

pub fn judge_policy(write: &PolicyWrite, cluster: &Cluster, config: &Config) -> Verdict {
    let (namespace, new) = (write.origin.namespace, write.new);
    let budget = Budget::new(write.budget);
    let view = View::new(cluster, &budget);
    let change = PolicyChange {
        namespace,
        new,
        after: view.replacing(namespace, &new.name, Some(new)),
        before: match write.prior {
            Prior::None => None,
            Prior::Version(old) => Some(view.replacing(namespace, &new.name, old)),
            Prior::Cluster(stored) => Some(View::new(stored, &budget)),
        },
        ephemeral: config.ephemeral,
        audience: write.audience,
    };
    let findings = ANALYSES.into_iter().flat_map(|(rule, analysis)| {
        budget.refill(write.budget);
        analysis(&change).unwrap_or_else(|OverBudget| {
            let stateless = new.stateless;
            vec![Finding { stateless, ..Finding::unfinished(rule) }]
        })
    });
    let mut verdict = Verdict::decide(findings, config, write.origin, new.allow.as_deref());
    if cluster.policies(namespace).is_some_and(|set| !set.is_whole()) {
        verdict.soften("a policy in this namespace cannot be read");
    }
    verdict
}

pub fn judge_service(write: &ServiceWrite, config: &Config) -> Verdict {
    let ServiceWrite { origin, name, old, new } = *write;
    if !old.is_live_load_balancer() {
        return Verdict::default();
    }
    let change = ServiceChange::new(origin, name, [old, new], &config.clouds);
    let checks = [
        rules::lb_id_dropped::check,
        rules::lb_orphaned::check,
        rules::lb_replaced::check,
        rules::lb_finalizer_dropped::check,
    ];
    let by_controller = origin.user.is_some_and(|user| config.clouds.is_controller(user));
    let findings = checks.into_iter().filter(|_| !by_controller).flat_map(|check| check(&change));
    let id_changes = change.edits().filter(|edit| edit.key.is_id()).filter_map(|edit| {
        let (key, old, new) = (edit.key.name.clone(), edit.old?.into(), edit.new.map(Into::into));
        Some(IdChange { key, old, new })
    });
    let verdict = Verdict::decide(findings, config, origin, new.annotation(ALLOW_ANNOTATION));
    Verdict { id_changes: id_changes.collect(), ..verdict }
}

/// A stored Service, by whether any of its endpoints is ready.
pub struct Exposure<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub kind: ServiceType,
    pub has_ready_endpoint: bool,
    pub allow: Option<&'a str>,
}

pub fn judge_exposure(service: &Exposure, config: &Config) -> Verdict {
    let Exposure { namespace, name, kind, has_ready_endpoint, allow } = *service;
    let finding = rules::service_no_endpoints::check(namespace, name, kind, has_ready_endpoint);
    Verdict::decide(finding.into_iter(), config, Origin { namespace, user: None }, allow)
}
