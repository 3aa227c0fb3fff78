use super::return_path_missing::{HARM, directions, lost_replies};
use crate::diagnostic::{Action, Certainty, FieldPath, Finding, Reader, RuleId};
use crate::fix;
use crate::model::peer::Peer;
use crate::needs::stateless::{self, Breakage, Fault};
use crate::needs::{Need, Subject};
use crate::rules::{Check, Rule, Scene};

pub static RULE: Rule = Rule {
    id: RuleId("return-path-cross-workload"),
    default: Action::Record,
    can_repair: false,
    checks: &[Check::Policy(|subject, reader| in_stateless_policy(subject, reader, false)), Check::Need(|scene, need| Vec::from_iter(check(scene, need)))],
    title: "An allowed flow between two named groups has no way back",
    page: "\
The same loss as `return-path-missing`, between a client and a different server. It is only recorded:
about a quarter of public policies have it, the fix opens clients to their back ends, and most such
traffic goes through a ClusterIP.

Fix it by allowing the ephemeral range from the server to the client, in each failing direction.
A write is held to the policies of its own namespace; one that cuts off a flow named in another
namespace shows in `audit` and in the scan.

On OVN, a policy marked `k8s.ovn.org/acl-stateless: \"true\"` never has its replies implied. Suppose
that a marked policy lets `web` reach `db`. Then `db` also needs a marked egress rule to `web` on the
ephemeral range. `web` needs no rule for the replies, and must not have a marked one, because that
breaks connections through a ClusterIP.

Either mistake draws a warning. It is denied where the policies themselves also close the way back.
For a peer group, both come under `return-path-missing`. An action that you set for the rule applies
to marked policies too.",
};

fn check(scene: Scene, need: &Need) -> Option<Finding> {
    need.loses_most().filter(|most| *most > Certainty::No)?;
    Some(
        lost_replies(scene, need, &format!("but replies are dropped at {}", directions(need)))?
            .because(HARM),
    )
}

pub fn in_stateless_policy(subject: Subject, reader: Reader, of_peer_groups: bool) -> Vec<Finding> {
    let mut breakages = stateless::breakages(subject);
    breakages.retain(|own| own.is_in_peer_group == of_peer_groups);
    breakages.iter().map(|own| broken(subject, reader, own)).collect()
}

fn broken(subject @ Subject { acl, .. }: Subject, reader: Reader, breakage: &Breakage) -> Finding {
    let Breakage { direction, index, peer, fault, is_proved, .. } = *breakage;
    let source = format!("{}[{index}] of {}", direction.field(), reader.pods(&acl.subject));
    let (cause, consequence) = match fault {
        Fault::RepliesDropped => (
            format!(
                "{source} is marked stateless, and no marked {} rule of the same pods allows its replies",
                direction.opposite().field()
            ),
            "Where OVN-Kubernetes has stateless ACLs switched on, those connections never get an answer.",
        ),
        Fault::ClusterIpFails => (
            format!(
                "{source} is marked stateless at the client, so connections through a ClusterIP fail"
            ),
            "Where OVN-Kubernetes has stateless ACLs switched on, only pod addresses work.",
        ),
    };
    let peer = match peer {
        Some(Peer::Pods { pods, namespaces }) => {
            format!("{}/{pods}", namespaces.clone().unwrap_or_default())
        }
        Some(Peer::Block(block)) => block.cidr.to_string(),
        _ => String::new(),
    };
    let identity = format!("stateless {} {direction} {fault:?} {peer}", acl.id.name);
    let finding = Finding::new(identity, FieldPath::Rule(direction, index), cause)
        .because(consequence)
        .certain_if(is_proved);
    let remedies = fix::stateless::fixes(subject, breakage).map(Into::into).collect();
    Finding { default_action: Some(Action::Deny), remedies, ..finding }
}
