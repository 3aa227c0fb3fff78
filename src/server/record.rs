//! What an answered review leaves behind: log lines, metrics, Events and notes for later.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::refusals::Refusals;
use crate::controllers::events::{Event, Reason};
use crate::controllers::ledger::Ledger;
use crate::diagnostic::Action;
use crate::engine::{IdChange, Ruling, Unfinished, Verdict};
use crate::formats::review::{Review, Write};
use crate::ledger::Deed;
use crate::model::object::ObjectId;
use crate::render::admission::Hook;
use crate::render::finding;
use crate::rules::service::lb_id_dropped;
use crate::telemetry::metrics::Metrics;
use crate::text::plain;

const MOST_LINES: usize = 20;
const LONGEST_FIELD: usize = 512;

/// Where a review leaves its mark in a cluster. With none, refusals stay in memory.
#[derive(Default)]
pub struct Outlets {
    pub events: Option<mpsc::Sender<Event>>,
    pub ledger: Option<Arc<Ledger>>,
    pub refusals: Refusals,
}

pub struct Answered<'a> {
    pub hook: Hook,
    pub review: &'a Review<'a>,
    pub verdict: &'a Verdict,
}

impl Answered<'_> {
    pub async fn record(&self, metrics: &Metrics, outlets: &Outlets) {
        let acted = self.rulings().find(|(action, _)| action.blocks());
        let outcome = match acted {
            Some((Action::Repair, _)) => "repaired",
            Some(_) => "denied",
            None => "admitted",
        };
        metrics.reviews.get_or_create(&[("hook", self.hook.into()), ("outcome", outcome)]).inc();
        for (action, ruling) in self.rulings() {
            metrics.count_verdict(ruling.rule.id, action);
        }
        for one in self.verdict.unfinished.iter().filter(|_| self.hook != Hook::Mutate) {
            metrics.count_verdict(one.rule, Action::Warn);
        }
        self.log(outcome);
        if let Some(((action, ruling), queue)) =
            acted.zip(outlets.events.as_ref()).filter(|_| !self.review.dry_run)
            && queue.try_send(self.event(action, ruling)).is_err()
        {
            metrics.events.get_or_create(&[("outcome", "dropped")]).inc();
        }
        let Review { id, user, write, dry_run, .. } = self.review;
        let (Write::Service { old: Some(old), new }, Hook::Validate, false) =
            (write, self.hook, dry_run)
        else {
            return;
        };
        match (acted, outlets.ledger.as_ref().zip(old.uid.as_deref())) {
            (Some(_), _) if new.is_some() => outlets.refusals.record_update(id, user).await,
            (None, Some((ledger, uid))) if uid.len() <= LONGEST_FIELD => {
                let lost = self
                    .verdict
                    .id_changes
                    .iter()
                    .filter(|change| change.old.len() <= LONGEST_FIELD);
                let lost =
                    lost.map(|own| Deed::TookId { key: own.key.clone(), id: own.old.clone() });
                for deed in lost.chain(ledger.deed(id, user, old, new.as_deref())) {
                    ledger.attribute(id, uid, deed, plain(user, LONGEST_FIELD).into_owned());
                }
            }
            _ => {}
        }
    }

    /// Each with what this hook did about it. Validation sees every write again, so mutation
    /// reports only what it changed.
    fn rulings(&self) -> impl Iterator<Item = (Action, &Ruling)> {
        self.verdict.rulings.iter().filter_map(|ruling| match self.hook {
            Hook::Validate | Hook::Connections => Some((ruling.enforced(), ruling)),
            Hook::Mutate => ruling.repair().map(|_| (Action::Repair, ruling)),
        })
    }

    fn log(&self, outcome: &str) {
        let Self { hook, review, verdict } = *self;
        let unjudged = match &review.write {
            Write::Unreadable(cause) => Some(&**cause),
            _ => verdict.unfinished.first().map(|_| Unfinished::CAUSE),
        };
        if verdict.rulings.is_empty() && verdict.id_changes.is_empty() && unjudged.is_none() {
            return;
        }
        let fields = [&*review.uid, &review.id.namespace, &review.id.name, &review.user]
            .map(|field| plain(field, LONGEST_FIELD));
        let [uid, namespace, name, user] = fields.each_ref().map(|field| &**field);
        let (kind, dry_run) = (review.id.kind.name(), review.dry_run);
        if let Some(cause) = unjudged {
            let cause = &*plain(cause, LONGEST_FIELD);
            tracing::warn!(uid, namespace, name, user, cause, "not judged");
        }
        for (action, ruling) in self.rulings().take(MOST_LINES) {
            // A refused write leaves nothing to undo.
            let undo = (outcome == "admitted").then(|| finding::undo(ruling)).flatten();
            let (rule, action, finding) =
                (ruling.rule.id.0, <&str>::from(action), &*ruling.finding.cause);
            tracing::info!(
                message = outcome,
                uid,
                kind,
                namespace,
                name,
                user,
                dry_run,
                rule,
                action,
                finding,
                undo
            );
        }
        // A refused or repaired drop loses nothing, and its line above has the id.
        let is_told =
            || self.rulings().any(|(a, r)| a.blocks() && r.rule.id == lb_id_dropped::RULE.id);
        if hook == Hook::Validate && !is_told() {
            for IdChange { key, old, new } in &verdict.id_changes {
                let old_id = &*plain(old, LONGEST_FIELD);
                let new_id = new.as_deref().map(|id| plain(id, LONGEST_FIELD));
                let new_id = new_id.as_deref();
                tracing::info!(
                    uid,
                    namespace,
                    name,
                    user,
                    dry_run,
                    key,
                    old_id,
                    new_id,
                    outcome,
                    "load balancer id changed"
                );
            }
        }
    }

    fn event(&self, action: Action, ruling: &Ruling) -> Event {
        let Review { id: ObjectId { kind, namespace, name }, user, write, .. } = self.review;
        let short = |text: &str| plain(text, 253).into_owned();
        let (reason, done) = match action {
            Action::Repair => (Reason::Repaired, "repaired"),
            _ => (Reason::Denied, "denied"),
        };
        Event {
            kind: *kind,
            namespace: short(namespace),
            name: short(name),
            uid: match write {
                Write::Service { old: Some(old), .. } => old.uid.as_deref().map(short),
                _ => None,
            },
            reason,
            message: format!(
                "{}: {done} a write by {}: {}",
                ruling.rule.id,
                short(user),
                ruling.finding.cause
            ),
        }
    }
}
