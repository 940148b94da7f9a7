//! One resource's claim on a service name: its definition, its sources, and how it stands on each cluster.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use tender_proto::{
    expand::{ClusterValues, Source, Target},
    ids::{BlobId, Digest, ResourceKey},
    kinds::{ServiceTemplate, Spec},
    resource::{Resource, STRICT},
    rollout::KeptRecipe,
    status::{PlacementState, ServiceStatus},
    task::Task,
    trace::Trace,
};

use super::{
    definition::Definition,
    intent::Intent,
    namespace::add_namespace,
    placement::awaiting,
    rolling::Rolling,
    selector::Selector,
    standings::Standings,
    variants::{Fetch, Templating, Variants, filled},
    window::Window,
};
use crate::core::{
    Context, Settings,
    agenda::Work,
    catalog::{Entry, Need},
    references::References,
    rollout::Governance,
    sources::{Asker, Sources},
};

/// A resource's uid and generation.
type Version = (String, u64);

#[derive(Default)]
pub struct Claimant {
    pub intent: Intent,
    pub variants: Variants,
    pub waiting: Vec<String>,
    pub sources: Sources,
    /// What the above reflect: the resource, and the one that holds its template.
    pub observed: Option<[Version; 2]>,
    pub standings: Standings,
    pub window: Window,
    /// By handle, what will say whether a cluster without this service is selected.
    pub undecided: BTreeMap<String, String>,
    pub stored: Option<ServiceStatus>,
    pub rolling: Rolling,
    /// No status is written before this time, unless tasks go with it.
    pub quiet_until: Option<Timestamp>,
    /// What the placements have found since the last conclusion: by recipe, and by handle.
    pub to_render: BTreeMap<Digest, (Arc<Ready>, Vec<Target>)>,
    pub to_write: BTreeMap<String, TaskWrite>,
}

pub struct Ready(pub KeptRecipe);

impl std::ops::Deref for Ready {
    type Target = KeptRecipe;

    fn deref(&self) -> &KeptRecipe {
        &self.0
    }
}

#[derive(Clone)]
pub struct TaskWrite {
    pub task: Task,
    pub previous: u64,
    /// The verb of its audit event, if the cluster will notice it.
    pub verb: Option<&'static str>,
}

/// The placements that must be looked at again.
pub enum Touched {
    All,
    Clusters(Vec<String>),
}

impl Ready {
    pub fn inputs(&self, values: &ClusterValues, settings: &Settings) -> Digest {
        Digest::keyed(&settings.digest_key, &(&self.digest, values))
    }
}

impl Claimant {
    /// Reads the resource again.
    pub fn refresh(
        &mut self,
        service: &str,
        owner: &ResourceKey,
        cause: Option<&Trace>,
        context: &mut Context,
    ) -> Touched {
        let catalog = context.catalog;
        let Some(entry) = catalog.entry(owner) else {
            context.depend(&Work::claim(service, owner), [Need::Resource(owner.clone())].into());
            return Touched::Clusters(Vec::new());
        };
        let mut references = References::new(catalog, &entry.resource);
        let mut intent = Intent::read(entry, catalog, &mut references).unwrap_or_else(|| {
            references.waiting.push("a later Tender, since this scheduler cannot read the resource".into());
            Intent::default()
        });
        let governance = Governance::of(&entry.resource, catalog, &mut references.needs);
        let (mut definitions, mut retemplated) = (None, false);
        if let Some(author) = catalog.author(owner).filter(|_| entry.spec.is_some()) {
            let resource = &entry.resource;
            let renamed = catalog.service_name(resource).as_deref() != Some(service);
            if renamed && resource.deletion.is_none() && entry.is_copy() {
                // Another resource gives the name, and its absence or change is no order to remove anything.
                intent.selector = Selector::Unknown;
            } else if renamed || resource.deletion.is_some() {
                let selector = std::mem::replace(&mut intent.selector, Selector::Nothing);
                let name = catalog.service_name(resource).filter(|_| resource.deletion.is_none());
                intent.successor = name.filter(|_| governance != Governance::None).map(|name| (name, selector));
                self.sources = Sources::default();
                references.waiting.clear();
            } else if entry.resource.reach().allows(&author.resource) || !entry.is_copy() {
                let asker = Asker { owner, service: Some(service), cause: cause.unwrap_or(&resource.trace) };
                retemplated = self.variants.reset(templating(entry, author, context.settings));
                definitions = self.follow(entry, author, &asker, &mut references, context);
            }
            self.observed = Some([version(resource), version(&author.resource)]);
        }
        let touched = self.settle_variants(definitions, context.settings);
        let regoverned = std::mem::replace(&mut self.rolling.governance, governance) != self.rolling.governance;
        self.rolling.uid = entry.resource.uid.clone();
        if intent.selector != Selector::Unknown {
            self.rolling.selector = Digest::public(&intent.selector);
        }
        self.waiting = references.waiting;
        context.depend(&Work::claim(service, owner), references.needs);
        let before = std::mem::replace(&mut self.intent, intent);
        if retemplated || regoverned || before != self.intent { Touched::All } else { touched }
    }

    /// Polls the sources, and gives each variant's definition, or what it waits for.
    fn follow(
        &mut self,
        entry: &Entry,
        author: &Entry,
        asker: &Asker,
        references: &mut References,
        context: &mut Context,
    ) -> Option<Vec<Result<Definition, String>>> {
        let (resource, service) = (&entry.resource, asker.service.unwrap_or_default());
        // An edit often follows a push, and must not be rolled out with the commit before that push.
        if self.observed.as_ref().is_some_and(|seen| *seen != [version(resource), version(&author.resource)]) {
            self.sources.edited();
        }
        let (nothing, templated) = (ServiceTemplate::default(), self.variants.is_templated());
        let template = author.template().unwrap_or(&nothing);
        let mut definitions = Vec::new();
        for fields in self.variants.all.keys() {
            let mut its_own = References::new(context.catalog, &author.resource);
            let template = filled(template, fields);
            let mut definition = Definition::read(service, &author.resource, &template, &mut its_own, context.settings);
            definition.recipe.strict = resource.flag(STRICT).unwrap_or(definition.recipe.strict);
            if let Some(kinds) = super::definition::skip_kinds(resource) {
                definition.recipe.options.skip_kinds = kinds;
            }
            if let Some(Spec::ManagedNamespace(spec)) = &entry.spec {
                add_namespace(&mut definition.recipe, &resource.key, spec);
            }
            references.needs.extend(its_own.needs);
            definitions.push(its_own.waiting.first().cloned().map_or(Ok(definition), Err));
            references.waiting.extend(its_own.waiting.into_iter().filter(|_| !templated));
        }
        if !references.waiting.is_empty() {
            return None;
        }
        let stored = self.stored.as_ref().filter(|stored| stored.uid == resource.uid);
        // A status does not say which version of a copied resource it reflects.
        let settled = stored.filter(|_| !entry.is_copy()).is_some_and(|stored| {
            stored.observed_generation == resource.generation && stored.waiting.is_empty() && stored.errors.is_empty()
        });
        let usable = || definitions.iter().flatten();
        self.sources.track(usable().flat_map(Definition::sources), stored.map(|stored| &stored.snapshots), settled);
        if let Some(interval) = usable().map(|definition| definition.interval).min() {
            self.sources.poll(interval, asker, &Work::claim(service, asker.owner), context);
        }
        references.waiting.extend(self.sources.waiting());
        Some(definitions)
    }

    fn settle_variants(
        &mut self,
        definitions: Option<Vec<Result<Definition, String>>>,
        settings: &Settings,
    ) -> Touched {
        let (templated, mut definitions) = (self.variants.is_templated(), definitions.into_iter().flatten());
        let (mut touched, mut any) = (Vec::new(), false);
        for variant in self.variants.all.values_mut() {
            let mut fetch = Fetch::Idle;
            let (ready, hindrance) = match definitions.next() {
                Some(Ok(definition)) => {
                    let polls = || definition.sources().filter_map(|source| self.sources.get(source));
                    if let Some(edited) = polls().filter(|poll| poll.stale).map(|poll| poll.predates_edit).max() {
                        fetch = if edited { Fetch::AfterEdit } else { Fetch::Again };
                    }
                    let error = polls().filter(|poll| templated && !poll.stale).find_map(|poll| poll.error.clone());
                    (
                        assemble(definition, &self.sources, settings),
                        error.map(|why| (PlacementState::Failed, Some(why))),
                    )
                }
                Some(Err(wanted)) => (None, Some(awaiting(&wanted))),
                None => (None, None),
            };
            let same = variant.ready.as_ref().map(|old| &old.digest) == ready.as_ref().map(|new| &new.digest);
            if !same || variant.hindrance != hindrance || variant.fetch != fetch {
                touched.extend(variant.clusters.iter().cloned());
                any = true;
            }
            (variant.ready, variant.hindrance, variant.fetch) = (ready.map(Arc::new), hindrance, fetch);
        }
        if any && !templated { Touched::All } else { Touched::Clusters(touched) }
    }
}

fn version(resource: &Resource) -> Version {
    (resource.uid.clone(), resource.generation)
}

pub fn templating(entry: &Entry, author: &Entry, settings: &Settings) -> Option<Templating> {
    let Some(Spec::GlobalService(spec)) = &entry.spec else { return None };
    let strict = entry.resource.flag(STRICT).unwrap_or(settings.options.strict);
    Templating::new(author.template()?, spec.context.as_ref()?.raw.as_ref()?, strict)
}

fn assemble(definition: Definition, sources: &Sources, settings: &Settings) -> Option<Ready> {
    let (mut reads_api_versions, mut revisions) = (false, Vec::new());
    let mut files = |source: &Source| -> Option<BlobId> {
        let snapshot = sources.get(source).filter(|poll| !poll.stale && !poll.predates_edit)?.snapshot.as_ref()?;
        reads_api_versions |= snapshot.reads_api_versions;
        if !revisions.contains(&snapshot.revision) {
            revisions.push(snapshot.revision.clone());
        }
        Some(snapshot.files.clone())
    };
    let mut recipe = definition.recipe;
    for (blob, source) in [(&mut recipe.folder, &definition.folder), (&mut recipe.chart, &definition.chart)] {
        if let Some(source) = source {
            *blob = Some(files(source)?);
        }
    }
    let extra = definition.extra.iter().map(|(path, source)| Some((path.clone(), files(source)?)));
    recipe.sources = extra.collect::<Option<_>>()?;
    let digest = Digest::keyed(&settings.digest_key, &recipe);
    Some(Ready(KeptRecipe { digest, recipe, reads_api_versions, source: revisions.join(" ") }))
}
