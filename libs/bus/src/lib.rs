//! Tender's connection to NATS, and the only crate that knows async-nats.
//!
//! Workers and runners use [`GatewayClient`] alone. The control plane also reads and writes the [`Stream`]s.

mod ask;
pub mod auth;
mod client;
mod cluster;
mod connection;
mod layout;
mod login;
mod pacing;
mod progress;
mod queue;
mod seek;
pub mod server;
mod streams;
pub mod tls;
mod watch;

pub use client::{CallError, GatewayClient};
pub use connection::{Bus, Message, Subscription};
pub use layout::Stream;
pub use queue::{Delivery, Queue};
pub use streams::{Entry, Expect};
pub use watch::{Batch, Watch};

type Cause = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect to NATS at {url}; check the address and the credentials")]
    Connect { url: String, source: Cause },
    #[error("NATS at {url} refuses the credentials; they have expired, were revoked, or are another installation's")]
    Unauthorized { url: String },
    #[error("{0}")]
    Unsuitable(String),
    /// Another writer came first. Read again and decide again.
    #[error("{subject} was changed by another writer")]
    Conflict { subject: String },
    /// A retry may help. A write that fails this way may still have been stored.
    #[error("NATS could not {action}")]
    Unavailable { action: String, source: Cause },
}

fn unavailable<E: Into<Cause>>(verb: &str, what: &str) -> impl FnOnce(E) -> Error {
    move |source| Error::Unavailable { action: format!("{verb} {what}"), source: source.into() }
}

/// An error and its causes on one line.
pub fn explain(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
