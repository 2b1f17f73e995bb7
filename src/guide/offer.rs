//! What the model may call, and what follows from that for the text of a call.

use memchr::memmem;

use crate::limits::LONGEST_START;
use crate::{Dialect, Error, GrammarOptions, Parser, Reason, Toolset};

/// A character that a grammar admits only in free text.
const FILLER: &str = "§";

#[derive(Debug, Clone)]
pub(super) struct Offer {
    pub dialect: Dialect,
    /// `None` if there is nothing to call, or no format to write a call in.
    tools: Option<Toolset>,
    parallel: bool,
}

impl Offer {
    pub fn new(dialect: Dialect, tools: Option<Toolset>, parallel: bool) -> Self {
        let tools = tools.filter(|tools| tools.names().len() > 0 && dialect.forms().next().is_some());
        Self { dialect, tools, parallel }
    }

    pub fn count(&self) -> usize {
        self.names().count()
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.tools.iter().flat_map(Toolset::names)
    }

    pub fn can_begin_call(&self) -> bool {
        self.tools.is_some()
    }

    pub fn triggers(&self) -> Vec<String> {
        self.tools.as_ref().map(|tools| self.dialect.triggers(tools)).unwrap_or_default()
    }

    /// How a call begins, up to its name. With `may_name` that is included if there is no choice.
    pub fn call_start(&self, may_name: bool) -> String {
        let only = self.names().next().filter(|_| may_name && self.count() == 1);
        self.dialect.call_start(only)
    }

    pub fn name_beginning_with(&self, text: &[u8]) -> Option<&str> {
        self.names().find(|name| !text.is_empty() && name.as_bytes().starts_with(text))
    }

    pub fn is_named_in(&self, text: &[u8]) -> bool {
        self.names().any(|name| memmem::find(text, name.as_bytes()).is_some())
    }

    /// Whether `text` is a marker, or the start of one, and could be no key or value.
    pub fn begins_marker(&self, text: &[u8]) -> bool {
        let text = text.trim_ascii();
        let has_sign_first = text.first().is_some_and(u8::is_ascii_punctuation);
        has_sign_first && self.dialect.markers().any(|marker| marker.as_bytes().starts_with(text))
    }

    /// The blank space that the format has after `begun`, if that is a part of a call's start.
    pub fn blank_after(&self, begun: &[u8]) -> Vec<u8> {
        let start = self.call_start(false);
        let rest = start.as_bytes().strip_prefix(begun).unwrap_or_default();
        rest.iter().copied().take_while(u8::is_ascii_whitespace).collect()
    }

    /// Whether `name` could follow `begun` as the tool's name, and not as text in a value.
    pub fn is_place_of_name(&self, begun: &str, name: &str) -> bool {
        self.may_follow(begun).is_some_and(|may_follow| may_follow(name) && !may_follow(FILLER))
    }

    /// Whether any text could follow `begun`. Only free text is long enough to leave no grammar.
    pub fn may_hold_anything(&self, begun: &str) -> bool {
        self.may_follow(begun).is_none_or(|may_follow| may_follow(FILLER))
    }

    /// A test of whether the grammar admits a text after `begun`, or `None` if there is no grammar for it.
    pub fn may_follow(&self, begun: &str) -> Option<impl Fn(&str) -> bool + use<'_>> {
        self.dialect.may_follow(self.tools_after(begun)?, self.grammar_options(), begun).ok()
    }

    /// The GBNF of what may follow `begun`, or `None` if that is too long or malformed already.
    pub fn grammar_after(&self, begun: &str) -> Result<Option<String>, Error> {
        let Some(tools) = self.tools_after(begun) else { return Ok(None) };
        Ok(self.dialect.grammar_after(tools, self.grammar_options(), begun)?.map(|grammar| grammar.text))
    }

    /// The tools, unless `begun` is too long for a grammar to take over.
    fn tools_after(&self, begun: &str) -> Option<&Toolset> {
        self.tools.as_ref().filter(|_| begun.chars().count() <= LONGEST_START)
    }

    fn grammar_options(&self) -> GrammarOptions {
        GrammarOptions { parallel: self.parallel, ..GrammarOptions::default() }
    }

    /// Whether `call` has all but its closers. The request's policy plays no part, as a grammar writes those.
    pub fn lacks_only_closers(&self, call: &[u8]) -> Result<bool, Error> {
        let mut parser = Parser::builder(self.dialect).tools(self.tools.clone()).build()?;
        parser.feed_bytes(call)?;
        parser.finish(Reason::Stop)?;
        Ok(parser.turn().is_some_and(|turn| turn.rejected.is_empty() && !turn.tool_calls.is_empty()))
    }
}
