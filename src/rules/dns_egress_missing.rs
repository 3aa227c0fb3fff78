use super::policy_change::{PolicyChange, pods};
use super::{Doc, Finding, Place};
use crate::cluster::view::{OverBudget, View};
use crate::config::RuleId;
use crate::model::pod::{NAMESPACE_NAME_LABEL, Pod};
use crate::model::policy::{Direction, Peer, Policy, Rule};
use crate::model::ports::{PortRange, Protocol};
use crate::model::selector::Selector;

pub const DOC: Doc = Doc {
    title: "Pods have egress rules, and no policy lets them reach port 53 or 5353",
    body: "\
Once a policy selects a pod for egress, name lookups need a rule too. Without one the pod cannot
resolve the very peers that it may reach.

A rule that lists port 53 or 5353, or a port named for DNS, counts whatever its peer. A wider range
counts only if its peer could be the resolver. A policy with no egress rules at all is taken as meant,
and so is one that only opens the API server's port 6443.

```yaml
egress:
- to:
  - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
  ports:
  - {protocol: UDP, port: 53}
  - {protocol: TCP, port: 53}
```

Pods that connect by address alone need none: allow the rule on their policy.",
};

const DNS_PORTS: [u16; 2] = [53, 5353];

pub fn check(change: &PolicyChange) -> Result<Option<Finding>, OverBudget> {
    if !lacks_dns(change.after, change.namespace, change.new)? {
        return Ok(None);
    }
    let lacked_before = match change.before.zip(change.old()) {
        Some((view, old)) => lacks_dns(view, change.namespace, old)?,
        None => false,
    };
    let summary = format!(
        "{} have egress rules, but none to a resolver on port 53 or 5353, so lookups fail",
        pods(&change.new.subject)
    );
    let advice = format!(
        "Fix: add a rule for your cluster's resolver, such as:\n\n  egress:\n  - to:\n    \
         - namespaceSelector: {{matchLabels: {{{NAMESPACE_NAME_LABEL}: kube-system}}}}\n    \
         ports:\n    - {{protocol: UDP, port: 53}}\n    - {{protocol: TCP, port: 53}}\n"
    );
    let place = Place::Section(Direction::Egress);
    Ok(Some(
        Finding::new(RuleId::DnsEgressMissing, place, summary, advice).proved_if(!lacked_before),
    ))
}

fn lacks_dns(view: View, namespace: &str, policy: &Policy) -> Result<bool, OverBudget> {
    let gives_dns = |policy: &Policy| {
        policy.rules(Direction::Egress).iter().any(|rule| reaches_dns(rule, namespace))
    };
    if policy.rules(Direction::Egress).iter().all(is_for_api_server) || gives_dns(policy) {
        return Ok(false);
    }
    let mut givers = view.overlapping(namespace, &policy.subject)?;
    view.spend(givers.iter().map(|giver| giver.egress.rules.len()).sum())?;
    givers.retain(|giver| gives_dns(giver));
    let members = view.members(namespace, &policy.subject)?;
    view.spend(members.len().saturating_mul(givers.len()))?;
    let is_served = |pod: &Pod| {
        givers.iter().any(|giver| {
            let related = policy.subject.is_empty() || giver.subject.shares_label(&policy.subject);
            pod.matches(&giver.subject) || (related && pod.could_match(&giver.subject))
        })
    };
    Ok(!members.iter().all(is_served))
}

/// Pods find the API server by an address in their environment.
fn is_for_api_server(rule: &Rule) -> bool {
    let ports: Vec<_> = rule.ports.iter().map(|(_, range)| range.bounds()).collect();
    rule.named_ports.is_empty() && matches!(ports[..], [[6443, 6443]] | [[443, 443], [6443, 6443]])
}

fn reaches_dns(rule: &Rule, namespace: &str) -> bool {
    let mut ranges = rule.ports.iter().filter(|(protocol, _)| *protocol != Protocol::Sctp);
    rule.named_ports.iter().any(|port| port.name.contains("dns") || &*port.name == "domain")
        || ranges.any(|(_, range)| {
            DNS_PORTS.into_iter().filter_map(|port| PortRange::new(port, port)).any(|dns| {
                range == dns
                    || (range.shared_with(dns).is_some() && may_name_resolver(rule, namespace))
            })
        })
}

fn may_name_resolver(rule: &Rule, namespace: &str) -> bool {
    let mentions_dns = |pods: &Selector| pods.to_string().contains("dns");
    rule.peers.is_empty()
        || rule.peers.iter().any(|peer| match peer {
            Peer::Block(_) => true,
            Peer::Pods { pods, namespaces } => {
                let may_leave = namespaces.is_some() || namespace == "kube-system";
                mentions_dns(pods) || (may_leave && !pods.names_pods())
            }
        })
}
