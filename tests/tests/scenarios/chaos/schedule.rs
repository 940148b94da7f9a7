//! Which faults a seed gives, and which of them overlap.

use std::time::Duration;

use fastrand::Rng;
use tender_tests::Flow;

use super::site::SERVICES;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// SIGKILL for one replica of a service, or for both.
    Kill {
        service: &'static str,
        all: bool,
    },
    Pause(&'static str),
    /// Between one replica and every NATS node.
    Disconnect(&'static str, Flow),
    /// Each service gains a replica, and loses its oldest.
    Rescale,
    KillRunner,
    PauseRunner,
    KillNatsFollower,
    KillNatsLeader,
    PauseNatsLeader,
    /// Between the leader and the other two nodes.
    PartitionNatsLeader(Flow),
    /// A node comes back with an empty disk.
    ReplaceNatsNode,
    /// The streams in memory are lost.
    KillAllNats,
    FillNatsDisk,
    ThrottleKubernetes,
    KillKubernetes,
}

/// Faults that begin one after another, last together, and are then healed.
#[derive(Debug, PartialEq)]
pub struct Episode {
    pub faults: Vec<Fault>,
    /// If absent, they last until every client has done a piece of work in spite of them.
    pub lasts: Option<Duration>,
}

/// The first this many faults of any seed are one of each kind.
pub const KINDS: usize = 15;

pub fn episodes(rng: &mut Rng, count: usize) -> Vec<Episode> {
    let (mut episodes, mut left) = (Vec::new(), count);
    while left > 0 {
        for mut pile in piles(rng) {
            rng.shuffle(&mut pile);
            pile.truncate(left);
            left -= pile.len();
            while !pile.is_empty() {
                episodes.push(draw(&mut pile, rng));
            }
        }
    }
    episodes
}

/// One fault of each kind; and then those of a service, for the other services.
fn piles(rng: &mut Rng) -> [Vec<Fault>; 2] {
    use Fault::*;
    let flow = |rng: &mut Rng| if rng.bool() { Flow::Cut } else { Flow::Stalled };
    let mut of_services = [
        SERVICES.map(|service| Kill { service, all: rng.u8(..3) == 0 }),
        SERVICES.map(Pause),
        SERVICES.map(|service| Disconnect(service, flow(rng))),
    ];
    of_services.iter_mut().for_each(|faults| rng.shuffle(faults));
    let mut kinds = vec![Rescale, KillRunner, PauseRunner, ThrottleKubernetes, KillKubernetes, KillNatsFollower];
    kinds.extend([KillNatsLeader, PauseNatsLeader, PartitionNatsLeader(flow(rng))]);
    kinds.extend([ReplaceNatsNode, KillAllNats, FillNatsDisk]);
    kinds.extend(of_services.map(|faults| faults[0]));
    [kinds, of_services.iter().flat_map(|faults| &faults[1..]).copied().collect()]
}

fn draw(pile: &mut Vec<Fault>, rng: &mut Rng) -> Episode {
    let (mut faults, size) = (Vec::<Fault>::new(), rng.usize(3..=6));
    let is_to_be_endured = pile[0].is_masked() && rng.u8(..5) < 2;
    pile.retain(|fault| {
        let fits = !is_to_be_endured || leave_enough(&[&faults[..], &[*fault]].concat());
        let joins = fits && faults.len() < size && faults.iter().all(|other| fault.may_overlap(*other));
        faults.extend(joins.then_some(*fault));
        !joins
    });
    // These need a runner, and the others may keep one from starting.
    faults.sort_by_key(|fault| !matches!(fault, Fault::KillRunner | Fault::PauseRunner));
    let lasts = Duration::from_millis(rng.u64(200..6000));
    Episode { lasts: (!leave_enough(&faults)).then_some(lasts), faults }
}

/// Whether work should go on while all of these last.
fn leave_enough(faults: &[Fault]) -> bool {
    let hits = |service| faults.iter().filter(|fault| fault.service() == Some(service)).count();
    faults.iter().all(|fault| fault.is_masked())
        && faults.iter().filter(|fault| fault.is_of_nats()).count() <= 1
        && SERVICES.into_iter().all(|service| hits(service) <= 1)
}

impl Fault {
    fn service(self) -> Option<&'static str> {
        match self {
            Fault::Kill { service, .. } | Fault::Pause(service) | Fault::Disconnect(service, _) => Some(service),
            _ => None,
        }
    }

    fn is_of_nats(self) -> bool {
        use Fault::*;
        self.harms_a_store()
            || matches!(
                self,
                KillNatsFollower | KillNatsLeader | PauseNatsLeader | PartitionNatsLeader(_) | KillAllNats
            )
    }

    fn harms_a_store(self) -> bool {
        matches!(self, Fault::ReplaceNatsNode | Fault::FillNatsDisk)
    }

    /// Raft promises nothing if a node forgets what it has stored while another is away.
    fn may_overlap(self, other: Fault) -> bool {
        !(self.is_of_nats() && other.is_of_nats() && (self.harms_a_store() || other.harms_a_store()))
    }

    /// Whether other replicas make up for it. A silent gateway still draws its share of calls until NATS drops it, and a
    /// worker without NATS keeps its Lease.
    fn is_masked(self) -> bool {
        use Fault::*;
        !matches!(
            self,
            Kill { all: true, .. }
                | Pause("gateway")
                | Disconnect("gateway", Flow::Stalled)
                | Disconnect("worker", _)
                | PauseRunner
                | KillAllNats
                | ThrottleKubernetes
                | KillKubernetes
        )
    }
}

#[test]
fn a_seed_gives_the_same_faults_and_begins_with_one_of_each_kind() {
    for seed in 0..50 {
        let given = |count| episodes(&mut Rng::with_seed(seed), count);
        assert_eq!(given(100), given(100));
        assert_eq!(given(100).iter().map(|episode| episode.faults.len()).sum::<usize>(), 100);
        let first = given(KINDS).into_iter().flat_map(|episode| episode.faults);
        let kinds: std::collections::HashSet<_> = first.map(|fault| std::mem::discriminant(&fault)).collect();
        assert_eq!(kinds.len(), KINDS);
    }
}
