//! Joining a stream's small pieces of text while nobody is watching them come.
//!
//! rig parses each event several times over, which is most of the CPU that a call takes. A run of events that
//! each add only a few characters to one string means the same as a single event that has them all.

use bytes::Bytes;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

/// Past this, what is held is passed on, so that the limits on a reply still see it grow.
const MOST_HELD_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(super) struct Joiner {
    /// Whether each piece must be passed on as it comes.
    pub(super) is_watched: bool,
    /// Whether more than blanks has been held since this was last taken.
    pub(super) has_held_content: bool,
    held: Option<Held>,
}

/// The first event of a run, cut where its string ends.
struct Held {
    target: Target,
    head: Vec<u8>,
    tail: Bytes,
    /// The lines since the run's last piece that hold no data.
    after: Vec<Bytes>,
}

/// The string of the reply that a piece adds to: the piece's field, and the index of its block or its call.
type Target = (&'static str, u64);

impl Joiner {
    /// Takes a line, and gives those that are now to be passed on.
    pub(super) fn push(&mut self, line: Bytes) -> Vec<Bytes> {
        let data = line.strip_prefix(b"data:");
        let may_hold = !self.is_watched && line.len() < MOST_HELD_BYTES;
        let piece = data.filter(|_| may_hold).and_then(|data| piece_of(str::from_utf8(data).ok()?));
        self.has_held_content |= piece.is_some_and(|(_, text)| !is_blank(text));
        match (&mut self.held, piece) {
            (Some(held), None) if may_hold && data.is_none() && held.after.len() < 8 => {
                held.after.push(line);
                Vec::new()
            }
            (Some(held), Some((target, text)))
                if held.target == target && held.head.len() < MOST_HELD_BYTES =>
            {
                held.head.extend_from_slice(text.as_bytes());
                held.after.clear();
                Vec::new()
            }
            (_, Some((target, text))) => {
                let cut = text.as_ptr().addr() - line.as_ptr().addr() + text.len();
                let (head, tail) = (line.slice(..cut).to_vec(), line.slice(cut..));
                let passed = self.flush();
                self.held = Some(Held { target, head, tail, after: Vec::new() });
                passed
            }
            (_, None) => self.flush().into_iter().chain([line]).collect(),
        }
    }

    /// Gives up all that is held.
    pub(super) fn flush(&mut self) -> Vec<Bytes> {
        let Some(Held { mut head, tail, after, .. }) = self.held.take() else { return Vec::new() };
        head.extend_from_slice(&tail);
        [head.into()].into_iter().chain(after).collect()
    }
}

/// For the inside of a JSON string.
fn is_blank(escaped: &str) -> bool {
    escaped.split('\\').all(|part| matches!(part.trim_end(), "" | "n" | "r" | "t"))
}

/// The string that an event adds to, and the characters as JSON writes them, if it does nothing else.
fn piece_of(data: &str) -> Option<(Target, &str)> {
    let event: Event<'_> = serde_json::from_str(data).ok()?;
    let (delta, mut index) = match (event.choices, event.delta) {
        (Some([choice]), None) if choice.index == 0 => (choice.delta, 0),
        (None, Some(delta)) if event.kind == Some("content_block_delta") => (delta, event.index?),
        _ => return None,
    };
    let arguments = delta.tool_calls.map(|[call]| {
        index = call.index;
        call.function.arguments
    });
    let fields = [
        ("arguments", arguments),
        ("content", delta.content),
        ("reasoning_content", delta.reasoning_content),
        ("text", delta.text),
        ("thinking", delta.thinking),
        ("partial_json", delta.partial_json),
    ];
    let mut given = fields.into_iter().filter_map(|(field, value)| Some((field, value?.get())));
    let (field, quoted) = given.next().filter(|_| given.next().is_none())?;
    Some(((field, index), quoted.strip_prefix('"')?.strip_suffix('"')?))
}

/// An event of Chat Completions or of Anthropic's Messages. Any field that is not listed could mean something, so
/// it keeps the event from being joined. An `Option<()>` must be null.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "some fields are listed only to be allowed")]
struct Event<'a> {
    #[serde(borrow)]
    choices: Option<[Choice<'a>; 1]>,
    #[serde(rename = "type")]
    kind: Option<&'a str>,
    index: Option<u64>,
    delta: Option<Delta<'a>>,
    usage: Option<()>,
    id: Option<IgnoredAny>,
    object: Option<IgnoredAny>,
    created: Option<IgnoredAny>,
    model: Option<IgnoredAny>,
    provider: Option<IgnoredAny>,
    system_fingerprint: Option<IgnoredAny>,
    service_tier: Option<IgnoredAny>,
    obfuscation: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "some fields are listed only to be allowed")]
struct Choice<'a> {
    index: u64,
    #[serde(borrow)]
    delta: Delta<'a>,
    finish_reason: Option<()>,
    native_finish_reason: Option<()>,
    logprobs: Option<()>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "some fields are listed only to be allowed")]
struct Delta<'a> {
    #[serde(borrow)]
    tool_calls: Option<[CallPiece<'a>; 1]>,
    content: Option<&'a RawValue>,
    reasoning_content: Option<&'a RawValue>,
    text: Option<&'a RawValue>,
    thinking: Option<&'a RawValue>,
    partial_json: Option<&'a RawValue>,
    role: Option<IgnoredAny>,
    #[serde(rename = "type")]
    kind: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CallPiece<'a> {
    index: u64,
    #[serde(borrow)]
    function: Arguments<'a>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments<'a> {
    #[serde(borrow)]
    arguments: &'a RawValue,
}
