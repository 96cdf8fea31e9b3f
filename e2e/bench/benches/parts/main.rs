//! Criterion benchmarks of single parts: `cargo bench -p tenantstore-bench`.

mod codecs;
mod matchers;
mod merging;
mod scanning;
#[allow(dead_code, reason = "shared with the workloads")]
#[path = "../../src/shop.rs"]
mod shop;

criterion::criterion_group!(parts, codecs::bench, matchers::bench, merging::bench, scanning::bench);
criterion::criterion_main!(parts);
