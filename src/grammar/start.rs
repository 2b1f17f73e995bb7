//! The start of a call as text, for a guide that writes it for the model.

use crate::Dialect;
use crate::dialect::{HANDLE_PREFIX, Lexicon, Part, Role};

/// An id for a format that has it before the name.
const ID: &str = "a1b2c3d4e";

impl Dialect {
    /// Whether a call is a message whose header names the tool, as in Harmony.
    pub(crate) fn has_name_in_header(self) -> bool {
        self.forms().flat_map(|form| form.call).any(|part| part.role() == Some(Role::Header))
    }

    /// How a call begins, up to its name. A given `name` is written too, with the sign after it,
    /// which keeps the model from making it longer.
    pub(crate) fn call_start(self, name: Option<&str>) -> String {
        let Some(form) = self.forms().next() else { return String::new() };
        let mut text = form.section.map_or("", |(opener, _)| opener).to_owned();
        for (index, &part) in form.call.iter().enumerate() {
            let after_name = match part {
                Part::Name => {
                    let next = form.call[index + 1..].iter().map(|&next| written(next));
                    next.flat_map(str::chars).take(1).collect()
                }
                Part::Handle => {
                    text.push_str(HANDLE_PREFIX);
                    ":".to_owned()
                }
                Part::Envelope(keys) => {
                    text.extend(["{\"", keys.name, "\": \""]);
                    // The two signs are one token. After the quote alone, a model is lost.
                    "\",".to_owned()
                }
                _ => {
                    text.push_str(written(part));
                    continue;
                }
            };
            if let Some(name) = name {
                text.push_str(name);
                text.push_str(&after_name);
            }
            break;
        }
        text
    }
}

/// What a part is written as, or begins with.
fn written(part: Part) -> &'static str {
    match part {
        Part::Mark(_, text) | Part::Text(text) | Part::Pad(text) | Part::Maybe(text) => text,
        Part::OneOf(words) => words.first().copied().unwrap_or_default(),
        Part::Id => ID,
        Part::Index => "0",
        Part::ListStart => "[",
        Part::ListEnd => "]",
        Part::Arguments(Lexicon::Python) => "(",
        Part::Arguments(_) | Part::Envelope(_) => "{",
        Part::Parameters(tags) => tags.opener(),
        Part::Name | Part::Handle | Part::RepeatStart | Part::RepeatEnd => "",
    }
}
