//! Tells where the grammar's token would make another number of the one that the model is writing.

/// Whether `taken` in the place of `wanted` does so, after the output `before`.
pub(super) fn is_changed(before: &[u8], wanted: &[u8], taken: &[u8]) -> bool {
    let is_numeral = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
    let written = before.iter().rev().take_while(|byte| is_numeral(byte)).count();
    let lead = before[..before.len() - written].trim_ascii_end();
    if lead.last().is_some_and(|byte| byte.is_ascii_alphabetic() || b"_\"'".contains(byte)) {
        // It is a part of a name or a text.
        return false;
    }
    if written == 0 {
        // As in `.5`, which would lose its point.
        return wanted.trim_ascii() == b"."
            && taken.iter().all(|byte| byte.is_ascii_digit() || *byte == b' ');
    }
    let (Some(wanted), Some(taken)) = (wanted.first(), taken.first()) else { return false };
    // Between two digits the grammar chooses among the values of an enum.
    if wanted.is_ascii_digit() && taken.is_ascii_digit() {
        return false;
    }
    is_numeral(taken) || is_numeral(wanted) || b"eE/".contains(wanted)
}

#[cfg(test)]
mod tests {
    use super::is_changed;

    #[test]
    fn a_number_is_changed_by_a_digit_more_or_less_and_not_by_another_closer() {
        for (before, wanted, taken, expected) in [
            (": 1", ".", "5", true),
            (": 0", ".", "}", true),
            (": 1", "e", "}", true),
            (": 1", "/", ".", true),
            (": 5.", "}", "5", true),
            (": 0", "755", "}", true),
            (":", " .", " ", true),
            (">\n2", ".", "5", true),
            (": 1", ")", "}", false),
            (": 1", "5", "0", false),
            ("\"v1", "\"", "2", false),
            ("\"value 49", "9", "\"", false),
            ("\"math", ".", "_gcd", false),
            ("<tool_call>", ".", "\n", false),
            (":", " x", " ", false),
        ] {
            assert_eq!(
                is_changed(before.as_bytes(), wanted.as_bytes(), taken.as_bytes()),
                expected,
                "{before}{wanted}"
            );
        }
    }
}
