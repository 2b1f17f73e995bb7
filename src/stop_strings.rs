//! Finds a request's stop strings in content that comes in pieces.

/// Lets content pass up to the first stop string, and holds back what may be the start of one.
#[derive(Debug, Clone, Default)]
pub(crate) struct StopStrings {
    strings: Vec<String>,
    held: String,
    /// Whether no words have come since a call or reasoning, whose framing takes the blank space after it.
    follows_markup: bool,
    /// The index of the string that has ended the content.
    found: Option<usize>,
}

impl StopStrings {
    pub fn new(strings: &[String]) -> Self {
        Self {
            strings: strings.iter().filter(|string| !string.is_empty()).cloned().collect(),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.strings.is_empty()
    }

    pub fn found(&self) -> Option<&str> {
        Some(&self.strings[self.found?])
    }

    /// Takes more content, and returns what is now known to come before any stop string.
    pub fn read(&mut self, more: &str) -> String {
        if self.found.is_some() {
            return String::new();
        }
        self.held.push_str(more);
        let len = self.safe_len();
        let safe = self.held.drain(..len).collect();
        if self.found.is_some() {
            self.held.clear();
        }
        safe
    }

    /// Returns what is held, since no content follows it.
    pub fn flush(&mut self) -> String {
        // What was held as the start of one string may hold the whole of another.
        let len = self.find().unwrap_or(self.held.len());
        let mut held = std::mem::take(&mut self.held);
        held.truncate(len);
        held
    }

    /// A call or reasoning has ended, so a stop string may come next without its blank space.
    pub fn note_markup(&mut self) {
        self.follows_markup |= self.held.is_empty();
    }

    fn safe_len(&mut self) -> usize {
        if self.follows_markup && self.may_be_stop_without_blank() {
            return 0;
        }
        if let Some(start) = self.find() {
            return start;
        }
        let may_begin = |&at: &usize| self.strings.iter().any(|string| string.starts_with(&self.held[at..]));
        self.held.char_indices().map(|(at, _)| at).find(may_begin).unwrap_or(self.held.len())
    }

    /// Where a stop string begins in the held text. The one that ends first is the same however that came.
    fn find(&mut self) -> Option<usize> {
        let hits = self.strings.iter().enumerate().filter_map(|(index, string)| {
            let start = self.held.find(string.as_str())?;
            Some((start + string.len(), start, index))
        });
        let (_, start, index) = hits.min()?;
        self.found = Some(index);
        Some(start)
    }

    /// Whether the held text begins as a stop string does after its blank space, or still may. Notes a hit.
    fn may_be_stop_without_blank(&mut self) -> bool {
        let words = self.held.trim_start();
        let rests = self.strings.iter().enumerate().filter_map(|(index, string)| {
            let rest = string.trim_start();
            (!rest.is_empty() && rest.len() < string.len()).then_some((index, rest))
        });
        let hits = rests.clone().filter(|(_, rest)| words.starts_with(rest));
        self.found = hits.min_by_key(|(_, rest)| rest.len()).map(|(index, _)| index);
        self.follows_markup = rests.clone().any(|(_, rest)| rest.starts_with(words));
        self.found.is_some() || self.follows_markup
    }
}

#[cfg(test)]
mod tests {
    use super::StopStrings;

    #[test]
    fn the_result_is_the_same_wherever_the_content_is_split() {
        for (strings, follows_markup, content, passed, found) in [
            (["abcd", "bc"], false, "xabcde", "xa", Some("bc")),
            (["bc", "abc"], false, "xabc", "x", Some("abc")),
            (["éa", ""], false, "ééb", "ééb", None),
            (["\nSeen it", "\nSeen"], true, "Seen it", "", Some("\nSeen")),
            (["\nSeen", "x"], true, "See, Seen", "See, Seen", None),
            (["\nSeen", "x"], true, " Seen", "", Some("\nSeen")),
            (["\nSeen it", "en"], true, "Seen", "Se", Some("en")),
        ] {
            for (cut, _) in content.char_indices() {
                let mut stops = StopStrings::new(&strings.map(str::to_owned));
                if follows_markup {
                    stops.note_markup();
                }
                let text = [stops.read(&content[..cut]), stops.read(&content[cut..]), stops.flush()].concat();
                assert_eq!((&*text, stops.found()), (passed, found), "{content:?} at {cut}");
            }
        }
    }
}
