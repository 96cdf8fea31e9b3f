//! The `meta.json` of a block in a bucket. Others write there too, so no name, size or field is taken on trust.

use super::client::{BucketClient, FileSizes, key};
use super::layout::{self, BlockLabels};
use anyhow::Result;
use object_store::path::Path as Key;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::Path;
use tenantstore_engine::{Export, LabelSet, Ulid};

pub(super) const META_FILE: &str = "meta.json";
/// The `meta.json` of a compacted block lists every source, at about 35 bytes each.
const MAX_META_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct MetaJson {
    pub(super) ulid: String,
    pub(super) min_time: i64,
    /// Exclusive.
    pub(super) max_time: i64,
    pub(super) version: u32,
    #[serde(default)]
    pub(super) compaction: CompactionJson,
    #[serde(default)]
    pub(super) thanos: ThanosJson,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct CompactionJson {
    pub(super) sources: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ThanosJson {
    pub(super) labels: Option<BlockLabels>,
    /// The external labels of the store that uploaded the block. A compactor drops this field.
    pub(super) tenantstore_external_labels: Option<BlockLabels>,
    pub(super) downsample: DownsampleJson,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DownsampleJson {
    pub(super) resolution: i64,
}

/// What the folder of a block holds.
pub(super) enum FolderContents {
    Block(MetaJson, FileSizes),
    Unfinished,
    Damaged(&'static str),
}

pub(super) fn block_id(name: &str) -> Option<Ulid> {
    Ulid::from_string(name).ok().filter(|id| id.to_string() == name)
}

/// The blocks in `folder`, in the order of their upload.
pub(super) fn block_ids(client: &BucketClient, folder: &Key) -> Result<Vec<Ulid>> {
    let mut ids: Vec<Ulid> = client.folders(folder)?.iter().filter_map(|name| block_id(name)).collect();
    ids.sort_unstable();
    Ok(ids)
}

pub(super) fn read(client: &BucketClient, block: &Key) -> Result<FolderContents> {
    let files = client.files(block)?;
    Ok(match files.get(META_FILE) {
        None => FolderContents::Unfinished,
        Some(&size) if size > MAX_META_BYTES => FolderContents::Damaged("its meta.json is too large"),
        Some(&size) => match serde_json::from_slice(&client.read(&key(block, META_FILE), size)?) {
            Ok(meta) => FolderContents::Block(meta, files),
            Err(_) => FolderContents::Damaged("its meta.json is malformed"),
        },
    })
}

/// Whether a local folder is, or directly holds, a block whose labels name a tenant: a bucket or a copy of one.
pub(crate) fn holds_blocks_of_a_tenant(dir: &Path) -> bool {
    let inner = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let files = inner.chain([dir.to_owned()]).filter_map(|block| File::open(block.join(META_FILE)).ok());
    let metas = files.filter_map(|file| serde_json::from_reader(BufReader::new(file.take(MAX_META_BYTES))).ok());
    metas.filter_map(|meta: MetaJson| meta.thanos.labels).any(|labels| layout::tenants(&labels).next().is_some())
}

/// The `meta.json` of an upload. It names all `external` labels for `import`, wherever they were put.
pub(super) fn encode(export: &Export, labels: &BlockLabels, external: &LabelSet) -> String {
    let files = export.files().into_iter().map(|(path, bytes)| json!({"rel_path": path, "size_bytes": bytes.len()}));
    let thanos = json!({
        "version": 1,
        "labels": labels,
        "tenantstore_external_labels": BTreeMap::from_iter(external.iter()),
        "downsample": {"resolution": 0},
        "source": "receive",
        "files": files.chain([json!({"rel_path": META_FILE})]).collect::<Vec<_>>(),
        "upload_time": jiff::Timestamp::now().to_string(),
    });
    let mut meta = export.meta();
    meta.insert("thanos".to_owned(), thanos);
    format!("{:#}\n", Value::from(meta))
}
