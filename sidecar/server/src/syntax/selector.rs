//! Series selectors, such as `up{job=~"node|api"}` and `{"http.requests", "region.name"="north"}`.
//!
//! The `promql-parser` crate is not used: it compiles each pattern in Rust's syntax while it parses, and so refuses
//! patterns that Prometheus accepts, such as `\Qa.b\E`.

use super::scanner::Scanner;
use super::{Compiler, SyntaxError};
use tenantstore_engine::{MatchKind, Matcher};

/// Matchers that must all hold.
pub type Selector = Vec<Matcher>;

const METRIC_NAME: &str = "__name__";

/// `=~` comes before its prefix `=`.
const OPERATORS: [(&str, MatchKind); 4] =
    [("=~", MatchKind::Regex), ("!~", MatchKind::NotRegex), ("!=", MatchKind::NotEqual), ("=", MatchKind::Equal)];

/// Parses text that is one selector and nothing else.
pub fn parse_selector(text: &str) -> Result<Selector, SyntaxError> {
    parse_selector_with(text, &Compiler::new(|| false))
}

/// As [`parse_selector`], for one of the selectors of a request.
pub fn parse_selector_with(text: &str, compiler: &Compiler<'_>) -> Result<Selector, SyntaxError> {
    let mut scanner = Scanner::new(text, compiler);
    let metric = scanner.word();
    if metric.is_none() && scanner.peek() != Some('{') {
        return Err(scanner.expected("a metric name or '{'"));
    }
    let selector = finish_selector(&mut scanner, metric)?;
    match scanner.peek() {
        None => Ok(selector),
        Some(_) => Err(scanner.expected("the end of the selector")),
    }
}

/// Whether some matcher needs its label to be present. Prometheus refuses other selectors, which a slip of the hand
/// could make match every series.
pub(crate) fn selects_by_value(selector: &Selector) -> bool {
    selector.iter().any(|matcher| !matcher.matches(""))
}

/// Reads the braces, if any, that follow the metric name, if any.
pub(super) fn finish_selector(scanner: &mut Scanner<'_>, metric: Option<&str>) -> Result<Selector, SyntaxError> {
    let mut selector = Vec::new();
    if let Some(metric) = metric {
        selector.push(compile(scanner, MatchKind::Equal, METRIC_NAME, metric)?);
    }
    if scanner.take("{") {
        while !scanner.take("}") {
            selector.push(matcher(scanner)?);
            if !scanner.take(",") && scanner.peek() != Some('}') {
                return Err(scanner.expected("',' or '}'"));
            }
        }
    }
    Ok(selector)
}

fn matcher(scanner: &mut Scanner<'_>) -> Result<Matcher, SyntaxError> {
    let quoted = scanner.string()?;
    let name = quoted.as_deref().or_else(|| scanner.label_name()).ok_or_else(|| scanner.expected("a label name"))?;
    match OPERATORS.into_iter().find(|(symbol, _)| scanner.take(symbol)) {
        Some((_, kind)) => {
            let value = scanner.string()?.ok_or_else(|| scanner.expected("a value in quotes"))?;
            compile(scanner, kind, name, &value)
        }
        None if quoted.is_some() => compile(scanner, MatchKind::Equal, METRIC_NAME, name),
        None => Err(scanner.expected("one of =, !=, =~ and !~")),
    }
}

fn compile(scanner: &Scanner<'_>, kind: MatchKind, name: &str, value: &str) -> Result<Matcher, SyntaxError> {
    scanner.compiler.compile(kind, name, value).map_err(|invalid| scanner.error(invalid))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::syntax) fn describe(selector: &Selector) -> String {
        let describe = |matcher: &Matcher| {
            let (symbol, _) = OPERATORS.iter().find(|(_, kind)| *kind == matcher.kind()).unwrap();
            format!("{}{symbol}{}", matcher.name(), matcher.value())
        };
        selector.iter().map(describe).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn every_form_of_name_operator_and_string_is_read() {
        for (text, matchers) in [
            ("up", "__name__=up"),
            (" job:rate:5m { } # why not", "__name__=job:rate:5m"),
            (r#"sum{a="1",b!='2', c =~ `\d+`,d!~"4",}"#, r"__name__=sum a=1 b!=2 c=~\d+ d!~4"),
            (r#"{"http.requests", "窯"="北"}"#, "__name__=http.requests 窯=北"),
            (r#"{a="\"\\\n\t\a\r\x41\101\u00e9\U0001F600\xc3\xa9'"}"#, "a=\"\\\n\t\x07\rAAé😀é'"),
            (r##"{a="#",on="}"}"##, "a=# on=}"),
            (r#"{a=~`\Qa.b\E`}"#, r"a=~\Qa.b\E"),
            ("{}", ""),
        ] {
            assert_eq!(describe(&parse_selector(text).unwrap()), matchers, "{text}");
        }
    }

    #[test]
    fn errors_say_where_and_what() {
        for (text, problem) in [
            ("", "character 1: expected a metric name or '{', found the end"),
            ("5m", "character 1: expected a metric name"),
            ("up[5m]", "character 3: expected the end of the selector, found '['"),
            ("up{", "character 4: expected a label name"),
            ("up{,}", "expected a label name"),
            ("up{job}", "expected one of =, !=, =~ and !~"),
            ("up{job=node}", "expected a value in quotes"),
            (r#"up{"é"="1" b="2"}"#, "character 12: expected ',' or '}'"),
            (r#"up{a="1}"#, "no closing quote"),
            ("up{a=\"1\n\"}", "no closing quote"),
            (r#"up{a=~"\d"}"#, "invalid escape"),
            (r#"up{a="\400"}"#, "invalid escape"),
            (r#"up{a="\UFFFFFFFF"}"#, "invalid escape"),
            (r#"up{a="\xff"}"#, "not valid UTF-8"),
            (r#"up{a=~"("}"#, "parse error at character 10"),
        ] {
            let error = parse_selector(text).unwrap_err().to_string();
            assert!(error.contains(problem), "{text}: {error}");
        }
    }
}
