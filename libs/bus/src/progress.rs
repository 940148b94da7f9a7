//! How far each stream on disk is known to have come.
//!
//! After a full disk, NATS 2.10 can call a server current that lacks acknowledged messages, and later elect it. Reading
//! from it would bring back old records, such as a run that is yet to be applied, and writing to it would fork the stream.

use std::collections::HashMap;

use async_nats::jetstream::stream::Info;

use crate::{Error, Stream, unavailable};

/// If a stream was asked for twice at once, its servers may differ by some seconds on when it was made.
const SAME_BIRTH_SECONDS: u64 = 60;

#[derive(Default)]
pub(crate) struct Progress(HashMap<&'static str, Mark>);

#[derive(Clone, Copy)]
pub(crate) struct Mark {
    /// A restore makes the stream anew, and its sequences may then begin lower.
    created: i64,
    sequence: u64,
}

impl Mark {
    pub fn of(info: &Info) -> Self {
        Self { created: info.created.unix_timestamp(), sequence: info.state.last_sequence }
    }

    pub fn at(self, sequence: u64) -> Self {
        Self { sequence, ..self }
    }

    pub fn covers(self, sequence: u64) -> bool {
        sequence <= self.sequence
    }

    /// How many of the messages up to `earlier` this lacks.
    pub fn short_of(self, earlier: Mark) -> u64 {
        let is_same_stream = self.created.abs_diff(earlier.created) < SAME_BIRTH_SECONDS;
        if is_same_stream { earlier.sequence.saturating_sub(self.sequence) } else { 0 }
    }
}

impl Progress {
    pub fn mark(&self, stream: Stream) -> Option<Mark> {
        self.0.get(stream.name()).copied()
    }

    pub fn forget(&mut self, stream: Stream) {
        self.0.remove(stream.name());
    }

    pub fn advance(&mut self, stream: Stream, mark: Mark) {
        if !stream.in_memory() && self.mark(stream).is_none_or(|earlier| mark.short_of(earlier) == 0) {
            self.0.insert(stream.name(), mark);
        }
    }
}

pub(crate) fn has_lost(stream: Stream, leader: &str, count: u64) -> Error {
    unavailable("use", stream.name())(format!(
        "its leader {leader} lacks the last {count} acknowledged messages; if that lasts, stop that server, and start it \
         with an empty store while both others are up"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_goes_back_only_with_a_new_stream() {
        let (mut progress, old, new) =
            (Progress::default(), Mark { created: 1, sequence: 7 }, Mark { created: 1000, sequence: 3 });
        progress.advance(Stream::State, old);
        progress.advance(Stream::State, old.at(5));
        assert_eq!(old.at(4).short_of(progress.mark(Stream::State).unwrap()), 3);
        assert_eq!(Mark { created: 3, sequence: 6 }.short_of(old), 1);
        assert_eq!(new.short_of(old), 0);
        assert!(old.covers(7) && !old.covers(8));

        progress.advance(Stream::State, new);
        assert_eq!(new.at(2).short_of(progress.mark(Stream::State).unwrap()), 1);
    }

    #[test]
    fn a_stream_in_memory_may_lose_messages() {
        let mut progress = Progress::default();
        progress.advance(Stream::Reports, Mark { created: 1, sequence: 7 });
        assert!(progress.mark(Stream::Reports).is_none());
    }
}
