//! How `auto` settles on a family: by the first distinctive opener, and by what follows a shared one.

use super::{Marker, Syntax};
use crate::scan::{Ahead, More};

/// Markers that many families have.
const SHARED: [&str; 2] = ["<think>", "</think>"];

impl Syntax {
    /// The syntax to go on in after `marker`. Only `auto` ever changes.
    pub fn narrowed_by(&'static self, marker: &Marker) -> &'static Self {
        if self.is_auto() && !SHARED.contains(&marker.text.as_str()) {
            Self::named(marker.family.name)
        } else {
            self
        }
    }

    /// The syntax of the call whose opener ends at `end`.
    pub fn choose(opener: &Marker, ahead: Ahead, end: usize) -> Result<&'static Self, More> {
        if opener.text != "<tool_call>" {
            return Ok(Self::named(opener.family.name));
        }
        let next = ahead.skip_blank(end)?;
        Ok(Self::named(match ahead.byte(next)? {
            Some(b'<') if ahead.has(next, "<arg_")? => "glm",
            Some(b'<') => "qwen3_xml",
            Some(b'c') if ahead.has(next, "call:")? => "gemma4",
            Some(byte) if byte.is_ascii_alphanumeric() || byte == b'_' => "glm",
            _ => "hermes",
        }))
    }
}
