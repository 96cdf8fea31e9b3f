//! Faults that seeded runs found, staged directly so that they do not depend on a seed.

use crate::samples::{self, START_MS, data_dir, environment};
use std::io;
use std::sync::Arc;
use tenantstore_chunks::TimeRange;
use tenantstore_engine::fs::FileSystem;
use tenantstore_engine::sim::{Call, ManualClock, SimFs};
use tenantstore_engine::{Engine, Settings};

/// A failed write left its whole record in the log, a deletion did not see it, and a restart replayed it.
#[test]
fn a_failed_push_does_not_come_back_after_its_series_is_deleted() {
    // The seed decides how much of the failed write is stored.
    for seed in 0..20 {
        let (fs, clock) = (SimFs::new(seed), Arc::new(ManualClock::new(START_MS)));
        let open = |fs: &SimFs| Engine::open(data_dir(), Settings::default(), environment(fs, &clock)).unwrap();
        let engine = open(&fs);
        fs.set_hook(|call, _| match call {
            Call::Write | Call::Truncate => Err(io::Error::other("staged")),
            _ => Ok(()),
        });
        assert!(samples::push(&engine, &[((0, START_MS), 1)]).is_err());
        fs.clear_hook();
        engine.delete(&samples::query(&[0], TimeRange::ALL)).unwrap();
        assert_eq!(samples::read(&open(&fs.kill()), TimeRange::ALL, false), Ok([].into()), "seed {seed}");
    }
}

/// A restart went back to the first of two empty segments. A power loss then undid the truncation of the second, whose
/// record was replayed on top of newer ones that gave its series number to another series.
#[test]
fn a_record_that_was_cut_off_does_not_come_back_after_a_restart() {
    for seed in 0..60 {
        let (fs, clock) = (SimFs::new(seed), Arc::new(ManualClock::new(START_MS)));
        let open = |fs: &SimFs| Engine::open(data_dir(), Settings::default(), environment(fs, &clock)).unwrap();
        let [first, second] = ["log/00000001.log", "log/00000002.log"].map(|name| data_dir().join(name));
        // Half a record leaves the first segment empty, and the log goes on in the second.
        drop(open(&fs));
        fs.open(&first).unwrap().write_at(fs.map(&first).unwrap().len() as u64, &[0; 5]).unwrap();
        let engine = open(&fs);
        fs.set_hook(move |call, path| match call {
            Call::Write if path == second => Err(io::Error::other("staged")),
            _ => Ok(()),
        });
        assert!(samples::push(&engine, &[((0, START_MS), 1)]).is_err());

        let (fs, kept) = (fs.kill(), ((1, START_MS), 2));
        samples::push(&open(&fs), &[kept]).unwrap();
        let engine = open(&fs.power_loss());
        assert_eq!(samples::read(&engine, TimeRange::ALL, false), Ok([kept].into()), "seed {seed}");
        assert_eq!(engine.stats().damage_reports, 0, "seed {seed}");
    }
}
