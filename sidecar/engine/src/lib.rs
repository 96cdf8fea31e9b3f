//! A time series storage engine that merges concurrent pushes into one durable commit.
//!
//! An [`Engine`] owns one folder and holds one tenant's samples, exemplars and metadata. Writers
//! [`prepare`](Engine::prepare) pushes in parallel and [`commit`](Engine::commit) them. Whichever way pushes are
//! batched, their answers and the stored data are those of separate commits in order of arrival. Readers
//! [`select`](Engine::select) series and take them one at a time.
//!
//! It keeps to a [`MemoryBudget`], by refusing new series before anything else.
//!
//! It knows no HTTP, no Kubernetes and no query language. Its file system and clock are parameters.
//!
//! ```
//! use tenantstore_chunks::{Sample, TimeRange};
//! use tenantstore_engine::{Clock, Engine, Environment, PushOptions, Query, ReadScratch, Settings, SystemClock};
//!
//! let dir = tempfile::tempdir()?;
//! let engine = Engine::open(dir.path(), Settings::default(), Environment::default())?;
//! let push = engine.prepare(PushOptions::default(), |push| {
//!     push.series(&[(b"__name__", b"up"), (b"job", b"api")]);
//!     push.sample(Sample::float(SystemClock.now_ms(), 1.0));
//!     Ok::<(), std::convert::Infallible>(())
//! })?;
//! assert_eq!(engine.commit(push).wait()?.floats_written(), 1);
//!
//! let (mut all, mut scratch) = (engine.select(Query::new(vec![], TimeRange::ALL)), ReadScratch::default());
//! assert_eq!(all.next(&mut scratch)?.unwrap().labels().get("job"), Some("api"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod block;
mod budget;
mod catalog;
mod change;
mod checkpoint;
mod clock;
mod codec;
mod commit;
mod courtesy;
mod damage;
mod deletion;
mod difference;
mod disk;
mod engine;
mod format;
pub mod fs;
mod head;
mod health;
mod import;
mod inventory;
mod label_set;
mod labels;
mod log;
mod matcher;
mod owner;
mod postings;
mod push;
mod query;
mod recovery;
mod settings;
#[cfg(feature = "sim")]
pub mod sim;
mod small_file;
mod stall;
mod stats;
mod steady_clock;
mod store;
mod threads;
mod upkeep;
mod upload;
mod verify;

pub use budget::{MemoryBudget, MemoryShortage};
pub use change::{FamilyMetadata, MetricKind};
pub use clock::{Clock, SystemClock};
pub use commit::Ticket;
pub use damage::{Damage, StorageError};
pub use disk::{BlockSummary, DiskUse};
pub use engine::{Engine, Environment, Maintenance};
pub use import::{ImportReport, Importer, LeftBehind, Progress, Refill, SourceBlock};
pub use label_set::LabelSet;
pub use matcher::{InvalidMatcher, MatchKind, Matcher};
pub use owner::Owner;
pub use push::{Outcome, Push, PushBuilder, PushOptions, Reason, Refusal, Unavailable};
pub use query::{Cardinality, Exemplar, Query, ReadScratch, Selection, Series, SeriesExemplars};
pub use settings::{Coalescing, Durability, Retention, Settings, SizeLimit};
pub use stats::Stats;
pub use ulid::Ulid;
pub use upkeep::retention::RetentionStatus;
pub use upload::{Backlog, DeletionName, Deletions, Export, LaterSamples, Upload, Uploads};
pub use verify::{VerifyReport, verify};
