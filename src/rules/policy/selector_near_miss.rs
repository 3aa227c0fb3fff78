use crate::diagnostic::{Action, Certainty, FieldPath, Finding, Reader, RuleId};
use crate::model::acl::Direction;
use crate::model::kind::Kind;
use crate::model::labels::NAMESPACE_NAME_LABEL;
use crate::model::object::Stored;
use crate::model::platform::PLATFORM;
use crate::model::ports::Protocol;
use crate::model::selector::Selector;
use crate::model::workload::Workload;
use crate::needs::named_flows::{NamedPeer, all_peers};
use crate::needs::{Site, Subject, addresses, dns};
use crate::reach::near_miss;
use crate::rules::{Check, Rule};
use crate::text::plain;

pub static RULE: Rule = Rule {
    id: RuleId("selector-near-miss"),
    default: Action::Warn,
    can_repair: false,
    checks: &[Check::Policy(check)],
    title: "A selector matches no workload, and would with one small difference",
    page: "\
A selector that matches nothing is often right, because the pods are deployed elsewhere or later. So the
rule speaks only when it can name what was meant:

- a label's key or value is one letter, or a matter of case or hyphens, away from a workload's,
  or from a namespace's where there are at most 100 of those;
- the labels are on the controller itself and not on its pods;
- a peer has no `namespaceSelector`, and its pods are in exactly one other namespace;
- a missing dash has joined a `podSelector` for pods of this namespace to a `namespaceSelector` for another;
- a namespace is asked for by a `name` label that it lacks.

Names that differ in a digit or a short suffix are taken for siblings. A guess is no reason to grant
access, so there is no fix.",
};

fn check(subject @ Subject { view, namespace, acl }: Subject, reader: Reader) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !subject.is_placed() || !reader.may_read(acl.id) {
        return findings;
    }
    let has_policy = |meant| {
        let mut others =
            view.cluster.within(namespace, Kind::is_policy).into_iter().flat_map(Stored::acls);
        others.any(|other| names(&other.subject, meant))
    };
    if let Some((_, difference)) = near_miss::in_namespace(view, namespace, &acl.subject)
        .filter(|(meant, _)| !has_policy(*meant))
    {
        let cause = format!("there are no {}, and {difference}", reader.pods(&acl.subject));
        findings.push(
            Finding::new(acl.subject.to_string(), FieldPath::Object, cause)
                .because("The policy applies to no pod."),
        );
    }
    let knows_workloads = view.cluster.knows_workloads(namespace);
    let peers = all_peers(&acl).filter(|own| knows_workloads || own.namespaces.is_some());
    for peer @ NamedPeer { direction, index, entry, .. } in peers {
        let is_for_lookups =
            direction == Direction::Egress && entry.ports.lists(Protocol::Udp, dns::PORT);
        if let Some(cause) =
            (!is_for_lookups && view.spend(8)).then(|| missed_by(subject, reader, peer)).flatten()
        {
            let field = FieldPath::of_entry(&acl, direction, index);
            findings.push(
                Finding::new(format!("{direction} {cause}"), field, cause)
                    .because("That peer allows nothing."),
            );
        }
    }
    findings
}

fn missed_by(
    subject @ Subject { view, namespace, acl }: Subject,
    reader: Reader,
    peer: NamedPeer,
) -> Option<String> {
    let NamedPeer { pods: wanted, namespaces, .. } = peer;
    if let Some(selector) = namespaces
        && let Some(text) = near_miss::of_namespace(view, selector)
            .or_else(|| near_miss::of_namespace_label(view, selector))
    {
        return Some(format!("no namespace has {}, and {text}", plain(&selector.to_string(), 64)));
    }
    if let Some(cause) = joined(subject, reader, peer) {
        return Some(cause);
    }
    let home = match namespaces.map(Selector::as_labels).as_ref().map(Option::as_deref) {
        None => namespace,
        Some(Some([(NAMESPACE_NAME_LABEL, name)])) => name,
        Some(_) => return None,
    };
    if let Some((meant, difference)) = near_miss::in_namespace(view, home, wanted) {
        let is_named_too = acl.selectors().any(|other| names(other, meant));
        return (!is_named_too)
            .then(|| format!("there are no {}, and {difference}", reader.pods(wanted)));
    }
    view.has_pods(namespace, &acl.subject).then_some(())?;
    let looks_elsewhere = all_peers(&acl)
        .any(|other| view.spend(1) && other.namespaces.is_some() && other.pods == wanted);
    let home = (!looks_elsewhere).then(|| near_miss::only_elsewhere(view, namespace, wanted))??;
    Some(format!(
        "{} are in namespace {}, and a peer without a namespaceSelector looks only in its own",
        reader.pods(wanted),
        plain(home, 63)
    ))
}

/// Without its dash, a podSelector joins the namespaceSelector before it, and looks only there.
fn joined(
    subject @ Subject { view, namespace, acl }: Subject,
    reader: Reader,
    peer: NamedPeer,
) -> Option<String> {
    let wanted = peer.namespaces.filter(|own| {
        peer.pods.names_pods() && view.namespace_matches(namespace, own) == Certainty::No
    })?;
    let (own, homes) = (view.pods(namespace, peer.pods), peer.homes(view, namespace)?);
    let meant = own
        .first()?
        .workload()
        .filter(|_| homes.iter().all(|home| !view.has_pods(home, peer.pods)))?;
    let is_named_too = all_peers(&acl).any(|other| {
        other.direction == peer.direction
            && other.is_in(view, namespace) > Certainty::No
            && other.pods.selects(&meant.labels)
    });
    // Pods that are not known may have the same labels. Then only a call that is blocked shows the slip.
    let is_call_blocked = || {
        let ends = [own.clone(), view.pods(namespace, &acl.subject)];
        let [clients, servers] = if peer.direction == Direction::Ingress {
            [&ends[0], &ends[1]]
        } else {
            [&ends[1], &ends[0]]
        };
        let sites = clients.iter().filter_map(|pod| view.cluster.get(pod.workload()?.id));
        let mut needs =
            sites.flat_map(|object| (addresses::SOURCE.find)(Site { view: subject.view, object }));
        needs.any(|need| {
            need.blocked(view)
                .and_then(|own| own.server.pod())
                .is_some_and(|pod| servers.iter().any(|own| own.labels == pod.labels))
        })
    };
    let is_well_known = || {
        homes.iter().all(|home| {
            PLATFORM.infrastructure_namespaces.iter().any(|own| own == home)
                && !PLATFORM.is_proxy(&meant.labels)
                && !PLATFORM.is_scraper(&meant.labels)
        })
    };
    (!is_named_too && (homes.iter().all(|home| view.cluster.knows_workloads(home)) || is_well_known() || is_call_blocked())).then(|| {
        format!(
            "{} are in this namespace, and the peer looks for them only in namespaces {}; is a dash missing before podSelector?",
            reader.pods(peer.pods),
            plain(&wanted.to_string(), 64)
        )
    })
}

fn names(selector: &Selector, workload: Stored<Workload>) -> bool {
    selector.names_pods() && selector.selects(&workload.labels)
}
