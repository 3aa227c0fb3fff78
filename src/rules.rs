//! The registry. A rule is one file and one line here. The ids that the configuration accepts,
//! the metrics, the chart's schema and the pages all come from this list.

mod blocked;

use crate::balancer::change::{ServiceChange, ServiceState};
use crate::diagnostic::{Action, Finding, Reader, RuleId};
use crate::model::kind::Kind;
use crate::needs::{Need, Site, Subject};
use crate::reach::View;

pub struct Rule {
    pub id: RuleId,
    pub default: Action,
    /// Whether the configuration may set it to `repair`.
    pub can_repair: bool,
    pub title: &'static str,
    /// The text of `explain` and of the rules page.
    pub page: &'static str,
    pub checks: &'static [Check],
}

/// One state of the cluster, and who will read about it.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub view: View<'a>,
    pub reader: Reader<'a>,
}

/// What a rule looks at. None knows its action, or whether what it finds is new.
pub enum Check {
    /// A need that may not be met, from a source that names this rule.
    Need(for<'a> fn(Scene<'a>, &Need<'a>) -> Vec<Finding>),
    /// What a policy says, whatever is needed.
    Policy(fn(Subject, Reader) -> Vec<Finding>),
    /// What an object asks of us, whatever the policies. Objects of other kinds are not asked.
    Declaration(fn(Kind) -> bool, fn(Site) -> Vec<Finding>),
    /// An update of a live LoadBalancer Service, or of another object that may hold a balancer.
    ServiceUpdate(fn(&ServiceChange) -> Vec<Finding>),
    /// An update of one that is terminating or of another type, while a cleanup finalizer holds it.
    UpdateBeforeCleanup(fn(&ServiceChange) -> Vec<Finding>),
    /// A Service as it is written, or as it is stored.
    Service(fn(&ServiceState) -> Vec<Finding>),
    ServiceDeletion(fn(&ServiceState) -> Vec<Finding>),
    /// Only `audit` and the scan ask.
    StoredService(fn(&ServiceState) -> Vec<Finding>),
}

macro_rules! registry {
    ($($folder:ident { $($file:ident,)* })*) => {
        $(pub mod $folder { $(pub mod $file;)* })*

        pub static ALL: &[&Rule] = &[$($(&$folder::$file::RULE,)*)*];
    };
}

registry! {
    policy {
        return_path_missing,
        return_path_partial,
        return_path_cross_workload,
        required_connection_blocked,
        connection_blocked,
        route_blocked,
        scrape_blocked,
        peer_refuses_flow,
        dns_egress_missing,
        rules_ignored,
        service_port_closed,
        egress_to_service_port,
        selector_near_miss,
        control_plane_cut_off,
        api_server_egress_missing,
        replicas_cut_off,
        outside_traffic_refused,
    }
    service {
        lb_id_dropped,
        lb_finalizer_dropped,
        lb_orphaned,
        lb_replaced,
        lb_exposed,
        lb_deleted,
        lb_claimed_twice,
        service_no_endpoints,
    }
}

impl Rule {
    /// Whether it runs at admission, in `check` and in `audit`, in words.
    pub fn places(&self) -> [&'static str; 3] {
        let has = |is_it: fn(&Check) -> bool| self.checks.iter().any(is_it);
        let is_stored = has(|own| matches!(own, Check::StoredService(_)));
        if has(|own| matches!(own, Check::ServiceUpdate(_) | Check::ServiceDeletion(_))) {
            ["yes", "with `--old` or `--cluster`", if is_stored { "yes" } else { "no" }]
        } else if is_stored {
            ["no", "no", "yes"]
        } else {
            ["yes"; 3]
        }
    }
}

pub fn find(id: &str) -> Option<&'static Rule> {
    ALL.iter().copied().find(|rule| rule.id.0 == id)
}

/// Findings are told in this order.
pub fn position(id: RuleId) -> Option<usize> {
    ALL.iter().position(|rule| rule.id == id)
}

pub fn ids() -> Vec<&'static str> {
    ALL.iter().map(|rule| rule.id.0).collect()
}
