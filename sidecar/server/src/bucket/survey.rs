//! Finds one store's blocks in a bucket. Others write there too, so no name, size or field is taken on trust.

use super::client::{Client, Files, key};
use super::layout::{Labels, META_FILE, Stream};
use anyhow::{Context, Result};
use object_store::path::Path as Key;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use tenantstore_chunks::TimeRange;
use tenantstore_engine::{LabelSet, Ulid, UploadedBlock};

/// That of a compacted block lists every source, at about 35 bytes each.
const MAX_META_BYTES: u64 = 16 << 20;
/// A compactor leaves this in a block that it has replaced or expired.
const DELETION_MARK: &str = "deletion-mark.json";
const INDEX_FILE: &str = "index";

/// What a bucket holds in the folder of one layout.
#[derive(Default)]
pub(crate) struct Survey {
    /// The store's blocks, in the order of their upload.
    pub(crate) own: Vec<Found>,
    /// How many blocks others have, by their labels.
    pub(crate) others: BTreeMap<LabelSet, u64>,
    /// Folders that hold no block to import, and why.
    pub(crate) skipped: Vec<(Ulid, &'static str)>,
    /// Blocks that may be the store's and cannot be used, and why.
    pub(crate) damaged: Vec<(Ulid, &'static str)>,
}

impl Survey {
    pub(crate) fn is_empty(&self) -> bool {
        self.own.len() + self.others.len() + self.skipped.len() + self.damaged.len() == 0
    }
}

/// A whole block of the store.
pub(crate) struct Found {
    pub(crate) block: UploadedBlock,
    folder: Key,
    /// Only names that were made here.
    files: Files,
}

impl Found {
    /// Puts the index and the chunks into `dir`. `advance` hears the size of each file that is done.
    pub(crate) fn download(&self, client: &Client, dir: &Path, advance: &mut dyn FnMut(u64)) -> Result<()> {
        for (name, &size) in &self.files {
            let path = dir.join(name);
            let failed = || format!("cannot write {}", path.display());
            let mut file = BufWriter::new(File::create_new(&path).with_context(failed)?);
            client.get(&key(&self.folder, name), size, &mut file)?;
            file.flush().with_context(failed)?;
            advance(size);
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Meta {
    ulid: String,
    min_time: i64,
    max_time: i64,
    version: u32,
    #[serde(default)]
    thanos: Thanos,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Thanos {
    labels: Option<Labels>,
    /// A compactor does not keep it.
    tenantstore_external_labels: Option<Labels>,
    downsample: Downsample,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Downsample {
    resolution: i64,
}

enum Verdict {
    Own(Found),
    Other(Labels),
    Skipped(&'static str),
    Damaged(&'static str),
}

/// `advance` hears how many folders are done, and of how many.
pub(crate) fn survey(
    client: &Client,
    stream: &Stream,
    external: &LabelSet,
    advance: &mut dyn FnMut(u64, u64),
) -> Result<Survey> {
    let names = client.folders(&stream.folder())?;
    let block_id = |name: &String| Ulid::from_string(name).ok().filter(|id| id.to_string() == *name);
    let mut ids: Vec<Ulid> = names.iter().filter_map(block_id).collect();
    ids.sort_unstable();
    let mut survey = Survey::default();
    for (done, &id) in (0..).zip(&ids) {
        advance(done, ids.len() as u64);
        match examine(client, stream, external, id)? {
            Verdict::Own(found) => survey.own.push(found),
            Verdict::Other(labels) => *survey.others.entry(labels.into_iter().collect()).or_default() += 1,
            Verdict::Skipped(reason) => survey.skipped.push((id, reason)),
            Verdict::Damaged(reason) => survey.damaged.push((id, reason)),
        }
    }
    Ok(survey)
}

fn examine(client: &Client, stream: &Stream, external: &LabelSet, id: Ulid) -> Result<Verdict> {
    let folder = key(&stream.folder(), &id.to_string());
    let listed = client.files(&folder)?;
    let mut text = Vec::new();
    match listed.get(META_FILE) {
        None => return Ok(Verdict::Skipped("an unfinished upload")),
        Some(&size) if size > MAX_META_BYTES => return Ok(Verdict::Damaged("its meta.json is too large")),
        Some(&size) => client.get(&key(&folder, META_FILE), size, &mut text)?,
    }
    let Ok(meta) = serde_json::from_slice::<Meta>(&text) else {
        return Ok(Verdict::Damaged("its meta.json is malformed"));
    };
    let labels = meta.thanos.labels.unwrap_or_default();
    let recorded = meta.thanos.tenantstore_external_labels;
    let is_from_elsewhere = recorded.as_ref().is_some_and(|recorded| LabelSet::from_iter(recorded) != *external);
    Ok(if is_from_elsewhere || !stream.owns(&labels, external) {
        Verdict::Other(recorded.into_iter().flatten().chain(labels).collect())
    } else if listed.contains_key(DELETION_MARK) {
        Verdict::Skipped("a block that is marked for deletion")
    } else if meta.thanos.downsample.resolution != 0 {
        Verdict::Skipped("a downsampled block")
    } else if meta.version != 1 || meta.ulid != id.to_string() || meta.min_time >= meta.max_time {
        Verdict::Damaged("its meta.json has a wrong version, ULID or time range")
    } else {
        // A missing file is found when the block is checked.
        let listed = |name: String| listed.get(&name).map(|&size| (name, size));
        let segments = (1..).map_while(|number: u32| listed(format!("chunks/{number:06}")));
        let files: Files = segments.chain(listed(INDEX_FILE.to_owned())).collect();
        let bytes = files.values().copied().fold(0, u64::saturating_add);
        let block = UploadedBlock { id, range: TimeRange::new(meta.min_time, meta.max_time - 1), bytes };
        Verdict::Own(Found { block, folder, files })
    })
}
