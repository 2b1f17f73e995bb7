//! The corpus, and ways to feed it. The fuzz targets use this file too.

use std::path::Path;

use serde_json::Value;
use toolrescue::{Dialect, Event, Parser, Policy, Reason, Toolset, Turn};

/// Everything that a parser needs besides the output.
#[derive(Debug, Clone)]
pub struct Setup {
    pub dialect: Dialect,
    pub tools: Option<Toolset>,
    pub prompt: String,
    pub reason: Reason,
    pub policy: Policy,
    pub deltas: bool,
}

#[derive(Debug)]
pub struct Case {
    pub id: String,
    pub setup: Setup,
    pub tools: Value,
    pub output: String,
    pub expect: Value,
}

pub fn cases(folder: &Path) -> Vec<Case> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    paths.sort();
    let text: String = paths.iter().map(|path| std::fs::read_to_string(path).unwrap()).collect();
    text.lines().map(|line| case(&serde_json::from_str(line).unwrap())).collect()
}

fn case(line: &Value) -> Case {
    let text = |key: &str| line[key].as_str().unwrap().to_owned();
    let tools = line["tools"].as_array().map(|tools| Toolset::new(tools).unwrap());
    let plain = Setup::plain(text("dialect").parse().unwrap(), tools);
    let setup = Setup { prompt: text("prompt"), reason: text("finish").parse().unwrap(), ..plain };
    Case {
        id: text("id"),
        setup,
        tools: line["tools"].clone(),
        output: text("output"),
        expect: line["expect"].clone(),
    }
}

/// What the events of a turn add up to.
#[derive(Default)]
struct Told {
    turn: Turn,
    /// The text of the deltas, by index.
    arguments: Vec<String>,
}

impl Told {
    fn hear(&mut self, event: Event) {
        match event {
            Event::Content(text) => self.turn.content.push_str(text),
            Event::Reasoning(text) => self.turn.reasoning.push_str(text),
            Event::ToolCall(call) => self.turn.tool_calls.push(call.clone()),
            Event::Rejected(rejected) => self.turn.rejected.push(rejected.clone()),
            Event::ToolCallDelta(delta) => {
                self.arguments.resize(self.arguments.len().max(delta.index + 1), String::new());
                self.arguments[delta.index].push_str(&delta.text);
            }
            _ => {}
        }
    }
}

impl Setup {
    /// For a turn that the model ended itself.
    pub fn plain(dialect: Dialect, tools: Option<Toolset>) -> Self {
        Self {
            dialect,
            tools,
            prompt: String::new(),
            reason: Reason::Stop,
            policy: Policy::default(),
            deltas: false,
        }
    }

    /// Parses `output` in chunks of `size` bytes, and checks that the events add up to the turn.
    pub fn parse(&self, output: &[u8], size: usize) -> Turn {
        let builder = Parser::builder(self.dialect).tools(self.tools.clone()).prompt(&self.prompt);
        let mut parser = builder.policy(self.policy.clone()).deltas(self.deltas).build().unwrap();
        let mut told = Told::default();
        for chunk in output.chunks(size) {
            parser.feed_bytes(chunk).unwrap().for_each(|event| told.hear(event));
        }
        parser.finish(self.reason).unwrap().for_each(|event| told.hear(event));
        let turn = parser.into_turn().unwrap();
        (told.turn.problems, told.turn.verdict) = (turn.problems.clone(), turn.verdict);
        assert_eq!(told.turn, turn);
        for call in turn.tool_calls.iter().filter(|_| self.deltas) {
            assert_eq!(told.arguments[call.index], call.arguments_json);
        }
        for index in turn.rejected.iter().filter_map(|rejected| rejected.index) {
            assert!(serde_json::from_str::<Value>(&told.arguments[index]).is_err());
        }
        turn
    }

    /// Parses `output` whole and in fragments, and checks what must hold for any output.
    pub fn check_invariants(&self, output: &[u8]) -> Turn {
        let whole = self.parse(output, usize::MAX);
        for size in [1, 7] {
            assert_eq!(self.parse(output, size), whole, "in chunks of {size}");
        }
        for call in &whole.tool_calls {
            assert!(call.arguments().is_object());
            assert!(call.repairs.is_empty() || call.problems.is_empty());
        }
        whole
    }
}
