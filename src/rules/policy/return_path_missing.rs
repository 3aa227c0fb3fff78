use super::return_path_cross_workload::in_stateless_policy;
use crate::diagnostic::{Action, Certainty, Extent, Finding, Grant, Purpose, Reader, RuleId};
use crate::model::acl::{Direction, Effect};
use crate::model::ports::{PortSet, Protocol};
use crate::needs::named_flows::{self, Flow};
use crate::needs::{Need, Path, Subject, replies};
use crate::reach::{Decision, Side};
use crate::rules::{Check, Rule, Scene};
use crate::text::plain_list;

pub static RULE: Rule = Rule {
    id: RuleId("return-path-missing"),
    default: Action::Deny,
    can_repair: true,
    checks: &[Check::Policy(|subject, reader| in_stateless_policy(subject, reader, true)), Check::Need(|scene, need| Vec::from_iter(check(scene, need))), Check::Policy(before_its_workloads)],
    title: "A peer group's replies are allowed on less than half of the ephemeral range",
    page: "\
A peer group is a set of pods that a policy names as their own peers on restricted ports: ZooKeeper,
etcd, Redis Sentinel. NetworkPolicy lets replies through only while the network plugin remembers the
connection. When it forgets, a reply counts as a new connection to the client's ephemeral port and is
dropped. Nothing is reset, so the connection hangs and the quorum falls.

The rule judges the union of the namespace's policies as they would be after the write, at the
client's ingress and at the server's egress. It denies only what is proved and what the write makes
worse, in the written policy or in a sibling. It warns instead when:

- the finding was there before the write;
- the write is an update that closes nothing, or running pods would be cut off without it;
- only UDP is affected, because gossip protocols often answer to a fixed port;
- an `ipBlock` that may be the pod network might be the way back. `podNetworks` settles that.
  `0.0.0.0/0` is a way back, except on Cilium, and `::/0` alone is doubt;
- the peer has the subject's labels and more. For example, pods `app=db` admit `app=db,job=backup`,
  which may be a mere client. It is still denied if the peer adds only a release's name, or if a
  workload with several replicas has the peer's labels;
- a related policy would be the way back if the pods had more labels. For example, one allows replies
  among `app=zk,zone=a`, and every `app=zk` pod may have that zone. A policy is related if its subject
  and its peer are each empty or share a label with the group.

Fix it with one rule for each failing direction, from the group to itself:

```yaml
ingress:
- from:
  - podSelector: {matchLabels: {app: zookeeper}}
  ports:
  - {protocol: TCP, port: 32768, endPort: 60999}
```

A policy that selects pods isolates them, so the rule must go into a policy that isolates those pods
already. The printed fix picks one that selects just the group, or adds one where that is safe, and says so if
it must use a wider one. It is a real grant, which is why `repair` is not the default. `repair` appends the
rule where the policy selects nothing but the group and already lists the direction, and denies otherwise.
A repaired policy shows as drift in client-side diffs.

The rule helps traffic to pod addresses and headless Services. On AWS a reply through a ClusterIP has
the Service's address as its source, and needs an `ipBlock`. Admin-tier and Cilium policies are judged together with NetworkPolicy. They can supply the way back, and
where they are what closes it the rule only warns.",
};

pub const HARM: &str = "When the network plugin loses connection state, those connections hang.";

fn check(Scene { view, reader }: Scene, need: &Need) -> Option<Finding> {
    need.loses_most().filter(|most| *most > Certainty::No)?;
    let what =
        format!("but replies to {} are dropped at their {}", view.ephemeral, directions(need));
    let mut finding = lost_replies(Scene { view, reader }, need, &what)?.because(HARM);
    if let Some(plugin) = view.network.profile.filter(|own| !own.loses_state) {
        finding = finding.because(format!(
            "{HARM}\n{} is not known to lose it. To make this a warning, set `rules: {{return-path-missing: warn}}` in kube-tether's configuration.",
            plugin.name
        ));
    }
    Some(finding)
}

/// Helm installs a policy before its workloads, and the webhook then has only selectors to go by.
fn before_its_workloads(
    subject @ Subject { view, namespace, .. }: Subject,
    reader: Reader,
) -> Vec<Finding> {
    if reader.is_writer || !view.cluster.knows_workloads(namespace) {
        return Vec::new();
    }
    let flows = named_flows::peer_groups(subject);
    let findings = flows.into_iter().filter(|flow| !flow.needs_workloads).filter_map(|flow| {
        let need = replies::by_selectors(flow.clone())
            .filter(|own| own.loses_most() == Some(Certainty::Yes))?;
        replies::of(flow)
            .is_none_or(|real| real.loses_most() < Some(Certainty::Maybe))
            .then_some(())?;
        let finding = lost_replies(
            Scene { view, reader },
            &need,
            "and only further labels of today's workloads give the replies a way back",
        )?;
        let finding = finding.because(
            "If the policy is applied before those workloads exist, the webhook refuses it.",
        );
        Some(Finding { ceiling: Action::Record, ..finding.certain_if(false) })
    });
    findings.collect()
}

/// What the three rules about replies share. `what` completes the sentence that says who talks to whom.
pub fn lost_replies(Scene { view, reader }: Scene, need: &Need, what: &str) -> Option<Finding> {
    let flow = need.flow.as_ref().filter(|flow| !flow.subject.acl.stateless)?;
    let (worst, [client, server]) =
        (need.loses_most()?, [&flow.client, &flow.server].map(named_flows::Members::group));
    let ports = |least| -> PortSet {
        let lossy = need.paths.iter().filter(|path| path.loses_most() >= Some(least));
        lossy.fold(PortSet::default(), |ports, path| ports.union(&path.connection.traffic.ports()))
    };
    let protocols: String =
        ports(Certainty::No).iter().map(|(protocol, _)| protocol.to_string()).collect();
    let identity = format!(
        "{}/{} {}/{} {protocols}",
        client.namespace, client.pods, server.namespace, server.pods
    );
    let other_kind = shut_sides(need).find_map(beyond_network_policy).unwrap_or_default();
    let doubt =
        if worst == Certainty::Maybe { doubt(need, flow, !other_kind.is_empty()) } else { "" };
    let cause = format!("{}, {what}{doubt}{other_kind}", describe(view, reader, flow));
    let grant = Grant {
        purpose: Purpose::Replies,
        ..Grant::new(server.clone(), client.clone(), ports(Certainty::No))
    };
    let extent = Extent { client: Some(server), server: Some(client), ports: ports(worst) };
    let finding = Finding {
        extent: Some(extent.into()),
        ..Finding::new(identity, need.declared.field, cause)
    };
    let note = Some("This is a real grant: it also allows new connections to those ports.");
    Some(finding.certain_if(worst != Certainty::Maybe).allow("allow the replies", note, [grant]))
}

pub fn directions(need: &Need) -> String {
    let shut = Direction::BOTH
        .into_iter()
        .filter(|own| shut_sides(need).any(|side| side.direction == *own));
    shut.map(Direction::field).collect::<Vec<_>>().join(" and ")
}

fn shut_sides<'n, 'a>(need: &'n Need<'a>) -> impl Iterator<Item = &'n Side<'a>> {
    need.paths.iter().flat_map(|Path { connection, .. }| {
        connection.sides().into_iter().filter(|side| side.sure != connection.traffic.ports())
    })
}

/// Who talks to whom on which ports, as far as the reader may know.
fn describe(view: crate::reach::View, reader: Reader, flow: &Flow) -> String {
    let whom = if flow.is_peer_group() {
        "each other".to_owned()
    } else {
        view.describe(reader, flow.server.namespace, &flow.server.pods)
    };
    let who =
        format!("{} reach {whom}", view.describe(reader, flow.client.namespace, &flow.client.pods));
    let numbers = (!flow.ports.is_empty()).then(|| flow.ports.to_string());
    let names = flow.named_ports.iter().map(|port| format!("{} {}", port.protocol, port.name));
    let ports = numbers.into_iter().chain(names).collect::<Vec<_>>().join(" ");
    if reader.may_read(flow.subject.acl.id) {
        format!("{who} on {}", plain_list(&ports, 48))
    } else {
        who
    }
}

/// Why a loss of most replies is not sure.
fn doubt(need: &Need, flow: &Flow, is_explained: bool) -> &'static str {
    let mut lossy = need.paths.iter().filter(|path| path.loses_most() > Some(Certainty::No));
    if lossy.all(|path| path.connection.traffic.ports().has(Protocol::Udp)) {
        " (UDP may answer to a fixed port)"
    } else if flow.certainty == Certainty::Yes {
        if is_explained { "" } else { " (unless more labels or an ipBlock match)" }
    } else if flow.is_peer_group() && flow.client.pods != flow.subject.acl.subject {
        " (unless the peer is only a client)"
    } else {
        " (the namespace is not known)"
    }
}

/// A remark on a policy of another kind that surely drops some replies, or else on one that we cannot read.
fn beyond_network_policy(side: &Side) -> Option<String> {
    let drops = side.blocker().filter(|own| own.is_sure && !own.acl.is_network_policy());
    let is_opaque = |own: &&Decision| own.effect == Effect::Allow && own.acl.is_opaque();
    match (drops, side.decisions.iter().find(is_opaque)) {
        (Some(own), _) => {
            Some(format!(" ({own} drops {})", plain_list(&own.ports.to_string(), 40)))
        }
        (_, Some(own)) if own.acl.id.name.is_empty() => Some(format!(
            " (unless a {}, which we may not read, allows them)",
            own.acl.id.kind.full_name()
        )),
        (_, own) => Some(format!(" (unless {} allows them)", own?)),
    }
}
