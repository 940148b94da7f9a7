//! Stored values, and what the control plane's services say to each other. Every field that was pinned is set.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::json;

use super::pin;
use crate::{
    artifact::Artifact, event::*, expand::*, ids::*, kinds::*, resource::*, run::*, status::*, task::*, terraform::*,
    trace::Trace,
};

pub fn trace() -> Trace {
    Trace::parse("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01").unwrap()
}

pub fn owner() -> ResourceKey {
    ResourceKey::new(Kind::GlobalService, "infra", "dns")
}

pub fn hidden() -> Hidden {
    Hidden("hidden".into())
}

pub fn binary() -> Bytes {
    Bytes::from_static(&[0, 0xff, 0xfe])
}

pub fn blob() -> BlobId {
    BlobId("blob".into())
}

pub fn digest() -> Digest {
    Digest("Digest".into())
}

pub fn time() -> Timestamp {
    "2026-01-02T03:04:05.678Z".parse().unwrap()
}

pub fn some(text: &str) -> Option<String> {
    Some(text.into())
}

pub fn list(text: &str) -> Vec<String> {
    vec![text.into()]
}

pub fn map<T>(value: impl Into<T>) -> BTreeMap<String, T> {
    [("Key".into(), value.into())].into()
}

pub fn event() -> Event {
    Event {
        kind: "globalservice".into(),
        verb: "applied".into(),
        resource: owner().to_string(),
        actor: "admin".into(),
        revision: "2".into(),
        message: "message".into(),
        time: time(),
        trace: trace(),
        project: None,
        count: None,
    }
}

pub fn record<T>(value: T) -> Record<T> {
    Record { value, lease: 3, event_count: 4, outbox: vec![event()] }
}

pub fn resource() -> Resource {
    Resource {
        key: owner(),
        uid: "uid".into(),
        generation: 2,
        labels: map("label"),
        annotations: map("annotation"),
        spec: json!({"Any": [1, "two", true, null]}),
        warnings: list("warning"),
        created: time(),
        changed_by: "admin".into(),
        confined_to: None,
        edits: Default::default(),
        ownership: None,
        trace: trace(),
        deletion: Some(Deletion { requested: time(), detach: true, finished: true }),
    }
}

pub fn step() -> Step {
    Step {
        name: "tool-0".into(),
        stage: Stage::Apply,
        command: "make all".into(),
        gated: true,
        state: StepState::Failed,
        exit_code: Some(2),
    }
}

pub fn artifact() -> Artifact {
    Artifact { size: 3, pieces: vec![digest()] }
}

pub fn plan() -> Plan {
    let counts = PlanCounts { add: 1, change: 2, destroy: 3, import: 4, outputs: 5 };
    Plan { counts, empty: true, file: artifact(), diff: artifact(), bound_to: some("/work") }
}

pub fn runner_spec() -> RunnerSpec {
    let settings = vec![RunnerSetting { field: "image".into(), value: "tool:1".into(), origin: Origin::Stack }];
    let job = JobSpec { service_account: some("stacks"), labels: map("label"), ..JobSpec::default() };
    RunnerSpec { image: some("tool:1"), job, file_folders: list("/etc/keys"), settings }
}

pub fn state_summary() -> StateSummary {
    StateSummary { serial: 7, lineage: "lineage".into(), resources: Some(2) }
}

pub fn state_lock() -> StateLock {
    StateLock { id: "lock".into(), run: run().id, run_name: run().name(), created: time() }
}

pub fn outputs() -> Outputs {
    Outputs { plain: map(json!([1])), secret: map(hidden()) }
}

fn command() -> StepCommand {
    let (name, cmd, dir) = ("tool-0".into(), "make".into(), "folder".into());
    StepCommand { name, stage: Stage::Plan, cmd, args: list("all"), dir, role: StepRole::SavesPlan }
}

pub fn prepared() -> Prepared {
    Prepared {
        cluster: "edge".into(),
        commit: "commit".into(),
        source: blob(),
        inputs: BlobId("inputs".into()),
        cause: digest(),
        runner: runner_spec(),
        manages_state: true,
        earlier_inputs: vec![blob()],
        teardown: Some(Teardown { inputs: BlobId("teardown".into()), steps: vec![step()] }),
    }
}

pub fn run() -> Run {
    let (worker, nonce, executor) = ("worker".into(), "nonce".into(), "process".into());
    Run {
        id: RunId::new("uid", 5),
        requested_by: None,
        stack: ResourceKey::new(Kind::InfrastructureStack, "infra", "network"),
        stack_uid: "uid".into(),
        generation: 2,
        number: 5,
        trigger: Trigger::Change,
        purpose: Purpose::Custom { name: "restart".into(), steps: vec![command()] },
        actor: "admin".into(),
        trace: trace(),
        phase: Phase::Failed,
        message: some("message"),
        prepared: Some(prepared()),
        steps: vec![step()],
        attempt: 1,
        failed_starts: 1,
        plan: Some(plan()),
        parked: Some(artifact()),
        rejected: true,
        auto_approved: true,
        claim: Some(RunClaim { worker, nonce, executor, runner: some("runner") }),
        gate: Some(Gate { step: 1, digest: digest(), approved_by: some("approver") }),
        turn: None,
        mark: None,
        cancelled_by: some("canceller"),
        warnings: list("warning"),
        created: time(),
        finished: Some(time()),
    }
}

pub fn run_inputs() -> RunInputs {
    RunInputs {
        steps: vec![command()],
        workdir: "folder".into(),
        environment: map(hidden()),
        files: vec![RunFile { path: "/etc/key".into(), content: binary() }],
        secrets: vec![binary()],
        step_timeout: Duration::from_secs(60),
        grace: Duration::from_millis(1500),
        max_log_bytes: 1 << 33,
        max_state_bytes: 1 << 28,
        gate_timeout: Duration::from_secs(600),
        terraform: Some(Terraform { program: "tofu".into(), managed_state: true, collects_outputs: true }),
    }
}

fn snapshot() -> Snapshot {
    Snapshot { revision: "commit".into(), files: blob(), reads_api_versions: true }
}

pub fn service_status() -> ServiceStatus {
    let (cluster, state) = ("edge".into(), PlacementState::Applying);
    ServiceStatus {
        service: "dns".into(),
        owner: owner(),
        uid: "uid".into(),
        observed_generation: 2,
        snapshots: [(digest(), snapshot())].into(),
        waiting: list("waiting"),
        errors: list("error"),
        warnings: list("warning"),
        counts: [(state, 1)].into(),
        clusters: vec![PlacementStatus {
            cluster,
            state,
            wanted: Some(2),
            wanted_source: some("commit"),
            reported: Some(1),
            applied: Some(applied()),
            message: some("why"),
        }],
        problems: vec![ProblemGroup { state, message: "why".into(), count: 1, clusters: list("edge") }],
        rollout: Default::default(),
    }
}

fn applied() -> Applied {
    Applied { revision: task().revision, source: "commit".into() }
}

fn stack_status() -> StackStatus {
    StackStatus {
        stack: run().stack,
        uid: "uid".into(),
        observed_generation: 2,
        snapshots: [(digest(), snapshot())].into(),
        run: Some(run().id),
        runner: runner_spec().settings,
        next_cron: Some(time()),
        waiting: list("waiting"),
        errors: list("error"),
    }
}

fn global_stack_status() -> crate::global_stack::GlobalStackStatus {
    let ServiceStatus { snapshots, waiting, errors, warnings, counts, problems, clusters, rollout, .. } =
        service_status();
    crate::global_stack::GlobalStackStatus {
        owner: ResourceKey::new(Kind::GlobalStack, "infra", "nodes"),
        uid: "uid".into(),
        observed_generation: 2,
        snapshots,
        waiting,
        errors,
        warnings,
        counts,
        problems,
        clusters,
        rollout,
        admitted: [run().id].into(),
    }
}

pub fn rendered() -> Rendered {
    Rendered { bundle: blob(), objects: 3, key: digest(), warnings: list("warning") }
}

pub fn task() -> Task {
    Task {
        cluster: "edge".into(),
        service: "dns".into(),
        revision: Revision { epoch: 1 << 40, counter: 2 },
        action: Action::Apply,
        rendered: Some(rendered()),
        detached_at: Revision { epoch: 1 << 40, counter: 1 },
        needs: list(APPLY_CAPABILITY),
        owner: owner(),
        source: "commit".into(),
        observe: true,
        held: true,
        inputs: digest(),
        lease: 3,
        rollout: 0,
        may_empty: false,
    }
}

pub fn report() -> Report {
    let object = ObjectReport {
        api_version: "apps/v1".into(),
        kind: "Deployment".into(),
        namespace: "infra".into(),
        name: "dns".into(),
        state: ServiceState::Progressing,
        message: some("one of two"),
        diff: some("diff"),
    };
    Report {
        cluster: "edge".into(),
        service: "dns".into(),
        revision: task().revision,
        worker: "worker".into(),
        observed: 1 << 50,
        applied: Some(applied()),
        state: ServiceState::Failed,
        message: some("why"),
        warnings: list("warning"),
        objects: vec![object],
    }
}

pub fn sync_request() -> SyncRequest {
    SyncRequest {
        partition: Partition(3),
        resources: 9,
        refresh: Some(owner()),
        explain: Some((owner(), "edge".into())),
        state: 0,
        review: None,
    }
}

pub fn chunk() -> Chunk {
    Chunk { count: 2, zstd: binary() }
}

fn sync_options() -> SyncOptions {
    SyncOptions {
        create_namespace: true,
        delete_namespace: true,
        enforce_namespace: true,
        namespace_labels: map("label"),
        namespace_annotations: map("annotation"),
        normalizers: vec![Normalizer {
            kind: some("Deployment"),
            name: some("dns"),
            namespace: some("infra"),
            backfill: true,
            json_pointers: list("/spec/replicas"),
        }],
        take_owned: true,
        skip_kinds: Vec::new(),
    }
}

pub fn render() -> Render {
    let helm = HelmOptions {
        release: some("release"),
        values_files: list("values.yaml"),
        values: Some(json!({"Any": 1})),
        values_texts: vec![("label".into(), hidden())],
        ignore_hooks: true,
        ignore_crds: true,
        lua_script: some("script"),
        lua_file: some("file.lua"),
        lua_folder: some("lua"),
        kustomize_postrender: some("overlay"),
    };
    let recipe = Recipe {
        contexts: map(json!({"Any": 1})),
        imports: map(map::<Hidden>(hidden())),
        sensitive: vec![json!("hidden")],
        service: "dns".into(),
        namespace: "infra".into(),
        folder: Some(blob()),
        chart: Some(BlobId("chart".into())),
        sources: vec![("extra".into(), blob())],
        renderers: vec![RendererOptions {
            path: "extra".into(),
            renderer: RendererKind::Helm,
            helm: Some(helm.clone()),
        }],
        kustomize: Some(KustomizeOptions { path: "overlay".into(), enable_helm: true, envsubst: true }),
        objects: vec![json!({"Any": 1})],
        helm: Some(helm),
        configuration: map(hidden()),
        templated: true,
        strict: true,
        options: sync_options(),
    };
    let cluster = ClusterValues {
        handle: "edge".into(),
        name: "edge-1".into(),
        management: true,
        tags: map("tag"),
        metadata: json!({"Any": 1}),
        version: "v1.34.1".into(),
        distro: "EKS".into(),
        api_versions: Some(blob()),
    };
    Render { recipe, targets: vec![Target { cluster, inputs: digest(), previous: Some(rendered()) }] }
}

#[test]
fn records_are_pinned() {
    let (handle, version, distro) = ("edge".into(), "v1.34.1".into(), "EKS".into());
    pin("resource", record(resource()));
    pin("state-installation", record(State::Installation(Installation { epoch: 1 << 40, ..Installation::default() })));
    let restoring = Installation { epoch: 1 << 41, restored: Some(run().created), restoring: true };
    pin("state-installation-restoring", record(State::Installation(restoring)));
    pin("state-lease", record(State::Lease(Lease { partition: Partition(3), holder: "holder".into(), epoch: 4 })));
    pin(
        "state-cluster",
        record(State::Cluster(ClusterFacts { handle, version, distro, provider: some("aws"), api_versions: blob() })),
    );
    pin("state-service", record(State::Service(service_status().into())));
    pin("state-stack", record(State::Stack(stack_status().into())));
    pin("state-run", record(State::Run(run().into())));
    pin("state-global-stack", record(State::GlobalStack(global_stack_status().into())));
    let turn = RolloutTurn { request: 2, given: Some(GivenTurn { rollout: 3, at: time() }) };
    let order = crate::rollout::RunOrder { number: 2, actor: "admin".into() };
    let states = [PlacementState::PendingApproval, PlacementState::Planning];
    pin("run-turn", (turn, order, Phase::PendingTurn, StepVerdict::AwaitTurn, states));
    let parent = global_stack_status().owner;
    pin("run-mark", crate::global_stack::Mark { parent, uid: "uid".into(), cluster: "edge".into(), request: 2 });
    let version = StateVersion {
        number: 2,
        content: artifact(),
        summary: state_summary(),
        author: "admin".into(),
        stack_uid: "uid".into(),
        created: time(),
    };
    let state = ManagedState {
        stack: run().stack,
        versions: vec![version],
        lock: Some(state_lock()),
        pushed: Some(Push { stack_uid: "uid".into(), after_run: 4 }),
    };
    pin("state-terraform", record(State::Terraform(state.into())));
    let outputs = StackOutputs { stack: run().stack, stack_uid: "uid".into(), run: 5, outputs: outputs() };
    pin("state-outputs", record(State::Outputs(outputs.into())));
}

#[test]
fn tasks_blobs_and_signs_of_life_are_pinned() {
    pin("task", task());
    pin("report", report());
    pin("chunk", chunk());
    pin(
        "bundle",
        Bundle {
            namespace: "infra".into(),
            options: sync_options(),
            objects: vec![json!({"Any": 1})],
            sensitive: vec![hidden()],
        },
    );
    pin("run-inputs", run_inputs());
    pin("presence", Presence { cluster: "edge".into(), worker: "worker".into(), seen: time(), problem: some("why") });
    pin("sync-request", sync_request());
    let status = service_status().clusters.pop();
    pin(
        "explanation",
        Explanation { unselected: some("why"), status, bundle: Some(blob()), warnings: list("warning") },
    );
    let scheduler = Pulse::Scheduler { name: "name".into(), leaving: true };
    pin(
        "pulses",
        [
            scheduler,
            Pulse::Gateway,
            Pulse::Pushed { urls: list("https://git.example") },
            Pulse::Runner { run: run().id, attempt: 1 },
        ],
    );
}

#[test]
fn expansions_are_pinned() {
    let ticket = Ticket { partition: Partition(3), lease: 4, number: 5, owner: owner(), service: some("dns") };
    let [username, password, private_key, passphrase] = ["a", "b", "c", "d"].map(|text| Some(Hidden(text.into())));
    let credentials = Credentials {
        username,
        password,
        private_key,
        passphrase,
        bearer_token: Some(hidden()),
        ca_certificate: Some(hidden()),
        client_certificate: Some(hidden()),
        client_key: Some(hidden()),
        plain_http: true,
    };
    let git = Source::Git {
        url: "https://git.example".into(),
        reference: "main".into(),
        folder: "dns".into(),
        files: list("file"),
        credentials: credentials.clone(),
    };
    let (url, timeout) = ("https://charts.example".into(), Some(Duration::from_secs(60)));
    let chart = Source::Chart { url, chart: "dns".into(), version: some("1.x"), timeout, credentials };
    let jobs = [Job::Resolve(git), Job::Resolve(chart), Job::Render(render().into())];
    pin("expand-requests", jobs.map(|job| Request { ticket: ticket.clone(), job }));

    let results = [Ok(rendered()), Err(Failure { message: "why".into(), transient: true })];
    let results = results.map(|result| TargetResult { cluster: "edge".into(), inputs: digest(), result });
    let outcomes =
        [Outcome::Resolved(Ok(snapshot())), Outcome::Resolved(Err("why".into())), Outcome::Rendered(results.into())];
    pin("expand-answers", outcomes.map(|outcome| Answer { ticket: ticket.clone(), outcome }));
}

#[test]
fn the_names_of_variants_are_pinned() {
    use PlacementState::*;
    pin("kinds", Kind::ALL[..16].to_vec());
    pin("actions", [Action::Apply, Action::Remove, Action::Detach, Action::Done]);
    pin(
        "service-states",
        [
            ServiceState::Healthy,
            ServiceState::Failed,
            ServiceState::Removed,
            ServiceState::Suspended,
            ServiceState::Differs,
            ServiceState::Matches,
        ],
    );
    pin("renderers", [RendererKind::Auto, RendererKind::Raw, RendererKind::Helm, RendererKind::Kustomize]);
    pin("placement-states", [Failed, Waiting, Removing, Rendering, Applying, Suspended, Differs, Matches, Healthy]);
    pin("stages", [Stage::Init, Stage::Plan, Stage::Verify, Stage::Apply, Stage::Destroy]);
    pin("triggers", [Trigger::Change, Trigger::Manual, Trigger::Deletion, Trigger::Cron]);
    pin("purposes", [Purpose::Converge, Purpose::PlanOnly { git_ref: some("branch") }]);
    pin("step-roles", [StepRole::Plain, StepRole::SavesPlan, StepRole::AppliesPlan]);
    pin("origins", [Origin::Stack, Origin::StackDefinition, Origin::DeploymentSettings, Origin::Default]);
    pin(
        "step-states",
        [StepState::Pending, StepState::Running, StepState::Successful, StepState::Failed, StepState::Skipped],
    );
    pin("open-phases", [Phase::Queued, Phase::Pending, Phase::Running, Phase::PendingApproval]);
    pin("final-phases", [Phase::Successful, Phase::Failed, Phase::Cancelled, Phase::Lost]);
}
