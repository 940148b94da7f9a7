//! The core in a simulated world. `world` is the store, the clock and the network; `actors` are the expander, the
//! workers and the runners; `fixtures` are what people do.

mod actors;
mod brakes;
mod convergence;
mod dependencies;
mod fixtures;
mod global_stacks;
mod holds;
mod large_fleets;
mod outputs;
mod preview;
mod projects;
mod pushes;
mod rollouts;
mod services;
mod stacks;
mod stacks_cron;
mod stacks_queues;
mod stacks_runner;
mod stacks_state;
mod stacks_steps;
mod targeting;
mod world;
