//! Wraps the grammar of calls in an xgrammar structural tag, which describes the whole turn.

use serde_json::{Value, json};

use super::Writer;

fn optional(content: &Value) -> Value {
    json!({"type": "optional", "content": content})
}

impl Writer<'_> {
    pub(super) fn structural_tag(&self, gbnf: &str, triggers: &[String]) -> String {
        let calls = json!({"type": "grammar", "grammar": gbnf});
        let format = if self.options.required { calls } else { self.lazy_turn(&calls, triggers) };
        json!({"type": "structural_tag", "format": format}).to_string()
    }

    /// Reasoning in which a trigger is only text, then an answer in which one begins the calls.
    fn lazy_turn(&self, calls: &Value, triggers: &[String]) -> Value {
        let is_open = self.options.in_reasoning;
        let spans = self.family.reasoning.iter().map(|&(opener, closer)| {
            let begin = if is_open { "" } else { opener };
            json!({"type": "tag", "begin": begin, "content": {"type": "any_text"}, "end": closer})
        });
        let reasoning = json!({"type": "or", "elements": spans.collect::<Vec<_>>()});
        let reasoning = if is_open { reasoning } else { optional(&reasoning) };
        let text = json!({"type": "any_text", "excludes": triggers});
        // A call without a marker is one only where it opens the answer.
        let answer = if self.forms.iter().any(|form| form.is_markerless()) {
            json!({"type": "or", "elements": [calls, text]})
        } else {
            json!({"type": "sequence", "elements": [text, optional(calls)]})
        };
        json!({"type": "sequence", "elements": [reasoning, answer]})
    }
}
