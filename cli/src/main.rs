//! The `tender` command line, and every service as a subcommand.
//!
//! Data goes to stdout and everything else to stderr. Exit 0 is success, 1 failure, 2 wrong usage.

mod args;
mod client;
mod commands;
mod output;
mod saved_session;
mod server;
mod settings;
mod target;
mod transport;

use std::process::ExitCode;

use clap::Parser;
use tender_telemetry::Role;

use crate::{
    args::{Cli, Command},
    settings::Settings,
};

/// A mistake in the command line that clap cannot see.
#[derive(Debug)]
pub struct Usage(pub String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// An exit code that is itself the answer, with nothing more to say.
#[derive(Debug)]
pub struct Exit(pub u8);

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit {}", self.0)
    }
}

fn main() -> ExitCode {
    // Deprecated only for its lack of post-quantum algorithms. It is the provider that kube and async-nats share.
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(ref error) if let Some(Exit(code)) = error.downcast_ref() => ExitCode::from(*code),
        Err(error) => {
            tender_telemetry::fatal(&output::printable(&format!("{error:#}")));
            ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
        }
    }
}

fn run(cli: Cli) -> anyhow::Result<()> {
    let mut runtime = match cli.command {
        Command::Serve(_) | Command::Dev(_) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    if let Command::Serve(args::Service::Worker(_)) = cli.command {
        // A worker mostly waits, and a thread for each core of a large node would each keep memory of its own.
        runtime.worker_threads(2);
    }
    let runtime = runtime.enable_all().build()?;
    let result = runtime.block_on(async {
        tender_telemetry::install(match cli.command {
            Command::Serve(args::Service::Worker(_)) => Role::Worker,
            Command::Serve(_) | Command::Dev(_) => Role::Server,
            _ => Role::Command,
        })?;
        dispatch(cli).await
    });
    tender_telemetry::flush();
    // A render on a blocking thread must not hold up the exit.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    result
}

async fn dispatch(cli: Cli) -> anyhow::Result<()> {
    let settings = |flags| Settings::load(cli.config.as_deref(), &cli.set, flags);
    let namespace = cli.namespace.as_deref();
    match cli.command {
        Command::Harness { dir } => tender_harness::run_in(&dir).await,
        Command::Validate(files) => commands::manifests::validate(&files, namespace),
        Command::Template { file, bindings, strict } => commands::template::render(&file, bindings.as_deref(), strict),
        Command::Login(args) => commands::login::login(args, &settings(Vec::new())?).await,
        Command::Logout => commands::login::logout(&settings(Vec::new())?).await,
        Command::Controller(args) => commands::controller::run(args, settings).await,
        Command::Crds(args) => commands::crds::run(args).await,
        Command::Variant(command) => commands::variant::run(command, namespace.is_some() || !cli.set.is_empty()).await,
        Command::Init(args) => server::init::init(&args, namespace).await,
        Command::Certificates(args) => server::init::certificates(&args),
        Command::Keys(args) => server::keys::run(args, settings(Vec::new())?).await,
        Command::Backup(args) => server::backup::backup(args, settings(Vec::new())?).await,
        Command::Restore { file } => server::backup::restore(&file, settings(Vec::new())?).await,
        Command::Dev(args) => server::dev::run(&args, settings(args.flags())?).await,
        Command::Serve(args::Service::Api { openapi: true, .. }) => {
            output::print_as(args::Format::Json, &tender_api::document())
        }
        Command::Serve(service) => server::serve(&service, settings(service.flags())?).await,
        Command::Client(command) => {
            commands::run(command, &client::Client::new(&settings(Vec::new())?)?, namespace).await
        }
    }
}
