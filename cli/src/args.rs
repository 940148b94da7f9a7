//! The commands and their flags.

use std::{net::SocketAddr, path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::{server::hosts::Host, settings::Flags};

/// Rolls services out to a fleet of Kubernetes clusters, and runs infrastructure stacks behind approval gates.
#[derive(Parser)]
#[command(name = "tender", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The namespace of resources that name none
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The settings file
    #[arg(long, global = true, env = "TENDER_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Override one setting
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Client(ClientCommand),
    /// Sign in at the installation's identity provider
    Login(crate::commands::login::LoginArgs),
    /// End your session
    Logout,
    /// Check manifests, offline
    Validate(Files),
    /// Render one Liquid file, offline
    Template {
        file: PathBuf,
        /// JSON or YAML with `cluster`, `configuration`, `contexts`, `imports` and `service`
        #[arg(long, value_name = "FILE")]
        bindings: Option<PathBuf>,
        /// Fail on an undefined value
        #[arg(long)]
        strict: bool,
    },
    /// Run everything in one process, on loopback
    Dev(Dev),
    /// Make the keys, certificates and configuration of a new installation
    Init(Init),
    /// Issue the certificates of NATS and the API anew
    Certificates(Certificates),
    /// Print the CustomResourceDefinitions, or install them
    Crds(crate::commands::crds::CrdsArgs),
    /// Work with the jobs in .variant files
    #[command(subcommand)]
    Variant(crate::commands::variant::VariantCommand),
    /// Rotate the key that seals what is stored
    Keys(crate::server::keys::KeysArgs),
    /// Save all that is stored to a file, while the installation works
    Backup(crate::server::backup::BackupArgs),
    /// Bring a backup back on an empty NATS
    Restore { file: PathBuf },
    #[command(flatten)]
    Serve(Service),
    /// Run Variant jobs when Kubernetes objects are created, changed or deleted
    Controller(crate::commands::controller::ControllerArgs),
    /// Do one run; started by a worker
    #[command(hide = true)]
    Harness { dir: PathBuf },
}

#[derive(Subcommand)]
pub enum ClientCommand {
    /// Create or update resources
    Apply(Files),
    /// Show what an apply or a branch would change on each cluster
    Plan(crate::commands::plan::PlanArgs),
    /// List resources, or show one
    Get {
        /// KIND, or KIND/NAME
        kind: String,
        name: Option<String>,
        #[arg(short, long)]
        output: Option<Format>,
        /// Every namespace, as without -n
        #[arg(short = 'A', long)]
        all_namespaces: bool,
        /// For one service: only this cluster, in full
        #[arg(long, value_name = "HANDLE")]
        cluster: Option<String>,
    },
    /// Show how a resource stands, and what it waits for
    Describe {
        #[command(flatten)]
        named: Named,
        /// For a service: this cluster in full, or why the service is not on it
        #[arg(long, value_name = "HANDLE")]
        cluster: Option<String>,
    },
    /// Print what a cluster gets of a service, with secrets masked
    Render {
        #[command(flatten)]
        named: Named,
        #[arg(long, value_name = "HANDLE")]
        cluster: Option<String>,
        #[arg(short, long, default_value = "yaml")]
        output: Format,
    },
    /// Stop applies, pruning and drift repair
    Suspend {
        #[command(flatten)]
        scope: Scope,
        /// Shown on everything that it stops
        #[arg(long)]
        reason: String,
        /// End by itself after this long, such as 2h
        #[arg(long = "for", value_parser = humantime::parse_duration, value_name = "DURATION")]
        lasting: Option<Duration>,
    },
    /// End a suspension
    Resume(Scope),
    /// Delete a resource, and what it deployed
    Delete {
        #[command(flatten)]
        named: Named,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        /// Leave what it deployed or built where it is
        #[arg(long)]
        detach: bool,
    },
    /// Wait until a resource, or a stack's newest run, reaches a state
    Wait {
        #[command(flatten)]
        named: Named,
        #[arg(long = "for", default_value = "ready", value_name = "STATE")]
        goal: Goal,
        #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
        timeout: Duration,
    },
    /// Print the log of a run, or of a stack's newest run
    Logs {
        #[command(flatten)]
        named: Named,
        /// Keep printing until the run ends
        #[arg(short, long)]
        follow: bool,
    },
    /// Let a run pass its gate, or a wave or held removals go ahead
    Approve {
        #[command(flatten)]
        named: Named,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        /// Approve only the plan or the changes with this digest, as `describe` showed it
        #[arg(long)]
        digest: Option<String>,
        /// Approve a GlobalStack's destroy runs, and nothing else
        #[arg(long)]
        destroy: bool,
    },
    /// End a run that waits at its gate, or a GlobalStack's runs that do
    Reject {
        #[command(flatten)]
        stop: Stop,
        /// Reject only the plan or the plans with this digest
        #[arg(long)]
        digest: Option<String>,
        /// Reject a GlobalStack's destroy runs, and nothing else
        #[arg(long)]
        destroy: bool,
    },
    /// Stop a run
    Cancel(Stop),
    /// Start a run of a stack, of a GlobalStack on every cluster, or a CustomStackRun
    Run(Start),
    /// Follow and steer how a change spreads over the fleet
    #[command(subcommand)]
    Rollout(RolloutCommand),
    /// Work with a stack's managed Terraform state
    #[command(subcommand)]
    State(StateCommand),
    /// Print the audit trail
    Events(crate::commands::events::Args),
    /// Verify the audit trail, or let a NATS client read it
    #[command(subcommand)]
    Audit(crate::commands::audit::Command),
    /// Manage API tokens
    #[command(subcommand)]
    Token(crate::commands::tokens::TokenCommand),
    /// List and end people's sessions
    #[command(subcommand)]
    Session(crate::commands::sessions::SessionCommand),
    /// Show who you are to Tender, and your roles
    Whoami {
        #[arg(short, long)]
        output: Option<Format>,
    },
    /// Manage clusters' access
    #[command(subcommand)]
    Cluster(crate::commands::cluster::ClusterCommand),
}

#[derive(Subcommand)]
pub enum RolloutCommand {
    /// Show the rollout in force, by wave
    Status {
        #[command(flatten)]
        named: Named,
        /// Go on until it is complete, and exit with 1 if it halts or is rolled back [default: on a terminal]
        #[arg(short, long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
        watch: Option<bool>,
        /// Watch for this long at most, such as 10m
        #[arg(long, value_parser = humantime::parse_duration)]
        timeout: Option<Duration>,
        #[arg(short, long)]
        output: Option<Format>,
    },
    /// Start no further change on any cluster
    Pause(Named),
    /// End a pause; or else go on after a halt, or end an undo
    Resume(Named),
    /// List the newest rollouts
    History {
        #[command(flatten)]
        named: Named,
        #[arg(short, long)]
        output: Option<Format>,
    },
    /// Put an earlier rollout back, on every cluster at once
    Undo {
        #[command(flatten)]
        named: Named,
        /// Its number in the history [default: the last good one]
        #[arg(long, value_name = "N")]
        to: Option<u64>,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// List every state, those of deleted stacks too
    List {
        #[arg(short, long)]
        output: Option<Format>,
    },
    /// List a state's versions
    History {
        #[arg(value_name = "stack/NAME")]
        stack: String,
        #[arg(short, long)]
        output: Option<Format>,
    },
    /// Print a state, secrets and all
    Pull {
        #[arg(value_name = "stack/NAME")]
        stack: String,
        /// An earlier version
        #[arg(long)]
        version: Option<u64>,
    },
    /// Store a file as the newest version
    Push {
        #[arg(value_name = "stack/NAME")]
        stack: String,
        /// A state file, or - for standard input
        file: PathBuf,
        /// Even if its lineage differs, or its serial is not higher
        #[arg(long)]
        force: bool,
    },
    /// Release the lock of a run that has ended
    Unlock {
        #[arg(value_name = "stack/NAME")]
        stack: String,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Args)]
pub struct Start {
    #[command(flatten)]
    pub named: Named,
    /// Change nothing: wait for the plan, and print it
    #[arg(long)]
    pub plan_only: bool,
    /// Plan this branch, tag or commit
    #[arg(long = "ref", requires = "plan_only", value_name = "REF")]
    pub git_ref: Option<String>,
    #[arg(short, long, requires = "plan_only", default_value = "text")]
    pub output: PlanFormat,
    /// Exit with 2 if there are changes
    #[arg(long, requires = "plan_only")]
    pub detailed_exitcode: bool,
    /// An input of a CustomStackRun
    #[arg(long = "input", value_name = "NAME=VALUE")]
    pub inputs: Vec<String>,
    /// The stack for a CustomStackRun that names none
    #[arg(long, value_name = "NAME")]
    pub stack: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PlanFormat {
    Text,
    Markdown,
    Json,
}

#[derive(Args)]
pub struct Files {
    /// A file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", required = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

#[derive(Args)]
pub struct Named {
    /// KIND/NAME, or KIND and then NAME
    #[arg(value_name = "KIND/NAME")]
    pub first: String,
    #[arg(hide = true)]
    pub second: Option<String>,
}

#[derive(Args)]
#[group(required = true, multiple = true)]
pub struct Scope {
    /// A service, a stack or a cluster
    #[arg(value_name = "KIND/NAME")]
    pub target: Option<String>,
    /// Only this cluster
    #[arg(long, value_name = "HANDLE")]
    pub cluster: Option<String>,
    /// Every service and stack on every cluster
    #[arg(long, conflicts_with_all = ["target", "cluster"])]
    pub fleet: bool,
}

#[derive(Args)]
pub struct Stop {
    #[command(flatten)]
    pub named: Named,
    /// Accepted as for `approve`; stopping never asks
    #[arg(short, long, hide = true)]
    pub yes: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Goal {
    Ready,
    PendingApproval,
    Successful,
    Failed,
    Deleted,
    /// Every cluster of an observe-only service has reported
    Observed,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Executor {
    /// Steps run as the worker's own user, with no isolation
    Process,
    /// A container for each run
    Docker,
    /// A Job for each run, in the worker's cluster
    Kubernetes,
}

#[derive(Args)]
pub struct Dev {
    /// Holds keys, data and client.toml. Starting again on it carries on
    #[arg(long, value_name = "DIR")]
    pub data_dir: PathBuf,
    /// The API's address, which is on loopback unless it has TLS [default: a free port on loopback]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<SocketAddr>,
    /// Serve the API over HTTPS
    #[arg(long)]
    pub tls: bool,
    /// A name or address by which clients reach this machine, for the certificates
    #[arg(long, value_name = "NAME")]
    pub host: Vec<Host>,
    /// How stacks run [default: process]
    #[arg(long)]
    pub executor: Option<Executor>,
    /// Register a cluster and run its worker. Without a kubeconfig it only runs stacks
    #[arg(long, value_name = "HANDLE[=KUBECONFIG]")]
    pub cluster: Vec<String>,
}

#[derive(Args)]
pub struct Certificates {
    /// The folder that `tender init` made
    pub dir: PathBuf,
    /// One more name or address for them to have
    #[arg(long, value_name = "NAME")]
    pub host: Vec<Host>,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("access").args(["kubeconfig", "in_cluster"]))]
pub struct Init {
    #[arg(required_unless_present = "secret", conflicts_with = "InSecret")]
    pub dir: Option<PathBuf>,
    /// A name or address by which clients reach this machine, for the certificates
    #[arg(long, value_name = "NAME")]
    pub host: Vec<Host>,
    /// Where nats-server listens
    #[arg(long, default_value = "127.0.0.1:4222", value_name = "ADDR")]
    pub nats_listen: SocketAddr,
    /// Where the API listens
    #[arg(long, default_value = "127.0.0.1:7420", value_name = "ADDR")]
    pub listen: SocketAddr,
    #[command(flatten)]
    pub in_secret: InSecret,
}

#[derive(Args)]
pub struct InSecret {
    /// Make this Kubernetes Secret in place of a folder. One that exists keeps its keys
    #[arg(long, value_name = "NAME", requires = "access", conflicts_with_all = ["listen", "nats_listen"])]
    pub secret: Option<String>,
    /// Access to the Secret's cluster
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Use the pod's service account
    #[arg(long)]
    pub in_cluster: bool,
    /// Make no Secret if this PersistentVolumeClaim exists, since its data has keys already
    #[arg(long, value_name = "NAME")]
    pub data_claim: Option<String>,
    /// Fail if the Secret is missing
    #[arg(long)]
    pub never_create: bool,
    /// Issue the Secret's certificates anew if this is higher than the last time
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    pub renewal: u32,
}

#[derive(Subcommand)]
pub enum Service {
    /// Serve the HTTP API
    Api {
        #[arg(long, value_name = "ADDR")]
        listen: Option<SocketAddr>,
        /// Print its OpenAPI document, and serve nothing
        #[arg(long)]
        openapi: bool,
    },
    /// Decide which cluster gets what, and which run goes next
    Scheduler,
    /// Fetch sources and render them
    Expander,
    /// Answer workers and runners
    Gateway,
    /// Apply one cluster's services, and launch its runners
    Worker(Worker),
    /// Make `kubectl apply` work for Tender's kinds
    Operator(crate::server::operator::OperatorArgs),
}

#[derive(Args)]
pub struct Worker {
    #[arg(long, value_name = "URL")]
    nats_url: Option<String>,
    /// Where the worker keeps its credentials, or the file that `tender cluster credentials` printed
    #[arg(long, value_name = "FILE")]
    nats_credentials: Option<String>,
    /// Keep them in this Secret of the worker's namespace, which its replicas share
    #[arg(long, value_name = "NAME", conflicts_with = "nats_credentials")]
    credentials_secret: Option<String>,
    /// Holds the token from `tender cluster join`, in place of TENDER_JOIN_TOKEN
    #[arg(long, value_name = "FILE")]
    join_token_file: Option<String>,
    /// Access to the cluster. The user's own kubeconfig is never picked up
    #[arg(long, value_name = "FILE", conflicts_with = "in_cluster")]
    kubeconfig: Option<String>,
    /// Use the pod's service account
    #[arg(long)]
    in_cluster: bool,
    /// How stacks run. Without it this worker runs none
    #[arg(long)]
    executor: Option<Executor>,
    /// Holds the process executor's runners
    #[arg(long, value_name = "DIR")]
    runs_dir: Option<String>,
}

/// How a value is spelt on the command line.
pub fn spelling(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|possible| possible.get_name().to_owned()).unwrap_or_default()
}

impl Dev {
    pub fn flags(&self) -> Flags {
        vec![("executor", self.executor.map(spelling)), ("listen", self.listen.map(|address| address.to_string()))]
    }
}

impl Service {
    pub fn flags(&self) -> Flags {
        match self {
            Service::Api { listen, .. } => vec![("listen", listen.map(|address| address.to_string()))],
            Service::Operator(operator) => operator.flags(),
            Service::Worker(worker) => vec![
                ("nats_url", worker.nats_url.clone()),
                ("nats_credentials", worker.nats_credentials.clone()),
                ("credentials_secret", worker.credentials_secret.clone()),
                ("join_token_file", worker.join_token_file.clone()),
                ("kubeconfig", worker.kubeconfig.clone()),
                ("in_cluster", worker.in_cluster.then(|| "true".into())),
                ("executor", worker.executor.map(spelling)),
                ("runs_dir", worker.runs_dir.clone()),
            ],
            Service::Scheduler | Service::Expander | Service::Gateway => Vec::new(),
        }
    }
}
