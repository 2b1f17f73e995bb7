//! The tools on offer: their names and their schemas.

mod branch;
mod keys;
mod loosen;
mod names;
mod shape;
mod validate;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

pub(crate) use branch::Branch;
pub(crate) use keys::is_spelling_of;
use keys::{Spellings, Synonyms};
use serde_json::Value;
pub(crate) use shape::{Kinds, Shape, standard_type};
pub(crate) use validate::unknown_parameter;

use crate::Error;
use crate::json::Json;

/// The tools that a model was offered. Prepare it once; clones share it, also between threads.
#[derive(Debug, Clone)]
pub struct Toolset(Arc<Offered>);

#[derive(Debug, Clone, Default)]
struct Offered {
    tools: Vec<Tool>,
    by_name: HashMap<String, usize>,
}

#[derive(Debug, Clone)]
pub(crate) struct Tool {
    pub name: String,
    schema: Arc<Schema>,
    synonyms: Option<Arc<Synonyms>>,
}

#[derive(Debug)]
struct Schema {
    json: Json,
    /// Compiled on the tool's first call, since most tools are never called.
    validator: OnceLock<Result<jsonschema::Validator, String>>,
    /// Compiled on the tool's first invalid call, to say what is wrong with it.
    explainer: OnceLock<Option<jsonschema::Validator>>,
    spellings: OnceLock<Spellings>,
}

/// The schema of a `custom` tool, whose free text a model writes as a function's one parameter.
const FREE_TEXT: &str = r#"{"type":"object","properties":{"input":{"type":"string"}},"required":["input"]}"#;

/// Where the APIs of different vendors put a tool's schema.
const SCHEMA_KEYS: [&str; 4] = ["parameters", "input_schema", "inputSchema", "parametersJsonSchema"];

impl Toolset {
    /// Takes tool definitions in the shape of the chat completions, Responses, Anthropic or MCP APIs.
    ///
    /// A tool in a `namespace` is named `NAMESPACE__NAME`, and a `custom` tool takes one string, `input`.
    /// A host's built-in tools, which have a `type` and no name, are passed over. A schema that cannot be
    /// compiled is no error: that tool's calls are just never rescued.
    ///
    /// # Errors
    /// [`Error::InvalidTools`] if a definition has no name, or two different ones have the same name.
    pub fn new(definitions: &[Value]) -> Result<Self, Error> {
        Self::from_json(&Value::from(definitions).to_string())
    }

    /// Like [`Toolset::new`], from the text of a JSON array. This keeps the order of parameters.
    ///
    /// # Errors
    /// [`Error::InvalidTools`], also if the text is not a JSON array.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        if let Some(Json::Array(definitions)) = Json::parse(text) {
            return Self::from_definitions(definitions);
        }
        let why = serde_json::from_str::<Vec<Value>>(text).err().map(|error| format!(": {error}"));
        Err(Error::InvalidTools(format!("the tools must be a JSON array{}", why.unwrap_or_default())))
    }

    pub(crate) fn from_definitions(definitions: Vec<Json>) -> Result<Self, Error> {
        let mut offered = Offered::default();
        offered.add(definitions, "", "")?;
        Ok(Self(Arc::new(offered)))
    }

    /// The same tools, which also know these synonyms of keys. Readers need them to type a raw value.
    pub(crate) fn with_synonyms(mut self, synonyms: &Synonyms) -> Self {
        if !synonyms.is_empty() {
            let shared = Arc::new(synonyms.clone());
            for tool in &mut Arc::make_mut(&mut self.0).tools {
                tool.synonyms = Some(Arc::clone(&shared));
            }
        }
        self
    }

    /// The tools' names, in the order in which they were offered.
    #[must_use]
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.all().iter().map(|tool| tool.name.as_str())
    }

    pub(crate) fn all(&self) -> &[Tool] {
        &self.0.tools
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Tool> {
        self.0.by_name.get(name).map(|&index| &self.0.tools[index])
    }
}

impl Offered {
    /// Adds the tools of one list. Its `place` is for messages, and its `prefix` goes before each name.
    fn add(&mut self, definitions: Vec<Json>, place: &str, prefix: &str) -> Result<(), Error> {
        for (position, definition) in definitions.into_iter().enumerate() {
            let invalid = |why: &str| Error::InvalidTools(format!("{place}tools[{position}] {why}"));
            if definition.get("type").and_then(Json::as_str) == Some("namespace") {
                let name = definition.get("name").and_then(Json::as_str).filter(|name| !name.is_empty());
                let (Some(name), Some(Json::Array(tools))) = (name, definition.get("tools")) else {
                    return Err(invalid(
                        "is an incomplete namespace; give it a \"name\" and a list of \"tools\"",
                    ));
                };
                self.add(tools.clone(), &format!("{place}tools[{position}]."), &format!("{prefix}{name}__"))?;
                continue;
            }
            let Some(mut tool) = Tool::new(definition).map_err(invalid)? else { continue };
            tool.name.insert_str(0, prefix);
            let index = *self.by_name.entry(tool.name.clone()).or_insert(self.tools.len());
            match self.tools.get(index) {
                None => self.tools.push(tool),
                Some(earlier) if earlier.schema() == tool.schema() => {}
                Some(_) => {
                    let name = tool.name;
                    return Err(invalid(&format!(
                        "is a duplicate of the name {name:?} with another schema; rename one"
                    )));
                }
            }
        }
        Ok(())
    }
}

impl Tool {
    fn new(definition: Json) -> Result<Option<Self>, &'static str> {
        let kind = definition.get("type").and_then(Json::as_str);
        let is_custom = kind == Some("custom");
        let is_built_in = !is_custom && kind.is_some_and(|kind| kind != "function");
        let Json::Object(mut members) = definition else {
            return Err(
                "is not an object; give each tool as an object with a \"name\" and its \"parameters\"",
            );
        };
        let is_wrapper = |key: &str| key == "function" || is_custom && key == "custom";
        if let Some((_, Json::Object(inner))) = members.iter_mut().find(|(key, _)| is_wrapper(key)) {
            members = std::mem::take(inner);
        }
        let (mut name, mut schema) = (None, None);
        for (key, value) in members {
            match value {
                Json::String(text) if key == "name" && !text.is_empty() => name = Some(text),
                Json::Null => {}
                value if SCHEMA_KEYS.contains(&key.as_str()) => schema = Some(value),
                _ => {}
            }
        }
        let takes_nothing = || Json::Object(vec![("properties".to_owned(), Json::Object(Vec::new()))]);
        // Anthropic calls any tool of the client's `custom`, and gives it a schema.
        let schema = schema.or_else(|| is_custom.then(|| Json::parse(FREE_TEXT))?);
        match name {
            Some(name) => Ok(Some(Self {
                name,
                schema: Arc::new(Schema {
                    json: schema.unwrap_or_else(takes_nothing),
                    validator: OnceLock::new(),
                    explainer: OnceLock::new(),
                    spellings: OnceLock::new(),
                }),
                synonyms: None,
            })),
            None if is_built_in => Ok(None),
            None => Err("has no name; give it a \"name\" that is a non-empty string"),
        }
    }

    pub fn schema(&self) -> &Json {
        &self.schema.json
    }

    pub fn shape(&self) -> Shape<'_> {
        Shape::of(self.schema(), self.synonyms.as_deref())
    }

    pub fn declares(&self, key: &str) -> bool {
        self.shape().declares(key)
    }
}
