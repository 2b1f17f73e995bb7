//! The judge: one table of rules that say what a safe rescue looks like. A reading must pass them all, in every
//! place and at every size. It is generous between edges that the model wrote, and strict at those it did not.

mod brackets;
mod case;
mod decide;
mod edges;
mod ending;
mod escaping;
mod extent;
mod inside;
mod left_out;
mod orphans;
mod strings;
mod tally;

use case::Case;
pub(super) use decide::Judge;
pub(super) use orphans::Orphans;
pub(crate) use tally::Tally;

use super::Setting;
use super::budget::Budget;
use super::read::Reading;
use crate::json::Json;
use crate::schema::Shape;
use crate::{Code, Issue};

/// A rule's answer: nothing, or why it refuses.
type Ruling = Result<(), Issue>;

#[cfg_attr(
    not(test),
    expect(dead_code, reason = "the tests run the examples, and look for the name in the manual")
)]
struct Rule {
    name: &'static str,
    check: fn(&Case) -> Ruling,
    /// A dialect, and an output that gives a call of `run`.
    admits: (&'static str, &'static str),
    /// A dialect, and an output that this rule refuses.
    refuses: (&'static str, &'static str),
}

/// Rules on the call as a whole.
const CALL_RULES: &[Rule] = &[
    Rule {
        name: "Readable",
        check: ending::is_readable,
        admits: ("mistral", r"[TOOL_CALLS]run[ARGS]{cmd: 'ls',}"),
        refuses: ("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": ?}"#),
    },
    Rule {
        name: "Nothing of it follows",
        check: extent::is_over,
        admits: ("mistral", "[TOOL_CALLS]run[ARGS]{\"cmd\": \"ls\",}\nThat lists them."),
        refuses: ("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "rm a"} and b"}"#),
    },
    Rule {
        name: "Ended by the model",
        check: ending::is_ended_by_model,
        admits: ("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "ls""#),
        refuses: ("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "echo ""#),
    },
    Rule {
        name: "Not begun again",
        check: ending::is_not_begun_again,
        admits: (
            "hermes",
            r#"<tool_call>{"name": "run", "arguments": {"cmd": "ls"}}<tool_call>{"name": "nope"}"#,
        ),
        refuses: (
            "hermes",
            r#"<tool_call>{"name": "run", "arguments": {"cmd": "rm a"}}<tool_call>{"arguments": {"dry_run": 1, "cmd": "rm a"}, "name": "run",}"#,
        ),
    },
    Rule {
        name: "Only noise is left out",
        check: left_out::is_noise,
        admits: ("glm", "<tool_call>run<arg_key>cmd</arg_key>的<arg_value>ls</arg_value></tool_call>"),
        refuses: (
            "glm",
            "<tool_call>run<arg_key>cmd</arg_key><arg_value>rm a</arg_value>dry_run</tool_call>",
        ),
    },
];

/// Rules on the values, which also hold for a list or an object that was written as a string.
const VALUE_RULES: &[Rule] = &[
    Rule {
        name: "Plain edges",
        check: edges::are_plain,
        admits: (
            "qwen3_xml",
            "<tool_call>\n<function=run>\n<parameter=cmd>\npress any key\n</function>\n</tool_call>",
        ),
        refuses: (
            "qwen3_xml",
            "<tool_call>\n<function=run>\n<parameter=cmd>\nls\n</参数>\n</function>\n</tool_call>",
        ),
    },
    Rule {
        name: "No marker inside",
        check: inside::has_no_marker,
        admits: ("hermes", r#"<tool_call>{"name": "run", "arguments": {"cmd": "echo "<b>""}}</tool_call>"#),
        refuses: (
            "hermes",
            r#"<tool_call>{"name": "run", "arguments": {"cmd": "echo "a <tool_call>" x"}}</tool_call>"#,
        ),
    },
    Rule {
        name: "No key inside",
        check: inside::has_no_key,
        admits: ("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "echo "dry_run" twice"}"#),
        refuses: ("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "echo "a, "dry_run": true, "x"}"#),
    },
    Rule {
        name: "One string",
        check: strings::is_one_string,
        admits: ("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "echo "hi" twice"}"#),
        refuses: ("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "rm -r " + target + "/x"}"#),
    },
    Rule {
        name: "No token for a quote",
        check: strings::has_own_first_line,
        admits: ("mistral", "[TOOL_CALLS]run[ARGS]{\"cmd\": \"{\nls; }\"}"),
        refuses: ("mistral", "[TOOL_CALLS]run[ARGS]{\"cmd\": \");\nls\"}"),
    },
    Rule {
        name: "One way of escaping",
        check: escaping::has_one_way,
        admits: ("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "grep '\d' a\nls"}"#),
        refuses: ("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "grep '\d\n' a"}"#),
    },
];

/// Rules on the arguments, once they have been made to fit the schema. A reading that fails only these is not
/// taken, but still counts against any other.
const SCHEMA_RULES: &[Rule] = &[Rule {
    name: "The schema confirms each guess",
    check: brackets::are_confirmed,
    admits: ("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "ls", "env": {"a": 1}"#),
    refuses: ("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "ls", "env": {"a": {"b": 1, "c": 2}}"#),
}];

/// Refuses unless `holds`, and tells the model why.
fn require(holds: bool, why: &str) -> Ruling {
    if holds { Ok(()) } else { Err(Issue::new(Code::AmbiguousReading, why)) }
}

/// Whether a text that was read as one value, of this `shape`, may stand.
pub(super) fn admits_value(
    text: &str,
    reading: &Reading,
    shape: &Shape,
    setting: Setting,
    budget: Budget,
) -> bool {
    let case = Case::new(text, reading, setting, budget);
    if VALUE_RULES.iter().any(|rule| (rule.check)(&case).is_err()) || budget.is_spent() {
        return false;
    }
    let is_confirmed = |(_, value): &(String, Json)| brackets::is_nesting_confirmed(value, shape).is_ok();
    if brackets::has_guessed_bracket(&case, &reading.repairs.0) && !reading.arguments.iter().all(is_confirmed)
    {
        return false;
    }
    brackets::are_keys_confirmed(&case).is_ok()
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::dialect::Syntax;
    use crate::examples::{refuses, tools, turn};
    use crate::gate::Gate;
    use crate::salvage::read;
    use crate::{Policy, Reason, Verdict};

    fn rules() -> impl Iterator<Item = &'static Rule> {
        CALL_RULES.iter().chain(VALUE_RULES).chain(SCHEMA_RULES)
    }

    /// Whether `rule` refuses any reading of `output`.
    fn objects(rule: &Rule, dialect: &str, output: &str) -> bool {
        let gate = Gate::new(Some(tools()), Policy::default());
        let setting =
            Setting { is_marked: true, ..Setting::bare(Syntax::named(dialect), &gate, Reason::Stop) };
        let budget = Budget(&Cell::new(usize::MAX));
        let mut judge = Judge { text: output, setting, budget, orphans: &mut Orphans::default() };
        let first = read::first(output, 0, setting.scene(budget));
        let mut proposals = read::rivals(output, &first, setting.scene(budget));
        proposals.push(first);
        proposals.iter().flatten().any(|reading| {
            let goes_on = judge.outer_end(reading, None, reading.span.end).is_some();
            (rule.check)(&Case { goes_on, ..Case::new(output, reading, setting, budget) }).is_err()
        })
    }

    #[test]
    fn each_rule_admits_and_refuses_its_examples() {
        for rule in rules() {
            let admitted = turn(rule.admits.0, rule.admits.1, Reason::Stop);
            assert_eq!(admitted.tool_calls.len(), 1, "{}: {admitted:?}", rule.name);
            assert_ne!(admitted.verdict, Verdict::Ok, "{}", rule.name);
            refuses(rule.refuses.0, rule.refuses.1);
            assert!(objects(rule, rule.refuses.0, rule.refuses.1), "{}", rule.name);
        }
    }

    #[test]
    fn the_manual_has_each_rule() {
        let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/rules.md")).unwrap();
        for rule in rules() {
            assert!(manual.contains(&format!("| {} |", rule.name)), "{}", rule.name);
        }
    }
}
