//! The `tenantstore` program, run as its users run it.

mod backup;
mod client;
mod commands;
mod connections;
mod full_volume;
mod program;
mod serve;
