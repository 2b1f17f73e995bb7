//! The dialects, as data.

use super::table::Part::{
    Arguments, Envelope, Handle, Id, Index, ListEnd, ListStart, Mark, Maybe, Name, OneOf, Pad, Parameters,
    Text,
};
use super::table::Role::{
    AnswerOpen, CallClose, CallOpen, End, Header, IdOpen, KeyClose, KeyOpen, NameClose, NameOpen, Quote,
    Separator, ValueOpen,
};
use super::table::{Family, Form, GEMMA_QUOTE, Keys, Lexicon, Part, Tags};

/// Where families share a marker, `auto` starts from the earlier one. It comes last itself.
pub(super) const FAMILIES: [&Family; 15] = [
    &HERMES,
    &QWEN3_XML,
    &GEMMA4,
    &DEEPSEEK_DSML,
    &JSON_ARRAY,
    &DEEPSEEK_V3,
    &GLM,
    &MINIMAX,
    &KIMI_K2,
    &KIMI_K3,
    &MISTRAL,
    &LLAMA3_JSON,
    &PYTHONIC,
    &HARMONY,
    &AUTO,
];

const NEWLINE: Part = Pad("\n");
const JSON: Part = Arguments(Lexicon::Json);
const NAME_AND_ARGUMENTS: Part = Envelope(Keys { name: "name", arguments: &["arguments"] });
const THINK: (&str, &str) = ("<think>", "</think>");
const TOOL_CALL: Part = Mark(CallOpen, "<tool_call>");
const TOOL_CALL_END: Part = Mark(CallClose, "</tool_call>");

const PLAIN: Family = Family {
    name: "",
    reasoning: &[THINK],
    forms: &[],
    ends: &[],
    extra: &[],
    misspellings: &[],
    pads_content: false,
    pads_reasoning: true,
};

const PLAIN_TAGS: Tags =
    Tags { before_key: &[], after_key: &[], closer: "", pad: "\n", framed: false, escapes_keys: false };

const fn form(call: &'static [Part]) -> Form {
    Form { version: None, section: None, call }
}

/// Has no forms: it borrows every other family's markers until one of them chooses a family.
const AUTO: Family = Family { name: "auto", pads_content: true, ..PLAIN };

const HERMES: Family = Family {
    name: "hermes",
    forms: &[form(&[TOOL_CALL, NEWLINE, NAME_AND_ARGUMENTS, NEWLINE, TOOL_CALL_END])],
    ends: &["<|im_end|>", "<|endoftext|>", "<|end_of_text|>"],
    pads_content: true,
    ..PLAIN
};

const QWEN3_XML: Family = Family {
    name: "qwen3_xml",
    forms: &[form(&[
        TOOL_CALL,
        NEWLINE,
        Mark(NameOpen, "<function="),
        Name,
        Text(">"),
        NEWLINE,
        Parameters(&Tags {
            before_key: &[Mark(ValueOpen, "<parameter=")],
            after_key: &[Text(">")],
            closer: "</parameter>",
            framed: true,
            ..PLAIN_TAGS
        }),
        Mark(NameClose, "</function>"),
        NEWLINE,
        TOOL_CALL_END,
    ])],
    ends: &["<|im_end|>", "<|endoftext|>"],
    pads_content: true,
    ..PLAIN
};

const GEMMA4: Family = Family {
    name: "gemma4",
    reasoning: &[("<|channel>thought", "<channel|>")],
    forms: &[form(&[
        Mark(CallOpen, "<|tool_call>"),
        Pad(""),
        Text("call:"),
        Name,
        Arguments(Lexicon::Gemma),
        Mark(CallClose, "<tool_call|>"),
    ])],
    ends: &["<turn|>", "<|tool_response>", "<eos>"],
    extra: &[(Quote, GEMMA_QUOTE)],
    misspellings: &[
        ("<|tool_call>", &["<tool_call:", "<tool_call>", "<|tool_call|>"]),
        ("<|channel>thought", &["<|channel>"]),
    ],
    ..PLAIN
};

macro_rules! dsml {
    ($version:literal, $sigil:literal, $section:literal) => {
        Form {
            version: Some($version),
            section: Some((concat!("<", $sigil, $section, ">"), concat!("</", $sigil, $section, ">"))),
            call: &[
                Mark(CallOpen, concat!("<", $sigil, "invoke")),
                Text(" name=\""),
                Name,
                Text("\">"),
                NEWLINE,
                Parameters(&Tags {
                    before_key: &[Mark(ValueOpen, concat!("<", $sigil, "parameter")), Text(" name=\"")],
                    after_key: &[Text("\" string=\""), OneOf(&["true", "false"]), Text("\">")],
                    closer: concat!("</", $sigil, "parameter>"),
                    ..PLAIN_TAGS
                }),
                Mark(CallClose, concat!("</", $sigil, "invoke>")),
            ],
        }
    };
}

const DEEPSEEK_DSML: Family = Family {
    name: "deepseek_dsml",
    forms: &[
        dsml!("v4", "｜DSML｜", "tool_calls"),
        dsml!("v3.2", "｜DSML｜", "function_calls"),
        dsml!("v4.1", "｜DSML｜ ", "calls"),
        form(&[Mark(CallOpen, "<｜DSML｜invoke"), Text(" name=\""), Name, Text("\""), Mark(CallClose, "/>")]),
        form(&[
            Mark(CallOpen, "<｜DSML｜ invoke"),
            Text(" name=\""),
            Name,
            Text("\""),
            Mark(CallClose, "/>"),
        ]),
    ],
    ends: &["<｜end▁of▁sentence｜>"],
    misspellings: &[
        ("</｜DSML｜tool_calls>", &["</tool_calls>", "</function_calls>"]),
        ("</｜DSML｜invoke>", &["</invoke>"]),
        ("tool_calls", &["toolcalls", "tool_call", "calls", " tool_calls"]),
        ("｜DSML｜", &["｜｜DSML｜｜", "|DSML|", "||DSML||", " | DSML | ", "DSML｜", "｜DSML", "DSML"]),
    ],
    pads_content: true,
    ..PLAIN
};

const JSON_ARRAY: Family = Family {
    name: "json_array",
    forms: &[form(&[ListStart, Envelope(Keys { name: "tool", arguments: &["args"] }), ListEnd])],
    pads_content: true,
    ..PLAIN
};

const V3_SECTION: Option<(&str, &str)> = Some(("<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"));
const V3_OPEN: Part = Mark(CallOpen, "<｜tool▁call▁begin｜>");
const V3_SEPARATOR: Part = Mark(Separator, "<｜tool▁sep｜>");
const V3_CLOSE: Part = Mark(CallClose, "<｜tool▁call▁end｜>");

const DEEPSEEK_V3: Family = Family {
    name: "deepseek_v3",
    forms: &[
        Form {
            version: Some("v3"),
            section: V3_SECTION,
            call: &[
                V3_OPEN,
                Text("function"),
                V3_SEPARATOR,
                Name,
                Text("\n```json"),
                NEWLINE,
                JSON,
                NEWLINE,
                Text("```"),
                V3_CLOSE,
            ],
        },
        Form {
            version: Some("v3.1"),
            section: V3_SECTION,
            call: &[V3_OPEN, Name, V3_SEPARATOR, JSON, V3_CLOSE],
        },
    ],
    ends: &["<｜end▁of▁sentence｜>"],
    misspellings: &[("▁", &["_", " ", ""]), ("｜", &["|"])],
    ..PLAIN
};

macro_rules! glm {
    ($version:literal, $pad:literal) => {
        Form {
            version: Some($version),
            section: None,
            call: &[
                TOOL_CALL,
                Name,
                Pad($pad),
                Parameters(&Tags {
                    before_key: &[Mark(KeyOpen, "<arg_key>")],
                    after_key: &[Mark(KeyClose, "</arg_key>"), Pad($pad), Mark(ValueOpen, "<arg_value>")],
                    closer: "</arg_value>",
                    pad: $pad,
                    ..PLAIN_TAGS
                }),
                TOOL_CALL_END,
            ],
        }
    };
}

const GLM: Family = Family {
    name: "glm",
    forms: &[glm!("4.7", ""), glm!("4.5", "\n")],
    ends: &["<|observation|>", "<|user|>", "<|endoftext|>"],
    pads_content: true,
    ..PLAIN
};

const MINIMAX: Family = Family {
    name: "minimax",
    forms: &[Form {
        version: None,
        section: Some(("<minimax:tool_call>", "</minimax:tool_call>")),
        call: &[
            Mark(CallOpen, "<invoke name="),
            Text("\""),
            Name,
            Text("\">"),
            NEWLINE,
            Parameters(&Tags {
                before_key: &[Mark(ValueOpen, "<parameter name="), Text("\"")],
                after_key: &[Text("\">")],
                closer: "</parameter>",
                ..PLAIN_TAGS
            }),
            Mark(CallClose, "</invoke>"),
        ],
    }],
    ends: &["[e~["],
    misspellings: &[("minimax:tool_call", &["minimax:tool_calls", "minimax:toolcall"])],
    pads_content: true,
    ..PLAIN
};

const KIMI_K2: Family = Family {
    name: "kimi_k2",
    forms: &[Form {
        version: None,
        section: Some(("<|tool_calls_section_begin|>", "<|tool_calls_section_end|>")),
        call: &[
            Mark(CallOpen, "<|tool_call_begin|>"),
            Handle,
            Mark(Separator, "<|tool_call_argument_begin|>"),
            JSON,
            Mark(CallClose, "<|tool_call_end|>"),
        ],
    }],
    ends: &["<|im_end|>"],
    misspellings: &[("tool_calls_section", &["tool_call_section"])],
    pads_reasoning: false,
    ..PLAIN
};

macro_rules! kimi_k3 {
    ($($body:expr),*) => {
        Form {
            version: None,
            section: Some(("<|open|>tools<|sep|>", "<|close|>tools<|sep|>")),
            call: &[
                Mark(CallOpen, "<|open|>call"),
                Text(" tool=\""),
                Name,
                Text("\" index=\""),
                Index,
                Text("\"<|sep|>"),
                $($body,)*
                Mark(CallClose, "<|close|>call<|sep|>"),
            ],
        }
    };
}

const KIMI_K3: Family = Family {
    name: "kimi_k3",
    reasoning: &[("<|open|>think<|sep|>", "<|close|>think<|sep|>")],
    forms: &[
        kimi_k3!(Parameters(&Tags {
            before_key: &[Mark(ValueOpen, "<|open|>argument"), Text(" key=\"")],
            after_key: &[
                Text("\" type=\""),
                OneOf(&["string", "number", "boolean", "null", "object", "array", "integer"]),
                Text("\"<|sep|>"),
            ],
            closer: "<|close|>argument<|sep|>",
            pad: "",
            escapes_keys: true,
            ..PLAIN_TAGS
        })),
        kimi_k3!(
            Mark(Separator, "<|open|>json type=\"object\"<|sep|>"),
            JSON,
            Mark(NameClose, "<|close|>json<|sep|>")
        ),
    ],
    ends: &["<|close|>message<|sep|>", "<|end_of_msg|>"],
    extra: &[(AnswerOpen, "<|open|>response<|sep|>"), (End, "<|close|>response<|sep|>")],
    pads_reasoning: false,
    ..PLAIN
};

const MISTRAL_OPEN: Part = Mark(CallOpen, "[TOOL_CALLS]");
const MISTRAL_ARGS: Part = Mark(Separator, "[ARGS]");

const MISTRAL: Family = Family {
    name: "mistral",
    reasoning: &[("[THINK]", "[/THINK]"), THINK],
    forms: &[
        Form { version: Some("v13"), ..form(&[MISTRAL_OPEN, Name, MISTRAL_ARGS, JSON]) },
        Form {
            version: Some("v11"),
            ..form(&[MISTRAL_OPEN, Name, Mark(IdOpen, "[CALL_ID]"), Id, MISTRAL_ARGS, JSON])
        },
        Form {
            version: Some("v3"),
            ..form(&[MISTRAL_OPEN, Pad(""), ListStart, NAME_AND_ARGUMENTS, ListEnd])
        },
    ],
    ends: &["</s>"],
    extra: &[(CallClose, "[/TOOL_CALLS]")],
    misspellings: &[("[TOOL_CALLS]", &["[TOOL_CALL]", "[TOOLCALLS]"])],
    pads_reasoning: false,
    ..PLAIN
};

const LLAMA_CALL: Part = Envelope(Keys { name: "name", arguments: &["parameters", "arguments"] });

const LLAMA3_JSON: Family = Family {
    name: "llama3_json",
    forms: &[form(&[LLAMA_CALL]), form(&[Mark(CallOpen, "<|python_tag|>"), LLAMA_CALL])],
    ends: &["<|eot_id|>", "<|eom_id|>"],
    ..PLAIN
};

macro_rules! python_list {
    ($($opener:literal, $closer:literal)?) => {
        form(&[
            $(Mark(CallOpen, $opener),)?
            ListStart,
            Name,
            Arguments(Lexicon::Python),
            ListEnd,
            $(Mark(CallClose, $closer),)?
        ])
    };
}

const PYTHONIC: Family = Family {
    name: "pythonic",
    forms: &[
        python_list!(),
        Form { version: Some("llama4"), ..python_list!("<|python_start|>", "<|python_end|>") },
        Form { version: Some("lfm2"), ..python_list!("<|tool_call_start|>", "<|tool_call_end|>") },
    ],
    ends: &["<|eot|>", "<|eom|>", "<|eot_id|>", "<|im_end|>"],
    ..PLAIN
};

macro_rules! harmony {
    ($($route:expr),*) => {
        form(&[
            Maybe("<|start|>assistant"),
            $($route,)*
            Pad(" "),
            Maybe("<|constrain|>"),
            Maybe("json"),
            Maybe("code"),
            Mark(Separator, "<|message|>"),
            JSON,
        ])
    };
}

const CHANNEL: Part = Mark(Header, "<|channel|>");
const CALL_CHANNEL: Part = OneOf(&["commentary", "analysis"]);

const HARMONY: Family = Family {
    name: "harmony",
    reasoning: &[("<|channel|>analysis<|message|>", "<|end|>")],
    forms: &[
        harmony!(CHANNEL, CALL_CHANNEL, Pad(" "), Text("to=functions."), Name),
        harmony!(Pad(" "), Text("to=functions."), Name, CHANNEL, CALL_CHANNEL),
    ],
    ends: &["<|call|>", "<|return|>"],
    extra: &[(Header, "<|start|>"), (Separator, "<|constrain|>")],
    pads_reasoning: false,
    ..PLAIN
};
