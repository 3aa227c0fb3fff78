//! The one place where a finding gets its action.

use crate::config::{Action, Config, Origin, RuleId};
use crate::rules::{Finding, Weight};

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub rulings: Vec<Ruling>,
    /// Every id that the write loses or alters, allowed or not, so that a person can put it back.
    pub id_changes: Vec<IdChange>,
    /// Whether any analysis met its budget, even one whose rule is off.
    pub unfinished: bool,
}

#[derive(Clone, Debug)]
pub struct Ruling {
    pub action: Action,
    pub finding: Finding,
}

#[derive(Clone, Debug)]
pub struct IdChange {
    pub key: String,
    pub old: String,
    pub new: Option<String>,
}

impl Verdict {
    /// `allow` is the value of the object's annotation.
    pub(super) fn decide(
        findings: impl Iterator<Item = Finding>,
        config: &Config,
        origin: Origin,
        allow: Option<&str>,
    ) -> Self {
        let allow = allow.filter(|_| config.allow_annotation).unwrap_or_default();
        let mut verdict = Self::default();
        for finding in findings {
            let rule = finding.rule;
            let default = match rule {
                RuleId::ReturnPathCrossWorkload if finding.stateless => Action::Deny,
                _ => rule.default_action(),
            };
            let ceiling = if allow.split(',').any(|name| name.trim() == rule.name()) {
                Action::Record
            } else if finding.weight == Weight::Proved {
                Action::Deny
            } else {
                Action::Warn
            };
            let action = config.action(rule, origin).unwrap_or(default).min(ceiling);
            verdict.unfinished |= finding.weight == Weight::Unfinished;
            if action != Action::Off {
                verdict.rulings.push(Ruling { action, finding });
            }
        }
        verdict
    }

    pub fn denials(&self) -> impl Iterator<Item = &Ruling> {
        self.rulings.iter().filter(|ruling| ruling.action.blocks())
    }

    pub fn repairs(&self) -> impl Iterator<Item = &Ruling> {
        self.rulings.iter().filter(|ruling| ruling.is_repairable())
    }

    /// Turns every denial into a warning, because what it rests on is not known to be so.
    pub fn soften(&mut self, reason: &str) {
        for ruling in self.rulings.iter_mut().filter(|ruling| ruling.action.blocks()) {
            ruling.action = Action::Warn;
            ruling.finding.summary = format!("(not denied: {reason}) {}", ruling.finding.summary);
        }
    }
}

impl Ruling {
    pub fn is_repairable(&self) -> bool {
        self.action == Action::Repair && !self.finding.repairs.is_empty()
    }
}
