//! `managedFields` and kubectl's copy of the last manifest are a third to a half of a review, and no
//! rule reads them. The parser would still step through each of their tokens, so they are emptied first.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use smallvec::SmallVec;

/// In JSON, a quote after a letter can only end a string, so neither of these is found inside one.
static MANAGED_FIELDS: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""managedFields":["#));
/// The end of kubectl's key. A needle of over 32 bytes is searched for more slowly.
static LAST_APPLIED: LazyLock<Finder> =
    LazyLock::new(|| Finder::new(r#"io/last-applied-configuration":""#));
static MANIFEST_END: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#"\n""#));

/// The same review with both empty. One that is not written as the API server and kubectl write it stays whole.
pub fn without_bookkeeping(json: &[u8]) -> Vec<u8> {
    let mut spans = SmallVec::<[Range<usize>; 4]>::new();
    spans.extend(contents(json, &MANAGED_FIELDS, list_length));
    spans.extend(contents(json, &LAST_APPLIED, manifest_length));
    spans.sort_unstable_by_key(|span| span.start);
    let (mut kept, mut from) = (Vec::with_capacity(json.len()), 0);
    for span in spans {
        if let Some(before) = json.get(from..span.start) {
            kept.extend_from_slice(before);
            from = span.end;
        }
    }
    kept.extend_from_slice(json.get(from..).unwrap_or_default());
    kept
}

/// Of the object and of its old version.
fn contents(
    json: &[u8],
    opening: &Finder,
    length: fn(&[u8]) -> Option<usize>,
) -> impl Iterator<Item = Range<usize>> {
    let mut from = 0;
    let next = move || {
        let start = from + opening.find(json.get(from..)?)? + opening.needle().len();
        from = start + length(json.get(start..)?)?;
        Some(start..from)
    };
    std::iter::from_fn(next).take(2)
}

/// Its entries hold no lists, so the next bracket ends it, unless that is in a string.
fn list_length(rest: &[u8]) -> Option<usize> {
    let end = memchr::memchr2(b'[', b']', rest)?;
    let quotes = bare_quotes(rest.get(..end)?)?.fold(0, u8::wrapping_add);
    (quotes.is_multiple_of(2) && rest.get(end) == Some(&b']')).then_some(end)
}

fn manifest_length(rest: &[u8]) -> Option<usize> {
    let end = MANIFEST_END.find(rest)? + 2;
    (bare_quotes(rest.get(..end)?)?.fold(0, u8::max) == 0).then_some(end)
}

/// For each byte, 1 if it is a quote that is not escaped. The compiler makes vector instructions of a plain
/// fold over these. `None` unless the text starts an object, or if an escaped backslash would mislead.
fn bare_quotes(text: &[u8]) -> Option<impl Iterator<Item = u8>> {
    let pairs = text.iter().zip(text.strip_prefix(b"{")?);
    let unlike_backslashes = pairs.clone().map(|(before, byte)| (before ^ b'\\') | (byte ^ b'\\'));
    (unlike_backslashes.fold(u8::MAX, u8::min) > 0)
        .then(|| pairs.map(|(before, byte)| u8::from(*before != b'\\') & u8::from(*byte == b'"')))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;
    use serde_json::{Value, json};

    use super::*;

    const KEY: &str = "kubectl.kubernetes.io/last-applied-configuration";

    fn emptied(json: &str) -> Value {
        serde_json::from_slice(&without_bookkeeping(json.as_bytes())).unwrap()
    }

    fn object(applied: &str, managed: &Value, other: &str) -> Value {
        let annotations = json!({"a": other, KEY: applied, "z": other});
        json!({"metadata": {"annotations": annotations, "managedFields": managed, "name": other}, "spec": [other]})
    }

    #[test]
    fn both_are_emptied_in_both_versions() {
        let managed = json!([{"fieldsV1": {r#"k:{"port":80}"#: {}}}, {"manager": "helm"}]);
        let whole = object("{\"spec\":{\"ports\":[80]}}\n", &managed, "kept");
        let empty = object("", &json!([]), "kept");
        assert_eq!(emptied(&json!([whole, whole]).to_string()), json!([empty, empty]));
    }

    #[test]
    fn nothing_else_changes_whatever_the_strings_hold() {
        let opening = format!("\"{KEY}\":\"{{");
        let parts = ["{", "}", "[", "]", "\"", "\\", "\n", "n", "\"managedFields\":[", &opening];
        let (mut rng, mut cuts) = (Rng::with_seed(7), 0);
        for _ in 0..20_000 {
            let mut text = || -> String {
                let length = rng.usize(..4);
                (0..length).map(|_| parts[rng.usize(..parts.len())]).collect()
            };
            let versions = [(); 2].map(|()| {
                let managed = match text().len() % 4 {
                    0 => json!([text()]),
                    1 => json!([{text(): [text()]}]),
                    _ => json!([{text(): {KEY: format!("{{{}\n", text())}}, text()]),
                };
                object(&format!("{{{}", text()), &managed, &text())
            });
            let [mut whole, mut cut] = [json!(versions), emptied(&json!(versions).to_string())];
            cuts += usize::from(whole != cut);
            for version in
                [&mut whole, &mut cut].into_iter().flat_map(|own| own.as_array_mut().unwrap())
            {
                version["metadata"]["managedFields"].take();
                version["metadata"]["annotations"][KEY].take();
            }
            assert_eq!(cut, whole);
        }
        assert!(cuts > 1000, "{cuts}");
    }

    #[test]
    fn a_label_of_the_same_name_is_kept() {
        let labelled = json!({"labels": {KEY: "yes", "managedFields": "no"}, "z": "\n"});
        assert_eq!(emptied(&labelled.to_string()), labelled);
    }
}
