//! How well a name or a value answers what was typed, from 0 to 1. The scales are Prometheus's.

/// A subsequence is tried from this many places, which keeps the time in proportion to the text.
const MAX_STARTS: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Algorithm {
    /// The term's characters must appear in order.
    Subsequence,
    /// The term must appear whole, or with a threshold be similar by Jaro and Winkler.
    JaroWinkler,
}

pub(super) struct Scorer {
    terms: Vec<Vec<char>>,
    algorithm: Algorithm,
    threshold: f64,
    ignores_case: bool,
}

impl Scorer {
    pub(super) fn new<'t>(
        terms: impl Iterator<Item = &'t str>,
        algorithm: Algorithm,
        threshold: f64,
        ignores_case: bool,
    ) -> Self {
        let terms = terms.filter(|term| !term.is_empty()).map(|term| letters(term, ignores_case)).collect();
        Self { terms, algorithm, threshold, ignores_case }
    }

    /// The best score of any term, or `None` if none matches. Without terms, everything does.
    pub(super) fn score(&self, text: &str) -> Option<f64> {
        if self.terms.is_empty() {
            return Some(1.0);
        }
        let text = letters(text, self.ignores_case);
        let scores = self.terms.iter().filter_map(|term| match self.algorithm {
            _ if text.starts_with(term) => Some(1.0),
            Algorithm::Subsequence => subsequence(term, &text).filter(|&score| score > 0.0 && score >= self.threshold),
            Algorithm::JaroWinkler => substring(term, &text).or_else(|| {
                (self.threshold > 0.0).then(|| jaro_winkler(term, &text)).filter(|&score| score >= self.threshold)
            }),
        });
        scores.reduce(f64::max)
    }
}

fn letters(text: &str, ignores_case: bool) -> Vec<char> {
    if ignores_case { text.chars().flat_map(char::to_lowercase).collect() } else { text.chars().collect() }
}

/// Falls from 1 at the start of the text to 0.1 at its end.
fn substring(term: &[char], text: &[char]) -> Option<f64> {
    let position = text.windows(term.len()).position(|window| window == term)?;
    Some(1.0 - 0.9 * position as f64 / (text.len() - term.len()).max(1) as f64)
}

/// A run of matched characters earns the square of its length. Each skipped character costs its share of the text, and
/// one after the last match half of that.
fn subsequence(term: &[char], text: &[char]) -> Option<f64> {
    let from = |start: usize| {
        let (mut end, mut run, mut earned) = (start, 0, 0);
        for letter in term {
            let skipped = text[end..].iter().position(|own| own == letter)?;
            run = if skipped == 0 { run + 1 } else { 1 };
            // The first n odd numbers add up to the square of n.
            earned += 2 * run - 1;
            end += skipped + 1;
        }
        let cost = (end - term.len()) as f64 + (text.len() - end) as f64 / 2.0;
        Some(f64::from(earned) - cost / text.len() as f64)
    };
    let starts = (0..text.len()).filter(|&start| text[start] == term[0]).take(MAX_STARTS);
    starts.map_while(from).reduce(f64::max).map(|best| 0.999 * best / (term.len() as f64).powi(2))
}

fn jaro_winkler(a: &[char], b: &[char]) -> f64 {
    let (short, long) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let (reach, mut is_taken) = ((long.len() / 2).saturating_sub(1), vec![false; long.len()]);
    let mut common = Vec::new();
    for (position, letter) in short.iter().enumerate() {
        let mut near = position.saturating_sub(reach)..long.len().min(position + reach + 1);
        if let Some(partner) = near.find(|&other| !is_taken[other] && long[other] == *letter) {
            is_taken[partner] = true;
            common.push(letter);
        }
    }
    if common.is_empty() {
        return 0.0;
    }
    let partners = long.iter().zip(is_taken).filter(|(_, is_taken)| *is_taken);
    let swaps = partners.zip(&common).filter(|((partner, _), letter)| partner != *letter).count() as f64 / 2.0;
    let count = common.len() as f64;
    let jaro = (count / a.len() as f64 + count / b.len() as f64 + (count - swaps) / count) / 3.0;
    let prefix = a.iter().zip(b).take(4).take_while(|(a, b)| a == b).count();
    jaro + 0.1 * prefix as f64 * (1.0 - jaro)
}

#[cfg(test)]
mod tests {
    use super::Algorithm::*;
    use super::*;

    #[test]
    fn each_algorithm_has_its_scale() {
        for (algorithm, threshold, term, text, expected) in [
            (Subsequence, 0.0, "no", "node", Some(1.0)),
            (Subsequence, 0.0, "ed", "node", None),
            // One run of two after two skipped characters, of four.
            (Subsequence, 0.0, "de", "node", Some(0.999 * (4.0 - 0.5) / 4.0)),
            // The later start has the longer run.
            (Subsequence, 0.0, "ab", "a_ab_", Some(0.999 * (4.0 - 0.5) / 4.0)),
            (Subsequence, 0.0, "nd", "nöde", Some(0.999 * (2.0 - 0.375) / 4.0)),
            (Subsequence, 0.5, "nd", "node", None),
            (JaroWinkler, 0.0, "od", "node", Some(0.55)),
            (JaroWinkler, 0.0, "ndoe", "node", None),
            // All four match, two of them swapped, after a prefix of one.
            (JaroWinkler, 0.9, "ndoe", "node", Some(11.0 / 12.0 + 0.1 / 12.0)),
            (JaroWinkler, 0.1, "xy", "node", None),
        ] {
            let score = Scorer::new([term].into_iter(), algorithm, threshold, false).score(text);
            let rounded = |score: Option<f64>| score.map(|score| (score * 1e9).round());
            assert_eq!(rounded(score), rounded(expected), "{term} in {text}");
        }
    }
}
