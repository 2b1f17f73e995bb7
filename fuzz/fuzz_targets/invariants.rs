//! Any bytes, spliced into any corpus case, give no panic and the same turn however they are cut.

#![no_main]

#[expect(dead_code, reason = "the labels do not hold for a changed output")]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::path::Path;
use std::sync::LazyLock;

use support::{Case, Setup};

static CASES: LazyLock<Vec<Case>> =
    LazyLock::new(|| support::cases(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../corpus")));

libfuzzer_sys::fuzz_target!(|input: (u16, u16, u8, bool, &[u8])| {
    let (case, start, replaced, deltas, bytes) = input;
    let case = &CASES[usize::from(case) % CASES.len()];
    let mut output = case.output.clone().into_bytes();
    let start = usize::from(start) % (output.len() + 1);
    output.splice(start..output.len().min(start + usize::from(replaced)), bytes.iter().copied());
    Setup { deltas, ..case.setup.clone() }.check_invariants(&output);
});
