//! Three NATS servers, set up as `docs/faults.md` says, with a proxy on every route.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tender_bus::server::{server_configuration, tls_configuration};

use crate::{Flow, Port, Process, Proxy, Signal, SmallDisk, background, eventually};

const NODES: usize = 3;
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(40);
const DISK_MEGABYTES: u32 = 192;

#[derive(Debug)]
pub struct NatsCluster {
    pub nodes: Vec<NatsNode>,
    /// Each with the node that dials, and the one that answers.
    routes: Vec<([usize; 2], Proxy)>,
    /// Nodes tell each other to dial this, so that they find no way round the proxies.
    _nowhere: Port,
    http: reqwest::Client,
}

#[derive(Debug)]
pub struct NatsNode {
    pub process: Process,
    pub disk: SmallDisk,
    clients: Port,
    monitor: Port,
    _peers: Port,
}

/// One client's ways to the nodes.
#[derive(Debug)]
pub struct NatsLink(Vec<Proxy>);

impl NatsCluster {
    /// What to [`require`](crate::tools::require) first.
    pub const TOOLS: &[&str] = &["nats-server", "unshare", "nsenter", "mount"];

    /// `dir` is the folder that `tender init` made.
    pub fn start(dir: &Path) -> Self {
        let (peers, nowhere) = ([(); NODES].map(|()| Port::reserve()), Port::reserve());
        let pairs = (0..NODES).flat_map(|from| (0..NODES).map(move |to| [from, to])).filter(|[from, to]| from != to);
        let routes: Vec<_> = pairs.map(|[from, to]| ([from, to], Proxy::to(&peers[to]))).collect();
        let nodes = peers.into_iter().enumerate().map(|(index, peers)| {
            let dialled = routes.iter().filter(|([from, _], _)| *from == index);
            let dialled: Vec<_> = dialled.map(|(_, proxy)| format!("nats://{}", proxy.address())).collect();
            NatsNode::start(dir, &name(index), peers, &dialled, &nowhere)
        });
        #[allow(deprecated, reason = "ring is the provider that the workspace builds")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(3));
        let http = http.build().expect("make an HTTP client");
        let mut cluster = Self { nodes: nodes.collect(), routes, _nowhere: nowhere, http };
        cluster.settle();
        cluster
    }

    pub fn link(&self) -> NatsLink {
        NatsLink(self.nodes.iter().map(|node| Proxy::to(&node.clients)).collect())
    }

    /// Sets the flow between this node and the other two. Its clients still reach it.
    pub fn partition(&self, node: usize, flow: Flow) {
        self.routes.iter().filter(|(ends, _)| ends.contains(&node)).for_each(|(_, proxy)| proxy.set(flow));
    }

    /// Waits until every node is up to date. NATS 2.10.27 can bring up a route that works only one way, so a node that
    /// stays behind is restarted, as its operator would. Gives those that were.
    pub fn settle(&mut self) -> Vec<String> {
        let (mut since, mut restarted) = (Instant::now(), Vec::new());
        eventually("every NATS node to be up to date", || {
            let behind = self.behind()?;
            let Some(node) = behind.first().copied() else { return Ok(()) };
            if since.elapsed() > TIME_TO_CATCH_UP {
                self.nodes[node].process.restart();
                restarted.push(name(node));
                since = Instant::now();
            }
            Err(format!("{} is behind", name(node)))
        });
        restarted
    }

    /// The nodes that some leader finds behind. `/healthz` will not do: after a crash it may fail for good, over a
    /// consumer that was in memory.
    fn behind(&self) -> Result<BTreeSet<usize>, String> {
        let (mut leaderless, mut led, mut behind) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for node in 0..NODES {
            let report = self.monitor(node, "jsz?streams=true")?;
            let whole = json!({"name": "the cluster", "cluster": report["meta_cluster"]});
            for group in streams(&report).chain([&whole]) {
                let followers = || group["cluster"]["replicas"].as_array().into_iter().flatten();
                let is_current = |other| followers().any(|it| it["name"] == name(other) && it["current"] == true);
                // A node that hears no other may go on taking itself for the leader.
                let is_leader = is_led_by(group, node) && (0..NODES).any(is_current);
                if is_leader { &mut led } else { &mut leaderless }.insert(group["name"].to_string());
                behind.extend((0..NODES).filter(|other| is_leader && *other != node && !is_current(*other)));
            }
        }
        if leaderless.is_subset(&led) { Ok(behind) } else { Err(format!("no leader: {:?}", &leaderless - &led)) }
    }

    /// A node that takes itself for this stream's leader.
    pub fn leader(&self, stream: &str) -> Result<usize, String> {
        let leads = |node: &usize| self.replica(*node, stream).is_ok_and(|it| is_led_by(&it, *node));
        (0..NODES).find(leads).ok_or_else(|| format!("{stream} has no leader"))
    }

    /// A node that takes itself for the leader of one of this stream's consumers.
    pub fn consumer_leader(&self, stream: &str) -> Result<usize, String> {
        let leads = |node: &usize| {
            let report = self.monitor(*node, "jsz?consumers=true").unwrap_or_default();
            let lists = streams(&report).filter(|it| it["name"] == stream).map(|it| &it["consumer_detail"]);
            lists.filter_map(Value::as_array).flatten().any(|consumer| is_led_by(consumer, *node))
        };
        (0..NODES).find(leads).ok_or_else(|| format!("no consumer of {stream} has a leader"))
    }

    /// What one node says of its copy of a stream.
    fn replica(&self, node: usize, stream: &str) -> Result<Value, String> {
        let found = streams(&self.monitor(node, "jsz?streams=true")?).find(|it| it["name"] == stream).cloned();
        found.ok_or_else(|| format!("{} lacks {stream}", name(node)))
    }

    pub fn monitor(&self, node: usize, path: &str) -> Result<Value, String> {
        let request = self.http.get(format!("http://{}/{path}", self.nodes[node].monitor.address()));
        let answer = background().block_on(async { request.send().await?.json().await });
        answer.map_err(|error| format!("{}: {error}", name(node)))
    }
}

fn streams(report: &Value) -> impl Iterator<Item = &Value> {
    let accounts = report["account_details"].as_array().into_iter().flatten();
    accounts.filter_map(|account| account["stream_detail"].as_array()).flatten()
}

fn is_led_by(stream: &Value, node: usize) -> bool {
    stream["cluster"]["leader"] == name(node)
}

fn name(node: usize) -> String {
    format!("nats-{}", node + 1)
}

impl NatsNode {
    fn start(dir: &Path, name: &str, peers: Port, routes: &[String], advertised: &Port) -> Self {
        let (disk, clients, monitor) = (SmallDisk::mount(DISK_MEGABYTES), Port::reserve(), Port::reserve());
        let [certificate, key, authority] = ["nats.crt", "nats.key", "ca.crt"].map(|file| dir.join(file));
        // NATS would otherwise see that the disk is too small for what the logs' stream sets aside.
        let shipped = server_configuration(&clients.address(), disk.path(), "trust.conf")
            .replace("jetstream {", "jetstream {\n  max_file_store: 8GB")
            + &tls_configuration(&certificate, &key);
        let (http, listen, advertised) = (monitor.address(), peers.address(), advertised.address());
        let clustering = format!(
            "server_name: {name}\nhttp: {http}\ncluster {{\n  name: tender\n  listen: {listen}\n  routes: {routes:?}\n  \
             advertise: {advertised:?}\n  no_advertise: true\n  ping_interval: \"3s\"\n  \
             tls {{ cert_file: {certificate:?}, key_file: {key:?}, ca_file: {authority:?} }}\n}}\n"
        );
        let file = dir.join(format!("{name}.conf"));
        fs::write(&file, shipped + &clustering).expect("write a node's configuration");
        let process = disk.tool("nats-server").arg("-c").arg(file).spawn(name);
        Self { process, disk, clients, monitor, _peers: peers }
    }

    /// Does nothing to a node that has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.process.status().is_none() {
            self.process.signal(signal);
        }
    }
}

impl NatsLink {
    /// As the setting `nats_url` takes them.
    pub fn urls(&self) -> String {
        (0..NODES).map(|node| self.url(node)).collect::<Vec<_>>().join(",")
    }

    pub fn url(&self, node: usize) -> String {
        format!("tls://{}", self.0[node].address())
    }

    pub fn set(&self, flow: Flow) {
        self.0.iter().for_each(|proxy| proxy.set(flow));
    }

    pub fn set_towards(&self, node: usize, flow: Flow) {
        self.0[node].set(flow);
    }
}
