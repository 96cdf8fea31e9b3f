//! The text of a file that a person wrote.

use anyhow::{Context, Result};
use std::path::Path;

/// Reads UTF-8, or UTF-16 with a byte-order mark, as kubectl does. That is what `>` writes in Windows PowerShell.
pub(crate) fn decode(path: &Path, contents: &[u8]) -> Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (units, []) = bytes.as_chunks() else { return None };
        char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok).collect()
    };
    let text = match contents {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    text.with_context(|| format!("{} is not UTF-8; save it as such", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_picks_the_encoding() {
        let decode = |bytes: &[u8]| decode(Path::new("f"), bytes).map_err(|error| error.to_string());
        for bytes in [&b"a\xc3\xa9"[..], b"\xef\xbb\xbfa\xc3\xa9", b"\xff\xfea\0\xe9\0", b"\xfe\xff\0a\0\xe9"] {
            assert_eq!(decode(bytes).as_deref(), Ok("aé"));
        }
        for bytes in [&b"a\xe9"[..], b"\xff\xfea", b"\xff\xfe\0\xd8"] {
            assert_eq!(decode(bytes).unwrap_err(), "f is not UTF-8; save it as such");
        }
    }
}
