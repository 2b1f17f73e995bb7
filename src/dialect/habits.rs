//! What models write in any dialect, though no spec has it. [`Words`](super::Words) adds what the specs have.

use super::words::Tag;
use crate::scan::{Ahead, More};

/// Keys under which an envelope holds the tool's name.
pub(crate) const NAME_KEYS: [&str; 8] =
    ["name", "tool", "function", "tool_name", "function_name", "action", "recipient_name", "method"];
/// Keys under which an envelope holds the arguments.
pub(super) const ARGUMENT_KEYS: [&str; 9] = [
    "arguments",
    "args",
    "parameters",
    "params",
    "input",
    "tool_input",
    "tool_args",
    "action_input",
    "kwargs",
];
/// Keys under which an envelope holds the call's id.
pub(super) const ID_KEYS: [&str; 2] = ["id", "call_id"];
/// Names of tags, in lower case and without separators.
pub(super) const TAGS: [(&str, Tag); 6] = [
    ("functioncall", Tag::Wrapper),
    ("tooluse", Tag::Wrapper),
    ("toolcode", Tag::Wrapper),
    ("fncall", Tag::Wrapper),
    ("tool", Tag::Function),
    ("arg", Tag::Parameter),
];
/// Words that models put before a name with a mere `_`. Any other word there may change the meaning:
/// `undo_commit` is not `commit`.
pub(crate) const NAMESPACES: [&str; 6] = ["functions", "function", "tools", "tool", "mcp", "default"];
/// The namespaces that models also glue to a name.
pub(crate) const GLUED_NAMESPACES: [&str; 2] = ["functions", "function"];

/// The member by which the `OpenAI` API tells a call from other things, and which models copy.
pub(crate) const CALL_TYPE: (&str, &str) = ("type", "function");
/// What a whole message has before its calls: keys, each with its value as written.
pub(crate) const MESSAGE_FIELDS: [(&str, &str); 2] = [("role", "\"assistant\""), ("content", "null")];
/// The key that marks JSON-RPC.
pub(crate) const RPC_KEY: &str = "jsonrpc";
/// The member by which MCP says that the call stands under [`RPC_CALL_KEY`].
pub(crate) const RPC_METHOD: (&str, &str) = ("method", "tools/call");
pub(crate) const RPC_CALL_KEY: &str = "params";

/// Whether a header holds only an id, such as `0` or `call_7f3k`.
pub(crate) fn is_mere_id(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_digit())
        || ["call_", "toolu_", "chatcmpl-"].iter().any(|id| name.starts_with(id))
}

/// The length of a label such as `[Calling tool: `, with which clients write a call into a model's history.
/// The past tense is left out: it may as well report a call as make one.
pub(crate) fn history_label(ahead: Ahead) -> Result<Option<usize>, More> {
    const WORDS: [&str; 8] = ["calling", "call", "tool", "function", "using", "use", "invoking", "executing"];
    let mut at = usize::from(ahead.byte(0)? == Some(b'['));
    for count in 1..=3 {
        let is_begun = |known: &&str| {
            known
                .bytes()
                .zip(ahead.text[at..].bytes())
                .all(|(known, byte)| known == byte.to_ascii_lowercase())
        };
        if !WORDS.iter().any(is_begun) {
            break;
        }
        let end = ahead.run(at, |byte| byte.is_ascii_alphabetic())?;
        let is_known = WORDS.iter().any(|known| known.eq_ignore_ascii_case(&ahead.text[at..end]));
        match ahead.byte(end)? {
            Some(b':') if is_known && count > 1 => return ahead.run(end + 1, |byte| byte == b' ').map(Some),
            Some(b' ' | b'_') if is_known => at = end + 1,
            _ => break,
        }
    }
    Ok(None)
}
