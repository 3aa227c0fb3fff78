//! The reply to a review.

mod message;

use std::collections::BTreeMap;

use base64::Engine;

use super::patch::json_patch;
use super::spelling::Spelling;
use crate::config::Config;
use crate::diagnostic::{Action, Edit};
use crate::engine::{Ruling, Unfinished, Verdict};
use crate::formats::review::{Review, Write};
use crate::model::kind::Kind;
use crate::rules::policy::{connection_blocked, return_path_missing};
use crate::rules::service::lb_id_dropped;
use crate::text::{plain, write_json_string};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Hook {
    Validate,
    Mutate,
    /// Validates what a write does to connections, and nothing else.
    Connections,
}

#[derive(Default)]
struct Response {
    status: Option<Status>,
    /// In base64.
    patch: Option<String>,
    warnings: Vec<String>,
    audit_annotations: BTreeMap<&'static str, String>,
}

/// Never 409 or 422: on those, `--force` in kubectl, Argo CD and Flux deletes the object.
struct Status {
    message: String,
    /// The API server passes a delay on as `Retry-After`, and its clients then send the write again.
    is_provisional: bool,
}

pub fn respond(
    hook: Hook,
    review: &Review,
    verdict: &Verdict,
    config: &Config,
) -> serde_json::Result<Vec<u8>> {
    let Response { status, patch, warnings, audit_annotations } = match hook {
        Hook::Validate | Hook::Connections => validation(review, verdict, config),
        Hook::Mutate => mutation(verdict)?,
    };
    let size = status.as_ref().map_or(0, |status| status.message.len() + 512);
    let mut body = Vec::with_capacity(192 + size);
    body.extend(
        br#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{"uid":"#,
    );
    write_json_string(&mut body, &review.uid);
    body.extend(
        if status.is_none() { r#","allowed":true"# } else { r#","allowed":false"# }.as_bytes(),
    );
    if let Some(patch) = &patch {
        body.extend(br#","patchType":"JSONPatch","patch":"#);
        write_json_string(&mut body, patch);
    }
    for (index, warning) in warnings.iter().enumerate() {
        body.extend(if index == 0 { r#","warnings":["# } else { "," }.as_bytes());
        write_json_string(&mut body, warning);
    }
    if !warnings.is_empty() {
        body.push(b']');
    }
    if !audit_annotations.is_empty() {
        body.extend(br#","auditAnnotations":"#);
        serde_json::to_writer(&mut body, &audit_annotations)?;
    }
    if let Some(Status { message, is_provisional }) = &status {
        let head = if *is_provisional {
            r#","status":{"code":429,"reason":"TooManyRequests","details":{"retryAfterSeconds":1},"message":"#
        } else {
            r#","status":{"code":403,"reason":"Forbidden","message":"#
        };
        body.extend(head.as_bytes());
        write_json_string(&mut body, message);
        body.push(b'}');
    }
    body.extend(b"}}");
    Ok(body)
}

fn validation(review: &Review, verdict: &Verdict, config: &Config) -> Response {
    let with_action =
        |action| verdict.rulings.iter().filter(move |ruling| ruling.enforced() == action);
    let unreadable = match &review.write {
        Write::Unreadable(cause) => {
            let rule = match review.id.kind {
                Kind::NetworkPolicy => &return_path_missing::RULE,
                kind if crate::model::service::Holder::of(kind).is_some() => &lb_id_dropped::RULE,
                _ => &connection_blocked::RULE,
            };
            Some((rule.id, vec![format!("not judged: {cause}")]))
        }
        _ => None,
    };
    if verdict.rulings.is_empty() && verdict.unfinished.is_empty() && unreadable.is_none() {
        return Response::default();
    }
    let unfinished =
        verdict.unfinished.iter().map(|one| (one.rule, vec![Unfinished::CAUSE.to_owned()]));
    let warned = message::warned(with_action(Action::Warn)).into_iter();
    let warnings = message::warnings(unreadable.into_iter().chain(unfinished).chain(warned));
    let denial = message::denial(verdict, config);
    Response {
        status: denial.map(|message| Status { message, is_provisional: verdict.is_provisional }),
        warnings,
        audit_annotations: audit_annotations(with_action(Action::Record)),
        patch: None,
    }
}

fn mutation(verdict: &Verdict) -> serde_json::Result<Response> {
    let edits = || verdict.repairs().flat_map(|(_, fix)| &fix.edits);
    let Some(Edit::Patch { containers, .. }) = edits().next() else {
        return Ok(Response::default());
    };
    let mut operations = Vec::new();
    for operation in edits().flat_map(Edit::operations) {
        if !operations.contains(&operation) {
            operations.push(operation);
        }
    }
    let patch = serde_json::to_vec(&json_patch(Spelling::default(), *containers, operations))?;
    let told =
        verdict.repairs().map(|(ruling, fix)| (ruling.rule.id, vec![message::repaired(fix)]));
    Ok(Response {
        patch: Some(base64::prelude::BASE64_STANDARD.encode(patch)),
        warnings: message::warnings(told),
        audit_annotations: audit_annotations(verdict.repairs().map(|(ruling, _)| ruling)),
        status: None,
    })
}

/// The first finding of each rule.
fn audit_annotations<'a>(
    rulings: impl Iterator<Item = &'a Ruling>,
) -> BTreeMap<&'static str, String> {
    let mut annotations = BTreeMap::new();
    for Ruling { rule, action, finding, .. } in rulings {
        annotations
            .entry(rule.id.0)
            .or_insert_with(|| format!("{action}: {}", plain(&finding.cause, 512)));
    }
    annotations
}
