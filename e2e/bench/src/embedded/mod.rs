//! Workloads on an engine inside this process, with no network and no decoding.

pub mod pushes;
pub mod reads;

use std::convert::Infallible;

use tempfile::TempDir;
use tenantstore_chunks::Sample;
use tenantstore_engine::{Engine, Environment, PushOptions, Settings, Ticket};

use crate::shop::Labels;

struct Embedded {
    engine: Engine,
    _folder: TempDir,
}

impl Embedded {
    fn open(settings: Settings) -> Self {
        let folder = tenantstore_e2e::folder_on_disk();
        let engine = Engine::open(folder.path(), settings, Environment::default()).expect("an empty folder opens");
        Self { engine, _folder: folder }
    }

    fn push<'a>(&self, entries: impl Iterator<Item = (&'a Labels, (i64, f64))>) -> Ticket {
        let mut raw = Vec::new();
        let Ok(push) = self.engine.prepare(PushOptions::default(), |push| {
            for (labels, (time_ms, value)) in entries {
                raw.clear();
                raw.extend(labels.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())));
                push.series(&raw);
                push.sample(Sample::float(time_ms, value));
            }
            Ok::<(), Infallible>(())
        });
        self.engine.commit(push)
    }
}
