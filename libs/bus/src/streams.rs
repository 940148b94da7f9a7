//! Reading and writing single messages of a stream.

use std::time::{Duration, SystemTime};

use async_nats::{
    HeaderMap,
    jetstream::{
        context::PublishErrorKind,
        message::PublishMessage,
        response::Response,
        stream::{Info, LastRawMessageErrorKind},
    },
};
use bytes::Bytes;
use futures::TryStreamExt;
use tender_proto::{ids, trace::Trace};

use crate::{
    Bus, Error, Stream,
    cluster::sound_leader,
    connection::{headers, trace_of},
    unavailable,
};

#[derive(Clone, Debug)]
pub struct Entry {
    pub subject: String,
    pub sequence: u64,
    pub payload: Bytes,
    /// When NATS stored it, by its own clock.
    pub time: jiff::Timestamp,
    pub(crate) headers: Option<HeaderMap>,
}

impl Entry {
    pub fn trace(&self) -> Option<Trace> {
        trace_of(self.headers.as_ref())
    }

    pub fn header(&self, name: &'static str) -> Option<&str> {
        Some(self.headers.as_ref()?.get(name)?.as_str())
    }
}

/// A time that is out of range makes the message young.
pub(crate) fn stored_at(time: impl Into<SystemTime>) -> jiff::Timestamp {
    time.into().try_into().unwrap_or(jiff::Timestamp::MAX)
}

/// What must hold for a write to be stored.
#[derive(Clone, Copy, Debug)]
pub enum Expect {
    Nothing,
    /// The subject's last message has this sequence; 0 if it must have none.
    Subject(u64),
    /// The stream's last message has this sequence.
    Stream(u64),
}

impl Bus {
    /// Gives the message's sequence once NATS has stored it.
    pub async fn store(
        &self,
        stream: Stream,
        subject: &str,
        payload: Bytes,
        expect: Expect,
        trace: Option<&Trace>,
        extra_headers: &[(&'static str, &str)],
    ) -> Result<u64, Error> {
        let message = PublishMessage::build().payload(payload).headers(headers(trace));
        let message = extra_headers.iter().fold(message, |message, (name, value)| message.header(*name, *value));
        let message = match expect {
            Expect::Nothing => message,
            Expect::Subject(sequence) => message.expected_last_subject_sequence(sequence),
            Expect::Stream(sequence) => message.expected_last_sequence(sequence),
        };
        self.write(stream, self.send(stream, subject, message)).await
    }

    async fn send(&self, stream: Stream, subject: &str, message: PublishMessage) -> Result<u64, Error> {
        match async { self.jetstream.send_publish(subject.to_owned(), message).await?.await }.await {
            Ok(ack) => Ok(ack.sequence),
            Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => {
                Err(Error::Conflict { subject: subject.into() })
            }
            Err(error) => {
                if error.kind() == PublishErrorKind::StreamNotFound {
                    self.revive(stream).await?;
                }
                Err(unavailable("store", subject)(error))
            }
        }
    }

    /// The last message on `subject`, as the stream's leader has it.
    pub async fn last(&self, stream: Stream, subject: &str) -> Result<Option<Entry>, Error> {
        let handle = self.jetstream.get_stream_no_info(stream.name()).await.map_err(unavailable("read", subject))?;
        let read = || async {
            match handle.get_last_raw_message_by_subject(subject).await {
                Ok(message) => Ok(Some(message.into())),
                Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
                Err(error) => Err(unavailable("read", subject)(error)),
            }
        };
        self.read(stream, read).await
    }

    /// The first message on `subject` after this sequence.
    pub async fn next_on(&self, stream: Stream, subject: &str, after: u64) -> Result<Option<Entry>, Error> {
        let handle = self.jetstream.get_stream_no_info(stream.name()).await.map_err(unavailable("read", subject))?;
        let read = || async {
            match handle.get_first_raw_message_by_subject(subject, after + 1).await {
                Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
                found => Ok(Some(found.map_err(unavailable("read", subject))?.into())),
            }
        };
        self.read(stream, read).await
    }

    /// Removes one message, if it is still there. A purge would be quicker, but NATS 2.10 forgets one if it is killed.
    pub async fn remove(&self, stream: Stream, sequence: u64) -> Result<(), Error> {
        self.await_leader(stream).await?;
        let (name, request) = (stream.name(), serde_json::json!({"seq": sequence, "no_erase": true}));
        let answer = self.jetstream.request(format!("STREAM.MSG.DELETE.{name}"), &request).await;
        let answer: Response<serde_json::Value> = answer.map_err(unavailable("remove from", name))?;
        match answer {
            Response::Err { error }
                if self.first_from(stream, sequence).await?.is_some_and(|entry| entry.sequence == sequence) =>
            {
                Err(unavailable("remove from", name)(error))
            }
            _ => Ok(()),
        }
    }

    /// Whether `subject` has a message, without reading it.
    pub async fn has(&self, stream: Stream, subject: &str) -> Result<bool, Error> {
        let handle =
            self.jetstream.get_stream_no_info(stream.name()).await.map_err(unavailable("look for", subject))?;
        let look = || async {
            let mut found = handle.info_with_subjects(subject).await.map_err(unavailable("look for", subject))?;
            Ok(found.try_next().await.map_err(unavailable("look for", subject))?.is_some())
        };
        self.read(stream, look).await
    }

    pub async fn last_sequence(&self, stream: Stream) -> Result<u64, Error> {
        self.revive(stream).await?;
        Ok(self.info(stream).await?.state.last_sequence)
    }

    /// How many messages the stream holds, and the age of the oldest.
    pub async fn backlog(&self, stream: Stream) -> Result<(u64, Duration), Error> {
        let state = self.info(stream).await?.state;
        let age = SystemTime::from(state.first_timestamp).elapsed().ok().filter(|_| state.messages > 0);
        Ok((state.messages, age.unwrap_or_default()))
    }

    /// How many messages the stream holds, and how many bytes.
    pub async fn size(&self, stream: Stream) -> Result<(u64, u64), Error> {
        let state = self.info(stream).await?.state;
        Ok((state.messages, state.bytes))
    }

    /// Differs once the stream may have lost messages.
    pub async fn incarnation(&self, stream: Stream) -> Result<String, Error> {
        self.revive(stream).await?;
        let info = self.info(stream).await?;
        if self.cluster.is_none() || !stream.in_memory() {
            return Ok(info.created.unix_timestamp_nanos().to_string());
        }
        // Once two servers have restarted, a new leader may lack what was acknowledged.
        let (leader, subject) = (sound_leader(&info).unwrap_or_default(), stream.birthmark());
        loop {
            if let Some(mark) = self.last(stream, &subject).await? {
                return Ok(format!("{} at {leader}", String::from_utf8_lossy(&mark.payload)));
            }
            match self.store(stream, &subject, ids::unique().into(), Expect::Subject(0), None, &[]).await {
                Ok(_) | Err(Error::Conflict { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }

    pub(crate) async fn info(&self, stream: Stream) -> Result<Info, Error> {
        self.persist(stream, || self.leaders_info(stream)).await
    }
}
