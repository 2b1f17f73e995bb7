//! An edge that the model did not write whole is taken only if it is plain: near it, the value has nothing that
//! could be the remains of the missing piece, and nothing that looks like a token in its place.

mod in_quotes;
mod in_tags;
mod traces;

use super::{Case, Ruling, inside, require};
use crate::salvage::read::{Edge, Form, Value};
use crate::schema::Tool;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Start,
    End,
}

/// One edge of a value.
struct Place<'a> {
    case: &'a Case<'a>,
    value: &'a Value,
    text: &'a str,
    side: Side,
}

pub(super) fn are_plain(case: &Case) -> Ruling {
    require(inside::has_plain_frames(case), "A value's last line break may or may not belong to it.")?;
    for (value, text) in case.values() {
        for side in [Side::Start, Side::End] {
            let place = Place { case, value, text, side };
            require(place.is_plain(), "A value cannot be told from the broken markup around it.")?;
        }
    }
    Ok(())
}

impl Place<'_> {
    fn edge(&self) -> Edge {
        if self.side == Side::Start { self.value.start } else { self.value.end }
    }

    fn is_plain(&self) -> bool {
        if self.may_have_moved_label() || self.echoes_its_tags() {
            return false;
        }
        if self.follows_doubled_opener() || self.precedes_restarted_closer() {
            return false;
        }
        if self.edge() == Edge::Written {
            return !self.may_repeat_end_of_tag() && !self.may_be_framed();
        }
        // The broken markup may be all that the model meant as the value.
        if self.text.is_empty() && self.edge() >= Edge::Garbled {
            return false;
        }
        // The schema would not take one of its listed words with anything added to it.
        if self.case.reading.tool.is_some_and(|tool| tool.lists(self.text) || self.is_name_of(tool)) {
            return true;
        }
        match self.value.form {
            Form::Typed => true,
            // A minus may stand in the place of the sign that is missing before it.
            Form::Literal if self.side == Side::Start && self.text.starts_with('-') => false,
            Form::Literal => self.edge() < Edge::LostMarker,
            Form::Tagged { is_framed, .. } => self.is_plain_in_tags(is_framed),
            Form::Escaped(quote) | Form::Verbatim(quote) => self.is_plain_in_quotes(quote),
        }
    }

    /// Whether the value is the tool's name in an envelope, and no argument.
    fn is_name_of(&self, tool: &Tool) -> bool {
        let arguments = &self.case.reading.arguments;
        tool.name == self.text && arguments.iter().all(|(_, value)| value.as_str() != Some(self.text))
    }
}

#[cfg(test)]
mod tests {
    use crate::Reason;
    use crate::examples::{admits, refuses, turn};

    fn tags(parameters: &str) -> String {
        format!("<tool_call>\n<function=run>\n{parameters}\n</function>\n</tool_call>")
    }

    #[test]
    fn a_line_break_marks_the_edge_of_a_framed_value() {
        admits("qwen3_xml", &tags("<parameter=cmd\nwc a > b\n</parameter>"), "wc a > b");
        refuses("qwen3_xml", &tags("<parameter=cmd\n>ls\n</parameter>"));
        refuses("qwen3_xml", &tags("<parameter=cmd>\nls\nthe"));
    }

    #[test]
    fn signs_count_unless_the_value_pairs_them() {
        admits("qwen3_xml", &tags("<parameter=cmd>\necho <b>x</b>"), "echo <b>x</b>");
        for value in ["echo x</b>", "echo x＜/b", "echo x/parameter"] {
            refuses("qwen3_xml", &tags(&format!("<parameter=cmd>\n{value}")));
        }
        admits("mistral", r#"[TOOL_CALLS]run[ARGS]{'cmd' "ls"}"#, "ls");
        refuses("mistral", r#"[TOOL_CALLS]run[ARGS]{'cmd' ":ls"}"#);
    }

    #[test]
    fn a_lost_marker_is_supplied_and_a_lost_sign_is_not() {
        admits("gemma4", r#"<|tool_call>call:run{cmd:say hello<|"|>}<tool_call|>"#, "say hello");
        refuses("gemma4", r#"<|tool_call>call:run{cmd:rm -r /srv<|"|>}<tool_call|>"#);
        refuses("gemma4", r#"<|tool_call>call:run{cmd:极ls<|"|>}<tool_call|>"#);
        refuses("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": ls"}"#);
    }

    #[test]
    fn an_echo_of_the_markup_never_stays_in_a_value() {
        admits("qwen3_xml", &tags("<parameter=cmd>\nls\n</parameter</parameter</parameter>"), "ls");
        refuses("qwen3_xml", &tags("<parameter=cmd>\n>\n>\nls\n</parameter>"));
        refuses(
            "qwen3_xml",
            &tags("<parameter=cmd>\nrm a\n</parameterparameter=dry_run>\ntrue\n</parameter>"),
        );
        admits("pythonic", "<|tool_call_start|>[run(cmd='='='ls')]<|tool_call_end|>", "ls");
    }

    #[test]
    fn a_second_opener_may_be_the_start_of_the_value() {
        let call =
            |pairs: &str| format!("<tool_call>run<arg_key>cmd</arg_key><arg_value>{pairs}</tool_call>");
        for value in ["<arg_value>", "<arg_value>(.*)", "\n<arg_value>ls", "</arg_key><arg_value>ls"] {
            refuses("glm", &call(&format!("{value}</arg_value>")));
        }
        let flag = call("ls</arg_value><arg_key>dry_run</arg_key><arg_value><arg_value>true</arg_value>");
        assert_eq!(
            turn("glm", &flag, Reason::Stop).tool_calls[0].arguments_json,
            r#"{"cmd":"ls","dry_run":true}"#
        );
    }

    #[test]
    fn the_start_of_a_closer_may_be_the_end_of_the_value() {
        for end in ["</ar", "</arg_value", "</arg_\n", "</ar</ar", "</</"] {
            let value = format!("<arg_value>ls{end}</arg_value>");
            refuses("glm", &format!("<tool_call>run<arg_key>cmd</arg_key>{value}</tool_call>"));
        }
        for end in ["]<]<", "]<]\u{a0}"] {
            let call =
                format!("@<tool_call>@<invoke name=\"run\">@<cmd>ls{end}@</cmd>@</invoke>@</tool_call>");
            refuses("minimax_m3", &call.replace('@', "]<]minimax[>["));
        }
    }

    #[test]
    fn a_wide_quote_may_bring_a_sign_with_it() {
        admits("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "ls”}"#, "ls");
        refuses("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "ls!”}"#);
        refuses("mistral", r#"[TOOL_CALLS]run[ARGS]{"cmd": "rm a”, “dry_run”: “yes",}"#);
    }

    #[test]
    fn a_last_line_break_is_in_doubt_where_a_guessed_dialect_frames_no_value() {
        let lines = "<parameter=cmd>ls\npwd\n</parameter>";
        admits("auto", &tags(lines), "ls\npwd");
        refuses("auto", &tags(&format!("{lines}\n<parameter=dry_run>true</parameter>")));
    }

    #[test]
    fn a_borrowed_tag_adds_no_frame_to_a_value() {
        admits("glm", "<tool_call>run<cmd>cat <<EOF\nEOF\n</cmd></tool_call>", "cat <<EOF\nEOF\n");
    }
}
