//! What text means.

use crate::parsed;
use tenantstore_promql::syntax::{Expr, ExprKind, Function, ValueType, parse_duration, parse_selector};

/// The expression with angle brackets around each operation.
fn grouped(expr: &Expr) -> String {
    match &expr.kind {
        ExprKind::Binary(it) => format!("<{} {} {}>", grouped(&it.left), it.op.symbol(), grouped(&it.right)),
        ExprKind::Unary(_, inner) => format!("<sign {}>", grouped(inner)),
        _ => expr.to_string(),
    }
}

#[test]
fn operators_group_by_precedence() {
    for (text, groups) in [
        ("a or b and c unless d or e", "<<a or <<b and c> unless d>> or e>"),
        ("a and b > c </ d + e", "<a and <<b > c> </ <d + e>>>"),
        ("a - b - c * d atan2 e % f", "<<a - b> - <<<c * d> atan2 e> % f>>"),
        ("a / b ^ c ^ d", "<a / <b ^ <c ^ d>>>"),
        ("-a * -3 ^ -b / c", "<<<sign a> * <sign <3 ^ <sign b>>>> / c>"),
        ("- -7 * -a offset 1m", "<7 * <sign a offset 1m>>"),
        ("a offset 7 * 3", "<a offset 7s * 3>"),
        ("a offset -step() ^ 3", "<a offset -step() ^ 3>"),
        ("a offset -(7) * 3", "<a offset -(7) * 3>"),
        ("a offset (7) * 3 > 1", "<a offset (7) * 3 > 1>"),
        ("a offset --7 * 3", "a offset (7 * 3)"),
        ("or or and and offset offset 1m", "<or or <and and offset offset 1m>>"),
        ("sum / fill + fill (1) by", "<<sum / fill> + by>"),
    ] {
        assert_eq!(grouped(&parsed(text)), groups, "{text}");
    }
}

#[test]
fn numbers_have_the_forms_of_go_and_of_durations() {
    for (text, value) in [
        ("7.", 7.0),
        (".25e+1", 2.5),
        ("1_200.000_5E-0", 1200.0005),
        ("0X_fF", 255.0),
        ("0x1e0", 480.0),
        ("017", 15.0),
        ("018", 18.0),
        ("017.0", 17.0),
        ("18446744073709551616", 2_f64.powi(64)),
        ("1e-999", 0.0),
        ("-iNF", f64::NEG_INFINITY),
        ("-1w1d1h1m1s250ms", -694_861.25),
    ] {
        assert!(matches!(parsed(text).kind, ExprKind::Number(number) if number.value == value), "{text}");
    }
}

#[test]
fn a_lone_selector_gives_its_matchers() {
    for (text, matchers) in [
        (" job:rate:5m { } # why not", r#"[__name__="job:rate:5m"]"#),
        (r#"sum{a="1",on!='2', c =~ `\d`,d!~"}",}"#, r#"[a="1", on!="2", c=~"\\d", d!~"}", __name__="sum"]"#),
        (r##"{"http.requests", "窯"="#"}"##, r##"[__name__="http.requests", 窯="#"]"##),
        (r#"{a="\"\\\n\a\x41\101\u00e9\U0001F600\xc3\xa9'"}"#, r#"[a="\"\\\n\u{7}AAé😀é'"]"#),
        (r"{a=~`\Qa.b\E`}", r#"[a=~"\\Qa.b\\E"]"#),
        ("{}", "[]"),
    ] {
        assert_eq!(format!("{:?}", parse_selector(text).unwrap()), matchers);
    }
    for text in ["", "5m", "up[5m]", "up offset 1m", "(up)", "sum(up)", "on"] {
        assert!(parse_selector(text).is_err(), "{text}");
    }
}

#[test]
fn a_span_covers_the_text_of_its_node() {
    fn collect<'a>(expr: &Expr, text: &'a str) -> Vec<&'a str> {
        let below = expr.children().into_iter().flat_map(|child| collect(child, text));
        [&text[expr.span.start..expr.span.end]].into_iter().chain(below).collect()
    }
    let text = "topk(- 2, # é\n  rate( a{} [1m] @ 1 anchored )\n) by (b)";
    let expr = parsed(text);
    assert_eq!(collect(&expr, text), [text, "- 2", "rate( a{} [1m] @ 1 anchored )", "a{} [1m] @ 1"]);
    let positions = Vec::from_iter(expr.children().iter().map(|child| child.span.position(text).to_string()));
    assert_eq!(positions, ["1:6", "2:3"]);
}

#[test]
fn every_function_is_called_by_its_name_and_signature() {
    for function in Function::all() {
        let signature = function.signature();
        let arguments = signature.arguments.iter().map(|argument| match argument {
            ValueType::Scalar => "1",
            ValueType::Vector => r#"{a="b"}"#,
            ValueType::Matrix => "a[1m]",
            ValueType::String => "'a'",
        });
        let call = parsed(&format!("{}({})", function.name(), Vec::from_iter(arguments).join(",")));
        assert!(matches!(call.kind, ExprKind::Call(found, _) if found == function));
        assert_eq!(call.value_type(), signature.returns);
    }
    let experimental = Function::all().filter(|function| function.signature().is_experimental);
    assert_eq!((Function::all().count(), experimental.count()), (90, 17));
}

#[test]
fn a_duration_has_whole_numbers_with_falling_units() {
    for (text, ms) in [("0", 0), ("1m30s", 90_000), ("90m1ms", 5_400_001), ("292y", 292 * 365 * 86_400_000)] {
        assert_eq!(parse_duration(text).unwrap().as_millis(), ms);
    }
    for text in ["", "7", "m", "-1m", "1.5m", "1s1m", "1m1m", "1m ", "293y", "99999999999999999999s"] {
        assert!(parse_duration(text).is_err(), "{text}");
    }
}
