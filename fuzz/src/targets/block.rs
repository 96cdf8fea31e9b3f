//! The files of a block. One that `verify` passes must read cleanly, and import into a block that passes too.

use std::path::Path;
use std::sync::LazyLock;

use tenantstore_engine::Engine;

use crate::disk::{self, Folder, seal};
use crate::input::{self, Choices};
use crate::store::{self, DIR, NOW_MS};

static FOLDER: LazyLock<Folder> = LazyLock::new(Folder::with_blocks);

type Seal = fn(&mut [u8]) -> Option<()>;

const FILES: [(&str, Seal); 4] = [
    ("/index", seal::index),
    ("/000001", seal::segment),
    ("/tombstones", seal::tombstones),
    ("/meta.json", seal::meta),
];

pub(super) fn run(input: &[u8]) {
    let (choices, body) = Choices::split(input);
    let (name, seal) = FILES[usize::from(choices.form(4))];
    let mut file = body.to_vec();
    seal(&mut file);
    let fs = FOLDER.mount(FOLDER.file(name).0, &file);
    let reads_cleanly = disk::reads_cleanly(Engine::open_read_only(Path::new(DIR), store::environment(&fs, NOW_MS)));
    let is_intact = disk::is_intact(&fs, DIR);
    assert!(reads_cleanly || !is_intact, "a read met damage that verify missed");
    if choices.goes_on() {
        let _ = store::open(&fs, "/copy", NOW_MS).unwrap().import(Path::new(DIR), &mut |_| ());
        assert!(disk::is_intact(&fs, "/copy"), "damage was imported");
        disk::go_on(&fs);
    }
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let seed = |(form, (name, seal)): (u8, (&str, Seal))| {
        let (_, file) = FOLDER.file(name);
        let mut sealed = file.to_vec();
        // Each ends with a checksum.
        sealed[file.len() - if name.ends_with("json") { 5 } else { 1 }] ^= 1;
        seal(&mut sealed);
        assert_eq!(sealed, file, "the layout of {name} has changed");
        input::seeds(form, file)
    };
    (0..).zip(FILES).flat_map(seed).collect()
}
