use crate::diagnostic::{Action, Edit, FieldPath, Finding, Fix, Operation, Reader, RuleId};
use crate::fix::weigh_entry;
use crate::model::acl::Direction;
use crate::model::kind::Kind;
use crate::model::network::{Profile, Unlisted};
use crate::model::ports::PortSet;
use crate::needs::{Site, Subject};
use crate::rules::{Check, Rule};

pub static RULE: Rule = Rule {
    id: RuleId("rules-ignored"),
    default: Action::Warn,
    can_repair: false,
    checks: &[Check::Policy(check), Check::Policy(too_many_ports), Check::Declaration(Kind::has_acls, dropped_whole)],
    title: "A policy has rules for a direction that `policyTypes` omits",
    page: "\
The API server stores such rules, and by its specification they neither allow nor restrict anything. It
often happens when egress rules are added to a policy whose `policyTypes` was filled in earlier. Cilium,
Antrea and the AWS agent enforce them all the same, and OVN-Kubernetes lets them allow. The message says
so where the plugin is known.

Add the direction to `policyTypes`, or remove the rules. Adding it isolates the pods in that direction, so
it is offered as a fix only where that closes nothing.

On the AWS agent the rule also reports more than 24 port entries for one peer, since the rest are dropped.
It also reports a Cilium or Calico policy that its plugin drops whole, and names the mistake.",
};

fn check(Subject { view, acl, .. }: Subject, _: Reader) -> Vec<Finding> {
    let is_ignored =
        |own: &Direction| acl.entries(*own).is_empty() && !acl.section(*own).entries.is_empty();
    let findings = Direction::BOTH.into_iter().filter(is_ignored).map(|direction| {
        let field = direction.field();
        let cause = match view.network.profile.map(|own| (own.name, own.unlisted_rules)) {
            None | Some((_, Unlisted::Ignored)) => format!("spec.{field} has no effect, because policyTypes omits {direction}"),
            Some((plugin, Unlisted::Allow)) => format!("policyTypes omits {direction}, yet {plugin} enforces spec.{field} as allowances that isolate nothing"),
            Some((plugin, Unlisted::AllowAndIsolate)) => format!("policyTypes omits {direction}, yet {plugin} enforces spec.{field} and isolates the pods"),
        };
        let edit = Edit::of_policy(acl, vec![Operation::Isolate(direction)]);
        let mut fix = Fix::new(format!("list {direction}, which closes nothing here"), vec![edit]);
        acl.section(direction).entries.iter().for_each(|entry| weigh_entry(entry, &mut fix));
        Finding::new(field, FieldPath::Section(direction), cause)
            .because(format!("Listing {direction} isolates the pods, so whatever no policy then allows is dropped."))
            .remedy(fix)
            .advise(format!("If the rules are not wanted, remove spec.{field}."), [])
    });
    findings.collect()
}

fn too_many_ports(Subject { view, namespace, acl }: Subject, _: Reader) -> Vec<Finding> {
    let Some(Profile { name, most_port_entries: Some(most), .. }) = view.network.profile else {
        return Vec::new();
    };
    let mut acls = view.overlapping(namespace, &acl.subject);
    acls.retain(|other| other.is_network_policy() && acl.subject.implies(&other.subject));
    let findings =
        Direction::BOTH.into_iter().filter(|_| acl.is_network_policy()).filter_map(|direction| {
            let index = acl.entries(direction).iter().position(|entry| {
                let all = acls.iter().flat_map(|other| other.entries(direction));
                let shared = all
                    .take_while(|other| view.spend(other.weight() * entry.peers.len().max(1)))
                    .filter(|other| {
                        other.peers.is_empty()
                            || (!entry.peers.is_empty()
                                && entry.peers.iter().all(|peer| other.peers.contains(peer)))
                    });
                shared.flat_map(|other| other.ports.iter()).collect::<PortSet>().iter().len()
                    > *most
            })?;
            let cause = format!(
                "one peer has more than {most} port entries for {}, and the {name} drops the rest",
                direction.field()
            );
            let finding = Finding::new(
                format!("{direction} entries"),
                FieldPath::Rule(direction, index),
                cause,
            );
            Some(finding.advise("Merge ports into ranges with endPort. A range is one entry.", []))
        });
    findings.collect()
}

fn dropped_whole(Site { object, .. }: Site) -> Vec<Finding> {
    let findings = object.policy().and_then(|own| own.item.flaw).map(|flaw| {
        let plugin = if object.id.kind.is_of_calico() { "Calico" } else { "Cilium" };
        let cause = format!("{plugin} drops this whole policy, because {flaw}");
        Finding::new("whole", FieldPath::Object, cause)
            .because("It neither allows nor restricts anything.")
            .advise("Once it is mended, it isolates its pods, so check it again then.", [])
    });
    Vec::from_iter(findings)
}
