//! Many connections, each pushing five samples at a time.

use tenantstore_e2e::now_ms;

use super::load::Pushers;
use super::server::{Contender, Server};
use crate::report::{Table, quantile};
use crate::{Scale, shop};

pub fn run(contenders: &[Contender], scale: Scale) -> Vec<Table> {
    let level = |pushers| {
        let mut table = Table::new(format!("Small pushes, {pushers} at once"));
        // Even the slowest server answers each pusher a few times.
        let length = scale.seconds((f64::from(pushers) / 1024.0).max(4.0));
        for &contender in contenders {
            let server = Server::start(contender);
            let mut load =
                Pushers::push(&server, pushers, now_ms() - 600_000, shop::labels, move |since| since < length);
            let pushes = load.latencies_ms.len() as f64;
            table.set(contender, "Pushes/s", pushes / load.elapsed.as_secs_f64());
            table.set(contender, "Median, ms", quantile(&mut load.latencies_ms, 0.5));
            table.set(contender, "p99, ms", quantile(&mut load.latencies_ms, 0.99));
            table.set(contender, "CPU per push, µs", load.server_cpu.as_secs_f64() * 1e6 / pushes);
        }
        table
    };
    scale.levels(&[1, 64, 1_024, 16_384]).into_iter().map(level).collect()
}
