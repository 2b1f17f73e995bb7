//! Events that outlive the parser that gave them, since going back replaces the parser.

use super::Guide;
use crate::{Event, Issue, Rejected, ToolCall, ToolCallDelta};

#[derive(Debug, Clone)]
pub(super) enum Told {
    Content(String),
    Reasoning(String),
    Call(ToolCall),
    Delta(ToolCallDelta),
    Rejected(Rejected),
    Stalled(Issue),
}

impl Told {
    pub fn is_call(&self) -> bool {
        matches!(self, Self::Call(_))
    }

    pub fn is_delta(&self) -> bool {
        matches!(self, Self::Delta(_))
    }

    pub fn is_content(&self) -> bool {
        matches!(self, Self::Content(_))
    }

    /// Whether a client that has seen this would notice if it were taken back.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Content(_) | Self::Reasoning(_) | Self::Call(_))
    }

    pub fn as_event(&self) -> Event<'_> {
        match self {
            Self::Content(text) => Event::Content(text),
            Self::Reasoning(text) => Event::Reasoning(text),
            Self::Call(call) => Event::ToolCall(call),
            Self::Delta(delta) => Event::ToolCallDelta(delta),
            Self::Rejected(region) => Event::Rejected(region),
            Self::Stalled(issue) => Event::Stalled(issue),
        }
    }
}

impl From<Event<'_>> for Told {
    fn from(event: Event<'_>) -> Self {
        match event {
            Event::Content(text) => Self::Content(text.to_owned()),
            Event::Reasoning(text) => Self::Reasoning(text.to_owned()),
            Event::ToolCall(call) => Self::Call(call.clone()),
            Event::ToolCallDelta(delta) => Self::Delta(delta.clone()),
            Event::Rejected(region) => Self::Rejected(region.clone()),
            Event::Stalled(issue) => Self::Stalled(issue.clone()),
        }
    }
}

impl Guide {
    /// Gives `events` to the client, without content that it has already, and up to any stop.
    pub(super) fn tell(&mut self, mut events: Vec<Told>) {
        for event in &mut events {
            if let Told::Content(text) = event {
                let sent = std::mem::take(&mut self.progress.sent_early);
                if text.starts_with(&sent) {
                    text.drain(..sent.len());
                }
                self.progress.content_len += text.len();
            }
        }
        events.retain(|event| !matches!(event, Told::Content(text) if text.is_empty()));
        self.stops.filter(events, &mut self.told);
    }
}
