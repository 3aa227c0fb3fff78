use super::loss::Loss;
use super::policy_change::PolicyChange;
use super::reply::Grade;
use super::{Doc, Finding, loss_message};
use crate::config::RuleId;

pub const DOC: Doc = Doc {
    title: "A peer group's replies are allowed on less than half of the ephemeral range",
    body: "\
A peer group is a set of pods that a policy names as their own peers on restricted ports: ZooKeeper,
etcd, Redis Sentinel. NetworkPolicy lets replies through only while the network plugin remembers the
connection. When it forgets, a reply counts as a new connection to the client's ephemeral port and is
dropped. Nothing is reset, so the connection hangs and the quorum falls.

The rule judges the union of the namespace's policies as they would be after the write, at the
client's ingress and at the server's egress. It denies only what is proved and what the write makes
worse, in the written policy or in a sibling. It warns instead when:

- the finding was there before the write;
- only UDP is affected, because gossip protocols often answer to a fixed port;
- an `ipBlock` that overlaps private addresses might be the way back (`0.0.0.0/0` or `::/0` is one);
- another policy would be the way back if the pods had more labels, and its subject and its peer are
  each empty or share a label with the group.

Fix it with one rule for each failing direction, from the group to itself:

```yaml
ingress:
- from:
  - podSelector: {matchLabels: {app: zookeeper}}
  ports:
  - {protocol: TCP, port: 32768, endPort: 60999}
```

That is a real grant, which is why `repair` is not the default. `repair` appends the rule where the
policy's subject is the group and `policyTypes` already lists the direction, and denies otherwise.
A repaired policy shows as drift in client-side diffs.

The rule helps traffic to pod addresses and headless Services. On AWS a reply through a ClusterIP has
the Service's address as its source, and needs an `ipBlock`. Where AdminNetworkPolicy,
ClusterNetworkPolicy or a vendor's own policies exist, they can open or close the path, and the
verdict is not a proof.",
};

pub fn check(change: &PolicyChange, loss: &Loss) -> Option<Finding> {
    if loss.damage.grade() <= Some(Grade::Partial) {
        return None;
    }
    let summary = format!(
        "{}, but replies to {} are dropped at their {}{}",
        loss_message::describe(change, loss),
        change.ephemeral,
        loss.damage.directions(),
        loss_message::reservation(loss),
    );
    let consequence = "When the network plugin loses connection state, those connections hang.";
    Some(loss_message::finding(RuleId::ReturnPathMissing, change, loss, summary, consequence))
}
