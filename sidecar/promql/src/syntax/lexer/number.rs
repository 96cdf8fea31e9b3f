//! Where a number or a duration ends, and what a number is worth.

use super::Kind;
use super::cursor::{Cursor, is_name_char};
use crate::syntax::Quoted;

pub fn starts(text: &str) -> bool {
    text.strip_prefix('.').unwrap_or(text).starts_with(|first: char| first.is_ascii_digit())
}

/// Finds the end of the token. Its value may still turn out to be invalid.
pub fn read(cursor: &mut Cursor<'_>) -> Result<Kind, String> {
    let text = cursor.rest;
    let ends_word = |next: Option<char>| !next.is_some_and(is_name_char);
    if skip_number(cursor) && ends_word(cursor.peek()) {
        return Ok(Kind::Number);
    }
    if skip_units(cursor) {
        if ends_word(cursor.peek()) {
            return Ok(Kind::Duration);
        }
        cursor.next();
    }
    Err(format!("bad number or duration syntax: {}", Quoted(&text[..text.len() - cursor.rest.len()])))
}

/// Returns false at a point, an exponent or an underscore that cannot stand where it does.
fn skip_number(cursor: &mut Cursor<'_>) -> bool {
    let radix = if cursor.eat("0x") || cursor.eat("0X") { 16 } else { 10 };
    if radix == 16 {
        cursor.eat("_");
        // Prometheus takes an `e` for an exponent unless it is the first digit or follows another that is not.
        cursor.eat_any("0123456789abcdefABCDEF");
    }
    let (mut has_point, mut has_exponent) = (false, false);
    let digits_follow = |cursor: &mut Cursor<'_>| !cursor.eat_any("._eE") && !cursor.rest.is_empty();
    loop {
        let is_in_place = if cursor.eat(".") {
            !std::mem::replace(&mut has_point, true) && !cursor.eat_any("._") && radix == 10
        } else if cursor.eat_any("eE") {
            !std::mem::replace(&mut has_exponent, true) && {
                cursor.eat_any("+-");
                digits_follow(cursor)
            }
        } else if cursor.eat("_") {
            digits_follow(cursor)
        } else if cursor.take_while(|digit| digit.is_digit(radix)).is_empty() {
            return true;
        } else {
            true
        };
        if !is_in_place {
            return false;
        }
    }
}

/// Steps over the rest of a duration after its first number. Years can only come first.
fn skip_units(cursor: &mut Cursor<'_>) -> bool {
    let mut units = "ywdhms";
    while cursor.eat_any(units) {
        cursor.eat("s");
        if cursor.take_while(|digit| digit.is_ascii_digit()).is_empty() {
            return true;
        }
        units = "wdhms";
    }
    false
}

/// The value of a [`Kind::Number`]. As in Go, a whole number with a leading zero is octal if it can be.
pub fn number_value(text: &str) -> Result<f64, String> {
    let refusal = |reason| format!("error parsing number: strconv.ParseFloat: parsing {}: {reason}", Quoted(text));
    let (radix, digits) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, text[2..].strip_prefix('_').unwrap_or(&text[2..])),
        [b'0', ..] => (8, text),
        _ => (10, text),
    };
    let is_digit = |letter: char| letter.is_digit(radix.max(10));
    let separates = |(at, _): (usize, _)| digits[..at].ends_with(is_digit) && digits[at + 1..].starts_with(is_digit);
    if !digits.match_indices('_').all(separates) {
        return Err(refusal("invalid syntax"));
    }
    let digits = digits.replace('_', "");
    if let Ok(whole) = i64::from_str_radix(&digits, radix) {
        return Ok(whole as f64);
    }
    match digits.parse::<f64>().ok().filter(|_| radix != 16) {
        Some(value) if value.is_infinite() && starts(text) => Err(refusal("value out of range")),
        Some(value) => Ok(value),
        None => Err(refusal("invalid syntax")),
    }
}
