//! A durable per-tenant metrics store with Prometheus remote write, remote read and PromQL.
//!
//! The modules form layers, and each imports only those below it:
//!
//! - `serve` runs the process: listeners, connections, reloading, start and stop. `commands` are the other tools, most of
//!   which work on a stopped store's folder.
//! - `http` turns requests into calls of the service, and its results into answers. `grpc` does so for Thanos.
//! - `service` ingests, queries and administers within the store's limits, whatever the protocol.
//! - `store` is the state that those layers share.
//! - `admission` has the budgets that bound what clients may hold, `memory` divides the memory limit, `bucket`
//!   uploads blocks, and `transport` reaches the store's other pods.
//! - `backups` keeps backups in their destination, and `transfer` has the messages by which they leave and enter a store.

mod address;
mod admission;
// Tests of resident memory need the program's allocator.
#[cfg(test)]
mod allocator;
mod backups;
mod bucket;
mod cli;
mod commands;
mod config;
mod exposure;
mod grpc;
mod http;
mod logging;
mod memory;
mod port;
mod priority;
mod remembered;
mod serve;
mod service;
mod store;
mod syntax;
#[cfg(feature = "test-support")]
pub mod test_support;
#[cfg(test)]
mod tests;
mod text_file;
mod tokens;
mod transfer;
mod transport;

use clap::Parser;
use cli::{Cli, Command};
use std::process::ExitCode;

/// Runs the command that the process's arguments name. `release_freed` has the allocator give back what the calling
/// thread has freed.
pub fn run(release_freed: fn() -> std::io::Result<()>) -> ExitCode {
    match Cli::parse().command {
        Command::Serve(options) => serve::run(options, release_freed),
        Command::Query(options) => commands::run(|| commands::query(&options)),
        Command::Backup(options) => commands::run(|| commands::backup(&options)),
        Command::Import(options) => commands::run(|| commands::import(&options)),
        Command::Verify(options) => commands::run(|| commands::verify(&options)),
        Command::Dump(options) => commands::run(|| commands::dump(options)),
        Command::Export(options) => commands::run(|| commands::export(options)),
        Command::Completions { shell } => commands::run(|| commands::completions(shell)),
    }
}
