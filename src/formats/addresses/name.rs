//! What a setting's name says of its value.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use serde::Deserialize;

type Words = HashSet<String, rustc_hash::FxBuildHasher>;

/// A test reads the table, so the default is never used.
pub static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| {
    crate::model::table::read(include_str!("vocabulary.yaml")).unwrap_or_default()
});

const LONGEST: usize = 200;

/// `vocabulary.yaml` says what each field means.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Vocabulary {
    hosts: Words,
    ports: Words,
    qualifiers: Words,
    secrets: Words,
    uncalled: Words,
    enabling: Words,
    disabling: Words,
    pub commands: Words,
    pub local_commands: Words,
    pub prefixes: Vec<String>,
    pub opaque_schemes: Words,
    pub files: Words,
    pub unread_files: Words,
    pub usual_ports: HashMap<String, u16, rustc_hash::FxBuildHasher>,
}

/// Words in lower case, with a space between them.
#[derive(Clone, Default)]
pub struct Name(String);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Host,
    Port,
    /// Its value is not to be read.
    Unread,
    Other,
}

impl Name {
    pub fn new(key: &str) -> Self {
        Self::default().then(key)
    }

    /// The name of a key within this one.
    pub fn then(&self, key: &str) -> Self {
        let (mut words, mut last) =
            (String::with_capacity(self.0.len() + key.len().min(LONGEST) + 8), b' ');
        words.push_str(&self.0);
        for byte in key.bytes().take(LONGEST.saturating_sub(self.0.len())) {
            let begins_word = !last.is_ascii_alphanumeric()
                || (last.is_ascii_lowercase() && byte.is_ascii_uppercase());
            if byte.is_ascii_alphanumeric() {
                if begins_word && !words.is_empty() {
                    words.push(' ');
                }
                words.push(byte.to_ascii_lowercase().into());
            }
            last = byte;
        }
        // PGHOST and MYSQLPORT are two words each.
        let (_, word) = last_word(&words);
        if let Some(product) = word.strip_suffix("host").or(word.strip_suffix("port"))
            && (product == "db" || VOCABULARY.usual_ports.contains_key(product))
        {
            words.insert(words.len() - 4, ' ');
        }
        Self(words)
    }

    pub fn role(&self) -> Role {
        let Vocabulary { hosts, ports, secrets, uncalled, .. } = &*VOCABULARY;
        let is_secret = || self.ending(secrets).is_some() || self.0.contains("password");
        match () {
            () if has_phrase(&self.0, uncalled) => Role::Unread,
            () if self.ending(hosts).is_some() => Role::Host,
            () if is_secret() => Role::Unread,
            () if self.ending(ports).is_some() => Role::Port,
            () => Role::Other,
        }
    }

    /// What the names of a host and of its port share.
    pub fn stem(&self) -> [&str; 2] {
        let around = self.ending(&VOCABULARY.hosts).or_else(|| self.ending(&VOCABULARY.ports));
        around.unwrap_or([&self.0, ""])
    }

    pub fn usual_port(&self) -> Option<u16> {
        self.0.rsplit(' ').find_map(|word| VOCABULARY.usual_ports.get(word)).copied()
    }

    /// The feature that this setting switches off with this value.
    pub fn switched_off(&self, value: &str) -> Option<Self> {
        let is = |words: [&str; 4]| words.iter().any(|own| own.eq_ignore_ascii_case(value));
        let switches = match () {
            () if is(["false", "0", "no", "off"]) => &VOCABULARY.enabling,
            () if is(["true", "1", "yes", "on"]) => &VOCABULARY.disabling,
            () => return None,
        };
        let at_end = self.0.rsplit_once(' ').filter(|(_, last)| switches.contains(*last));
        let at_start = || self.0.split_once(' ').filter(|(first, _)| switches.contains(*first));
        let feature = at_end.map(|(rest, _)| rest).or_else(|| at_start().map(|(_, rest)| rest))?;
        Some(Self(feature.trim_end_matches(" sdk").to_owned()))
    }

    pub fn is_within(&self, feature: &Self) -> bool {
        self.0.strip_prefix(&feature.0).is_some_and(|rest| rest.starts_with(' '))
    }

    /// What stands before and after the last word or two, if those are among `words`.
    fn ending(&self, words: &Words) -> Option<[&str; 2]> {
        let is_qualifier = |word: &str| {
            VOCABULARY.qualifiers.contains(word) || word.bytes().all(|own| own.is_ascii_digit())
        };
        let mut name = &*self.0;
        while let (Some(rest), last) = last_word(name)
            && is_qualifier(last)
        {
            name = rest;
        }
        let mut endings = endings(name).into_iter().rev().flatten();
        let found = endings.find(|own| words.contains(*own))?;
        Some([name.strip_suffix(found)?, self.0.get(name.len()..)?])
    }
}

/// What stands before the last word, and that word. Names are too short for `rsplit_once` to pay.
fn last_word(words: &str) -> (Option<&str>, &str) {
    let space = words.bytes().rposition(|byte| byte == b' ');
    (
        space.and_then(|at| words.get(..at)),
        space.and_then(|at| words.get(at + 1..)).unwrap_or(words),
    )
}

/// The last word, and the last two.
fn endings(words: &str) -> [Option<&str>; 2] {
    let (rest, last) = last_word(words);
    [Some(last), rest.and_then(|rest| words.get(rest.len() - last_word(rest).1.len()..))]
}

/// Whether a word, or a pair of neighbours, is among `phrases`.
fn has_phrase(words: &str, phrases: &Words) -> bool {
    let mut beginnings = std::iter::successors(Some(words), |own| last_word(own).0);
    beginnings.any(|own| endings(own).into_iter().flatten().any(|own| phrases.contains(own)))
}
