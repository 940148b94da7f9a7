//! Applying a bundle.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tender_proto::{
    ids::{Digest, Hidden, ResourceKey},
    task::{Applied, Bundle, ServiceState, SyncOptions, Task},
};
use tokio::time::Instant;

use super::{
    Applier, Error, Outcome,
    directives::Phase,
    fleet,
    health::Health,
    hooks::Verdict,
    inventory::{Entry, Home, Inventory, Ledger, MadeJob},
    normalize::Wanted,
    outcome::Observed,
    ownership::Owner,
    plan::{Plan, Planned},
    scrub::Scrubber,
    write::{Converged, Pass},
};
use crate::{
    kubernetes::{Fields, ObjectId, Target},
    pace::concurrently,
    watches::Follower,
};

/// A long pass reads the brakes again when its last reading is this old.
const BRAKES_FRESH: Duration = Duration::from_millis(200);
/// How many objects are converged between two chances to do so.
const STRIDE: usize = 48;
/// For this long after a reading, a pass of no more objects than that leaves the brakes to the watches.
const WATCHES_TRUSTED: Duration = Duration::from_secs(5);

/// A revision, planned, beside the service's inventory.
pub(super) struct Round<'a> {
    pub applier: &'a Applier,
    pub owner: Owner,
    /// The resource that the service comes from.
    resource: ResourceKey,
    pub ledger: Ledger,
    pub plan: Arc<Plan>,
    pub scrubber: Arc<Scrubber>,
    /// The objects that are the service's own. Writing any other is a takeover.
    held: HashSet<ObjectId>,
    /// Those that no earlier pass has listed.
    unlisted: HashSet<ObjectId>,
    options: SyncOptions,
    sensitive: Vec<Hidden>,
    brake_holders: Vec<Target>,
    brakes_read: Option<Instant>,
}

impl Applier {
    /// Goes as far as it can without waiting for a hook or for health.
    pub async fn apply(&self, task: &Task, bundle: Bundle) -> Result<Outcome, Error> {
        let (namespace, read) = (bundle.namespace.clone(), Instant::now());
        // Followed before they are read, so that no brake falls between the two.
        let followed = self.brake_holders(task, &Inventory::default(), Some(&namespace));
        let (mut follower, ledger) = (self.follow(&followed, [].iter()), self.open(task).await?);
        let brake_holders = self.brake_holders(task, &ledger.inventory, Some(&namespace));
        if brake_holders != followed {
            self.also_follow(&mut follower, &brake_holders, [].iter());
        }
        if let Some(reason) = self.read_brakes_beside(&ledger, &brake_holders).await? {
            return self.obey(task, Some(&bundle), reason).await;
        }
        let mut round = Round::new(self, task, ledger, bundle).await?;
        round.brakes_read = Some(read);
        let (plan, entries) = (round.plan.clone(), &round.ledger.inventory.entries);
        let is_empty = plan.objects.is_empty() && plan.unresolved.is_empty() && plan.skipped.is_empty();
        if is_empty && !task.may_empty && entries.iter().any(|it| !it.wave.is_hook()) {
            let reason = "this revision has no objects, so nothing is pruned; to remove them all, delete the service";
            return Err(Error::Invalid(reason.into()));
        }
        self.also_follow(&mut follower, &[], plan.targets().chain(entries.iter().map(|it| &it.target)));
        let mut outcome = Outcome { scrubber: round.scrubber.clone(), follower, brake_holders, ..Outcome::default() };

        let inventory = &mut round.ledger.inventory;
        inventory.home = Some(Home::next(inventory.home.take(), &namespace, round.options.delete_namespace));
        if round.prepare(&mut outcome).await? == Verdict::Done {
            round.sync(task, &mut outcome).await?;
            round.run_later_hooks(&mut outcome).await?;
        }
        round.ledger.save(&self.api).await?;
        let inventory = round.ledger.inventory;
        outcome.warnings.extend(inventory.kept.into_iter().chain(plan.warnings.iter().cloned()));
        outcome.applied = inventory.last_applied;
        Ok(outcome)
    }

    /// Converges just these objects, and goes on with the hooks.
    pub async fn repair(
        &self,
        task: &Task,
        bundle: Bundle,
        ids: &HashSet<ObjectId>,
        outcome: &mut Outcome,
    ) -> Result<(), Error> {
        let mut round = Round::new(self, task, self.open(task).await?, bundle).await?;
        round.heed_brakes().await?;
        // The old UID of an object that is made anew must not outlive a repair that is cut off.
        let missing = outcome.objects.iter().filter(|it| it.version.is_empty() && ids.contains(&it.target.id));
        round.ledger.inventory.set_uids(missing.map(|object| (object.target.id.clone(), None)).collect());
        round.ledger.save(&self.api).await?;

        let plan = round.plan.clone();
        let objects: Vec<_> = plan.objects.iter().filter(|object| ids.contains(&object.target.id)).collect();
        let planned: HashSet<_> = objects.iter().map(|object| &object.target.id).collect();
        outcome.unfinished |= planned.len() < ids.len();
        outcome.objects.retain(|object| !planned.contains(&object.target.id));
        round.converge(&objects, outcome).await?;
        round.ledger.save(&self.api).await?;
        round.run_later_hooks(outcome).await
    }
}

impl<'a> Round<'a> {
    pub async fn new(applier: &'a Applier, task: &Task, ledger: Ledger, bundle: Bundle) -> Result<Self, Error> {
        let (owner, options, sensitive) = (applier.owner(task), bundle.options.clone(), bundle.sensitive.clone());
        let brake_holders = applier.brake_holders(task, &ledger.inventory, Some(&bundle.namespace));
        let scrubber = Arc::new(Scrubber::of(&bundle.objects).and(&sensitive));
        let plan = Arc::new(Plan::new(bundle, &owner, &applier.discovery).await?);
        let held = ledger.inventory.entries.iter().filter(|it| !it.unclaimed).map(|it| it.target.id.clone()).collect();
        let resource = task.owner.clone();
        Ok(Self {
            applier,
            owner,
            resource,
            ledger,
            plan,
            scrubber,
            held,
            unlisted: HashSet::new(),
            options,
            sensitive,
            brake_holders,
            brakes_read: None,
        })
    }

    pub async fn heed_brakes(&mut self) -> Result<(), Error> {
        if self.brakes_read.is_some_and(|read| read.elapsed() < BRAKES_FRESH) {
            return Ok(());
        }
        self.brakes_read = Some(Instant::now());
        self.applier.heed_brakes(&self.brake_holders).await
    }

    async fn heed_brakes_among(&mut self, objects: usize, follower: &Follower) -> Result<(), Error> {
        let is_recent = self.brakes_read.is_some_and(|read| read.elapsed() < WATCHES_TRUSTED);
        if follower.has_heard_brake(&self.brake_holders) {
            self.brakes_read = None;
        } else if objects <= STRIDE && is_recent && follower.is_listening() {
            return Ok(());
        }
        self.heed_brakes().await
    }

    pub fn pass(&self) -> Pass<'_> {
        Pass::new(self.applier, &self.owner, &self.scrubber, &self.options, &self.sensitive, &self.held)
    }

    /// Runs the pre hooks. Only the namespaces and CRDs that are missing go before them, since a hook may need those.
    async fn prepare(&mut self, outcome: &mut Outcome) -> Result<Verdict, Error> {
        let (api, plan) = (&self.applier.api, self.plan.clone());
        self.tell_install_from_upgrade().await?;
        if self.hooks_of(&plan, Phase::Pre).is_empty() {
            return Ok(Verdict::Done);
        }
        if !self.has_begun(Phase::Pre) {
            let mut missing = Vec::new();
            for object in plan.objects.iter().filter(|object| object.target.id.is_foundation()) {
                if api.get(&object.target).await?.is_none() {
                    self.ledger.inventory.enlist(object);
                    missing.push(object);
                }
            }
            self.ledger.save(api).await?;
            self.applier.settle_home(&self.options, &mut self.ledger.inventory, outcome).await;
            self.converge(&missing, outcome).await?;
            outcome.objects.retain(|object| !object.live);
            if outcome.unfinished {
                return Ok(Verdict::Waiting);
            }
        }
        self.run_hooks(Phase::Pre, outcome).await
    }

    /// Applies the ordinary objects, and prunes if all of that went well.
    async fn sync(&mut self, task: &Task, outcome: &mut Outcome) -> Result<(), Error> {
        let (api, plan) = (&self.applier.api, self.plan.clone());
        self.claim_vacant().await;
        let known = self.announce();
        self.ledger.save(api).await?;

        self.applier.settle_home(&self.options, &mut self.ledger.inventory, outcome).await;
        self.ledger.inventory.set_uids(known);
        self.converge(&plan.objects.iter().collect::<Vec<_>>(), outcome).await?;
        for (target, reason) in &plan.unresolved {
            outcome.objects.push(Observed::troubled(target, Health::failed(reason)));
            outcome.unfinished = true;
        }
        outcome.synced = true;
        let inventory = &mut self.ledger.inventory;
        if let Some(home) = inventory.home.as_mut().filter(|home| home.uid.is_none()) {
            let id = Target::namespace(&home.name).id;
            home.uid = inventory.entries.iter().find(|it| it.target.id == id).and_then(|it| it.uid.clone());
        }
        inventory.applied = !outcome.unfinished;
        let whole = inventory.applied && !outcome.has_suspended_object();
        if whole {
            inventory.last_applied = Some(Applied { revision: task.revision, source: task.source.clone() });
        }
        self.ledger.save(api).await?;

        if whole {
            let inventory = &mut self.ledger.inventory;
            let wanted: HashSet<_> = plan.targets().map(|target| &target.id).collect();
            let is_doomed = |entry: &mut Entry| !wanted.contains(&entry.target.id) && !plan.skips(&entry.target.id);
            let doomed = inventory.entries.extract_if(.., is_doomed).collect();
            inventory.jobs.retain(|job| wanted.contains(&job.id));
            let pruned = self.applier.prune(task, doomed, inventory, outcome).await;
            self.ledger.save(api).await?;
            pruned?;
        }
        Ok(())
    }

    /// What is not there yet is no takeover, even if this pass is cut off after creating it. Only the objects that a
    /// takeover could refuse are worth a read.
    async fn claim_vacant(&mut self) {
        let (api, mut reads) = (&self.applier.api, Vec::new());
        for object in self.plan.objects.iter().filter(|object| !self.held.contains(&object.target.id)) {
            let target = &object.target;
            if target.id.is("", "Secret") || Wanted::new(object, &self.options).is_ok_and(|wanted| wanted.force) {
                reads.push(async move { matches!(api.get(target).await, Ok(None)).then(|| target.id.clone()) });
            }
        }
        self.held.extend(concurrently(reads).await.into_iter().flatten());
    }

    /// Lists the planned objects, and after them all the others. Gives the UIDs that were known.
    fn announce(&mut self) -> HashMap<ObjectId, Option<String>> {
        let inventory = &mut self.ledger.inventory;
        let known: HashMap<_, _> = inventory.entries.iter().map(|it| (it.target.id.clone(), it.uid.clone())).collect();
        let wanted: HashSet<_> = self.plan.objects.iter().map(|object| &object.target.id).collect();
        self.unlisted = wanted.iter().filter(|id| !known.contains_key(id)).map(|&id| id.clone()).collect();
        let planned = self.plan.objects.iter().map(|object| {
            // An apply may create the object anew, so its old UID cannot be trusted if this pass is cut off.
            let uid = known.get(&object.target.id).filter(|_| inventory.applied).cloned().flatten();
            Entry {
                target: object.target.clone(),
                wave: object.wave,
                uid,
                unclaimed: !self.held.contains(&object.target.id),
            }
        });
        let old = std::mem::take(&mut inventory.entries).into_iter().filter(|it| !wanted.contains(&it.target.id));
        inventory.entries = planned.chain(old).collect();
        known
    }

    /// An error does not stop later waves.
    async fn converge(&mut self, objects: &[&Planned], outcome: &mut Outcome) -> Result<(), Error> {
        let (made, objects): (Vec<_>, Vec<_>) = objects.iter().copied().partition(|it| self.made_job(it).is_some());
        for job in made {
            let observed = self.look_at_job(job).await;
            outcome.unfinished |= !observed.live;
            outcome.objects.push(observed);
        }
        let mut results = Vec::new();
        let strides: Vec<_> = objects.chunk_by(|a, b| a.wave == b.wave).flat_map(|wave| wave.chunks(STRIDE)).collect();
        for stride in strides {
            self.heed_brakes_among(objects.len(), &outcome.follower).await?;
            let pass = self.pass();
            results.extend(concurrently(stride.iter().map(|object| self.converge_one(&pass, object)).collect()).await);
        }
        let (inventory, mut uids) = (&mut self.ledger.inventory, HashMap::new());
        for (object, result) in objects.into_iter().zip(results) {
            if let (Ok(Converged::Live { .. }), Some(digest)) = (&result, fleeting_job(object)) {
                inventory.jobs.retain(|job| job.id != object.target.id);
                inventory.jobs.push(MadeJob { id: object.target.id.clone(), digest, failure: None });
            }
            record(&object.target, result, &mut uids, outcome);
        }
        inventory.set_uids(uids);
        Ok(())
    }

    /// A deletion is called off first, since the change may be the one that would let it go on.
    async fn converge_one(&self, pass: &Pass<'_>, object: &Planned) -> Result<Converged, String> {
        let called_off = fleet::call_off_deletion(&self.applier.api, (&self.owner, &self.resource), &object.target);
        called_off.await.map_err(|error| self.scrubber.describe(&object.target.id, &error))?;
        // A namespace or a CRD is often there already.
        match self.unlisted.contains(&object.target.id) && !object.target.id.is_foundation() {
            true => pass.converge_new(object).await,
            false => pass.converge(object).await,
        }
    }

    fn made_job(&mut self, object: &Planned) -> Option<&mut MadeJob> {
        let digest = fleeting_job(object)?;
        self.ledger.inventory.jobs.iter_mut().find(|job| job.id == object.target.id && job.digest == digest)
    }

    /// Such a Job is never written again, since it could remove itself between a read and an apply.
    async fn look_at_job(&mut self, object: &Planned) -> Observed {
        let target = &object.target;
        match self.applier.api.get(target).await {
            Ok(Some(live)) => {
                let observed = Observed::of(target, &live, &self.scrubber);
                if let Some(job) = self.made_job(object).filter(|_| observed.health.state == ServiceState::Failed) {
                    job.failure = Some(observed.health.message.clone().unwrap_or_default());
                }
                observed
            }
            Ok(None) => {
                let failure = self.made_job(object).and_then(|job| job.failure.clone());
                Observed::absent(target, failure.map_or(Health::HEALTHY, Health::failed))
            }
            Err(error) => Observed::troubled(target, Health::failed(self.scrubber.describe(&target.id, &error))),
        }
    }
}

/// The digest of a Job that removes itself when it is over.
pub(super) fn fleeting_job(object: &Planned) -> Option<Digest> {
    let fleeting = object.target.id.is("batch", "Job") && object.body.number("/spec/ttlSecondsAfterFinished").is_some();
    fleeting.then(|| Digest::public(&object.body["spec"]))
}

fn record(
    target: &Target,
    result: Result<Converged, String>,
    uids: &mut HashMap<ObjectId, Option<String>>,
    outcome: &mut Outcome,
) {
    let failure = match result {
        Ok(Converged::Live { uid, observed, warnings, .. }) => {
            uids.insert(target.id.clone(), Some(uid));
            let news: Vec<_> = warnings.into_iter().filter(|it| !outcome.warnings.contains(it)).collect();
            outcome.warnings.extend(news);
            return outcome.objects.push(observed);
        }
        // Its UID stays as it was: an object that was left untouched has not been adopted.
        Ok(Converged::Suspended { reason, .. }) => return outcome.objects.push(Observed::suspended(target, &reason)),
        Ok(Converged::Contested(Owner { service, cluster, .. })) => {
            uids.insert(target.id.clone(), None);
            let claim = format!("belongs to the service {service} of cluster {cluster}, and is left alone");
            if target.id.is_foundation() {
                return outcome.warnings.push(format!("{} {claim}", target.id));
            }
            format!("{claim}; remove it from one of the two")
        }
        Err(reason) => reason,
    };
    outcome.unfinished = true;
    outcome.objects.push(Observed::troubled(target, Health::failed(failure)));
}
