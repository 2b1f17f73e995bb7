//! From bytes and token ids to text.

use std::sync::Arc;

use crate::Error;

/// The bytes of each token id. Prepare it once; clones share it, also between threads.
#[derive(Debug, Clone)]
pub struct Vocabulary(Arc<Pieces>);

#[derive(Debug)]
struct Pieces {
    bytes: Vec<u8>,
    /// Piece `id` is `bytes[bounds[id]..bounds[id + 1]]`.
    bounds: Vec<usize>,
    visibility: Vec<Visibility>,
}

/// Whether a token may reach content or reasoning.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Visibility {
    Shown,
    /// Shown only if the dialect's markup uses it.
    Special,
    Hidden,
}

impl Vocabulary {
    /// Takes the bytes of each token, in the order of their ids.
    ///
    /// The `hidden` ids never reach content or reasoning, and still act as structure. With `None`, they
    /// are those of the `special` ids that the parser's dialect has no use for.
    ///
    /// # Errors
    /// [`Error::UnknownToken`] if `special` or `hidden` holds an id that has no piece.
    pub fn new(
        pieces: impl IntoIterator<Item = impl AsRef<[u8]>>,
        special: &[u32],
        hidden: Option<&[u32]>,
    ) -> Result<Self, Error> {
        let (mut bytes, mut bounds) = (Vec::new(), vec![0]);
        for piece in pieces {
            bytes.extend_from_slice(piece.as_ref());
            bounds.push(bytes.len());
        }
        let size = bounds.len() - 1;
        let mut visibility = vec![Visibility::Shown; size];
        let of_special = if hidden.is_some() { Visibility::Shown } else { Visibility::Special };
        for (ids, mark) in [(special, of_special), (hidden.unwrap_or_default(), Visibility::Hidden)] {
            for &id in ids {
                *visibility.get_mut(id as usize).ok_or(Error::UnknownToken { id, size })? = mark;
            }
        }
        Ok(Self(Arc::new(Pieces { bytes, bounds, visibility })))
    }

    /// The number of tokens.
    #[must_use]
    pub fn len(&self) -> usize {
        self.0.visibility.len()
    }

    /// Whether there are no tokens.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn check(&self, ids: &[u32]) -> Result<(), Error> {
        let size = self.len();
        ids.iter()
            .find(|&&id| id as usize >= size)
            .map_or(Ok(()), |&id| Err(Error::UnknownToken { id, size }))
    }

    /// Looks up an id that has passed [`Self::check`].
    pub(crate) fn token(&self, id: u32) -> (&[u8], Visibility) {
        let (pieces, id) = (&*self.0, id as usize);
        (&pieces.bytes[pieces.bounds[id]..pieces.bounds[id + 1]], pieces.visibility[id])
    }
}

/// Decodes UTF-8 that arrives in pieces, exactly as `String::from_utf8_lossy` decodes the whole.
#[derive(Debug, Default)]
pub(crate) struct Decoder {
    /// The start of a character whose end has not arrived.
    carry: Vec<u8>,
}

impl Decoder {
    pub fn decode(&mut self, bytes: &[u8], mut sink: impl FnMut(&str)) {
        if self.carry.is_empty()
            && let Ok(text) = str::from_utf8(bytes)
        {
            return sink(text);
        }
        self.carry.extend_from_slice(bytes);
        let last = self.carry.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let may_continue = str::from_utf8(last).is_err_and(|error| error.error_len().is_none());
        let complete = self.carry.len() - if may_continue { last.len() } else { 0 };
        sink(&String::from_utf8_lossy(&self.carry[..complete]));
        self.carry.drain(..complete);
    }

    /// Gives up on a half-written character.
    pub fn flush(&mut self, sink: impl FnOnce(&str)) {
        if !self.carry.is_empty() {
            self.carry.clear();
            sink("\u{fffd}");
        }
    }
}
