//! What is refused, where, and why.

use crate::{parsed, refusal};
use tenantstore_promql::syntax::{Features, parse};

fn assert_refused(cases: &[(&str, usize, &str)]) {
    for (text, column, problem) in cases {
        let message = refusal(text);
        assert!(message.starts_with(&format!("1:{column}: parse error: {problem}")), "{text}: {message}");
    }
}

#[test]
fn text_that_is_no_token_is_refused() {
    assert_refused(&[
        ("a § b", 3, "unexpected character: '§'"),
        ("a =~ b", 3, "unexpected character after '='"),
        ("abs(a", 6, "unclosed left parenthesis"),
        ("a)", 3, "unexpected right parenthesis"),
        ("a[1m", 5, "unclosed left bracket"),
        ("a[b]", 3, "unexpected character in duration expression: 'b'"),
        ("a[1m::]", 6, "unexpected colon"),
        ("a[step():]", 10, "unexpected colon before duration"),
        ("a{b=1}", 5, "unexpected character inside braces: '1'"),
        ("1__0", 1, r#"bad number or duration syntax: "1__""#),
        ("3min", 1, r#"bad number or duration syntax: "3mi""#),
        ("1_ ", 1, "error parsing number"),
        ("0x10000000000000000", 1, "error parsing number"),
        ("1e309", 1, "error parsing number"),
        ("2.5h", 1, r#"unknown unit "." in duration "2.5h""#),
        ("'a\nb'", 1, "unterminated quoted string"),
        (r"'\d'", 1, "unknown escape sequence U+0064 'd'"),
        (r"'\x4'", 1, "illegal character U+0027 ''' in escape sequence"),
        (r"'\400'", 1, "escape sequence is an invalid Unicode code point"),
        (r"'\ud800'", 1, "escape sequence is an invalid Unicode code point"),
        (r"a{b='\xff'}", 5, "the string's escapes are not valid UTF-8"),
    ]);
    assert_eq!(refusal(""), "unknown position: parse error: no expression found in input");
    assert_eq!(refusal("a +\n  # b\n  "), "3:3: parse error: unexpected end of input");
    assert_eq!(refusal(r"count_values('\xfe', a)"), r#"invalid label name "\xfe""#);
}

#[test]
fn a_token_out_of_place_is_named_with_what_was_expected() {
    assert_refused(&[
        ("a 'rather long'", 3, r#"unexpected string "'rather lo"..."#),
        ("a + on", 7, r#"unexpected end of input in grouping opts, expected "(""#),
        ("a + group_left b", 5, "unexpected <group_left>"),
        ("sum(a * * b)", 9, "unexpected <op:*> in aggregation"),
        ("sum by (without) (a)", 9, "unexpected <without> in grouping opts, expected label"),
        ("sum by ('') (a)", 9, "invalid label name for grouping"),
        ("a{b='' or c=''}", 8, r#"unexpected identifier "or" in label matching, expected "," or "}""#),
        ("a{b}", 4, r#"unexpected "}" in label matching, expected label matching operator"#),
        ("a{b=~'('}", 3, "invalid regular expression"),
        ("a[1m 2m]", 6, r#"unexpected duration "2m" in subquery or range, expected ":" or "]""#),
        ("a offset (1m) / b", 17, r#"unexpected identifier "b" in offset"#),
        ("a @ step()", 5, r#"unexpected "step" in @, expected timestamp"#),
        ("abs(a,)", 6, "trailing commas not allowed"),
        ("Abs(a)", 1, r#"unknown function with name "Abs""#),
    ]);
}

#[test]
fn a_modifier_out_of_place_is_refused() {
    assert_refused(&[
        ("(a)[1m]", 4, "ranges only allowed for vector selectors"),
        ("a[1m][1m]", 6, "ranges only allowed for vector selectors"),
        ("a offset 1[1m]", 11, "no offset modifiers allowed before range"),
        ("a @ 1[1m]", 6, "no @ modifiers allowed before range"),
        ("a[-0]", 3, "duration must be greater than 0"),
        ("a[1e10]", 3, "duration out of range"),
        ("a[1m % 0s]", 6, "modulo by zero"),
        ("abs(a) offset 1", 1, "offset modifier must be preceded by"),
        ("a offset 1 offset 0", 1, "offset may not be set multiple times"),
        ("a @ 1 @ end()", 1, "@ <timestamp> may not be set multiple times"),
        ("a @ nan", 1, "timestamp out of bounds for @ modifier: NaN"),
        ("a smoothed anchored", 1, "anchored and smoothed modifiers cannot be used together"),
        ("a[1m:] smoothed", 1, "smoothed modifier is not supported for subqueries"),
    ]);
}

#[test]
fn wrong_types_are_refused() {
    assert_refused(&[
        ("rate(a)", 6, r#"expected type range vector in call to function "rate", got instant vector"#),
        ("label_join(a, '', '', '', 1)", 27, "expected type string"),
        ("pi(1)", 1, r#"expected 0 argument(s) in call to "pi", got 1"#),
        ("round()", 1, "expected at least 1 argument(s)"),
        ("hour(a, a)", 1, "expected at most 1 argument(s)"),
        ("info(a, b)", 9, "expected label selectors only, got vector selector instead"),
        ("topk(a)", 1, "wrong number of arguments for aggregate expression provided, expected 2, got 1"),
        ("topk('', a)", 6, "expected type scalar in aggregation parameter, got string"),
        ("-''", 1, "unary expression only allowed"),
        ("pi()[1m:]", 1, "subquery is only allowed on instant vector, got scalar instead"),
        ("a + b[1m]", 5, "binary expression must contain only scalar and instant vector types"),
        ("pi() < 4", 6, "comparisons between scalars must use BOOL modifier"),
        ("a </ bool 4", 3, "bool modifier can only be used on comparison operators"),
        ("a * on (b) 4", 1, "vector matching only allowed between instant vectors"),
        ("a * fill (0) 4", 1, "filling in missing series only allowed between instant vectors"),
        ("a * on (b) group_left (b) c", 3, r#"label "b" must not occur in ON and GROUP clause at once"#),
        ("a or 4", 1, r#"set operator "or" not allowed in binary scalar expression"#),
        ("a or on () group_left b", 1, r#"no grouping allowed for "or" operation"#),
        ("a or fill (0) b", 1, "filling in missing series not allowed for set operators"),
        ("a{'b'}", 1, r#"metric name must not be set twice: "a" or "b""#),
        ("{a!='b'}", 1, "vector selector must contain at least one non-empty matcher"),
    ]);
}

#[test]
fn experimental_syntax_needs_its_own_feature_and_names_it() {
    let functions = (Features { experimental_functions: false, ..Features::ALL }, "promql-experimental-functions");
    let ranges = (Features { extended_range_selectors: false, ..Features::ALL }, "promql-extended-range-selectors");
    let fill = (Features { fill_modifiers: false, ..Features::ALL }, "promql-binop-fill-modifiers");
    for (text, (features, name)) in
        [("step()", functions), ("limitk(1, a)", functions), ("a smoothed", ranges), ("a + fill_right (0) b", fill)]
    {
        assert_eq!(parsed(text).to_string(), text);
        let message = parse(text, features).unwrap_err().to_string();
        assert!(message.ends_with(&format!("add {name} to query.features in the manifest")), "{message}");
    }
    assert!(parse("rate(a[min_of(step(), 1m) * 2] @ end()) </ fill", Features::default()).is_ok());
}
