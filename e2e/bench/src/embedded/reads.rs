//! Selecting by time among series with late samples, and building a sampled answer.

use std::hint::black_box;
use std::time::Instant;

use tenantstore_chunks::{EncodingSet, TimeRange};
use tenantstore_e2e::now_ms;
use tenantstore_engine::{MatchKind, Matcher, Query, ReadScratch, Series, Settings};
use tenantstore_remote::SampledResponse;

use super::Embedded;
use crate::report::{Table, quantile};
use crate::{Scale, shop};

pub fn run(scale: Scale) -> Vec<Table> {
    vec![select(scale), sampled(scale)]
}

fn filled(
    series: u32,
    rounds: u32,
    labels: fn(u32) -> shop::Labels,
    sample: impl Fn(u32, u32) -> (i64, f64),
) -> Embedded {
    let store = Embedded::open(Settings::default());
    for first in (0..series).step_by(10_000) {
        let labels: Vec<_> = (first..series.min(first + 10_000)).map(labels).collect();
        for round in 0..rounds {
            let ticket = store.push(labels.iter().zip((first..).map(|series| sample(series, round))));
            assert_eq!(ticket.wait().expect("the push is stored").floats_written(), labels.len() as u32);
        }
    }
    store
}

fn query(name: &str, value: &str, range: TimeRange) -> Query {
    Query::new(vec![vec![Matcher::new(MatchKind::Equal, name, value).expect("no pattern")]], range)
}

fn median_ms(scale: Scale, mut work: impl FnMut()) -> f64 {
    let (began, mut times_ms) = (Instant::now(), Vec::new());
    while times_ms.len() < 3 || began.elapsed() < scale.seconds(1.0) {
        let start = Instant::now();
        work();
        times_ms.push(start.elapsed().as_secs_f64() * 1e3);
    }
    quantile(&mut times_ms, 0.5)
}

/// The sum of what `visit` returns for each series.
fn read(store: &Embedded, query: &Query, scratch: &mut ReadScratch, mut visit: impl FnMut(Series<'_>) -> u32) -> u32 {
    let (mut selection, mut sum) = (store.engine.select(query.clone(), &Default::default()), 0);
    while let Some(series) = selection.next(scratch).expect("nothing is damaged") {
        sum += visit(series);
    }
    sum
}

fn select(scale: Scale) -> Table {
    let (series, start_ms, scratch) = (scale.count(1_000_000), now_ms() - 2_400_000, &mut ReadScratch::default());
    let store = filled(series, 2, shop::parcel, |series, round| shop::weighing(start_ms, series, round));
    let mut table = Table::new(format!("Selecting in the engine among {series} series"));
    for wanted in [1, 100, 10_000].into_iter().filter(|&wanted| wanted < series).chain([series]) {
        let query = query("depot", "north", TimeRange::new(start_ms, start_ms + i64::from(wanted) - 1));
        let chunks =
            |mut series: Series<'_>| u32::from(!series.samples.chunks(EncodingSet::Basic).expect("chunks").is_empty());
        let samples = |mut series: Series<'_>| {
            let mut count = 0;
            series.samples.for_each(|_| count += 1).expect("samples");
            count
        };
        let row = format!("{wanted} series");
        table.set(&row, "Chunks, ms", median_ms(scale, || assert_eq!(read(&store, &query, scratch, chunks), wanted)));
        let took_ms = median_ms(scale, || assert_eq!(read(&store, &query, scratch, samples), wanted * 2 - 1));
        table.set(&row, "Samples, ms", took_ms);
    }
    table
}

fn sampled(scale: Scale) -> Table {
    let (start_ms, scratch) = (now_ms() - 1_800_000, &mut ReadScratch::default());
    let mut table = Table::new("A sampled answer in the engine, 100 series with 24 labels");
    for rounds in [1, 120] {
        let store = filled(100, rounds, |id| shop::wide(id, 24), |id, round| shop::scrape(start_ms, id, round));
        assert_eq!(store.totals().0, 100 * u64::from(rounds));
        let mut query = query("__name__", "article_price", TimeRange::ALL);
        for external in [&[][..], &[("cluster", "harbour"), ("zone", "b")]] {
            query.external_labels = external.iter().copied().collect();
            let took_ms = median_ms(scale, || {
                let mut answer = SampledResponse::default();
                answer.begin_query();
                let labels = read(&store, &query, scratch, |mut series| {
                    series.samples.for_each(|sample| answer.sample(sample)).expect("samples");
                    answer.end_series(series.labels.iter(), false);
                    series.labels.len() as u32
                });
                assert_eq!(labels as usize, 100 * (24 + external.len()));
                black_box(answer.finish().expect("a small answer"));
            });
            table.set(format!("{} external labels", external.len()), format!("{rounds} samples each, ms"), took_ms);
        }
    }
    table
}
