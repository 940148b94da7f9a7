//! Metadata-only watches, shared by every service. No object is kept: a change is only passed on.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::TryStreamExt;
use http::StatusCode;
use serde_json::Value;
use tender_proto::marks::SUSPEND;
use tokio::{sync::Notify, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    kubernetes::{Api, ApiError, Change, Fields, ObjectId, Target},
    pace::{Backoff, jittered},
};

const POLL: Duration = Duration::from_secs(10);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// A kind in more namespaces than this is watched across the cluster, since each watch takes a connection.
const PLACES_PER_KIND: usize = 3;

/// The newest that was heard of each object.
pub(crate) type News = HashMap<ObjectId, Heard>;

/// By default, nothing is known.
#[derive(Clone, Default)]
pub(crate) struct Heard {
    /// Empty if the object has gone.
    pub version: String,
    /// It is known to bear no brake.
    pub is_free: bool,
}

/// What one watch covers.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Scope {
    api_version: String,
    plural: String,
    selector: &'static str,
    /// A namespace, or for namespaces a name. Empty for the whole cluster.
    place: String,
}

pub(crate) struct Watches {
    api: Api,
    running: Mutex<HashMap<Scope, Weak<Watch>>>,
}

/// Ends with its last follower.
struct Watch {
    audience: Arc<Audience>,
    _task: AbortOnDropHandle<()>,
}

type Listener = (Weak<Inbox>, HashSet<ObjectId>);

struct Audience {
    /// An empty namespace or name means all.
    pattern: Target,
    selector: &'static str,
    listeners: Mutex<Vec<Listener>>,
    forbidden: AtomicBool,
    open: AtomicBool,
}

#[derive(Default)]
struct Inbox {
    news: Mutex<News>,
    bell: Notify,
}

/// Hears of every change from the moment that it follows an object, so follow first and read afterwards.
#[derive(Default)]
pub(crate) struct Follower {
    inbox: Arc<Inbox>,
    watches: Vec<Arc<Watch>>,
}

impl Watches {
    pub fn new(api: Api) -> Self {
        Self { api, running: Mutex::default() }
    }

    /// Adds these objects, each of which its label selector matches, to what `follower` hears of.
    pub fn follow<'a>(&self, follower: &mut Follower, targets: impl IntoIterator<Item = (&'a Target, &'static str)>) {
        let mut kinds = HashMap::new();
        for (target, selector) in targets {
            let (api_version, plural) = (target.api_version(), target.plural.clone());
            let whole = Scope { api_version, plural, selector, place: String::new() };
            kinds.entry(whole).or_insert_with(Vec::new).push(target);
        }
        let mut running = locked(&self.running);
        running.retain(|_, watch| watch.strong_count() > 0);
        for (whole, targets) in kinds {
            let is_of_kind = |scope: &&Scope| Scope { place: String::new(), ..(*scope).clone() } == whole;
            let watched = running.keys().filter(is_of_kind).map(|scope| scope.place.as_str());
            let places: HashSet<_> = watched.chain(targets.iter().map(|target| place_of(&target.id))).collect();
            let is_narrow = places.len() <= PLACES_PER_KIND && !places.contains("");
            let mut by_place = HashMap::<_, HashSet<_>>::new();
            for Target { id, .. } in &targets {
                by_place.entry(if is_narrow { place_of(id) } else { "" }).or_default().insert(id.clone());
            }
            for (place, ids) in by_place {
                let (scope, listener) =
                    (Scope { place: place.into(), ..whole.clone() }, (Arc::downgrade(&follower.inbox), ids));
                let watch = match running.get(&scope).and_then(Weak::upgrade) {
                    Some(watch) => watch.with(listener),
                    None => Watch::start(&self.api, targets[0], &scope, listener),
                };
                running.insert(scope, Arc::downgrade(&watch));
                follower.watches.push(watch);
            }
        }
    }
}

fn place_of(id: &ObjectId) -> &str {
    if id.is_namespace() { &id.name } else { &id.namespace }
}

impl Watch {
    fn start(api: &Api, kind: &Target, Scope { place, selector, .. }: &Scope, listener: Listener) -> Arc<Self> {
        let mut pattern = kind.clone();
        (pattern.id.namespace, pattern.id.name) =
            if kind.id.is_namespace() { (String::new(), place.clone()) } else { (place.clone(), String::new()) };
        let (listeners, forbidden, open) = (Mutex::new(vec![listener]), AtomicBool::new(false), AtomicBool::new(false));
        let audience = Arc::new(Audience { pattern, selector, listeners, forbidden, open });
        let task = tokio::spawn(audience.clone().serve(api.clone()));
        Arc::new(Self { audience, _task: AbortOnDropHandle::new(task) })
    }

    fn with(self: Arc<Self>, listener: Listener) -> Arc<Self> {
        let mut listeners = locked(&self.audience.listeners);
        listeners.retain(|(inbox, _)| inbox.strong_count() > 0);
        listeners.push(listener);
        drop(listeners);
        self
    }
}

impl Follower {
    pub async fn has_news(&self) {
        while locked(&self.inbox.news).is_empty() {
            self.inbox.bell.notified().await;
        }
    }

    pub fn take_news(&self) -> News {
        std::mem::take(&mut locked(&self.inbox.news))
    }

    /// Whether a change would be heard at once.
    pub fn is_listening(&self) -> bool {
        self.watches.iter().all(|watch| watch.audience.open.load(Ordering::Relaxed))
    }

    /// Whether the news that has not been taken shows a brake on one of these.
    pub fn has_heard_brake(&self, holders: &[Target]) -> bool {
        let news = locked(&self.inbox.news);
        holders
            .iter()
            .filter_map(|holder| news.get(&holder.id))
            .any(|heard| !heard.is_free && !heard.version.is_empty())
    }

    pub fn warning(&self) -> Option<String> {
        let polled = self.watches.iter().filter(|watch| watch.audience.forbidden.load(Ordering::Relaxed));
        let mut kinds: Vec<_> = polled.map(|watch| watch.audience.pattern.plural.as_str()).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let (names, seconds) = (kinds.join(", "), POLL.as_secs());
        let mend = "grant it list and watch across the cluster";
        (!kinds.is_empty()).then(|| format!("the worker may not watch {names}, and polls every {seconds}s; {mend}"))
    }
}

impl Audience {
    async fn serve(self: Arc<Self>, api: Api) {
        let mut backoff = Backoff::up_to(LONGEST_RETRY);
        loop {
            let Err(error) = self.list_and_watch(&api, &mut backoff).await;
            self.open.store(false, Ordering::Relaxed);
            if error.is(StatusCode::FORBIDDEN) {
                self.forbidden.store(true, Ordering::Relaxed);
                self.tell_all(&News::new(), &Heard::default());
                sleep(jittered(POLL)).await;
            } else {
                tracing::debug!("the watch on {} ended: {error}", self.pattern.plural);
                sleep(backoff.pause()).await;
            }
        }
    }

    async fn list_and_watch(&self, api: &Api, backoff: &mut Backoff) -> Result<std::convert::Infallible, ApiError> {
        let (items, mut version) = api.list_metadata_like(&self.pattern, self.selector).await?;
        self.tell_all(&items.into_iter().map(|item| (self.id_of(&item), Heard::of(&item))).collect(), &Heard::GONE);
        loop {
            let mut changes = api.watch_metadata_like(&self.pattern, self.selector, &version).await?;
            self.open.store(true, Ordering::Relaxed);
            self.forbidden.store(false, Ordering::Relaxed);
            while let Some(change) = changes.try_next().await? {
                *backoff = Backoff::up_to(LONGEST_RETRY);
                let (Change::Written(object) | Change::Deleted(object) | Change::Bookmark(object)) = &change;
                version = version_of(object);
                match &change {
                    Change::Written(_) => self.tell(&self.id_of(object), &Heard::of(object)),
                    Change::Deleted(_) => self.tell(&self.id_of(object), &Heard::GONE),
                    Change::Bookmark(_) => {}
                }
            }
            self.open.store(false, Ordering::Relaxed);
            sleep(backoff.pause()).await;
        }
    }

    fn tell(&self, id: &ObjectId, heard: &Heard) {
        for (inbox, _) in locked(&self.listeners).iter().filter(|(_, ids)| ids.contains(id)) {
            deliver(inbox, [(id.clone(), heard.clone())]);
        }
    }

    fn tell_all(&self, listed: &News, unlisted: &Heard) {
        for (inbox, ids) in locked(&self.listeners).iter() {
            deliver(inbox, ids.iter().map(|id| (id.clone(), listed.get(id).unwrap_or(unlisted).clone())));
        }
    }

    fn id_of(&self, object: &Value) -> ObjectId {
        let (namespace, name) = (object.text("/metadata/namespace").into(), object.text("/metadata/name").into());
        ObjectId { namespace, name, ..self.pattern.id.clone() }
    }
}

impl Heard {
    const GONE: Self = Self { version: String::new(), is_free: true };

    fn of(object: &Value) -> Self {
        Self { version: version_of(object), is_free: object.annotation(SUSPEND).is_none() }
    }
}

fn deliver(inbox: &Weak<Inbox>, news: impl IntoIterator<Item = (ObjectId, Heard)>) {
    if let Some(inbox) = inbox.upgrade() {
        locked(&inbox.news).extend(news);
        inbox.bell.notify_one();
    }
}

fn version_of(object: &Value) -> String {
    object.text("/metadata/resourceVersion").into()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
