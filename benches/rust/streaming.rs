//! Streaming from Rust, beside `dynamo-parsers` and `tool-parser`. `benches/speed.py` writes the workloads.

use std::hint::black_box;
use std::time::Duration;

use criterion::{BatchSize, Criterion, criterion_group, criterion_main};
use dynamo_parsers::ToolDefinition;
use dynamo_parsers::jail::{Annotated, JailedStream};
use dynamo_protocols::types::CreateChatCompletionStreamResponse;
use futures::StreamExt;
use futures::executor::block_on;
use openai_protocol::common::Tool;
use serde_json::{Value, json};
use toolrescue::{Parser, Reason, Toolset};

type Chunk = Annotated<CreateChatCompletionStreamResponse>;

/// The content, and the arguments of the one call.
#[derive(Default)]
struct Answer(String, String);

impl Answer {
    fn is_right(&self, workload: &Value) -> bool {
        self.0.trim() == workload["content"].as_str().unwrap().trim()
            && serde_json::from_str::<Value>(&self.1).unwrap_or_default() == workload["arguments"]
    }
}

fn ours(dialect: &str, tools: &Toolset, tokens: &[&str]) -> Answer {
    let mut parser = Parser::builder(dialect.parse().unwrap()).tools(tools.clone()).build().unwrap();
    for token in tokens {
        parser.feed(token).unwrap().for_each(|event| _ = black_box(event));
    }
    parser.finish(Reason::Stop).unwrap();
    let mut turn = parser.into_turn().unwrap();
    Answer(turn.content, turn.tool_calls.pop().map(|call| call.arguments_json).unwrap_or_default())
}

fn tool_parser(mut parser: Box<dyn tool_parser::ToolParser>, tools: &[Tool], tokens: &[&str]) -> Answer {
    block_on(async {
        let mut answer = Answer::default();
        for token in tokens {
            let result = parser.parse_incremental(token, tools).await.unwrap_or_default();
            answer.0 += &result.normal_text;
            answer.1.extend(result.calls.into_iter().map(|call| call.parameters));
        }
        answer.0 += &parser.take_unstreamed_normal_text();
        answer.1.extend(parser.get_unstreamed_tool_args().into_iter().flatten().map(|call| call.parameters));
        answer
    })
}

/// Dynamo's streaming parser takes whole chunks. Making and dropping them is not timed.
fn chunks(tokens: &[&str]) -> Vec<Chunk> {
    let chunk = |delta: Value, reason: Value| {
        let choices = [json!({"index": 0, "delta": delta, "finish_reason": reason})];
        let data = json!({"id": "", "object": "", "created": 0, "model": "", "choices": choices});
        Annotated {
            data: serde_json::from_value(data).ok(),
            id: None,
            event: None,
            comment: None,
            error: None,
        }
    };
    let texts = tokens.iter().map(|token| chunk(json!({"content": token}), Value::Null));
    texts.chain([chunk(json!({}), "stop".into())]).collect()
}

fn dynamo(name: &str, tools: Vec<ToolDefinition>, chunks: Vec<Chunk>) -> Vec<Chunk> {
    let jail = JailedStream::builder().tool_call_parser(name).tool_definitions(tools).build();
    block_on(jail.apply(futures::stream::iter(chunks)).collect())
}

fn answer_in(chunks: Vec<Chunk>) -> Answer {
    let mut answer = Answer::default();
    for chunk in chunks {
        let delta = &json!(chunk.data)["choices"][0]["delta"];
        answer.0 += delta["content"].as_str().unwrap_or_default();
        answer.1 += delta["tool_calls"][0]["function"]["arguments"].as_str().unwrap_or_default();
    }
    answer
}

fn streaming(criterion: &mut Criterion) {
    let path = std::env::var("WORKLOADS").expect("run scripts/bench, which sets WORKLOADS");
    let file: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let toolset = Toolset::new(file["tools"].as_array().unwrap()).unwrap();
    let tools: Vec<Tool> = serde_json::from_value(file["tools"].clone()).unwrap();
    let definition = |tool: &Tool| ToolDefinition {
        name: tool.function.name.clone(),
        parameters: Some(tool.function.parameters.clone()),
        strict: None,
    };
    let factory = tool_parser::ParserFactory::new();
    for (number, workload) in file["workloads"].as_array().unwrap().iter().enumerate() {
        let dialect = workload["dialect"].as_str().unwrap();
        let tokens: Vec<_> =
            workload["tokens"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        let (in_tool_parser, in_dynamo) =
            if dialect == "hermes" { ("qwen", "hermes") } else { ("qwen_xml", "qwen3_coder") };
        let new_tool_parser = || factory.registry().create_parser(in_tool_parser).unwrap();
        let dynamo_input = || (tools.iter().map(definition).collect(), chunks(&tokens));

        let mut group = criterion.benchmark_group(number.to_string());
        group
            .sample_size(10)
            .warm_up_time(Duration::from_millis(100))
            .measurement_time(Duration::from_millis(400));
        assert!(ours(dialect, &toolset, &tokens).is_right(workload));
        group.bench_function("toolrescue", |bench| bench.iter(|| ours(dialect, &toolset, &tokens)));
        if tool_parser(new_tool_parser(), &tools, &tokens).is_right(workload) {
            group.bench_function("tool-parser", |bench| {
                bench.iter_batched(
                    new_tool_parser,
                    |parser| tool_parser(parser, &tools, &tokens),
                    BatchSize::PerIteration,
                );
            });
        }
        let run_dynamo = |(tools, chunks)| dynamo(in_dynamo, tools, chunks);
        if answer_in(run_dynamo(dynamo_input())).is_right(workload) {
            group.bench_function("dynamo-parsers", |bench| {
                bench.iter_batched(dynamo_input, run_dynamo, BatchSize::PerIteration)
            });
        }
    }
}

criterion_group!(benches, streaming);
criterion_main!(benches);
