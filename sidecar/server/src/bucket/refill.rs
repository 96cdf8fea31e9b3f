//! Imports from a bucket, without what was deleted after its upload.

use super::client::BucketClient;
use super::layout::BlockSet;
use super::location::Location;
use super::records::{Neighbour, Object, Records};
use super::survey::{BlockOrigin, BucketSurvey, FoundBlock, ImportRequest};
use anyhow::{Context, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use tenantstore_chunks::TimeRange;
use tenantstore_crds::BucketLayout;
use tenantstore_engine::{
    Damage, Deletions, Engine, ImportReport, LabelSet, LaterSamples, Progress, Refill, StorageError, Ulid,
};

/// The blocks of a bucket, as one store sees them.
pub(crate) struct BucketImport<'a> {
    client: BucketClient,
    block_set: BlockSet,
    request: ImportRequest<'a>,
    pub(crate) survey: BucketSurvey,
}

impl<'a> BucketImport<'a> {
    /// Fails if the blocks with the store's labels are those of another namespace. `advance` is told how many folders
    /// are done, and of how many.
    pub(crate) fn find(
        location: &Location,
        request: ImportRequest<'a>,
        advance: &mut dyn FnMut(u64, u64),
    ) -> Result<Self> {
        let (manifest, client) = (&request.config.manifest, BucketClient::new(location)?);
        let block_set = |layout| BlockSet::new(location.clone(), layout, &manifest.tenant, request.identity);
        let own_bucket =
            manifest.bucket.as_ref().filter(|own| own.url.parse().is_ok_and(|own: Location| own == *location));
        // The last block set stands for a location that is itself a tenant's folder.
        let block_sets = own_bucket.map(|own| vec![block_set(own.layout)]).unwrap_or_else(|| {
            let inside = BlockSet { folder: location.prefix.clone(), ..block_set(BucketLayout::Cortex) };
            vec![block_set(BucketLayout::Cortex), block_set(BucketLayout::Thanos), inside]
        });
        let mut best: Option<(BlockSet, BucketSurvey)> = None;
        for block_set in block_sets {
            let survey = BucketSurvey::take(&client, &block_set, &request, own_bucket.is_some(), advance)?;
            let is_final = survey.has_candidates();
            if is_final || best.as_ref().is_none_or(|(_, best)| best.others.is_empty()) {
                best = Some((block_set, survey));
            }
            if is_final {
                break;
            }
        }
        let (block_set, survey) = best.context("there is no layout to try")?;
        if survey.has_own {
            Records::new(&client, &block_set, &request.config.external_labels)
                .check_owner(manifest.namespace.as_deref())?;
        }
        Ok(Self { client, block_set, request, survey })
    }

    /// `damaged` is called for each record of a deletion that cannot be read. The import goes on without them.
    pub(crate) fn import(
        &self,
        engine: &Engine,
        progress: &mut dyn FnMut(Progress),
        damaged: &mut dyn FnMut(Damage),
    ) -> Result<ImportReport> {
        let (external, destination) = (&self.request.config.external_labels, self.block_set.destination());
        let history = DeletionHistory::load(self, engine, damaged)?;
        engine.importing(|importer| {
            importer.report.left_behind.extend(self.survey.left_behind.iter().cloned());
            importer.report.replaced.extend(self.survey.replaced.iter().map(Ulid::to_string));
            let left =
                importer.leave_what_does_not_fit(self.survey.wanted.iter().map(|found| &found.block).collect())?;
            let fitting = || self.survey.wanted.iter().filter(|found| !left.contains(&found.block.id));
            let total_bytes = fitting().map(|found| found.block.bytes).fold(0, u64::saturating_add);
            let mut before_bytes = 0_u64;
            for found in fitting() {
                let (deletions, strangers) = (history.deletions_of(found, external), self.strangers_in(found));
                let mut later = Vec::new();
                for object in found.sources.iter().filter_map(|id| history.later.get(id)) {
                    later.extend(read_record(&self.client, object, damaged, LaterSamples::parse)?);
                }
                let unwanted = |series: &LabelSet| match strangers.iter().any(|other| is_of(other, series, external)) {
                    true => vec![TimeRange::ALL],
                    false => history.deletions.times_of(series, external, &deletions, &later),
                };
                let is_uploaded = found.origin != BlockOrigin::Foreign && found.block.labels.is_empty();
                let mut refill = Refill { destination: is_uploaded.then_some(&*destination), unwanted: None };
                if !(deletions.is_empty() && strangers.is_empty()) {
                    refill.unwanted = Some(&unwanted);
                }
                let mut done_bytes = before_bytes;
                importer.import_download(&found.block, refill, |dir| {
                    found.download(&self.client, dir, &mut |bytes| {
                        done_bytes = done_bytes.saturating_add(bytes);
                        progress(Progress { done_bytes, total_bytes });
                    })
                })?;
                before_bytes = before_bytes.saturating_add(found.block.bytes);
            }
            Ok(())
        })
    }

    /// The other stores whose series a compactor of Cortex or Mimir may have merged into the block: those of other
    /// namespaces, and those with another value for one of this store's external labels.
    fn strangers_in(&self, found: &FoundBlock) -> Vec<&Neighbour> {
        let own = &self.request.config.external_labels;
        let is_stranger = |neighbour: &&Neighbour| {
            let differs = |(name, value)| neighbour.external.get(name).is_some_and(|other| other != value);
            neighbour.is_of_other_namespace || own.iter().any(differs)
        };
        let may_be_mixed = self.block_set.layout == BucketLayout::Cortex && found.origin == BlockOrigin::Compacted;
        self.survey.neighbours.iter().filter(|_| may_be_mixed).filter(is_stranger).collect()
    }
}

/// Whether a series has all external labels of the neighbour, and would not if it came from a store with `own` ones.
fn is_of(neighbour: &Neighbour, series: &LabelSet, own: &LabelSet) -> bool {
    let are_in = |labels: &LabelSet| neighbour.external.iter().all(|(name, value)| labels.get(name) == Some(value));
    are_in(series) && (!are_in(own) || own.iter().any(|(name, _)| series.get(name).is_none()))
}

/// The deletions that concern the wanted blocks.
#[derive(Default)]
struct DeletionHistory {
    deletions: Deletions,
    /// The stores that made each deletion. A deletion that waits in the data folder is the importing store's.
    makers: BTreeMap<Ulid, Vec<BlockSet>>,
    /// The records of the uploads that came after some deletion.
    later: BTreeMap<Ulid, Object>,
}

impl DeletionHistory {
    fn load(source: &BucketImport<'_>, engine: &Engine, damaged: &mut dyn FnMut(Damage)) -> Result<Self> {
        let BucketImport { client, block_set, request, survey } = source;
        if !survey.has_own {
            return Ok(Self::default());
        }
        let external = &request.config.external_labels;
        let (records, mut deletions) = (Records::new(client, block_set, external), engine.waiting_deletions(damaged)?);
        let mut makers = BTreeMap::from_iter(deletions.within(TimeRange::ALL).map(|id| (id, vec![block_set.clone()])));
        for deletion in records.deletions()? {
            let maker = BlockSet { identity: deletion.identity, ..block_set.clone() };
            let is_concerned = |found: &FoundBlock| {
                found.block.range.overlaps(deletion.name.range) && maker.owns(&found.labels, external)
            };
            if survey.wanted.iter().any(is_concerned)
                && let Some(id) =
                    read_record(client, &deletion.object, damaged, |path, file| deletions.add(path, file))?
            {
                makers.entry(id).or_default().push(maker);
            }
        }
        Ok(Self { deletions, makers, later: records.later_records()? })
    }

    fn deletions_of(&self, found: &FoundBlock, external: &LabelSet) -> BTreeSet<Ulid> {
        let is_by_its_store = |id: &Ulid| self.makers[id].iter().any(|maker| maker.owns(&found.labels, external));
        self.deletions.within(found.block.range).filter(is_by_its_store).collect()
    }
}

fn read_record<T>(
    client: &BucketClient,
    object: &Object,
    damaged: &mut dyn FnMut(Damage),
    parse: impl FnOnce(&Path, &[u8]) -> Result<T, StorageError>,
) -> Result<Option<T>> {
    match parse(Path::new(object.key.as_ref()), &client.read(&object.key, object.size)?) {
        Err(StorageError::Damaged(damage)) => {
            damaged(damage);
            Ok(None)
        }
        parsed => Ok(Some(parsed?)),
    }
}
