//! The figures of one run.

use tender_proto::run::Phase;

use super::evidence::Evidence;
use super::history::Fact;

pub fn of(evidence: &Evidence) -> String {
    let count = |fits: fn(&Fact) -> bool| evidence.facts().filter(|fact| fits(fact)).count();
    format!(
        "{} faults; {} notes, {} versions, {} services deleted, {} runs of which {} applied and {} were lost, {} events\n\
         {} restarts of a NATS node that stayed behind\n\
         seconds from the last fault to a whole piece of work by every client, while the faults last: {:?}\n\
         seconds from healing to progress by every client: {:?}",
        count(|fact| matches!(fact, Fact::Fault(_))),
        count(|fact| matches!(fact, Fact::Noted(_))),
        count(|fact| matches!(fact, Fact::Committing(_))),
        count(|fact| matches!(fact, Fact::DeletingService(_))),
        evidence.runs.len(),
        evidence.applies().len(),
        evidence.runs.values().filter(|run| run.phase == Phase::Lost).count(),
        evidence.events.len(),
        count(|fact| matches!(fact, Fact::NatsRestarted(_))),
        seconds_until(evidence, &Fact::Endured),
        seconds_until(evidence, &Fact::Recovered),
    )
}

/// For each time that `end` is reached, how long after the last fault or healing. Shortest first.
fn seconds_until(evidence: &Evidence, end: &Fact) -> Vec<i64> {
    let (mut since, mut seconds) = (None, Vec::new());
    for entry in &evidence.history {
        match &entry.fact {
            Fact::Fault(_) | Fact::Healed => since = Some(entry.at),
            fact if fact == end => {
                seconds.extend(since.map(|it| (entry.at.duration_since(it).as_millis() as i64 + 500) / 1000))
            }
            _ => {}
        }
    }
    seconds.sort_unstable();
    seconds
}
