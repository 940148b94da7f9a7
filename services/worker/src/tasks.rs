//! The newest task that this worker knows for each service.

use std::collections::{BTreeMap, BTreeSet};

use tender_proto::{
    ids::{Digest, Revision},
    task::{Action, Task, tasks_digest},
    trace::Trace,
};

#[derive(Clone, PartialEq)]
pub(crate) struct Assignment {
    pub task: Task,
    pub trace: Option<Trace>,
}

/// A task that is done stays here, so that a late notice cannot bring back an older one.
#[derive(Default)]
pub(crate) struct Tasks(BTreeMap<String, Assignment>);

impl Tasks {
    /// Whether the task was news.
    pub fn offer(&mut self, task: Task, trace: Option<Trace>) -> bool {
        let news = self.is_news(&task);
        if news {
            self.0.insert(task.service.clone(), Assignment { task, trace });
        }
        news
    }

    pub fn is_news(&self, task: &Task) -> bool {
        let rank = |task: &Task| (task.revision, task.action == Action::Done);
        self.0.get(&task.service).is_none_or(|known| rank(&known.task) < rank(task))
    }

    /// Takes in the gateway's whole set, and forgets what it lacks.
    pub fn replace(&mut self, fetched: Vec<Task>, mut traces: BTreeMap<String, (Revision, Trace)>) {
        let present: BTreeSet<_> = fetched.iter().map(|task| &task.service).collect();
        self.0.retain(|service, known| present.contains(service) || known.task.action == Action::Done);
        for task in fetched {
            let trace = traces.remove(&task.service).filter(|(revision, _)| *revision == task.revision);
            self.offer(task, trace.map(|(_, trace)| trace));
        }
    }

    /// A restored control plane may not know of a removal, and must get a report on the task that it has. The inventory
    /// still keeps that task from being applied.
    pub fn forget_done(&mut self) {
        self.0.retain(|_, known| known.task.action != Action::Done);
    }

    pub fn digest(&self) -> Digest {
        tasks_digest(self.0.values().map(|known| &known.task))
    }

    pub fn open(&self) -> impl Iterator<Item = &Assignment> {
        self.0.values().filter(|known| known.task.action != Action::Done)
    }

    pub fn get(&self, service: &str) -> Option<&Assignment> {
        self.0.get(service).filter(|known| known.task.action != Action::Done)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use tender_proto::{ids::ResourceKey, kinds::Kind};

    use super::*;

    pub fn task(service: &str, counter: u64) -> Task {
        Task {
            cluster: "edge".into(),
            service: service.into(),
            revision: Revision { epoch: 1, counter },
            action: Action::Apply,
            rendered: None,
            detached_at: Revision::default(),
            needs: Vec::new(),
            owner: ResourceKey::new(Kind::GlobalService, "default", service),
            source: format!("commit {counter}"),
            observe: false,
            held: false,
            inputs: Digest::default(),
            lease: 1,
            rollout: 0,
            may_empty: false,
        }
    }

    #[test]
    fn only_a_higher_revision_is_news_and_done_is_final() {
        let mut tasks = Tasks::default();
        assert!(tasks.offer(task("dns", 2), None));
        assert!(!tasks.offer(Task { action: Action::Remove, ..task("dns", 2) }, None));
        tasks.replace(vec![task("dns", 1), task("web", 1)], BTreeMap::new());
        assert_eq!(tasks.digest(), tasks_digest(&[task("dns", 2), task("web", 1)]));

        assert!(tasks.offer(Task { action: Action::Done, ..task("dns", 2) }, None));
        tasks.replace(Vec::new(), BTreeMap::new());
        assert!(!tasks.offer(task("dns", 2), None));
        assert_eq!(tasks.open().count(), 0);
        assert!(tasks.offer(task("web", 1), None), "a task that was only absent may come back");
    }
}
