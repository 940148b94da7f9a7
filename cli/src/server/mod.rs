//! Running the services.

pub mod backup;
mod certificates;
pub mod dev;
mod expiry;
mod first_process;
pub mod hosts;
mod https;
pub mod init;
mod installation;
mod joining;
mod key_secret;
pub mod keys;
pub mod lifecycle;
mod nats;
pub mod operator;
mod readiness;
mod services;
mod sign_in;

use anyhow::{Context, Result};
use tender_health::Health;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    args::Service,
    settings::{Settings, required},
};

pub async fn serve(service: &Service, settings: Settings) -> Result<()> {
    lifecycle::run(name(service), &settings, async |health, stop| work(service, settings.clone(), health, stop).await)
        .await
}

fn name(service: &Service) -> &'static str {
    match service {
        Service::Api { .. } => "api",
        Service::Scheduler => "scheduler",
        Service::Expander => "expander",
        Service::Gateway => "gateway",
        Service::Worker(_) => "worker",
        Service::Operator(_) => "operator",
    }
}

async fn work(service: &Service, settings: Settings, health: Health, stop: CancellationToken) -> Result<()> {
    match service {
        Service::Worker(_) => return services::worker(&settings, health, stop).await,
        Service::Operator(_) => return operator::run(&settings, health, stop).await,
        Service::Api { .. } => {
            // A wrong setting is told before any wait for NATS.
            https::certificate(&settings, *required(&settings.listen, "listen")?)?;
            lifecycle::drain_delay(&settings)?;
        }
        Service::Scheduler | Service::Expander | Service::Gateway => {}
    }
    health.unready("waiting for NATS");
    let opened = stop.run_until_cancelled(services::open_store(&settings, name(service))).await;
    let Some(store) = opened.transpose()? else { return Ok(()) };
    readiness::require_nats(&health, store.bus());
    health.unready("starting");
    services::holding(&store.clone(), async {
        match service {
            Service::Scheduler => services::scheduler(store, &settings, health, stop).await,
            Service::Expander => services::expander(store, &settings, health, stop).await,
            Service::Gateway => services::gateway(store, &settings, health, stop).await,
            _ => {
                let address = required(&settings.listen, "listen")?;
                let listener =
                    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
                services::api(store, listener, &settings, health, stop).await
            }
        }
    })
    .await
}
