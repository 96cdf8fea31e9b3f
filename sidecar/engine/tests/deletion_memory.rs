//! The heap that a deletion takes does not follow its number of series. Alone in its binary, to count the whole heap.

use std::convert::Infallible;
use std::path::Path;
use tenantstore_chunks::{Sample, TimeRange};
use tenantstore_engine::{
    Clock, Engine, Environment, Maintenance, MatchKind, Matcher, PushOptions, Query, Settings, SystemClock,
};
use tenantstore_heap::in_process;

const SERIES: usize = 200_000;

fn open(dir: &Path) -> Engine {
    let environment = Environment { maintenance: Maintenance::Manual, ..Environment::default() };
    Engine::open(dir, Settings::default(), environment).unwrap()
}

/// Tombstones took 44 bytes of heap each while they were made, and 20 from then on.
#[test]
fn deleting_churned_series_takes_a_few_bytes_for_each() {
    let (dir, start_ms) = (tempfile::tempdir().unwrap(), SystemClock.now_ms() - 24 * 3_600_000);
    let engine = open(dir.path());
    let ids: Vec<String> = (0..SERIES).map(|id| format!("{id:07}")).collect();
    for (batch, hour) in ids.chunks(SERIES / 8).zip(0..) {
        let Ok(push) = engine.prepare(PushOptions::default(), |push| {
            for id in batch.iter().map(String::as_bytes) {
                push.series(&[(b"__name__", b"churn"), (b"id", id)]);
                push.sample(Sample::float(start_ms + hour * 2 * 3_600_000, 1.0));
            }
            Ok::<_, Infallible>(())
        });
        assert!(engine.commit(push).wait().unwrap().refusals().is_empty());
        engine.flush().and_then(|()| engine.maintain()).unwrap();
    }
    let churn = Query::new(vec![vec![Matcher::new(MatchKind::Equal, "__name__", "churn").unwrap()]], TimeRange::ALL);
    let (peak, kept) = in_process(|| assert_eq!(engine.delete(&churn).unwrap(), SERIES as u64));
    println!("the deletion took {peak} bytes, and kept {kept}");
    assert!(peak < (2 << 20) && kept < SERIES as isize * 4);
    assert!(
        engine.snapshot(TimeRange::ALL, &Default::default()).unwrap().label_values("id", &churn).unwrap().is_empty()
    );
}
