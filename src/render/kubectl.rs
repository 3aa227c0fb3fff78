//! Commands to paste. Each is printed whole or not at all.

use super::patch::service_fields;
use crate::diagnostic::{Command, Operation};
use crate::model::kind::Kind;
use crate::model::object::ObjectId;
use crate::text::{is_printable, shell};

/// A longer value would drown its message.
const LONGEST_VALUE: usize = 1024;

pub fn on(verb: &str, id: &ObjectId) -> String {
    let resource = match id.kind {
        Kind::Service => "svc",
        Kind::NetworkPolicy => "networkpolicy",
        Kind::Ingress => "ingress",
        // Istio has a kind of the same name.
        Kind::Gateway => "gateways.gateway.networking.k8s.io",
        other => other.row().plural,
    };
    let mut line = String::with_capacity(256);
    line.extend(["kubectl ", verb, " ", resource, " ", &shell(&id.name)]);
    if id.kind.is_namespaced() {
        line.extend([" -n ", &shell(&id.namespace)]);
    }
    line
}

pub fn command(id: &ObjectId, command: &Command) -> Option<String> {
    match command {
        Command::Describe => Some(on("describe", id)),
        Command::Edit(operations) => edit(id, operations),
        Command::AwaitRemoval(finalizer) => {
            // `kubectl wait` cannot wait for an absence. A failed read must not count as one.
            let (get, name) = (on("get", id), shell(finalizer));
            Some(format!(
                "until held=$({get} -o jsonpath='{{.metadata.finalizers}}') && ! echo \"$held\" | grep -qF {name}; do sleep 2; done"
            ))
        }
    }
}

/// Whether every value can be shown as it is.
pub fn fits(operations: &[Operation]) -> bool {
    operations.iter().all(|operation| match operation {
        Operation::SetAnnotation { value, .. } | Operation::SetLoadBalancerIp(Some(value)) => {
            value.len() <= LONGEST_VALUE
        }
        _ => true,
    })
}

/// Makes the edits to a stored Service.
pub fn edit(id: &ObjectId, operations: &[Operation]) -> Option<String> {
    if !fits(operations) {
        return None;
    }
    let mut line = on("annotate", id) + " --overwrite";
    for operation in operations {
        match operation {
            Operation::SetAnnotation { key, value } if is_printable(value) => {
                line.extend([" ", &shell(key), "=", &shell(value)]);
            }
            Operation::CopyAnnotation { key, from } => {
                let path = format!("{{.metadata.annotations.{}}}", from.replace('.', "\\."));
                line.extend([
                    " ",
                    &shell(key),
                    "=\"$(",
                    &on("get", id),
                    " -o jsonpath=",
                    &shell(&path),
                    ")\"",
                ]);
            }
            Operation::RemoveAnnotation(key) => line.extend([" ", &shell(key), "-"]),
            _ => {
                // A custom resource takes no strategic merge patch.
                let flags = if id.kind == Kind::Gateway { " --type=merge -p " } else { " -p " };
                return Some(
                    [&on("patch", id), flags, &shell(&service_fields(operations).to_json()?)]
                        .concat(),
                );
            }
        }
    }
    Some(line)
}
