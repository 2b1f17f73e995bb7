//! Tells a string that goes on without its escape from an attempt to end it.

/// Whether a token that the grammar forbade is more of the string that it stands in.
///
/// `text` begins with the quote or the backslash before the token, if the last token ended in one.
pub(super) fn goes_on(text: &[u8]) -> bool {
    let first_quote = text.iter().position(|&byte| byte == b'"').unwrap_or(text.len());
    let lacks_escape = |at: usize| match text[at] {
        b'\\' => text.get(at + 1).is_some_and(|next| !b"\"\\/bfnrtu".contains(next)),
        byte => byte < b' ',
    };
    if (0..first_quote).any(lacks_escape) {
        return true;
    }
    (first_quote..text.len()).any(|at| text[at] == b'"' && is_more_text(&text[at + 1..]))
}

/// Whether the grammar would take a quote out of a value, by writing `taken` inside a string for `wanted`.
pub(super) fn loses_quote(wanted: &[u8], taken: &[u8]) -> bool {
    has_opening_quote(wanted) || wanted.iter().any(|&byte| is_quote(byte) && !taken.contains(&byte))
}

/// As in `-m ""` or `grep "<`. A quote at such a place opens something, whatever comes after it.
pub(super) fn has_opening_quote(text: &[u8]) -> bool {
    text.windows(3).any(|signs| b" =([".contains(&signs[0]) && is_quote(signs[1]))
}

pub(super) fn is_quote(byte: u8) -> bool {
    matches!(byte, b'"' | b'\'')
}

fn is_more_text(after_quote: &[u8]) -> bool {
    let spaces = after_quote.iter().take_while(|byte| b" \t".contains(byte)).count();
    match after_quote.get(spaces) {
        None => false,
        Some(b'"') => spaces > 0,
        Some(next) => !next.is_ascii_whitespace() && !b",:)}]<".contains(next),
    }
}

#[cfg(test)]
mod tests {
    use super::goes_on;

    #[test]
    fn text_after_a_quote_and_a_missing_escape_go_on_and_closers_do_not() {
        for text in ["\"hi", "\" hi", "\" \"", "a\n", "\\.", "a\",\"b"] {
            assert!(goes_on(text.as_bytes()), "{text:?}");
        }
        for text in ["\"", "\"}", "\" ,", "\"\n", "\"\"", "\\n", "\\", "words"] {
            assert!(!goes_on(text.as_bytes()), "{text:?}");
        }
    }
}
