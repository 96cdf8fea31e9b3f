//! A durable per-tenant metrics store for Prometheus remote write and remote read.
//!
//! - [`serve`] runs the process: listeners, connections, reloading, start and stop.
//! - [`http`] answers requests.
//! - [`admission`] bounds what clients may hold.
//! - [`store`] is the state that those share.
//! - [`bucket`] uploads blocks.
//! - [`commands`] are the tools that work on a stopped store's folder.

mod admission;
mod allocator;
mod bucket;
mod cli;
mod commands;
mod config;
mod http;
mod logging;
mod memory;
mod serve;
mod store;
mod syntax;
#[cfg(test)]
mod tests;
mod text_file;
mod tokens;

use clap::Parser;
use cli::{Cli, Command};
use std::process::ExitCode;

fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Serve(options) => serve::run(options),
        Command::Import(options) => commands::run(|| commands::import(&options)),
        Command::Verify(options) => commands::run(|| commands::verify(&options)),
        Command::Dump(options) => commands::run(|| commands::dump(options)),
        Command::Completions { shell } => commands::run(|| commands::completions(shell)),
    }
}
