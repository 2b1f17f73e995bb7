//! Every limit that can change a result, apart from those of [`Policy`](crate::Policy) and of grammars.
//! `docs/limits.md` lists them, with what happens at each.

/// Levels of nesting in arguments. A deeper call is rejected with `too_deep`.
pub(crate) const MAX_DEPTH: usize = 128;
/// Bytes in a name, an id or a key. A longer one is not read as such.
pub(crate) const MAX_NAME: usize = 256;
/// Bytes in a tag with its attributes. A longer one is text.
pub(crate) const MAX_TAG: usize = 320;
/// Words, markers and marks before a broken call's arguments, or closers in a row after a value.
pub(crate) const MAX_PIECES: usize = 64;
/// Times that arguments may have been wrapped or encoded. More layers are refused.
pub(crate) const MAX_LAYERS: usize = 4;
/// Bytes on either side of the strict reader's stop in which a slip is looked for.
pub(crate) const SLIP_REACH: usize = 40;
/// Bytes of stray text between two pieces of markup. A call with more is refused.
pub(crate) const MAX_REMARK: usize = 200;
/// Bytes in a stray token that stands in the place of a piece of markup. A call with a longer one is refused.
pub(crate) const MAX_TOKEN: usize = 24;
/// Times that one call may have been begun again, and later calls among which a new start is looked for.
pub(crate) const MAX_RESTARTS: usize = 4;
/// Wide twins that are read as plain signs in one call. A call with more is refused.
pub(crate) const MAX_TWINS: usize = 64;
/// Bytes at a guessed edge of a value in which the remains of the missing marker are looked for.
pub(crate) const NEAR_EDGE: usize = 32;

/// Bytes in any text of a spec. A spec with a longer one is invalid.
pub(crate) const MAX_MARKER: usize = 128;
/// Misspelt forms of one marker. Further ones are not known.
pub(crate) const MAX_SPELLINGS: usize = 256;
/// Different specs that one process may be given. Each is kept for ever, and a further one is an error.
pub(crate) const MAX_SPECS: usize = 4096;

/// Bytes that the salvage may scan in any turn. Beyond its budget, calls are refused with `work_limit`.
pub(crate) const WORK_PER_TURN: usize = 8 << 20;
/// What each byte of held output adds to the budget.
pub(crate) const WORK_PER_BYTE: usize = 64;
/// What one search for slips costs. The budget has two more for each rescue that the policy allows.
pub(crate) const WORK_PER_SEARCH: usize = 1 << 16;

/// Bytes that a decision about prose looks ahead. This bounds both the delay and the rescanning.
pub(crate) const LOOK_AHEAD: usize = 200;
/// Bytes of content in which an XML closer looks for its opener. Without one it is debris.
pub(crate) const LOOK_BACK: usize = 2048;
/// Bytes in the jumbled pieces of a marker. A longer run is text.
pub(crate) const MAX_DEBRIS: usize = 64;
/// Bytes of a stray token in the place of an opener. A longer word is text.
pub(crate) const MAX_STRAY: usize = 24;
/// Problems that a turn lists, and mended values and keys that a call lists. Further debris is counted.
pub(crate) const MAX_NOTES: usize = 64;
/// Schema problems that one call lists.
pub(crate) const MAX_PROBLEMS: usize = 8;
/// Subschemas that may apply to one value. A schema with more is `unusable_schema`.
pub(crate) const MAX_SUBSCHEMAS: usize = 1024;
/// Tokens at the end of a prompt of ids that are looked at.
pub(crate) const PROMPT_TAIL_IDS: usize = 8192;

/// Characters of a call that may be written before `Guide::grammar` takes it over. After more, it has none.
pub(crate) const LONGEST_START: usize = 256;
/// Bytes at the start of an answer that a guide may hold back, to see whether they are a call without its opener.
pub(crate) const LONGEST_OPENING: usize = 2048;
/// Steps of a call whose chances a guide weighs, if the model has wavered. Any long text is unlikely as a whole.
pub(crate) const WEIGHED_STEPS: usize = 32;

/// Blank bytes in a row, where a call's structure should go on, that are a stall.
pub(crate) const BLANK_IN_CALL: usize = 256;
/// Blank bytes in a row, in content or reasoning, that are a stall.
pub(crate) const BLANK_IN_TEXT: usize = 1024;
/// Repetitions of one marker that are a stall.
pub(crate) const MARKER_LOOP: usize = 16;

/// Bytes in exact copies of a sentence or a block, in reasoning, that are a stall.
pub(crate) const LOOP_IN_REASONING: usize = 1024;
/// The same in content, outside code. An answer that is cut in error costs more than a thought.
pub(crate) const LOOP_IN_CONTENT: usize = 2048;
/// Bytes in exact copies of anything else, or in a call, that are a stall.
pub(crate) const RUNAWAY: usize = 32 << 10;
/// The same for a list of numbers. Real tables repeat one row for 270 KB.
pub(crate) const RUNAWAY_OF_NUMBERS: usize = 512 << 10;
/// Copies that any loop must have.
pub(crate) const LOOP_COPIES: usize = 4;
/// Bytes in the unit that a loop repeats. A longer one is not found.
pub(crate) const LONGEST_UNIT: usize = 4096;
/// Bytes at the end of a text whose last copy gives the unit. A repetition is counted from that copy.
pub(crate) const LOOP_SAMPLE: usize = 256;
/// Bytes between two looks for a loop in text.
pub(crate) const LOOK_IN_TEXT: usize = 512;
/// Bytes between two looks for a loop in a long call.
pub(crate) const LOOK_IN_CALL: usize = 4096;
