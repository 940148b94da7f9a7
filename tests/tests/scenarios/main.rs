//! Black-box scenarios. Each tells a whole story on one installation, since starting servers is what costs time.
//!
//! Scenarios share one Kubernetes API server, so each uses handles and a namespace that no other does.

#![cfg(test)]

/// Returns from the test unless an installation's tools, and those in the given lists, are there.
macro_rules! require {
    ($($tools:expr),*) => {
        if !tender_tests::tools::require(&[tender_tests::Installation::TOOLS, $($tools),*].concat()) {
            return;
        }
    };
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

mod audit;
mod audit_readers;
mod backups;
mod benchmarks;
mod brakes;
mod canary;
mod chaos;
mod chart_faults;
mod charts;
mod command_line;
mod compatibility;
mod compose;
mod console;
mod controller;
mod crashes;
mod crds;
mod dev;
mod executors;
mod fan_out;
mod fixtures;
mod fleet_faults;
mod global_stacks;
mod health;
mod http;
mod inspecting;
mod isolation;
mod joining;
mod keys;
mod lifecycle;
mod manual;
mod object_faults;
mod observability;
mod operator;
mod otlp;
mod outputs;
mod plan;
mod pods;
mod poison;
mod references;
mod renderers;
mod retention;
mod roles;
mod rollout_faults;
mod rollouts;
mod secrets;
mod self_upgrade;
mod service_faults;
mod sign_in;
mod sources;
mod stack_faults;
mod stack_interruptions;
mod stack_types;
mod stacks;
mod subscriptions;
mod targeting;
mod terraform;
mod tls;
mod tokens;
mod tracing;
mod variant;
