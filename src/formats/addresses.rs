//! Finds the addresses in variables, arguments and configuration files.
//!
//! No file's syntax is parsed, since there are too many. Each line is split into words, and the
//! name of the setting that a word belongs to says how much it takes for it to be an address.

mod expand;
mod name;
mod script;
mod token;

use std::borrow::Cow;

pub use self::expand::expand;
use self::name::{Name, Role, VOCABULARY};
use self::token::{Token, number};
pub use self::token::{is_host, without_credentials};
use crate::model::address::{self, Address, Addresses, Evidence, Port};
use crate::model::ports::Protocol;

/// A longer file or value is not read.
pub const LONGEST_VALUE: usize = 64 << 10;
/// Of one workload or ConfigMap. The same goes for the ports and switches that are noted on the way.
const MOST_ADDRESSES: usize = 256;

#[derive(Default)]
pub struct Finder<'a> {
    found: Vec<Found<'a>>,
    /// Each with the number of its line.
    ports: Vec<(Name, u16, usize)>,
    switched_off: Vec<Name>,
    /// Where the addresses of the present container or file begin.
    first_in_scope: usize,
    line: usize,
}

struct Found<'a> {
    setting: &'a str,
    name: Name,
    line: usize,
    host: String,
    port: Port,
    protocol: Option<Protocol>,
    evidence: Evidence,
}

/// The setting that the next word is a value of.
#[derive(Clone)]
struct Key {
    name: Name,
    role: Role,
}

impl Key {
    fn new(name: Name) -> Self {
        Self { role: name.role(), name }
    }

    /// The same setting, past its first value.
    fn spent(&self) -> Self {
        Self { role: Role::Other, name: self.name.clone() }
    }
}

pub fn is_for_a_host(variable: &str) -> bool {
    Name::new(variable).role() == Role::Host
}

pub fn is_read(variable: &str) -> bool {
    Name::new(variable).role() != Role::Unread
}

impl<'a> Finder<'a> {
    pub fn variable(&mut self, name: &'a str, value: &str) {
        if value.contains('\n') {
            return if is_read(name) {
                self.lines(name, value)
            };
        }
        let key = Key::new(Name::new(name));
        if key.role != Role::Unread && value.len() <= LONGEST_VALUE {
            self.words(name, key, &without_credentials(value));
        }
    }

    /// A command and its arguments, of which one may be a whole script.
    pub fn command(&mut self, setting: &'a str, line: &str) {
        if line.len() <= LONGEST_VALUE {
            self.lines(setting, &script::calls(line));
        }
    }

    /// An entry of a ConfigMap, which may be used as a variable or as a file.
    pub fn entry(&mut self, key: &'a str, value: &str) {
        let extension = key.rsplit_once('.').map_or("", |(_, own)| own);
        if VOCABULARY.unread_files.contains(extension) {
            return;
        }
        let count = self.found.len();
        let value = &*if value.contains("${") { expand(value, |_| None) } else { value.into() };
        if value.trim_end().contains('\n') || VOCABULARY.files.contains(extension) {
            let outer = (std::mem::take(&mut self.ports), std::mem::take(&mut self.switched_off));
            let first = std::mem::replace(&mut self.first_in_scope, count);
            if is_read(key) {
                self.lines(key, value);
            }
            self.forget_upstreams(value);
            self.end_scope();
            ((self.ports, self.switched_off), self.first_in_scope) = (outer, first);
            return;
        }
        self.variable(key, value.trim_end());
        let word = Token::parse(value.trim()).filter(|own| own.host.len() == value.trim().len());
        if let Some(word) = word.filter(|_| count == self.found.len() && is_read(key)) {
            self.add(key, &Name::new(key), &word, Evidence::Word);
        }
    }

    /// A name that an nginx file gives to a group of servers is no host there.
    fn forget_upstreams(&mut self, file: &str) {
        let blocks = file.split("upstream ").skip(1).take(MOST_ADDRESSES);
        let groups: Vec<_> = blocks.filter_map(|own| Some(own.split_once('{')?.0.trim())).collect();
        let mut own = self.found.split_off(self.first_in_scope);
        own.retain(|Found { host, port, .. }| {
            matches!(port, Port::Stated(_))
                || !groups.contains(&&**host)
                || file.contains(&format!("server {host};"))
        });
        self.found.append(&mut own);
    }

    /// Hosts get their ports, and features that are switched off lose their addresses.
    pub fn end_scope(&mut self) {
        let mut own = self.found.split_off(self.first_in_scope);
        own.retain(|found| !self.switched_off.iter().any(|feature| found.name.is_within(feature)));
        for found in own.iter_mut().filter(|found| !matches!(found.port, Port::Stated(_))) {
            let [start, end] = found.name.stem();
            // A lone PORT is the pod's own.
            let is_partner = |(name, _, line): &&(Name, _, usize)| {
                let [own_start, own_end] = name.stem();
                own_start == start
                    && [end, ""].contains(&own_end)
                    && (!start.is_empty() || line.abs_diff(found.line) <= 1)
            };
            let partners = self.ports.iter().filter(is_partner);
            let nearest = partners.min_by_key(|(name, _, line)| {
                (name.stem() != [start, end], line.abs_diff(found.line))
            });
            found.port = nearest.map_or(found.port, |(_, port, _)| Port::Stated(*port));
        }
        self.found.append(&mut own);
        self.first_in_scope = self.found.len();
        self.ports.clear();
        self.switched_off.clear();
    }

    pub fn finish(mut self, is_in_dns: impl Fn(&str) -> bool) -> Addresses {
        self.end_scope();
        let mut addresses = Vec::new();
        for Found { setting, host, port, protocol, evidence, .. } in &self.found {
            let address =
                Address { setting, host, port: *port, protocol: *protocol, evidence: *evidence };
            if is_in_dns(host) && !addresses.contains(&address) {
                addresses.push(address);
            }
        }
        addresses.into_iter().collect()
    }

    /// A line's first word is its key, within the keys of the lines that are indented less.
    fn lines(&mut self, setting: &'a str, text: &str) {
        if text.len() > LONGEST_VALUE {
            return;
        }
        let (text, mut parents) = (without_credentials(text), Vec::<(usize, Key)>::new());
        for line in without_block_comments(&text).lines().map(without_comment) {
            let body = line.trim_start_matches([' ', '\t', '-']).trim_end();
            let is_flag =
                line.trim_start().starts_with("--") || line.trim_start().starts_with("-h");
            let (body, indent) =
                if is_flag { (line.trim(), 0) } else { (body, line.trim_end().len() - body.len()) };
            if body.is_empty() {
                continue;
            }
            parents.truncate(parents.partition_point(|(own, _)| *own < indent));
            let parent = parents.last().map_or(Key::new(Name::default()), |(_, own)| own.clone());
            let (first, rest) = first_word(body);
            let (key, value) = match first.filter(|_| !is_flag) {
                Some(first) => (Key::new(parent.name.then(first)), rest),
                None => (parent.clone(), body),
            };
            // The keys within `server {` or `- url:` are their own.
            if value.trim_matches([' ', '|', '>', '-', '{', '[']).is_empty() && first.is_some() {
                if parent.role == Role::Host && !body.contains([':', '=', '{']) {
                    self.words(setting, parent, body);
                }
                parents.push((indent, key));
            } else if body.ends_with('{') && !value.contains([':', '=']) {
                parents.push((indent, parent));
            } else if key.role != Role::Unread {
                let is_command = first.is_some_and(|own| VOCABULARY.commands.contains(own));
                self.words(setting, key, if is_command { body } else { value });
            }
        }
    }

    fn words(&mut self, setting: &'a str, first: Key, line: &str) {
        self.line += 1;
        let line = &*with_keys_apart(line);
        let is_break =
            |own: char| own.is_whitespace() || matches!(own, ';' | '|' | '&' | '<' | '>');
        let (outer, mut key, mut is_command) = (first.spent(), first, false);
        let mut lists = line.split(is_break).filter(|own| !own.is_empty()).peekable();
        while let Some(list) = lists.next() {
            // nginx's redirect is for the browser.
            if list == "return" && lists.next_if(|own| number(own).is_some()).is_some() {
                lists.next();
                continue;
            }
            let (named, list) = inner_key(list);
            if let Some(name) = named {
                key = Key::new(Name::new(name));
                is_command |= VOCABULARY.commands.contains(name.trim_start_matches('-'));
            }
            let next_number =
                lists.peek().and_then(|next| number(next.trim_matches(['"', '\'', ';'])));
            let mut scheme = None;
            for word in list
                .split([',', '"', '\'', '`', '(', ')', '[', ']', '{', '}'])
                .filter(|own| !own.is_empty())
            {
                is_command |= VOCABULARY.commands.contains(word);
                let port =
                    next_number.filter(|_| is_command && !VOCABULARY.commands.contains(word));
                self.word(setting, &key, word, port, &mut scheme);
            }
            // A list goes on past a comma, and a key with no value yet takes the next word.
            is_command &= !(next_number.is_some()
                && named.is_none()
                && Token::parse(list).is_some_and(|own| !VOCABULARY.commands.contains(own.host)));
            if !list.ends_with(',') && list.contains(char::is_alphanumeric) {
                key = outer.clone();
            }
        }
    }

    /// `scheme` is that of an earlier item of the same list.
    fn word<'w>(
        &mut self,
        setting: &'a str,
        Key { name, role }: &Key,
        word: &'w str,
        next_port: Option<u16>,
        scheme: &mut Option<&'w str>,
    ) {
        match (role, number(word)) {
            (Role::Unread, _) => return,
            (Role::Port, Some(port)) if self.ports.len() < MOST_ADDRESSES => {
                return self.ports.push((name.clone(), port, self.line));
            }
            _ if self.switched_off.len() < MOST_ADDRESSES => {
                self.switched_off.extend(name.switched_off(word))
            }
            _ => {}
        }
        let Some(mut token) = Token::parse(word) else { return };
        token.scheme = token.scheme.or(*scheme);
        // What follows a path is no further host.
        *scheme = token
            .scheme
            .filter(|_| !word.rsplit("://").next().is_some_and(|own| own.contains('/')));
        let is_stated = token.scheme.is_some()
            || address::is_qualified(token.host)
            || (*role == Role::Host && (token.port.is_some() || !word.contains('@')));
        token.port = token.port.or(next_port);
        if is_stated || token.port.is_some() {
            self.add(
                setting,
                name,
                &token,
                if is_stated { Evidence::Stated } else { Evidence::Shape },
            );
        }
    }

    fn add(&mut self, setting: &'a str, name: &Name, token: &Token, evidence: Evidence) {
        let of_scheme = token.scheme.and_then(|own| VOCABULARY.usual_ports.get(own)).copied();
        let usual = || of_scheme.or_else(|| name.usual_port()).map_or(Port::Unknown, Port::Usual);
        if self.found.len() < MOST_ADDRESSES {
            self.found.push(Found {
                setting,
                name: name.clone(),
                line: self.line,
                host: token.host.to_ascii_lowercase(),
                port: token.port.map_or_else(usual, Port::Stated),
                protocol: token
                    .scheme
                    .map(|own| if own == "udp" { Protocol::Udp } else { Protocol::Tcp })
                    .filter(|own| *own == Protocol::Udp || of_scheme.is_some()),
                evidence,
            });
        }
    }
}

/// So that each key of compact JSON, or of a connection string, is one word.
fn with_keys_apart(line: &str) -> Cow<'_, str> {
    match () {
        () if line.contains("\":") => line.replace("{\"", "{ \"").replace(",\"", ", \"").into(),
        () if line.contains("Data Source=") => line.replace("Data Source=", "DataSource=").into(),
        () => line.into(),
    }
}

/// The key that a line begins with, and what follows it.
fn first_word(line: &str) -> (Option<&str>, &str) {
    let line = line.strip_prefix("export ").unwrap_or(line);
    let body = line.trim_start_matches(['"', '\'', '<']);
    let end = body.find(|own: char| !own.is_ascii_alphanumeric() && !"_.-".contains(own));
    let (word, rest) = body.split_at(end.unwrap_or(body.len()));
    let rest = rest.trim_start_matches(['"', '\'']);
    let is_address = rest
        .strip_prefix(':')
        .is_some_and(|own| own.starts_with(|own: char| own == '/' || own.is_ascii_alphanumeric()));
    if word.is_empty() || is_address || rest.starts_with(['/', ',']) || address::is_qualified(word)
    {
        return (None, line);
    }
    (Some(word), rest.trim_start_matches([' ', '\t', ':', '=', '>']))
}

/// For `--flag`, `key=value` and `key:`, the key and what is left.
fn inner_key(word: &str) -> (Option<&str>, &str) {
    let is_name = |name: &&str| !name.contains([':', '/', '?']);
    match word.split_once('=').filter(|(name, _)| is_name(name)) {
        // Java's flags for properties begin so.
        Some((name, value)) => (Some(name.strip_prefix("-D").unwrap_or(name)), value),
        None if word == "-h" => (Some("host"), ""),
        None if word == "-p" || word == "-P" => (Some("port"), ""),
        None if word.starts_with('-') => (Some(word), ""),
        None => match word.split_once("\":").or(word.strip_suffix(':').map(|own| (own, ""))) {
            Some((name, value)) if is_name(&name) => (Some(name), value),
            _ => (None, word),
        },
    }
}

fn without_comment(line: &str) -> &str {
    if line.trim_start().starts_with([';', '!']) || line.trim_start().starts_with("-- ") {
        return "";
    }
    let marks = line.match_indices('#').chain(line.match_indices("//")).map(|(at, _)| at);
    let starts = marks.filter_map(|at| line.get(..at));
    let is_comment = |before: &&str| before.is_empty() || before.ends_with([' ', '\t', ';']);
    starts.filter(is_comment).min_by_key(|before| before.len()).unwrap_or(line)
}

fn without_block_comments(text: &str) -> Cow<'_, str> {
    [["<!--", "-->"], ["/* ", "*/"], ["/*\n", "*/"], ["/**", "*/"]].iter().fold(
        text.into(),
        |text, [open, close]| {
            if !text.contains(open) || !text.contains(close) {
                return text;
            }
            let parts = text.split(open).enumerate().map(|(index, part)| {
                part.split_once(close).filter(|_| index > 0).map_or(part, |(_, rest)| rest)
            });
            parts.collect::<String>().into()
        },
    )
}

#[cfg(test)]
mod tests;
