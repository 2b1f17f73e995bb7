//! The manual lists all that the code has.

use toolrescue::{Code, Dialect};

#[test]
fn every_code_is_listed_with_its_meaning() {
    let page = include_str!("../docs/codes.md");
    for code in Code::ALL {
        assert!(page.contains(&format!("| `{code}` | {} |", code.meaning())), "{code}");
    }
}

#[test]
fn every_dialect_has_its_aliases_and_an_example_that_parses() {
    let page = include_str!("../docs/dialects.md");
    for name in Dialect::names().filter(|name| *name != "auto") {
        let section = page.split("### ").find(|section| section.starts_with(&format!("`{name}`"))).unwrap();
        for (alias, _) in Dialect::aliases().filter(|(_, dialect)| dialect.name() == name) {
            assert!(section.contains(&format!("`{alias}`")), "{alias}");
        }
        let example = section.split_once("```text\n").unwrap().1.trim_end().trim_end_matches('`');
        let mut parser = toolrescue::Parser::builder(name.parse().unwrap()).build().unwrap();
        parser.feed(example).unwrap();
        parser.finish(toolrescue::Reason::Stop).unwrap();
        assert_eq!(
            parser.turn().unwrap().tool_calls[0].arguments_json,
            r#"{"city":"Oslo","days":2}"#,
            "{name}"
        );
    }
}
