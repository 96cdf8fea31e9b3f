//! Strings in quotes, as Prometheus prints them.

use std::fmt::{self, Write};

/// Displays text or bytes in double quotes, with the escapes of Go's `%q`. The result is a PromQL string.
pub struct Quoted<T>(pub T);

/// The letters that stand for the control characters from 7 to 13 after a backslash.
pub(super) const CONTROL_LETTERS: &[u8] = b"abtnvfr";

impl<T: AsRef<[u8]>> fmt::Display for Quoted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        for chunk in self.0.as_ref().utf8_chunks() {
            chunk.valid().chars().try_for_each(|letter| escape(f, letter, '"'))?;
            chunk.invalid().iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))?;
        }
        f.write_char('"')
    }
}

/// Displays one character in single quotes.
pub(super) fn quoted_char(letter: char) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        f.write_char('\'')?;
        escape(f, letter, '\'')?;
        f.write_char('\'')
    })
}

fn escape(f: &mut fmt::Formatter<'_>, letter: char, quote: char) -> fmt::Result {
    match u32::from(letter) {
        _ if letter == quote || letter == '\\' => write!(f, "\\{letter}"),
        _ if is_printable(letter) => f.write_char(letter),
        code @ 7..=13 => write!(f, "\\{}", char::from(CONTROL_LETTERS[code as usize - 7])),
        code @ ..0x80 => write!(f, "\\x{code:02x}"),
        code @ ..0x1_0000 => write!(f, "\\u{code:04x}"),
        code => write!(f, "\\U{code:08x}"),
    }
}

/// Whether it is a letter, mark, number, punctuation, symbol or the plain space. The replacement character does not
/// count, since a string may hold it only as an escape.
pub(super) fn is_printable(letter: char) -> bool {
    if letter.is_ascii() {
        return !letter.is_ascii_control();
    }
    // Past the start of a string, the standard library escapes just the other categories.
    let mut pair = [b' '; 5];
    letter.encode_utf8(&mut pair[1..]);
    let is_kept = str::from_utf8(&pair).is_ok_and(|pair| pair.escape_debug().nth(1) == Some(letter));
    is_kept && letter != char::REPLACEMENT_CHARACTER
}
