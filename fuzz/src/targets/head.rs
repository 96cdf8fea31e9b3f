//! The files that the head is rebuilt from: the log, the checkpoint and the chunk files.

use std::sync::LazyLock;

use crate::disk::{self, Folder, seal};
use crate::input::{self, Choices};
use crate::store::{self, DIR, NOW_MS};

static FOLDER: LazyLock<Folder> = LazyLock::new(Folder::with_head);

const LOG: &str = ".log";
const CHECKPOINT: &str = "checkpoint";
const CHUNKS: &str = ".chunks";

/// The parts are the records of the log, which may or may not have a checkpoint before it.
pub(super) fn run_log(input: &[u8]) {
    static WITHOUT_CHECKPOINT: LazyLock<Folder> = LazyLock::new(|| {
        let mut folder = FOLDER.clone();
        folder.0.remove(FOLDER.file(CHECKPOINT).0);
        folder
    });
    let (choices, body) = Choices::split(input);
    let folder = if choices.form(2) == 0 { &FOLDER } else { &WITHOUT_CHECKPOINT };
    start(folder, LOG, &seal::frame(folder.file(LOG).1, body), choices);
}

/// The parts are the records of the checkpoint, or the body is a chunk file.
pub(super) fn run_checkpoint(input: &[u8]) {
    let (choices, body) = Choices::split(input);
    if choices.form(2) == 0 {
        start(&FOLDER, CHECKPOINT, &seal::frame(FOLDER.file(CHECKPOINT).1, body), choices);
    } else {
        let mut file = body.to_vec();
        seal::head_chunks(&mut file);
        start(&FOLDER, CHUNKS, &file, choices);
    }
}

fn start(folder: &Folder, name: &str, contents: &[u8], choices: Choices) {
    let fs = folder.mount(folder.file(name).0, contents);
    disk::reads_cleanly(store::open(&fs, DIR, NOW_MS));
    if choices.goes_on() {
        disk::go_on(&fs);
    }
}

fn records(name: &str) -> Vec<u8> {
    let (_, file) = FOLDER.file(name);
    let body = seal::unframe(file);
    assert_eq!(seal::frame(file, &body), file, "the frames have changed");
    body
}

pub(super) fn log_seeds() -> Vec<Vec<u8>> {
    [0, 1].map(|form| input::seeds(form, &records(LOG))).concat()
}

pub(super) fn checkpoint_seeds() -> Vec<Vec<u8>> {
    let (_, chunks) = FOLDER.file(CHUNKS);
    let mut sealed = chunks.to_vec();
    sealed[16] ^= 1;
    seal::head_chunks(&mut sealed);
    assert_eq!(sealed, chunks, "the records of chunk files have changed");
    // Changes seldom lead to outlines that are not compressed or to long headers, so an earlier version supplies them.
    let plain = seal::unframe(include_bytes!("../../../sidecar/engine/tests/formats/3/checkpoint"));
    let long = include_bytes!("../../../sidecar/engine/tests/formats/3/head/00000002.chunks");
    [(0, &records(CHECKPOINT)[..]), (0, &plain), (1, chunks), (1, long)]
        .map(|(form, body)| input::seeds(form, body))
        .concat()
}
