//! A streaming parser that turns a language model's raw output into reasoning, content and tool calls.
//!
//! It rescues the call that the model plainly meant, never invents one, and says what it did.
//!
//! ```
//! use toolrescue::{Event, Parser, Reason, Toolset, Verdict};
//!
//! let tools = Toolset::from_json(
//!     r#"[{"name": "bash", "parameters": {"properties": {"command": {"type": "string"}}}}]"#,
//! )?;
//! let mut parser = Parser::builder("qwen3_xml".parse()?).tools(tools).build()?;
//! for piece in ["Looking.\n<tool_call>\n<bash>", "<command>ls</</>"] {
//!     for event in parser.feed(piece)? {
//!         if let Event::Content(text) = event {
//!             print!("{text}");
//!         }
//!     }
//! }
//! parser.finish(Reason::Stop)?;
//!
//! let turn = parser.turn().expect("the parser has finished");
//! assert_eq!(turn.verdict, Verdict::Rescued);
//! assert_eq!(turn.tool_calls[0].arguments_json, r#"{"command":"ls"}"#);
//! # Ok::<(), toolrescue::Error>(())
//! ```
//!
//! # Invariants
//!
//! - Model output never causes an [`Error`]; only misuse does.
//! - However the output is cut into chunks, the [`Turn`] is the same.
//! - Time and memory grow in proportion to the output.
//! - The crate does no I/O and reads no clock.
//!
//! # Features
//!
//! With `serde`, an [`Event`] can be serialized. A [`Turn`] and its parts, a [`ToolCallDelta`], a [`Reason`]
//! and a [`State`] can also be deserialized.

mod dialect;
mod error;
mod event;
#[cfg(test)]
mod examples;
mod gate;
mod grammar;
mod guide;
mod input;
mod issue;
mod json;
mod lex;
mod limits;
mod parser;
mod policy;
#[cfg(feature = "python")]
mod python;
mod read;
mod salvage;
mod scan;
mod schema;
mod split;
mod stop_strings;
mod stream;
mod turn;
mod verdict;

pub use dialect::{Dialect, check_template};
pub use error::Error;
pub use event::{Event, Reason, Rejected, State, ToolCall, ToolCallDelta, Turn, Verdict};
pub use grammar::{Grammar, GrammarFormat, GrammarOptions};
pub use guide::{Guide, GuideOptions, Plan, Step};
pub use input::Vocabulary;
pub use issue::{Code, Issue};
pub use parser::{Parser, ParserBuilder};
pub use policy::{Policy, UnknownTools};
pub use schema::Toolset;
pub use split::judge_call;
pub use turn::Events;
