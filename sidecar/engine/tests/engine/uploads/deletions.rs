//! What a deletion leaves for the destination, and what it does to an upload that is under way.

use super::*;

const SECRET: &str = "logins,user=a@example.com";

fn deletion() -> Query {
    Query::new(vec![selector(&[("user", MatchKind::Equal, "a@example.com")])], TimeRange::ALL)
}

/// A store whose first range, which holds the secret, is due.
fn with_secret() -> (Rig, Bucket) {
    let (rig, bucket) = uploading(&Settings::default());
    rig.write(&[(SECRET, float(T0, 1.0)), ("other", float(T0, 2.0))]);
    live(&rig, 300);
    rig.engine.maintain().unwrap();
    (rig, bucket)
}

fn has_secret(bytes: &[u8]) -> bool {
    bytes.windows(11).any(|text| text == b"example.com")
}

fn files_with_secret(fs: &SimFs, dir: &Path) -> Vec<std::path::PathBuf> {
    let within = |entry: fs::Entry| match (dir.join(&entry.name), entry.is_dir) {
        (path, true) => files_with_secret(fs, &path),
        (path, false) => Vec::from_iter(has_secret(&fs.map(&path).unwrap()).then_some(path)),
    };
    fs.list(dir).unwrap().into_iter().flat_map(within).collect()
}

#[test]
fn a_deletion_ends_the_upload_that_has_its_samples_and_leaves_their_text_in_no_file() {
    let (rig, mut bucket) = with_secret();
    let upload = rig.engine.uploads().unwrap().begin().unwrap().unwrap();
    let export = upload.export(&LabelSet::default()).unwrap().unwrap();
    rig.engine.delete(&Query::new(vec![selector(&[("__name__", MatchKind::Equal, "up")])], TimeRange::ALL)).unwrap();
    assert!(!upload.is_outdated(), "that series is in another range");

    rig.engine.delete(&deletion()).and_then(|_| rig.engine.clean_tombstones()).unwrap();
    assert!(upload.is_outdated() && upload.export(&LabelSet::default()).is_err());
    assert!(export.files().iter().any(|(_, bytes)| has_secret(bytes)));
    assert_eq!(files_with_secret(&rig.fs, Path::new(DIR)), Vec::<&Path>::new());
    rig.clock.advance(HOUR);
    bucket.drain(&rig);
    assert_eq!(bucket.dump(), [("other".to_owned(), vec![float(T0, 2.0)])]);
}

#[test]
fn samples_that_are_hidden_after_a_crash_at_any_call_stay_out_of_a_refill() {
    for call in 0.. {
        let (mut rig, mut bucket) = with_secret();
        bucket.drain(&rig);
        let calls = fail_at(&rig.fs, call, true);
        let is_answered = rig.engine.delete(&deletion()).is_ok();
        let was_interrupted = calls.load(Ordering::Relaxed) > call;
        restart(&mut rig, [SimFs::power_loss, SimFs::kill][call % 2], Some("bucket"), &Settings::default());
        if !is_answered {
            rig.engine.delete(&deletion()).unwrap();
        }

        let deletions = rig.engine.waiting_deletions(&mut |damage| panic!("{damage}")).unwrap();
        let all = deletions.within(TimeRange::ALL).collect();
        let unwanted = |series: &LabelSet| deletions.times_of(series, &LabelSet::default(), &all, &[]);
        let (refilled, _) = uploading(&Settings::default());
        bucket.blocks[0].refill(&refilled, Refill { destination: Some("bucket"), unwanted: Some(&unwanted) }).unwrap();
        assert_eq!(refilled.names(everything()), ["other"], "call {call}");
        assert_eq!(files_with_secret(&refilled.fs, Path::new(DIR)), Vec::<&Path>::new());
        if !was_interrupted {
            assert!(call > 10);
            break;
        }
    }
}

#[test]
fn a_record_waits_for_every_destination_that_has_blocks_and_verify_checks_it() {
    let (mut rig, mut first) = with_secret();
    first.drain(&rig);
    restart(&mut rig, SimFs::kill, None, &Settings::default());
    assert!(rig.engine.has_had_destination() && !Rig::new(Settings::default()).engine.has_had_destination());
    rig.engine.delete(&deletion()).unwrap();
    for (destination, remaining) in [("second", 1), ("bucket", 0)] {
        let path = rig.files("deletions").remove(0);
        rig.fs = rig.fs.kill();
        let copy = rig.fs.map(&path).unwrap().to_vec();
        rig.fs.open(&path).unwrap().truncate(copy.len() as u64 - 14).unwrap();
        assert_eq!(verify(Path::new(DIR), &rig.fs, &mut |_| ()).unwrap().damage[0].path, path);
        rig.fs.open(&path).unwrap().write_at(0, &copy).unwrap();

        restart(&mut rig, SimFs::kill, Some(destination), &Settings::default());
        let uploads = rig.engine.uploads().unwrap();
        uploads.finish_deletion(uploads.deletions().unwrap()[0]).unwrap();
        assert_eq!(uploads.deletions().unwrap().len(), remaining);
    }
}

#[test]
fn a_block_that_is_deleted_whole_and_imported_again_goes_up_again() {
    let (rig, mut bucket) = with_secret();
    bucket.drain(&rig);
    let (backup, all) =
        (Path::new(DIR).join("snapshots").join(rig.engine.save_snapshot(false).unwrap()), before(&rig, 2));
    rig.engine.delete(&Query::new(Vec::new(), TimeRange::new(T0, T0))).unwrap();
    rig.engine.clean_tombstones().and_then(|()| rig.import(&backup)).unwrap();
    live(&rig, 360);
    bucket.drain(&rig);
    assert_eq!((bucket.hours(), bucket.blocks[1].opened().dump()), (vec![0, 0], all));
}
