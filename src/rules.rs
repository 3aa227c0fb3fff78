//! The rules. Each file holds one rule's documentation, check and message; none knows its action.

pub mod dns_egress_missing;
pub mod lb_finalizer_dropped;
pub mod lb_id_dropped;
pub mod lb_orphaned;
pub mod lb_replaced;
pub mod peer_refuses_flow;
pub mod policy_change;
pub mod return_path_cross_workload;
pub mod return_path_missing;
pub mod return_path_partial;
pub mod rules_ignored;
pub mod service_change;
pub mod service_no_endpoints;

mod allowance;
mod flow;
pub mod loss;
mod loss_message;
mod reply;

use crate::config::RuleId;
use crate::model::policy::Direction;
use crate::model::ports::PortSet;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule: RuleId,
    pub weight: Weight,
    /// The policy is marked stateless, so replies are lost always and not only with state.
    pub stateless: bool,
    /// One line that says what is wrong. It is all that a warning shows.
    pub summary: String,
    /// What would break and how to fix it.
    pub advice: String,
    /// Where in the judged object the cause is.
    pub place: Place,
    /// The edits that clear it, where they are safe to make unasked.
    pub repairs: Vec<Repair>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    /// Proved, and caused by this write.
    Proved,
    /// In doubt, or there before the write: it warns at most.
    Advisory,
    /// The analysis met its work budget, so nothing is known.
    Unfinished,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Object,
    Annotations,
    Section(Direction),
    Rule(Direction, usize),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Repair {
    /// Append a rule that admits the policy's own subject on these ports.
    AllowOwnPods(Direction, PortSet),
    Annotation {
        key: String,
        value: String,
    },
    Finalizer(String),
}

/// The text of `explain` and of the rules page.
pub struct Doc {
    pub title: &'static str,
    pub body: &'static str,
}

impl Finding {
    fn new(rule: RuleId, place: Place, summary: String, advice: String) -> Self {
        let (weight, repairs) = (Weight::Proved, Vec::new());
        Self { rule, weight, stateless: false, summary, advice, place, repairs }
    }

    fn proved_if(self, proved: bool) -> Self {
        Self { weight: if proved { Weight::Proved } else { Weight::Advisory }, ..self }
    }

    pub fn unfinished(rule: RuleId) -> Self {
        let summary = "not judged: the analysis met its work budget".to_owned();
        let advice = "Split the policy, or list fewer values in its selectors.".to_owned();
        Self { weight: Weight::Unfinished, ..Self::new(rule, Place::Object, summary, advice) }
    }
}

pub fn doc(rule: RuleId) -> &'static Doc {
    match rule {
        RuleId::ReturnPathMissing => &return_path_missing::DOC,
        RuleId::ReturnPathPartial => &return_path_partial::DOC,
        RuleId::ReturnPathCrossWorkload => &return_path_cross_workload::DOC,
        RuleId::PeerRefusesFlow => &peer_refuses_flow::DOC,
        RuleId::DnsEgressMissing => &dns_egress_missing::DOC,
        RuleId::RulesIgnored => &rules_ignored::DOC,
        RuleId::LbIdDropped => &lb_id_dropped::DOC,
        RuleId::LbFinalizerDropped => &lb_finalizer_dropped::DOC,
        RuleId::LbOrphaned => &lb_orphaned::DOC,
        RuleId::LbReplaced => &lb_replaced::DOC,
        RuleId::ServiceNoEndpoints => &service_no_endpoints::DOC,
    }
}
