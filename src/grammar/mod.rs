//! Grammars that hold a model to well-formed calls. They come from the tables that the readers follow.
//!
//! A grammar fixes the skeleton, the names and the types. Strings and reasoning are free, all other blank
//! space is bounded, and from every place that it admits there is a way to the end.

mod automaton;
mod calls;
mod expr;
mod free_text;
mod gbnf;
mod lark;
mod lexicon;
mod members;
mod parameters;
mod rest;
mod start;
mod structural_tag;
mod turn;
mod values;

use std::collections::HashMap;

use expr::{Expr, Rules};

use crate::dialect::{Family, Form};
use crate::{Dialect, Error, Toolset};

/// A grammar, and the texts at which a lazy one begins to apply.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Grammar {
    /// The grammar, in the format that was asked for.
    pub text: String,
    /// GBNF and Lark apply from the first byte of one of these on; with none, from the turn's start.
    /// A structural tag holds its triggers itself.
    pub triggers: Vec<String>,
}

/// The notation of a [`Grammar`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum GrammarFormat {
    /// llama.cpp's notation. The first rule is `root`.
    #[default]
    Gbnf,
    /// xgrammar's JSON description of a whole turn.
    StructuralTag,
    /// llguidance's variant of Lark. The first rule is `start`.
    Lark,
}

/// What a grammar allows. Start from [`GrammarOptions::default`] and change fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct GrammarOptions {
    /// The notation.
    pub format: GrammarFormat,
    /// Whether the answer must be calls and nothing else.
    pub required: bool,
    /// Whether a turn may hold more than one call.
    pub parallel: bool,
    /// Whether the prompt has opened the reasoning.
    pub in_reasoning: bool,
}

impl Default for GrammarOptions {
    fn default() -> Self {
        Self { format: GrammarFormat::Gbnf, required: false, parallel: true, in_reasoning: false }
    }
}

impl Dialect {
    /// The grammar of well-formed calls of `tools`, as this dialect's version writes them.
    ///
    /// # Errors
    /// [`Error::NoGrammar`] for `auto`, for no tools, and for a name that the dialect cannot write.
    pub fn grammar(self, tools: &Toolset, options: GrammarOptions) -> Result<Grammar, Error> {
        let grammar = self.grammar_after(tools, options, "")?;
        grammar.ok_or_else(|| Error::NoGrammar("no call of these tools can be written".into()))
    }

    /// The texts at which the lazy grammar begins to apply, without the cost of writing it.
    pub(crate) fn triggers(self, tools: &Toolset) -> Vec<String> {
        self.writer(tools, GrammarOptions::default()).triggers()
    }

    /// The grammar of what may follow `begun`, the start of a call that is in the prompt already.
    /// There is none if that start is malformed.
    pub(crate) fn grammar_after(
        self,
        tools: &Toolset,
        options: GrammarOptions,
        begun: &str,
    ) -> Result<Option<Grammar>, Error> {
        let (writer, root) = self.rest_after(tools, options, begun)?;
        if root == Expr::NEVER && !begun.is_empty() {
            return Ok(None);
        }
        let (rules, triggers) = (&writer.rules, writer.triggers());
        let text = match options.format {
            GrammarFormat::Gbnf => gbnf::print(rules, &root),
            GrammarFormat::StructuralTag => writer.structural_tag(&gbnf::print(rules, &root), &triggers),
            GrammarFormat::Lark => lark::print(rules, &root),
        };
        Ok(Some(Grammar { text, triggers }))
    }

    /// A test of whether a text may follow `begun`. The grammar is made once, and is not written out.
    pub(crate) fn may_follow<'a>(
        self,
        tools: &'a Toolset,
        options: GrammarOptions,
        begun: &str,
    ) -> Result<impl Fn(&str) -> bool + use<'a>, Error> {
        let (writer, root) = self.rest_after(tools, options, begun)?;
        Ok(move |next: &str| rest::after(&writer.rules, root.clone(), next) != Expr::NEVER)
    }

    fn rest_after<'a>(
        self,
        tools: &'a Toolset,
        options: GrammarOptions,
        begun: &str,
    ) -> Result<(Writer<'a>, Expr), Error> {
        if self.forms().next().is_none() {
            return Err(Error::NoGrammar("`auto` has no format to write; name the model's dialect".into()));
        }
        if tools.all().is_empty() {
            return Err(Error::NoGrammar("there is nothing to call; offer at least one tool".into()));
        }
        let mut writer = self.writer(tools, options);
        let root = writer.root()?;
        writer.free_dead_ends();
        let root = rest::after(&writer.rules, root, begun);
        Ok((writer, root))
    }

    /// The Lark grammar of what may stand before an answer: reasoning, and the answer's header.
    #[cfg(feature = "python")]
    pub(crate) fn grammar_before_answer(self, in_reasoning: bool) -> Result<String, Error> {
        let options =
            GrammarOptions { format: GrammarFormat::Lark, in_reasoning, ..GrammarOptions::default() };
        let tools = Toolset::new(&[])?;
        let mut writer = self.writer(&tools, options);
        let root = writer.before_answer();
        Ok(lark::print(&writer.rules, &root))
    }

    fn writer(self, tools: &Toolset, options: GrammarOptions) -> Writer<'_> {
        let (family, forms) = (self.syntax().family, self.forms().collect());
        let rules = Rules::new(options.format == GrammarFormat::Lark);
        Writer { family, forms, tools, options, rules, values: HashMap::new(), depth: 0 }
    }
}

/// A grammar in the making. Each module adds the rules for one level of a turn.
struct Writer<'a> {
    family: &'static Family,
    forms: Vec<&'static Form>,
    tools: &'a Toolset,
    options: GrammarOptions,
    rules: Rules,
    /// The rule of each value, which a recursive schema refers back to.
    values: HashMap<values::Key, usize>,
    depth: usize,
}

impl Writer<'_> {
    /// Optional blank space.
    fn blank(&mut self) -> Expr {
        self.rules.shared("blank", |_| blank_space(0))
    }
}

/// Its bound is what keeps a model from stalling.
fn blank_space(least: usize) -> Expr {
    const MOST: usize = 32;
    Expr::one_of(" \t\r\n").times(least, MOST).lexeme()
}
