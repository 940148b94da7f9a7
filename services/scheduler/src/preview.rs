//! Serves `tender plan`, apart from the loop that decides. Each plan reads what is stored for itself.

use std::{
    hash::{BuildHasher, RandomState},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use jiff::Timestamp;
use tender_bus::{Entry, Stream, explain};
use tender_proto::{
    expand::Answer,
    plan::{Call, PULSE_INTERVAL, Parcel, Question, Reply},
    subjects,
    trace::Trace,
};
use tender_store::Store;
use tender_telemetry::FanOut;
use tokio::{
    sync::Semaphore,
    task::{JoinSet, spawn_blocking},
};
use tokio_util::sync::CancellationToken;

use crate::{
    core::{
        Settings,
        preview::{Preview, Stored},
    },
    writer,
};

/// Each holds a copy of the resources and the tasks.
const PLANS_AT_ONCE: usize = 2;
const PLANS_WAITING: usize = 32;
const TIMEOUT: Duration = Duration::from_mins(5);
/// No partition's lease ever gets this high, so the schedulers' own loops drop a plan's answers.
const LOWEST_LEASE: u64 = 1 << 62;

/// After `stop`, it takes no more plans and finishes those that it has.
pub async fn serve(store: Store, settings: Settings, stop: CancellationToken) -> Result<()> {
    let mut calls = store.bus().share(subjects::PLANS, "schedulers").await?;
    let (mut plans, turns) = (JoinSet::new(), Arc::new(Semaphore::new(PLANS_AT_ONCE)));
    while let Some(Some(message)) = stop.run_until_cancelled(calls.next()).await {
        let call: Call = match store.unseal(&message.subject, &message.payload) {
            Ok(call) => call,
            Err(error) => {
                tracing::warn!("dropping a request for a plan: {}", explain(&error));
                continue;
            }
        };
        if let Some(inbox) = &message.reply {
            let _ = store.bus().publish(inbox, Bytes::new(), None).await;
        }
        while plans.try_join_next().is_some() {}
        if plans.len() >= PLANS_AT_ONCE + PLANS_WAITING {
            reply(&store, &call, &Reply::Failed("too many plans are under way; plan again shortly".into())).await;
        } else {
            plans.spawn(answer(store.clone(), settings.clone(), turns.clone(), call, message.trace));
        }
    }
    drop(calls);
    while plans.join_next().await.is_some() {}
    Ok(())
}

async fn answer(store: Store, settings: Settings, turns: Arc<Semaphore>, call: Call, trace: Option<Trace>) {
    let work = tokio::time::timeout(TIMEOUT, async {
        let _turn = turns.acquire().await?;
        forecast(&store, settings, store.unpack(&call.question).await?, trace).await
    });
    let (mut work, mut pulses) = (std::pin::pin!(work), tokio::time::interval(PULSE_INTERVAL));
    let ended = loop {
        tokio::select! {
            ended = &mut work => break ended,
            _ = pulses.tick() => reply(&store, &call, &Reply::Working).await,
        }
    };
    let last = match ended {
        Ok(Ok(forecast)) => Reply::Done(forecast),
        Ok(Err(error)) => Reply::Failed(format!("{error:#}")),
        Err(_) => Reply::Failed("the plan was not done in 5 minutes; check that an expander runs".into()),
    };
    reply(&store, &call, &last).await;
}

/// The API takes a reply that is lost for silence.
async fn reply(store: &Store, call: &Call, reply: &Reply) {
    let subject = subjects::plan_reply(&call.nonce);
    if let Ok(sealed) = store.seal(&subject, reply) {
        let _ = store.bus().publish(&subject, sealed, None).await;
    }
}

async fn forecast(store: &Store, settings: Settings, question: Question, trace: Option<Trace>) -> Result<Parcel> {
    let (stored, lease) = (read(store).await?, LOWEST_LEASE | RandomState::new().hash_one(()) >> 2);
    let preview = spawn_blocking(move || Preview::new(settings, lease, stored, question, Timestamp::now())).await?;
    let mut preview = preview.map_err(|why| anyhow!(why))?;
    let (mut answers, fan_out) = (store.bus().subscribe(subjects::RESULTS).await?, FanOut::default());
    loop {
        let requests;
        (requests, preview) = spawn_blocking(move || (preview.decide(), preview)).await?;
        for request in &requests {
            writer::expand(store, &fan_out, request, trace.as_ref()).await?;
        }
        if preview.is_done() {
            let forecast = spawn_blocking(move || preview.finish()).await?;
            return Ok(store.pack(&forecast).await?);
        }
        loop {
            let message = answers.next().await.context("the connection to NATS is closed")?;
            let answer = store.unseal::<Answer>(&message.subject, &message.payload).ok();
            if let Some(answer) = answer.filter(|answer| answer.ticket.lease == lease) {
                break preview.observe(answer);
            }
        }
    }
}

async fn read(store: &Store) -> Result<Stored> {
    let mut stored = Stored::default();
    for entry in store.watch_resources().next().await {
        stored.resources.push(store.open_record(&entry)?.value);
    }
    for filter in subjects::PLANNED_STATE {
        for entry in entries(store, Stream::State, filter).await {
            stored.records.push(store.open_record(&entry)?.value);
        }
    }
    for entry in entries(store, Stream::Tasks, subjects::TASKS).await {
        stored.tasks.push(tender_store::decode(&entry.subject, &entry.payload)?);
    }
    Ok(stored)
}

async fn entries(store: &Store, stream: Stream, filter: &str) -> Vec<Entry> {
    let (mut watch, mut entries) = (store.bus().watch(stream, filter, 0), Vec::new());
    loop {
        let batch = watch.next().await;
        entries.extend(batch.entries);
        if batch.caught_up {
            return entries;
        }
    }
}
