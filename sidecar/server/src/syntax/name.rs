//! Prometheus's "values" escaping, which lets a URL path carry any label name: `a.b_c` becomes `U__a_2e_b__c`.

use std::borrow::Cow;

/// A name that is not validly escaped stands for itself.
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
    fn escaped_names_are_decoded_and_others_kept() {
        for (escaped, name) in [("U__a_2e_b__c", "a.b_c"), ("U___7aaf__2F___", "窯/_"), ("U__", "")] {
            assert_eq!(unescape_name(escaped), name);
        }
        for name in ["a_2e_b", "U__a_b", "U__a_2e", "U__a_zz_", "U__a_d800_", "U__a_+2e_", "U__a_fffffffff_"] {
            assert_eq!(unescape_name(name), name);
        }
    }
}
