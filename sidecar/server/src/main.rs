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
mod exposure;
mod http;
mod logging;
mod memory;
mod remembered;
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

/// A thread that died in the middle of a commit would leave a store that answers health checks and nothing else. The
/// workspace's profile aborts too, but a packaged crate is built without it.
fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
}

fn main() -> ExitCode {
    abort_on_panic();
    match Cli::parse().command {
        Command::Serve(options) => serve::run(options),
        Command::Import(options) => commands::run(|| commands::import(&options)),
        Command::Verify(options) => commands::run(|| commands::verify(&options)),
        Command::Dump(options) => commands::run(|| commands::dump(options)),
        Command::Completions { shell } => commands::run(|| commands::completions(shell)),
    }
}
