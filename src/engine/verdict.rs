//! The one place where a finding gets its action.

use super::{Change, Context};
use crate::config::{Mode, Origin};
use crate::diagnostic::{Action, Certainty, Finding, Fix, RuleId, Unjudged};
use crate::model::labels::OwnLabels;
use crate::model::object::{Object, ObjectId};
use crate::rules::Rule;
use crate::text::digest;

#[derive(Clone, Default)]
pub struct Verdict {
    pub rulings: Vec<Ruling>,
    /// Every id that the write loses or alters, allowed or not, so that a person can put it back.
    pub id_changes: Vec<IdChange>,
    pub unfinished: Vec<Unfinished>,
    /// Whether a larger budget might prove more fixes.
    pub lacks_proofs: bool,
    /// Whether a denial may not outlast the writes that are still on their way.
    pub is_provisional: bool,
}

#[derive(Clone)]
#[expect(clippy::struct_excessive_bools, reason = "they are independent")]
pub struct Ruling {
    pub rule: &'static Rule,
    /// The object whose change is to blame.
    pub subject: ObjectId,
    pub action: Action,
    pub finding: Finding,
    /// Proved, and best first.
    pub fixes: Vec<Fix>,
    /// A write that does more good than harm may be repaired, and is never refused.
    pub is_harmless: bool,
    /// For a refusal, the state that it leaves.
    pub aftermath: Option<String>,
    /// Whether setting the refusing rules to `repair` would admit the write.
    pub repair_would_admit: bool,
    /// Whether nothing but `mode: audit` keeps it from being a denial.
    pub is_only_audited: bool,
    /// One of perhaps many that the same write blocks.
    pub is_about_a_connection: bool,
}

/// A rule that met its work budget, so that nothing is known.
#[derive(Clone, Debug)]
pub struct Unfinished {
    pub rule: RuleId,
    pub subject: ObjectId,
}

#[derive(Clone, Debug)]
pub struct IdChange {
    pub key: String,
    pub old: String,
    pub new: Option<String>,
}

impl Context<'_> {
    /// With the settings for this object. `labels` are those before and after the write.
    pub(super) fn of(self, id: &ObjectId, [old, new]: [Option<&OwnLabels>; 2]) -> Self {
        let (user, today) = (self.set.user, self.set.today);
        let under = |labels| self.config.override_for(Origin { id, labels, user, today });
        let formerly_under = old.filter(|_| old != new).and_then(|old| under(Some(old)));
        Self { under: under(new.or(old)), formerly_under, ..self }
    }

    pub(super) fn of_change(self, change: &Change) -> Self {
        let versions = change.objects().map_or([None; 2], |step| [step.before(), step.after()]);
        self.of(change.id, versions.map(|own| own.and_then(Object::labels)))
    }

    /// A write that replaces the whole object also drops the label that was meant to guard it.
    fn setting(&self, rule: &Rule) -> Option<Action> {
        let own = self.config.action(rule.id, self.under);
        let former = self.formerly_under.and_then(|entry| entry.rules.get(&rule.id)).copied();
        former.filter(|former| *former > own.unwrap_or(rule.default)).or(own)
    }

    pub(super) fn is_on(&self, rule: &Rule) -> bool {
        self.setting(rule) != Some(Action::Off)
    }

    pub(super) fn is_on_somewhere(&self, rule: &Rule) -> bool {
        self.config.actions_anywhere(rule.id, rule.default).any(|action| action != Action::Off)
    }

    pub(super) fn may_block(&self, rule: &Rule) -> bool {
        self.setting(rule).unwrap_or(rule.default).blocks()
    }

    /// The action, were the finding new and its object not exempt.
    pub(super) fn severity(&self, rule: &Rule, finding: &Finding) -> Action {
        let wanted = self
            .setting(rule)
            .or(finding.default_action)
            .unwrap_or(rule.default)
            .min(finding.ceiling);
        if finding.certainty == Certainty::Yes { wanted } else { wanted.min(Action::Warn) }
    }

    /// `allow` is the value of the object's annotation.
    pub(super) fn rule_on(
        &self,
        subject: &ObjectId,
        allow: Option<&str>,
        rule: &'static Rule,
        finding: Finding,
        is_new: bool,
    ) -> Ruling {
        let allow = allow.filter(|_| self.config.allow_annotation).unwrap_or_default();
        let ceiling = if allow.split(',').any(|name| name.trim() == rule.id.0) {
            Action::Record
        } else if is_new {
            Action::Deny
        } else {
            Action::Warn
        };
        let mut ruling = Ruling {
            rule,
            subject: subject.clone(),
            action: self.severity(rule, &finding).min(ceiling),
            finding,
            fixes: Vec::new(),
            is_harmless: false,
            aftermath: None,
            repair_would_admit: false,
            is_only_audited: false,
            is_about_a_connection: false,
        };
        if self.config.mode == Mode::Audit {
            ruling.is_only_audited = ruling.action == Action::Deny;
            ruling.soften("mode is audit");
        }
        ruling
    }

    pub(super) fn wants_fixes(&self, ruling: &Ruling) -> bool {
        self.set.fixes_from.is_some_and(|least| ruling.action >= least)
    }
}

impl Verdict {
    /// Takes all the rulings on one object.
    pub(super) fn add(&mut self, mut rulings: Vec<Ruling>) {
        let is_mendable =
            |ruling: &Ruling| !ruling.is_refusal() || ruling.automatic_fix().is_some();
        let is_mendable = rulings.iter().all(is_mendable);
        for ruling in &mut rulings {
            ruling.repair_would_admit =
                is_mendable && ruling.enforced() == Action::Deny && ruling.action == Action::Deny;
        }
        if self.rulings.is_empty() {
            self.rulings = rulings;
        } else {
            self.rulings.append(&mut rulings);
        }
    }

    pub fn denials(&self) -> impl Iterator<Item = &Ruling> {
        self.rulings.iter().filter(|ruling| ruling.is_refusal())
    }

    pub fn repairs(&self) -> impl Iterator<Item = (&Ruling, &Fix)> {
        self.rulings.iter().filter_map(|ruling| Some((ruling, ruling.repair()?)))
    }

    pub fn soften(&mut self, reason: &str) {
        self.rulings.iter_mut().for_each(|ruling| ruling.soften(reason));
    }

    pub fn unjudged(&self) -> impl Iterator<Item = Unjudged> {
        self.unfinished.iter().map(|Unfinished { rule, subject }| Unjudged {
            what: subject.to_string(),
            why: format!("{rule} met its work budget on {subject}; split the policy, list fewer values in its selectors, or set the rule to off for it in an override"),
        })
    }
}

impl Unfinished {
    pub const CAUSE: &str = "not judged: the analysis met its work budget";
}

impl Ruling {
    /// The same after lines move or wording changes.
    pub fn fingerprint(&self) -> String {
        let ObjectId { kind, namespace, name } = &self.subject;
        format!(
            "{:016x}",
            digest(&[self.rule.id.0, kind.name(), namespace, name, &self.finding.identity])
        )
    }

    pub fn is_refusal(&self) -> bool {
        self.enforced() == Action::Deny
    }

    /// What validation does. Whatever `repair` could mend has been mended by then.
    pub fn enforced(&self) -> Action {
        match self.action {
            Action::Repair | Action::Deny if self.is_harmless => Action::Warn,
            Action::Repair => Action::Deny,
            other => other,
        }
    }

    /// What becomes of the write, through both hooks.
    pub fn outcome(&self) -> Action {
        if self.repair().is_some() { Action::Repair } else { self.enforced() }
    }

    pub fn repair(&self) -> Option<&Fix> {
        self.automatic_fix().filter(|_| self.action == Action::Repair)
    }

    fn automatic_fix(&self) -> Option<&Fix> {
        self.fixes.iter().find(|fix| fix.is_automatic && self.rule.can_repair)
    }

    /// Lets the write through validation. It may still be repaired.
    pub(super) fn excuse(&mut self, reason: &str) {
        self.is_harmless = true;
        self.finding.cause.extend([" (not denied: ", reason, ")"]);
    }

    /// Turns a denial into a warning, because what it rests on is not known to be so.
    pub(super) fn soften(&mut self, reason: &str) {
        if self.action.blocks() {
            (self.action, self.aftermath, self.repair_would_admit) = (Action::Warn, None, false);
            self.finding.cause = format!("(not denied: {reason}) {}", self.finding.cause);
        }
    }
}
