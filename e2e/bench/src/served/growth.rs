//! How time and memory follow the size of the input.

use tenantstore_e2e::messages::{LabelMatcher, Query};
use tenantstore_e2e::{ReadKind, equal, now_ms};
use tenantstore_remote::WriteVersion;

use super::audit::Digest;
use super::load::Senders;
use super::server::{Contender, Server};
use super::{MB, reads};
use crate::report::Table;
use crate::{Scale, shop};

const ROUNDS: u32 = 40;

/// The server's work for one input.
struct Cost {
    time_ms: f64,
    heap_bytes: f64,
}

fn ingest(series: u32, per_request: u32, labels: impl Fn(u32) -> shop::Labels) -> (Server, Cost) {
    let mut senders = Senders::new(series, per_request, WriteVersion::V1, &labels);
    let (server, start_ms) = (Server::start(Contender::Tenantstore), now_ms() - 1_800_000);
    let (cpu, sample) = (server.process.cpu_time(), move |series, round| shop::scrape(start_ms, series, round));
    let ((), heap_bytes) = server.heap_growth(|| senders.send(&server, ROUNDS, sample));
    let time_ms = (server.process.cpu_time() - cpu).as_secs_f64() * 1e3;
    server.check(&labels(series - 1), &(0..ROUNDS).map(|round| sample(series - 1, round)).collect());
    (server, Cost { time_ms, heap_bytes })
}

/// A read whose matchers must each be tried on every value of a label, and exclude nothing.
fn match_many(series: u32, matchers: u32, scale: Scale) -> Cost {
    let (server, _) = ingest(series, Senders::USUAL_SAMPLES, shop::parcel);
    let each = (1..matchers).map(|n| LabelMatcher::new(LabelMatcher::NOT_REGEX, "parcel", &format!(".*[a-z]{n}+x.*")));
    let query = Query::new(0, i64::MAX, each.chain([equal("depot", "north")]));
    let ((body, time_ms), heap_bytes) =
        server.heap_growth(|| reads::repeat(&server, ReadKind::Streamed, &query, scale));
    let found = Digest::of_answer(&query, &body);
    assert_eq!((found.series(), found.samples()), (series, u64::from(series * ROUNDS)));
    Cost { time_ms, heap_bytes }
}

pub fn run(scale: Scale) -> Vec<Table> {
    let (usual, many, few) = (Senders::USUAL_SAMPLES, scale.count(200_000), scale.count(20_000));
    let per_request = scale.count(usual);
    let cases: [(String, &dyn Fn(u32) -> Cost); 4] = [
        (format!("Series, from {many}"), &|times| ingest(many * times, usual, shop::labels).1),
        ("Labels per series, from 12".into(), &|times| ingest(few, usual, |id| shop::wide(id, 12 * times)).1),
        // The number of requests stays the same.
        (format!("Samples per request, from {per_request}"), &|times| {
            ingest(per_request * times * 20, per_request * times, shop::labels).1
        }),
        ("Matchers, from 5".into(), &|times| match_many(few, 5 * times, scale)),
    ];
    let mut table = Table::new("Ten times the input");
    for (name, cost) in cases {
        let (small, large) = (cost(1), cost(10));
        table.set(&name, "Times the time", large.time_ms / small.time_ms.max(0.001));
        table.set(&name, "Times the heap", large.heap_bytes / small.heap_bytes.max(1.0));
        for (column, Cost { time_ms, heap_bytes }) in [("Usual", small), ("Tenfold", large)] {
            table.set(&name, format!("{column}, ms"), time_ms);
            table.set(&name, format!("{column}, MB"), heap_bytes / MB);
        }
    }
    vec![table]
}
