//! What the bus must do on a cluster, each at a moment that seeded faults would hit only by luck.

use std::fs;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use tempfile::TempDir;
use tender_bus::{Bus, Expect, Stream, explain};
use tender_proto::{ids::Partition, subjects};
use tender_tests::{
    Flow, NatsCluster, NatsLink, Program, SmallDisk, background, eventually, eventually_eq, temp_dir, tools,
};
use tokio_util::task::AbortOnDropHandle;

const SUBJECT: &str = "$KV.tender_state.probe";

struct Lab {
    nats: NatsCluster,
    dir: TempDir,
}

impl Lab {
    fn start() -> (Self, Bus, NatsLink) {
        let dir = temp_dir();
        Program::new(tools::tender()).arg("init").arg(dir.path()).run();
        let mut lab = Self { nats: NatsCluster::start(dir.path()), dir };
        let (bus, link) = lab.connect_through(0);
        eventually("the streams", || now(bus.create_streams()));
        lab.nats.settle();
        (lab, bus, link)
    }

    /// The client is given every node's address, but reaches only this one at first.
    fn connect_through(&self, node: usize) -> (Bus, NatsLink) {
        let (link, credentials) =
            (self.nats.link(), fs::read_to_string(self.dir.path().join("control.creds")).unwrap());
        link.set(Flow::Cut);
        link.set_towards(node, Flow::Open);
        let bus = now(Bus::connect(&link.urls(), &credentials, "test", None)).unwrap();
        link.set(Flow::Open);
        (bus.with_replicas(3), link)
    }
}

fn now<T>(work: impl Future<Output = Result<T, tender_bus::Error>>) -> Result<T, String> {
    background().block_on(work).map_err(|error| explain(&error))
}

fn write(bus: &Bus, stream: Stream, subject: &str, value: &'static str) {
    eventually("a write", || now(bus.store(stream, subject, value.into(), Expect::Nothing, None, &[])));
}

#[test]
fn a_leader_that_is_cut_off_is_not_believed_and_its_clients_move() {
    require!(NatsCluster::TOOLS);
    let (lab, bus, _link) = Lab::start();
    write(&bus, Stream::State, SUBJECT, "old");
    let leader = eventually("a leader", || lab.nats.leader("KV_tender_state"));
    let ((stranded, stranded_link), (other, _other_link)) =
        (lab.connect_through(leader), lab.connect_through((leader + 1) % 3));
    // The client remembers the nodes that have refused it, and must try them all the same.
    let mut reconnections = stranded.reconnections();
    stranded_link.set(Flow::Cut);
    eventually("the connection to break", || stranded.outage().ok_or("it holds".into()));
    stranded_link.set_towards(leader, Flow::Open);
    background().block_on(reconnections.changed()).unwrap();
    stranded_link.set(Flow::Open);
    let read = || now(stranded.last(Stream::State, SUBJECT)).map(|entry| entry.unwrap().payload);
    assert_eq!(eventually("a read", read), "old");

    lab.nats.partition(leader, Flow::Cut);
    write(&other, Stream::State, SUBJECT, "new");
    assert_eq!(eventually("a read through another node", read), "new");
}

#[test]
fn a_leader_that_lacks_acknowledged_writes_is_neither_read_nor_written() {
    require!(NatsCluster::TOOLS);
    let (mut lab, bus, _link) = Lab::start();
    // All three go back, since the election cannot be steered to one that has.
    let mut while_stopped = |change: &dyn Fn(&SmallDisk, &Path)| {
        lab.nats.nodes.iter_mut().for_each(|node| node.process.kill());
        for (index, node) in lab.nats.nodes.iter_mut().enumerate() {
            change(&node.disk, &lab.dir.path().join(format!("snapshot-{index}")));
            node.process.restart();
        }
        lab.nats.settle();
    };
    let copy = |from: &Path, to: &Path| _ = Program::new("/bin/cp").arg("-R").arg(from.join(".")).arg(to).run();
    write(&bus, Stream::State, SUBJECT, "old");
    while_stopped(&|disk, snapshot| copy(&disk.seen_from_here(), snapshot));
    write(&bus, Stream::State, SUBJECT, "new");
    while_stopped(&|disk, snapshot| {
        disk.wipe();
        copy(snapshot, &disk.seen_from_here());
    });

    let refusal = |outcome: Result<(), String>| match outcome.expect_err("the leader was believed") {
        error if error.contains("acknowledged messages") => Ok(()),
        error => Err(error),
    };
    let fork = || now(bus.store(Stream::State, SUBJECT, "fork".into(), Expect::Nothing, None, &[]));
    eventually("a read to be refused", || refusal(now(bus.last(Stream::State, SUBJECT)).map(drop)));
    eventually("a write to be refused", || refusal(fork().map(drop)));
    let (newcomer, _newcomers_link) = lab.connect_through(0);
    assert_eq!(eventually("a read", || now(newcomer.last(Stream::State, SUBJECT))).unwrap().payload, "old");
}

#[test]
fn the_loss_of_a_stream_in_memory_shows_and_its_watch_goes_on() {
    require!(NatsCluster::TOOLS);
    let (mut lab, bus, _link) = Lab::start();
    let incarnation = || eventually("an incarnation", || now(bus.incarnation(Stream::Reports)));
    let (before, subject) = (incarnation(), subjects::report("edge", "app"));
    let mut watch = background().block_on(async { bus.watch(Stream::Reports, subjects::REPORTS, 0) });
    let mut heard = Vec::new();
    let mut listen = || {
        let batch = async { tokio::time::timeout(Duration::from_millis(100), watch.next()).await };
        let entries = background().block_on(batch).into_iter().flat_map(|batch| batch.entries);
        heard.extend(entries.map(|entry| String::from_utf8_lossy(&entry.payload).into_owned()));
        heard.dedup();
        heard.clone()
    };
    write(&bus, Stream::Reports, &subject, "before");
    eventually_eq(["before"], &mut listen);

    lab.nats.nodes.iter_mut().for_each(|node| node.process.kill());
    lab.nats.nodes.iter_mut().for_each(|node| node.process.restart());
    let birthmark = |incarnation: &str| incarnation.split(' ').next().map(String::from);
    assert_ne!(birthmark(&incarnation()), birthmark(&before), "it must differ even if the same node leads");
    write(&bus, Stream::Reports, &subject, "after");
    eventually_eq(["before", "after"], listen);
}

#[test]
fn jobs_are_handed_out_after_two_servers_have_lost_their_queue() {
    require!(NatsCluster::TOOLS);
    /// Too many for the new stream to reach the consumer's old position by being asked again.
    const EARLIER_JOBS: usize = 400;
    let (mut lab, bus, _link) = Lab::start();
    let (mut queue, subject, (taken, jobs)) = (bus.expansions(), subjects::expand(Partition(0)), mpsc::channel());
    let _expander = AbortOnDropHandle::new(background().spawn(async move {
        loop {
            let job = queue.next().await;
            job.complete_with(async { _ = taken.send(job.payload().clone()) }).await;
        }
    }));
    (0..EARLIER_JOBS).for_each(|_| write(&bus, Stream::Expansions, &subject, "earlier"));
    eventually_eq(Ok(0), || now(bus.backlog(Stream::Expansions)).map(|(count, _)| count));

    // The elections cannot be steered. About every other time, this server keeps its consumer while the stream begins anew.
    let keeper = eventually("the consumer's leader", || lab.nats.consumer_leader("tender_expansions"));
    let others = [(keeper + 1) % 3, (keeper + 2) % 3];
    others.iter().for_each(|node| lab.nats.nodes[*node].process.kill());
    others.iter().for_each(|node| lab.nats.nodes[*node].process.restart());
    eventually("a later job", || {
        now(bus.store(Stream::Expansions, &subject, "later".into(), Expect::Nothing, None, &[]))?;
        let mut heard = std::iter::from_fn(|| jobs.recv_timeout(Duration::from_secs(1)).ok());
        heard.find(|job| job == "later").ok_or("none has come".to_owned())
    });
}
