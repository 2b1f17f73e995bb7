//! Replays the corpus through the Rust API.

#[expect(dead_code, reason = "the fuzz targets use the rest")]
mod support;

use std::path::Path;

use serde_json::{Value, json};
use support::{Case, Setup};
use toolrescue::{Dialect, Reason, Turn};

fn cases() -> Vec<Case> {
    let cases = support::cases(&Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus"));
    assert!(cases.len() > 200);
    cases
}

fn calls(turn: &Turn) -> Vec<Value> {
    turn.tool_calls.iter().map(|call| json!({"name": call.name, "arguments": call.arguments()})).collect()
}

#[test]
fn every_case_gives_its_label_however_it_is_cut() {
    for Case { id, setup, output, expect, .. } in cases() {
        let turn = setup.check_invariants(output.as_bytes());
        assert_eq!(json!(calls(&turn)), expect["calls"], "{id}");
        assert_eq!(turn.content.trim(), expect["content"].as_str().unwrap().trim(), "{id}");
        assert_eq!(turn.reasoning.trim(), expect["reasoning"].as_str().unwrap().trim(), "{id}");
        assert_eq!(turn.verdict.as_str(), expect["verdict"], "{id}");
    }
}

#[test]
fn deltas_never_add_or_change_a_rescue() {
    for Case { id, setup, output, expect, .. } in cases() {
        let turn = Setup { deltas: true, ..setup }.check_invariants(output.as_bytes());
        for (call, whole) in calls(&turn).iter().zip(&turn.tool_calls) {
            assert!(expect["calls"].as_array().unwrap().contains(call) || !whole.problems.is_empty(), "{id}");
        }
    }
}

#[test]
fn no_cut_gives_a_call_that_the_whole_output_does_not_hold() {
    for Case { id, setup, output, .. } in cases() {
        let whole = calls(&setup.parse(output.as_bytes(), usize::MAX));
        for reason in [Reason::Length, Reason::Cancel] {
            let setup = Setup { reason, ..setup.clone() };
            for len in (0..output.len()).filter(|_| !whole.is_empty()) {
                for call in calls(&setup.parse(&output.as_bytes()[..len], usize::MAX)) {
                    assert!(whole.contains(&call), "{id} cut at {len} gave {call}");
                }
            }
        }
    }
}

/// A small seeded generator (xorshift), so that a failure can be repeated.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        usize::try_from(self.0 >> 33).unwrap() % bound
    }

    fn stretch(&mut self, len: usize) -> std::ops::Range<usize> {
        let start = self.below(len + 1);
        let longest = [0, 2, 12, 60][self.below(4)];
        start..len.min(start + self.below(longest + 1))
    }
}

#[test]
fn spliced_cases_keep_the_invariants() {
    let (cases, mut dice) = (cases(), Dice(0x5eed));
    let dialects: Vec<Dialect> = Dialect::names().map(|name| name.parse().unwrap()).collect();
    let rounds = std::env::var("SPLICE_ROUNDS").map_or(10_000, |rounds| rounds.parse().unwrap());
    for _ in 0..rounds {
        let case = &cases[dice.below(cases.len())];
        let (mut setup, mut output) = (case.setup.clone(), case.output.clone().into_bytes());
        for _ in 0..=dice.below(4) {
            let donor = [case, &cases[dice.below(cases.len())]][dice.below(2)].output.as_bytes();
            output.splice(dice.stretch(output.len()), donor[dice.stretch(donor.len())].iter().copied());
        }
        setup.deltas = dice.below(3) == 0;
        match dice.below(10) {
            0 => setup.dialect = dialects[dice.below(dialects.len())],
            1 => setup.dialect = "auto".parse().unwrap(),
            2 => setup.policy.max_call_bytes = 1 + dice.below(200),
            3 => setup.tools = None,
            4 => setup.reason = Reason::Unknown,
            5 => output.truncate(dice.below(output.len() + 1)),
            6 => setup.prompt = case.output[..case.output.floor_char_boundary(dice.below(80))].to_owned(),
            _ => {}
        }
        let held = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| setup.check_invariants(&output)));
        assert!(held.is_ok(), "{} as {}: {:?}", case.id, setup.dialect, String::from_utf8_lossy(&output));
    }
}
