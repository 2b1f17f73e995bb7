//! A budget for the searches that may run to the end of the output. It keeps hostile output linear.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Atomic only so that a parser can be shared by reference; one thread uses it at a time.
#[derive(Debug, Default)]
pub(crate) struct Fuel(AtomicUsize);

impl Fuel {
    /// Enough to look at each tag of a text this long many times.
    pub fn for_bytes(len: usize) -> Self {
        Self(AtomicUsize::new(65_536 + 2 * len))
    }

    /// Returns whether there was any left.
    pub fn spend(&self, cost: usize) -> bool {
        let left = self.0.load(Relaxed);
        self.0.store(left.saturating_sub(cost), Relaxed);
        left > 0
    }

    pub fn is_spent(&self) -> bool {
        self.0.load(Relaxed) == 0
    }
}
