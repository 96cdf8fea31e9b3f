//! The routes by which a client learns what the store can do, and that it has no rules.

use super::params::Params;
use super::{SharedState, envelope};
use crate::service::Result;
use axum::extract::State;
use axum::response::Response;
use serde_json::json;
use std::collections::BTreeMap;
use tenantstore_promql::syntax::{Aggregator, BinaryOp, Function};

/// The names are Prometheus's. A part of it that the store has nothing of is left out.
pub(super) async fn features(State(shared): SharedState, params: Params) -> Result<Response> {
    let read = shared.service.query(false)?;
    let work = read.run(move |reader, allowance| {
        let (syntax, evaluation) = (reader.config().features, &reader.config().evaluation);
        let is_on = |is_experimental: bool| !is_experimental || syntax.experimental_functions;
        let functions = Function::all().map(|function| (function.name(), is_on(function.signature().is_experimental)));
        let symbols = BinaryOp::ALL.map(BinaryOp::symbol).into_iter().chain(["=~", "!~", "@"]);
        let aggregators = Aggregator::ALL.map(|op| (op.name(), is_on(op.is_experimental())));
        let api = all_on(
            "admin exclude_alerts label_values_match query_stats query_warnings remote_write_receiver search \
             search_fuzz_alg_jarowinkler search_fuzz_alg_subsequence time_range_labels time_range_series",
        );
        let language = all_on(
            "at_modifier bool by duration_expr group_left group_right ignoring negative_offset offset on \
             per_query_lookback_delta subqueries without",
        );
        let optional = [
            ("anchored", syntax.extended_range_selectors),
            ("smoothed", syntax.extended_range_selectors),
            ("fill", syntax.fill_modifiers),
            ("fill_left", syntax.fill_modifiers),
            ("fill_right", syntax.fill_modifiers),
            ("delayed_name_removal", evaluation.delays_name_removal),
            ("per_step_stats", false),
            ("type_and_unit_labels", false),
        ];
        let data = json!({
            "api": BTreeMap::from_iter(api.chain([("lifecycle", false), ("otlp_write_receiver", false)])),
            "promql": BTreeMap::from_iter(language.chain(optional)),
            "promql_functions": BTreeMap::from_iter(functions),
            "promql_operators": BTreeMap::from_iter(symbols.map(|symbol| (symbol, true)).chain(aggregators)),
            "tsdb": BTreeMap::from_iter(all_on("exemplar_storage native_histograms st_storage xor2_encoding")),
        });
        envelope::measured(&data, "}", params.encoding, allowance)
    });
    work.await
}

fn all_on(names: &str) -> impl Iterator<Item = (&str, bool)> {
    names.split_whitespace().map(|name| (name, true))
}

pub(super) async fn rules(params: Params) -> Result<Response> {
    let is_known = |kind: &str| ["alert", "record"].iter().any(|known| kind.eq_ignore_ascii_case(known));
    if let Some(kind) = params.get("type").filter(|kind| !is_known(kind)) {
        return Err(Params::invalid("type", format_args!("{kind:?} is neither alert nor record")));
    }
    envelope::success(&json!({"groups": []}))
}

pub(super) async fn alerts(_: Params) -> Result<Response> {
    envelope::success(&json!({"alerts": []}))
}
