//! The tree as JSON.
//!
//! `json!` copies what it is given, so a node is built without its children, which are then moved in.

use crate::syntax::{
    At, BinaryOp, Cardinality, Duration, DurationKind, Expr, ExprKind, Extension, Float, Matching, Number, Selector,
    Shift,
};
use serde_json::{Value, json};

impl Expr {
    /// The data of `/api/v1/parse_query`.
    pub fn to_json(&self) -> Value {
        let mut node = without_children(self);
        match &self.kind {
            ExprKind::Call(_, arguments) => node["args"] = arguments.iter().map(Self::to_json).collect(),
            kind => {
                let keys = if matches!(kind, ExprKind::Binary(_)) { ["rhs", "lhs"] } else { ["expr", "param"] };
                for (child, key) in self.children().into_iter().rev().zip(keys) {
                    node[key] = child.to_json();
                }
            }
        }
        node
    }
}

#[inline(never)]
fn without_children(expr: &Expr) -> Value {
    match &expr.kind {
        ExprKind::Number(number) => number_literal(*number),
        ExprKind::String(string) => json!({"type": "stringLiteral", "val": string}),
        ExprKind::Paren(_) => json!({"type": "parenExpr"}),
        ExprKind::Unary(sign, _) => json!({"type": "unaryExpr", "op": sign.symbol()}),
        ExprKind::Binary(binary) => json!({
            "type": "binaryExpr",
            "op": binary.op.symbol(),
            "bool": binary.returns_bool,
            "matching": binary.matching.as_ref().map(matching),
        }),
        ExprKind::Aggregate(aggregate) => json!({
            "type": "aggregation",
            "op": aggregate.op.name(),
            "param": null,
            "grouping": aggregate.labels,
            "without": aggregate.is_without,
        }),
        ExprKind::Call(function, _) => {
            let signature = function.signature();
            json!({"type": "call", "func": {
                "name": function.name(),
                "argTypes": Vec::from_iter(signature.arguments.iter().map(|argument| argument.name())),
                "variadic": signature.variadic,
                "returnType": signature.returns.name(),
            }})
        }
        ExprKind::Selector(it) => selector(it),
        ExprKind::Subquery(subquery) => {
            let mut node = shifted(json!({"type": "subquery"}), &subquery.shift);
            set_duration(&mut node, "range", Some(&subquery.range));
            set_duration(&mut node, "step", subquery.step.as_ref());
            node
        }
    }
}

fn number_literal(number: Number) -> Value {
    json!({"type": "numberLiteral", "val": Float::plain(number.value).to_string()})
}

fn matching(matching: &Matching) -> Value {
    let cardinality = match matching.cardinality {
        Cardinality::OneToOne => "one-to-one",
        Cardinality::ManyToOne => "many-to-one",
        Cardinality::OneToMany => "one-to-many",
        Cardinality::ManyToMany => "many-to-many",
    };
    json!({
        "card": cardinality,
        "labels": matching.labels,
        "on": matching.is_on,
        "include": matching.included,
        "fillValues": {"lhs": matching.fill_left, "rhs": matching.fill_right},
    })
}

fn selector(selector: &Selector) -> Value {
    let fields = json!({
        "type": if selector.range.is_some() { "matrixSelector" } else { "vectorSelector" },
        "name": selector.name.as_deref().unwrap_or_default(),
        "anchored": selector.extension == Some(Extension::Anchored),
        "smoothed": selector.extension == Some(Extension::Smoothed),
    });
    let mut node = shifted(fields, &selector.shift);
    let matchers = selector.matchers.iter();
    node["matchers"] =
        matchers.map(|it| json!({"name": it.name(), "value": it.value(), "type": it.kind().symbol()})).collect();
    if selector.range.is_some() {
        set_duration(&mut node, "range", selector.range.as_ref());
    }
    node
}

fn shifted(mut node: Value, shift: &Shift) -> Value {
    set_duration(&mut node, "offset", shift.offset.as_ref());
    (node["timestamp"], node["startOrEnd"]) = match shift.at {
        Some(At::Time(ms)) => (ms.into(), Value::Null),
        Some(At::Start) => (Value::Null, "start".into()),
        Some(At::End) => (Value::Null, "end".into()),
        None => (Value::Null, Value::Null),
    };
    node
}

/// A lone number goes under the key, in milliseconds. Anything else goes under the key with `Expr` added.
fn set_duration(node: &mut Value, key: &str, given: Option<&Duration>) {
    let literal = given.and_then(Duration::literal);
    node[key] = literal.map_or(0, Number::milliseconds).into();
    node[format!("{key}Expr")] = given.filter(|_| literal.is_none()).map_or(Value::Null, duration);
}

fn duration(it: &Duration) -> Value {
    let (kind, is_wrapped) =
        if let DurationKind::Paren(inner) = &it.kind { (&inner.kind, true) } else { (&it.kind, false) };
    let (op, left, right) = match (kind, &it.kind) {
        // A number has no flag for its parentheses, so it stands under a `+` that has.
        (DurationKind::Number(_), DurationKind::Paren(inner)) | (DurationKind::Paren(inner), _) => {
            (BinaryOp::Add.symbol(), None, Some(inner))
        }
        (DurationKind::Number(number), _) => {
            let mut node = number_literal(*number);
            node["duration"] = number.is_duration.into();
            return node;
        }
        (DurationKind::Step, _) => ("step", None, None),
        (DurationKind::Range, _) => ("range", None, None),
        (DurationKind::Unary(sign, inner), _) => (sign.symbol(), None, Some(inner)),
        (DurationKind::Binary(op, left, right), _) => (op.symbol(), Some(left), Some(right)),
        (DurationKind::Min(left, right), _) => ("min_of", Some(left), Some(right)),
        (DurationKind::Max(left, right), _) => ("max_of", Some(left), Some(right)),
    };
    let mut node = json!({"type": "durationExpr", "op": op, "wrapped": is_wrapped});
    for (key, operand) in [("lhs", left), ("rhs", right)] {
        node[key] = operand.map_or(Value::Null, |operand| duration(operand));
    }
    node
}
