//! One suite for the simulated and the real file system, then what only a simulation can stage.

use super::{Call, SimFs};
use crate::fs::{File, FileSystem, OsFileSystem};
use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

fn on_both(test: impl Fn(&dyn FileSystem, &Path)) {
    test(&OsFileSystem, tempfile::tempdir().unwrap().path());
    test(&SimFs::new(0), Path::new("/"));
}

fn put(fs: &dyn FileSystem, path: impl AsRef<Path>, bytes: &[u8]) -> Box<dyn File> {
    let file = fs.create(path.as_ref()).unwrap();
    file.write_at(0, bytes).unwrap();
    file
}

fn put_durably(fs: &SimFs, path: &str, bytes: &[u8]) -> Box<dyn File> {
    let file = put(fs, path, bytes);
    file.sync().unwrap();
    fs.sync_dir(Path::new(path).parent().unwrap()).unwrap();
    file
}

fn read(fs: &dyn FileSystem, path: impl AsRef<Path>) -> Option<Vec<u8>> {
    fs.map(path.as_ref()).ok().map(Vec::from)
}

fn names(fs: &dyn FileSystem, dir: impl AsRef<Path>) -> String {
    fs.list(dir.as_ref()).map_or("gone".into(), |entries| entries.into_iter().map(|entry| entry.name).collect())
}

/// Everything that `look` sees after `stage` and a power loss, over many seeds.
fn outcomes<T: Ord>(stage: impl Fn(&SimFs), look: impl Fn(&SimFs) -> T) -> BTreeSet<T> {
    (0..1000).map(SimFs::new).inspect(stage).map(|fs| look(&fs.power_loss())).collect()
}

fn fail(fs: &SimFs, failing: Call) {
    fs.set_hook(move |call, _| if call == failing { Err(io::Error::other("staged")) } else { Ok(()) });
}

#[test]
fn writes_overwrite_extend_and_leave_zeros_in_gaps() {
    on_both(|fs, dir| {
        let path = dir.join("a");
        put(fs, &path, b"abc").write_at(5, b"z").unwrap();
        let file = fs.open(&path).unwrap();
        file.write_at(1, b"B").unwrap();
        file.write_at(99, b"").unwrap();
        assert_eq!(read(fs, &path).unwrap(), b"aBc\0\0z");
        for (length, expected) in [(2, &b"aB"[..]), (3, b"aB\0"), (0, b"")] {
            file.truncate(length).unwrap();
            file.sync().unwrap();
            assert_eq!(read(fs, &path).unwrap(), expected);
        }
    });
}

#[test]
fn maps_links_and_open_files_outlive_the_name() {
    on_both(|fs, dir| {
        let [a, b, c] = ["a", "b", "c"].map(|name| dir.join(name));
        let file = put(fs, &a, b"old");
        let map = fs.map(&a).unwrap();
        fs.hard_link(&a, &b).unwrap();
        put(fs, &a, b"new");
        fs.rename(&b, &c).unwrap();
        file.write_at(3, b"er").unwrap();
        assert_eq!([read(fs, &a).unwrap(), read(fs, &c).unwrap()], [&b"new"[..], b"older"]);
        fs.rename(&a, &c).unwrap();
        assert_eq!((names(fs, dir), read(fs, &c).unwrap(), &map[..]), ("c".into(), b"new".into(), &b"old"[..]));
    });
}

#[test]
fn folders_list_in_order_and_move_and_go_with_their_contents() {
    on_both(|fs, dir| {
        for folder in ["d", "d", "d/e"] {
            fs.create_dir(&dir.join(folder)).unwrap();
        }
        put(fs, dir.join("d/e/x"), b"1");
        put(fs, dir.join("d/a"), b"123");
        fs.rename(&dir.join("d"), &dir.join("m")).unwrap();
        fs.sync_dir(dir).unwrap();
        let listed = fs.list(&dir.join("m/e/..")).unwrap();
        let listed: Vec<_> = listed.iter().map(|entry| (&*entry.name, entry.is_dir, entry.bytes)).collect();
        assert_eq!(listed, [("a", false, 3), ("e", true, 0)]);
        for gone in ["m", "m", "m/e"] {
            fs.remove(&dir.join(gone)).unwrap();
        }
        assert_eq!(names(fs, dir), "");
        let volume = fs.volume(dir).unwrap();
        assert!(volume.total_bytes > 0 && volume.available_bytes <= volume.total_bytes);
    });
}

#[test]
fn mistakes_fail_with_the_same_kind_of_error() {
    on_both(|fs, dir| {
        let [file, folder, other, missing] = ["file", "folder", "other", "missing"].map(|name| dir.join(name));
        put(fs, &file, b"");
        fs.create_dir(&folder).unwrap();
        fs.create_dir(&other).unwrap();
        put(fs, other.join("x"), b"");
        let cases = [
            (fs.open(&missing).err(), ErrorKind::NotFound),
            (fs.map(&missing).err(), ErrorKind::NotFound),
            (fs.list(&missing).err(), ErrorKind::NotFound),
            (fs.lock(&missing).err(), ErrorKind::NotFound),
            (fs.volume(&missing).err(), ErrorKind::NotFound),
            (fs.sync_dir(&missing).err(), ErrorKind::NotFound),
            (fs.sync_dir(Path::new("")).err(), ErrorKind::NotFound),
            (fs.create(&missing.join("x")).err(), ErrorKind::NotFound),
            (fs.create_dir(&missing.join("x")).err(), ErrorKind::NotFound),
            (fs.rename(&missing, &file).err(), ErrorKind::NotFound),
            (fs.hard_link(&file, &other.join("x")).err(), ErrorKind::AlreadyExists),
            (fs.create_dir(&file).err(), ErrorKind::AlreadyExists),
            (fs.list(&file).err(), ErrorKind::NotADirectory),
            (fs.create(&file.join("x")).err(), ErrorKind::NotADirectory),
            (fs.rename(&folder, &file).err(), ErrorKind::NotADirectory),
            (fs.open(&folder).err(), ErrorKind::IsADirectory),
            (fs.rename(&file, &folder).err(), ErrorKind::IsADirectory),
            (fs.rename(&folder, &folder.join("x")).err(), ErrorKind::InvalidInput),
            (fs.rename(&folder, &other).err(), ErrorKind::DirectoryNotEmpty),
        ];
        for (index, (error, kind)) in cases.into_iter().enumerate() {
            assert_eq!(error.map(|error| error.kind()), Some(kind), "case {index} on {fs:?}");
        }
    });
}

#[test]
fn a_lock_excludes_until_it_is_dropped() {
    on_both(|fs, dir| {
        let held = fs.lock(dir).unwrap();
        assert_eq!(fs.lock(dir).unwrap_err().kind(), ErrorKind::WouldBlock);
        drop(held);
        fs.lock(dir).unwrap();
    });
}

#[test]
fn power_loss_keeps_synced_bytes_and_any_sectors_of_the_rest() {
    let synced = [b'.'; 511];
    let stage = |fs: &SimFs| put_durably(fs, "/a", &synced).write_at(511, b"xy").unwrap();
    let expected = [&b""[..], b"x", b"xy", b"\0\0", b"x\0", b"\0y"].map(|tail| [&synced, tail].concat());
    assert_eq!(outcomes(stage, |fs| read(fs, "/a").unwrap()), expected.into());
}

#[test]
fn a_synced_file_needs_its_folder_and_that_folders_parent_synced() {
    let stage = |fs: &SimFs| {
        fs.create_dir(Path::new("/d")).unwrap();
        put_durably(fs, "/d/a", b"1");
        put(fs, "/d/b", b"1").sync().unwrap();
    };
    assert_eq!(outcomes(stage, |fs| names(fs, "/d")), ["gone", "a", "ab"].map(String::from).into());
}

#[test]
fn a_rename_is_atomic_but_not_ordered_with_other_entries() {
    let stage = |fs: &SimFs| {
        put_durably(fs, "/a", b"old");
        put_durably(fs, "/z", b"");
        put(fs, "/t", b"new").sync().unwrap();
        fs.rename(Path::new("/t"), Path::new("/a")).unwrap();
        fs.remove(Path::new("/z")).unwrap();
    };
    let seen = outcomes(stage, |fs| String::from_utf8(read(fs, "/a").unwrap()).unwrap() + &names(fs, "/"));
    assert_eq!(seen, ["olda", "oldat", "oldaz", "oldatz", "newa", "newaz"].map(String::from).into());
}

#[test]
fn an_unsynced_or_failed_removal_may_leave_any_part_of_a_folder() {
    for fails in [false, true] {
        let stage = |fs: &SimFs| {
            fs.create_dir(Path::new("/d")).unwrap();
            fs.sync_dir(Path::new("/")).unwrap();
            put_durably(fs, "/d/a", b"");
            put_durably(fs, "/d/b", b"");
            fail(fs, if fails { Call::Remove } else { Call::Lock });
            assert_eq!(fs.remove(Path::new("/d")).is_err(), fails);
        };
        assert_eq!(outcomes(stage, |fs| names(fs, "/d")), ["gone", "", "a", "b", "ab"].map(String::from).into());
    }
}

#[test]
fn bytes_before_a_failed_sync_may_be_lost_unless_written_again() {
    for (again, expected) in [(false, &[*b"\0b", *b"ab"][..]), (true, &[*b"ab"])] {
        let stage = |fs: &SimFs| {
            let file = put_durably(fs, "/a", b"");
            file.write_at(511, b"a").unwrap();
            fail(fs, Call::Sync);
            file.sync().unwrap_err();
            fs.clear_hook();
            if again { file.write_at(511, b"ab") } else { file.write_at(512, b"b") }.unwrap();
            file.sync().unwrap();
            assert_eq!(read(fs, "/a").unwrap()[511..], *b"ab");
        };
        assert_eq!(
            outcomes(stage, |fs| read(fs, "/a").unwrap().split_off(511)),
            expected.iter().map(Vec::from).collect()
        );
    }
}

#[test]
fn a_held_or_ignored_sync_does_not_cover_what_it_missed() {
    for is_held in [true, false] {
        let stage = |fs: &SimFs| {
            let file = Arc::<dyn File>::from(put_durably(fs, "/a", b"0"));
            let writer = Arc::clone(&file);
            if is_held {
                fs.set_hook(move |call, _| if call == Call::Sync { writer.write_at(0, b"1") } else { Ok(()) });
            } else {
                fs.ignore_syncs(|call, _| call == Call::Sync);
                writer.write_at(0, b"1").unwrap();
            }
            file.sync().unwrap();
        };
        assert_eq!(outcomes(stage, |fs| read(fs, "/a").unwrap()), [b"0".into(), b"1".into()].into());
    }
}

#[test]
fn a_kill_frees_locks_and_neither_loses_nor_syncs() {
    let stage = |fs: &SimFs| {
        let (lock, file) = (fs.lock(Path::new("/")).unwrap(), put(fs, "/a", b"1"));
        let next = fs.kill();
        assert!(file.sync().is_err() && fs.list(Path::new("/")).is_err());
        assert_eq!(read(&next, "/a").unwrap(), b"1");
        let _held = next.lock(Path::new("/")).unwrap();
        drop(lock);
        assert!(next.lock(Path::new("/")).is_err());
    };
    assert_eq!(outcomes(stage, |fs| names(fs, "/")), ["", "a"].map(String::from).into());
}

#[test]
fn a_full_volume_takes_what_fits_and_more_once_there_is_room() {
    let fs = SimFs::new(0);
    fs.set_capacity(5);
    let (_, file) = (put(&fs, "/a", b"123"), put(&fs, "/b", b""));
    assert_eq!(file.write_at(0, b"wxyz").unwrap_err().kind(), ErrorKind::StorageFull);
    assert_eq!((read(&fs, "/b").unwrap(), fs.volume(Path::new("/")).unwrap().available_bytes), (b"wx".into(), 0));
    fs.remove(Path::new("/a")).unwrap();
    file.write_at(0, b"wxyz").unwrap();
}
