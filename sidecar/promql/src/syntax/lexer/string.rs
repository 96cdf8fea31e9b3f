//! Strings in double or single quotes, with Go's escapes, or in backticks, without any.

use super::cursor::Cursor;
use crate::syntax::quoted::{CONTROL_LETTERS, is_printable};

const UNFINISHED_ESCAPE: &str = "escape sequence not terminated";
const NO_CODE_POINT: &str = "escape sequence is an invalid Unicode code point";

/// Reads what follows the opening quote. Escapes can spell any bytes.
pub fn read(cursor: &mut Cursor<'_>, quote: char) -> Result<Vec<u8>, String> {
    let is_raw = quote == '`';
    let mut bytes = Vec::new();
    loop {
        match cursor.next() {
            Some(letter) if letter == quote => return Ok(bytes),
            Some('\\') if !is_raw => escape(cursor, quote, &mut bytes)?,
            // It marks text that was not UTF-8 before it came here.
            Some(char::REPLACEMENT_CHARACTER) => return Err("invalid UTF-8 rune".to_owned()),
            Some(letter) if is_raw || letter != '\n' => push_char(&mut bytes, letter),
            _ => return Err(format!("unterminated {} string", if is_raw { "raw" } else { "quoted" })),
        }
    }
}

fn escape(cursor: &mut Cursor<'_>, quote: char, bytes: &mut Vec<u8>) -> Result<(), String> {
    if cursor.peek().is_some_and(|digit| digit.is_digit(8)) {
        bytes.push(u8::try_from(digits(cursor, 3, 8)?).map_err(|_| NO_CODE_POINT)?);
        return Ok(());
    }
    match cursor.next().ok_or(UNFINISHED_ESCAPE)? {
        'x' => bytes.push(digits(cursor, 2, 16)? as u8),
        'u' => push_char(bytes, char::from_u32(digits(cursor, 4, 16)?).ok_or(NO_CODE_POINT)?),
        'U' => push_char(bytes, char::from_u32(digits(cursor, 8, 16)?).ok_or(NO_CODE_POINT)?),
        letter if letter == quote || letter == '\\' => push_char(bytes, letter),
        letter => match CONTROL_LETTERS.iter().position(|&known| char::from(known) == letter) {
            Some(place) => bytes.push(7 + place as u8),
            None => return Err(format!("unknown escape sequence {}", code_point(letter))),
        },
    }
    Ok(())
}

fn digits(cursor: &mut Cursor<'_>, count: usize, radix: u32) -> Result<u32, String> {
    (0..count).try_fold(0, |code, _| {
        let letter = cursor.next().ok_or(UNFINISHED_ESCAPE)?;
        let illegal = || format!("illegal character {} in escape sequence", code_point(letter));
        Ok(code * radix + letter.to_digit(radix).ok_or_else(illegal)?)
    })
}

fn code_point(letter: char) -> String {
    let shown = if is_printable(letter) { format!(" '{letter}'") } else { String::new() };
    format!("U+{:04X}{shown}", u32::from(letter))
}

fn push_char(bytes: &mut Vec<u8>, letter: char) {
    bytes.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
}
