//! Charts, rendered by `helm template`.

use std::{path::Path, sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use tender_proto::{
    expand::{ClusterValues, HelmOptions, Recipe},
    ids::{BlobId, Digest},
};
use tokio::process::Command;

use super::{
    ChartTraits, Destination, Plan, Renderer,
    kustomize::{self, Kustomize, Prepared},
    liquid::Liquid,
    objects::{Objects, annotation, documents, metadata_map},
    unpacked::is_within,
    values::{self, Layers, Places},
    wait_for,
};
use crate::{
    Context,
    problem::{Problem, Result, blocking, refuse},
    process,
};

/// The name of the kubeconfig in helm's home. It exists only while a chart may look something up.
pub const KUBECONFIG: &str = "kubeconfig";
pub const TIME_LIMIT: Duration = Duration::from_secs(120);
/// helm does one thing at a time and soon ends, so more threads, and collecting garbage while it is small, only cost time.
const GO_RUNTIME: [(&str, &str); 4] =
    [("GOMAXPROCS", "1"), ("GOGC", "400"), ("GOMEMLIMIT", "512MiB"), ("GODEBUG", "memprofilerate=0")];
const APPLIED_HOOKS: [&str; 4] = ["pre-install", "post-install", "pre-upgrade", "post-upgrade"];
const SOURCE_MARK: &str = "\n---\n# Source: ";
const POSTRENDER: &str = "helm.kustomizePostrender";
const MAX_LABEL_CHARS: usize = 63;
/// The files and folders of a chart that reach its output without `.Files`.
const CHART_PARTS: [&str; 10] = [
    ".helmignore",
    "Chart.lock",
    "Chart.yaml",
    "charts",
    "crds",
    "requirements.lock",
    "requirements.yaml",
    "templates",
    "values.schema.json",
    "values.yaml",
];

pub struct Helm {
    context: Arc<Context>,
    recipe: Arc<Recipe>,
    options: HelmOptions,
    release: String,
    places: Places,
    overlay: Option<Kustomize>,
    metadata: Metadata,
    traits: ChartTraits,
    /// Covers the chart's [`CHART_PARTS`].
    parts: Digest,
    layers: Layers,
}

/// What a plan hands to its build.
struct Inputs {
    values: String,
    looks_up: bool,
    overlay: Option<Prepared>,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
    version: String,
}

impl Helm {
    pub fn new(context: Arc<Context>, recipe: Arc<Recipe>, options: HelmOptions, places: Places) -> Result<Self> {
        let chart = &places.chart;
        let Some(text) = chart.text("Chart.yaml") else {
            refuse!("the chart's folder has no Chart.yaml; name the folder that holds it");
        };
        let metadata = serde_saphyr::from_str_with_options(text?, serde_saphyr::options! { with_snippet: false })
            .map_err(|error| Problem::new(error).within("Chart.yaml"))?;
        let release = options.release.clone().filter(|name| !name.is_empty()).unwrap_or_else(|| recipe.service.clone());
        let traits = chart.traits(context.options.limits.source)?;
        let parts = chart.files.iter().filter(|(path, _)| CHART_PARTS.iter().any(|part| is_within(path, part)));
        let parts = Digest::public(&parts.collect::<Vec<_>>());
        let layers = Layers::new(&options, &places, recipe.strict)?;
        let overlay = options.kustomize_postrender.as_deref().filter(|name| !name.is_empty()).map(|name| {
            let Some((source, folder)) = places.folder(name)? else { refuse!("{name} does not exist; check the path") };
            kustomize::overlay(&context, &recipe, source, &folder)
        });
        let overlay = overlay.transpose().map_err(|problem| problem.within(POSTRENDER))?;
        Ok(Self { context, recipe, options, release, places, overlay, metadata, traits, parts, layers })
    }

    async fn build(self: Arc<Self>, inputs: Inputs, destination: Arc<Destination>) -> Result<Objects> {
        let chart = self.places.chart.folder(&self.context).await?;
        let home = self.context.cache.scratch()?;
        let mut command = process::command(&self.context.options.helm, &[]);
        isolate(&mut command, home.path());
        command.args(["template", "--values=-", &format!("--namespace={}", self.recipe.namespace)]);
        command.args((!self.options.ignore_crds).then_some("--include-crds"));
        command.args(flags(&self.context, &destination, &self.traits, inputs.looks_up).await?);
        command.arg("--").arg(&self.release).arg(chart);
        let run = async {
            let limit = self.context.options.limits.bundle;
            let output = process::run(command, inputs.values.as_bytes(), TIME_LIMIT, limit).await?;
            output.map_err(|complaint| explain(&complaint, &chart.to_string_lossy(), "."))
        };
        let output = match inputs.looks_up {
            true => destination.lookups.during(&home.path().join(KUBECONFIG), run).await?,
            false => run.await?,
        };
        let helm = self.clone();
        let objects = blocking(move || helm.objects(output)).await?;
        let Some((overlay, prepared)) = self.overlay.as_ref().zip(inputs.overlay) else { return Ok(objects) };
        overlay.apply_overlay(prepared, objects, &destination).await.map_err(|problem| problem.within(POSTRENDER))
    }

    fn objects(&self, output: Vec<u8>) -> Result<Objects> {
        let Ok(output) = String::from_utf8(output) else {
            refuse!("the chart's output is not UTF-8; encode binary data")
        };
        let mut objects = Objects::new(&self.recipe.namespace);
        let output = format!("\n{output}");
        let mut parts = output.split(SOURCE_MARK);
        objects.add("the chart", documents("the chart's output", parts.next().unwrap_or_default())?)?;
        for part in parts {
            let (file, text) = part.split_once('\n').unwrap_or((part, ""));
            let documents = documents(&format!("the output of {file}"), &format!("{text}\n"))?;
            objects.add(file, documents.into_iter().filter(|object| keeps(object, self.options.ignore_hooks)))?;
        }
        objects.iter_mut().try_for_each(|object| self.mark(object))?;
        Ok(objects)
    }

    /// Marks an object as Helm would, so that Helm can adopt it.
    fn mark(&self, object: &mut Value) -> Result<()> {
        let Metadata { name, version } = &self.metadata;
        let labels = metadata_map(object, "labels")?;
        labels.insert("app.kubernetes.io/managed-by".into(), json!("Helm"));
        for (label, value) in [
            ("app.kubernetes.io/instance", &self.release),
            ("app.kubernetes.io/name", name),
            ("helm.sh/chart", &format!("{name}-{version}")),
        ] {
            let value: String = value.replace('+', "_").chars().take(MAX_LABEL_CHARS).collect();
            labels.entry(label).or_insert_with(|| json!(value.trim_end_matches(['-', '_', '.'])));
        }
        let annotations = metadata_map(object, "annotations")?;
        annotations.insert("meta.helm.sh/release-name".into(), json!(self.release));
        annotations.insert("meta.helm.sh/release-namespace".into(), json!(self.recipe.namespace));
        Ok(())
    }
}

impl Renderer for Helm {
    fn plan(self: Arc<Self>, destination: &Arc<Destination>) -> Result<Plan> {
        let cluster = &destination.cluster;
        let mut liquid = Liquid::new(&self.recipe, cluster, self.context.options.limits);
        let values = self.layers.merged(&self.context, &self.places, &mut liquid)?;
        let overlay = self.overlay.as_ref().map(|overlay| overlay.prepare_overlay(&mut liquid));
        let overlay = overlay.transpose().map_err(|problem| problem.within(POSTRENDER))?;
        let looks_up = self.traits.may_look_up(&values);
        let owner = (looks_up || self.traits.varies_with(&values)).then_some(&cluster.handle);
        // Random values differ each time, so what went into them stands for them.
        let (sources, fixed) = if liquid.generated {
            (Some((self.places.tree.as_ref().map(|tree| &tree.id), &self.options, &liquid.bindings)), None)
        } else {
            (None, Some(&values))
        };
        let capabilities = (&cluster.version, api_key(&self.context, cluster, &self.traits, &values)?);
        let flags = (&self.release, self.options.ignore_crds, self.options.ignore_hooks);
        let overlay_key = overlay.as_ref().map(|overlay| &overlay.key);
        let whole_chart = (liquid.generated || self.traits.may_read_files(&values)).then_some(&self.places.chart.id);
        let inputs = ("helm", &self.parts, whole_chart, sources, fixed, capabilities, flags, overlay_key, owner);
        let key = Digest::keyed(&self.context.render_key, &inputs);
        let warnings = schema_warning(&self.traits).into_iter().chain(self.layers.warnings.iter().cloned());
        let warnings = warnings.chain(liquid.warnings).collect();
        let inputs = Inputs { values: values::for_helm(&values), looks_up, overlay };
        Ok(Plan { key, warnings, looks_up, build: Box::pin(self.build(inputs, destination.clone())) })
    }
}

/// Whether an object is no hook, or one that an install or an upgrade runs.
pub fn keeps(object: &Value, ignore_hooks: bool) -> bool {
    let Some(events) = annotation(object, "helm.sh/hook").and_then(Value::as_str) else { return true };
    let is_applied = |event: &str| APPLIED_HOOKS.iter().any(|hook| hook.eq_ignore_ascii_case(event.trim()));
    !ignore_hooks && events.split(',').any(is_applied)
}

/// Keeps helm from the settings, plugins and clusters of the expander's user.
pub fn isolate(command: &mut Command, home: &Path) {
    command.env("HOME", home).env("TMPDIR", home).env("KUBECONFIG", home.join(KUBECONFIG)).env("HELM_NO_PLUGINS", "1");
    command.envs(GO_RUNTIME);
}

/// The flags of `helm template` that describe the cluster.
pub async fn flags(context: &Context, to: &Destination, traits: &ChartTraits, looks_up: bool) -> Result<Vec<String>> {
    let switches = [
        (to.upgrade, "--is-upgrade"),
        (looks_up, "--dry-run=server"),
        // With a cluster at hand, Helm 4 would also judge the objects, which is the worker's job.
        (looks_up, "--take-ownership"),
        (looks_up, "--disable-openapi-validation"),
        (traits.outside_schema.is_some(), "--skip-schema-validation"),
    ];
    let mut flags: Vec<String> = switches.into_iter().filter(|(on, _)| *on).map(|(_, flag)| flag.into()).collect();
    let version = &to.cluster.version;
    flags.extend((!version.is_empty()).then(|| format!("--kube-version={version}")));
    if let Some(id) = &to.cluster.api_versions {
        flags.extend(api_list(context, id).await?.iter().map(|api| format!("--api-versions={api}")));
    }
    Ok(flags)
}

async fn api_list(context: &Context, id: &BlobId) -> Result<Vec<String>> {
    Ok(tender_store::decode("the API list", &context.blobs.get(id).await?)?)
}

/// Stands for as much of the cluster's API list as the chart can see.
pub fn api_key(
    context: &Context,
    cluster: &ClusterValues,
    traits: &ChartTraits,
    values: &Value,
) -> Result<Vec<String>> {
    match (&cluster.api_versions, traits.tested_apis(values)) {
        (Some(id), None) => Ok(vec![id.0.clone()]),
        (Some(id), Some(tested)) if !tested.is_empty() => {
            Ok(wait_for(api_list(context, id))?.into_iter().filter(|api| tested.contains(api)).collect())
        }
        _ => Ok(Vec::new()),
    }
}

pub fn schema_warning(traits: &ChartTraits) -> Option<String> {
    let file = traits.outside_schema.as_ref()?;
    Some(format!(
        "values are not checked, since {file} refers to other documents or is not JSON; make it self-contained"
    ))
}

pub fn explain(complaint: &str, place: &str, shown_as: &str) -> Problem {
    // Before the error come log lines, which print whole tables of values.
    let start = if complaint.starts_with("Error: ") { 0 } else { complaint.find("\nError: ").unwrap_or(0) };
    let error = complaint[start..].trim().trim_start_matches("Error: ");
    let error = error.trim_end_matches("Use --debug flag to render out invalid YAML").trim();
    if let Some((_, names)) = error.split_once("missing in charts/ directory: ") {
        return Problem::new(format!(
            "the chart lacks its dependencies ({names}), which are not downloaded; \
             run `helm dependency build` and commit the charts folder"
        ));
    }
    Problem::new(format!("helm: {}", error.replace(place, shown_as)))
}
