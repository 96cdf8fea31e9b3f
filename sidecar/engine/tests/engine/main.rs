//! The engine through its public interface.

mod append_rules;
mod batching;
mod coalescing;
mod contradictions;
mod durability;
mod exemplars;
mod formats;
mod lifecycle;
mod limits;
mod memory;
mod pushes;
mod reads;
mod recovery;
mod retention;
mod support;
mod traffic;
mod uploads;
