//! Each sample reaches the destination once, in one block for each two-hour range.

mod deletions;
mod schedule;

use crate::support::*;
use fastrand::Rng;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use tenantstore_chunks::TimeRange;
use tenantstore_engine::fs::FileSystem;
use tenantstore_engine::sim::SimFs;
use tenantstore_engine::*;

/// What has arrived, in order of arrival.
#[derive(Default)]
struct Bucket {
    blocks: Vec<Arrived>,
    added_labels: LabelSet,
}

struct Arrived {
    block: SourceBlock,
    files: Vec<(String, Vec<u8>)>,
}

impl Arrived {
    fn import(&self, rig: &Rig, destination: &str) -> Result<ImportReport, StorageError> {
        self.refill(rig, Refill { destination: Some(destination), unwanted: None })
    }

    fn refill(&self, rig: &Rig, refill: Refill<'_>) -> Result<ImportReport, StorageError> {
        let download = |dir: &Path| {
            self.files.iter().try_for_each(|(name, bytes)| {
                let written = rig.fs.create(&dir.join(name)).and_then(|file| file.write_at(0, bytes));
                written.map_err(|cause| StorageError::Io { action: "write", path: name.into(), cause })
            })
        };
        rig.engine.importing(|importer| importer.import_download(&self.block, refill, download))
    }

    /// A store that holds this block alone. The import checks every byte of it.
    fn opened(&self) -> Rig {
        let rig = Rig::new(settings(|settings| settings.retention.time = Duration::MAX));
        assert_eq!(self.import(&rig, "any").unwrap().left_behind, []);
        rig
    }
}

impl Bucket {
    /// All of an upload but its end, as the server does it.
    fn send(&mut self, rig: &Rig) -> Result<Option<Upload>, StorageError> {
        let Some(upload) = rig.engine.uploads().unwrap().begin()? else { return Ok(None) };
        if self.blocks.iter().all(|arrived| arrived.block.id != upload.id())
            && let Some(export) = upload.export(&self.added_labels)?
        {
            let files = export.files().into_iter().map(|(name, bytes)| (name, bytes.to_vec())).collect();
            self.blocks.push(Arrived {
                block: SourceBlock::new(upload.id(), upload.range(), 0, &Default::default(), &LabelSet::default()),
                files,
            });
        }
        Ok(Some(upload))
    }

    fn take_all(&mut self, rig: &Rig) -> Result<(), StorageError> {
        while let Some(upload) = self.send(rig)? {
            upload.finish()?;
        }
        Ok(())
    }

    fn drain(&mut self, rig: &Rig) {
        rig.engine.maintain().and_then(|()| self.take_all(rig)).unwrap();
    }

    /// The first hour of each block's range.
    fn hours(&self) -> Vec<i64> {
        self.blocks.iter().map(|arrived| (arrived.block.range.min_ms - T0) / HOUR).collect()
    }

    /// All samples, with any that went up twice twice.
    fn dump(&self) -> Dump {
        let mut all = BTreeMap::<String, Vec<Point>>::new();
        for (series, points) in self.blocks.iter().flat_map(|arrived| arrived.opened().dump()) {
            all.entry(series).or_default().extend(points);
        }
        all.values_mut().for_each(|points| points.sort_by_key(|point| point.time_ms));
        all.into_iter().collect()
    }
}

/// Starts the engine again, on what `end` leaves of the disk.
fn restart(rig: &mut Rig, end: fn(&SimFs) -> SimFs, destination: Option<&str>, settings: &Settings) {
    rig.fs = end(&rig.fs);
    let environment =
        Environment { fs: Arc::new(rig.fs.clone()), clock: rig.clock.clone(), maintenance: Maintenance::Manual };
    rig.engine = Engine::open_uploading(Path::new(DIR), settings.clone(), environment, destination).unwrap();
}

fn uploading(settings: &Settings) -> (Rig, Bucket) {
    let mut rig = Rig::new(settings.clone());
    restart(&mut rig, SimFs::kill, Some("bucket"), settings);
    (rig, Bucket::default())
}

/// Writes a sample of the present, at so many minutes after [`T0`].
fn live(rig: &Rig, minute: i64) {
    rig.clock.set(T0 + minute * MINUTE);
    rig.write(&[("up", float(T0 + minute * MINUTE, minute as f64))]);
}

/// A sample in the middle of each of the hours, with upkeep between them.
fn live_for(rig: &Rig, hours: std::ops::Range<i64>) {
    for hour in hours {
        live(rig, hour * 60 + 30);
        rig.engine.maintain().unwrap();
    }
}

fn before(rig: &Rig, hour: i64) -> Dump {
    rig.read(Query::new(Vec::new(), TimeRange::new(i64::MIN, T0 + hour * HOUR - 1)))
}

fn backlog(rig: &Rig) -> Backlog {
    rig.engine.uploads().unwrap().backlog()
}

#[test]
fn the_wall_clock_closes_a_range_once_it_is_left_alone_and_what_comes_later_goes_up_too() {
    let (rig, mut bucket) = uploading(&Settings::default());
    rig.clock.set(T0 + 20 * HOUR);
    for minute in 0..5 {
        rig.write(&[("up", float(T0 + minute * MINUTE, 1.0))]);
        rig.engine.flush().unwrap();
        rig.clock.advance(9 * MINUTE);
        bucket.drain(&rig);
    }
    assert!(bucket.blocks.is_empty());
    rig.clock.advance(HOUR);
    assert_eq!(backlog(&rig).lag, Some(Duration::from_mins(69)));
    bucket.drain(&rig);

    // The second has lost to a sample that has gone up.
    rig.write(&[("up", float(T0 + 30_000, 2.0)), ("up", float(T0 + MINUTE, 2.0)), ("new", float(T0, 2.0))]);
    for _ in 0..6 {
        rig.clock.advance(10 * MINUTE);
        bucket.drain(&rig);
    }
    assert_eq!((bucket.hours(), bucket.dump()), (vec![0, 0], rig.dump()));
    // The late block is merged with the two that it overlaps, now that all have gone up.
    rig.engine.maintain().unwrap();
    assert_eq!((rig.engine.stats().blocks, backlog(&rig)), (4, Backlog::default()));
}

#[test]
fn an_upload_has_histograms_without_their_start_timestamps() {
    let (rig, mut bucket) = uploading(&Settings::default());
    rig.write(&[("h", Point { start_ms: T0 - 1, ..histogram(T0, 3) })]);
    live(&rig, 300);
    rig.engine.maintain().unwrap();
    bucket.send(&rig).unwrap().unwrap();
    assert_eq!(bucket.dump(), [("h".to_owned(), vec![histogram(T0, 3)])]);
    assert_eq!(bucket.blocks[0].opened().chunks()[0].0, 2);
}

#[test]
fn an_upload_has_xor_chunks_and_added_labels_and_nothing_of_what_was_deleted() {
    let (rig, mut bucket) = uploading(&Settings::default());
    let point = |time_ms: i64| Point { start_ms: T0 - 1, ..float(T0 + time_ms, 1.0) };
    let all = ["m", "m,b=1", "m,c=x", "m,c=own", "m,user=secret"];
    rig.write(&Vec::from_iter((0..).zip(all).map(|(time_ms, series)| (series, point(time_ms)))));
    live(&rig, 300);
    rig.engine.maintain().unwrap();
    // An attempt that fails does not fix the contents.
    drop(rig.engine.uploads().unwrap().begin().unwrap().unwrap().export(&LabelSet::default()).unwrap());
    rig.engine.delete(&Query::new(vec![selector(&[("user", MatchKind::Equal, "secret")])], TimeRange::ALL)).unwrap();

    bucket.added_labels = LabelSet::from_iter([("c", "x")]);
    let upload = bucket.send(&rig).unwrap().unwrap();
    assert_eq!(
        [upload.contradicts("c", "x"), upload.contradicts("b", "1"), upload.contradicts("d", "")],
        [true, false, false]
    );
    let expected = [("m,b=1,c=x", &[1][..]), ("m,c=own", &[3]), ("m,c=x", &[0, 2])];
    let points = |times: &[i64]| Vec::from_iter(times.iter().map(|time_ms| float(T0 + time_ms, 1.0)));
    assert_eq!(bucket.dump(), expected.map(|(series, times)| (series.to_owned(), points(times))));
    assert!(bucket.blocks[0].opened().chunks().iter().all(|(encoding, _)| *encoding == 1));
    assert!(bucket.blocks[0].files.iter().all(|(_, bytes)| !bytes.windows(6).any(|text| text == b"secret")));
}

#[test]
fn a_series_that_exceeds_the_buffers_goes_up_whole_and_so_do_its_late_samples() {
    let (rig, mut bucket) = uploading(&Settings::default());
    let mut rng = Rng::with_seed(1);
    // Half of the second round repeats times of the first.
    for step_ms in [2, 1] {
        rig.write(&Vec::from_iter((0..40_000).map(|step| ("dense", float(T0 + step * step_ms, rng.f64())))));
        for _ in 0..2 {
            rig.clock.advance(5 * HOUR);
            bucket.drain(&rig);
        }
    }
    let all = rig.dump();
    assert!(bucket.hours() == [0, 0] && all[0].1.len() == 60_000 && bucket.dump() == all);
}

#[test]
fn a_new_destination_gets_old_blocks_range_by_range_and_a_former_one_only_what_it_lacks() {
    let (settings, mut rig) = (Settings::default(), Rig::new(Settings::default()));
    let (mut first, mut second) = (Bucket::default(), Bucket::default());
    // The gap lies inside a merged block.
    live_for(&rig, 0..7);
    live_for(&rig, 12..40);
    assert!(rig.engine.stats().blocks < 8);
    restart(&mut rig, SimFs::power_loss, Some("first"), &settings);
    while let Some(upload) = first.send(&rig).unwrap() {
        upload.finish().and_then(|()| rig.engine.maintain()).unwrap();
    }
    assert_eq!(first.hours(), Vec::from_iter((0..8).chain(12..36).step_by(2)));

    restart(&mut rig, SimFs::power_loss, None, &settings);
    live_for(&rig, 40..60);
    restart(&mut rig, SimFs::power_loss, Some("second"), &settings);
    second.drain(&rig);
    live_for(&rig, 60..80);
    second.drain(&rig);
    restart(&mut rig, SimFs::power_loss, Some("first"), &settings);
    first.drain(&rig);
    for bucket in [first, second] {
        assert_eq!(bucket.hours(), Vec::from_iter((0..8).chain(12..76).step_by(2)));
        assert_eq!(bucket.dump(), before(&rig, 76));
    }
}

#[test]
fn retention_by_time_waits_for_the_upload_and_retention_by_size_counts_what_it_costs() {
    let mut settings = settings(|settings| settings.retention.time = Duration::from_hours(1));
    let (rig, mut bucket) = uploading(&settings);
    live_for(&rig, 0..10);
    let all = before(&rig, 6);
    assert_eq!((all[0].1.len(), backlog(&rig).pending_blocks), (6, 4));
    bucket.drain(&rig);
    rig.engine.maintain().unwrap();
    assert_eq!((bucket.dump(), before(&rig, 6), backlog(&rig).lost_blocks), (all, vec![], 0));

    live_for(&rig, 10..12);
    drop(rig.engine.uploads().unwrap().begin().unwrap().unwrap());
    settings.retention.size = SizeLimit::Bytes(1);
    rig.engine.apply_settings(settings);
    rig.engine.apply_retention().unwrap();
    bucket.drain(&rig);
    let backlog = backlog(&rig);
    assert_eq!((backlog.lost_blocks, backlog.since_loss, backlog.lag), (2, Some(Duration::ZERO), None));
    assert_eq!(bucket.hours(), [0, 2, 4]);
}

/// Makes the call numbered `first` fail, and with `for_good` all later ones. Returns the count of calls.
fn fail_at(fs: &SimFs, first: usize, for_good: bool) -> Arc<AtomicUsize> {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    fs.set_hook(move |_, _| match counter.fetch_add(1, Ordering::Relaxed) {
        call if call == first || (call > first && for_good) => Err(io::Error::other("injected")),
        _ => Ok(()),
    });
    calls
}

#[test]
fn a_refill_that_is_interrupted_at_any_call_sends_nothing_back() {
    let (source, mut bucket) = uploading(&Settings::default());
    live_for(&source, 0..6);
    bucket.drain(&source);
    for call in 0.. {
        let (mut rig, mut again) = uploading(&Settings::default());
        let calls = fail_at(&rig.fs, call, true);
        _ = bucket.blocks[0].import(&rig, "bucket");
        let was_interrupted = calls.load(Ordering::Relaxed) > call;
        restart(&mut rig, SimFs::power_loss, Some("bucket"), &Settings::default());
        bucket.blocks[0].import(&rig, "bucket").unwrap();
        live(&rig, 600);
        again.drain(&rig);
        assert_eq!((again.hours(), before(&rig, 2)), (vec![], before(&source, 2)), "call {call}");
        if !was_interrupted {
            restart(&mut rig, SimFs::kill, Some("elsewhere"), &Settings::default());
            again.drain(&rig);
            assert!(call > 20 && again.hours() == [0]);
            break;
        }
    }
}

/// Shrinks the volume until so many bytes are free beyond the twentieth that is kept for the log.
fn leave_room(rig: &Rig, bytes: u64) {
    let volume = rig.fs.volume(Path::new(DIR)).unwrap();
    rig.fs.set_capacity((volume.total_bytes - volume.available_bytes + bytes) * 20 / 19);
}

#[test]
fn an_upload_fails_before_it_fills_the_volume() {
    // The second has all its weight in the first range of a longer block, which the estimate cannot know.
    for (hours, room) in [(2..6, 100_000), (2..10, 900_000)] {
        let ((rig, mut bucket), mut rng) = (uploading(&Settings::default()), Rng::with_seed(2));
        rig.write(&Vec::from_iter((0..200_000).map(|step| ("dense", float(T0 + step, rng.f64())))));
        live_for(&rig, hours);
        leave_room(&rig, room);
        let error = bucket.take_all(&rig).unwrap_err().to_string();
        assert!(error.contains("cannot write a block for upload") && bucket.blocks.is_empty(), "{error}");
        leave_room(&rig, 10 << 20);
        bucket.drain(&rig);
        assert_eq!(bucket.hours()[0], 0);
    }
}

#[test]
fn a_refill_that_exceeds_the_size_limit_or_the_volume_keeps_the_newest_blocks() {
    let block = |hour: i64, bytes| {
        let range = TimeRange::new(T0 - hour * HOUR, T0 - hour * HOUR + 1);
        SourceBlock::new(Ulid::from_parts(hour as u64, 0), range, bytes, &Default::default(), &LabelSet::default())
    };
    // The first overstates its size, and the last is past retention.
    let blocks = [block(0, u64::MAX), block(6, 1 << 20), block(2, 1 << 20), block(4, 1 << 20), block(999, 1 << 30)];
    for (limit, room, hours) in [(5 << 19, 1 << 30, vec![0, 6]), (1 << 30, 5 << 19, vec![0, 4, 6])] {
        let rig = Rig::new(settings(|settings| settings.retention.size = SizeLimit::Bytes(limit)));
        leave_room(&rig, room);
        // A start fits the head's reserve to the volume.
        let rig = rig.after_power_loss();
        let report =
            rig.engine.importing(|importer| importer.leave_what_does_not_fit(blocks.iter().collect()).map(drop));
        let name = |hour| LeftBehind::NoRoom(Ulid::from_parts(hour, 0).to_string().into());
        assert_eq!(report.unwrap().left_behind, Vec::from_iter(hours.into_iter().map(name)));
    }
}

#[test]
fn a_restored_backup_sends_only_what_the_bucket_lacks_once_that_is_imported_too() {
    let (source, mut bucket) = uploading(&Settings::default());
    live_for(&source, 0..6);
    bucket.drain(&source);
    let backup = Path::new(DIR).join("snapshots").join(source.engine.save_snapshot(true).unwrap());
    let environment =
        Environment { fs: Arc::new(source.fs.clone()), clock: source.clock.clone(), maintenance: Maintenance::Manual };
    let mut rig = source;
    rig.engine = Engine::open_uploading("/new".as_ref(), Settings::default(), environment, Some("bucket")).unwrap();
    rig.import(&backup).unwrap();
    bucket.blocks[0].import(&rig, "bucket").unwrap();
    live(&rig, 600);
    bucket.drain(&rig);
    assert_eq!((bucket.hours(), bucket.dump()), (vec![0, 2, 4], before(&rig, 6)));
}

/// A store with one range uploaded, and the path and contents of its ledger.
fn with_ledger() -> (Rig, std::path::PathBuf, Vec<u8>) {
    let (rig, mut bucket) = uploading(&Settings::default());
    live_for(&rig, 0..6);
    bucket.drain(&rig);
    let path = Path::new(DIR).join("uploads");
    let contents = rig.fs.map(&path).unwrap().to_vec();
    (rig, path, contents)
}

#[test]
fn a_flipped_byte_in_the_ledger_is_reported_and_costs_nothing() {
    let (mut rig, path, contents) = with_ledger();
    assert!(contents.starts_with(b"TSTORUPL\x04\0\0\0"));
    for offset in 0..contents.len() {
        let mut flipped = contents.clone();
        flipped[offset] ^= 0x40;
        rig.fs.create(&path).unwrap().write_at(0, &flipped).unwrap();
        rig.fs = rig.fs.kill();
        assert_eq!(verify(Path::new(DIR), &rig.fs, &mut |_| ()).unwrap().damage[0].path, path);
        restart(&mut rig, SimFs::kill, Some("bucket"), &Settings::default());
        assert_eq!((rig.engine.problems().len(), backlog(&rig).pending_blocks), (1, 1), "offset {offset}");
        assert_eq!(rig.fs.map(&path).unwrap(), contents, "the start writes it anew");
        rig.engine.acknowledge_damage().unwrap();
    }
    rig.fs.create(&path).unwrap().write_at(0, &contents[..20]).unwrap();
    restart(&mut rig, SimFs::kill, Some("bucket"), &Settings::default());
    assert!(rig.engine.problems().concat().contains("uploaded again") && backlog(&rig).pending_blocks == 2);
}

#[test]
fn a_ledger_of_a_newer_version_stops_the_start() {
    let (rig, path, mut contents) = with_ledger();
    contents[8] = 5;
    let checksum = crc_fast::crc32_iscsi(&contents[..12]);
    contents[12..16].copy_from_slice(&checksum.to_le_bytes());
    rig.fs.create(&path).unwrap().write_at(0, &contents).unwrap();
    let opened = Rig::open(rig.fs.kill(), rig.clock.clone(), Settings::default());
    assert!(matches!(opened, Err(StorageError::NewerFormat { found: 5, .. })));
}

#[test]
fn a_damaged_chunk_is_reported_and_holds_up_no_upload() {
    let (mut rig, mut bucket) = uploading(&Settings::default());
    // Only values that change have a page to damage.
    rig.write(&Vec::from_iter((0..30).map(|step| ("a", float(T0 + step, (step as f64).sqrt())))));
    rig.write(&[("b", float(T0, 2.0))]);
    live(&rig, 300);
    rig.engine.maintain().unwrap();
    let block = rig.fs.list(Path::new(DIR)).unwrap().remove(0).name;
    rig.fs.open(&Path::new(DIR).join(block).join("chunks/000001")).unwrap().write_at(12, &[0x55]).unwrap();
    restart(&mut rig, SimFs::kill, Some("bucket"), &Settings::default());
    bucket.drain(&rig);
    assert_eq!((bucket.dump(), rig.engine.problems().len()), (vec![("b".to_owned(), vec![float(T0, 2.0)])], 1));
}

/// Mixes pushes, flushes, merges and uploads, each of which may fail at any call or end in a crash.
fn simulate(seed: u64) {
    let (mut rng, mut minute) = (Rng::with_seed(seed), 60);
    let settings = if seed.is_multiple_of(2) { window(60) } else { Settings::default() };
    fastrand::seed(seed);
    let (mut rig, mut bucket) = uploading(&settings);
    for _ in 0..60 {
        minute += rng.i64(1..50);
        rig.clock.set(T0 + minute * MINUTE);
        let late = float(T0 + (minute - rng.i64(0..60)) * MINUTE, minute as f64);
        _ = rig
            .send(&[("up", float(T0 + minute * MINUTE, minute as f64)), (["up", "late"][rng.usize(..2)], late)])
            .wait();
        let (has_fault, is_crash) = (rng.bool(), rng.bool());
        if has_fault {
            fail_at(&rig.fs, rng.usize(..70), is_crash);
        }
        _ = match rng.u8(..6) {
            0 => rig.engine.flush(),
            1 | 2 => rig.engine.maintain(),
            3 => bucket.take_all(&rig),
            4 => bucket.send(&rig).map(drop),
            _ => bucket.send(&rig).and_then(|upload| rig.engine.maintain().and(upload.map_or(Ok(()), Upload::finish))),
        };
        rig.fs.clear_hook();
        if is_crash {
            restart(&mut rig, [SimFs::kill, SimFs::power_loss][rng.usize(..2)], Some("bucket"), &settings);
        }
    }
    for _ in 0..2 {
        rig.clock.advance(12 * HOUR);
        bucket.drain(&rig);
    }
    assert!(bucket.hours().is_sorted_by(|a, b| a < b) && bucket.blocks.len() > 5, "seed {seed}: {:?}", bucket.hours());
    assert_eq!(bucket.dump(), rig.dump(), "seed {seed}");
    rig.engine.maintain().unwrap();
    assert!(backlog(&rig) == Backlog::default() && rig.engine.stats().blocks < 8, "seed {seed}");
}

#[test]
fn every_sample_arrives_once_whatever_fails_or_crashes() {
    let seeds = std::env::var("TENANTSTORE_UPLOAD_SEEDS").map_or(100, |count| count.parse().unwrap());
    (0..seeds).for_each(simulate);
}
