//! Which offered tool a written name means. Spelling is never guessed at: only case, separators and a
//! namespace may differ.

use super::{Tool, Toolset};
use crate::issue::excerpt;
use crate::{Code, Issue};

/// Words that models put before a name with a mere `_`. Any other word there may change the meaning:
/// `undo_commit` is not `commit`.
const NAMESPACES: [&str; 6] = ["function", "functions", "tool", "tools", "mcp", "default"];

/// Words that say what a tool does, and so are no namespace to leave out: `file` is not `delete_file`.
const VERBS: [&str; 24] = [
    "add", "cancel", "clear", "close", "create", "delete", "drop", "edit", "find", "get", "kill", "list",
    "open", "read", "remove", "reset", "run", "save", "send", "set", "start", "stop", "update", "write",
];

/// A name without its case and separators.
fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// A name without the `:0` that Kimi's ids end in.
fn without_counter(mut name: &str) -> &str {
    while let Some((before, counter)) = name.rsplit_once(':')
        && counter.bytes().all(|byte| byte.is_ascii_digit())
    {
        name = before;
    }
    name
}

/// Every way to cut `name` into a prefix and a rest at a separator.
fn splits(name: &str) -> impl Iterator<Item = (&str, &str)> {
    name.match_indices(['.', ':', '/', '_', '-']).map(|(at, _)| name.split_at(at + 1))
}

fn is_explicit_namespace(prefix: &str) -> bool {
    prefix.ends_with(['.', ':', '/']) || prefix.ends_with("__")
}

fn starts_with_namespace(prefix: &str) -> bool {
    let first = prefix.split(['_', '-']).next().map(letters).unwrap_or_default();
    // Only MCP prefixes go on with a server's name.
    first == "mcp" || NAMESPACES.contains(&letters(prefix).trim_end_matches("api"))
}

fn holds_verb(prefix: &str) -> bool {
    prefix.split(['.', ':', '/', '_', '-']).any(|word| VERBS.contains(&letters(word).as_str()))
}

impl Toolset {
    /// The one tool that `written` can mean.
    pub(crate) fn resolve(&self, written: &str) -> Result<&Tool, Issue> {
        const LONGEST_NAME: usize = 256;
        if let Some(tool) = self.get(written) {
            return Ok(tool);
        }
        let unknown =
            || Issue::new(Code::UnknownTool, format!("There is no tool named {}.", excerpt(written)));
        if written.len() > LONGEST_NAME || letters(without_counter(written)).is_empty() {
            return Err(unknown());
        }
        let written = without_counter(written);
        let whole = letters(written);
        let mut fits: Vec<_> = self.all().iter().filter(|tool| letters(&tool.name) == whole).collect();
        let mut only_by_verb = false;
        if fits.is_empty() {
            let without_prefix: Vec<_> = splits(written)
                .filter(|(prefix, _)| is_explicit_namespace(prefix) || starts_with_namespace(prefix))
                .map(|(_, rest)| rest)
                .chain(["functions", "function"].into_iter().filter_map(|glued| written.strip_prefix(glued)))
                .map(letters)
                .collect();
            for tool in self.all() {
                let left_out =
                    splits(&tool.name).find(|(_, rest)| letters(rest) == whole).map(|split| split.0);
                only_by_verb |=
                    left_out.is_some_and(|prefix| !is_explicit_namespace(prefix) && holds_verb(prefix));
                if left_out.is_some() || without_prefix.contains(&letters(&tool.name)) {
                    fits.push(tool);
                }
            }
        }
        match fits[..] {
            [tool] if !only_by_verb => Ok(tool),
            [first, second, ..] => Err(Issue::new(
                Code::AmbiguousName,
                format!("The name {} fits both `{}` and `{}`.", excerpt(written), first.name, second.name),
            )),
            _ => Err(unknown()),
        }
    }
}
