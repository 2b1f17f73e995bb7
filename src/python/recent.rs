//! The results of recent tokens. Most tokens recur, and to make an event costs more than to parse its token.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::Event;

const SLOT_BITS: u32 = 14;

/// A tuple of one text event. Both are immutable, so any number of parsers may return it.
struct Entry {
    key: (u64, u64),
    events: Py<PyTuple>,
}

static RECENT: Mutex<[Option<Entry>; 1 << SLOT_BITS]> = Mutex::new([const { None }; 1 << SLOT_BITS]);

/// A short text event's bytes, length and kind.
#[inline]
fn key(event: Event) -> Option<(u64, u64)> {
    let (text, kind) = match event {
        Event::Content(text) if text.len() < 16 => (text.as_bytes(), 0),
        Event::Reasoning(text) if text.len() < 16 => (text.as_bytes(), 16),
        _ => return None,
    };
    let pack = |start: u64, bytes: &[u8]| bytes.iter().fold(start, |word, &byte| word << 8 | u64::from(byte));
    let (head, tail) = text.split_at(text.len().min(8));
    Some((pack(0, head), pack(0, tail) << 8 | kind | text.len() as u64))
}

/// The tuple that holds `event` alone: an earlier one, or else the one that `make` gives.
#[inline]
pub(super) fn single<'py>(
    py: Python<'py>,
    event: Event,
    make: impl FnOnce() -> PyResult<Bound<'py, PyTuple>>,
) -> PyResult<Bound<'py, PyTuple>> {
    // Making may run the collector, and so other threads. They then do without.
    let (Some(key), Ok(mut recent)) = (key(event), RECENT.try_lock()) else { return make() };
    let hash = (key.0 ^ key.1.rotate_left(40)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    match &mut recent[(hash >> (64 - SLOT_BITS)) as usize] {
        Some(entry) if entry.key == key => Ok(entry.events.bind(py).clone()),
        slot => make().inspect(|events| *slot = Some(Entry { key, events: events.clone().unbind() })),
    }
}
