//! A field of a policy that the API server would not know.

use serde_json::Value;

use super::flaw::Flaw;
use super::node::Node;
use crate::formats::objects::{self, policy::PolicyObject};
use crate::model::kind::{Content, Kind};
use crate::text::nearest;

/// What a policy may hold beside the fields that we read. `status` is in files from old clusters.
const UNREAD_FIELDS: [&str; 3] = ["apiVersion", "kind", "status"];
const UNREAD_METADATA: [&str; 12] = [
    "namespace",
    "uid",
    "finalizers",
    "deletionTimestamp",
    "generateName",
    "selfLink",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "ownerReferences",
    "managedFields",
];
const POLICY_FIELDS: [&str; 24] = [
    "metadata",
    "name",
    "namespace",
    "labels",
    "annotations",
    "spec",
    "podSelector",
    "policyTypes",
    "ingress",
    "egress",
    "from",
    "to",
    "ports",
    "port",
    "endPort",
    "protocol",
    "namespaceSelector",
    "ipBlock",
    "cidr",
    "except",
    "matchLabels",
    "matchExpressions",
    "operator",
    "values",
];

/// Of the other kinds. A slip in any of these changes who is let in.
const TIER_FIELDS: [&str; 23] = [
    "endpointSelector",
    "enableDefaultDeny",
    "ingressDeny",
    "egressDeny",
    "fromEndpoints",
    "toEndpoints",
    "fromEntities",
    "toEntities",
    "fromCIDR",
    "toCIDR",
    "fromCIDRSet",
    "toCIDRSet",
    "toFQDNs",
    "toServices",
    "toPorts",
    "priority",
    "subject",
    "namespaces",
    "pods",
    "networks",
    "portNumber",
    "portRange",
    "namedPort",
];
const CALICO_FIELDS: [&str; 15] = [
    "selector",
    "notSelector",
    "serviceAccountSelector",
    "serviceAccounts",
    "services",
    "source",
    "destination",
    "action",
    "types",
    "order",
    "tier",
    "nets",
    "notNets",
    "notPorts",
    "notProtocol",
];
/// Fields of those kinds that we pass over, and that look like one of ours.
const UNREAD_TIER_FIELDS: [&str; 3] = ["labels", "nodes", "log"];

pub fn find(kind: Kind, node: &Node, json: &Value) -> Option<Flaw> {
    match kind.row().content {
        Content::Policy => first_path(json).map(|path| misspelling(node, &path, &[])),
        Content::TierPolicy => {
            first_slip(kind, json).map(|path| misspelling(node, &path, own_fields(kind)))
        }
        _ => None,
    }
}

fn own_fields(kind: Kind) -> &'static [&'static str] {
    if kind.is_of_calico() { &CALICO_FIELDS } else { &TIER_FIELDS }
}

/// These kinds keep gaining fields, so only one that is near a known name, or in a selector, is a mistake.
fn first_slip(kind: Kind, json: &Value) -> Option<Vec<String>> {
    let mut slip = None;
    let mut note = |ignored: serde_ignored::Path| {
        let path = steps(&ignored);
        let names: Vec<_> =
            path.iter().map(String::as_str).filter(|step| step.parse::<usize>().is_err()).collect();
        let (["spec" | "specs", ..], [.., parent, field]) = (names.as_slice(), names.as_slice())
        else {
            return;
        };
        let is_in_selector = parent.ends_with("Selector")
            || parent.ends_with("Endpoints")
            || *parent == "namespaces";
        let is_near = |known: &&str| strsim::damerau_levenshtein(known, field) <= field.len() / 5;
        let is_whole_field = path.last().is_some_and(|last| last == field);
        if is_whole_field
            && (is_in_selector
                || (!UNREAD_TIER_FIELDS.contains(field)
                    && POLICY_FIELDS.iter().chain(own_fields(kind)).any(is_near)))
        {
            slip.get_or_insert(path);
        }
    };
    _ = objects::tier_policy(kind, serde_ignored::Deserializer::new(json, &mut note));
    slip
}

fn misspelling(node: &Node, path: &[String], more: &[&'static str]) -> Flaw {
    let typed = path.last().map_or("", String::as_str);
    let hint = match nearest(typed, more.iter().copied().chain(POLICY_FIELDS)) {
        Some(same) if same == typed => "it does not belong here; check the indentation".to_owned(),
        meant => format!("did you mean `{}`?", meant.unwrap_or_default()),
    };
    (node.line_of(path), format!("unknown field `{}`: {hint}", path.join(".")))
}

fn first_path(json: &Value) -> Option<Vec<String>> {
    let mut unknown = None;
    _ = serde_ignored::deserialize::<_, _, PolicyObject>(json, |ignored| {
        let path = steps(&ignored);
        let is_known = match path.as_slice() {
            [field] => UNREAD_FIELDS.contains(&field.as_str()),
            [parent, field] => parent == "metadata" && UNREAD_METADATA.contains(&field.as_str()),
            [parent, map, _] => parent == "metadata" && map == "annotations",
            _ => false,
        };
        if !is_known {
            unknown.get_or_insert(path);
        }
    });
    unknown
}

fn steps(path: &serde_ignored::Path) -> Vec<String> {
    use serde_ignored::Path;
    let (parent, step) = match path {
        Path::Root => return Vec::new(),
        Path::Seq { parent, index } => (parent, Some(index.to_string())),
        Path::Map { parent, key } => (parent, Some(key.clone())),
        Path::Some { parent }
        | Path::NewtypeStruct { parent }
        | Path::NewtypeVariant { parent } => (parent, None),
    };
    steps(parent).into_iter().chain(step).collect()
}
