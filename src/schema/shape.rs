//! What a schema says about a value's type and keys, seen through `$ref`, `anyOf`, `oneOf` and `allOf`.
//!
//! A shape guides reading. Whether a value is valid is for the validator to say.

use std::ops::{BitAnd, BitOr};

use super::keys::{Synonyms, is_spelling_of, meanings};
use crate::json::Json;
use crate::limits::MAX_SUBSCHEMAS;

/// A set of JSON types.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Kinds(u8);

impl Kinds {
    pub const NONE: Self = Self(0);
    pub const NULL: Self = Self(1);
    pub const BOOLEAN: Self = Self(2);
    pub const INTEGER: Self = Self(4);
    pub const NUMBER: Self = Self(4 | 8);
    pub const STRING: Self = Self(16);
    pub const ARRAY: Self = Self(32);
    pub const OBJECT: Self = Self(64);
    pub const ANY: Self = Self(127);
    pub const NAMED: [(&str, Self); 7] = [
        ("string", Self::STRING),
        ("integer", Self::INTEGER),
        ("number", Self::NUMBER),
        ("boolean", Self::BOOLEAN),
        ("null", Self::NULL),
        ("array", Self::ARRAY),
        ("object", Self::OBJECT),
    ];

    pub fn of(value: &Json) -> Self {
        match value {
            Json::Null => Self::NULL,
            Json::Bool(_) => Self::BOOLEAN,
            Json::Number(_) => Self::NUMBER,
            Json::String(_) => Self::STRING,
            Json::Array(_) => Self::ARRAY,
            Json::Object(_) => Self::OBJECT,
        }
    }

    /// The types that a `type` keyword names. An unknown name allows any.
    pub(super) fn listed(names: &Json) -> Option<Self> {
        let kinds_of = |name| {
            let standard = standard_type(name);
            Self::NAMED.iter().find(|named| Some(named.0) == standard).map_or(Self::ANY, |named| named.1)
        };
        names.items().iter().chain([names]).filter_map(Json::as_str).map(kinds_of).reduce(BitOr::bitor)
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Kinds {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Kinds {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// The JSON Schema name of a type, which agents also write in capitals or as Python does.
pub(crate) fn standard_type(name: &str) -> Option<&'static str> {
    const SPELLINGS: [(&str, &str); 8] = [
        ("string", "str"),
        ("integer", "int"),
        ("object", "dict"),
        ("array", "list"),
        ("array", "tuple"),
        ("boolean", "bool"),
        ("number", "float"),
        ("null", "none"),
    ];
    let spelt =
        |(json, python): &&(&str, &str)| name.eq_ignore_ascii_case(json) || name.eq_ignore_ascii_case(python);
    SPELLINGS.iter().find(spelt).map(|spelling| spelling.0)
}

/// Follows a reference within the schema. No other kind is ever followed.
pub(super) fn target<'a>(root: &'a Json, reference: &Json) -> Option<&'a Json> {
    let path = reference.as_str()?.strip_prefix('#')?;
    let path = percent_encoding::percent_decode_str(path).decode_utf8().ok()?;
    (path.is_empty() || path.starts_with('/')).then_some(())?;
    path.split('/').skip(1).try_fold(root, |node, step| {
        let key = step.replace("~1", "/").replace("~0", "~");
        node.get(&key).or_else(|| node.items().get(key.parse::<usize>().ok()?))
    })
}

/// The subschemas that may apply to one value.
#[derive(Debug, Clone)]
pub(crate) struct Shape<'a> {
    root: &'a Json,
    nodes: Vec<&'a Json>,
    kinds: Kinds,
    synonyms: Option<&'a Synonyms>,
}

impl<'a> Shape<'a> {
    /// The shape of a value that nothing is known about.
    pub const UNKNOWN: Self =
        Self { root: &Json::Null, nodes: Vec::new(), kinds: Kinds::ANY, synonyms: None };

    pub(super) fn of(root: &'a Json, synonyms: Option<&'a Synonyms>) -> Self {
        Self { synonyms, ..Self::union(root, [root]) }
    }

    fn inner(&self, schemas: impl IntoIterator<Item = &'a Json>) -> Self {
        Self { synonyms: self.synonyms, ..Self::union(self.root, schemas) }
    }

    pub(super) fn union(root: &'a Json, schemas: impl IntoIterator<Item = &'a Json>) -> Self {
        let mut shape = Self { root, ..Self::UNKNOWN };
        // The branches of a recursive union say the same of a value, and would multiply at each level.
        let mut distinct = Vec::new();
        let is_new = |schema: &&'a Json| {
            let is_new = !distinct.contains(schema) && distinct.len() < MAX_SUBSCHEMAS;
            distinct.extend(is_new.then_some(*schema));
            is_new
        };
        let kinds =
            schemas.into_iter().filter(is_new).map(|schema| shape.expand(schema)).reduce(BitOr::bitor);
        Self { kinds: kinds.unwrap_or(Kinds::ANY), ..shape }
    }

    /// Adds `schema` and all that it applies in place. Returns the types that it allows.
    fn expand(&mut self, schema: &'a Json) -> Kinds {
        if self.is_exhausted() {
            return Kinds::ANY;
        }
        self.nodes.push(schema);
        let mut allowed = Kinds::ANY;
        for (keyword, value) in schema.members() {
            let items = value.items().iter();
            let kinds = match keyword.as_str() {
                "type" => Kinds::listed(value),
                "enum" => items.map(Kinds::of).reduce(BitOr::bitor),
                "const" => Some(Kinds::of(value)),
                "$ref" => target(self.root, value).map(|target| self.expand(target)),
                "anyOf" | "oneOf" => items.map(|branch| self.expand(branch)).reduce(BitOr::bitor),
                "allOf" => items.map(|branch| self.expand(branch)).reduce(BitAnd::bitand),
                "if" | "then" | "else" => Some(self.expand(value) | Kinds::ANY),
                _ => None,
            };
            allowed = allowed & kinds.unwrap_or(Kinds::ANY);
        }
        if schema.get("nullable") == Some(&Json::Bool(true)) { allowed | Kinds::NULL } else { allowed }
    }

    pub(super) fn is_exhausted(&self) -> bool {
        self.nodes.len() >= MAX_SUBSCHEMAS
    }

    fn keyword(&self, name: &'a str) -> impl Iterator<Item = &'a Json> {
        self.nodes.iter().filter_map(move |node| node.get(name))
    }

    pub fn kinds(&self) -> Kinds {
        self.kinds
    }

    /// The declared keys, in the schema's order.
    pub fn keys(&self) -> impl Iterator<Item = &'a str> {
        self.keyword("properties").flat_map(Json::members).map(|(key, _)| key.as_str())
    }

    pub fn declares(&self, key: &str) -> bool {
        self.keys().any(|declared| declared == key) || self.requires(key)
    }

    /// Whether any of the alternatives requires `key`.
    pub fn requires(&self, key: &str) -> bool {
        self.keyword("required").flat_map(Json::items).any(|required| required.as_str() == Some(key))
    }

    /// The one declared key that `written` stands for, if it is not declared itself.
    pub fn meant_by(&self, written: &str) -> Option<&'a str> {
        if self.declares(written) {
            return None;
        }
        let synonyms = meanings(self.synonyms, written).filter(|key| self.declares(key));
        let mut fits = self.keys().filter(|key| is_spelling_of(written, key)).chain(synonyms);
        fits.next().filter(|first| fits.all(|other| other == *first) && !self.may_take_free_keys())
    }

    /// Whether the schema declares a key, or invites keys of any name.
    pub fn takes_keys(&self) -> bool {
        self.keys().next().is_some() || self.may_take_free_keys()
    }

    /// Like [`Self::is_open`], and also if only one of the alternatives is.
    fn may_take_free_keys(&self) -> bool {
        let is_free = |branch: &'a Json| {
            let shape = self.inner([branch]);
            shape.kinds.overlaps(Kinds::OBJECT)
                && shape.is_open()
                // Such a branch only says which of the declared keys go together.
                && shape.keyword("required").next().is_none()
        };
        self.is_open()
            || self.keyword("unevaluatedProperties").any(|extra| *extra != Json::Bool(false))
            || self.keyword("anyOf").chain(self.keyword("oneOf")).flat_map(Json::items).any(is_free)
    }

    /// Whether the schema invites keys that it does not declare, rather than merely not forbidding them.
    pub fn is_open(&self) -> bool {
        // Beside an alternative that forbids other keys, one may say nothing of them.
        let has_rule = matches!(self.nodes[..], [only] if only.get("additionalProperties").is_some());
        self.keyword("properties").next().is_none() && !has_rule
            || self.keyword("patternProperties").next().is_some()
            || self.keyword("additionalProperties").any(|extra| *extra != Json::Bool(false))
    }

    /// The shape of the value of `key`, or of the key that it stands for.
    pub fn property(&self, key: &str) -> Self {
        let mut declared = self.keyword("properties").filter_map(|properties| properties.get(key)).peekable();
        if declared.peek().is_some() {
            return self.inner(declared);
        }
        self.meant_by(key)
            .map_or_else(|| self.inner(self.keyword("additionalProperties")), |key| self.property(key))
    }

    pub fn item(&self, index: usize) -> Self {
        let item_of = |node: &&'a Json| {
            let items = node.get("items");
            let positional = node.get("prefixItems").or(items).and_then(|tuple| tuple.items().get(index));
            positional.or(items)
        };
        self.inner(self.nodes.iter().filter_map(item_of))
    }
}
