//! The `fencepost` binary.

/// The system's allocator keeps the pages that a flood of connections or ids took. This one gives
/// them back within ten seconds, however idle the proxy is by then.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    fencepost::cli::main()
}
