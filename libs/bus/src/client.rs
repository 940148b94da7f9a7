//! How a worker or a runner talks to the gateway.

use std::convert::Infallible;

use tender_proto::{
    codec,
    rpc::{Call, Refusal},
    subjects::Caller,
    trace::Trace,
};

use crate::{Bus, Error, auth::Credentials, cluster::GATEWAY_PATIENCE, explain, pacing::backoff};

#[derive(Clone)]
pub struct GatewayClient {
    bus: Bus,
    caller: Caller,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The call may or may not have taken effect.
    #[error("no gateway answered")]
    Unanswered(#[source] Error),
    #[error(transparent)]
    Refused(#[from] Refusal),
}

impl GatewayClient {
    pub async fn connect(url: &str, credentials: &str, caller: Caller) -> Result<Self, Error> {
        let bus = Bus::connect(url, credentials, &caller.inbox(), Some(caller.inbox())).await?;
        Ok(Self { bus, caller })
    }

    /// For subscribing to the caller's notices.
    pub fn bus(&self) -> &Bus {
        &self.bus
    }

    /// Replaces the connection's credentials with what `renew` makes of them, each time that they are due.
    pub async fn keep_renewing<F>(&self, renew: impl Fn(Credentials) -> F) -> Infallible
    where
        F: Future<Output = Result<Credentials, Refusal>>,
    {
        let mut pause = self.bus.credentials().first_renewal();
        while let Some(period) = pause {
            // Jittered, so that clusters that joined together do not renew together.
            tokio::time::sleep(period.mul_f64(1.0 - 0.2 * fastrand::f64())).await;
            match renew(self.bus.credentials()).await {
                Ok(fresh) => self.bus.present(fresh),
                Err(refusal) => tracing::warn!("cannot renew the credentials: {refusal}"),
            }
            pause = self.bus.credentials().renewal_period();
        }
        std::future::pending().await
    }

    /// One try.
    pub async fn call<C: Call>(&self, call: &C, trace: Option<&Trace>) -> Result<C::Reply, CallError> {
        let unreadable = |error: codec::Error| Refusal::for_good(format!("{}: {error}", C::VERB));
        let payload = codec::encode(call).map_err(unreadable)?;
        let asked = tokio::time::Instant::now();
        let reply = self.bus.request(&self.caller.call(C::VERB), payload, trace).await;
        self.bus.note_contact(reply.is_ok(), asked, GATEWAY_PATIENCE);
        let reply = reply.map_err(CallError::Unanswered)?;
        Ok(codec::decode::<Result<C::Reply, Refusal>>(&reply).map_err(unreadable)??)
    }

    /// Tries until the gateway answers or refuses for good, however long it is away.
    pub async fn insist<C: Call>(&self, call: &C, trace: Option<&Trace>) -> Result<C::Reply, Refusal> {
        let mut attempts = 0;
        loop {
            match self.call(call, trace).await {
                Ok(reply) => return Ok(reply),
                Err(CallError::Refused(refusal)) if !refusal.transient => return Err(refusal),
                Err(error) if attempts % 30 == 6 => tracing::warn!("{}: {}; trying again", C::VERB, explain(&error)),
                Err(_) => {}
            }
            attempts += 1;
            tokio::time::sleep(backoff(attempts)).await;
        }
    }
}
