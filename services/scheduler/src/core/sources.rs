//! Polling the sources of one service or stack.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use tender_proto::{
    expand::{Job, Request, SET_ASIDE, Snapshot, Source, Ticket},
    ids::{Digest, ResourceKey},
    status::Snapshots,
    trace::Trace,
};

use super::{Context, Decision, after, agenda::Work};

/// An expander that dies hands its job on by itself, so this is only for an answer that was lost.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(300);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(200);
const RETRY_INTERVAL: Duration = Duration::from_secs(10);
const SET_ASIDE_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Sources {
    /// By the digest of each source's location.
    polls: BTreeMap<Digest, Poll>,
}

pub struct Poll {
    source: Source,
    /// The last good one.
    pub snapshot: Option<Snapshot>,
    /// Why the last look failed.
    pub error: Option<String>,
    /// Something has changed since the last look began, so the snapshot may be older than whoever changed it expects.
    pub stale: bool,
    /// The resource was edited after the snapshot was taken, and the two must not be rolled out together.
    pub predates_edit: bool,
    /// A webhook has told of a push since the last look began.
    pushed: bool,
    looked: Option<Timestamp>,
    /// The tickets that are still unanswered, and when to ask again.
    asked: Option<(Vec<u64>, Timestamp)>,
}

/// A git repository's host and path, which its HTTPS and SSH URLs have in common. A false match costs only a look.
#[derive(Debug, PartialEq)]
pub struct Repository(String, String);

impl Repository {
    pub fn of(url: &str) -> Self {
        let url = url.trim().to_lowercase();
        let (address, separator) = url.split_once("://").map_or((&*url, ':'), |(_, address)| (address, '/'));
        let (authority, path) = address.split_once(separator).unwrap_or(("", address));
        let host = authority.rsplit('@').next().and_then(|host| host.split(':').next()).unwrap_or_default();
        Self(host.into(), path.trim_matches('/').trim_end_matches(".git").into())
    }
}

/// Who asks an expander.
pub struct Asker<'a> {
    pub owner: &'a ResourceKey,
    pub service: Option<&'a str>,
    pub cause: &'a Trace,
}

impl Context<'_> {
    /// Gives the request's ticket number.
    pub(super) fn ask(&mut self, asker: &Asker, job: Job, trace: Option<Trace>) -> u64 {
        *self.tickets += 1;
        let ticket = Ticket {
            partition: self.partition,
            lease: self.lease,
            number: *self.tickets,
            owner: asker.owner.clone(),
            service: asker.service.map(String::from),
        };
        self.decisions.push(Decision::Expand { request: Request { ticket, job }, trace });
        *self.tickets
    }
}

impl Sources {
    /// Polls exactly these sources from now on. A new one starts from `known`, and counts as fresh if `trusted`.
    pub fn track<'a>(&mut self, sources: impl Iterator<Item = &'a Source>, known: Option<&Snapshots>, trusted: bool) {
        let mut old = std::mem::take(&mut self.polls);
        for source in sources {
            let place = location(source);
            // One look serves both, with the credentials of the first.
            if self.polls.contains_key(&place) {
                continue;
            }
            let poll = old.remove(&place).unwrap_or_else(|| {
                let snapshot = known.and_then(|known| known.get(&place)).cloned();
                let stale = snapshot.is_none() || !trusted;
                Poll {
                    source: source.clone(),
                    snapshot,
                    error: None,
                    stale,
                    predates_edit: stale,
                    pushed: false,
                    looked: None,
                    asked: None,
                }
            });
            let poll = self.polls.entry(place).or_insert(poll);
            if poll.source != *source {
                poll.source = source.clone();
                poll.refresh();
            }
        }
    }

    pub fn refresh(&mut self) {
        self.polls.values_mut().for_each(Poll::refresh);
    }

    /// Leaves alone the looks that are under way for that reason already.
    pub fn refresh_settled(&mut self) {
        self.polls.values_mut().filter(|poll| !poll.stale).for_each(Poll::refresh);
    }

    pub fn edited(&mut self) {
        self.refresh();
        self.polls.values_mut().for_each(|poll| poll.predates_edit = true);
    }

    /// Makes the polls of these repositories due, and says whether there are any. A push may well have changed
    /// nothing here, so their snapshots stay fresh.
    pub fn pushed(&mut self, repositories: &[Repository]) -> bool {
        let is_pushed = |poll: &&mut Poll| match &poll.source {
            Source::Git { url, .. } => repositories.contains(&Repository::of(url)),
            Source::Chart { .. } => false,
        };
        self.polls.values_mut().filter(is_pushed).map(|poll| poll.pushed = true).count() > 0
    }

    /// Asks about each source that is due, and plans `work` for when the next is.
    pub fn poll(&mut self, interval: Duration, asker: &Asker, work: &Work, context: &mut Context) {
        for poll in self.polls.values_mut() {
            let interval = match poll.error.as_deref() {
                Some(SET_ASIDE) => interval.max(SET_ASIDE_INTERVAL),
                Some(_) => interval.min(RETRY_INTERVAL),
                None => interval,
            };
            let next_look =
                poll.looked.filter(|_| !poll.pushed).map(|looked| after(looked, interval.max(SHORTEST_INTERVAL)));
            let mut due = poll.asked.as_ref().map(|(_, deadline)| *deadline).or(next_look).unwrap_or(context.now);
            if due <= context.now {
                let trace = (poll.stale && poll.predates_edit).then(|| asker.cause.clone());
                let ticket = context.ask(asker, Job::Resolve(poll.source.clone()), trace);
                due = after(context.now, ANSWER_TIMEOUT);
                let earlier = poll.asked.take().and_then(|(tickets, _)| tickets.last().copied());
                // The answer to a question from before a push must not pass for this one's.
                let earlier = if std::mem::take(&mut poll.pushed) { None } else { earlier };
                poll.asked = Some((earlier.into_iter().chain([ticket]).collect(), due));
            }
            context.agenda.at(due, work.clone());
        }
    }

    /// Whether the answer brings new files. One for an earlier question changes nothing.
    pub fn answer(&mut self, ticket: u64, result: Result<Snapshot, String>, now: Timestamp) -> bool {
        let expects = |poll: &&mut Poll| poll.asked.as_ref().is_some_and(|(tickets, _)| tickets.contains(&ticket));
        let Some(poll) = self.polls.values_mut().find(expects) else { return false };
        (poll.asked, poll.looked, poll.stale, poll.error) = (None, Some(now), false, result.as_ref().err().cloned());
        let files = |poll: &Poll| poll.snapshot.as_ref().map(|snapshot| snapshot.files.clone());
        let before = files(poll);
        poll.predates_edit &= result.is_err();
        poll.snapshot = result.ok().or(poll.snapshot.take());
        files(poll) != before
    }

    pub fn get(&self, source: &Source) -> Option<&Poll> {
        self.polls.get(&location(source))
    }

    pub fn snapshots(&self) -> Snapshots {
        self.polls.iter().filter_map(|(place, poll)| Some((place.clone(), poll.snapshot.clone()?))).collect()
    }

    pub fn errors(&self) -> Vec<String> {
        self.polls.values().filter(|poll| !poll.stale).filter_map(|poll| poll.error.clone()).collect()
    }

    pub fn waiting(&self) -> Option<String> {
        self.polls.values().any(|poll| poll.stale).then(|| tender_proto::status::FETCHING.into())
    }
}

impl Poll {
    fn refresh(&mut self) {
        (self.stale, self.looked, self.asked) = (true, None, None);
    }
}

/// Where a source comes from, whoever signs in.
fn location(source: &Source) -> Digest {
    match source {
        Source::Git { url, reference, folder, files, .. } => Digest::public(&(url, reference, folder, files)),
        Source::Chart { url, chart, version, .. } => Digest::public(&(url, chart, version)),
    }
}

#[cfg(test)]
mod tests {
    use tender_proto::{
        ids::{BlobId, Partition},
        kinds::Kind,
    };

    use super::*;
    use crate::core::{Settings, agenda::Agenda, catalog::Catalog};

    const URL: &str = "https://git.invalid/team/app.git";

    #[test]
    fn a_repository_is_known_by_any_of_its_urls() {
        for same in
            ["git@Git.Invalid:team/app", "ssh://git@git.invalid:2222/team/app.git", "http://a:b@git.invalid/Team/app/"]
        {
            assert_eq!(Repository::of(same), Repository::of(URL));
        }
        for other in ["git@other.invalid:team/app.git", "https://git.invalid/team/app2", "https://git.invalid/app"] {
            assert_ne!(Repository::of(other), Repository::of(URL));
        }
    }

    /// Polls with the clock stopped, and gives the last ticket so far.
    fn poll(sources: &mut Sources, tickets: &mut u64) -> u64 {
        poll_at(0, sources, tickets)
    }

    fn poll_at(second: i64, sources: &mut Sources, tickets: &mut u64) -> u64 {
        let owner = ResourceKey::new(Kind::InfrastructureStack, "default", "app");
        let mut context = Context {
            presences: &crate::core::rollout::presence::Presences::new(Duration::ZERO),
            settings: &Settings {
                options: Default::default(),
                epoch: 1,
                restored: None,
                digest_key: [0; 32],
                blob_key: [0; 32],
            },
            catalog: &Catalog::default(),
            now: Timestamp::from_second(second).unwrap(),
            partition: Partition(0),
            lease: 1,
            paced: true,
            agenda: &mut Agenda::default(),
            dependents: &mut BTreeMap::new(),
            tickets,
            decisions: &mut Vec::new(),
        };
        let asker = Asker { owner: &owner, service: None, cause: &Trace::start() };
        sources.poll(Duration::from_secs(3600), &asker, &Work::Stack(owner.clone()), &mut context);
        *tickets
    }

    fn source() -> Source {
        let (url, reference, folder, credentials) = (URL.into(), "main".into(), ".".into(), Default::default());
        Source::Git { url, reference, folder, files: Vec::new(), credentials }
    }

    #[test]
    fn a_fetch_that_stops_expanders_is_not_retried_like_other_failures() {
        for (error, pause) in [("cannot reach it", 10), (SET_ASIDE, 3600)] {
            let (sources, tickets) = (&mut Sources::default(), &mut 0);
            sources.track([&source()].into_iter(), None, false);
            let ticket = poll(sources, tickets);
            sources.answer(ticket, Err(error.into()), Timestamp::UNIX_EPOCH);
            assert_eq!([pause - 1, pause].map(|second| poll_at(second, sources, tickets)), [1, 2], "{error}");
        }
    }

    #[test]
    fn a_push_causes_a_look_that_starts_after_it() {
        let source = source();
        let snapshot = Snapshot { revision: "a".into(), files: BlobId("a".into()), reads_api_versions: false };
        let answer =
            |sources: &mut Sources, ticket| sources.answer(ticket, Ok(snapshot.clone()), Timestamp::UNIX_EPOCH);
        let (sources, tickets) = (&mut Sources::default(), &mut 0);
        sources.track([&source].into_iter(), None, false);
        assert_eq!(poll(sources, tickets), 1);
        answer(sources, 1);
        assert!(!sources.pushed(&[Repository::of("https://git.invalid/other")]));
        assert_eq!(poll(sources, tickets), 1);

        assert!(sources.pushed(&[Repository::of(URL)]));
        assert_eq!((poll(sources, tickets), sources.waiting()), (2, None));
        sources.pushed(&[Repository::of(URL)]);
        assert_eq!(poll(sources, tickets), 2, "one look at a time");
        answer(sources, 2);
        assert_eq!(poll(sources, tickets), 3);
        answer(sources, 3);
        assert_eq!(poll(sources, tickets), 3);
    }
}
