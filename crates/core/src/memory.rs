//! The memory that loading one input may take.
//!
//! A job knows the limit, and a decoder learns an input's size from its header. Between them lies a
//! source that users may write, so the limit travels with the thread.

use std::cell::Cell;

use crate::{Result, ensure};

thread_local!(static LIMIT: Cell<usize> = const { Cell::new(usize::MAX) });

/// Runs `load` with a [`limit`] of `bytes`.
pub fn within<T>(bytes: usize, load: impl FnOnce() -> T) -> T {
    struct Restore(usize);
    impl Drop for Restore {
        fn drop(&mut self) {
            LIMIT.set(self.0);
        }
    }
    let _outer = Restore(LIMIT.replace(bytes));
    load()
}

/// The bytes that an input may take on this thread.
pub fn limit() -> usize {
    LIMIT.get()
}

/// Refuses an input that would take `bytes`, if they are over the [`limit`].
pub fn ensure_within_limit(bytes: usize) -> Result<()> {
    /// The program itself takes more, so refusing less would keep no limit.
    const NEGLIGIBLE: usize = 16 << 20;
    ensure!(
        bytes <= limit().max(NEGLIGIBLE),
        Input(Memory),
        "it needs {}M of memory, and the limit is {}M",
        bytes.div_ceil(1 << 20),
        limit() >> 20
    );
    Ok(())
}
