//! The second strategy: a call that is one slip away from well-formed.
//!
//! A slip is one piece of the markup dropped, doubled, swapped with its neighbour, or a wrong closer. Each
//! that could explain where the strict reader stopped is undone in turn. No value is changed or given an
//! end, and if two readings remain, neither is taken.

use std::ops::Range;

use super::markup::Markup;
use super::{Attempt, Setting, lenient};
use crate::dialect::{GEMMA_QUOTE, Marker, Role, Syntax};
use crate::json::{self, Json};
use crate::read::{CallReader, Context, Halt};
use crate::scan::{self, Ahead};
use crate::{Code, Issue, ToolCall};

/// How far before the reader's stop a slip may lie.
const REACH: usize = 40;
/// How much of the output is copied. A call must end well within it.
const WINDOW: usize = 128 << 10;
const BRACKETS: [&str; 3] = ["}", "]", ")"];

struct Slip {
    at: Range<usize>,
    undone: String,
    /// Whether the reading only counts against others. Where a closer belongs is for the lenient reader.
    is_veto: bool,
}

struct Reading {
    attempts: Vec<Attempt>,
    is_veto: bool,
}

impl Reading {
    fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.attempts.iter().filter_map(|attempt| attempt.outcome.as_ref().ok())
    }

    fn end(&self) -> usize {
        self.attempts.last().map_or(0, |attempt| attempt.span.end)
    }

    fn agrees_with(&self, other: &Self) -> bool {
        let meaning = |call: &ToolCall| (call.name.clone(), call.arguments_json.clone());
        self.calls().map(meaning).eq(other.calls().map(meaning))
    }

    /// The sum of `fault` over the values at all depths.
    fn count(&self, fault: &impl Fn(&Json) -> usize) -> usize {
        fn count(value: &Json, fault: &impl Fn(&Json) -> usize) -> usize {
            fault(value) + value.children().map(|child| count(child, fault)).sum::<usize>()
        }
        let arguments = self.calls().filter_map(|call| Json::parse(&call.arguments_json));
        arguments.map(|arguments| count(&arguments, fault)).sum()
    }

    fn odd_quotes(&self) -> usize {
        self.count(&|value| value.as_str().map_or(0, |text| text.matches('"').count() % 2))
    }

    /// How often the reading leaves in a value what looks like a piece of the markup around it.
    fn loose_ends(&self, syntax: &Syntax) -> usize {
        let pieces = || syntax.pieces.iter().filter(|piece| syntax.tags().is_some() && **piece != "\"");
        let at_edges = |text: &str| {
            let ends = |piece: &&str| text.strip_suffix(piece).is_some_and(|before| !before.ends_with(' '));
            usize::from(pieces().any(ends)) + usize::from(text.starts_with('>') || text.starts_with("<|"))
        };
        self.odd_quotes() + self.count(&|value| value.as_str().map_or(0, at_edges))
    }
}

/// Weighs the lenient reader's `attempts` against the readings that undo one slip.
pub(super) fn weigh(text: &str, setting: Setting, attempts: Vec<Attempt>) -> Vec<Attempt> {
    let (lenient, syntax) = (Reading { attempts, is_veto: false }, setting.syntax);
    let is_rescued = lenient.calls().count() == lenient.attempts.len();
    if setting.flaw.is_some() || is_rescued && lenient.attempts.iter().all(|attempt| attempt.is_sound) {
        return lenient.attempts;
    }
    let mut rivals = Search::new(text, setting).map(Search::readings).unwrap_or_default();
    rivals.retain(|rival| {
        let next = syntax.markers.at(Ahead::whole(text[rival.end()..].trim_start()), 0).ok().flatten();
        let is_outer = |role| matches!(role, Role::CallOpen | Role::SectionClose | Role::End);
        next.map_or(rival.end() >= lenient.end(), |marker| is_outer(marker.role))
    });
    let is_no_news = |rival: &Reading| is_rescued && rival.agrees_with(&lenient);
    let window = &text[..text.floor_char_boundary(WINDOW)];
    rivals.retain(|rival| {
        is_no_news(rival) || rival.count(&|value| usize::from(!was_written(value, window))) == 0
    });
    if rivals.iter().all(is_no_news) {
        return lenient.attempts;
    }
    let mut tidiest: Vec<_> = is_rescued.then_some(&lenient).into_iter().chain(&rivals).collect();
    let least = tidiest.iter().map(|reading| reading.loose_ends(syntax)).min();
    tidiest.retain(|reading| Some(reading.loose_ends(syntax)) == least);
    match tidiest.iter().find(|reading| !reading.is_veto) {
        Some(only) if tidiest.iter().all(|reading| reading.agrees_with(only)) => only.attempts.clone(),
        _ => lenient.attempts.into_iter().map(refused).collect(),
    }
}

fn refused(attempt: Attempt) -> Attempt {
    let may_stay = attempt.is_sound || attempt.outcome.is_err();
    if may_stay {
        attempt
    } else {
        Attempt { outcome: Err(vec![Issue::from(Code::AmbiguousReading)]), ..attempt }
    }
}

struct Search<'a> {
    text: &'a str,
    is_whole: bool,
    setting: Setting<'a>,
    context: Context<'a>,
    /// Where the call begins, after any opener of a section.
    start: usize,
    /// Where a slip may begin.
    suspect: Range<usize>,
    /// A reader that has come as far as `suspect`.
    reader: CallReader,
    edited: String,
}

impl<'a> Search<'a> {
    fn new(whole: &'a str, setting: Setting<'a>) -> Option<Self> {
        let (text, syntax) = (&whole[..whole.floor_char_boundary(WINDOW)], setting.syntax);
        let context = Context { syntax, tools: Some(setting.gate.tools.as_ref()?), streams: false };
        let opener = syntax.markers.at(Ahead::whole(text), 0).ok()?;
        let section = opener.filter(|marker| marker.role == Role::SectionOpen);
        let start = scan::skip_blank(text, section.map_or(0, Marker::len));
        let read = |reader: &mut CallReader, end| {
            reader.read(Ahead { text: &text[start..end], is_final: false }, context)
        };
        let mut reader = CallReader::default();
        if read(&mut reader, text.len()) != Err(Halt::Broken) || !setting.fuel.may_search() {
            return None;
        }
        let stop = start + reader.furthest();
        let from = text.floor_char_boundary(stop.saturating_sub(REACH)).max(start);
        let mut reader = CallReader::default();
        read(&mut reader, from).err().filter(|halt| *halt == Halt::More)?;
        reader.forget_arguments();
        let suspect = from..text.len().min(stop + REACH);
        let (is_whole, edited) = (text.len() == whole.len(), text[..from].to_owned());
        Some(Self { text, is_whole, setting, context, start, suspect, reader, edited })
    }

    fn readings(mut self) -> Vec<Reading> {
        let (text, mut readings) = (self.text, Vec::new());
        for at in self.suspect.clone().filter(|&at| text.is_char_boundary(at)) {
            let before = Ahead { text: &text[self.start..at], is_final: false };
            if self.reader.read(before, self.context) != Err(Halt::More) {
                break;
            }
            readings.extend(self.slips(at).into_iter().filter_map(|slip| self.undo(&slip)));
        }
        readings
    }

    fn slips(&self, at: usize) -> Vec<Slip> {
        let pieces = || self.setting.syntax.pieces.iter().copied();
        let rest = &self.text[at..];
        let slip = |len: usize, undone: String| Slip { at: at..at + len, undone, is_veto: false };
        let mut slips = self.dropped(at);
        for piece in pieces() {
            slips.extend(self.stands_for(piece, at).map(|len| slip(len, piece.to_owned())));
            let Some(after) = rest.strip_prefix(piece) else { continue };
            for next in pieces().filter(|next| after.starts_with(next)) {
                let undone = if next == piece { piece.to_owned() } else { [next, piece].concat() };
                slips.push(slip(piece.len() + next.len(), undone));
            }
        }
        slips
    }

    /// The pieces that may have been dropped at `at`.
    fn dropped(&self, at: usize) -> Vec<Slip> {
        let (syntax, (before, rest)) = (self.setting.syntax, self.text.split_at(at));
        let splits_word = before.ends_with(char::is_alphanumeric) && rest.starts_with(char::is_alphanumeric);
        let is_at_piece =
            syntax.pieces.iter().any(|piece| before.ends_with(piece) || rest.starts_with(piece));
        if scan::all_blank(rest) || !is_at_piece && (splits_word || self.reader.is_in_value()) {
            return Vec::new();
        }
        let closer = syntax.tags().map_or("", |tags| tags.closer);
        // What stands before a closer that lacks its start may be a misspelling of that start.
        let leaves_ruin = |piece: &str| {
            closer.starts_with(piece) && before.trim_end_matches(' ').ends_with(['<', '/', '\\', '|'])
        };
        let pieces = syntax.pieces.iter().filter(|piece| **piece != closer && !leaves_ruin(piece));
        let slip = |piece: &&str| Slip {
            at: at..at,
            undone: (*piece).to_owned(),
            is_veto: BRACKETS.contains(piece),
        };
        pieces.map(slip).collect()
    }

    /// The length of a wrong closer at `at` that may stand for `piece`.
    fn stands_for(&self, piece: &str, at: usize) -> Option<usize> {
        let rest = &self.text[at..self.text.floor_char_boundary(at + REACH)];
        if BRACKETS.contains(&piece) {
            return (rest.starts_with(['}', ']', ')']) && !rest.starts_with(piece)).then_some(1);
        }
        if piece == "</" && self.text[..at].ends_with('\n') && self.setting.syntax.tags()?.framed {
            return Some(scan::run(rest, 0, |byte| b"</\\".contains(&byte)))
                .filter(|len| (1..=2).contains(len));
        }
        let may_close = piece.starts_with("</") && piece.ends_with('>') && !self.reader.is_in_value();
        let is_closer = may_close && Markup::at(rest, 0, self.setting.syntax)?.closes_markup();
        Some(rest.find('>').filter(|_| is_closer)? + 1)
    }

    /// Puts the text with `slip` undone in `edited`, up to `end`.
    fn edit(&mut self, slip: &Slip, end: usize) {
        self.edited.truncate(self.suspect.start);
        let (before, after) = (&self.text[self.suspect.start..slip.at.start], &self.text[slip.at.end..end]);
        self.edited.extend([before, &slip.undone, after]);
    }

    fn undo(&mut self, slip: &Slip) -> Option<Reading> {
        let (mut reader, was_in_value) = (self.reader.clone(), self.reader.is_in_string_value());
        let mut read_to = |this: &mut Self, end: usize| {
            this.edit(slip, end);
            let is_final = end == this.text.len();
            let read = reader.read(Ahead { text: &this.edited[this.start..], is_final }, this.context);
            matches!(read, Ok(()) | Err(Halt::More)).then(|| reader.is_in_string_value())
        };
        let is_in_value = read_to(self, slip.at.end)?;
        if ["\"", "'", GEMMA_QUOTE].contains(&slip.undone.as_str()) && (was_in_value || is_in_value) {
            // A value gets no quote, and loses one only where a quotation could not begin or be meant.
            let may_be_text = self.text[..slip.at.start].ends_with(|last: char| " ([{=+\\".contains(last));
            if slip.at.is_empty() || was_in_value && may_be_text {
                return None;
            }
        }
        if was_in_value && is_in_value && !self.mends_closer(slip) {
            return None;
        }
        read_to(self, self.text.floor_char_boundary(self.suspect.end + REACH).max(slip.at.end))?;
        read_to(self, self.text.len())?;
        let ends_header = [">", "<|sep|>"].contains(&slip.undone.as_str());
        // Whether the text after a tag without its end is all value is for the lenient reader to say.
        let is_veto = slip.is_veto || slip.at.is_empty() && !was_in_value && ends_header;
        self.judge(slip)
            .map(|reading| Reading { is_veto, ..reading })
            .filter(|reading| slip.undone != "\"" || slip.at.is_empty() || reading.odd_quotes() == 0)
    }

    /// Whether the pieces that are put back lie in the closer of a raw value.
    fn mends_closer(&self, slip: &Slip) -> bool {
        let closer = self.setting.syntax.tags().map_or("", |tags| tags.closer);
        closer.match_indices(&slip.undone).any(|(at, piece)| {
            self.text[..slip.at.start].ends_with(&closer[..at])
                && self.text[slip.at.end..].starts_with(&closer[at + piece.len()..])
        })
    }

    /// Takes the edited text through the gate.
    fn judge(&self, slip: &Slip) -> Option<Reading> {
        let mut attempts =
            lenient(&self.edited, Setting { flaw: Some(Code::MalformedMarkup), ..self.setting });
        let original =
            |at: usize| if at > slip.at.start { at + slip.at.len() - slip.undone.len().min(at) } else { at };
        let end = attempts.last()?.span.end;
        if end < slip.at.start + slip.undone.len() || !self.is_whole && end > WINDOW / 2 {
            return None;
        }
        for attempt in &mut attempts {
            attempt.outcome.as_ref().ok()?;
            attempt.span = original(attempt.span.start)..original(attempt.span.end);
            self.text.get(attempt.span.clone()).filter(|raw| !raw.is_empty())?;
        }
        Some(Reading { attempts, is_veto: false })
    }
}

fn was_written(value: &Json, output: &str) -> bool {
    let (Json::String(text) | Json::Number(text)) = value else { return true };
    let mut escaped = String::new();
    json::write_escaped(text, &mut escaped);
    let single_quoted = || escaped.replace("\\\"", "\"").replace('\'', "\\'");
    // A long text is dear to search for, and its end mostly rules it out.
    let occurs = |text: &str| {
        output.contains(&text[text.floor_char_boundary(text.len().saturating_sub(32))..])
            && output.contains(text)
    };
    occurs(text) || occurs(&escaped) || occurs(&single_quoted())
}
