//! The text of a file that a person wrote.

use anyhow::{Result, ensure};
use std::path::Path;

/// Reads UTF-8, or UTF-16 with a byte-order mark, as kubectl does. That is what `>` writes in Windows PowerShell.
pub(crate) fn decode(path: &Path, contents: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(contents);
    ensure!(!is_malformed, "{} is not UTF-8; save it as such", path.display());
    Ok(text.into_owned())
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
