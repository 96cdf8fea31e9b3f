//! The parser and the printers, through their public interface.

mod accepted;
mod limits;
mod printed;
mod random;
mod refused;

use tenantstore_promql::syntax::{Expr, Features, parse};

fn parsed(text: &str) -> Expr {
    parse(text, Features::ALL).unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn refusal(text: &str) -> String {
    parse(text, Features::ALL).map(|expr| expr.to_string()).expect_err("it should be refused").to_string()
}
