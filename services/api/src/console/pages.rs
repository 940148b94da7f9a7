//! One module for each page.

pub mod audit;
pub mod cluster;
pub mod fleet;
pub mod inbox;
mod map;
pub mod placement;
pub mod rollout;
pub mod run;
pub mod stacks;
pub mod undo;
