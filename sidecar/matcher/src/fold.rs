//! Unicode simple case folding, which is what `(?i)` means: `k`, `K` and the Kelvin sign are one letter.

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};
use std::sync::LazyLock;

/// Includes every character that has another case. Folding walks a class character by character, so it is given only
/// this part of a wide one.
pub(super) static CASED: LazyLock<ClassUnicode> = LazyLock::new(|| {
    super::classes::unicode_property("Changes_When_Casemapped").expect("regex-syntax is built with Unicode tables")
});

/// Each cased character with the lowest of its cases, sorted.
static LOWEST_CASE: LazyLock<Vec<(char, char)>> = LazyLock::new(|| {
    let cased = CASED.iter().flat_map(|range| range.start()..=range.end());
    cased.map(|letter| (letter, all_cases(letter).ranges()[0].start())).collect()
});

/// The character that stands for all cases of `letter`.
pub(super) fn canonical(letter: char) -> char {
    if letter.is_ascii() {
        return letter.to_ascii_uppercase();
    }
    LOWEST_CASE.binary_search_by_key(&letter, |&(cased, _)| cased).map_or(letter, |found| LOWEST_CASE[found].1)
}

/// Whether ignoring case may change what `letter` matches.
pub(super) fn has_cases(letter: char) -> bool {
    if letter.is_ascii() {
        return letter.is_ascii_alphabetic();
    }
    LOWEST_CASE.binary_search_by_key(&letter, |&(cased, _)| cased).is_ok()
}

/// The class of `letter` in all its cases.
pub(super) fn all_cases(letter: char) -> ClassUnicode {
    let mut class = ClassUnicode::new([ClassUnicodeRange::new(letter, letter)]);
    class.case_fold_simple();
    class
}

/// Adds the other cases of every member, and returns how many characters that had to look at.
pub(super) fn add_cases(class: &mut ClassUnicode) -> usize {
    let mut cased = class.clone();
    cased.intersect(&CASED);
    let visited = cased.iter().map(ClassUnicodeRange::len).sum();
    cased.case_fold_simple();
    class.union(&cased);
    visited
}
