//! The reply to a review.

mod message;

use std::collections::BTreeMap;

use base64::Engine;
use serde::Serialize;

use super::patch::json_patch;
use super::spelling::Spelling;
use crate::config::Config;
use crate::diagnostic::{Action, Edit};
use crate::engine::{Ruling, Unfinished, Verdict};
use crate::formats::review::{Review, Write};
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

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip)]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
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
    let response = match hook {
        Hook::Validate | Hook::Connections => validation(review, verdict, config),
        Hook::Mutate => mutation(verdict)?,
    };
    let size = response.status.as_ref().map_or(0, |status| status.message.len() + 512);
    let mut body = Vec::with_capacity(192 + size);
    let response = Response { uid: &review.uid, allowed: response.status.is_none(), ..response };
    body.extend(br#"{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":"#);
    serde_json::to_writer(&mut body, &response)?;
    if let Some(Status { message, is_provisional }) = &response.status {
        let head = if *is_provisional {
            r#","status":{"code":429,"reason":"TooManyRequests","details":{"retryAfterSeconds":1},"message":"#
        } else {
            r#","status":{"code":403,"reason":"Forbidden","message":"#
        };
        body.pop();
        body.extend(head.as_bytes());
        write_json_string(&mut body, message);
        body.extend(b"}}");
    }
    body.push(b'}');
    Ok(body)
}

fn validation(review: &Review, verdict: &Verdict, config: &Config) -> Response<'static> {
    let with_action =
        |action| verdict.rulings.iter().filter(move |ruling| ruling.enforced() == action);
    let unreadable = match &review.write {
        Write::Unreadable(cause) => {
            let rule = match review.id.kind {
                kind if kind.is_policy() => &return_path_missing::RULE,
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
        ..Response::default()
    }
}

fn mutation(verdict: &Verdict) -> serde_json::Result<Response<'static>> {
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
        patch_type: Some("JSONPatch"),
        patch: Some(base64::prelude::BASE64_STANDARD.encode(patch)),
        warnings: message::warnings(told),
        audit_annotations: audit_annotations(verdict.repairs().map(|(ruling, _)| ruling)),
        ..Response::default()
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
