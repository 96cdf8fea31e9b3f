//! Builds a new value from the parts of one that a pattern matches, as `label_replace` does.

use super::automaton::Automaton;
use super::syntax::{self, Problem};
use super::{InvalidMatcher, classes};
use regex_syntax::hir::ClassUnicode;
use std::collections::HashMap;
use std::sync::LazyLock;

/// A pattern, and a template in which `$1`, `$name` and `${name}` stand for its groups, and `$$` for a `$`.
#[derive(Debug)]
pub struct Rewrite {
    automaton: Automaton,
    pieces: Vec<Piece>,
}

/// Plain text, and then the first of some groups that took part in the match. Several groups may share a name.
#[derive(Debug, Default)]
struct Piece {
    text: String,
    groups: Vec<usize>,
}

impl Rewrite {
    /// Compiles both, within `max_bytes` as in [`Matcher::within`](super::Matcher::within).
    pub fn new(max_bytes: usize, pattern: &str, template: &str) -> Result<Self, InvalidMatcher> {
        Self::compile(max_bytes, pattern, template).map_err(|problem| InvalidMatcher::new(pattern, problem))
    }

    fn compile(max_bytes: usize, pattern: &str, template: &str) -> Result<Self, Problem> {
        // Prometheus anchors the text rather than the tree, so `a)(b` is a valid pattern here.
        let anchored = format!("^(?s:{pattern})$");
        let (tree, names) = syntax::parse_with_captures(&anchored, max_bytes)?;
        let mut pieces = pieces(template, &names, max_bytes)?;
        let mut used: Vec<usize> = pieces.iter().flat_map(|piece| &piece.groups).copied().filter(|&n| n > 0).collect();
        used.sort_unstable();
        used.dedup();
        for group in pieces.iter_mut().flat_map(|piece| &mut piece.groups) {
            *group = used.binary_search(group).map_or(0, |place| place + 1);
        }
        Ok(Self { automaton: Automaton::capturing(&tree, &used, max_bytes)?, pieces })
    }

    /// Replaces `out` by the expanded template, if the whole of `value` matches. Otherwise it returns false.
    pub fn apply(&self, value: &str, out: &mut String) -> bool {
        let Some(captures) = self.automaton.captures(value) else { return false };
        out.clear();
        for Piece { text, groups } in &self.pieces {
            out.push_str(text);
            out.extend(groups.iter().find_map(|&group| value.get(captures.get_group(group)?.range())));
        }
        true
    }

    /// The most that [`Self::apply`] can write for a value of this length, since a template may repeat a group.
    pub fn max_output_bytes(&self, value_bytes: usize) -> usize {
        let each = |piece: &Piece| piece.text.len() + if piece.groups.is_empty() { 0 } else { value_bytes };
        self.pieces.iter().map(each).fold(0, usize::saturating_add)
    }

    /// About how much heap it takes.
    pub fn heap_bytes(&self) -> usize {
        self.automaton.heap_bytes() + self.pieces.iter().map(Piece::bytes).sum::<usize>()
    }
}

impl Piece {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.text.len() + size_of_val(&*self.groups)
    }
}

fn pieces(mut template: &str, names: &[&str], mut budget: usize) -> Result<Vec<Piece>, Problem> {
    let mut by_name = HashMap::<&str, Vec<usize>>::new();
    names.iter().enumerate().for_each(|(number, name)| by_name.entry(name).or_default().push(number));
    let (mut pieces, mut text) = (Vec::new(), String::new());
    while let Some((plain, rest)) = template.split_once('$') {
        text.push_str(plain);
        let Some((name, rest)) = split_reference(rest) else {
            text.push('$');
            template = rest.strip_prefix('$').unwrap_or(rest);
            continue;
        };
        template = rest;
        let groups = match name.parse::<usize>() {
            Ok(number) if name == "0" || !name.starts_with('0') => {
                Vec::from_iter((number < names.len()).then_some(number))
            }
            _ => by_name.get(name).cloned().unwrap_or_default(),
        };
        let piece = Piece { text: std::mem::take(&mut text), groups };
        budget = budget.checked_sub(piece.bytes()).ok_or(Problem::TooLarge)?;
        pieces.push(piece);
    }
    pieces.push(Piece { text: text + template, groups: Vec::new() });
    Ok(pieces)
}

/// Splits off the `name` or `{name}` after a `$`.
fn split_reference(text: &str) -> Option<(&str, &str)> {
    let braced = text.strip_prefix('{');
    let text = braced.unwrap_or(text);
    let (name, rest) = text.split_at(text.find(|letter| !is_in_name(letter)).unwrap_or(text.len()));
    let rest = if braced.is_some() { rest.strip_prefix('}')? } else { rest };
    (!name.is_empty()).then_some((name, rest))
}

/// A reference runs over the letters and digits of any script, though no group can have such a name.
fn is_in_name(letter: char) -> bool {
    static CLASSES: LazyLock<Vec<ClassUnicode>> =
        LazyLock::new(|| ["L", "Nd"].into_iter().filter_map(classes::unicode).collect());
    if letter.is_ascii() {
        return letter.is_ascii_alphanumeric() || letter == '_';
    }
    CLASSES.iter().map(ClassUnicode::ranges).any(|ranges| {
        ranges.get(ranges.partition_point(|range| range.end() < letter)).is_some_and(|range| range.start() <= letter)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewrite(pattern: &str, template: &str, value: &str) -> Option<String> {
        let (rewrite, mut out) = (Rewrite::new(1 << 20, pattern, template).unwrap(), "old".to_owned());
        let matched = rewrite.apply(value, &mut out);
        assert!(if matched { out.len() <= rewrite.max_output_bytes(value.len()) } else { out == "old" });
        matched.then_some(out)
    }

    #[test]
    fn groups_capture_what_they_do_in_go() {
        for (pattern, value, groups) in [
            ("(.*):(.*)", "a:b:c", Some("a:b|c")),
            ("(.*?):(.*)", "a:b:c", Some("a|b:c")),
            ("(?U)(.*):(.*?)", "a:b:c", Some("a|b:c")),
            ("(?U)(.+?):(.*)", "a:b:c", Some("a:b|c")),
            ("(a{1,3}?)(a*)", "aaa", Some("a|aa")),
            ("(a|ab)(c|bc)", "abc", Some("a|bc")),
            (".*?(a).*|.*?(b).*", "ba", Some("a|")),
            ("(?:x)((.)+)", "x1\n", Some("1\n|\n")),
            ("(a){0}(b)", "b", Some("|b")),
            ("(a)(b){0}", "a", Some("a|")),
            ("(?i)(é)(x)?", "É", Some("É|")),
            ("a)(b", "ab", Some("b|")),
            ("", "", Some("|")),
            ("(b)", "abc", None),
            ("(a)", "a\n", None),
        ] {
            assert_eq!(rewrite(pattern, "$1|$2", value).as_deref(), groups, "{pattern}");
        }
    }

    #[test]
    fn a_template_names_groups_as_in_go() {
        for (template, expanded) in [
            ("$0 $3 $host ${port}s", "db:80 80 db 80s"),
            ("$1x ${1}x $1é $1€ $01 $9 $99999999999999999999 $other.", " dbx  db€    ."),
            ("$$1 $ $- ${1 ${} $", "$1 $ $- ${1 ${} $"),
            ("", ""),
        ] {
            let pattern = r"(?P<host>\w+):(?:(?<port>x)|(?<port>\d+))";
            assert_eq!(rewrite(pattern, template, "db:80").unwrap(), expanded, "{template}");
        }
    }

    #[test]
    fn a_broken_or_oversized_rewrite_is_refused() {
        let refusal = |pattern: &str, template: &str| Rewrite::new(1 << 20, pattern, template).unwrap_err();
        assert_eq!(refusal("(a", "").to_string(), r#"invalid regular expression "(a": a `(` is never closed"#);
        let every_group: String = (1..=500).map(|number| format!("${number}")).collect();
        assert!(refusal(&"(a?)".repeat(500), &every_group).is_too_large());
        assert!(refusal("(a)", &"$1".repeat(100_000)).is_too_large());
        assert_eq!(rewrite(&"(a?)".repeat(500), "$2", "aaa").unwrap(), "a");
    }
}
