//! Sorts the blocks of a bucket by whose they are.

use super::client::{BucketClient, FileSizes, key};
use super::lanes::take_lane;
use super::layout::{self, BlockLabels, BlockSet, Identity, THANOS_TENANT};
use super::meta::{self, FolderContents, MetaJson, block_id};
use super::records::{Neighbour, Records};
use crate::config::Config;
use anyhow::{Context, Result};
use object_store::path::Path as Key;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use tenantstore_chunks::TimeRange;
use tenantstore_engine::{LabelSet, LeftBehind, SourceBlock, Ulid};

/// A compactor leaves this in a block that it has replaced or expired.
const DELETION_MARK: &str = "deletion-mark.json";
const INDEX_FILE: &str = "index";
const TOMBSTONES_FILE: &str = "tombstones";

/// Who imports, and what.
pub(crate) struct ImportRequest<'a> {
    pub(crate) config: &'a Config,
    pub(crate) identity: &'a Identity,
    /// For the imported series.
    pub(crate) labels: &'a LabelSet,
    /// The source is this one block of the bucket.
    pub(crate) only: Option<Ulid>,
}

/// What a bucket holds in the folder of one layout.
#[derive(Default)]
pub(crate) struct BucketSurvey {
    /// The blocks to import, in the order of their upload.
    pub(super) wanted: Vec<FoundBlock>,
    /// Blocks that would be wanted, if they could be imported.
    pub(super) left_behind: Vec<LeftBehind>,
    /// Blocks that a compactor has merged into wanted ones.
    pub(super) replaced: Vec<Ulid>,
    /// How many blocks others have, by their labels.
    pub(crate) others: BTreeMap<LabelSet, u64>,
    pub(crate) unfinished: Vec<Ulid>,
    /// Blocks that may be the store's and cannot be used, and why.
    pub(crate) damaged: Vec<(Ulid, &'static str)>,
    /// Whether the store has uploaded some block here.
    pub(super) has_own: bool,
    pub(super) neighbours: Vec<Neighbour>,
}

/// A whole block.
pub(super) struct FoundBlock {
    pub(super) block: SourceBlock,
    pub(super) origin: BlockOrigin,
    /// As in `meta.json`, without the lane.
    pub(super) labels: BlockLabels,
    /// The external labels of the store that uploaded it, if those are all that tell it from the importing one.
    relabelled: Option<LabelSet>,
    /// The uploads whose samples it holds.
    pub(super) sources: BTreeSet<Ulid>,
    folder: Key,
    /// The files to download. Their names are built here and not taken from the listing, so none can escape the folder.
    files: FileSizes,
    is_marked: bool,
    resolution_ms: i64,
    version: u32,
    is_consistent: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum BlockOrigin {
    /// The store uploaded it.
    Own,
    /// A compactor made it of the store's blocks, and perhaps of others.
    Compacted,
    /// Another program wrote it, for no other tenant.
    Foreign,
    /// It is another store's, or another tenant's.
    Other,
}

impl FoundBlock {
    fn new(id: Ulid, folder: Key, meta: MetaJson, listed: &FileSizes, classifier: &Classifier<'_>) -> Self {
        let (mut labels, recorded) = (meta.thanos.labels.unwrap_or_default(), meta.thanos.tenantstore_external_labels);
        take_lane(&mut labels);
        let origin = classifier.origin(&labels, recorded.as_ref());
        // A missing file is found when the block is checked.
        let listed_file = |name: String| listed.get(&name).map(|&size| (name, size));
        let segments = (1..).map_while(|number: u32| listed_file(format!("chunks/{number:06}")));
        let tombstones = listed_file(TOMBSTONES_FILE.to_owned()).filter(|_| origin == BlockOrigin::Foreign);
        let files: FileSizes = segments.chain(listed_file(INDEX_FILE.to_owned())).chain(tombstones).collect();
        let none = BTreeMap::new();
        let block = SourceBlock::new(
            id,
            TimeRange { min_ms: meta.min_time, max_ms: meta.max_time.saturating_sub(1) },
            files.values().copied().fold(0, u64::saturating_add),
            if origin == BlockOrigin::Foreign { &labels } else { &none },
            classifier.request.labels,
        );
        let relabelled = recorded.as_ref().map(LabelSet::from_iter).filter(|recorded| {
            let is_strangers = |other: &Neighbour| other.is_of_other_namespace && other.external == *recorded;
            origin == BlockOrigin::Other
                && classifier.block_set.owns(&labels, recorded)
                && !classifier.neighbours.iter().any(is_strangers)
        });
        let sources = BTreeSet::from_iter(meta.compaction.sources.iter().flatten().filter_map(|name| block_id(name)));
        if origin == BlockOrigin::Other {
            labels = recorded.into_iter().flatten().chain(labels).collect();
        }
        Self {
            block,
            origin,
            labels,
            relabelled,
            sources: if sources.is_empty() { BTreeSet::from([id]) } else { sources },
            folder,
            files,
            is_marked: listed.contains_key(DELETION_MARK),
            resolution_ms: meta.thanos.downsample.resolution,
            version: meta.version,
            is_consistent: meta.version != 0 && meta.ulid == id.to_string() && meta.min_time < meta.max_time,
        }
    }

    /// Puts the block's files into `dir`. `advance` is told the size of each file that is done.
    pub(super) fn download(&self, client: &BucketClient, dir: &Path, advance: &mut dyn FnMut(u64)) -> Result<()> {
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

struct Classifier<'a> {
    block_set: &'a BlockSet,
    request: &'a ImportRequest<'a>,
    neighbours: &'a [Neighbour],
}

impl Classifier<'_> {
    /// `recorded` are the external labels that a store notes in each block that it uploads.
    fn origin(&self, labels: &BlockLabels, recorded: Option<&BlockLabels>) -> BlockOrigin {
        let (block_set, external) = (self.block_set, &self.request.config.external_labels);
        let is_allowed =
            |tenant: &str| tenant == block_set.tenant || self.request.labels.get(THANOS_TENANT) == Some(tenant);
        // A block may lack an external label of its store, unless a neighbour has just the ones that remain.
        let is_neighbours = || {
            let shown = block_set.external_among(labels);
            labels.contains_key(THANOS_TENANT) && self.neighbours.iter().any(|neighbour| neighbour.external == shown)
        };
        match (block_set.owns(labels, external), recorded) {
            (true, Some(recorded)) if LabelSet::from_iter(recorded) == *external => BlockOrigin::Own,
            (true, None) if !is_neighbours() => BlockOrigin::Compacted,
            (false, None) if !layout::name_a_store(labels) && layout::tenants(labels).all(is_allowed) => {
                BlockOrigin::Foreign
            }
            _ => BlockOrigin::Other,
        }
    }
}

impl BucketSurvey {
    /// In the store's own bucket, and beside its own blocks, other programs' labelled blocks are not wanted: that is a
    /// refill. `advance` is told how many folders are done, and of how many.
    pub(super) fn take(
        client: &BucketClient,
        block_set: &BlockSet,
        request: &ImportRequest<'_>,
        is_own_bucket: bool,
        advance: &mut dyn FnMut(u64, u64),
    ) -> Result<Self> {
        let (config, mut survey, mut blocks) = (request.config, Self::default(), Vec::new());
        let records = Records::new(client, block_set, &config.external_labels);
        let neighbours = records.neighbours(config.manifest.namespace.as_deref())?;
        let classifier = Classifier { block_set, request, neighbours: &neighbours };
        let mut ids = meta::block_ids(client, &block_set.folder)?;
        ids.retain(|&id| request.only.is_none_or(|only| only == id));
        for (done, &id) in (0..).zip(&ids) {
            advance(done, ids.len() as u64);
            let folder = key(&block_set.folder, &id.to_string());
            match meta::read(client, &folder)? {
                FolderContents::Block(meta, listed) => {
                    blocks.push(FoundBlock::new(id, folder, meta, &listed, &classifier))
                }
                FolderContents::Unfinished => survey.unfinished.push(id),
                FolderContents::Damaged(reason) => survey.damaged.push((id, reason)),
            }
        }
        survey.neighbours = neighbours;
        survey.has_own = blocks.iter().any(|found| matches!(found.origin, BlockOrigin::Own | BlockOrigin::Compacted));
        let (wanted, others): (Vec<_>, Vec<_>) = blocks.into_iter().partition(|found| match found.origin {
            BlockOrigin::Own | BlockOrigin::Compacted => true,
            BlockOrigin::Foreign => !is_own_bucket && (!survey.has_own || found.labels.is_empty()),
            BlockOrigin::Other => false,
        });
        survey.sort_out_others(others, wanted.iter().map(|found| found.block.range.min_ms).min());
        survey.sort_out(wanted);
        Ok(survey)
    }

    /// A twin in another cluster uploads side by side with the store. One that stopped when the store began, at
    /// `began_ms`, is taken for the store itself under earlier external labels.
    fn sort_out_others(&mut self, others: Vec<FoundBlock>, began_ms: Option<i64>) {
        let is_later = |found: &&FoundBlock| Some(found.block.range.min_ms) > began_ms;
        let twins = BTreeSet::from_iter(others.iter().filter(is_later).filter_map(|found| found.relabelled.clone()));
        for found in others {
            match found.relabelled.filter(|labels| !twins.contains(labels) && !found.is_marked) {
                Some(labels) => {
                    let name = PathBuf::from(found.block.id.to_string());
                    self.left_behind.push(LeftBehind::EarlierLabels(name, labels.to_string()));
                }
                None => *self.others.entry(found.labels.into_iter().collect()).or_default() += 1,
            }
        }
    }

    fn sort_out(&mut self, blocks: Vec<FoundBlock>) {
        let kept = blocks.iter().filter(|found| !found.is_marked && found.resolution_ms == 0);
        let kept_sources = BTreeSet::from_iter(kept.flat_map(|found| found.sources.iter().copied()));
        for found in blocks {
            let (id, name) = (found.block.id, PathBuf::from(found.block.id.to_string()));
            if found.version > 1 {
                self.left_behind.push(LeftBehind::NewerFormat(name, found.version));
            } else if found.resolution_ms != 0 {
                self.left_behind.push(LeftBehind::Downsampled(name, found.resolution_ms));
            } else if found.is_marked && found.sources.is_subset(&kept_sources) {
                self.replaced.push(id);
            } else if found.is_marked {
                self.left_behind.push(LeftBehind::MarkedForDeletion(name));
            } else if !found.is_consistent {
                self.damaged.push((id, "its meta.json has a wrong version, ULID or time range"));
            } else {
                self.wanted.push(found);
            }
        }
    }

    /// Whether it found a block that is, or may be, for this import.
    pub(crate) fn has_candidates(&self) -> bool {
        self.wanted.len() + self.left_behind.len() + self.damaged.len() > 0
    }
}
