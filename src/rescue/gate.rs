//! The gate: the rules that decide whether a call is delivered. It is a list of rules, never a score.

use super::{Draft, coerce};
use crate::issue::Repairs;
use crate::json::{self, Json, Members};
use crate::tools::{Shape, Tool, unknown_parameter};
use crate::{Code, Issue, Policy, Reason, ToolCall, Toolset, UnknownTools};

#[derive(Debug)]
pub(crate) struct Gate {
    pub tools: Option<Toolset>,
    pub policy: Policy,
}

/// What becomes of a well-formed call.
#[derive(Debug)]
pub(crate) enum Ruling {
    Deliver(ToolCall),
    Reject(Issue),
    /// It needs a rescue after all: its name is not exact, or a key is repeated.
    Salvage,
}

pub(super) fn cut(reason: Reason) -> Issue {
    let message = match reason {
        Reason::Unknown => {
            "The call lacks its closer, so the output may have been cut. \
             If the model ended the turn itself, pass \"stop\" as the finish reason."
        }
        Reason::Length => "The output reached its token limit before the call was known to be complete.",
        Reason::Cancel => "The turn was cancelled before the call was known to be complete.",
        Reason::Stop => "The output ended in the middle of the call.",
    };
    Issue::new(Code::Cut, message)
}

impl Gate {
    pub fn offers(&self, name: &str) -> bool {
        self.tools.as_ref().is_some_and(|tools| tools.get(name).is_some())
    }

    pub fn resolve(&self, name: &str) -> Result<&Tool, Issue> {
        let no_tools =
            || Issue::new(Code::RescueDisabled, "The call is malformed, and the tools are not known.");
        self.tools.as_ref().ok_or_else(no_tools)?.resolve(name)
    }

    /// Rules on a well-formed call. A repair must keep the start of the arguments that was `sent`.
    pub fn pass(&self, mut call: ToolCall, sent: &str) -> Ruling {
        let Some(arguments) = Json::parse(&call.arguments_json) else {
            return Ruling::Reject(Code::TooDeep.into());
        };
        if coerce::has_repeated_key(&arguments) {
            return Ruling::Salvage;
        }
        let Some(tools) = &self.tools else { return Ruling::Deliver(call) };
        let passes_unknown = self.policy.unknown_tools == UnknownTools::Pass;
        let tool = match tools.resolve(&call.name) {
            Ok(tool) if tool.name == call.name => tool,
            Ok(_) if self.policy.rescue => return Ruling::Salvage,
            inexact => {
                let problem = inexact.err().unwrap_or_else(|| Code::UnknownTool.into());
                return if passes_unknown {
                    Ruling::Deliver(ToolCall { problems: vec![problem], ..call })
                } else {
                    Ruling::Reject(problem)
                };
            }
        };
        call.problems = tool.problems(&arguments.to_value()).unwrap_or_default();
        let is_wrapped = coerce::wrapped(&arguments, tool).is_some();
        let mut repairs = Repairs::default();
        if (is_wrapped || !call.problems.is_empty())
            && self.policy.may_repair(&tool.name)
            && let Ok(mended) = self.mend(tool, arguments, &mut repairs)
            && !(repairs.has(Code::WrappedArguments) && find_stranger(&mended, &tool.shape(), "").is_some())
            && let mended = mended.to_text()
            && mended.starts_with(sent)
        {
            (call.arguments_json, call.repairs, call.problems) = (mended, repairs.0, Vec::new());
        }
        Ruling::Deliver(call)
    }

    /// Whether a call is fine as it stands, going by its arguments with their long strings left empty.
    pub fn passes_in_outline(&self, name: &str, outline: String) -> bool {
        let call = ToolCall { name: name.to_owned(), arguments_json: outline, ..ToolCall::default() };
        self.tools.as_ref().is_none_or(|tools| tools.get(name).is_some_and(Tool::ignores_text))
            && matches!(self.pass(call, ""), Ruling::Deliver(call) if call.repairs.is_empty() && call.problems.is_empty())
    }

    /// Rules on what the salvage has read.
    pub(super) fn admit(
        &self,
        draft: &Draft,
        members: Members,
        is_sound: bool,
    ) -> Result<ToolCall, Vec<Issue>> {
        let name = draft.name.clone().ok_or_else(|| vec![Code::MissingName.into()])?;
        let arguments = Json::Object(members);
        let is_absent =
            |key: &&String| draft.tool.is_some_and(|tool| tool.declares(key)) && arguments.get(key).is_none();
        if let Some(key) = draft.swallowed.iter().find(is_absent) {
            return Err(vec![swallowed(key)]);
        }
        let call = ToolCall { name, id: draft.id.clone(), ..ToolCall::default() };
        if is_sound {
            match self.pass(ToolCall { arguments_json: arguments.to_text(), ..call.clone() }, "") {
                // Of several readings, only one that fits the schema can be trusted.
                Ruling::Deliver(call) if draft.is_contested && !call.problems.is_empty() => {
                    return Err(call.problems);
                }
                Ruling::Deliver(call) => return Ok(call),
                Ruling::Reject(problem) => return Err(vec![problem]),
                Ruling::Salvage => {}
            }
        }
        let tool = self.resolve(&call.name).map_err(|problem| vec![problem])?;
        if !self.policy.may_repair(&tool.name) {
            return Err(vec![Issue::new(
                Code::RescueDisabled,
                "The call is malformed, and may not be repaired.",
            )]);
        }
        let mut repairs = draft.repairs.clone();
        let arguments = self.mend(tool, arguments, &mut repairs)?;
        if let Some(problem) = find_stranger(&arguments, &tool.shape(), "") {
            return Err(vec![problem]);
        }
        Ok(ToolCall {
            name: tool.name.clone(),
            arguments_json: arguments.to_text(),
            repairs: repairs.0,
            ..call
        })
    }

    /// Makes the arguments fit the schema, or says why they do not.
    fn mend(&self, tool: &Tool, mut arguments: Json, repairs: &mut Repairs) -> Result<Json, Vec<Issue>> {
        let shape = tool.shape();
        self.unwrap_arguments(&mut arguments, tool, repairs);
        self.coerce(&mut arguments, &shape, "", repairs);
        coerce::drop_repeated_keys(&mut arguments, repairs).map_err(|problem| vec![problem])?;
        if depth(&arguments) > json::MAX_DEPTH {
            return Err(vec![Code::TooDeep.into()]);
        }
        if let Some(key) = find_swallowed(&arguments, &shape, repairs) {
            return Err(vec![swallowed(key)]);
        }
        let problems = tool.problems(&arguments.to_value()).map_err(|problem| vec![problem])?;
        if problems.is_empty() { Ok(arguments) } else { Err(problems) }
    }
}

fn depth(value: &Json) -> usize {
    usize::from(matches!(value, Json::Array(_) | Json::Object(_)))
        + value.children().map(depth).max().unwrap_or(0)
}

fn swallowed(key: &str) -> Issue {
    let message = format!("The call is malformed: `{key}` could be a parameter or part of another value.");
    Issue::new(Code::AmbiguousReading, message)
}

/// Each value directly inside `value`, with its key or index and its shape.
fn inner<'a, 's>(value: &'a Json, shape: &Shape<'s>) -> impl Iterator<Item = (String, &'a Json, Shape<'s>)> {
    let is_container = |value: &Json| value.children().next().is_some();
    let members = value.members().iter().filter(move |(_, member)| is_container(member));
    let items = value.items().iter().enumerate().filter(move |(_, item)| is_container(item));
    members
        .map(|(key, member)| (key.clone(), member, shape.property(key)))
        .chain(items.map(|(index, item)| (index.to_string(), item, shape.item(index))))
}

/// A key, at any depth, that the schema neither declares nor invites.
fn find_stranger(value: &Json, shape: &Shape, path: &str) -> Option<Issue> {
    let stranger = value.members().iter().find(|(key, _)| !shape.declares(key) && !shape.is_open());
    stranger.map(|(key, _)| unknown_parameter(path, key)).or_else(|| {
        inner(value, shape)
            .find_map(|(step, value, shape)| find_stranger(value, &shape, &json::pointer(path, &step)))
    })
}

/// A declared and absent key that a guessed quote or bracket may have put inside another value.
fn find_swallowed<'s>(value: &Json, shape: &Shape<'s>, repairs: &Repairs) -> Option<&'s str> {
    let guessed_quote = repairs.has(Code::UnescapedQuote) || repairs.has(Code::MissingQuote);
    let guessed_bracket = repairs.has(Code::MissingBracket) || repairs.has(Code::WrongBracket);
    if !guessed_quote && !guessed_bracket {
        return None;
    }
    let is_swallowed = |key: &str| {
        guessed_quote && value.children().any(|child| spells_key(child, key))
            || guessed_bracket
                && inner(value, shape).any(|(_, child, shape)| harbours_key(child, &shape, key))
    };
    let absent = shape.keys().filter(|key| matches!(value, Json::Object(_)) && value.get(key).is_none());
    absent
        .into_iter()
        .find(|key| is_swallowed(key))
        .or_else(|| inner(value, shape).find_map(|(_, value, shape)| find_swallowed(value, &shape, repairs)))
}

/// Whether a string in `value` holds `key` the way a member would be written.
fn spells_key(value: &Json, key: &str) -> bool {
    let Json::String(text) = value else { return value.children().any(|child| spells_key(child, key)) };
    text.match_indices(key).any(|(at, _)| {
        let after = text[at + key.len()..].trim_start_matches(['"', '\'']);
        text[..at].trim_end().ends_with([',', '"', '\'']) && after.trim_start().starts_with([':', '='])
    })
}

fn harbours_key(value: &Json, shape: &Shape, key: &str) -> bool {
    value.get(key).is_some() && !shape.declares(key)
        || inner(value, shape).any(|(_, child, shape)| harbours_key(child, &shape, key))
}
