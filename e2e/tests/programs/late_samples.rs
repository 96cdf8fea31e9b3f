//! Samples that arrive after newer ones.

use tenantstore_chunks::ResetHint;
use tenantstore_e2e::messages::{Histogram, TimeSeries};
use tenantstore_e2e::{Api, Prometheus, ReadKind, Store};

use crate::fixtures::{MINUTE, histogram, metric, minutes_ago, stored_floats};

#[test]
fn counts_40_40_10_30_hold_one_reset_in_whatever_order_they_arrive() {
    const COUNTS: [i64; 4] = [40, 40, 10, 30];
    let (mut store, start_ms) = (Store::start(), minutes_ago(10));
    let tuples = (0..256_usize).map(|digits| [0, 2, 4, 6].map(|shift| digits >> shift & 3));
    let orders: Vec<_> = tuples.filter(|order| (0..4).all(|index| order.contains(&index))).collect();
    for turn in 0..4 {
        let entries = orders.iter().map(|order| {
            let index = order[turn];
            // The hint is true of the sample before it in time, which may not have arrived.
            let reset_hint = [0, 2, 1, 2][index];
            let sample = Histogram { reset_hint, ..histogram(start_ms + index as i64 * 1000, &[COUNTS[index]]) };
            TimeSeries::histograms(&[("__name__", "waits"), ("order", &format!("{order:?}"))], [sample])
        });
        store.write(entries).expect(204);
    }

    let reader = Prometheus::reading(&store.url(Api::READ));
    let check = |store: &Store, stage: &str| {
        for series in ReadKind::ALL.into_iter().flat_map(|kind| store.read(kind, metric("waits"))) {
            let context = format!("{stage}, order {}", series.label("order"));
            let (counts, hints): (Vec<_>, Vec<_>) =
                series.histograms().map(|sample| (sample.count.as_integer().cast_signed(), sample.hint)).unzip();
            assert_eq!(counts, COUNTS, "{context}");
            assert_ne!(hints[2], ResetHint::NoReset, "{context}");
            assert!(hints[1] != ResetHint::Reset && hints[3] != ResetHint::Reset, "{context}: {hints:?}");
        }
        assert_eq!(reader.query("resets(waits[5m]) == 1", start_ms + MINUTE).len(), 24, "{stage}");
    };
    check(&store, "in the head");
    store.crash_and_restart();
    check(&store, "after a replay");
    store.flush();
    check(&store, "in a block");
}

#[test]
fn a_late_sample_of_a_series_that_left_memory_and_came_back_survives_restarts_and_checkpoints() {
    let (mut store, start_ms) = (Store::start(), minutes_ago(30));
    let samples: Vec<_> = (0..4).map(|step| (start_ms + step * MINUTE, step as f64)).collect();
    let write = |index: usize| store.write([TimeSeries::floats(&[("__name__", "m")], [samples[index]])]).expect(204);
    write(1);
    store.flush();
    assert_eq!(store.metric("tenantstore_head_series"), 0.0);
    for index in [3, 2, 0] {
        write(index);
    }

    // A clean stop writes a checkpoint.
    let flush: fn(&mut Store) = |store| store.flush();
    let (crash, stop) = (Store::crash_and_restart, Store::stop_and_restart);
    for (index, step) in [crash, stop, crash, stop, flush, crash].into_iter().enumerate() {
        step(&mut store);
        assert_eq!(stored_floats(&store), [("__name__=m".to_owned(), samples.clone())], "after step {index}");
    }
}
