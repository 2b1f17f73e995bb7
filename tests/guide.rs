//! The guide's decisions, as a table of steps. There is no model, socket or vocabulary.

use std::fmt::Write;

use toolrescue::{Error, Event, Guide, GuideOptions, Parser, Reason, Step, Toolset};

const TOOLS: &str = r#"[
    {"name": "run", "parameters": {"properties": {"cmd": {"type": "string"}, "mode": {"enum": ["read_only", "write"]}},
        "required": ["cmd"]}},
    {"name": "jobs", "parameters": {"properties": {}}}
]"#;
const START: &str = "<tool_call>\n{\"name\": \"";
const TO_VALUE: &str = "<tool_call>\n{\"name\": \"run\", \"arguments\": {\"cmd\": \"";
const AFTER_BRACE: &str = "\"name\": \"run\", \"arguments\": {\"cmd\": \"";
const REST: &str = "ls\"}}\n</tool_call>";
const CALL: &str = "<tool_call>\n{\"name\": \"run\", \"arguments\": {\"cmd\": \"ls\"}}\n</tool_call>";
const UNKNOWN: &str = "<tool_call>\n{\"name\": \"nope\", \"arguments\": {}}\n</tool_call>";

type Change = fn(&mut GuideOptions);
type Row = (&'static str, Change, Vec<Step>, &'static str);

const DEFAULT: Change = |_| {};

fn guide(dialect: &str, change: Change) -> Guide {
    let mut options = GuideOptions::default();
    change(&mut options);
    let parser = Parser::builder(dialect.parse().unwrap()).tools(Toolset::from_json(TOOLS).unwrap());
    Guide::new(parser, options).unwrap()
}

fn text(text: &str) -> Step {
    Step::text(text)
}

fn end() -> Step {
    Step::end(Reason::Stop)
}

/// The grammar took `taken`, where the model wanted `wanted`. An empty one is the wish to end.
fn forced(taken: &str, wanted: &str) -> Step {
    text(taken).instead_of(text(wanted))
}

/// A start, and `count` steps that say one sentence over and over.
fn sentences(start: &str, count: usize) -> Vec<Step> {
    let halves = [text(" Let me check the").with_id(3), text(" file once more.").with_id(4)];
    [text(start)].into_iter().chain(halves.into_iter().cycle().take(count)).collect()
}

fn opener(chance: f64) -> Step {
    scored("<tool_call>", chance).with_id(7)
}

fn scored(token: &str, chance: f64) -> Step {
    text(token).with_logprob(chance.ln())
}

fn beside(taken: &str, chance: f64, others: &[(&str, f64)]) -> Step {
    scored(taken, chance).among(others.iter().map(|&(other, chance)| scored(other, chance)).collect())
}

/// The first step after an opener, from a model that might also have broken off.
fn wavering() -> Step {
    beside("\n{", 0.8, &[("Sorry", 0.2)])
}

/// The result in a few words, or else what the plan asks for.
fn summary(guide: &Guide) -> String {
    if let Some(turn) = guide.turn() {
        let calls = turn.tool_calls.iter().map(|call| call.arguments_json.as_str());
        return format!(
            "{} {:?} [{}]",
            turn.verdict.as_str(),
            turn.content,
            calls.collect::<Vec<_>>().join(" ")
        );
    }
    let plan = guide.plan();
    let mut words = format!("keep {}", plan.keep);
    if !plan.insert.is_empty() {
        write!(words, ", insert {}", String::from_utf8_lossy(&plan.insert).replace(START, "START")).unwrap();
    }
    if let Some(from) = plan.grammar_from {
        write!(words, ", grammar from {from}").unwrap();
    }
    for id in &plan.banned {
        write!(words, ", ban {id}").unwrap();
    }
    for (applies, word) in [(plan.greedy, ", greedy"), (!plan.may_end, ", no end")] {
        if applies {
            words.push_str(word);
        }
    }
    words
}

fn check(dialect: &str, rows: Vec<Row>) {
    let mut wrong = Vec::new();
    for (name, change, steps, expected) in rows {
        let mut guide = guide(dialect, change);
        let mut content = String::new();
        for step in &steps {
            for event in guide.feed(step).expect(name) {
                if let Event::Content(text) = event {
                    content.push_str(text);
                }
            }
        }
        assert!(
            guide.turn().is_none_or(|turn| turn.content == content),
            "{name}: the events say {content:?}"
        );
        if summary(&guide) != expected {
            wrong.push(format!("{name}: {}", summary(&guide)));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[rustfmt::skip]
fn a_token_was_overruled() {
    let words = || vec![opener(0.6), text("No").with_logprob(-1.0)];
    let half_and_words = || [words(), vec![Step::text([0xF0, 0x9F]).with_logprob(-0.9)]].concat();
    let before_mode = || text(&format!("{TO_VALUE}ls\", \"mode\": \"read"));
    let before_point = || text(&format!("{TO_VALUE}ls\", \"n\": 1"));
    let before_closers = || text(CALL.strip_suffix("}\n</tool_call>").unwrap());
    check("hermes", vec![
        ("words after a call", DEFAULT, vec![text(TO_VALUE), text(REST), forced("<tool_call>", "Done")], r#"ok "" [{"cmd":"ls"}]"#),
        ("a second call given up", DEFAULT, vec![text(CALL), text("<tool_call>"), forced("{", "")], r#"truncated "" [{"cmd":"ls"}]"#),
        ("an end in a string", DEFAULT, vec![text(TO_VALUE), text("rm "), forced("\"", "")], "keep 0, insert START, no end"),
        ("a raw line break", DEFAULT, vec![text(TO_VALUE), forced("\"", "a\n")], "keep 1, insert a\n, greedy"),
        ("text after a quote", DEFAULT, vec![text(TO_VALUE), text("echo \""), forced("}", "hi")], "keep 2, insert hi, greedy"),
        ("a wrong key", DEFAULT, vec![text("<tool_call>"), text("{\""), forced("name", "tool")], "keep 3, grammar from 0, greedy"),
        ("a quote that the value would lose", DEFAULT, vec![text(TO_VALUE), text("grep"), forced(" <", " \"<")], "keep 2, insert  \"<, greedy"),
        ("an empty pair of quotes", DEFAULT, vec![text(TO_VALUE), text("git -m"), forced(" \"", " \"\"")], "keep 2, insert  \"\", greedy"),
        ("a closing quote twice", DEFAULT, vec![text(TO_VALUE), text("ls"), forced("\"", "\"\"")], "keep 3, grammar from 0, greedy"),
        ("a digit for a point", DEFAULT, vec![before_point(), forced("5", ".")], "keep 1, insert ., greedy"),
        ("a closer for a point", DEFAULT, vec![before_point(), forced("}}", ".")], "keep 1, insert ., greedy"),
        ("a quote that would open, and one that closes", DEFAULT, vec![text(TO_VALUE), text("grep"), forced(" \"", " \"<")], "keep 2, insert  \"<, greedy"),
        ("an empty pair in two tokens", DEFAULT, vec![text(TO_VALUE), text("x = [\""), forced("}", "\"]")], "keep 2, insert \"], greedy"),
        ("a line break in a value of an enum", DEFAULT, vec![before_mode(), forced("_only", "\n")], "keep 2, grammar from 0, greedy"),
        ("half a value of an enum", DEFAULT, vec![before_mode(), forced("_only", "\"}}")], "keep 2, grammar from 0, greedy"),
        ("doubt, and a stray space", DEFAULT, vec![opener(0.1), text("\n{\"name\": \""), forced("run", " run")], "keep 3, grammar from 0, greedy"),
        ("a sure opener", DEFAULT, vec![opener(0.98), forced("\n", "Sorry")], "keep 2, grammar from 0, greedy"),
        ("a start without its blank", DEFAULT, vec![opener(0.98), forced("{", "Sorry")], "keep 1, insert \n, greedy"),
        ("the same with a mask alone", |o| o.can_rewind = false, vec![opener(0.98), forced("{", "Sorry")], "keep 2, grammar from 0, greedy"),
        ("doubt, and other quotes", DEFAULT, vec![opener(0.1), text("\n"), forced("{\"", "{'")], "keep 3, grammar from 0, greedy"),
        ("doubt, and a quote in another token", DEFAULT, vec![opener(0.1), text("\n"), forced("{", " {'")], "keep 3, grammar from 0, greedy"),
        ("doubt, and a stray quote", DEFAULT, vec![opener(0.1), text("\n{\"name\": \"jobs\", \"arguments\": {}"), forced("}", "\"}")], "keep 3, grammar from 0, greedy"),
        ("doubt, and no arguments", DEFAULT, vec![opener(0.1), text("\n{\"name\": \"run\", \"arguments\":"), forced(" {\"", " {}")], "keep 0, ban 7"),
        ("doubt, and words with a quote", DEFAULT, vec![opener(0.1), text("\n"), forced("{\"", "'Tis")], "keep 0, ban 7"),
        ("doubt", DEFAULT, vec![opener(0.6), forced("{", "Sorry")], "keep 0, ban 7"),
        ("doubt, with words at hand", DEFAULT, vec![opener(0.6).among(words()), forced("{", "Sorry")], "keep 0, insert No"),
        ("doubt, and half a character", DEFAULT, vec![opener(0.6).among(half_and_words()), forced("{", "I")], "keep 1, insert I, greedy"),
        ("doubt again", DEFAULT, vec![opener(0.6), forced("{", "I"), opener(0.6), forced("{", "I")], "keep 1, insert I, greedy"),
        ("no way back", |o| o.way_back = 0.0, vec![opener(0.6), forced("\n", "Sorry")], "keep 2, grammar from 0, greedy"),
        ("a required call", |o| o.required = true, vec![opener(0.6), forced("{", "")], "keep 2, grammar from 0, greedy"),
        ("only closers lack", DEFAULT, vec![before_closers(), forced("}", "")], "keep 2, grammar from 0, greedy"),
        ("given up", |o| o.resume = false, vec![text(START), forced("run", "")], r#"truncated "" []"#),
        ("a mask alone", |o| o.can_rewind = false, vec![text(TO_VALUE), text("echo \""), forced("}", "hi")], r#"truncated "" []"#),
    ]);
    let call = text(r#"[TOOL_CALLS]run[ARGS]{"cmd": "ls"}"#);
    check("mistral", vec![
        ("words after a call with no closer", DEFAULT, vec![call, forced("[TOOL_CALLS]", "Done")], r#"ok "" [{"cmd":"ls"}]"#),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_model_wavers_after_its_opener() {
    const BACK: &str = "keep 0, ban 7";
    const KEPT: &str = "keep 4, grammar from 0, greedy";
    const GOES_ON: &str = "keep 2, grammar from 0, greedy";
    let start = |chance: f64, first: Step| vec![opener(chance), first, scored(AFTER_BRACE, 0.99)];
    let sure = |chance: f64, first: Step| [start(chance, first), vec![scored("ls", 0.9)]].concat();
    let unsure = |chance: f64, first: Step| [start(chance, first), vec![scored("ls", 0.5)]].concat();
    let late = |steps: usize| [start(0.6, wavering()), vec![scored("a", 1.0); steps - 2], vec![scored("b", 0.1)]].concat();
    let overruled = |taken: &str, chance: f64, wanted: &str| beside(taken, chance, &[(wanted, 1.0 - chance)]).instead_of(text(wanted));
    check("hermes", vec![
        ("and is sure of its values", DEFAULT, sure(0.6, wavering()), KEPT),
        ("and is unsure of them", DEFAULT, unsure(0.6, wavering()), BACK),
        ("after an unlikely opener", DEFAULT, vec![opener(0.3), wavering()], BACK),
        ("toward several, and the end", DEFAULT, unsure(0.6, beside("\n{", 0.99, &[("I", 4e-4), ("No", 4e-4), ("", 4e-4)])), BACK),
        ("hardly", DEFAULT, unsure(0.1, beside("\n{", 0.99, &[("Sorry", 9e-4)])), KEPT),
        ("between ways to go on", DEFAULT, unsure(0.6, beside("\n{", 0.4, &[("{\"", 0.3), ("{'", 0.3)])), KEPT),
        ("after a sure opener", DEFAULT, unsure(0.98, wavering()), KEPT),
        ("after blank space", DEFAULT, vec![opener(0.3), text("\n"), beside("{", 0.8, &[("Sorry", 0.2)])], BACK),
        ("only later", DEFAULT, vec![opener(0.3), text("\n{"), beside("\"", 0.8, &[("Sorry", 0.2)])], "keep 3, grammar from 0, greedy"),
        ("and is unsure of the last weighed step", DEFAULT, late(32), BACK),
        ("and is unsure after that", DEFAULT, late(33), "keep 35, grammar from 0, greedy"),
        ("and prefers words, but is sure of its values", DEFAULT, sure(0.6, overruled("\n{", 0.01, "The")), KEPT),
        ("and prefers words, and is unsure", DEFAULT, unsure(0.6, overruled("\n{", 0.01, "The")), BACK),
        ("and prefers words to the blank", DEFAULT, vec![opener(0.6), overruled("{", 0.01, "The")], "keep 1, insert \n, greedy"),
        ("and is not weighed at the step after that blank", DEFAULT, vec![opener(0.6), overruled("{", 0.01, "The"), text("\n"), overruled("{", 0.4, "The")], "keep 3, grammar from 0, greedy"),
        ("and slips", DEFAULT, unsure(0.6, beside("\n{", 5e-4, &[("{'", 0.6), ("Sorry", 0.3)]).instead_of(text("{'"))), BACK),
        ("with a score that is no number", DEFAULT, vec![opener(0.6), wavering(), scored("\"name", f64::NAN), scored("\":", 0.5)], BACK),
        ("and breaks the grammar later", DEFAULT, vec![opener(0.6), wavering(), forced("\"name", "Sorry")], BACK),
        ("not at all, as it has given up", DEFAULT, vec![opener(0.6), overruled("\n{", 9e-4, "The")], BACK),
        ("and prefers to end", DEFAULT, vec![opener(0.6), overruled("\n{", 0.4, "")], BACK),
        ("a second time", DEFAULT, vec![opener(0.3), wavering(), opener(0.3), wavering()], GOES_ON),
        ("with no way back", |o| o.way_back = 0.0, unsure(0.6, wavering()), KEPT),
        ("with a mask alone", |o| o.can_rewind = false, unsure(0.6, wavering()), KEPT),
        ("in a required call", |o| o.required = true, unsure(0.6, wavering()), KEPT),
    ]);
    let after = |first: Step| vec![text("[TOOL_CALLS]").with_id(7).with_logprob(-2.0), first];
    check("mistral", vec![
        ("between tools", DEFAULT, after(beside("run", 0.6, &[("jobs", 0.4)])), GOES_ON),
        ("between forms", DEFAULT, after(beside("run", 0.6, &[("[{\"", 0.2), ("\n", 0.2)])), GOES_ON),
        ("toward a part of a character", DEFAULT, after(scored("run", 0.6).among(vec![Step::text([0xE9, 0xA0]).with_logprob(-1.0)])), GOES_ON),
        ("toward a tool that is not offered", DEFAULT, after(beside("run", 0.6, &[("mail", 0.4)])), BACK),
    ]);
}

#[test]
fn arguments_wait_while_their_call_is_weighed() {
    let long = "a".repeat(40);
    let letters = vec![scored("a", 1.0); 40];
    for (rest, expected) in [
        (vec![scored("ls", 0.1)], String::new()),
        (vec![scored("l", 1.0), scored("s", 1.0)], String::new()),
        (vec![scored("l", 1.0), scored(&REST[1..], 1.0)], r#"{"cmd":"ls"}"#.to_owned()),
        (vec![scored("ls", 1.0), Step::end(Reason::Length)], r#"{"cmd":"ls"#.to_owned()),
        (letters, format!(r#"{{"cmd":"{long}"#)),
    ] {
        let tools = Toolset::from_json(TOOLS).unwrap();
        let parser = Parser::builder("hermes".parse().unwrap()).tools(tools).deltas(true);
        let mut guide = Guide::new(parser, GuideOptions::default()).unwrap();
        let mut sent = String::new();
        for step in [opener(0.6), wavering(), scored(AFTER_BRACE, 1.0)].iter().chain(&rest) {
            for event in guide.feed(step).unwrap() {
                if let Event::ToolCallDelta(delta) = event {
                    sent.push_str(&delta.text);
                }
            }
        }
        assert_eq!(sent, expected);
    }
}

#[test]
#[rustfmt::skip]
fn a_turn_failed() {
    let blank = || text(&"\n".repeat(1024)).with_id(9);
    check("hermes", vec![
        ("sound", DEFAULT, vec![text("Hi there."), end()], r#"ok "Hi there." []"#),
        ("cut by the engine", DEFAULT, vec![text(TO_VALUE), Step::end(Reason::Length)], r#"truncated "" []"#),
        ("cancelled", DEFAULT, vec![Step::end(Reason::Cancel)], r#"cancelled "" []"#),
        ("out of tokens", |o| o.max_tokens = Some(1), vec![end()], r#"silent "" []"#),
        ("no rewinding", |o| o.can_rewind = false, vec![end()], r#"silent "" []"#),
        ("silent", DEFAULT, vec![end()], "keep 0, no end"),
        ("silent twice", DEFAULT, vec![end(), end()], r#"silent "" []"#),
        ("silent in reasoning", DEFAULT, vec![text("<think>Hm."), end()], "keep 1, insert </think>, no end"),
        ("silent, with an end marker", DEFAULT, vec![text("<|im_end|>")], "keep 0, no end"),
        ("silent, and a call is forced", |o| o.force_call = true, vec![end()], "keep 0, insert START, no end"),
        ("a required call", |o| o.required = true, vec![text("<think>Hm.</think>"), text("No, never.")], "keep 1, insert START"),
        ("a refused call", DEFAULT, vec![text("Let me see.\n"), text(UNKNOWN), end()], "keep 1, insert START, no end"),
        ("and its second try", DEFAULT, vec![text(UNKNOWN), end(), text(START)], "keep 1, grammar from 0"),
        ("with a prefill alone", |o| o.can_mask = false, vec![text(UNKNOWN), end(), text(START)], "keep 1"),
        ("words after it", DEFAULT, vec![text(UNKNOWN), text("\nAll done."), end()], r#"rejected "All done." []"#),
        ("a stall", DEFAULT, vec![text("Let me see."), blank()], "keep 1, ban 9, no end"),
        ("a stall after one word", DEFAULT, vec![text("Look"), blank(), text(" here."), end()], r#"ok "Look here." []"#),
        ("half a marker", DEFAULT, vec![text("Let me see.\n"), text("<tool_ca"), end()], "keep 2, no end"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_model_is_in_a_loop() {
    let thought = || sentences("<think>", 93);
    let answer = || sentences("So.", 155);
    let then = |steps: Vec<Step>, more: &[Step]| [&steps[..], more].concat();
    let value = || text(&"ab".repeat(20_000));
    let left = format!("<think>{}</think>", "Let me see. ".repeat(400));
    check("hermes", vec![
        ("in reasoning", DEFAULT, thought(), "keep 94, insert \n</think>"),
        ("with a mask alone", |o| o.can_rewind = false, thought(), "keep 94, insert \n</think>"),
        ("and then an answer", DEFAULT, then(thought(), &[text("\n</think>"), text("Yes."), end()]), r#"ok "Yes." []"#),
        ("which still has a second try", DEFAULT, then(thought(), &[text("\n</think>"), end()]), "keep 95, no end"),
        ("with no resume", |o| o.resume = false, thought(), r#"stalled "" []"#),
        ("left within the step", DEFAULT, vec![text(&left)], "keep 1"),
        ("in the answer", DEFAULT, answer(), "keep 156, ban 4"),
        ("in a value", DEFAULT, vec![text(TO_VALUE), value()], "keep 0, insert START, no end"),
        ("in a value twice", DEFAULT, vec![text(TO_VALUE), value(), text(START), text(&TO_VALUE[START.len()..]), value()], r#"stalled "" []"#),
        ("a value that only repeats", DEFAULT, vec![text(TO_VALUE), text(&"Let me see. ".repeat(2000))], "keep 2, grammar from 0, greedy"),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_answer_begins_as_a_call() {
    const BARE: &str = r#"{"name": "run", "arguments": {"command": "ls"}}"#;
    const AGAIN: &str = "keep 0, insert STARTrun\",";
    let whole = |answer: &str| vec![text(answer), end()];
    let start = || text(&format!("{START}run\","));
    check("hermes", vec![
        ("a wrong key", DEFAULT, whole(BARE), AGAIN),
        ("and then the call", DEFAULT, vec![text(BARE), end(), start(), text(&CALL[START.len() + 5..]), end()], r#"ok "" [{"cmd":"ls"}]"#),
        ("under the grammar", DEFAULT, vec![text(BARE), end(), start()], "keep 1, grammar from 0, greedy"),
        ("words after it", DEFAULT, vec![text(r#"{"name": "run", "arguments": {"cmd": "ls"}}"#), text("\nThis lists them.")], AGAIN),
        ("a fence", DEFAULT, whole(&format!("```json\n{BARE}\n```\nDone.")), AGAIN),
        ("an envelope", DEFAULT, whole(&format!(r#"[{{"type": "function", "function": {BARE}}}]"#)), AGAIN),
        ("the name as a key", DEFAULT, vec![text("{\"run"), text("\": {\"cmd\": "), text("\"ls\"}}"), end()], AGAIN),
        ("no outer braces", DEFAULT, vec![text(r#"| name: "run",  arguments: {"cmd": "ls"} |"#)], AGAIN),
        ("a function", DEFAULT, whole("run(command='ls')"), AGAIN),
        ("a bracket in a raw string", DEFAULT, whole("run(command=r'a) b')"), AGAIN),
        ("a name and an object", DEFAULT, whole("run\n{'cmd': 'ls'}"), AGAIN),
        ("after reasoning", DEFAULT, vec![text("<think>Hm.</think>"), text("\n\n"), text(BARE), end()], "keep 2, insert STARTrun\","),
        ("one that is rescued", DEFAULT, whole("run(cmd='ls')"), r#"rescued "" [{"cmd":"ls"}]"#),
    ]);
    let answers: Vec<(&str, Change)> = vec![
        ("run is a tool.", DEFAULT),
        ("run(cmd)\nRuns a command.", DEFAULT),
        ("run {cmd: string}", DEFAULT),
        (r#"run {"cmd": string}"#, DEFAULT),
        (r#"run {"cmd"?: string}"#, DEFAULT),
        (r#"run {"cmd", "mode"}"#, DEFAULT),
        (r#"run {"type": "object"}"#, DEFAULT),
        (r#"run {"cmd": {"type": "string"}}"#, DEFAULT),
        (r#"run {"parameters": {"cmd": {"type": "string"}}}"#, DEFAULT),
        (r#"{"name": "run", "parameters": {"cmd": {"type": "string"}}}"#, DEFAULT),
        (r#"run {"cmd": "ls"} would list them."#, DEFAULT),
        ("run(cmd='ls') would list them.", DEFAULT),
        ("`run(cmd='ls')` lists them.", DEFAULT),
        ("```python\nrun(cmd='ls')\nprint(1)\n```", DEFAULT),
        (r#"Send {"name": "run", "arguments": {"cmd": "ls"}} to it."#, DEFAULT),
        (r#"{"name": "run", "arguments": {"cmd": "ls"}} is how to call it."#, DEFAULT),
        (r#"{"name": "run", "length": 5}"#, DEFAULT),
        (r#"{"name": "run", "parameters": {"type": "object"}}"#, DEFAULT),
        ("name: run\narguments: cmd, a string", DEFAULT),
        (r#"name: run, parameters: {"type": "object"}"#, DEFAULT),
        ("| name | arguments |\n| run | {\"cmd\": \"ls\"} |", DEFAULT),
        (r#"{"name": "nope", "arguments": {}}"#, DEFAULT),
        (BARE, |o| o.own_grammar = true),
        (BARE, |o| o.can_rewind = false),
        (BARE, |o| o.resume = false),
    ];
    for (answer, change) in answers {
        let mut guide = guide("hermes", change);
        let mut content = String::new();
        for step in answer.chars().map(|c| text(&c.to_string())).chain([end()]) {
            for event in guide.feed(&step).unwrap() {
                if let Event::Content(text) = event {
                    content.push_str(text);
                }
            }
        }
        assert_eq!((summary(&guide), &*content), (format!("ok {answer:?} []"), answer));
    }
}

#[test]
#[rustfmt::skip]
fn a_model_that_goes_on_after_such_a_call_is_not_waited_for() {
    const BARE: &str = r#"{"name": "run", "arguments": {"cmd": "ls"}}"#;
    const AGAIN: &str = "keep 0, insert STARTrun\",";
    let other = BARE.replace("ls", "df");
    let lines = |answer: &str| answer.split_inclusive('\n').map(text).collect::<Vec<_>>();
    let ended = |answer: &str| [lines(answer), vec![end()]].concat();
    let both = r#"rescued "" [{"cmd":"ls"} {"cmd":"df"}]"#;
    check("hermes", vec![
        ("words after a fence", DEFAULT, lines(&format!("```json\n{BARE}\n```\n\nThe result is:\n")), AGAIN),
        ("a fence that ends on the call's line", DEFAULT, lines(&format!("```json\n{BARE}```\nOutput (it's short):\n")), AGAIN),
        ("two such fences", DEFAULT, ended(&format!("```json\n{BARE}```\n```json\n{other}```\n")), both),
        ("a bracket in a long string", DEFAULT, ended("run(cmd='''echo ')'\nls''')\n"), r#"rescued "" [{"cmd":"echo ')'\nls"}]"#),
        ("a result", DEFAULT, lines(&format!("{BARE}\n{{\n  \"files\": 3\n}}\n")), AGAIN),
        ("a second call", DEFAULT, ended(&format!("{BARE}\n{other}\n")), both),
        ("a second fence", DEFAULT, ended(&format!("```json\n{BARE}\n```\n\n```json\n{other}\n```\n")), both),
        ("several lines", DEFAULT, ended(&format!("{}\n{}\n", BARE.replace(", ", ",\n"), other.replace(", ", ",\n"))), both),
        ("a closer", DEFAULT, ended(&format!("{BARE}\n</tool_call>\n")), r#"rescued "" [{"cmd":"ls"}]"#),
    ]);
}

#[test]
fn openers_are_wanted_only_where_the_answer_may_begin() {
    let mut guide = guide("hermes", DEFAULT);
    assert!(guide.plan().wants_openers);
    for (step, is_wanted) in
        [("<think>", false), ("Hm.", false), ("</think>", true), ("\n", true), ("It", false)]
    {
        guide.feed(&text(step)).unwrap().for_each(drop);
        assert_eq!(guide.plan().wants_openers, is_wanted, "after {step:?}");
    }
}

/// An answer's first step, where the model gave the opener this chance.
fn near(first: &str, chance: f64) -> Step {
    beside(first, 0.5, &[("<tool_call>", chance)])
}

#[test]
#[rustfmt::skip]
fn an_echo_of_the_tools_puts_a_call_on_trial() {
    const SCHEMA: &str = "'type': 'object', 'properties': {'cmd': {'type'";
    const TRIED: &str = "keep 0, insert START";
    const BACK: &str = "keep 0, insert {";
    let trial = |rest: &[Step]| [&[near("{", 0.05), text(SCHEMA), text(START)], rest].concat();
    let name = || scored("run\", \"arguments\": {\"cmd\": \"", 0.9);
    let closers = || scored("\"}}", 0.4);
    check("hermes", vec![
        ("a schema", DEFAULT, vec![near("{", 0.05), text(SCHEMA)], TRIED),
        ("a definition", DEFAULT, vec![near("{", 0.05), text(r#""name": "run", "description": "Runs."}"#), end()], TRIED),
        ("a table", DEFAULT, vec![near("|", 0.05), text("  | name | arguments |\n")], TRIED),
        ("empty rows", DEFAULT, vec![near("|", 0.05), text("  |\n"), text("|  |  |\n"), text("|  |\n")], TRIED),
        ("a definition that goes on", DEFAULT, vec![near("{", 0.05), text("\"name\": \"run\", \"description\": \"Runs.\"}\n")], TRIED),
        ("after reasoning", DEFAULT, vec![text("<think>Hm.</think>"), text("\n"), near("{", 0.05), text(SCHEMA)], "keep 2, insert START"),
        ("a sure model", DEFAULT, trial(&[name(), scored("ls", 0.9), closers(), scored("\n</tool_call>", 0.5)]), r#"ok "" [{"cmd":"ls"}]"#),
        ("one that ends before the closer", DEFAULT, trial(&[name(), scored("ls", 0.9), closers(), end()]), r#"rescued "" [{"cmd":"ls"}]"#),
        ("an unsure one", DEFAULT, trial(&[name(), scored("ls", 0.7)]), BACK),
        ("late in a long value", DEFAULT, [trial(&[name()]), (0..50).map(|n| scored(&format!("a{n} "), 1.0)).collect(), vec![scored("b", 0.5)]].concat(), BACK),
        ("a word without a score", DEFAULT, trial(&[name(), text("ls")]), BACK),
        ("a word that is overruled", DEFAULT, trial(&[name().instead_of(text("walk"))]), BACK),
        ("a slip", DEFAULT, trial(&[scored("run\", \"arguments\":", 1.0), forced(" {\"", " {'")]), "keep 3, grammar from 0, greedy"),
        ("an end in the call", DEFAULT, trial(&[name(), scored("ls", 1.0), end()]), BACK),
        ("a raw line break", DEFAULT, trial(&[name(), scored("ls", 1.0), forced("\"", "\n")]), BACK),
        ("no arguments", DEFAULT, trial(&[scored("jobs\", \"arguments\": {}}\n</tool_call>", 1.0)]), BACK),
        ("a closer where it wanted to go on", DEFAULT, trial(&[name(), scored("ls\"", 1.0), forced("}}", ", '")]), BACK),
        ("an empty value", DEFAULT, trial(&[name(), closers(), end()]), BACK),
        ("an unsure key after a value", DEFAULT, trial(&[name(), scored("ls\"", 1.0), scored(", \"mode", 0.1)]), BACK),
        ("the start of a second call", DEFAULT, trial(&[name(), scored(&format!("{REST}\n{TO_VALUE}"), 1.0)]), BACK),
        ("half of the tokens that were left", |o| o.max_tokens = Some(8), trial(&[name(), scored("l", 1.0), scored("s", 1.0)]), BACK),
        ("a cut", DEFAULT, trial(&[name(), Step::end(Reason::Length)]), r#"truncated "" []"#),
        ("only once", DEFAULT, trial(&[name(), text("ls"), text("{"), text(SCHEMA)]), "keep 2"),
    ]);
    check("hermes", vec![
        ("far from a call", DEFAULT, vec![near("{", 0.005), text(SCHEMA)], "keep 2"),
        ("no scores", DEFAULT, vec![text("{"), text(SCHEMA)], "keep 2"),
        ("only an opener's first sign", DEFAULT, vec![beside("{", 0.5, &[("<", 0.4)]), text(SCHEMA)], "keep 2"),
        ("near it only later", DEFAULT, vec![text("{"), near(SCHEMA, 0.05)], "keep 2"),
        ("another schema", DEFAULT, vec![near("{", 0.05), text(&SCHEMA.replace("cmd", "city"))], "keep 2"),
        ("other data", DEFAULT, vec![near("{", 0.05), text(r#""name": "run", "length": 5}"#), end()], r#"ok "{\"name\": \"run\", \"length\": 5}" []"#),
        ("a table of values", DEFAULT, vec![near("|", 0.05), text(" name | value |\n| cmd | ls |")], "keep 2"),
        ("an ordinary table", DEFAULT, vec![near("|", 0.05), text(" Name | Description |\n")], "keep 2"),
        ("a table with no heading", DEFAULT, vec![near("|", 0.05), text(" | |\n|---|---|\n")], "keep 2"),
        ("words first", DEFAULT, vec![near("It is ", 0.05), text("{"), text(SCHEMA)], "keep 3"),
        ("no mask", |o| o.can_mask = false, vec![near("{", 0.05), text(SCHEMA)], "keep 2"),
        ("no way back", |o| o.way_back = 0.0, vec![near("{", 0.05), text(SCHEMA)], "keep 2"),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_request_and_the_text_shape_the_plan() {
    check("hermes", vec![
        ("a mention", DEFAULT, vec![text("The"), text(" <tool_call>")], "keep 2"),
        ("a marker in reasoning", DEFAULT, vec![text("<think>"), text("<tool_call>")], "keep 2"),
        ("a budget", |o| o.reasoning_budget = Some(2), vec![text("<think>"), text("a"), text("b")], "keep 3, insert \n</think>"),
        ("a budget in a character", |o| o.reasoning_budget = Some(1), vec![text("<think>"), Step::text([0xC3])], "keep 2"),
        ("a stop string", |o| o.stop = vec!["o t".into()], vec![text("one two"), text(" three")], r#"ok "one tw" []"#),
        ("one after framing", |o| o.stop = vec!["\nSeen".into()], vec![text("<think>Hm.</think>"), text("\nSe"), text("en: x")], r#"silent "" []"#),
        ("not without its blank", |o| o.stop = vec!["\nSeen".into()], vec![text("Seen"), end()], r#"ok "Seen" []"#),
        ("none in a call", |o| o.stop = vec!["ls".into()], vec![text(CALL), end()], r#"ok "" [{"cmd":"ls"}]"#),
        ("one call only", |o| o.parallel = false, vec![text(TO_VALUE), text(REST), text(&CALL.replace("ls", "cd"))], r#"ok "" [{"cmd":"ls"}]"#),
        ("an end marker in a value", DEFAULT, vec![text(TO_VALUE), text("<|im_end|>")], "keep 2, grammar from 0, greedy"),
    ]);
    check("harmony", vec![
        ("a trigger inside another", DEFAULT, vec![text("<|channel|>commentary to=functions.run ")], "keep 1, grammar from 0, greedy"),
    ]);
}

#[test]
fn a_hesitation_between_names_is_calibrated() {
    for (neutral, expected) in [(Some(&[0.0, -5.0][..]), "jobs"), (Some(&[0.0, 0.0]), "run"), (None, "run")] {
        let mut guide = guide("hermes", |options| options.calibration = 0.5);
        guide.feed(&text(START)).unwrap().for_each(drop);
        let rivals = vec![text("run").with_logprob(-0.5), text("jobs").with_logprob(-1.0)];
        guide.feed(&text("run").among(rivals.clone())).unwrap().for_each(drop);
        assert_eq!((guide.plan().keep, &guide.plan().score_names), (1, &rivals));
        assert!(matches!(guide.feed(&text("run")).err(), Some(Error::PlanIgnored(_))));
        assert!(guide.calibrate(Some(&[0.0])).is_err());
        guide.calibrate(neutral).unwrap();
        assert_eq!(guide.plan().insert, expected.as_bytes());
        guide.feed(&text(expected)).unwrap().for_each(drop);
        assert!(guide.plan().grammar_changed && !guide.plan().wants_scores);
    }
}

#[test]
fn a_value_that_begins_like_a_name_is_not_calibrated() {
    let mut guide = guide("hermes", |options| options.calibration = 0.5);
    guide.feed(&text("<tool_call>{\"arguments\": {\"cmd\": \"")).unwrap().for_each(drop);
    let rivals = vec![text("run").with_logprob(-0.5), text("jobs").with_logprob(-1.0)];
    guide.feed(&text("run").among(rivals)).unwrap().for_each(drop);
    assert_eq!(summary(&guide), "keep 2, grammar from 0, greedy");
}
