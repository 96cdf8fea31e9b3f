//! The routes that look up series: their labels and their exemplars.

use super::SharedState;
use super::allowance::Allowance;
use super::envelope::{self, Labels};
use super::failure::Failure;
use super::params::Params;
use super::stream::{Rest, Source};
use super::work::Interest;
use crate::syntax;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::response::Response;
use serde::{Serialize, Serializer};
use std::sync::Arc;
use tenantstore_engine::{Exemplar, Query, ReadScratch, Selection};

pub(super) async fn label_names(State(shared): SharedState, params: Params) -> Result<Response, Failure> {
    let ((engine, config), limit) = (shared.serving()?, params.limit()?);
    let work = shared.read(move |interest, mut allowance| {
        let query = allowance.compile(interest, |compiler| params.series_query(&config, compiler))?;
        envelope::list(&engine.label_names(&query)?, limit, allowance)
    });
    work.await
}

pub(super) async fn label_values(
    State(shared): SharedState,
    name: Result<Path<String>, PathRejection>,
    params: Params,
) -> Result<Response, Failure> {
    let name = name.ok().map(|Path(name)| syntax::unescape_name(&name).into_owned()).filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| Failure::bad_request("the label name in the path is empty, or not UTF-8"))?;
    let ((engine, config), limit) = (shared.serving()?, params.limit()?);
    let work = shared.read(move |interest, mut allowance| {
        let query = allowance.compile(interest, |compiler| params.series_query(&config, compiler))?;
        envelope::list(&engine.label_values(&name, &query)?, limit, allowance)
    });
    work.await
}

pub(super) async fn series(State(shared): SharedState, params: Params) -> Result<Response, Failure> {
    params.require_selector()?;
    let ((engine, config), limit) = (shared.serving()?, params.limit()?);
    let select = Arc::new(move |interest: &Interest, mut allowance: Allowance| {
        let query = allowance.compile(interest, |compiler| params.series_query(&config, compiler))?;
        Ok((engine.select(query), allowance))
    });
    let attempt = || async {
        let select = select.clone();
        let (selection, allowance) = shared.try_read(move |interest, allowance| select(interest, allowance)).await?;
        let list = SeriesList { selection, scratch: ReadScratch::default(), written: 0, limit };
        shared.streams.respond(envelope::JSON_TYPE, list, allowance).await
    };
    shared.wait_for_room(attempt).await
}

struct SeriesList {
    selection: Selection,
    scratch: ReadScratch,
    written: usize,
    limit: usize,
}

impl Source for SeriesList {
    fn write_next(&mut self, out: &mut Vec<u8>) -> Result<Rest, Failure> {
        if self.written == 0 {
            out.extend_from_slice(envelope::OPENING);
            out.push(b'[');
        }
        match self.selection.next(&mut self.scratch)? {
            Some(series) if self.written < self.limit => {
                if self.written > 0 {
                    out.push(b',');
                }
                self.written += 1;
                envelope::append(out, &Labels(series.labels()))?;
                Ok(Rest::More)
            }
            beyond_limit => {
                out.push(b']');
                out.extend_from_slice(envelope::closing(beyond_limit.is_some()));
                Ok(Rest::Nothing)
            }
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SeriesExemplars<'a> {
    series_labels: Labels<'a>,
    #[serde(serialize_with = "serialize_exemplars")]
    exemplars: &'a [Exemplar],
}

fn serialize_exemplars<S: Serializer>(exemplars: &&[Exemplar], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(exemplars.iter().map(ExemplarJson::from))
}

#[derive(Serialize)]
struct ExemplarJson<'a> {
    labels: Labels<'a>,
    value: String,
    /// In seconds.
    timestamp: f64,
}

impl<'a> From<&'a Exemplar> for ExemplarJson<'a> {
    fn from(exemplar: &'a Exemplar) -> Self {
        Self {
            labels: Labels(&exemplar.labels),
            value: syntax::Float::json(exemplar.value).to_string(),
            timestamp: exemplar.time_ms as f64 / 1000.0,
        }
    }
}

pub(super) async fn exemplars(State(shared): SharedState, params: Params) -> Result<Response, Failure> {
    let (engine, config) = shared.serving()?;
    let work = shared.read_copy(move |interest, mut allowance| {
        let (range, limit) = (params.ordered_range()?, params.limit()?);
        let selectors = allowance.compile(interest, |compiler| {
            let mut selectors = params.selectors(compiler)?;
            if let Some(expression) = params.get("query").or(selectors.is_empty().then_some("")) {
                selectors.extend(
                    syntax::selectors_in(expression, compiler).map_err(|error| Params::invalid("query", error))?,
                );
            }
            Ok(selectors)
        })?;
        let mut query = Query::new(selectors, range);
        query.external_labels = config.external_labels.clone();
        // To the engine no selector means every series, but an expression such as `1 + 1` reads none.
        let found = if query.selectors.is_empty() { Vec::new() } else { engine.exemplars(&query)? };
        let found = found
            .iter()
            .map(|series| SeriesExemplars { series_labels: Labels(&series.labels), exemplars: &series.exemplars });
        envelope::list(&found.collect::<Vec<_>>(), limit, allowance)
    });
    work.await
}
