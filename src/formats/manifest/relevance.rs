//! What a text may hold, told without parsing it. A repository is mostly other tools' files.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::model::kind::{Content, Kind};

/// What is lost if a text cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stake {
    Nothing,
    /// Workloads and namespaces, which are not judged themselves.
    Workloads,
    Verdicts,
}

static KIND: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(?-u)\bkind["']?[ \t]*:?\s*(?:[&!]\S+\s+)?["']?(\w*)"#).ok());

/// False only where parsing the text could find nothing of ours.
pub fn is_worth_parsing(text: &str) -> bool {
    is_in_wide_units(text)
        || text.contains("podSelector")
        || text.contains("kind")
            && Kind::ALL.iter().any(|kind| *kind != Kind::Release && text.contains(kind.name()))
        || stake(text) > Stake::Nothing
}

/// What UTF-32, or UTF-16 with no mark, looks like once it has been read as kubectl would.
pub fn is_in_wide_units(text: &str) -> bool {
    text.chars().take(8).any(|own| own == '\0')
}

pub fn stake(text: &str) -> Stake {
    let stakes = kinds(text).map(|kind| match kind.row().content {
        _ if kind.is_judged() => Stake::Verdicts,
        Content::Workload | Content::Namespace => Stake::Workloads,
        _ => Stake::Nothing,
    });
    stakes.max().unwrap_or(Stake::Nothing)
}

/// The kinds that the text's documents seem to be, or to list.
pub fn kinds(text: &str) -> impl Iterator<Item = Kind> {
    super::documents(text).into_iter().flat_map(|document| {
        let bytes = document.text.as_bytes();
        let found = KIND.iter().flat_map(|pattern| pattern.captures_iter(bytes));
        let mut named: Vec<_> = found
            .filter_map(|found| {
                let before = document.text.get(..found.get(0)?.start())?;
                let near =
                    before.get(before.floor_char_boundary(before.len().saturating_sub(200))..)?;
                let opening = near.rsplit('\n').next()?;
                let word = document.text.get(found.get(1)?.range())?;
                (!opening.trim_start().starts_with('#')).then_some((opening.is_empty(), word))
            })
            .collect();
        // Inside another object, a `kind` only refers to something.
        let is_other = |(is_top, word): &(bool, &str)| {
            *is_top && !word.ends_with("List") && *word != "Template"
        };
        if named.iter().any(is_other) {
            named.retain(|(is_top, _)| *is_top);
        }
        named.dedup();
        named.into_iter().filter_map(|(_, word)| meant(word.strip_suffix("List").unwrap_or(word)))
    })
}

/// The kind of this name, or the judged one or workload of which it is a slip.
pub fn meant(word: &str) -> Option<Kind> {
    let kinds = || Kind::ALL.iter().copied();
    kinds().find(|kind| kind.name() == word).or_else(|| {
        let word = word.get(..word.floor_char_boundary(40))?.to_ascii_lowercase();
        let slips =
            |kind: &Kind| strsim::damerau_levenshtein(&word, &kind.name().to_ascii_lowercase());
        let most = |kind: &Kind| if kind.is_policy() { 3 } else { kind.name().len() / 4 };
        let meant = kinds()
            .filter(|kind| kind.is_judged() || kind.is_workload() || *kind == Kind::Namespace);
        meant
            .filter(|kind| kind.name().len().abs_diff(word.len()) <= 3)
            .find(|kind| slips(kind) <= most(kind))
    })
}

#[cfg(test)]
mod tests {
    use super::{Stake, stake};

    #[test]
    fn a_broken_text_shows_what_is_at_stake() {
        for (text, expected) in [
            ("{{ if x }}\nkind: NetworkPolicy\n", Stake::Verdicts),
            ("kind: networkpolicy.\n[", Stake::Verdicts),
            ("{\"items\": [{\"kind\":\"Service\",", Stake::Verdicts),
            ("kind: List\nitems:\n- kind: Ingress\n", Stake::Verdicts),
            ("kind: ConfigMap\n---\nkind: Deployment\n", Stake::Workloads),
            ("kind: HTTPRoute\nspec:\n  kind: Service\n", Stake::Nothing),
            ("# kind: NetworkPolicy\nkind: ServiceAccount\n", Stake::Nothing),
            ("hosts: {{ all }}", Stake::Nothing),
        ] {
            assert_eq!(stake(text), expected, "{text}");
        }
    }
}
