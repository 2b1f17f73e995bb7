//! A budget for the searches that may run to the end of the output. It keeps hostile output linear.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Atomic only so that a parser can be shared by reference; one thread uses it at a time.
#[derive(Debug, Default)]
pub(crate) struct Fuel {
    tags: AtomicUsize,
    searches: AtomicUsize,
}

impl Fuel {
    /// Enough to look at each tag of a text this long many times.
    pub fn for_bytes(len: usize) -> Self {
        Self { tags: AtomicUsize::new(65_536 + 2 * len), searches: AtomicUsize::new(16) }
    }

    /// Returns whether there was any left.
    pub fn spend(&self, cost: usize) -> bool {
        let left = self.tags.load(Relaxed);
        self.tags.store(left.saturating_sub(cost), Relaxed);
        left > 0
    }

    /// Whether one more call may be searched for slips.
    pub fn may_search(&self) -> bool {
        self.searches.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok()
    }

    pub fn is_spent(&self) -> bool {
        self.tags.load(Relaxed) == 0
    }
}
