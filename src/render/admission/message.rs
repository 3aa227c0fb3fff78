//! The words of a denial and of a warning.

use std::fmt::Write;

use smallvec::SmallVec;

use crate::config::Config;
use crate::diagnostic::{Fix, Operation, RuleId};
use crate::engine::{Ruling, Verdict};
use crate::model::object::ALLOW_ANNOTATION;
use crate::render::{finding, fix};
use crate::rules;
use crate::text::{plain, without_force_trigger};

/// The API server cuts longer warnings once they add up.
const WARNING_BYTES: usize = 255;
/// With this many, the total stays under the 4096 characters that the API server passes on.
const MOST_WARNINGS: usize = 14;
const MOST_CONNECTIONS: usize = 4;
const MOST_DENIALS_IN_FULL: usize = 10;

pub fn denial(verdict: &Verdict, config: &Config) -> Option<String> {
    verdict.denials().next()?;
    let mut denied: SmallVec<[_; 2]> = verdict.denials().map(|ruling| ruling.rule.id.0).collect();
    denied.sort_by_key(|id| rules::position(RuleId(id)));
    denied.dedup();
    let rules = denied.join(",");
    let mut text = String::with_capacity(1536);
    let mut denials = verdict.denials();
    for ruling in denials.by_ref().take(MOST_DENIALS_IN_FULL) {
        text.extend([ruling.rule.id.0, ": ", &ruling.finding.cause, ".\n"]);
        finding::write_details(&mut text, ruling);
        if !text.ends_with("\n\n") {
            text.push('\n');
        }
    }
    if let more @ 1.. = denials.count() {
        _ = writeln!(text, "And {more} more under {rules}; `kube-tether check` lists them all.");
    }
    if config.allow_annotation {
        text.extend(["To override, add the annotation ", ALLOW_ANNOTATION, ": ", &rules]);
    } else {
        text.extend(["To override, set ", &rules, " to warn in kube-tether's configuration."]);
    }
    Some(match without_force_trigger(&text) {
        std::borrow::Cow::Owned(respelt) => respelt,
        std::borrow::Cow::Borrowed(_) => text,
    })
}

/// Each group is the lines of one finding, which are kept or left out together.
pub fn warnings(groups: impl Iterator<Item = (RuleId, Vec<String>)>) -> Vec<String> {
    let (mut groups, mut warnings) = (groups.peekable(), Vec::new());
    while let Some((rule, lines)) =
        groups.next_if(|(_, lines)| warnings.len() + lines.len() <= MOST_WARNINGS)
    {
        warnings.extend(lines.iter().map(|line| warning(rule, line)));
    }
    if let Some(&(rule, _)) = groups.peek() {
        let more = format!("and {} more warnings; `kube-tether check` lists them", groups.count());
        warnings.push(warning(rule, &more));
    }
    warnings
}

/// A default deny may cut off many connections. A few are named, each rule's first ones first.
pub fn warned<'a>(rulings: impl Iterator<Item = &'a Ruling>) -> Vec<(RuleId, Vec<String>)> {
    let (connections, others): (Vec<_>, Vec<_>) =
        rulings.partition(|own| own.is_about_a_connection);
    let mut turns = std::collections::BTreeMap::<_, usize>::new();
    let mut connections: Vec<_> = connections
        .into_iter()
        .map(|own| {
            let turn = turns.entry(own.rule.id).or_default();
            *turn += 1;
            (*turn, own)
        })
        .collect();
    connections.sort_by_key(|(turn, _)| *turn);
    let is_few = connections.len() <= MOST_CONNECTIONS;
    let lines = |own: &Ruling, with_fix| {
        (own.rule.id, if with_fix { warning_lines(own) } else { vec![headline(own)] })
    };
    let named = connections.iter().take(MOST_CONNECTIONS).map(|(_, own)| lines(own, is_few));
    let count = connections.get(MOST_CONNECTIONS).map(|(_, own)| {
        let more = connections.len() - MOST_CONNECTIONS;
        (own.rule.id, vec![format!("and {more} more blocked; `kube-tether connections --cluster --blocked` lists them all")])
    });
    let mut groups: Vec<_> = others.into_iter().map(|own| lines(own, true)).collect();
    // What could have been a denial comes first.
    let at = groups
        .partition_point(|(rule, _)| rules::find(rule.0).is_some_and(|own| own.default.blocks()))
        .min(1);
    groups.splice(at..at, named.chain(count));
    groups
}

/// `kubectl apply` prints a whole folder's warnings together, so each must name its policy.
fn headline(Ruling { subject, finding, .. }: &Ruling) -> String {
    let (name, cause) = (plain(&subject.name, 63), &finding.cause);
    let is_named = !subject.kind.is_policy()
        || ["policy ", "with this ", "without "].iter().any(|lead| {
            let mention = [lead, &*name].concat();
            cause
                .split(&mention)
                .skip(1)
                .any(|rest| rest.is_empty() || rest.starts_with([' ', ',']))
        });
    if is_named { cause.clone() } else { format!("policy {name}: {cause}") }
}

/// The cause, and the fix where it fits. Prose may be cut short, but a fix never is.
fn warning_lines(ruling: &Ruling) -> Vec<String> {
    let (cause, room) = (headline(ruling), room(ruling.rule.id));
    if ruling.fixes.is_empty() {
        return vec![cause];
    }
    if ruling.fixes.iter().any(Fix::edits_policies) {
        let mut whole = ruling.fixes.iter().filter_map(|one| fix::one_liners(one, &ruling.subject));
        let fitting =
            whole.find(|lines| lines.len() <= 3 && lines.iter().all(|line| line.len() <= room));
        let lines = fitting.unwrap_or_else(|| {
            let is_declared = ruling.rule.id.0.ends_with("-blocked");
            vec![format!(
                "there is a fix; {}",
                if is_declared {
                    "`kube-tether why CLIENT SERVER --cluster` prints it"
                } else {
                    fix::ELSEWHERE
                }
            )]
        });
        return [vec![cause], lines].concat();
    }
    match finding::undo(ruling).map(|command| format!("to undo: {command}")) {
        Some(undo) if cause.len() + 2 + undo.len() <= room => vec![format!("{cause}; {undo}")],
        Some(undo) if undo.len() <= room => vec![cause, undo],
        Some(_) => vec![
            cause,
            "the command that undoes this is too long for a warning; it is in kube-tether's log"
                .to_owned(),
        ],
        None => vec![cause],
    }
}

/// For the warning that tells the writer.
pub fn repaired(fix: &Fix) -> String {
    let operations = fix.edits.iter().flat_map(crate::diagnostic::Edit::operations);
    let parts = operations.filter_map(|operation| match operation {
        Operation::AppendRule(direction, rule) => Some(format!(
            "an {} rule {} its own pods on {}",
            direction.field(),
            direction.peer_field(),
            rule.ports
        )),
        Operation::SetAnnotation { key, value } => Some(format!("{key}={value}")),
        Operation::AddFinalizer(_) => Some("the cleanup finalizer".to_owned()),
        _ => None,
    });
    format!("repaired by adding {}", parts.collect::<Vec<_>>().join(", "))
}

fn room(rule: RuleId) -> usize {
    WARNING_BYTES - rule.0.len() - 2
}

fn warning(rule: RuleId, text: &str) -> String {
    [rule.0, ": ", &plain(text, room(rule))].concat()
}
