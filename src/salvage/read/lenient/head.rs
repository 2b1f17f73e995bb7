//! The head of a broken call: wrappers, and the slot in which the name stands.

use super::{Read, Reader};
use crate::dialect::habits::{self, history_label, is_mere_id};
use crate::dialect::{HANDLE_PREFIX, Part, Role, Tag};
use crate::issue::excerpt;
use crate::lex::{Kind, Markup};
use crate::limits::{LOOK_AHEAD, MAX_PIECES, MAX_RESTARTS};
use crate::scan::{self, Ahead};
use crate::{Code, Issue};

/// Whether the head goes on after a step.
type GoesOn = bool;

impl<'a> Reader<'a, '_> {
    pub(super) fn head(&mut self) -> Read {
        if let Some(name) = self.scene.name {
            self.set_name(name);
            return Ok(());
        }
        if let Ok(Some(len)) = history_label(Ahead::whole(self.rest()))
            && !self.scene.is_marked
        {
            self.is_in_list = self.rest().starts_with('[');
            self.stack.extend(self.is_in_list.then_some(b']'));
            self.at += len;
        }
        for _ in 0..MAX_PIECES {
            let Some(byte) = self.peek() else { return Ok(()) };
            if !self.is_named() && self.reading.starts.len() < MAX_RESTARTS {
                self.reading.starts.push(self.at);
            }
            let goes_on = match self.markup(self.at) {
                Some(markup) if self.stops_in_name(markup) => return Err(self.cut()),
                Some(markup) => self.head_markup(markup),
                None => self.head_text(byte)?,
            };
            if !goes_on {
                return Ok(());
            }
        }
        Err(self.unreadable())
    }

    fn is_named(&self) -> bool {
        self.reading.name.is_some()
    }

    fn resolves(&self, name: &str) -> bool {
        self.scene.gate.resolve(name).is_ok()
    }

    pub(super) fn set_name(&mut self, written: &str) {
        let name = self.strip_decoration(written);
        self.reading.tool = self.scene.gate.resolve(name).ok();
        if self.reading.tool.is_some_and(|tool| tool.name != name) {
            self.note(Code::InexactName);
        }
        self.reading.name = Some(name.to_owned());
    }

    /// Takes off what formats write around a name: a prefix, and the counter of a handle.
    fn strip_decoration<'w>(&mut self, written: &'w str) -> &'w str {
        let syntax = self.scene.syntax;
        let is_offered = |name| self.scene.gate.tools.as_ref().is_some_and(|tools| tools.get(name).is_some());
        if is_offered(written) || !syntax.names_in_text() {
            return written;
        }
        if !syntax.has_part(Part::Handle) {
            return self.without_own_prefix(written).trim_matches(':');
        }
        let name = written.trim_matches(':');
        let glued = HANDLE_PREFIX.trim_end_matches('.');
        let bare = name.strip_prefix(glued).map_or(name, |rest| rest.trim_start_matches(['.', '_', ':']));
        if bare.len() < name.len() && !name.starts_with(HANDLE_PREFIX) {
            self.note(Code::InexactName);
        }
        if let Some((name, index)) = bare.rsplit_once(':')
            && is_mere_id(index)
        {
            self.reading.id = Some(written.to_owned());
            return name;
        }
        // The counter is glued on, and the name may end in digits of its own.
        let digits_at = bare.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        let mut readings = (digits_at..=bare.len()).take(8).filter_map(|end| {
            let tool = self.scene.gate.resolve(&bare[..end]).ok()?;
            Some((&bare[..end], &tool.name))
        });
        let Some(first) = readings.next() else { return bare };
        if readings.any(|other| other.1 != first.1) {
            return written;
        }
        self.note(Code::InexactName);
        first.0
    }

    /// A prefix that ends in a full stop is a namespace, unless the dialect itself writes it.
    fn without_own_prefix<'w>(&self, written: &'w str) -> &'w str {
        let is_markup = |prefix: &&str| {
            prefix.ends_with(':') || self.words().own().contains(&prefix.trim_end_matches('.'))
        };
        let mut prefixes = self.words().name_prefixes().filter(is_markup);
        prefixes.find_map(|prefix| written.strip_prefix(prefix)).unwrap_or(written)
    }

    fn head_markup(&mut self, markup: Markup<'a>) -> GoesOn {
        let is_named = self.is_named();
        if is_named && self.header(self.at).is_some_and(|header| self.declares(&header.key)) {
            return false;
        }
        match (markup.kind, markup.label) {
            (Kind::Is(Role::CallOpen | Role::SectionOpen), _) if !is_named => {
                if !markup.is_exact && !self.is_name_element(markup) {
                    self.note(Code::WrongWrapper);
                }
            }
            (Kind::Is(Role::NameOpen), Some(label))
                if self.reading.name.as_ref().is_none_or(|name| name == label) =>
            {
                if !label.is_empty() {
                    self.set_name(label);
                }
                if !markup.is_exact || !markup.is_terminated {
                    self.note(Code::MalformedMarkup);
                }
                if markup.is_empty {
                    return false;
                }
            }
            (Kind::Is(Role::ValueOpen), Some(label)) if !is_named && self.resolves(label) => {
                if !self.markup(self.skip_blank(markup.end)).is_some_and(|next| next.kind != Kind::Element) {
                    return false;
                }
                self.set_name(label);
                self.note(Code::MisplacedName);
            }
            (Kind::Element, _)
                if !is_named && !self.words().is_name_key(markup.word) && self.resolves(markup.word) =>
            {
                self.set_name(markup.word);
                self.note(Code::ShorthandTag);
            }
            (Kind::Element, _) if !is_named && let Some(name) = self.name_glued_to_tag(markup.word) => {
                self.set_name(name);
                self.note(Code::MalformedMarkup);
            }
            (Kind::Is(Role::IdOpen), _) => {
                let start = self.skip_blank(markup.end);
                self.at = scan::run(self.text, start, scan::is_name);
                self.reading.id = Some(self.text[start..self.at].to_owned());
                return true;
            }
            (Kind::Is(Role::Separator | Role::Header | Role::ReasoningOpen), _) => {}
            (Kind::Is(Role::NameOpen), None) if markup.is_exact && !is_named => {}
            // The closer of `<function>name</function>`, when the arguments are still to come.
            _ if is_named && markup.is_closer() && self.starts_arguments(self.skip_blank(markup.end)) => {
                self.note(Code::MisplacedName);
            }
            _ => return false,
        }
        self.at = markup.end;
        true
    }

    /// The tool's name in a tag that has lost the sign between its word and its label.
    fn name_glued_to_tag(&self, word: &'a str) -> Option<&'a str> {
        let mut names = self.words().names_of(Tag::Function).filter_map(|tag| word.strip_prefix(tag));
        names.find(|name| self.scene.gate.offers(name))
    }

    fn is_name_element(&self, markup: Markup) -> bool {
        self.words().is_name_key(markup.word)
            && self.byte(self.skip_blank(markup.end)).is_some_and(scan::is_key)
    }

    fn starts_arguments(&self, at: usize) -> bool {
        let names_parameter = |key: &str| self.declares(key) || self.words().is_arguments_key(key);
        self.byte(at) == Some(b'{') || self.header(at).is_some_and(|header| names_parameter(&header.key))
    }

    fn head_text(&mut self, byte: u8) -> Read<GoesOn> {
        let is_named = self.is_named();
        match byte {
            b'{' if !is_named
                && self.stack.is_empty()
                && let Some(list) = self.list_in_envelope() =>
            {
                self.note(Code::WrongEnvelope);
                self.at = list;
                return Ok(true);
            }
            b'{' => return Ok(!is_named && self.skip_json_before_tags()),
            b'[' if !is_named && self.stack.is_empty() => {
                self.stack.push(b']');
                self.is_in_list = true;
            }
            b'`' => {
                let info = scan::run(self.text, self.at, |byte| byte == b'`');
                self.at = scan::run(self.text, info, |byte| byte.is_ascii_alphabetic() || byte == b'_');
                self.is_fenced = true;
                return Ok(true);
            }
            _ if self.starts_member(self.at) => return Ok(false),
            b'"' | b'\'' if is_named && self.text[..self.at].ends_with(|c: char| c.is_alphanumeric()) => {}
            b'"' | b'\'' if is_named => return Ok(false),
            b'"' | b'\'' | b'=' | b'>' | b':' | b'|' => {}
            b']' if !is_named && self.stack.is_empty() => {}
            _ if scan::is_name(byte) => return self.head_word(),
            _ => return Ok(false),
        }
        self.at += 1;
        Ok(true)
    }

    /// Where the list begins, in `{"tool_calls": [`.
    fn list_in_envelope(&self) -> Option<usize> {
        let mut key = self.key(self.skip_blank(self.at + 1))?;
        // A whole message has these before its calls.
        for (field, value) in habits::MESSAGE_FIELDS {
            let at = self.skip_blank(key.value_at);
            if key.text == field
                && self.text[at..].starts_with(value)
                && self.byte(at + value.len()) == Some(b',')
            {
                key = self.key(self.skip_blank(at + value.len() + 1))?;
            }
        }
        let key = Some(key).filter(|key| self.words().is_call_key(key.text.as_str()))?;
        Some(self.skip_blank(key.value_at)).filter(|&at| self.byte(at) == Some(b'['))
    }

    /// Whether the members of an object begin here, without their brace.
    fn starts_member(&self, at: usize) -> bool {
        if self.is_named() && self.header(at).is_some() {
            return true;
        }
        self.key(at).is_some_and(|key| {
            if self.is_named() {
                self.declares(&key.text)
            } else {
                self.byte(at) == Some(b'"') && self.words().is_name_key(key.text.as_str())
            }
        })
    }

    /// Where the word ends that begins here. It may have spaces if they are part of an offered name.
    fn name_end(&self) -> usize {
        let name = self.without_own_prefix(self.rest());
        let offered = self.scene.gate.tools.iter().flat_map(crate::Toolset::names);
        let longest = offered.filter(|offered| name.starts_with(offered)).map(str::len).max();
        scan::run(self.text, self.text.len() - name.len() + longest.unwrap_or(0), scan::is_name)
    }

    /// Whether `name` is all that a call can hold: its tool has no parameters, and no other name goes on from it.
    fn is_whole_call(&self, name: &str) -> bool {
        let Some(tools) = self.scene.gate.tools.as_ref().filter(|_| self.scene.is_marked) else {
            return false;
        };
        let has_no_keys = tools.get(name).is_some_and(|tool| !tool.shape().takes_keys());
        has_no_keys && tools.names().all(|other| other == name || !other.starts_with(name))
    }

    /// Whether the text ends in a tag such as `<function=run`, where more may have been to come.
    fn stops_in_name(&self, markup: Markup) -> bool {
        let (Kind::Is(Role::NameOpen), Some(name)) = (markup.kind, markup.label) else { return false };
        let is_last = !markup.is_terminated && markup.end == self.text.len();
        is_last && !self.is_named() && self.resolves(name) && !self.is_whole_call(name)
    }

    fn head_word(&mut self) -> Read<GoesOn> {
        let end = self.name_end();
        let word = &self.text[self.at..end];
        let (syntax, bare) = (self.scene.syntax, word.trim_matches(':'));
        if syntax.has_leading_id()
            && self.reading.id.is_none()
            && !self.is_named()
            && !self.resolves(word)
            && end < self.text.len()
        {
            (self.reading.id, self.at) = (Some(word.to_owned()), end);
            return Ok(true);
        }
        if (self.words().is_filler(bare) || syntax.pieces.contains(&bare) && !self.resolves(word))
            && (self.is_named() || !self.scene.gate.offers(word))
        {
            self.at = end;
            return Ok(true);
        }
        if end == self.text.len() && !self.is_named() && !self.is_whole_call(word) {
            return Err(self.cut());
        }
        // What stands before a recipient is a channel, however it is spelt.
        let is_recipient = self.reading.tool.is_none()
            && syntax.family.headers.iter().flat_map(|headers| headers.recipients).any(|recipient| {
                self.text[..self.at].strip_suffix(recipient).is_some_and(|before| before.ends_with(' '))
            });
        let earlier =
            self.reading.name.take().map(|name| (name, self.reading.tool)).filter(|_| !is_recipient);
        // A word of the markup may be glued to the name.
        let mut unglued = self.words().own().iter().filter_map(|own| word.strip_prefix(own));
        let name = unglued.find(|name| self.scene.gate.offers(name)).filter(|_| !self.resolves(word));
        self.set_name(name.filter(|_| !syntax.has_part(Part::Handle)).unwrap_or(word));
        if let Some((name, tool)) = earlier.filter(|earlier| Some(&earlier.0) != self.reading.name.as_ref()) {
            (self.reading.name, self.reading.tool) = (Some(name), tool);
            return Err(self.unreadable());
        }
        if self.reading.tool.is_none() && self.split_glued_key(word)? {
            return Ok(false);
        }
        self.at = end;
        Ok(true)
    }

    /// Parts a name from the first key, if exactly one tool and one of its keys spell `word`.
    fn split_glued_key(&mut self, word: &str) -> Read<bool> {
        let name_at = self.at + word.len() - self.without_own_prefix(word).len();
        let tools = self.scene.gate.tools.iter().flat_map(crate::Toolset::all);
        let splits: Vec<_> = tools
            .filter(|tool| self.text[name_at..].starts_with(&tool.name))
            .map(|tool| (tool, name_at + tool.name.len()))
            .map(|(tool, end)| (tool, end + usize::from(self.byte(end) == Some(b':'))))
            .filter(|&(tool, key_at)| {
                let key =
                    self.header(key_at).map(|header| header.key).or_else(|| Some(self.key(key_at)?.text));
                key.is_some_and(|key| tool.declares(&key))
            })
            .collect();
        match splits[..] {
            [] => Ok(false),
            [(tool, key_at)] => {
                (self.reading.name, self.reading.tool, self.at) =
                    (Some(tool.name.clone()), Some(tool), key_at);
                self.note(Code::MisplacedName);
                Ok(true)
            }
            [(first, _), (second, _), ..] => {
                let (word, first, second) = (excerpt(word), &first.name, &second.name);
                Err(Issue::new(Code::AmbiguousName, format!("{word} could name `{first}` or `{second}`.")))
            }
        }
    }

    /// Skips the start of a JSON envelope that turns into tags, and takes the name from it.
    fn skip_json_before_tags(&mut self) -> bool {
        let near = &self.rest()[..self.rest().floor_char_boundary(LOOK_AHEAD)];
        let Some(len) = near.find('<') else { return false };
        let words = near[..len]
            .split(|c: char| c.is_ascii() && !scan::is_key(c as u8))
            .filter(|word| !word.is_empty());
        let has_name_key = words.clone().any(|word| self.words().is_name_key(word));
        let mut names = words.filter(|word| !self.words().is_envelope_key(word));
        let name = names.next();
        let declares = |key| {
            name.and_then(|name| self.scene.gate.resolve(name).ok()).is_some_and(|tool| tool.declares(key))
        };
        let is_followed_by_tags = self.markup(self.at + len).is_some_and(|markup| match markup.kind {
            Kind::Is(Role::ValueOpen | Role::KeyOpen | Role::NameOpen) => true,
            Kind::Element => self.words().is_name_key(markup.word) && name.is_none() || declares(markup.word),
            _ => false,
        });
        let has_name_slot = name.is_none() || has_name_key;
        if !is_followed_by_tags || !has_name_slot || names.next().is_some() {
            return false;
        }
        if let Some(name) = name {
            self.set_name(name);
        }
        self.note(Code::MixedSyntax);
        self.at += len;
        true
    }
}
