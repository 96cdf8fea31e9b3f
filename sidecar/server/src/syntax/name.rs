//! Prometheus's ways to write any name with the letters that its older formats allow.

use std::borrow::Cow;

/// What becomes of a name such as `a.b_c`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Escaping {
    /// It stays.
    None,
    /// `a_b_c`
    #[default]
    Underscores,
    /// `a_dot_b__c`. This also doubles the underscores of a plain name.
    Dots,
    /// `U__a_2e_b__c`
    Values,
}

impl Escaping {
    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::None, Self::Underscores, Self::Dots, Self::Values].into_iter().find(|escaping| escaping.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::None => "allow-utf-8",
            Self::Underscores => "underscores",
            Self::Dots => "dots",
            Self::Values => "values",
        }
    }

    pub(crate) fn apply(self, name: &str, is_metric: bool) -> Cow<'_, str> {
        if self == Self::None || self != Self::Dots && is_plain_name(name, is_metric) {
            return name.into();
        }
        let mut escaped = String::from(if self == Self::Values { "U__" } else { "" });
        for (position, letter) in name.char_indices() {
            match self {
                _ if letter != '_' && is_plain_letter(position, letter, is_metric) => escaped.push(letter),
                Self::Dots if letter == '.' => escaped.push_str("_dot_"),
                Self::Values if letter != '_' => escaped.push_str(&format!("_{:x}_", u32::from(letter))),
                Self::Dots | Self::Values => escaped.push_str("__"),
                Self::None | Self::Underscores => escaped.push('_'),
            }
        }
        escaped.into()
    }
}

/// Whether a metric's or a label's name needs neither quotes nor escaping.
pub(crate) fn is_plain_name(name: &str, is_metric: bool) -> bool {
    name.char_indices().all(|(position, letter)| is_plain_letter(position, letter, is_metric))
}

fn is_plain_letter(position: usize, letter: char, is_metric: bool) -> bool {
    letter.is_ascii_alphabetic()
        || letter == '_'
        || letter == ':' && is_metric
        || letter.is_ascii_digit() && position > 0
}

/// Undoes [`Escaping::Values`], which lets a URL path carry any label name. A name that is not validly escaped stands for itself.
pub fn unescape_name(name: &str) -> Cow<'_, str> {
    name.strip_prefix("U__").and_then(unescape).map_or(name.into(), Cow::Owned)
}

fn unescape(escaped: &str) -> Option<String> {
    // Underscores come in pairs, around a code point or around nothing.
    let mut pieces = escaped.split('_');
    let mut name = pieces.next()?.to_owned();
    while let Some(code) = pieces.next() {
        name.push(match code {
            "" => '_',
            _ if code.starts_with('+') => return None,
            _ => char::from_u32(u32::from_str_radix(code, 16).ok()?)?,
        });
        name.push_str(pieces.next()?);
    }
    Some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_escaping_has_its_spelling() {
        let spellings = |name| {
            ["allow-utf-8", "underscores", "dots", "values"].map(|it| Escaping::named(it).unwrap().apply(name, false))
        };
        assert_eq!(spellings("a_1"), ["a_1", "a_1", "a__1", "a_1"]);
        assert_eq!(spellings("1.b_é:"), ["1.b_é:", "__b___", "___dot_b______", "U___31__2e_b___e9__3a_"]);
    }

    #[test]
    fn escaped_names_are_decoded_and_others_kept() {
        for (escaped, name) in [("U__a_2e_b__c", "a.b_c"), ("U___7aaf__2F___", "窯/_"), ("U__", "")] {
            assert_eq!(unescape_name(escaped), name);
        }
        for name in ["a_2e_b", "U__a_b", "U__a_2e", "U__a_zz_", "U__a_d800_", "U__a_+2e_", "U__a_fffffffff_"] {
            assert_eq!(unescape_name(name), name);
        }
    }
}
