//! From a message to its handler, and back.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use tender_bus::Message;
use tender_proto::{
    codec,
    rpc::{self, Call, Refusal},
    subjects::Caller,
    telemetry::{FetchTraces, SendSpans, SendTelemetry},
    trace::Trace,
};
use tender_telemetry::{Service, Span, metrics};
use tokio::sync::OwnedSemaphorePermit;
use tracing::Instrument;

use crate::{Gateway, runner_calls::Runner, worker_calls::Worker};

impl Gateway {
    pub async fn answer(self: Arc<Self>, message: Message) {
        let Some((caller, verb)) = Caller::of_call(&message.subject) else { return };
        let (began, span) = (Instant::now(), span_of(&caller, verb, message.trace.as_ref()));
        let trace = message.trace.as_ref().map(|_| span.trace().clone());
        let Some(reply) = message.reply.as_ref().filter(|reply| caller.owns_reply(reply)) else {
            let why = "its reply subject is not the caller's";
            tracing::warn!("dropping a call on {}: {why}", message.subject);
            return self.note_refusal(&caller, verb, why, trace.as_ref()).await;
        };
        let logged = tracing::info_span!("call", cluster = caller.cluster(), verb);
        let (answer, was_admitted) = match self.admit(&caller) {
            Ok(_permit) => {
                let handled = self.dispatch(&caller, verb, &message.payload, trace.as_ref());
                (span.attempt(handled).instrument(logged).await, true)
            }
            Err(refusal) => (Err(refusal), false),
        };
        measure(verb, &answer, began);
        // A handler's passing trouble is no verdict on the caller.
        let verdict = answer.as_ref().err().filter(|refusal| !refusal.transient || !was_admitted).cloned();
        if let Ok(payload) = answer.or_else(|refusal| codec::encode(&Err::<(), _>(refusal))) {
            // The caller asks again if this is lost.
            let _ = self.store.bus().publish(reply, payload, trace.as_ref()).await;
        }
        if let Some(refusal) = verdict {
            self.note_refusal(&caller, verb, &refusal.message, trace.as_ref()).await;
        }
    }

    fn admit(&self, caller: &Caller) -> Result<OwnedSemaphorePermit, Refusal> {
        // A token is how a revoked cluster comes back, and its call checks it against the record.
        if !matches!(caller, Caller::Joiner { .. }) {
            self.roster.admit(caller.cluster())?;
        }
        self.quotas.admit(caller.cluster()).ok_or_else(|| Refusal::for_now("this cluster has too many calls under way"))
    }

    async fn dispatch(
        &self,
        caller: &Caller,
        verb: &str,
        body: &[u8],
        trace: Option<&Trace>,
    ) -> Result<Bytes, Refusal> {
        let unknown = || Refusal::for_good(format!("this gateway has no call {verb}; upgrade the control plane"));
        match caller {
            Caller::Joiner { cluster, token } => {
                let worker = Worker { gateway: self, cluster, trace };
                match verb {
                    rpc::Join::VERB => handle(body, |call| worker.join(token, call)).await,
                    _ => Err(unknown()),
                }
            }
            Caller::Worker { cluster } => {
                let worker = Worker { gateway: self, cluster, trace };
                match verb {
                    rpc::Hello::VERB => handle(body, |call| worker.hello(call)).await,
                    rpc::Heartbeat::VERB => handle(body, |call| worker.heartbeat(call)).await,
                    rpc::FetchTasks::VERB => handle(body, |call| worker.tasks(call)).await,
                    rpc::FetchBundle::VERB => handle(body, |call| worker.bundle(call)).await,
                    rpc::SendReports::VERB => handle(body, |call| worker.reports(call)).await,
                    rpc::Claim::VERB => handle(body, |call| worker.claim(call)).await,
                    rpc::Supervise::VERB => handle(body, |call| worker.supervise(call)).await,
                    rpc::Renew::VERB => handle(body, |call| worker.renew(call)).await,
                    SendTelemetry::VERB => handle(body, |call| worker.telemetry(call)).await,
                    FetchTraces::VERB => handle(body, |call| worker.traces(call)).await,
                    _ => Err(unknown()),
                }
            }
            Caller::Runner { cluster, run } => {
                let runner = Runner { gateway: self, cluster, run };
                match verb {
                    rpc::Start::VERB => handle(body, |call| runner.start(call)).await,
                    rpc::FetchSource::VERB => handle(body, |call| runner.source(call)).await,
                    rpc::RunnerPulse::VERB => handle(body, |call| runner.pulse(call)).await,
                    rpc::BeginStep::VERB => handle(body, |call| runner.begin_step(call)).await,
                    rpc::EndStep::VERB => handle(body, |call| runner.end_step(call)).await,
                    rpc::AppendLog::VERB => handle(body, |call| runner.append_log(call)).await,
                    rpc::Finish::VERB => handle(body, |call| runner.finish(call)).await,
                    rpc::PutPiece::VERB => handle(body, |call| runner.put_piece(call)).await,
                    rpc::FetchPiece::VERB => handle(body, |call| runner.piece(call)).await,
                    rpc::SavePlan::VERB => handle(body, |call| runner.save_plan(call)).await,
                    rpc::Park::VERB => handle(body, |call| runner.park(call)).await,
                    rpc::ReadState::VERB => handle(body, |call| runner.read_state(call)).await,
                    rpc::LockState::VERB => handle(body, |call| runner.lock_state(call)).await,
                    rpc::UnlockState::VERB => handle(body, |call| runner.unlock_state(call)).await,
                    rpc::WriteState::VERB => handle(body, |call| runner.write_state(call)).await,
                    rpc::RenewRunner::VERB => handle(body, |call| runner.renew(call)).await,
                    SendSpans::VERB => handle(body, |call| runner.spans(call)).await,
                    _ => Err(unknown()),
                }
            }
        }
    }
}

/// Pulses, logs and pieces would bury the calls that mark progress.
fn span_of(caller: &Caller, verb: &str, parent: Option<&Trace>) -> Span {
    const TRACED: [&str; 5] =
        [rpc::SendReports::VERB, rpc::Start::VERB, rpc::SavePlan::VERB, rpc::WriteState::VERB, rpc::Finish::VERB];
    match parent {
        Some(parent) if parent.is_sampled() && TRACED.contains(&verb) => {
            let span = Span::serve(Service::Gateway, format!("tender.rpc/{verb}"), Some(parent));
            let span = span.with("messaging.system", "nats").on(|| caller.call(verb));
            span.with_text("tender.cluster", || caller.cluster().into())
        }
        _ => Span::unrecorded(parent.cloned().unwrap_or_else(Trace::start)),
    }
}

fn measure(verb: &str, answer: &Result<Bytes, Refusal>, began: Instant) {
    // A caller chooses its verb, and must not make series at will.
    let verb = if rpc::is_verb(verb) { verb } else { "unknown" };
    let outcome = match answer {
        Ok(_) => "ok",
        Err(refusal) if refusal.transient => "failed",
        Err(_) => "refused",
    };
    metrics::GATEWAY_CALLS.count([verb, outcome]);
    metrics::GATEWAY_TIME.observe([verb], began.elapsed());
}

async fn handle<C: Call, F>(body: &[u8], handler: impl FnOnce(C) -> F) -> Result<Bytes, Refusal>
where
    F: Future<Output = Result<C::Reply, Refusal>>,
{
    let unreadable = |error: codec::Error| Refusal::for_good(error.to_string());
    let reply = handler(codec::decode(body).map_err(unreadable)?).await?;
    codec::encode(&Ok::<_, Refusal>(reply)).map_err(unreadable)
}
