//! Turns stored sources into one bundle for each cluster.

mod helm;
mod kustomize;
mod liquid;
mod lookup;
mod lua;
mod objects;
mod passes;
mod raw;
mod sensitive;
#[cfg(test)]
mod tests;
mod tpl;
mod traits;
mod unpacked;
mod values;

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Instant,
};

use futures::{StreamExt, future::BoxFuture};
use tender_proto::{
    expand::{ClusterValues, Failure, Recipe, Render, Target, TargetResult},
    ids::Digest,
    task::{Bundle, CHUNK_BYTES, Rendered},
};
use tender_telemetry::{Service, Span, metrics};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, mpsc};
pub use traits::ChartTraits;

use self::{
    lookup::{Clusters, Lookups, Queues},
    objects::Objects,
    passes::Passes,
    sensitive::Sensitive,
    unpacked::Unpacker,
};
use crate::{
    Context,
    problem::{Problem, Result, blocking, refuse},
    scrub::Scrubber,
};

const MAX_WARNINGS: usize = 10;
const REMEMBERED_RENDERS: usize = 4096;

/// One way to turn a source into objects. It is made once for a job, and then asked for each cluster.
trait Renderer: Send + Sync {
    /// Does the cheap part, which shows whether the rest is needed. It may block.
    fn plan(self: Arc<Self>, destination: &Arc<Destination>) -> Result<Plan>;
}

/// The cluster that a render is for.
struct Destination {
    cluster: ClusterValues,
    /// The cluster has a bundle already. No key covers this, or the second render would undo the first.
    upgrade: bool,
    lookups: Arc<Lookups>,
}

struct Plan {
    /// Covers all that `build` reads. If `build` may generate or look up anything it covers the cluster's handle too,
    /// since clusters with equal keys get one bundle.
    key: Digest,
    warnings: Vec<String>,
    /// `build` may wait on the cluster.
    looks_up: bool,
    build: BoxFuture<'static, Result<Objects>>,
}

pub struct Renders {
    context: Arc<Context>,
    unpacker: Unpacker,
    clusters: Arc<dyn Clusters>,
    queues: Queues,
    /// By the key, and by whether it is an upgrade. A fleet comes in many jobs, which share these.
    built: Mutex<HashMap<(Digest, bool), Built>>,
}

impl Renders {
    pub fn new(context: Arc<Context>, clusters: Arc<dyn Clusters>) -> Self {
        Self {
            unpacker: Unpacker::new(context.clone()),
            context,
            clusters,
            queues: Queues::default(),
            built: Mutex::default(),
        }
    }

    /// Builds once for each key. Only those who were already waiting share a failure, since it may pass.
    async fn once(&self, key: (Digest, bool), build: impl Future<Output = Result<Rendered>>) -> Result<Rendered> {
        let remembered = lock(&self.built).get(&key).cloned();
        if let Some(old) = remembered
            && let Some(Ok(rendered)) = old.get()
        {
            if self.context.blobs.renew(&rendered.bundle).await? {
                return Ok(rendered.clone());
            }
            lock(&self.built).retain(|_, cell| !Arc::ptr_eq(cell, &old));
        }
        let cell = {
            let mut built = lock(&self.built);
            if built.len() >= REMEMBERED_RENDERS {
                built.retain(|_, cell| !cell.initialized());
            }
            built.entry(key.clone()).or_default().clone()
        };
        let result = cell.get_or_init(|| build).await.clone();
        if result.is_err() {
            lock(&self.built).remove(&key);
        }
        result
    }

    /// Sends one result for each target, as soon as it is known. The job's `slot` is given up before any cluster is
    /// waited on.
    pub async fn render(
        &self,
        Render { recipe, targets }: Render,
        slot: Option<OwnedSemaphorePermit>,
        results: mpsc::UnboundedSender<TargetResult>,
    ) {
        let recipe = Arc::new(recipe);
        let (secret_recipe, context) = (recipe.clone(), self.context.clone());
        let secrets = blocking(move || Ok((scrubber(&secret_recipe, &context), Sensitive::of(&secret_recipe))));
        let ((scrubber, sensitive), renderer) = match secrets.await {
            Ok(secrets) => (secrets, Passes::choose(&self.context, &self.unpacker, &recipe).await),
            Err(problem) => (Default::default(), Err(problem)),
        };
        let batch = Batch {
            renders: self,
            recipe,
            renderer,
            scrubber,
            sensitive_digest: sensitive.digest(&self.context.render_key),
            sensitive,
            slot: Mutex::new(slot),
            places: Semaphore::new(self.context.options.concurrency),
        };
        let (batch, results) = (&batch, &results);
        let answer = |target| async move {
            let _ = results.send(batch.answer(target).await);
        };
        futures::stream::iter(targets).for_each_concurrent(None, answer).await;
    }
}

fn scrubber(recipe: &Recipe, context: &Context) -> Scrubber {
    let mut scrubber = Scrubber::default();
    scrubber.hide(&context.cache.root().to_string_lossy());
    recipe.sensitive.iter().for_each(|value| scrubber.hide_json(value));
    sensitive::secret_values(recipe).for_each(|values| scrubber.hide_leaves(&values));
    scrubber
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits for `work` from a thread that may block, as that of a plan does.
fn wait_for<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Handle::current().block_on(work)
}

type Built = Arc<OnceCell<Result<Rendered>>>;

/// The state of one job.
struct Batch<'a> {
    renders: &'a Renders,
    recipe: Arc<Recipe>,
    renderer: Result<Arc<dyn Renderer>>,
    scrubber: Scrubber,
    sensitive: Sensitive,
    sensitive_digest: Digest,
    slot: Mutex<Option<OwnedSemaphorePermit>>,
    /// Bounds the plans that are held in memory.
    places: Semaphore,
}

impl Batch<'_> {
    async fn answer(&self, Target { cluster, inputs, previous }: Target) -> TargetResult {
        let handle = cluster.handle.clone();
        let lookups = Arc::new(Lookups::new(self.renders.clusters.clone(), &handle));
        let destination = Arc::new(Destination { cluster, upgrade: previous.is_some(), lookups });
        let result = self.render(&destination, previous).await;
        let failure =
            |Problem { message, transient }| Failure { message: self.clean(&message, &destination), transient };
        TargetResult { cluster: handle, inputs, result: result.map_err(failure) }
    }

    fn clean(&self, message: &str, destination: &Destination) -> String {
        let found = destination.lookups.secrets();
        if found.is_empty() {
            return self.scrubber.clean(message);
        }
        let mut scrubber = self.scrubber.clone();
        found.iter().for_each(|secret| scrubber.hide_json(secret));
        scrubber.clean(message)
    }

    async fn render(&self, destination: &Arc<Destination>, previous: Option<Rendered>) -> Result<Rendered> {
        let (context, renderer) = (&self.renders.context, self.renderer.clone()?);
        let place = self.places.acquire().await;
        let Plan { key, warnings, looks_up, build } = {
            let (_turn, destination) = (context.workers.acquire().await, destination.clone());
            let began = Instant::now();
            let planned = blocking(move || renderer.plan(&destination)).await;
            planned.inspect_err(|_| metrics::RENDER_TIME.observe_outcome(false, began.elapsed()))?
        };
        let read = Digest::keyed(&context.render_key, &(key, &self.recipe.namespace, &self.recipe.options));
        // The first half decides the objects, and the second only what is hidden in them.
        let key = Digest(format!("{}{}", read.0, self.sensitive_digest.0));
        let is_built = AtomicBool::new(false);
        let build = async {
            is_built.store(true, Ordering::Relaxed);
            self.build(key.clone(), build, destination).await
        };
        let rendered = match previous.filter(|previous| previous.key.0.starts_with(&read.0)) {
            Some(previous) if previous.key == key => Ok(previous),
            Some(previous) => self.mark_secrets(key.clone(), previous).await,
            None if looks_up => {
                drop((place, lock(&self.slot).take()));
                self.renders.queues.in_turn(&destination.cluster.handle, build).await
            }
            None => self.renders.once((key.clone(), destination.upgrade), build).await,
        };
        metrics::CACHE.count(["render", if is_built.load(Ordering::Relaxed) { "miss" } else { "hit" }]);
        let rendered = rendered?;
        if self.recipe.strict
            && let Some(dropped) = rendered.warnings.iter().find(|warning| objects::is_about_objects(warning))
        {
            refuse!("{dropped}; `strict` forbids that, so mend or remove the document");
        }
        // Warnings about objects last as long as the bundle. The others are this plan's to give.
        let lasting = rendered.warnings.iter().filter(|warning| objects::is_about_objects(warning)).cloned();
        let warnings = warnings.iter().map(|warning| self.scrubber.clean(warning)).chain(lasting).take(MAX_WARNINGS);
        Ok(Rendered { warnings: warnings.collect(), ..rendered })
    }

    /// Keeps a bundle's objects, and adds the values in them that have become secret. None is taken off the list,
    /// since it may have come from a lookup.
    async fn mark_secrets(&self, key: Digest, previous: Rendered) -> Result<Rendered> {
        let context = &self.renders.context;
        let _turn = context.workers.acquire().await;
        let (stored, sensitive) = (context.blobs.get(&previous.bundle).await?, self.sensitive.clone());
        let changed = blocking(move || {
            let mut bundle: Bundle = tender_store::decode("a bundle", &stored)?;
            let mut added = sensitive.held_by(&bundle.objects)?;
            added.retain(|secret| !bundle.sensitive.contains(secret));
            if added.is_empty() {
                return Ok(None);
            }
            bundle.sensitive.extend(added);
            Ok(Some(tender_store::encode("a bundle", &bundle)?))
        });
        let bundle = match changed.await? {
            Some(encoded) => context.blobs.put(&encoded).await?,
            None => previous.bundle,
        };
        let warnings = previous.warnings.iter().map(|warning| self.scrubber.clean(warning)).collect();
        Ok(Rendered { bundle, objects: previous.objects, key, warnings })
    }

    async fn build(
        &self,
        key: Digest,
        build: BoxFuture<'static, Result<Objects>>,
        destination: &Destination,
    ) -> Result<Rendered> {
        let turn = self.renders.context.workers.acquire().await;
        let (began, span) = (Instant::now(), Span::part(Service::Expander, || "render".into()));
        let span = span.with_text("tender.cluster", || destination.cluster.handle.clone());
        let rendered = span.attempt(self.build_in_turn(turn, key, build, destination)).await;
        metrics::RENDER_TIME.observe_outcome(rendered.is_ok(), began.elapsed());
        rendered
    }

    async fn build_in_turn(
        &self,
        turn: impl Send,
        key: Digest,
        mut build: BoxFuture<'static, Result<Objects>>,
        destination: &Destination,
    ) -> Result<Rendered> {
        let context = &self.renders.context;
        let (built, turn) = match destination.lookups.slow.run_until_cancelled(&mut build).await {
            Some(built) => (built, Some(turn)),
            None => {
                drop(turn);
                (build.await, None)
            }
        };
        let (objects, warnings) = built?.finish();
        let count = u32::try_from(objects.len()).unwrap_or(u32::MAX);
        let (recipe, mut sensitive, found) =
            (self.recipe.clone(), self.sensitive.clone(), destination.lookups.secrets());
        let encoded = blocking(move || {
            found.iter().for_each(|secret| sensitive.add(secret));
            let (namespace, options) = (recipe.namespace.clone(), recipe.options.clone());
            let bundle = Bundle { namespace, options, sensitive: sensitive.held_by(&objects)?, objects };
            Ok(tender_store::encode("a bundle", &bundle)?)
        });
        let (encoded, limit) = (encoded.await?, context.options.limits.bundle);
        if encoded.len() > limit {
            return Err(Problem::too_large("the bundle", limit));
        }
        let warnings = warnings.iter().take(MAX_WARNINGS).map(|warning| self.clean(warning, destination)).collect();
        // Storing waits for NATS's disk. The next render need not, unless this one holds much memory.
        let _turn = turn.filter(|_| encoded.len() > CHUNK_BYTES);
        Ok(Rendered { bundle: context.blobs.put(&encoded).await?, objects: count, key, warnings })
    }
}
