//! Reads parameters that are written as tags around raw values, and writes them as JSON.
//!
//! A value ends at its closer only if a legal successor follows. Other markup in a value halts the
//! reader unless it is plainly being talked about: with one closer missing, a call reads well and wrongly.

use super::{Call, Context, Cursor, Halt, Read, raw};
use crate::dialect::{CDATA, CLOSER_JUNK, Role, Tags};
use crate::json::{self, Json};
use crate::lex::{keys, mention};
use crate::scan;
use crate::schema::{Kinds, Tool};

#[derive(Debug, Clone, Copy)]
enum Expect {
    Parameter,
    /// The part of the opening tag with this number, counting the key as one.
    Header(usize),
    Value,
    Cdata,
    /// The key in the closer that begins here.
    CloserKey(usize),
    /// What follows the closer that begins here.
    Successor(usize),
}

#[derive(Debug, Clone)]
pub(super) struct Tagged {
    tags: &'static Tags,
    /// The marker after the last parameter.
    terminator: &'static str,
    expect: Expect,
    key: String,
    /// The nested tags that are open in the value.
    depth: usize,
    kinds: Kinds,
    is_string: Option<bool>,
    value_at: usize,
    /// How much of the value is in the JSON already.
    copied: usize,
}

impl Tagged {
    pub fn new(tags: &'static Tags, terminator: &'static str) -> Self {
        Self {
            tags,
            terminator,
            expect: Expect::Parameter,
            key: String::new(),
            depth: 0,
            kinds: Kinds::ANY,
            is_string: None,
            value_at: 0,
            copied: 0,
        }
    }

    pub fn is_in_value(&self) -> bool {
        matches!(self.expect, Expect::Value | Expect::Cdata)
    }

    pub fn read(&mut self, cursor: &mut Cursor, call: &mut Call, context: Context) -> Read {
        loop {
            self.expect = match self.expect {
                Expect::Value => self.value(cursor, call, context)?,
                Expect::Parameter => {
                    cursor.peek()?;
                    if cursor.sees(self.terminator)? {
                        call.json.push_str(if call.json.is_empty() { "{}" } else { "}" });
                        return Ok(());
                    }
                    cursor.sees(self.tags.opener())?.then_some(Expect::Header(0)).ok_or(Halt::Broken)?
                }
                Expect::Cdata => self.cdata(cursor, call, context)?,
                Expect::CloserKey(closer_at) if cursor.eat(&format!("{}>", self.key))? => {
                    Expect::Successor(closer_at)
                }
                Expect::CloserKey(_) => return Err(Halt::Broken),
                Expect::Header(step) => self.header(step, cursor, call, context)?,
                Expect::Successor(closer_at) => self.successor(closer_at, cursor, call, context)?,
            };
        }
    }

    fn header(
        &mut self,
        step: usize,
        cursor: &mut Cursor,
        call: &mut Call,
        context: Context,
    ) -> Read<Expect> {
        let Tags { before_key, after_key, .. } = self.tags;
        if step == before_key.len() {
            self.key(cursor, call, context)?;
        } else if let Some(&part) =
            before_key.get(step).or_else(|| after_key.get(step - before_key.len() - 1))
        {
            self.is_string = cursor.pass(part)?.map(|word| word == 0).or(self.is_string);
        } else {
            for end in self.tags.header_ends() {
                if cursor.sees(end)? {
                    return Err(Halt::Broken);
                }
            }
            if self.tags.framed && (self.kinds.overlaps(Kinds::STRING) || cursor.sees(">")?) {
                // Only what follows any spaces shows whether they stand before the framing newline.
                let window = cursor.ahead.from(cursor.at).window();
                let next = window.run(0, |byte| b"> \t\r".contains(&byte))?;
                if raw::before_framing(&window.text[..window.text.ceil_char_boundary(next + 1)]) > 0 {
                    return Err(Halt::Broken);
                }
            }
            let is_cdata = self.tags.cdata && cursor.eat(CDATA.0)?;
            (self.value_at, self.copied) = (cursor.at, 0);
            if raw::is_surely_string(self.kinds, self.is_string) {
                call.is_unsettled |= !self.kinds.overlaps(Kinds::STRING);
                call.open_string();
            }
            return Ok(if is_cdata { Expect::Cdata } else { Expect::Value });
        }
        Ok(Expect::Header(step + 1))
    }

    fn key(&mut self, cursor: &mut Cursor, call: &mut Call, context: Context) -> Read {
        let written = cursor.short_run(|byte| self.tags.is_key(byte))?;
        let key = if self.tags.escapes_keys { raw::unescape_key(written) } else { written.to_owned() };
        // An odd key may be a tag that lost its end and ran into the value.
        let is_odd = written.contains(['"', '\'', '=', '>']) || key.starts_with('/') || key.trim() != key;
        let is_declared = call.tool(context).is_some_and(|tool| tool.declares(&key));
        let is_unknown_key = call.is_unknown_key(&key, context);
        if is_odd && !is_declared || is_unknown_key && key.contains(' ') {
            return Err(Halt::Broken);
        }
        (self.kinds, self.is_string) = (call.shape_of(&key, context).kinds(), None);
        call.is_unsettled |= is_unknown_key;
        call.json.push(if call.json.is_empty() { '{' } else { ',' });
        json::write_string(&key, &mut call.json);
        call.json.push(':');
        self.key = key;
        Ok(())
    }

    fn value(&mut self, cursor: &mut Cursor, call: &mut Call, context: Context) -> Read<Expect> {
        let found = self.find_closer(cursor, context);
        if context.streams && raw::is_surely_string(self.kinds, self.is_string) {
            self.copy_ahead(&cursor.ahead.text[self.value_at..cursor.at], call);
        }
        let closer_at = found.map(|()| cursor.at)?;
        cursor.at += self.tags.closer.len();
        Ok(if self.tags.elements { Expect::CloserKey(closer_at) } else { Expect::Successor(closer_at) })
    }

    fn cdata(&mut self, cursor: &mut Cursor, call: &mut Call, context: Context) -> Read<Expect> {
        let end = [CDATA.1, self.tags.closer].concat();
        let Some(len) = cursor.rest().find(&end) else {
            cursor.at = cursor
                .ahead
                .text
                .floor_char_boundary(cursor.ahead.text.len().saturating_sub(end.len()))
                .max(cursor.at);
            if context.streams && raw::is_surely_string(self.kinds, self.is_string) {
                self.copy_ahead(&cursor.ahead.text[self.value_at..cursor.at], call);
            }
            return Err(cursor.ran_out());
        };
        let value = &cursor.ahead.text[self.value_at..cursor.at + len];
        cursor.at += len + end.len();
        self.write(value, call, context)
    }

    fn find_closer(&mut self, cursor: &mut Cursor, context: Context) -> Read {
        let (start, text) = (cursor.at, cursor.ahead.text);
        let mut from = start;
        while let Some(lead) = context.syntax.markers.next_lead(text, from) {
            (cursor.at, from) = (lead, context.syntax.starts.after(text, from, lead));
            let is_talked_about = || mention::leads_in(&cursor.ahead.text[self.value_at..cursor.at]);
            match context.syntax.markers.at(cursor.ahead, cursor.at)? {
                Some(marker) if marker.text == self.tags.closer && self.depth == 0 => return Ok(()),
                Some(marker)
                    if self.tags.elements
                        && self.kinds != Kinds::STRING
                        && matches!(marker.role, Role::ValueOpen | Role::ValueClose) =>
                {
                    self.depth = if marker.role == Role::ValueOpen { self.depth + 1 } else { self.depth - 1 };
                    from = lead + marker.len();
                }
                Some(marker) if marker.role.is_opener() => return Err(Halt::Broken),
                Some(marker)
                    if (marker.role.ends_call()
                        || matches!(marker.role, Role::ValueClose | Role::KeyClose))
                        && !is_talked_about() =>
                {
                    return Err(Halt::Broken);
                }
                _ if cursor.sees(CLOSER_JUNK)?
                    && (self.tags.framed || !cursor.ahead.has(cursor.at + 2, self.tags.closer)?) =>
                {
                    return Err(Halt::Broken);
                }
                _ => {}
            }
        }
        cursor.at = text.len();
        Err(cursor.ran_out())
    }

    /// Copies the part of an unfinished string that cannot be framing.
    fn copy_ahead(&mut self, so_far: &str, call: &mut Call) {
        let start = if self.tags.framed { raw::framing(so_far).len() } else { 0 };
        let text = &so_far[start..];
        let text = text.strip_suffix('\n').unwrap_or(text);
        let text = text.strip_suffix('\r').unwrap_or(text);
        if text.len() > self.copied {
            json::write_escaped(&text[self.copied..], &mut call.json);
            self.copied = text.len();
            call.settle();
        }
    }

    fn successor(
        &mut self,
        closer_at: usize,
        cursor: &mut Cursor,
        call: &mut Call,
        context: Context,
    ) -> Read<Expect> {
        let next = cursor.peek()?;
        let text = cursor.ahead.text;
        if !cursor.sees(self.tags.opener())? && !cursor.sees(self.terminator)? {
            let is_talked_about = match &text[closer_at + self.tags.closer.len()..cursor.at] {
                "" => mention::SIGNS_AFTER.as_bytes().contains(&next),
                gap => gap == " " && next != b'<',
            };
            let is_talked_about = is_talked_about && mention::leads_in(&text[self.value_at..closer_at]);
            return if is_talked_about { Ok(Expect::Value) } else { Err(Halt::Broken) };
        }
        let value = &text[self.value_at..closer_at];
        if self.may_hold_markup(value, call, context) {
            return Err(Halt::Broken);
        }
        if self.tags.framed && context.is_guessed {
            call.frames.note(value);
        }
        if call.frames.are_doubtful() {
            return Err(Halt::Broken);
        }
        let value = if self.tags.framed { raw::unframe(value) } else { value };
        if raw::echoes_its_tags(&text[..scan::span_in(text, value).start], value, self.tags) {
            return Err(Halt::Broken);
        }
        self.write(value, call, context)
    }

    /// Whether a value holds what may be left of its own closer, or of the next parameter's tag.
    fn may_hold_markup(&self, value: &str, call: &Call, context: Context) -> bool {
        let words = &context.syntax.words;
        if words.own_frame().is_some_and(|frame| value.ends_with(frame.close)) {
            return true;
        }
        if self.tags.framed && raw::has_stray_frame(value, context.syntax) {
            return true;
        }
        if self.tags.elements || !value.contains('>') {
            return false;
        }
        let holds_header =
            |tool: &Tool| tool.shape().keys().any(|key| keys::holds_tag(value, key, false, words));
        raw::ends_in_other_closer(value, &self.key, words)
            || raw::holds_misspelt_header(value, words)
            || raw::holds_unended_closer(value, self.tags.closer)
            || call.tool(context).is_some_and(holds_header)
    }

    fn write(&self, value: &str, call: &mut Call, context: Context) -> Read<Expect> {
        if self.tags.holds_own_piece(value) {
            return Err(Halt::Broken);
        }
        if raw::is_surely_string(self.kinds, self.is_string) {
            json::write_escaped(&value[self.copied..], &mut call.json);
            call.settle();
            call.close_string();
        } else {
            let typed = raw::value(value, &call.shape_of(&self.key, context), self.is_string, context.syntax);
            let fits = self.kinds.overlaps(Kinds::of(&typed));
            if !fits && matches!(typed, Json::String(_)) && raw::is_too_deep(value) {
                return Err(Halt::TooDeep);
            }
            let has_unread_tags =
                self.tags.elements && matches!(typed, Json::String(_)) && value.contains(self.tags.opener());
            if !fits && (has_unread_tags || raw::is_left_open(value)) {
                return Err(Halt::Broken);
            }
            call.is_unsettled |= !fits;
            typed.write(&mut call.json);
        }
        Ok(Expect::Parameter)
    }
}
