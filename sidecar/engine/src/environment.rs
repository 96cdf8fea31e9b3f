//! What the engine runs on.

use crate::fs::{FileSystem, OsFileSystem};
use crate::{Clock, SystemClock};
use std::sync::Arc;

/// Who flushes, checkpoints, compacts and applies retention.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Maintenance {
    /// The engine's own threads.
    #[default]
    Background,
    /// The caller, through [`Engine::maintain`].
    Manual,
}

/// What the engine runs on.
#[derive(Debug, Clone)]
pub struct Environment {
    /// Where its files are.
    pub fs: Arc<dyn FileSystem>,
    /// The wall clock.
    pub clock: Arc<dyn Clock>,
    /// Who does the background work.
    pub maintenance: Maintenance,
}

impl Default for Environment {
    fn default() -> Self {
        Self { fs: Arc::new(OsFileSystem), clock: Arc::new(SystemClock), maintenance: Maintenance::default() }
    }
}
