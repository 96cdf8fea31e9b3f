//! The heap that blocks take does not follow their number of series. Alone in its binary, to count the whole heap.

use std::convert::Infallible;
use std::path::Path;
use tenantstore_chunks::{Sample, TimeRange};
use tenantstore_engine::{
    Clock, Engine, Environment, LabelSet, Maintenance, MatchKind, Matcher, PushOptions, Query, ReadScratch, Settings,
    SystemClock,
};
use tenantstore_heap::in_process;

fn open(dir: &Path) -> Engine {
    let environment = Environment { maintenance: Maintenance::Manual, ..Environment::default() };
    Engine::open_uploading(dir, Settings::default(), environment, Some("bucket")).unwrap()
}

/// Writes two blocks that overlap, in a range that is due for upload at any time of day.
fn write_blocks(dir: &Path, series: usize) {
    let (engine, start_ms) = (open(dir), (SystemClock.now_ms() / 7_200_000 - 3) * 7_200_000);
    let ids: Vec<String> = (0..series).map(|id| format!("{id:07}")).collect();
    for times in [[0, 2], [1, 3]] {
        for batch in ids.chunks(5000) {
            let Ok(push) = engine.prepare(PushOptions::default(), |push| {
                for id in batch.iter().map(String::as_bytes) {
                    push.series(&[(b"__name__", b"up"), (b"id", id), (b"pod", &id[..6]), (b"shard", &id[6..])]);
                    times.into_iter().for_each(|step| push.sample(Sample::float(start_ms + step, 1.0)));
                }
                Ok::<_, Infallible>(())
            });
            assert!(engine.commit(push).wait().unwrap().refusals().is_empty());
        }
        engine.flush().unwrap();
    }
}

#[test]
fn importing_merging_uploading_and_reading_blocks_take_a_heap_that_does_not_follow_their_series() {
    let [small, large] = [55_000, 165_000].map(|series| {
        let [source, target] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        write_blocks(source.path(), series);
        let engine = open(target.path());
        let import =
            || engine.importing(|importer| importer.import_folder(source.path(), &LabelSet::default(), &mut |_| ()));
        let (import_peak, _) = in_process(|| drop(import().unwrap()));
        assert_eq!(engine.stats().blocks, 2);
        let (merge_peak, _) = in_process(|| engine.maintain().unwrap());
        assert_eq!(engine.stats().blocks, 1);

        let Ok(closing) = engine.prepare(PushOptions::default(), |push| {
            push.series(&[(b"__name__", b"now")]);
            push.sample(Sample::float(SystemClock.now_ms(), 1.0));
            Ok::<_, Infallible>(())
        });
        engine.commit(closing).wait().unwrap();
        let (upload_peak, _) = in_process(|| {
            let upload = engine.uploads().unwrap().begin().unwrap().unwrap();
            let export = upload.export(&LabelSet::from_iter([("site", "x")])).unwrap().unwrap();
            assert_eq!(export.meta()["stats"]["numSeries"], series);
        });
        println!("{series} series: upload {upload_peak} bytes");
        assert!(upload_peak < 12 << 20);

        let selector = vec![Matcher::new(MatchKind::Equal, "id", "0054321").unwrap()];
        let (_, kept_by_read) = in_process(|| {
            let (mut selection, mut samples) =
                (engine.select(Query::new(vec![selector.clone()], TimeRange::ALL), &Default::default()), 0);
            selection.next(&mut ReadScratch::default()).unwrap().unwrap().samples.for_each(|_| samples += 1).unwrap();
            assert_eq!(samples, 4);
        });
        println!("{series} series: import {import_peak}, merge {merge_peak}, kept after a read {kept_by_read} bytes");
        assert!(import_peak < 3 << 20 && merge_peak < 12 << 20 && kept_by_read < 90 << 10);
        import_peak + merge_peak
    });
    assert!(large < small + small / 10, "three times the series took {large} bytes instead of {small}");
}
