//! The engine's threads, and their orderly end.

use crate::Maintenance;
use crate::error::{IoContext, StorageError};
use crate::maintenance::Maintainer;
use crate::signal::Signal;
use std::ops::Range;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

const HEAD_INTERVAL: Duration = Duration::from_millis(500);
const BLOCKS_INTERVAL: Duration = Duration::from_secs(2);
const INTEGRITY_INTERVAL: Duration = Duration::from_secs(1);
const CLOCK_INTERVAL: Duration = Duration::from_secs(1);
const SPILL_INTERVAL: Duration = Duration::from_secs(10);
/// After a failure, which is most often a full disk.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// Each attempt at a flush or a checkpoint starts a file, so those back off up to this.
const LONGEST_HEAD_RETRY: Duration = Duration::from_secs(120);

/// Dropping it stops the store and joins the threads.
pub(crate) struct Threads {
    maintainer: Arc<Maintainer>,
    stop_signals: Vec<Arc<Signal>>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    pub(super) fn start(maintainer: &Arc<Maintainer>, maintenance: Maintenance) -> Result<Self, StorageError> {
        let mut threads = Self { maintainer: maintainer.clone(), stop_signals: Vec::new(), handles: Vec::new() };
        threads.spawn("commit", |maintainer| maintainer.writer.serve())?;
        threads.spawn("log-sync", |maintainer| maintainer.store.wal.serve())?;
        if maintenance == Maintenance::Background {
            threads.repeat("spill", Duration::ZERO..RETRY_INTERVAL, |Maintainer { store, writer, .. }| {
                writer.spill_wanted.wait(SPILL_INTERVAL);
                store.check_running().and_then(|()| store.spill())
            })?;
            threads.repeat("head", HEAD_INTERVAL..LONGEST_HEAD_RETRY, |maintainer| {
                maintainer.maintain_head(HEAD_INTERVAL)
            })?;
            threads.repeat("blocks", BLOCKS_INTERVAL..RETRY_INTERVAL, Maintainer::maintain_blocks)?;
            threads.repeat("integrity", INTEGRITY_INTERVAL..RETRY_INTERVAL, Maintainer::maintain_integrity)?;
            threads.repeat("retention", CLOCK_INTERVAL..RETRY_INTERVAL, Maintainer::maintain_records)?;
        }
        Ok(threads)
    }

    fn spawn(&mut self, name: &str, work: impl FnOnce(&Maintainer) + Send + 'static) -> Result<(), StorageError> {
        let maintainer = self.maintainer.clone();
        let spawned = thread::Builder::new().name(name.to_owned()).spawn(move || work(&maintainer));
        self.handles.push(spawned.context("start a thread for", &self.maintainer.store.dir)?);
        Ok(())
    }

    /// Runs `job` after each pause until the store stops. The pause grows towards the end of `pauses` while it fails.
    fn repeat(
        &mut self,
        name: &str,
        pauses: Range<Duration>,
        job: fn(&Maintainer) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let stop = Arc::<Signal>::default();
        self.stop_signals.push(stop.clone());
        self.spawn(name, move |maintainer| {
            let mut pause = pauses.start;
            stop.wait(pause);
            while !maintainer.store.refuses_pushes() {
                pause =
                    if job(maintainer).is_ok() { pauses.start } else { (2 * pause).clamp(RETRY_INTERVAL, pauses.end) };
                stop.wait(pause);
            }
        })
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        let Maintainer { store, writer, .. } = &*self.maintainer;
        store.begin_stopping();
        writer.stop();
        // After this no commit can leave an answer waiting for a sync.
        drop(writer.pause());
        store.wal.stop();
        writer.spill_wanted.raise();
        self.stop_signals.iter().for_each(|signal| signal.raise());
        for handle in self.handles.drain(..) {
            // A panic has been printed already, and a second one here would abort.
            let _ = handle.join();
        }
    }
}
