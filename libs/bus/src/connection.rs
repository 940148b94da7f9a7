//! Connecting, and messages that are not stored.

use std::{sync::Arc, time::Duration};

use async_nats::{ConnectErrorKind, ConnectOptions, Event, HeaderMap, connection::State, jetstream};
use bytes::Bytes;
use futures::StreamExt;
use tender_proto::trace::{self, Trace};
use tokio::sync::watch;

use crate::{Error, auth::Credentials, cluster::Cluster, login::Login, pacing::pauses, tls, unavailable};

/// A resource of 3 MiB, or a render request that carries one, must fit in one message.
pub(crate) const MAX_PAYLOAD: usize = 8 << 20;
/// As long as the server waits. When a whole fleet comes back, a handshake that is given up only adds to the rush.
const FLEET_HANDSHAKE: Duration = Duration::from_secs(10);
const OLDEST_SERVER: (i64, i64, i64) = (2, 10, 27);
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Bus {
    pub(crate) client: async_nats::Client,
    pub(crate) jetstream: jetstream::Context,
    /// How many copies a new stream gets.
    pub(crate) replicas: usize,
    /// Absent if NATS is a single server.
    pub(crate) cluster: Option<Arc<Cluster>>,
    connections: watch::Receiver<u64>,
    login: Login,
}

pub struct Message {
    pub subject: String,
    pub reply: Option<String>,
    pub payload: Bytes,
    pub trace: Option<Trace>,
}

pub struct Subscription(async_nats::Subscriber);

impl Bus {
    /// Connects with the text of a credentials file, and waits for a server that is not up yet.
    /// `url` may list several servers, separated by commas.
    pub async fn connect(url: &str, credentials: &str, name: &str, inbox: Option<String>) -> Result<Bus, Error> {
        let failed = |source| Error::Connect { url: url.into(), source };
        let (connected, connections) = watch::channel(0);
        let incomplete = || failed("the credentials lack a JWT or a seed".into());
        let login = Login::new(Credentials::parse(credentials).ok_or_else(incomplete)?);
        let servers: Vec<_> = url.split(',').map(str::trim).collect();
        let (cluster, mut attempts) = (Arc::<Cluster>::default(), 0);
        // Each round of the first connection tries every server.
        let first_pause = pauses(inbox.is_some(), 1);
        let client = loop {
            let options =
                options(credentials, login.clone(), name, inbox.as_deref(), connected.clone(), cluster.clone());
            let (options, pause) =
                (options.map_err(|error| failed(error.into()))?, pauses(inbox.is_some(), servers.len()));
            let options = options.reconnect_delay_callback(move |attempts| pause(attempts.saturating_sub(1)));
            match options.connect(&servers).await {
                Ok(client) => break client,
                Err(error) if let Some(failure) = tls::failure(url, &error) => return Err(failure),
                Err(error) if matches!(error.kind(), ConnectErrorKind::Io | ConnectErrorKind::TimedOut) => {
                    if attempts % 10 == 5 {
                        tracing::warn!("waiting for NATS at {url}: {error}");
                    }
                    attempts += 1;
                    tokio::time::sleep(first_pause(attempts)).await;
                }
                Err(error) if error.kind() == ConnectErrorKind::AuthorizationViolation => {
                    return Err(Error::Unauthorized { url: url.into() });
                }
                Err(error) => return Err(failed(error.into())),
            }
        };
        check_server(&client, url, &login.credentials.borrow())?;
        let mut jetstream = jetstream::new(client.clone());
        jetstream.set_timeout(REQUEST_TIMEOUT);
        let cluster = client.server_info().cluster.map(|_| cluster);
        Ok(Bus { client, jetstream, replicas: 1, cluster, connections, login })
    }

    /// The server's version, if its message tracing lets any client write to any subject.
    pub fn unconfining_release(&self) -> Option<String> {
        Some(self.client.server_info().version).filter(|version| traces_anywhere(version))
    }

    pub fn credentials(&self) -> Credentials {
        self.login.credentials.borrow().clone()
    }

    /// They count from the next connection on. NATS ends this one when its credentials expire, and it is made again.
    pub fn present(&self, credentials: Credentials) {
        self.login.credentials.send_replace(credentials);
    }

    /// Resolves once the connection has ended and NATS keeps refusing its credentials.
    pub async fn dismissed(&self) {
        self.login.refused().await;
    }

    /// What a readiness route says while the connection is down.
    pub fn outage(&self) -> Option<String> {
        (self.client.connection_state() != State::Connected).then(|| "the connection to NATS is lost".into())
    }

    pub fn with_replicas(self, replicas: usize) -> Self {
        Self { replicas, ..self }
    }

    /// Changes each time that the connection is made again, after which messages may have been missed.
    pub fn reconnections(&self) -> watch::Receiver<u64> {
        let mut receiver = self.connections.clone();
        receiver.mark_unchanged();
        receiver
    }

    pub(crate) fn connection(&self) -> u64 {
        *self.connections.borrow()
    }

    pub async fn publish(&self, subject: &str, payload: Bytes, trace: Option<&Trace>) -> Result<(), Error> {
        let sent = self.client.publish_with_headers(subject.to_owned(), headers(trace), payload);
        // While the connection is down the client's buffer fills, and then a publish would wait for ever.
        let sent = tokio::time::timeout(REQUEST_TIMEOUT, sent).await.map_err(unavailable("publish to", subject))?;
        sent.map_err(unavailable("publish to", subject))
    }

    pub async fn request(&self, subject: &str, payload: Bytes, trace: Option<&Trace>) -> Result<Bytes, Error> {
        let reply = self.client.request_with_headers(subject.to_owned(), headers(trace), payload);
        let mut reconnections = self.reconnections();
        tokio::select! {
            reply = tokio::time::timeout(REQUEST_TIMEOUT, reply) => {
                let reply = reply.map_err(unavailable("get an answer on", subject))?;
                Ok(reply.map_err(unavailable("get an answer on", subject))?.payload)
            }
            _ = reconnections.changed() => Err(unavailable("get an answer on", subject)("the connection broke")),
        }
    }

    pub async fn subscribe(&self, subject: &str) -> Result<Subscription, Error> {
        let subscriber = self.client.subscribe(subject.to_owned()).await;
        subscriber.map(Subscription).map_err(unavailable("subscribe to", subject))
    }

    /// Each message goes to one member of `group`.
    pub async fn share(&self, subject: &str, group: &str) -> Result<Subscription, Error> {
        let subscriber = self.client.queue_subscribe(subject.to_owned(), group.into()).await;
        subscriber.map(Subscription).map_err(unavailable("subscribe to", subject))
    }

    /// Gives what has been published a moment to leave, before the process ends.
    pub async fn flush(&self) {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.client.flush()).await;
    }
}

impl Subscription {
    /// Asks for no more messages. `next` still gives those that have arrived, and then `None`.
    pub async fn leave(&mut self) {
        let _ = self.0.drain().await;
    }

    /// Cancel-safe. `None` means that the connection is closed for good.
    pub async fn next(&mut self) -> Option<Message> {
        let message = self.0.next().await?;
        Some(Message {
            trace: trace_of(message.headers.as_ref()),
            subject: message.subject.into_string(),
            reply: message.reply.map(|reply| reply.into_string()),
            payload: message.payload,
        })
    }
}

fn options(
    credentials: &str,
    login: Login,
    name: &str,
    inbox: Option<&str>,
    connected: watch::Sender<u64>,
    cluster: Arc<Cluster>,
) -> std::io::Result<ConnectOptions> {
    let (first, broken) = (login.options(), watch::Sender::new(false));
    let first = tls::secure(first, credentials, move |servers| cluster.next_server(servers))?;
    let options = first.name(name).request_timeout(Some(REQUEST_TIMEOUT)).ping_interval(Duration::from_secs(15));
    let options = options.max_reconnects(None).event_callback(move |event| {
        login.observe(&event);
        match event {
            Event::Disconnected => {
                tracing::warn!("lost the connection to NATS");
                broken.send_replace(true);
            }
            Event::Connected if broken.send_replace(false) => {
                tracing::info!("connected to NATS again");
                connected.send_modify(|count| *count += 1);
            }
            Event::ServerError(_) | Event::SlowConsumer(_) => tracing::warn!("NATS: {event}"),
            _ => {}
        }
        std::future::ready(())
    });
    Ok(match inbox {
        Some(inbox) => options.custom_inbox_prefix(inbox).connection_timeout(FLEET_HANDSHAKE),
        None => options,
    })
}

fn check_server(client: &async_nats::Client, url: &str, credentials: &Credentials) -> Result<(), Error> {
    let (major, minor, patch) = OLDEST_SERVER;
    let info = client.server_info();
    if !client.is_server_compatible(major, minor, patch) {
        let version = info.version;
        return Err(Error::Unsuitable(format!("NATS at {url} is {version}; install {major}.{minor}.{patch} or later")));
    }
    // Just after connecting, the server names such credentials' limit in place of its own.
    if info.max_payload < MAX_PAYLOAD && !credentials.limits_payload() {
        return Err(Error::Unsuitable(format!("NATS at {url} takes too small messages; set `max_payload: 8MB`")));
    }
    Ok(())
}

/// These releases publish a trace to the subject in a message's `Nats-Trace-Dest` header without a look at the sender's
/// permissions, so a cluster could overwrite any record.
fn traces_anywhere(version: &str) -> bool {
    let numbers: Vec<u32> = version.split(['.', '-']).take(3).map_while(|number| number.parse().ok()).collect();
    matches!(numbers[..], [2, 11, ..15] | [2, 12, ..6])
}

pub(crate) fn headers(trace: Option<&Trace>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Some(trace) = trace {
        headers.insert(trace::HEADER, trace.as_str());
    }
    headers
}

pub(crate) fn trace_of(headers: Option<&HeaderMap>) -> Option<Trace> {
    Trace::parse(headers?.get(trace::HEADER)?.as_str())
}

#[cfg(test)]
mod tests {
    #[test]
    fn releases_that_trace_to_any_subject_are_known() {
        let versions = ["2.10.27", "2.11.0", "2.11.14", "2.11.15", "2.12.0-RC.1", "2.12.5", "2.12.6", "2.14.0", ""];
        let unsafe_ones: Vec<_> = versions.into_iter().filter(|version| super::traces_anywhere(version)).collect();
        assert_eq!(unsafe_ones, ["2.11.0", "2.11.14", "2.12.0-RC.1", "2.12.5"]);
    }
}
