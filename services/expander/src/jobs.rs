//! Takes jobs off the queue, and answers them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tender_bus::{Delivery, explain};
use tender_proto::{
    expand::{Answer, Failure, Job, Outcome, Render, Request, SET_ASIDE, TargetResult, Ticket},
    subjects,
    trace::Trace,
};
use tender_store::Store;
use tender_telemetry::{Service, Span, metrics};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

use crate::{Context, render::Renders, source::Sources};

const LAST_ATTEMPT: i64 = 5;
/// These attempts have an expander to themselves, so that a job is not blamed for another that ran beside it.
const SOLITARY_ATTEMPTS: std::ops::Range<i64> = 3..LAST_ATTEMPT;
/// How long such an attempt waits for the other jobs, of which one may hang on a repository.
const TIME_TO_CLEAR: Duration = Duration::from_secs(30);
/// Keeps an answer well within one NATS message, even if every result has all its warnings.
const RESULTS_PER_ANSWER: usize = 64;
const GATHER_RESULTS: Duration = Duration::from_millis(20);
const PUBLISH_ATTEMPTS: usize = 5;
/// Also lets NATS learn that this expander takes no more, before it hands a job out again.
const TIME_TO_FINISH: Duration = Duration::from_secs(1);

struct Expander {
    store: Store,
    sources: Sources,
    renders: Renders,
}

pub async fn serve(store: Store, context: Arc<Context>, stop: CancellationToken) {
    metrics::FETCH_TIME.declare_outcomes();
    metrics::RENDER_TIME.declare_outcomes();
    for cache in ["source", "files", "render"] {
        metrics::CACHE.declare([cache, "hit"]);
        metrics::CACHE.declare([cache, "miss"]);
    }
    let slots = Arc::new(Semaphore::new(context.options.concurrency));
    let mut queue = store.bus().expansions();
    let renders = Renders::new(context.clone(), Arc::new(store.bus().clone()));
    let expander = Arc::new(Expander { store, sources: Sources::new(context), renders });
    let (mut jobs, time_is_up) = (JoinSet::new(), CancellationToken::new());
    let take_jobs = async {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            let delivery = queue.next().await;
            let (expander, time_is_up) = (expander.clone(), time_is_up.clone());
            let is_solitary = SOLITARY_ATTEMPTS.contains(&delivery.attempt());
            let mut others = if is_solitary { std::mem::take(&mut jobs) } else { JoinSet::new() };
            jobs.spawn(async move {
                let job = delivery.complete_with(async {
                    let _ = tokio::time::timeout(TIME_TO_CLEAR, finish(&mut others)).await;
                    expander.handle(&delivery, slot).await;
                });
                if time_is_up.run_until_cancelled(job).await.is_none() {
                    delivery.hand_back().await;
                }
                finish(&mut others).await;
            });
            if is_solitary {
                let _ = tokio::time::timeout(2 * TIME_TO_CLEAR, finish(&mut jobs)).await;
            }
            while jobs.try_join_next().is_some() {}
        }
    };
    stop.run_until_cancelled(take_jobs).await;
    let _ = tokio::time::timeout(TIME_TO_FINISH, finish(&mut jobs)).await;
    time_is_up.cancel();
    finish(&mut jobs).await;
    expander.store.bus().flush().await;
}

async fn finish(jobs: &mut JoinSet<()>) {
    while jobs.join_next().await.is_some() {}
}

impl Expander {
    async fn handle(&self, delivery: &Delivery, slot: OwnedSemaphorePermit) {
        let arrived = Instant::now();
        let Request { ticket, job } = match self.store.unseal(delivery.subject(), delivery.payload()) {
            Ok(request) => request,
            Err(error) => return tracing::error!("dropping a job that cannot be read: {}", explain(&error)),
        };
        // A poll has no trace until its scheduler finds that the answer is news.
        let span = delivery.trace().map(|parent| {
            let span = Span::process(Service::Expander, "tender.expand", &parent).on(|| delivery.subject().into());
            span.with_text("tender.resource", || ticket.owner.to_string())
        });
        let reply = Reply { store: &self.store, ticket, trace: span.as_ref().map(|span| span.trace().clone()) };
        let work = self.work(job, delivery.attempt() >= LAST_ATTEMPT, arrived, slot, reply);
        span.unwrap_or_else(|| Span::unrecorded(Trace::start())).run(work).await;
    }

    async fn work(&self, job: Job, gives_up: bool, arrived: Instant, slot: OwnedSemaphorePermit, reply: Reply<'_>) {
        match (job, gives_up) {
            (Job::Resolve(_), true) => reply.send(Outcome::Resolved(Err(SET_ASIDE.into()))).await,
            (Job::Render(render), true) => reply.give_up(&render).await,
            (Job::Resolve(source), false) => {
                // A resolve mostly waits on the network, under a limit of its own.
                drop(slot);
                let span = Span::part(Service::Expander, || "fetch".into());
                let resolved = span.attempt(self.sources.resolve(&source, arrived)).await;
                metrics::FETCH_TIME.observe_outcome(resolved.is_ok(), arrived.elapsed());
                drop(span);
                reply.send(Outcome::Resolved(resolved)).await;
            }
            (Job::Render(render), false) => {
                let (results, finished) = mpsc::unbounded_channel();
                tokio::join!(self.renders.render(*render, Some(slot), results), reply.send_in_parts(finished));
            }
        }
    }
}

struct Reply<'a> {
    store: &'a Store,
    ticket: Ticket,
    trace: Option<Trace>,
}

impl Reply<'_> {
    async fn send_in_parts(&self, mut finished: mpsc::UnboundedReceiver<TargetResult>) {
        let mut part = Vec::new();
        while finished.recv_many(&mut part, RESULTS_PER_ANSWER).await > 0 {
            self.send(Outcome::Rendered(std::mem::take(&mut part))).await;
            if finished.len() < RESULTS_PER_ANSWER && !finished.is_closed() {
                tokio::time::sleep(GATHER_RESULTS).await;
            }
        }
    }

    async fn give_up(&self, render: &Render) {
        for targets in render.targets.chunks(RESULTS_PER_ANSWER) {
            let results = targets.iter().map(|target| TargetResult {
                cluster: target.cluster.handle.clone(),
                inputs: target.inputs.clone(),
                result: Err(Failure { message: SET_ASIDE.into(), transient: false }),
            });
            self.send(Outcome::Rendered(results.collect())).await;
        }
    }

    /// An answer that is lost costs only time, since the scheduler asks again.
    async fn send(&self, outcome: Outcome) {
        let subject = subjects::result(self.ticket.partition);
        let owner = &self.ticket.owner;
        let answer = Answer { ticket: self.ticket.clone(), outcome };
        let sealed = match self.store.check_awake().await.and_then(|()| self.store.seal(&subject, &answer)) {
            Ok(sealed) => sealed,
            Err(error) => return tracing::error!("dropping the answer for {owner}: {}", explain(&error)),
        };
        for _ in 0..PUBLISH_ATTEMPTS {
            match self.store.bus().publish(&subject, sealed.clone(), self.trace.as_ref()).await {
                Ok(()) => return,
                Err(error) => tracing::warn!("cannot send the answer for {owner}: {}", explain(&error)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tender_bus::{Bus, Expect, Stream, Subscription, auth};
    use tender_proto::{
        expand::{ClusterValues, Recipe, Source, Target},
        ids::{Digest, Partition, ResourceKey},
        kinds::Kind,
        task::Bundle,
    };
    use tender_seal::Keyring;
    use tender_tests::{GitRepo, Port, Program, temp_dir, tools::require, write_files};

    use super::*;
    use crate::testing::Rig;

    const PARTITION: Partition = Partition(3);

    async fn ask(store: &Store, job: Job, trace: &Trace) {
        let owner = ResourceKey::new(Kind::GlobalService, "infra", "shop");
        let ticket = Ticket { partition: PARTITION, lease: 1, number: 1, owner, service: None };
        let subject = subjects::expand(PARTITION);
        let sealed = store.seal(&subject, &Request { ticket, job }).unwrap();
        store.bus().store(Stream::Expansions, &subject, sealed, Expect::Nothing, Some(trace), &[]).await.unwrap();
    }

    async fn hear(store: &Store, answers: &mut Subscription, trace: &Trace) -> Outcome {
        let message = tokio::time::timeout(Duration::from_secs(120), answers.next()).await.unwrap().unwrap();
        assert_eq!(message.trace.unwrap().id(), trace.id());
        store.unseal::<Answer>(&message.subject, &message.payload).unwrap().outcome
    }

    #[tokio::test]
    async fn jobs_are_answered_past_an_unreadable_one_and_a_hanging_repository() {
        if !require(&["git", "nats-server"]) {
            return;
        }
        let (rig, dir, port, repo) = (Rig::new(), temp_dir(), Port::reserve(), GitRepo::init());
        let identities = auth::Identities::generate().unwrap();
        let configuration = auth::server_configuration(&port.address(), dir.path(), "trust.conf");
        write_files(dir.path(), &[("nats.conf", &configuration), ("trust.conf", &identities.trust)]);
        let _nats = Program::tool("nats-server").arg("-c").arg(dir.path().join("nats.conf")).spawn("nats");
        let bus = Bus::connect(&port.address(), &identities.control_credentials.0, "test", None).await.unwrap();
        let store = Store::open(bus, Keyring::parse(&Keyring::generate().unwrap()).unwrap()).await.unwrap();
        let mut answers = store.bus().subscribe(&subjects::result(PARTITION)).await.unwrap();
        let (stop, trace) = (CancellationToken::new(), Trace::start());
        let options = crate::Options { concurrency: 1, ..rig.context.options.clone() };
        let expander = tokio::spawn(crate::run(store.clone(), options, Default::default(), stop.clone()));

        let subject = subjects::expand(PARTITION);
        store.bus().store(Stream::Expansions, &subject, "junk".into(), Expect::Nothing, None, &[]).await.unwrap();
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        repo.commit(&[("a.liquid", "{apiVersion: v1, kind: Namespace, metadata: {name: n{{ cluster.handle }} } }")]);
        for url in [format!("http://{}", silent.local_addr().unwrap()), repo.url()] {
            let (reference, folder, credentials) = ("main".into(), ".".into(), Default::default());
            ask(&store, Job::Resolve(Source::Git { url, reference, folder, files: Vec::new(), credentials }), &trace)
                .await;
        }
        let Outcome::Resolved(snapshot) = hear(&store, &mut answers, &trace).await else { panic!("not resolved") };

        let recipe = Recipe { folder: Some(snapshot.unwrap().files), ..rig.recipe(&[]) };
        let targets = (0..100).map(|number| Target {
            cluster: ClusterValues { handle: number.to_string(), ..Default::default() },
            inputs: Digest::default(),
            previous: None,
        });
        ask(&store, Job::Render(Box::new(Render { recipe, targets: targets.collect() })), &trace).await;
        let mut results = Vec::new();
        while results.len() < 100 {
            let Outcome::Rendered(part) = hear(&store, &mut answers, &trace).await else { panic!("not rendered") };
            results.extend(part);
        }
        for TargetResult { cluster, result, .. } in results {
            let bundle: Bundle = store.decoded(&result.unwrap().bundle).await.unwrap();
            assert_eq!(bundle.objects[0]["metadata"], json!({"name": format!("n{cluster}")}));
        }
        stop.cancel();
        expander.await.unwrap().unwrap();
    }
}
