//! The `tenantstore` program: the library, with the allocator and the panic hook that it needs.

mod allocator;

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
    tenantstore::run(allocator::release_freed)
}
