use super::service_change::ServiceChange;
use super::{Doc, Finding, Place};
use crate::config::RuleId;

pub const DOC: Doc = Doc {
    title: "An update strips the cleanup finalizer from a live Service",
    body: "\
The cloud controller deletes a balancer only while its finalizer holds the Service. Removing the
finalizer does not wake the controller, so it stays off until something else changes, and a deletion
in that time leaves the balancer behind. `kubectl replace` strips it.

Keep `metadata.finalizers` in what you write, or put it back with the command in the warning.",
};

pub fn check(change: &ServiceChange) -> Vec<Finding> {
    change
        .stripped_finalizers()
        .map(|name| {
            let patch = [r#" -p '{"metadata":{"finalizers":[""#, name, r#""]}}'"#].concat();
            let harm = "with no finalizer, a deletion leaks the balancer; to undo: ";
            let summary = [harm, &change.kubectl("patch"), &patch].concat();
            let advice = ["Fix: keep ", name, " in metadata.finalizers.\n"].concat();
            Finding::new(RuleId::LbFinalizerDropped, Place::Object, summary, advice)
        })
        .collect()
}
