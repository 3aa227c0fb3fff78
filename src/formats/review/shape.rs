//! A look at a body's size and depth, taken before anything is built from it.

const MAX_DEPTH: usize = 128;
/// A parsed value takes far more memory than the three bytes of `{},`.
const MAX_VALUES: usize = 500_000;
const CHUNK: usize = 128;

#[derive(Debug, PartialEq, Eq)]
pub enum Shape {
    Ordinary,
    TooDeep,
    TooMany,
}

pub fn measure(json: &[u8]) -> Shape {
    if json.len() <= MAX_VALUES && looks_shallow(json) {
        return Shape::Ordinary;
    }
    let (mut depth, mut values, mut in_string) = (0_usize, 0_usize, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (in_string, byte) {
            (_, b'"') => in_string = !in_string,
            (true, b'\\') => _ = bytes.next(),
            (false, b'{' | b'[') if depth == MAX_DEPTH => return Shape::TooDeep,
            (false, b'{' | b'[') => (depth, values) = (depth + 1, values + 1),
            (false, b'}' | b']') => depth = depth.saturating_sub(1),
            (false, b',') => values += 1,
            _ => {}
        }
    }
    if values > MAX_VALUES { Shape::TooMany } else { Shape::Ordinary }
}

/// Counts brackets a chunk at a time, which the compiler turns into vector instructions. Those in
/// strings can hide depth from it, but only in what is skipped: the parser limits what it builds.
fn looks_shallow(json: &[u8]) -> bool {
    let count = |chunk: &[u8; CHUNK], bracket| {
        usize::from(
            chunk.iter().map(|byte| u8::from(byte | 0x20 == bracket)).fold(0, u8::wrapping_add),
        )
    };
    let (chunks, rest) = json.as_chunks();
    let mut last = [0; CHUNK];
    last.iter_mut().zip(rest).for_each(|(place, byte)| *place = *byte);
    let depth = chunks.iter().chain([&last]).try_fold(0, |depth: usize, chunk| {
        Some(depth + count(chunk, b'{'))
            .filter(|own| *own <= MAX_DEPTH)
            .map(|own| own.saturating_sub(count(chunk, b'}')))
    });
    depth.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_structure_counts() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert_eq!(measure(nested(MAX_DEPTH).as_bytes()), Shape::Ordinary);
        assert_eq!(measure(nested(MAX_DEPTH + 1).as_bytes()), Shape::TooDeep);
        assert_eq!(measure(format!(r#"["\"{}"]"#, nested(999)).as_bytes()), Shape::Ordinary);
        assert_eq!(measure(format!("[{}0]", "0,".repeat(MAX_VALUES)).as_bytes()), Shape::TooMany);
    }
}
