//! The `tenantstore` program, run as its users run it.

mod backup;
mod bucket;
mod cgroup;
mod commands;
mod connections;
mod damage;
mod deletion;
mod exposure;
mod full_volume;
mod import;
mod memory;
mod program;
mod query;
mod retention;
mod serve;
