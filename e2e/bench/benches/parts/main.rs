//! Criterion benchmarks of single parts: `cargo bench -p tenantstore-bench`.

mod codecs;
mod matchers;
mod scanning;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

criterion::criterion_group!(parts, codecs::bench, matchers::bench, scanning::bench);
criterion::criterion_main!(parts);
