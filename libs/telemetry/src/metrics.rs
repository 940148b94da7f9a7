//! Every metric. A label's values are constants or the API's route patterns, never a name that a user chose.

use std::{sync::LazyLock, time::Duration};

use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounterVec, Opts, TextEncoder, core::Collector, exponential_buckets,
};

pub const CONTENT_TYPE: &str = prometheus::TEXT_FORMAT;

macro_rules! metrics {
    ($($item:ident: $kind:ident $name:literal [$($label:literal),*] $help:literal;)*) => {$(
        #[doc = $help]
        pub static $item: LazyLock<$kind<{ <[&str]>::len(&[$($label),*]) }>> =
            LazyLock::new(|| $kind::new($name, $help, [$($label),*]));
    )*};
}

metrics! {
    BUILD: Gauge "tender_build_info" ["service", "version"] "1 for the service that this process is.";
    API_REQUESTS: Counter "tender_api_requests_total" ["route", "method", "code"] "Requests that the API answered.";
    API_TIME: Timer "tender_api_request_duration_seconds" ["route"] "Time until an answer began.";
    GATEWAY_CALLS: Counter "tender_gateway_calls_total" ["verb", "outcome"] "Calls from workers and runners.";
    GATEWAY_TIME: Timer "tender_gateway_call_duration_seconds" ["verb"] "Time to answer a call.";
    APPLY_TIME: Timer "tender_apply_duration_seconds" ["outcome"] "Time of a pass over one service, on any cluster.";
    WORKER_APPLY_TIME: Timer "tender_worker_apply_duration_seconds" ["outcome"] "Time of a pass on this worker.";
    FETCH_TIME: Timer "tender_fetch_duration_seconds" ["outcome"] "Time of a look at a git or chart repository.";
    RENDER_TIME: Timer "tender_render_duration_seconds" ["outcome"] "Time to build one bundle.";
    CACHE: Counter "tender_cache_requests_total" ["cache", "result"] "Hits and misses of an expander's caches.";
    PARTITIONS: Gauge "tender_scheduler_partitions" [] "Partitions that this scheduler holds, of 16.";
    ROUND_TIME: Timer "tender_scheduler_round_duration_seconds" [] "Time to make and store one round of decisions.";
    QUEUE_DEPTH: Gauge "tender_queue_depth" ["queue"] "What waits in a queue.";
    QUEUE_AGE: Gauge "tender_queue_oldest_age_seconds" ["queue"] "How long the oldest of it has waited.";
    CLUSTERS: Gauge "tender_clusters" ["state"] "Registered clusters.";
    DEPLOYMENTS: Gauge "tender_deployments" ["state"] "Services, counted once for each of their clusters.";
    ROLLOUTS: Gauge "tender_rollouts" ["phase"] "The newest rollout of each service and global stack.";
    RUNS: Gauge "tender_runs" ["phase"] "Runs that have not ended.";
    RUNS_FINISHED: Counter "tender_runs_finished_total" ["phase"] "Runs that have ended.";
    RUN_TIME: Timer "tender_run_duration_seconds" [] "Time from a run's being queued to its end, waits included.";
    GATES: Gauge "tender_gates_waiting" ["kind"] "What waits for an approval.";
    GATE_AGE: Gauge "tender_gate_oldest_age_seconds" ["kind"] "How long the oldest of it has waited.";
    OPERATOR_TIME: Timer "tender_operator_round_duration_seconds" ["outcome"] "Time of one of the operator's rounds.";
    CONTROLLER_TIME: Timer "tender_controller_job_duration_seconds" ["outcome"] "Time of one of the controller's jobs.";
}

/// Prometheus's text format.
pub fn text() -> String {
    TextEncoder::new().encode_to_string(&prometheus::gather()).unwrap_or_default()
}

#[expect(clippy::expect_used, reason = "names and labels are constants")]
fn register<C: Collector + Clone + 'static>(metric: prometheus::Result<C>) -> C {
    let registered = metric.and_then(|metric| prometheus::register(Box::new(metric.clone())).map(|()| metric));
    registered.expect("a metric has a valid name of its own")
}

pub struct Counter<const LABELS: usize>(IntCounterVec);

impl<const LABELS: usize> Counter<LABELS> {
    fn new(name: &str, help: &str, labels: [&str; LABELS]) -> Self {
        Self(register(IntCounterVec::new(Opts::new(name, help), &labels)))
    }

    pub fn count(&self, labels: [&str; LABELS]) {
        self.0.with_label_values(&labels).inc();
    }

    /// Starts the series at 0, without which `increase` would miss its first count.
    pub fn declare(&self, labels: [&str; LABELS]) {
        self.0.with_label_values(&labels);
    }
}

pub struct Gauge<const LABELS: usize>(GaugeVec);

impl<const LABELS: usize> Gauge<LABELS> {
    fn new(name: &str, help: &str, labels: [&str; LABELS]) -> Self {
        Self(register(GaugeVec::new(Opts::new(name, help), &labels)))
    }

    pub fn set(&self, labels: [&str; LABELS], value: f64) {
        self.0.with_label_values(&labels).set(value);
    }
}

pub struct Timer<const LABELS: usize>(HistogramVec);

impl<const LABELS: usize> Timer<LABELS> {
    /// From 2 ms to over two hours.
    fn new(name: &str, help: &str, labels: [&str; LABELS]) -> Self {
        let options =
            exponential_buckets(0.002, 3.0, 15).map(|buckets| HistogramOpts::new(name, help).buckets(buckets));
        Self(register(options.and_then(|options| HistogramVec::new(options, &labels))))
    }

    pub fn observe(&self, labels: [&str; LABELS], time: Duration) {
        self.0.with_label_values(&labels).observe(time.as_secs_f64());
    }

    /// As [`Counter::declare`].
    pub fn declare(&self, labels: [&str; LABELS]) {
        self.0.with_label_values(&labels);
    }
}

impl Timer<1> {
    pub fn observe_outcome(&self, succeeded: bool, time: Duration) {
        self.observe([if succeeded { "ok" } else { "failed" }], time);
    }

    pub fn declare_outcomes(&self) {
        ["ok", "failed"].into_iter().for_each(|outcome| self.declare([outcome]));
    }
}

/// Counts one look into a cache, and gives what it found.
pub fn cached<T>(cache: &'static str, found: Option<T>) -> Option<T> {
    CACHE.count([cache, if found.is_some() { "hit" } else { "miss" }]);
    found
}
