//! A call that its template wrote comes back whole. One rule holds for every dialect whose values have no
//! escapes: a value that holds the dialect's own markup may be refused instead, but is never changed, unless it
//! holds its own end.

use serde_json::{Map, Value, json};
use toolrescue::{Dialect, Toolset, Verdict};

use super::render::{render, type_name};
use super::{Input, any, dialect};
use crate::support::Setup;

/// A rendered call parses back to itself, wherever the dialect can express it.
pub fn round_trip(bytes: &[u8]) {
    let Input { text, variation, .. } = Input::new(bytes);
    let dialect = dialect(variation);
    // Half of all inputs would otherwise be lost as bad JSON.
    let arguments = serde_json::from_slice(text).unwrap_or_else(|_| {
        let values = text.splitn(3, |&byte| byte == 0).map(|value| json!(String::from_utf8_lossy(value)));
        ["a", "key", "third"].into_iter().map(String::from).zip(values).collect::<Map<_, _>>()
    });
    let notation = Notation::of(dialect);
    let is_too_deep = text.iter().filter(|byte| b"[{".contains(byte)).count() > 100;
    if is_too_deep || !notation.can_express(&arguments) {
        return;
    }
    let properties: Map<_, _> =
        arguments.iter().map(|(key, value)| (key.clone(), json!({"type": type_name(value)}))).collect();
    let tools = Toolset::new(&[json!({"name": "f", "parameters": {"properties": properties}})]).unwrap();
    let output = render(dialect.name(), "f", &arguments);
    let turn = Setup::plain(dialect, Some(tools)).parse(output.as_bytes(), 3);
    if turn.tool_calls.is_empty() && notation.holds_markup(&arguments) {
        return assert!(!turn.rejected.is_empty(), "{dialect}: {turn:?}");
    }
    let found = (turn.verdict, turn.tool_calls.len(), turn.content.as_str());
    assert_eq!(found, (Verdict::Ok, 1, ""), "{dialect}: {output:?} gave {turn:?}");
    let meant: Value = serde_json::from_str(&json!(arguments).to_string()).unwrap();
    assert_eq!(turn.tool_calls[0].arguments(), meant, "{dialect}: {output:?}");
}

/// How a dialect writes keys and values, as its spec says.
struct Notation {
    dialect: Dialect,
    /// The spec of its tagged parameters, or null.
    tags: Value,
    /// The quote around strings without escapes, if it has such.
    quote: Option<String>,
    has_bare_keys: bool,
}

impl Notation {
    fn of(dialect: Dialect) -> Self {
        let spec: Value = serde_json::from_str(&dialect.spec()).unwrap();
        let find = |parts: &Value, key| parts.as_array()?.iter().find_map(|part| part.get(key)).cloned();
        let call = &spec["forms"][0]["call"];
        let tags = find(call, "parameters").unwrap_or_default();
        let quote = match find(&spec["markers"], "quote") {
            _ if spec["raw_strings"] == true => Some("'".to_owned()),
            quote => quote.and_then(|quote| quote.as_str().map(str::to_owned)),
        };
        let has_bare_keys =
            !tags.is_null() || find(call, "arguments").is_some_and(|lexicon| lexicon != "json");
        Self { dialect, tags, quote, has_bare_keys }
    }

    /// The texts that are written without escapes.
    fn raw_texts(&self, arguments: &Map<String, Value>) -> Vec<String> {
        fn strings(value: &Value) -> Vec<String> {
            match value {
                Value::String(text) => vec![text.clone()],
                Value::Array(items) => items.iter().flat_map(strings).collect(),
                Value::Object(members) => members.values().flat_map(strings).collect(),
                _ => Vec::new(),
            }
        }
        if self.quote.is_some() {
            return arguments.values().flat_map(strings).collect();
        }
        let written = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        arguments.values().filter(|_| !self.tags.is_null()).map(written).collect()
    }

    fn can_express(&self, arguments: &Map<String, Value>) -> bool {
        let is_word = |key: &str| {
            (1..64).contains(&key.len())
                && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let has_marker_quote = self.quote.as_ref().is_some_and(|quote| quote.len() > 1);
        let has_odd_key = if has_marker_quote {
            any(&json!(arguments), &|key, _| key.is_some_and(|key| !is_word(key)))
        } else {
            !arguments.keys().all(|key| is_word(key))
        };
        // The schema here names no types inside lists and objects, which nested tags need, and they have no null.
        let needs_types = |value: &Value| value.is_array() || value.is_object() || value.is_null();
        if self.has_bare_keys && has_odd_key
            || self.tags["elements"] == true && arguments.values().any(needs_types)
        {
            return false;
        }
        !self.raw_texts(arguments).iter().any(|text| self.holds_own_end(text))
    }

    /// Whether `text` holds what ends a value, in any spelling that the parser knows.
    fn holds_own_end(&self, text: &str) -> bool {
        if let Some(quote) = &self.quote {
            return format!("{text}{}", &quote[..quote.len() - 1]).contains(quote);
        }
        let closer = self.tags["closer"].as_str().unwrap();
        let is_closer = |tag: &str| {
            let name = tag.split('>').next().unwrap_or_default();
            name.contains('/') && words(closer).any(|word| name.contains(word))
        };
        text.contains(closer)
            || text.split('<').skip(1).any(is_closer)
            || format!("{text}</").contains("</</")
            || self.tags["cdata"] == true && text.contains("]]>")
    }

    /// Whether a value holds part of a marker, a line that begins like a parameter's tag, a key as a tag, or
    /// what may be the end of the tag before it, or the start of its closer.
    fn holds_markup(&self, arguments: &Map<String, Value>) -> bool {
        let own: Vec<_> = self.dialect.markers().flat_map(words).collect();
        self.raw_texts(arguments).iter().any(|text| {
            let has_word = own.iter().any(|word| text.contains(word));
            let has_key = arguments.keys().any(|key| text.contains(key.as_str()));
            let begins_like_parameter =
                ["\n<param", "\n<arg"].iter().any(|start| format!("\n{text}").contains(start));
            let has_half_cdata =
                self.tags["cdata"] == true && (text.contains("[CDATA[") || text.contains("]]>"));
            self.echoes_its_tags(text)
                || has_half_cdata
                || text.contains(['<', '>', '[']) && (has_word || has_key || begins_like_parameter)
        })
    }

    fn echoes_its_tags(&self, text: &str) -> bool {
        let closer = self.tags["closer"].as_str().unwrap_or_default();
        let mut starts = closer.char_indices().skip(2).map(|(len, _)| &closer[..len]);
        let may_end_tag = text.split_once('>').is_some_and(|(start, rest)| {
            !start.contains('<') && (!start.is_empty() || rest.starts_with('\n'))
        });
        may_end_tag || starts.any(|start| text.trim_end().ends_with(start))
    }
}

fn words(marker: &str) -> impl Iterator<Item = &str> {
    marker.split(|character: char| !character.is_ascii_alphabetic()).filter(|word| word.len() > 2)
}
