//! Simulated workers. Each holds two files open, so they are spread over copies of this program.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use futures::{StreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tender_proto::rpc::Hello;
use tender_proto::task::{Bundle, Task};
use tender_tests::{Process, Program, temp_dir};
use tender_worker::simulated::Simulated;
use tokio_util::sync::CancellationToken;

/// Set for a copy, to where it gets its orders.
pub const SOCKET: &str = "TENDER_SCALE_SOCKET";
const PER_PROCESS: usize = 2500;
const JOINING_AT_ONCE: usize = 32;
/// A worker's default.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// By handle, then by service.
type Values = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Serialize, Deserialize)]
enum Order {
    Join { nats_url: String, members: Vec<(String, String)> },
    CountApplies,
    ListValues,
}

pub struct Workers(Vec<(BufReader<UnixStream>, Process)>);

impl Workers {
    /// Takes handles with their credentials, and returns once each has said hello.
    pub fn join(nats_url: &str, members: &[(String, String)]) -> Self {
        let dir = temp_dir();
        let socket = dir.path().join("orders");
        let listener = UnixListener::bind(&socket).unwrap();
        let start = |members: &[(String, String)]| {
            let process = Program::new(env::current_exe().unwrap()).env(SOCKET, &socket).spawn("workers");
            let mut line = BufReader::new(listener.accept().unwrap().0);
            send(line.get_ref(), &Order::Join { nats_url: nats_url.into(), members: members.to_vec() });
            receive::<()>(&mut line).expect("the workers join");
            (line, process)
        };
        Self(members.chunks(PER_PROCESS).map(start).collect())
    }

    /// How many bundles have been applied, those that were applied again too.
    pub fn applies(&mut self) -> usize {
        self.ask::<usize>(&Order::CountApplies).sum()
    }

    pub fn values(&mut self) -> Values {
        self.ask::<Values>(&Order::ListValues).flatten().collect()
    }

    pub fn process_ids(&self) -> Vec<u32> {
        self.0.iter().map(|(_, process)| process.id()).collect()
    }

    fn ask<T: DeserializeOwned>(&mut self, order: &Order) -> impl Iterator<Item = T> {
        self.0.iter().for_each(|(line, _)| send(line.get_ref(), order));
        self.0.iter_mut().map(|(line, _)| receive(line).expect("the workers' process answers"))
    }
}

#[derive(Default)]
struct Clusters {
    applies: usize,
    values: Values,
}

/// The main function of a copy.
pub fn serve(socket: &Path) {
    let runtime = Arc::new(tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
    runtime.block_on(async { tender_telemetry::install(tender_telemetry::Role::Worker) }).unwrap();
    let driver = runtime.clone();
    thread::spawn(move || driver.block_on(std::future::pending::<()>()));
    let (mut line, clusters) =
        (BufReader::new(UnixStream::connect(socket).unwrap()), Arc::<Mutex<Clusters>>::default());
    while let Some(order) = receive(&mut line) {
        let answer = match order {
            Order::Join { nats_url, members } => {
                let join = |(handle, credentials)| join(nats_url.clone(), handle, credentials, clusters.clone());
                runtime.handle().block_on(stream::iter(members).for_each_concurrent(JOINING_AT_ONCE, join));
                json!(())
            }
            Order::CountApplies => json!(clusters.lock().unwrap().applies),
            Order::ListValues => json!(clusters.lock().unwrap().values),
        };
        send(line.get_ref(), &answer);
    }
}

async fn join(nats_url: String, cluster: String, credentials: String, clusters: Arc<Mutex<Clusters>>) {
    let (handle, greeted) = (cluster.clone(), CancellationToken::new());
    let apply = move |task: &Task, bundle: &Bundle| {
        let value = bundle.objects.iter().find_map(|object| object["data"]["value"].as_str()).unwrap_or_default();
        let mut clusters = clusters.lock().unwrap();
        clusters.applies += 1;
        clusters.values.entry(handle.clone()).or_default().insert(task.service.clone(), value.into());
    };
    // About as many names as an API server with no CRDs has.
    let api_versions = (0..100).map(|number| format!("group{}.k8s.io/v1/Kind{number}", number / 4)).collect();
    let hello = Hello { version: "v1.33.4".into(), distro: "GENERIC".into(), provider: None, api_versions };
    let worker = Simulated { nats_url, credentials, cluster, heartbeat: HEARTBEAT, hello, greeted: greeted.clone() };
    tokio::spawn(async move {
        eprintln!("a worker has ended: {:?}", worker.run(apply).await);
        std::process::exit(1);
    });
    greeted.cancelled().await;
}

fn send(mut line: &UnixStream, value: &impl Serialize) {
    line.write_all((serde_json::to_string(value).unwrap() + "\n").as_bytes()).unwrap();
}

/// Absent once the other side has gone.
fn receive<T: DeserializeOwned>(line: &mut BufReader<UnixStream>) -> Option<T> {
    let mut text = String::new();
    (line.read_line(&mut text).ok()? > 0).then(|| serde_json::from_str(&text).unwrap())
}
