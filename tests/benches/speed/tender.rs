//! Tender as it is shipped, with a worker process for each cluster.

use std::{env, fs};

use tender_proto::api::{List, Object};
use tender_proto::status::PlacementState;
use tender_tests::{GitRepo, Installation, eventually_eq, eventually_within, temp_dir, tools, write_files};

use crate::fleet::{Fleet, PATIENCE, Rollout};
use crate::meter::Meter;
use crate::workload::{self, KINDS};

/// What takes only a second or two is measured this often.
pub const REPEATS: usize = 3;
const CLUSTER_VALUES: &str = "cluster: '{{ cluster.handle }}'\nregion: '{{ cluster.metadata.region }}'\n";

pub struct Results {
    pub first: Rollout,
    pub update: Rollout,
    pub liquid: Vec<Rollout>,
    pub helm_runs_for_equal_inputs: usize,
}

pub fn measure(fleet: &Fleet) -> Results {
    let liquid_services: Vec<_> = (0..REPEATS).map(|number| format!("liquid-{number}")).collect();
    let mut files = workload::chart();
    files.push(("chart/cluster.yaml.liquid".into(), CLUSTER_VALUES.into()));
    files.extend(liquid_services.iter().flat_map(|service| workload::liquid(service)));
    let repo = workload::repository(&files);
    let mut tender = install(fleet, &repo);
    let mut group = |name| (name, tender.process_ids(name));
    let meter = Meter {
        control_plane: ["nats", "api", "gateway", "scheduler", "expander"].map(&mut group).into(),
        others: vec![group("worker"), ("Kubernetes", fleet.server.kubernetes.process_ids())],
    };
    let roll_out = |what, service: &str, release, manifest: String| {
        let settle = || await_all(&tender, service, PlacementState::Healthy, fleet.clusters.len());
        fleet.roll_out(what, (service, release), &meter, || drop(tender.apply(&manifest)), settle)
    };
    let helm = |what, release| {
        let values = format!("helm: {{valuesFiles: [cluster.yaml.liquid], values: {{release: {release}}}}}");
        roll_out(what, "one", release, global_service("one", "default", "chart", &values))
    };
    let liquid = |service: &String| {
        roll_out("Tender, Liquid", service, "r1", global_service(service, "default", service, "templated: true"))
    };
    let (first, update) = (helm("Tender, first rollout", "r1"), helm("Tender, update", "r2"));
    let liquid = liquid_services.iter().map(liquid).collect();
    tender.assert_all_running();
    Results { first, update, liquid, helm_runs_for_equal_inputs: count_helm_runs(&mut tender, fleet) }
}

/// Returns once every worker holds its Lease and has told what its cluster is.
pub fn install(fleet: &Fleet, repo: &GitRepo) -> Installation {
    let mut tender = Installation::as_shipped();
    let cluster = |handle: &String| {
        let region = workload::region(handle);
        resource("Cluster", handle, &format!("handle: {handle}, tags: {{fleet: prod}}, metadata: {{region: {region}}}"))
    };
    let repository = resource("GitRepository", "services", &format!("url: '{}'", repo.url()));
    tender.apply(&(repository + &fleet.clusters.iter().map(cluster).collect::<String>()));
    let kubeconfig = fleet.server.kubernetes.kubeconfig();
    for handle in &fleet.clusters {
        let namespace = format!("worker_namespace=tender-{handle}");
        tender.add_worker_with(handle, &["--kubeconfig", &kubeconfig.to_string_lossy(), "--set", &namespace]);
    }
    eventually_eq(fleet.clusters.len(), || {
        let clusters: List<Object> = serde_json::from_str(&tender.tender("get clusters -o json")).unwrap();
        clusters.items.into_iter().filter_map(|cluster| cluster.status.worker?.version).count()
    });
    eventually_eq(fleet.clusters.len(), || {
        let leases = "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.namespace!%3Dkube-system";
        fleet.server.list(leases).len()
    });
    tender
}

/// Equal inputs give equal objects, which only one of the clusters on an API server could own. So they exist
/// beforehand, the service only observes, and each cluster must find that its bundle matches them.
fn count_helm_runs(tender: &mut Installation, fleet: &Fleet) -> usize {
    let (dir, objects) = (temp_dir(), workload::objects("equal", "default", "none", "none"));
    let (tally, helm) = (dir.path().join("runs"), tools::path("helm"));
    let counting = format!("#!/bin/sh\necho >>'{}'\nexec '{}' \"$@\"\n", tally.display(), helm.display());
    write_files(dir.path(), &[("helm", &counting)]);
    let path = env::join_paths([dir.path().into()].into_iter().chain(env::split_paths(&tools::search_path()))).unwrap();
    let replicas = tender.process_ids("expander").len();
    tender.replace("expander", "PATH", &path);
    (1..replicas).for_each(|_| tender.add_with("expander", &[("PATH", &path)]));

    let paths = KINDS.map(|(root, plural)| format!("{root}/namespaces/default/{plural}/equal"));
    fleet.server.apply(paths.into_iter().zip(objects).map(|(path, mut object)| {
        let metadata = &mut object["metadata"];
        for (label, value) in [("managed-by", "Helm"), ("instance", "equal"), ("name", "service")] {
            metadata["labels"][format!("app.kubernetes.io/{label}")] = value.into();
        }
        metadata["labels"]["helm.sh/chart"] = "service-0.1.0".into();
        metadata["annotations"]["meta.helm.sh/release-name"] = "equal".into();
        metadata["annotations"]["meta.helm.sh/release-namespace"] = "default".into();
        (path, object.to_string())
    }));
    let observing = "metadata: {annotations: {fleet.tender.dev/observe-only: 'true'}, ";
    tender.apply(&global_service("equal", "default", "chart", "templated: true").replacen("metadata: {", observing, 1));
    await_all(tender, "equal", PlacementState::Matches, fleet.clusters.len());
    fs::read_to_string(tally).expect("helm has run").lines().count()
}

pub fn global_service(name: &str, namespace: &str, folder: &str, more: &str) -> String {
    let source = format!("repositoryRef: {{name: services}}, git: {{ref: main, folder: {folder}}}");
    let template = format!("name: {name}, namespace: {namespace}, {source}, {more}");
    resource("GlobalService", name, &format!("tags: {{fleet: prod}}, template: {{{template}}}"))
}

fn resource(kind: &str, name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: deployments.plural.sh/v1alpha1\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n"
    )
}

pub fn await_all(tender: &Installation, service: &str, state: PlacementState, clusters: usize) {
    eventually_within(PATIENCE, &format!("{service} to be {state:?} everywhere"), || {
        let status = tender.status(&format!("globalservice/{service}"));
        match status.counts.get(&state) {
            Some(count) if *count as usize == clusters => Ok(()),
            _ => Err(format!("{:?} {:?} {:?}", status.counts, status.errors, status.problems)),
        }
    });
}
