//! A stretch of network that a test can break.

use std::io;
use std::net::TcpListener;
use std::sync::LazyLock;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use crate::Port;

/// For what the lab does in the background of a test that blocks.
pub fn background() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().expect("start a runtime"));
    &RUNTIME
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Open,
    /// As when packets are dropped: neither end is told, and what was sent arrives once it opens.
    Stalled,
    /// Connections are closed, new ones too.
    Cut,
}

/// Passes TCP connections on to a port on loopback, until it is dropped.
#[derive(Debug)]
pub struct Proxy {
    port: Port,
    flow: watch::Sender<Flow>,
    accepting: JoinHandle<io::Result<()>>,
}

impl Proxy {
    pub fn to(target: &Port) -> Self {
        let (port, target, (flow, flows)) = (Port::reserve(), target.address(), watch::channel(Flow::Open));
        let listener = TcpListener::bind(port.address()).expect("listen on a reserved port");
        let accepting = background().spawn(async move {
            listener.set_nonblocking(true)?;
            let listener = tokio::net::TcpListener::from_std(listener)?;
            loop {
                let (client, target, flow) = (listener.accept().await?.0, target.clone(), flows.clone());
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        () = until(&flow, Flow::Cut) => {}
                        _ = carry(client, &target, &flow) => {}
                    }
                });
            }
        });
        Self { port, flow, accepting }
    }

    pub fn address(&self) -> String {
        self.port.address()
    }

    pub fn set(&self, flow: Flow) {
        self.flow.send_replace(flow);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

/// Also ends when the proxy is dropped.
async fn until(flow: &watch::Receiver<Flow>, wanted: Flow) {
    let _ = flow.clone().wait_for(|flow| *flow == wanted).await;
}

async fn carry(mut client: TcpStream, target: &str, flow: &watch::Receiver<Flow>) -> io::Result<()> {
    until(flow, Flow::Open).await;
    let mut server = TcpStream::connect(target).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::select! {
        ended = pump(from_client, to_server, flow) => ended,
        ended = pump(from_server, to_client, flow) => ended,
    }
}

async fn pump(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, flow: &watch::Receiver<Flow>) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let read = from.read(&mut buffer).await;
        until(flow, Flow::Open).await;
        match read? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length]).await?,
        }
    }
}
