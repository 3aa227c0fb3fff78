use super::loss::Loss;
use super::policy_change::PolicyChange;
use super::reply::Grade;
use super::{Doc, Finding, loss_message};
use crate::config::RuleId;

pub const DOC: Doc = Doc {
    title: "An allowed flow between two named groups has no way back",
    body: "\
The same loss as `return-path-missing`, between a client and a different server. It is only recorded:
about a quarter of public policies have it, the fix opens clients to their back ends, and most such
traffic goes through a ClusterIP.

A policy marked `k8s.ovn.org/acl-stateless: \"true\"` never has replies implied, so there the default
is `deny`. An action that you set for the rule applies to marked policies too.

Fix it by allowing the ephemeral range from the server to the client, in each failing direction.
A write is held to the policies of its own namespace; one that cuts off a flow named in another
namespace shows in `audit` and in the scan.",
};

pub fn check(change: &PolicyChange, loss: &Loss) -> Option<Finding> {
    if loss.damage.grade() <= Some(Grade::Partial) {
        return None;
    }
    let summary = format!(
        "{}, but replies are dropped at {}{}",
        loss_message::describe(change, loss),
        loss.damage.directions(),
        loss_message::reservation(loss),
    );
    let consequence = if loss.flow.policy.stateless {
        "The policy is marked stateless, so those connections never get an answer."
    } else {
        "When the network plugin loses connection state, those connections hang."
    };
    Some(loss_message::finding(RuleId::ReturnPathCrossWorkload, change, loss, summary, consequence))
}
