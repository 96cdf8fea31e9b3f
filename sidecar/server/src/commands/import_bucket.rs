//! `tenantstore import` from a bucket.

use super::{byte_progress, counted, progress_bar};
use crate::bucket::{self, Client, Identity, Location, Stream, Survey};
use crate::config::Config;
use anyhow::{Context, Result, bail};
use std::io::{self, Write};
use tenantstore_crds::BucketLayout;
use tenantstore_engine::{Engine, ImportReport, LeftBehind, Progress};

/// A shared bucket may have thousands of other stores.
const SHOWN_OTHERS: usize = 20;

/// A store's blocks in a bucket.
pub(super) struct BucketSource {
    client: Client,
    stream: Stream,
    survey: Survey,
}

impl BucketSource {
    /// Fails if the bucket has no block of the store, because a wrong flag must not pass for a refill.
    pub(super) fn find(location: &Location, config: &Config, identity: &Identity) -> Result<Self> {
        let (manifest, client) = (&config.manifest, Client::new(location).with_context(|| location.to_string())?);
        let bar = progress_bar("Listing {wide_bar} {pos} of {len} blocks");
        let look = |layout| {
            let (tenant, identity) = (manifest.tenant.clone(), identity.clone());
            let stream = Stream { location: location.clone(), layout, tenant, identity };
            let survey = bucket::survey(&client, &stream, &config.external_labels, &mut |done, total| {
                bar.set_length(total);
                bar.set_position(done);
            });
            survey.map(|survey| (stream, survey)).with_context(|| location.to_string())
        };
        let own_bucket =
            manifest.bucket.as_ref().filter(|own| own.url.parse().is_ok_and(|own: Location| own == *location));
        let (stream, survey) = match own_bucket {
            Some(own) => look(own.layout)?,
            None => match look(BucketLayout::Cortex)? {
                (_, survey) if survey.is_empty() => look(BucketLayout::Thanos)?,
                found => found,
            },
        };
        if survey.own.is_empty() && survey.damaged.is_empty() {
            bail!(
                "{location} holds no block of this store (tenant {}); check the URL, --shard, --replica, and the tenant \
                 and externalLabels of --config{}",
                manifest.tenant,
                skipped_lines(&survey).map(|line| format!("\n{line}")).collect::<String>()
            );
        }
        Ok(Self { client, stream, survey })
    }

    pub(super) fn has_damage(&self) -> bool {
        !self.survey.damaged.is_empty()
    }

    pub(super) fn import(&self, engine: &Engine) -> Result<ImportReport> {
        skipped_lines(&self.survey).try_for_each(|line| writeln!(io::stdout(), "{line}"))?;
        let (mut report, mut progress) = (ImportReport::default(), byte_progress("Importing"));
        let without_room = engine.without_room(&Vec::from_iter(self.survey.own.iter().map(|found| &found.block)))?;
        report.left_behind.extend(without_room.iter().map(|id| LeftBehind::NoRoom(id.to_string().into())));
        let fitting = || self.survey.own.iter().filter(|found| !without_room.contains(&found.block.id));
        let total_bytes = fitting().map(|found| found.block.bytes).fold(0, u64::saturating_add);
        let (destination, mut before_bytes) = (self.stream.destination(), 0_u64);
        for found in fitting() {
            let mut done_bytes = before_bytes;
            engine.import_uploaded(&destination, &found.block, &mut report, |dir| {
                found.download(&self.client, dir, &mut |bytes| {
                    done_bytes = done_bytes.saturating_add(bytes);
                    progress(Progress { done_bytes, total_bytes });
                })
            })?;
            before_bytes = before_bytes.saturating_add(found.block.bytes);
        }
        Ok(report)
    }
}

fn skipped_lines(survey: &Survey) -> impl Iterator<Item = String> {
    let others = survey.others.iter().take(SHOWN_OTHERS);
    let others = others.map(|(labels, &count)| format!("skipped: {} labelled {labels}", counted(count, "block")));
    let unshown: u64 = survey.others.values().skip(SHOWN_OTHERS).sum();
    let unshown = (unshown > 0).then(|| format!("skipped: {} with yet other labels", counted(unshown, "block")));
    let skipped = survey.skipped.iter().map(|(id, reason)| format!("skipped: {id}: {reason}"));
    let damaged = survey.damaged.iter().map(|(id, reason)| format!("skipped: {id}: a damaged block: {reason}"));
    others.chain(unshown).chain(skipped).chain(damaged)
}
