//! An installation as it is shipped, with a simulated worker for each cluster.

use std::fs;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use reqwest::{RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tender_bus::{Bus, Stream};
use tender_proto::api::{List, Object, Summary, WorkerCredentials};
use tender_proto::status::PlacementState;
use tender_tests::{GitRepo, Installation, Port};
use tokio::runtime::Runtime;

use crate::costs::Costs;
use crate::manifests::{self, Cluster, TEMPLATE, resource};
use crate::workers::Workers;
use crate::{timed, until};

const CLUSTERS_PER_APPLY: usize = 1000;
const ENROLLING_AT_ONCE: usize = 16;

pub struct Fleet {
    pub workers: Workers,
    pub tender: Installation,
    pub clusters: Vec<Cluster>,
    pub services: Vec<String>,
    pub api: Api,
    round: usize,
    bus: Bus,
    expanders: [Port; 2],
    _repo: GitRepo,
}

impl Fleet {
    /// The services are not applied yet.
    pub fn start(clusters: usize, services: usize) -> Self {
        let (began, mut tender, repo) = (Instant::now(), Installation::as_shipped(), GitRepo::init());
        let expanders = [Port::reserve(), Port::reserve()];
        tender.replace("expander", "TENDER_HEALTH_LISTEN", expanders[0].address());
        tender.add_with("expander", &[("TENDER_HEALTH_LISTEN", expanders[1].address())]);
        repo.commit(&[("app/objects.yaml.liquid", TEMPLATE)]);
        let (api, clusters): (_, Vec<_>) = (Api::of(&tender), (0..clusters).map(Cluster::new).collect());
        api.apply(vec![resource("GitRepository", "sources", json!({"url": repo.url()}))]);
        clusters.chunks(CLUSTERS_PER_APPLY).for_each(|some| api.apply(some.iter().map(Cluster::manifest).collect()));
        let workers = Workers::join(&tender.nats_url(), &api.enrol(&clusters));
        let (url, credentials) = (tender.nats_url(), fs::read_to_string(tender.path("control.creds")).unwrap());
        let bus = api.runtime.block_on(Bus::connect(&url, &credentials, "benchmark", None)).unwrap();
        let services = (0..services).map(|number| format!("service-{number:02}")).collect();
        let fleet = Self { workers, tender, clusters, services, api, round: 0, bus, expanders, _repo: repo };
        until("heartbeats", fleet.clusters.len(), || fleet.held(Stream::Presence));
        // The audit trail is behind after so many changes, and would go on using the disk. A cluster is created, gets
        // credentials, and is described.
        until("audit events", 3 * fleet.clusters.len(), || fleet.held(Stream::Events));
        println!("  registered and connected in {:.1?}", began.elapsed());
        fleet
    }

    pub fn deployments(&self) -> usize {
        self.clusters.len() * self.services.len()
    }

    /// Creates or changes every service. The clock runs until the API says that each is healthy on every cluster.
    pub fn roll_out(&mut self) -> Duration {
        self.round += 1;
        let (before, applies) = (Costs::of(self), self.workers.applies() + self.deployments());
        let took = timed(|| {
            self.api.apply(self.services.iter().map(|name| manifests::service(name, self.round)).collect());
            until("applies", applies, || self.workers.applies());
            until("healthy deployments", self.deployments(), || self.healthy());
        });
        let costs = Costs::of(self).since(&before);
        println!("  rollout {}: {took:.2?}; {costs}", self.round);
        assert_eq!(self.workers.applies(), applies, "something was applied twice");
        self.check_values();
        took
    }

    /// Changes one cluster's tag, which every service reads. The clock runs until its worker has applied them all.
    pub fn retag(&mut self) -> Duration {
        let (index, applies) = (fastrand::usize(..self.clusters.len()), self.workers.applies() + self.services.len());
        self.clusters[index].zone += 1;
        timed(|| {
            self.api.apply(vec![self.clusters[index].manifest()]);
            until("applies", applies, || self.workers.applies());
        })
    }

    pub fn check_values(&mut self) {
        let values = self.workers.values();
        for cluster in &self.clusters {
            let expected = self.services.iter().map(|name| (name.clone(), cluster.expects(name, self.round)));
            assert_eq!(values.get(&cluster.handle), Some(&expected.collect()), "on {}", cluster.handle);
        }
        self.tender.assert_all_running();
    }

    pub fn healthy(&self) -> usize {
        let ready = self.api.services("").into_iter().filter(|service| service.status.state == Summary::Ready);
        ready.filter_map(|service| service.status.counts.get(&PlacementState::Healthy).copied()).sum::<u32>() as usize
    }

    /// How often an expander has been asked for a cluster's bundle, whether it had one already or not.
    pub fn renders(&self) -> usize {
        let read = |port: &Port| {
            let page =
                async { self.api.http.get(format!("http://{}/metrics", port.address())).send().await?.text().await };
            let page = self.api.runtime.block_on(page).unwrap();
            let lines = page.lines().filter(|line| line.starts_with("tender_cache_requests_total{cache=\"render\""));
            lines.map(|line| line.rsplit(' ').next().unwrap().parse::<usize>().unwrap()).sum::<usize>()
        };
        self.expanders.iter().map(read).sum()
    }

    /// How many messages the stream has ever stored.
    pub fn stored(&self, stream: Stream) -> u64 {
        self.api.runtime.block_on(self.bus.last_sequence(stream)).unwrap()
    }

    /// How many it holds now, which is none while NATS is away.
    pub fn held(&self, stream: Stream) -> usize {
        self.api.runtime.block_on(self.bus.backlog(stream)).map_or(0, |(count, _)| count as usize)
    }
}

/// One connection to the HTTP API, so that no time is spent on starting programs.
pub struct Api {
    runtime: Runtime,
    http: reqwest::Client,
    url: String,
    token: String,
}

impl Api {
    pub fn of(tender: &Installation) -> Self {
        Self { runtime: Runtime::new().unwrap(), http: tender.http(), url: tender.api_url(), token: tender.token() }
    }

    pub fn apply(&self, items: Vec<Value>) {
        let request = self.http.post(format!("{}/v1/apply", self.url)).json(&List { items });
        self.runtime.block_on(self.send::<Value>(request));
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> T {
        self.runtime.block_on(self.send(self.http.get(format!("{}{path}", self.url))))
    }

    pub fn services(&self, query: &str) -> Vec<Object> {
        self.get::<List<Object>>(&format!("/v1/resources/globalservice?{query}")).items
    }

    /// Each cluster's handle and its own credentials.
    fn enrol(&self, clusters: &[Cluster]) -> Vec<(String, String)> {
        let enrol = async |Cluster { handle, .. }: &Cluster| {
            let request = self.http.post(format!("{}/v1/cluster-credentials", self.url));
            let answer: WorkerCredentials = self.send(request.json(&json!({"handle": handle}))).await;
            (handle.clone(), answer.credentials.0)
        };
        self.runtime.block_on(stream::iter(clusters).map(enrol).buffered(ENROLLING_AT_ONCE).collect())
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> T {
        loop {
            let response = request.try_clone().unwrap().bearer_auth(&self.token).send().await.unwrap();
            match response.status() {
                StatusCode::TOO_MANY_REQUESTS => tokio::time::sleep(Duration::from_millis(50)).await,
                status if status.is_success() => return response.json().await.unwrap(),
                status => panic!("the API answers {status}: {}", response.text().await.unwrap()),
            }
        }
    }
}
