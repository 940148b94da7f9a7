//! The lab: real servers for the black-box scenarios.
//!
//! Everything listens on loopback, keeps its files in a temporary folder and stops when dropped. A test begins with
//! [`tools::require`], and waits for things with [`eventually`].

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a broken lab should fail the test")]

mod chart_repo;
mod chromium;
mod client;
mod collector;
mod compose;
mod dev;
mod docker;
mod files;
mod git_repo;
mod hold;
mod http;
mod images;
mod installation;
mod kubernetes;
mod nats_cluster;
mod node;
mod port;
mod process;
mod prometheus;
pub mod providers;
mod proxy;
mod receiver;
pub mod remotes;
mod runners;
mod small_disk;
pub mod tools;
mod usage;
mod wait;

pub use chart_repo::ChartRepo;
pub use chromium::{Chromium, Key};
pub use client::Client;
pub use collector::{Collector, Span};
pub use compose::Compose;
pub use dev::Dev;
pub use docker::Docker;
pub use files::{files_under, temp_dir, write_files};
pub use git_repo::GitRepo;
pub use hold::Hold;
pub use http::Answer;
pub use images::Image;
pub use installation::Installation;
pub use kubernetes::Kubernetes;
pub use nats_cluster::{NatsCluster, NatsLink, NatsNode};
pub use node::Node;
pub use port::Port;
pub use process::{Process, Program, Signal};
pub use prometheus::Prometheus;
pub use proxy::{Flow, Proxy, background};
pub use receiver::{Receiver, Reply, Request};
pub use runners::Runners;
pub use small_disk::SmallDisk;
pub use usage::Usage;
pub use wait::{deadline, eventually, eventually_eq, eventually_has, eventually_within};
