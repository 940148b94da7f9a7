//! The least that delivery can cost: a task to each cluster and a report back, through JetStream alone.
//!
//! The server has the configuration that `tender init` writes, so syncing, replicas and TLS are Tender's.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use async_nats::jetstream::consumer::{AckPolicy, pull};
use async_nats::jetstream::stream::{Config, Republish, StorageType};
use async_nats::{Client, ConnectOptions, jetstream};
use futures::{StreamExt, TryStreamExt, stream};
use tender_tests::{Client as Settings, Port, Program, deadline, temp_dir, tools};

use crate::median;
use crate::wide::ROUNDS;

const TASK: &[u8] = &[b't'; 2048];
const REPORT: &[u8] = &[b'r'; 200];
const TASKS_IN_FLIGHT: usize = 512;
const CONNECTING_AT_ONCE: usize = 32;

/// The median time with the reports' stream on disk, and in memory as Tender has it.
pub fn measure(clusters: usize) -> [Duration; 2] {
    let (dir, port, api) = (temp_dir(), Port::reserve(), Port::reserve());
    let init = Program::new(tools::tender()).arg("init").arg(dir.path());
    init.args(["--nats-listen", &port.address(), "--listen", &api.address()]).run();
    let _nats = Program::tool("nats-server").arg("-c").arg(dir.path().join("nats.conf")).spawn("nats");
    let authority = Settings::new(dir.path().join("client.toml")).setting("ca_file").unwrap();
    let credentials = fs::read_to_string(dir.path().join("control.creds")).unwrap();
    let connect = async || {
        let options = ConnectOptions::with_credentials(&credentials).unwrap().retry_on_initial_connect();
        let options = options.require_tls(true).add_root_certificates(Path::new(&authority).into());
        options.request_timeout(Some(deadline())).connect(format!("tls://{}", port.address())).await.unwrap()
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let join = async |number| work(connect().await, number).await;
        stream::iter(0..clusters).for_each_concurrent(CONNECTING_AT_ONCE, join).await;
        pass_on_reports(connect().await).await;
        let scheduler = jetstream::new(connect().await);
        [rounds(&scheduler, clusters, StorageType::File).await, rounds(&scheduler, clusters, StorageType::Memory).await]
    })
}

async fn work(client: Client, number: usize) {
    let mut notices = client.subscribe(format!("notify.{number}")).await.unwrap();
    // Nobody answers this, but the refusal shows that the server has the subscription.
    client.request("nobody", "".into()).await.unwrap_err();
    tokio::spawn(async move {
        while notices.next().await.is_some() {
            let _ = client.request(format!("rpc.{number}"), REPORT.into()).await;
        }
    });
}

async fn pass_on_reports(client: Client) {
    let (calls, mut streams) = (client.subscribe("rpc.*").await.unwrap(), jetstream::new(client.clone()));
    streams.set_timeout(deadline());
    client.request("nobody", "".into()).await.unwrap_err();
    tokio::spawn(calls.for_each_concurrent(None, move |call| {
        let (client, streams) = (client.clone(), streams.clone());
        async move {
            if let Ok(stored) = streams.publish(call.subject.replace("rpc", "report"), call.payload).await
                && stored.await.is_ok()
            {
                let _ = client.publish(call.reply.unwrap(), "".into()).await;
            }
        }
    }));
}

async fn rounds(scheduler: &jetstream::Context, clusters: usize, storage: StorageType) -> Duration {
    let last_value = |name: &str| Config {
        name: name.into(),
        subjects: vec![format!("{name}.>")],
        max_messages_per_subject: 1,
        ..Config::default()
    };
    let republish = Some(Republish { source: "task.>".into(), destination: "notify.>".into(), headers_only: false });
    scheduler.create_stream(Config { republish, ..last_value("task") }).await.unwrap();
    let reports = scheduler.create_stream(Config { storage, ..last_value("report") }).await.unwrap();
    let reader = pull::Config { ack_policy: AckPolicy::None, memory_storage: true, ..pull::Config::default() };
    let reader = reports.create_consumer(reader).await.unwrap();
    let mut reports = reader.stream().max_messages_per_batch(1024).messages().await.unwrap();
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let assign = async |number| {
            scheduler.publish(format!("task.{number}"), TASK.into()).await.unwrap().await.unwrap();
        };
        let began = Instant::now();
        let read = (&mut reports).take(clusters).try_for_each(async |_| Ok(()));
        let assigned = stream::iter(0..clusters).for_each_concurrent(TASKS_IN_FLIGHT, assign);
        tokio::join!(assigned, tokio::time::timeout(deadline(), read)).1.expect("every cluster reports").unwrap();
        times.push(began.elapsed());
    }
    for name in ["task", "report"] {
        scheduler.delete_stream(name).await.unwrap();
    }
    println!("  bare JetStream, reports in {storage:?} storage: {times:.2?}");
    median(&times)
}
