use crate::diagnostic::{Action, FieldPath, Finding, RuleId};
use crate::model::address::{self, Required};
use crate::model::kind::Kind;
use crate::model::workload::MOST_REQUIRED;
use crate::needs::calls::{self, Destination};
use crate::needs::{Site, required};
use crate::reach::View;
use crate::rules::{Check, Rule, blocked};
use crate::text::{plain, plain_list};

pub static RULE: Rule = Rule {
    id: RuleId("required-connection-blocked"),
    default: Action::Deny,
    can_repair: false,
    checks: &[
        Check::Need(|scene, need| {
            let finding = blocked::finding(scene, need, "the workload").map(|own| own.certain_if(need.unseen.is_none()));
            Vec::from_iter(finding.map(|own| own.because("The workload declares that it must have this connection.").advise(ORDER, [])))
        }),
        Check::Declaration(Kind::is_workload, flaws),
        Check::Declaration(Kind::is_workload, lost_pods),
    ],
    title: "Policies block a connection that a workload requires",
    page: "\
Some addresses live in code or in a Secret, and some connections must never be closed. A workload can
list them in an annotation, on itself or on its pod template.

```yaml
metadata:
  annotations:
    kube-tether.io/connects-to: \"db:5432, cache.data:6379\"
```

Each entry is a Service's name as the pod would resolve it, and the Service's port, by number or by name.
Add `/udp` for UDP. An entry that is malformed, or that names no Service or none of its ports, draws a warning.

The rule denies only a write after which policies block a connection that was open. That may be a policy's
creation, update or deletion, or a change of pod labels, of a Service or of a Namespace's labels. A new workload
whose connection is closed already draws a warning. So does a Service that loses the port or all its pods,
since the next object of the same apply may mend that. Deleting a namespace is never held up.

So apply the allowances before a default deny, and allow a new label before the pods take it. To close
the connection for good, take the entry out first.",
};

const ORDER: &str = "If another policy is to allow it, apply that one first. To close it for good, first take it out of the annotation.";
const FORM: &str =
    "Write each entry as SERVICE:PORT or SERVICE.NAMESPACE:PORT, with commas between them.";

fn flaws(Site { view, object }: Site) -> Vec<Finding> {
    let entries = object.workload().map_or([].as_slice(), |own| own.item.required());
    let flaws = entries.iter().zip(1..).filter_map(|(entry, number)| {
        let flaw = match entry {
            _ if number > MOST_REQUIRED => "and those after it are past the limit".to_owned(),
            Some(entry) => flaw(view, &object.id.namespace, entry)?,
            // It may be a URL with a password, so it is not quoted.
            None => "is malformed".to_owned(),
        };
        let identity = entry
            .as_ref()
            .map_or_else(|| format!("entry {number}"), |own| format!("{} {flaw}", own.host));
        let cause =
            format!("entry {number} of kube-tether.io/connects-to {flaw}, so it guards nothing");
        Some(
            Finding {
                ceiling: Action::Warn,
                ..Finding::new(identity, FieldPath::Annotations, cause)
            }
            .advise(if entry.is_some() { "Correct the entry or the Service." } else { FORM }, []),
        )
    });
    flaws.collect()
}

fn lost_pods(Site { view, object }: Site) -> Vec<Finding> {
    let entries = object.workload().map_or([].as_slice(), |own| own.item.required());
    let findings = entries.iter().flatten().filter_map(|entry| {
        let Destination::Service(service, _) =
            calls::resolve(view, &entry.host, &object.id.namespace)?
        else {
            return None;
        };
        let (home, selector) = (&service.id.namespace, &service.item.routing.as_ref()?.selector);
        (view.cluster.knows_workloads(home) && !view.has_pods(home, selector)).then_some(())?;
        let cause = format!(
            "which requires Service {}, the selector now matches no workload",
            plain(&service.id.name, 63)
        );
        let finding =
            Finding::new(format!("{} has no pods", entry.host), FieldPath::Annotations, cause);
        Some(Finding { ceiling: Action::Warn, needs_a_service_edit: true, ..finding })
    });
    findings.collect()
}

fn flaw(view: View, own: &str, entry: &Required) -> Option<String> {
    let host = plain(&entry.host, 100);
    let Some(Destination::Service(service, _)) = calls::resolve(view, &entry.host, own) else {
        // A namespace of which nothing was read may well have it.
        let is_unread = |home| {
            !view.cluster.coverage.has(Kind::Service, home)
                || (view.cluster.coverage.is_of_files()
                    && view.cluster.count(Kind::Service, home) == 0
                    && home != own)
        };
        let reading = address::readings(&entry.host, own)
            .last()
            .filter(|own| own.pod.is_none() || address::is_qualified(&entry.host));
        return (!reading.is_some_and(|own| is_unread(own.namespace)))
            .then(|| format!("names {host}, which is no Service"));
    };
    let routing = service.item.routing.as_deref()?;
    let has_port = required::address(entry, routing).is_some_and(|own| {
        routing.is_headless || !calls::ports_for(routing, own.port, own.protocol).is_empty()
    });
    let listed: crate::model::ports::PortSet =
        routing.ports.iter().map(|own| (own.protocol, own.number)).collect();
    (!has_port).then(|| {
        format!(
            "names a port that Service {host} lacks (it has {})",
            plain_list(&listed.to_string(), 60)
        )
    })
}
