//! Finding a place in a stream without reading up to it.

use async_nats::jetstream::{message::StreamMessage, stream::RawMessageErrorKind};
use jiff::Timestamp;

use crate::{Bus, Entry, Error, Stream, streams::stored_at, unavailable};

impl Bus {
    /// The first message whose sequence is at least `sequence`.
    pub async fn first_from(&self, stream: Stream, sequence: u64) -> Result<Option<Entry>, Error> {
        Ok(self.message_from(stream, sequence).await?.map(Entry::from))
    }

    /// The sequence to watch after for all that was stored from `time` on.
    pub async fn sequence_before(&self, stream: Stream, time: Timestamp) -> Result<u64, Error> {
        let (mut low, mut high) = (0, self.last_sequence(stream).await?);
        while low < high {
            let middle = low + (high - low).div_ceil(2);
            match self.message_from(stream, middle).await? {
                Some(message) if message.time.unix_timestamp_nanos() < time.as_nanosecond() => low = middle,
                _ => high = middle - 1,
            }
        }
        Ok(low)
    }

    async fn message_from(&self, stream: Stream, sequence: u64) -> Result<Option<StreamMessage>, Error> {
        let name = stream.name();
        let handle = self.jetstream.get_stream_no_info(name).await.map_err(unavailable("read", name))?;
        let read = || async {
            match handle.get_first_raw_message_by_subject(">", sequence.max(1)).await {
                Ok(message) => Ok(Some(message)),
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
                Err(error) => Err(unavailable("read", name)(error)),
            }
        };
        self.read(stream, read).await
    }
}

impl From<StreamMessage> for Entry {
    fn from(StreamMessage { subject, sequence, payload, headers, time, .. }: StreamMessage) -> Self {
        Self { subject: subject.into_string(), sequence, payload, time: stored_at(time), headers: Some(headers) }
    }
}
