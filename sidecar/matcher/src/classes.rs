//! The character classes that Go knows by name. All but the Unicode ones hold ASCII only.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

/// The scripts whose full name has four letters. Any other such name is an ISO 15924 code, which Go does not take.
const FOUR_LETTER_SCRIPTS: [&str; 9] = ["ahom", "cham", "kawi", "lisu", "miao", "modi", "newa", "thai", "toto"];

/// `bounds` holds the first and the last character of each range.
fn ascii(bounds: &[u8]) -> ClassUnicode {
    ClassUnicode::new(bounds.chunks_exact(2).map(|pair| ClassUnicodeRange::new(pair[0].into(), pair[1].into())))
}

/// Every character.
pub(super) fn any() -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new('\0', char::MAX)])
}

/// The characters between two code points. Surrogates may be named, but no text holds one.
pub(super) fn range(first: u32, last: u32) -> Option<ClassUnicodeRange> {
    let first = char::from_u32(first).unwrap_or('\u{e000}');
    let last = char::from_u32(last).unwrap_or('\u{d7ff}');
    (first <= last).then(|| ClassUnicodeRange::new(first, last))
}

/// The class of `\d`, `\s` or `\w`.
pub(super) fn perl(letter: char) -> Option<ClassUnicode> {
    match letter {
        'd' => posix("digit"),
        's' => Some(ascii(b"\t\n\x0c\r  ")),
        'w' => posix("word"),
        _ => None,
    }
}

/// The class of `[:name:]`.
pub(super) fn posix(name: &str) -> Option<ClassUnicode> {
    Some(ascii(match name {
        "alnum" => b"09AZaz",
        "alpha" => b"AZaz",
        "ascii" => b"\0\x7f",
        "blank" => b"\t\t  ",
        "cntrl" => b"\0\x1f\x7f\x7f",
        "digit" => b"09",
        "graph" => b"!~",
        "lower" => b"az",
        "print" => b" ~",
        "punct" => b"!/:@[`{~",
        "space" => b"\t\r  ",
        "upper" => b"AZ",
        "word" => b"09AZ__az",
        "xdigit" => b"09AFaf",
        _ => return None,
    }))
}

/// The class of `\p{name}`: a general category or a script. Case, spaces, hyphens and underscores do not count.
pub(super) fn unicode(name: &str) -> Option<ClassUnicode> {
    let name = name.replace([' ', '-', '_'], "").to_ascii_lowercase();
    // regex-syntax would skip a leading "is", and knows no surrogates.
    if name.starts_with("is") || !name.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return None;
    }
    if name == "cs" || name == "surrogate" {
        return Some(ClassUnicode::empty());
    }
    let is_script_code = name.len() == 4 && !FOUR_LETTER_SCRIPTS.contains(&name.as_str());
    unicode_property(&format!("gc={name}"))
        .or_else(|| if is_script_code { None } else { unicode_property(&format!("sc={name}")) })
}

/// Looks a property up in the tables of regex-syntax, which only its parser can reach.
pub(super) fn unicode_property(query: &str) -> Option<ClassUnicode> {
    match regex_syntax::parse(&format!(r"\p{{{query}}}")).ok()?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class),
        HirKind::Literal(only) => {
            let members = str::from_utf8(&only.0).ok()?.chars();
            Some(ClassUnicode::new(members.map(|member| ClassUnicodeRange::new(member, member))))
        }
        _ => None,
    }
}
