//! Users' text on its way into a message, a shell command or YAML.
//!
//! Flux with `force` deletes an object when the error mentions [`FORCE_TRIGGER`], so every
//! quoting function also spells that word in a way that its reader puts back together.

use std::borrow::Cow;

const FORCE_TRIGGER: &str = "immutable";

/// One line of at most `limit` bytes, with control characters written as escapes.
pub fn plain(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit && is_printable(text) {
        return Cow::Borrowed(text);
    }
    let mut line = String::new();
    for c in text.chars() {
        if is_hidden(c) {
            line.extend(c.escape_default());
        } else {
            line.push(c);
        }
        if line.len() > limit {
            line.truncate(line.floor_char_boundary(limit.saturating_sub(3)));
            line.push_str("...");
            break;
        }
    }
    Cow::Owned(line)
}

/// The same for a list, which is cut between its items: half a port number is another port.
pub fn plain_list(list: &str, limit: usize) -> String {
    let line = plain(list, limit);
    let cut = line.strip_suffix("...").filter(|_| list.len() > limit);
    match cut.map(|own| own.trim_end_matches(|c| c != ',' && c != ' ')) {
        Some(items) => format!("{items}..."),
        None => line.into_owned(),
    }
}

/// Whether the text shows on a terminal as exactly what it is.
pub fn is_printable(text: &str) -> bool {
    let highest = text.bytes().map(|byte| byte.wrapping_sub(b' ')).fold(0, u8::max);
    highest <= b'~' - b' ' || !text.chars().any(is_hidden)
}

fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One word for a POSIX shell.
pub fn shell(text: &str) -> Cow<'_, str> {
    if is_word(text, |byte| matches!(byte, b'-' | b'_' | b'.' | b'/' | b':' | b',')) {
        return Cow::Borrowed(text);
    }
    let escaped = plain(text, usize::MAX).replace('\'', r"'\''");
    Cow::Owned(format!("'{}'", break_trigger(&escaped, |first| format!("{first}''"))))
}

/// Whether YAML 1.1 and 1.2 both read the text back as the same string with no quotes.
pub fn is_bare_yaml(text: &str) -> bool {
    const TYPED: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && is_word(text, |byte| matches!(byte, b'-' | b'_' | b'.' | b'/'))
        && !TYPED.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// JSON, or YAML with users' text in double quotes, that shows on a terminal as what it is.
pub fn escape_hidden(document: String) -> String {
    if document.split('\n').all(is_printable) {
        return document;
    }
    let escape = |c| if c != '\n' && is_hidden(c) { unicode_escape(c) } else { c.to_string() };
    document.chars().map(escape).collect()
}

/// As `serde_json` would. That looks at each byte by itself, and denials and log lines are long.
pub fn write_json_string(json: &mut Vec<u8>, text: &str) {
    let (bytes, mut written) = (text.as_bytes(), 0);
    let least =
        bytes.iter().map(|byte| if *byte == b'\n' { b' ' } else { *byte }).fold(u8::MAX, u8::min);
    if least < b' ' {
        _ = serde_json::to_writer(json, text);
        return;
    }
    json.push(b'"');
    for at in memchr::memchr3_iter(b'"', b'\\', b'\n', bytes) {
        json.extend(bytes.get(written..at).unwrap_or_default());
        json.extend([b'\\', bytes.get(at).copied().filter(|own| *own != b'\n').unwrap_or(b'n')]);
        written = at + 1;
    }
    json.extend(bytes.get(written..).unwrap_or_default());
    json.push(b'"');
}

/// The same documents, spelt so that no deployment tool takes them as a reason to delete.
pub fn escape_force_trigger(document: &str) -> Cow<'_, str> {
    break_trigger(document, unicode_escape)
}

fn unicode_escape(c: char) -> String {
    format!("\\u{:04x}", u32::from(c))
}

/// Prose that no deployment tool takes as a reason to delete the object.
pub fn without_force_trigger(text: &str) -> Cow<'_, str> {
    break_trigger(text, |first| format!("{first}-"))
}

/// The candidate that the user most likely meant.
pub fn nearest<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = plain(typed, 100).to_lowercase();
    valid.into_iter().min_by_key(|name| {
        let name = name.to_lowercase();
        let distance = strsim::damerau_levenshtein(&typed, &name);
        // One of the typed words is likelier than anything but a slip of the hand.
        if typed.split('-').any(|word| word == name) { distance.min(3) } else { distance }
    })
}

/// A number for use in names, the same in every process and every release.
pub fn digest(parts: &[&str]) -> u64 {
    let hash = ring::digest::digest(&ring::digest::SHA256, parts.join("\0").as_bytes());
    hash.as_ref().first_chunk().copied().map_or(0, u64::from_be_bytes)
}

fn is_word(text: &str, is_punctuation: impl Fn(u8) -> bool) -> bool {
    !text.is_empty()
        && text
            .bytes()
            .fold(true, |all, byte| all & (byte.is_ascii_alphanumeric() | is_punctuation(byte)))
        && !has_trigger(text)
}

fn has_trigger(text: &str) -> bool {
    let (bytes, word) = (text.as_bytes(), FORCE_TRIGGER.as_bytes());
    // Few texts have a double m, and the compiler looks for one with vector instructions.
    let pairs = bytes.iter().zip(bytes.get(1..).unwrap_or_default());
    let difference = |(a, b): (&u8, &u8)| ((a | 0x20) ^ b'm') | ((b | 0x20) ^ b'm');
    pairs.map(difference).fold(u8::MAX, u8::min) == 0
        && bytes.windows(word.len()).any(|own| own.eq_ignore_ascii_case(word))
}

fn break_trigger(text: &str, respell: impl Fn(char) -> String) -> Cow<'_, str> {
    if !has_trigger(text) {
        return Cow::Borrowed(text);
    }
    let (lower, mut broken) = (text.to_ascii_lowercase(), String::new());
    for (at, c) in text.char_indices() {
        if lower.get(at..).is_some_and(|rest| rest.starts_with(FORCE_TRIGGER)) {
            broken.push_str(&respell(c));
        } else {
            broken.push(c);
        }
    }
    Cow::Owned(broken)
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWKWARD: [&str; 9] =
        ["", "no", "012", "a: b #c", "it's", "$(x) `y`", "is Immutable", "immutable", "\"\\"];

    #[test]
    fn a_shell_reads_back_one_unchanged_word() {
        for text in AWKWARD {
            let word = shell(text);
            assert!(!word.to_lowercase().contains(FORCE_TRIGGER));
            let script = format!("printf '[%s]' {word}");
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("[{text}]"));
        }
    }

    #[test]
    fn a_json_string_is_written_as_serde_json_would() {
        for text in ["", "plain", "\"a\\b\"\n\né\u{7f}", "tab\t\u{0}\n"] {
            let mut json = Vec::new();
            write_json_string(&mut json, text);
            assert_eq!(json, serde_json::to_vec(text).unwrap());
        }
    }

    #[test]
    fn a_list_is_cut_between_its_items() {
        assert_eq!(plain_list("TCP 80,2033-2034", 16), "TCP 80,2033-2034");
        assert_eq!(plain_list("TCP 80,2033-2034", 15), "TCP 80,...");
    }

    #[test]
    fn a_longer_name_for_the_same_thing_is_recognised_and_so_is_a_slip() {
        assert_eq!(nearest("ovn-kubernetes", ["kube-router", "ovn"]), Some("ovn"));
        assert_eq!(nearest("api-gatewy", ["api", "api-gateway"]), Some("api-gateway"));
    }

    #[test]
    fn plain_text_is_one_bounded_line() {
        assert_eq!(plain("a\nb\u{1b}", 50), r"a\nb\u{1b}");
        assert_eq!(plain("ééééé", 8), "éé...");
    }
}
